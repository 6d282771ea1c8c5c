use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, dup2_stderr, dup2_stdout, setsid},
};

use crate::Error;

/// Generous, because a busy machine is slow rather than broken. A process that fails ends, which is noticed at once.
const START_DEADLINE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(50);
const TAIL_BYTES: u64 = 64 * 1024;

/// A child process that is killed, with all that it started, when this value is dropped or its owner dies.
///
/// It joins the process group of a shell that waits on a pipe from the owner, and kills the group once that closes.
/// The shell starts first, so the child is never unwatched. The group also keeps a terminal's Ctrl-C from it.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, appending its output to `log`.
    pub fn spawn(name: &str, command: &mut Command, log: &Path) -> Result<Self, Error> {
        Self::spawn_with_logs(name, command, log, log)
    }

    /// As [`Process::spawn`], with standard output kept apart from the log.
    pub fn spawn_with_logs(name: &str, command: &mut Command, stdout: &Path, log: &Path) -> Result<Self, Error> {
        let append = |path| File::options().create(true).append(true).open(path).map_err(Error::at("open", path));
        command.stdin(Stdio::null()).stdout(append(stdout)?).stderr(append(log)?);
        let mut watchdog = after_owner("kill -s KILL 0").spawn().map_err(Error::at("run", Path::new(SHELL)))?;
        match command.process_group(pid(&watchdog).as_raw()).spawn() {
            Ok(child) => Ok(Self { name: name.to_owned(), child, watchdog, log: log.to_owned() }),
            Err(cause) => {
                // Waiting closes the pipe, which ends the shell.
                let _ = watchdog.wait();
                Err(Error::at("run", Path::new(command.get_program()))(cause))
            }
        }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Signals the process, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            let _ = kill(pid(&self.child), signal);
        }
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Waits for the process to end.
    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            tokio::time::sleep(POLL / 5).await;
        }
    }

    /// Fails, quoting the log, if the process has ended.
    pub fn check(&mut self) -> Result<(), Error> {
        match self.exit_status() {
            Some(status) => Err(Error::Exited { name: self.name.clone(), status, log: self.last_lines() }),
            None => Ok(()),
        }
    }

    /// Repeats `probe` until it gives a value. Fails, quoting the log, if the process ends or takes minutes.
    pub async fn until<T, F: Future<Output = Option<T>>>(&mut self, probe: impl Fn() -> F) -> Result<T, Error> {
        let started = Instant::now();
        while started.elapsed() < START_DEADLINE {
            self.check()?;
            if let Ok(Some(value)) = tokio::time::timeout(PROBE_TIMEOUT, probe()).await {
                return Ok(value);
            }
            tokio::time::sleep(POLL).await;
        }
        Err(Error::NotReady { name: self.name.clone(), waited: START_DEADLINE, log: self.last_lines() })
    }

    /// The end of the log, indented and safe to print.
    pub(crate) fn last_lines(&self) -> String {
        let mut bytes = Vec::new();
        let read = File::open(&self.log).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.read_to_end(&mut bytes)
        });
        if let Err(cause) = read {
            return format!("  (cannot read {}: {cause})", self.log.display());
        }
        let text = String::from_utf8_lossy(&bytes);
        let printable = |line: &str| format!("  {}", line.replace(char::is_control, " "));
        let mut lines: Vec<_> = text.lines().rev().take(15).map(printable).collect();
        lines.reverse();
        lines.join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The shell has not been reaped, so the group's id cannot have passed to anyone else.
        let _ = killpg(pid(&self.watchdog), Signal::SIGKILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.watchdog.wait();
    }
}

const SHELL: &str = "/bin/sh";
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A shell, in a process group of its own, that runs `script` once its standard input closes.
pub(crate) fn after_owner(script: &str) -> Command {
    let mut shell = Command::new(SHELL);
    // The kernel sends SIGHUP to an orphaned group that has a stopped process in it.
    shell.arg("-c").arg(format!("trap '' HUP INT TERM; read -r _; {script}")).arg("muster-sandbox");
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    shell
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Leaves the terminal's session and lets go of standard output and error, so that whoever reads them sees their end.
pub fn detach() -> Result<(), Error> {
    let path = Path::new("/dev/null");
    let null = File::options().write(true).open(path).map_err(Error::at("open", path))?;
    let detached = setsid().and_then(|_| dup2_stdout(&null)).and_then(|()| dup2_stderr(&null));
    detached.map_err(|errno| Error::Io { action: "leave the terminal".into(), cause: errno.into() })
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn shell(script: &str, dir: &Path) -> Process {
        Process::spawn("script", Command::new(SHELL).args(["-c", script]), &dir.join("log")).unwrap()
    }

    #[tokio::test]
    async fn even_a_frozen_child_is_killed_when_the_owners_pipe_closes() {
        let dir = tempfile::tempdir().unwrap();
        let mut process = shell("exec sleep 600", dir.path());
        process.signal(Signal::SIGSTOP);
        drop(process.watchdog.stdin.take());
        assert_eq!(process.wait().await.signal(), Some(Signal::SIGKILL as i32));
    }

    #[tokio::test]
    async fn a_process_that_ends_while_awaited_is_reported_with_its_log() {
        let dir = tempfile::tempdir().unwrap();
        let mut process = shell(r"printf 'bad \033[2Jflag\n' >&2; exit 3", dir.path());
        let error = process.until(|| async { None::<()> }).await.unwrap_err();
        assert_eq!(error.to_string(), "script ended (exit status: 3). Its last lines were:\n  bad  [2Jflag");
    }

    #[test]
    fn a_missing_program_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let error = Process::spawn("x", &mut Command::new(dir.path().join("absent")), &dir.path().join("log"));
        assert!(error.unwrap_err().to_string().contains("absent: No such file"));
    }
}
