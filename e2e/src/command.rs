//! Running programs as a user would.

use std::{env, fmt, fs, path::PathBuf, process::Command, sync::LazyLock};

use muster_sandbox::{Binaries, Process};
use serde_json::Value;

use crate::{
    executor::{block_on, must},
    scope::scratch_file,
    wait::{DEADLINE, poll},
};

/// How a program ended, and what it printed.
pub struct Output {
    /// Absent if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    /// Standard output, from a program that must have exited with 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == Some(0), "expected success from {self:?}");
        self.stdout
    }

    /// As [`Output::success`], parsed.
    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success();
        must(serde_json::from_str(&stdout).map_err(|error| format!("{error} in:\n{stdout}")))
    }

    /// Fails the test unless the program exited with `code`, and said `words` on standard error.
    #[track_caller]
    pub fn fails(self, code: i32, words: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(words), "expected {code} and {words:?} from {self:?}");
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(formatter, "`{command}`: exit code {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// Kubernetes' programs, etcd and helm, which are installed on first use.
pub(crate) fn binaries() -> &'static Binaries {
    // It keeps a failure, so that every test shows the cause rather than a poisoned lock.
    static FOUND: LazyLock<Result<Binaries, muster_sandbox::Error>> =
        LazyLock::new(|| block_on(Binaries::locate(None)));
    must(FOUND.as_ref())
}

/// The `muster` that cargo built for these tests. It cannot find the kubeconfig of whoever runs them.
pub fn muster_command() -> Command {
    // Cargo sets the variable. A test binary that is run by hand lives in `deps`, below the muster binary.
    let beside = || must(env::current_exe()).with_file_name("../muster");
    let mut command = Command::new(env::var_os("CARGO_BIN_EXE_muster").map_or_else(beside, PathBuf::from));
    command.env("KUBECONFIG", scratch_file("empty-kubeconfig")).env("NO_COLOR", "1");
    for variable in ["KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "MUSTER_SANDBOX_DIR"] {
        command.env_remove(variable);
    }
    command
}

/// Runs a program to its end, with no input. One that takes minutes fails the test.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let (stdout, stderr) = (scratch_file("stdout"), scratch_file("stderr"));
    let mut process = must(Process::spawn_with_logs(&line, command, &stdout, &stderr));
    let ended = poll(DEADLINE * 3, || process.exit_status(), Option::is_some);
    let read = |path| String::from_utf8_lossy(&must(fs::read(path))).into_owned();
    let code = ended.ok().flatten().and_then(|status| status.code());
    let output = Output { code, stdout: read(stdout), stderr: read(stderr), command: line };
    assert!(ended.is_ok(), "timed out: {output:?}");
    output
}
