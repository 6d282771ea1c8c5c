//! Runs an exec credential plugin, without a terminal and under a deadline.

use std::{io, process::Stdio, time::Duration};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use crate::{
    grant::{Grant, Identity, bearer},
    text::printable,
};

const PLUGIN_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: u64 = 1 << 20;
const DEFAULT_API_VERSION: &str = "client.authentication.k8s.io/v1beta1";

pub(crate) struct Plugin {
    pub command: String,
    args: Vec<String>,
    env: Vec<(String, String)>,
    exec_info: String,
    install_hint: Option<String>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// Kills a plugin that has not finished, along with what it started: most are scripts around another program.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            killpg(leader, Signal::SIGKILL).ok();
        }
    }
}

impl Plugin {
    pub fn new(exec: &ExecConfig) -> Result<Self, &'static str> {
        let command = exec.command.clone().filter(|command| !command.is_empty()).ok_or("exec has no command")?;
        if exec.interactive_mode == Some(ExecInteractiveMode::Always) {
            return Err("the exec plugin has interactiveMode: Always, but muster gives it no terminal");
        }
        let mut info = serde_json::json!({
            "apiVersion": exec.api_version.as_deref().unwrap_or(DEFAULT_API_VERSION),
            "kind": "ExecCredential",
            "spec": {"interactive": false},
        });
        if let Some(cluster) = exec.cluster.as_ref().filter(|_| exec.provide_cluster_info) {
            info["spec"]["cluster"] = serde_json::json!(cluster);
        }
        let env = (exec.env.iter().flatten())
            .filter_map(|entry| Some((entry.get("name")?.clone(), entry.get("value").cloned().unwrap_or_default())));
        Ok(Self {
            command,
            args: exec.args.clone().unwrap_or_default(),
            env: env.collect(),
            exec_info: info.to_string(),
            install_hint: exec.install_hint.clone().filter(|hint| !hint.is_empty()),
        })
    }

    /// The error continues a sentence that begins with the plugin's name.
    pub async fn run(&self) -> Result<Grant, String> {
        let mut child = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", &self.exec_info)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|error| self.not_started(&error))?;
        let mut group = ProcessGroup(child.id().and_then(|id| i32::try_from(id).ok()).map(Pid::from_raw));
        let running = async {
            let (stdout, stderr) = tokio::try_join!(capture(child.stdout.take()), capture(child.stderr.take()))?;
            io::Result::Ok((child.wait().await?, stdout, stderr))
        };
        let (status, stdout, stderr) = tokio::time::timeout(PLUGIN_TIMEOUT, running)
            .await
            .map_err(|_| format!("was killed after {PLUGIN_TIMEOUT:?}; run it by hand to see what it waits for"))?
            .map_err(|error| format!("failed: {error}"))?;
        group.0 = None;
        if !status.success() {
            return Err(format!("failed ({status}){}", self.complaint(&String::from_utf8_lossy(&stderr))));
        }
        parse(&stdout).map_err(str::to_owned)
    }

    fn not_started(&self, error: &io::Error) -> String {
        match (error.kind(), &self.install_hint) {
            (io::ErrorKind::NotFound, Some(hint)) => format!("was not found: {}", printable(hint, 300)),
            (io::ErrorKind::NotFound, None) => "was not found; install it, or put it on PATH".to_owned(),
            (kind, _) => format!("cannot be started: {kind}"),
        }
    }

    /// The last line of `stderr`, which usually names the cause. Whatever could be a credential is hidden, and with
    /// it go the times and request ids that would make every failure read differently.
    fn complaint(&self, stderr: &str) -> String {
        let Some(line) = stderr.lines().rfind(|line| !line.trim().is_empty()) else { return String::new() };
        let mut line = line.to_owned();
        let after_secret_flag = (self.args.iter().zip(self.args.iter().skip(1)))
            .filter(|(flag, _)| flag.starts_with('-') && (flag.contains("secret") || flag.contains("password")));
        let given = self.env.iter().map(|(_, value)| value).chain(after_secret_flag.map(|(_, value)| value));
        for value in given.filter(|value| value.len() >= 6) {
            line = line.replace(value, "…");
        }
        let opaque = |word: &str| word.len() >= 32 || (word.len() >= 6 && word.contains(|c: char| c.is_ascii_digit()));
        let words: Vec<_> = line.split_whitespace().map(|word| if opaque(word) { "…" } else { word }).collect();
        format!(": {}", printable(&words.join(" "), 300))
    }
}

async fn capture(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(MAX_OUTPUT).read_to_end(&mut output).await? as u64 == MAX_OUTPUT
    {
        return Err(io::Error::other("it printed 1 MiB or more"));
    }
    Ok(output)
}

fn parse(stdout: &[u8]) -> Result<Grant, &'static str> {
    let ExecCredential { status } = serde_json::from_slice(stdout)
        .or_else(|_| serde_saphyr::from_slice(stdout))
        .map_err(|_| "did not print an ExecCredential with a valid status")?;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let token = given(status.token).map(|token| bearer(&token).ok_or("printed a malformed token")).transpose()?;
    let identity = given(status.client_certificate_data)
        .zip(given(status.client_key_data))
        .map(|(certificate, key)| Identity { certificate, key: key.into() });
    if token.is_none() && identity.is_none() {
        return Err("printed neither a token nor a client certificate with its key");
    }
    Ok(Grant::new(token, identity, status.expiration_timestamp))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &str) -> Plugin {
        let exec = serde_json::json!({
            "command": "sh", "args": ["-c", text], "env": [{"name": "KEY", "value": "opensesame"}],
        });
        Plugin::new(&serde_json::from_value(exec).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn a_plugin_gets_its_environment_and_returns_a_token() {
        let text = r#"case "$KUBERNETES_EXEC_INFO" in *'"interactive":false'*)
            printf '{"status": {"token": "%s\\n"}}' "$KEY";; esac"#;
        assert_eq!(script(text).run().await.unwrap().secret(), Some("opensesame"));
    }

    #[tokio::test]
    async fn a_failure_names_the_cause_and_no_credential() {
        let text = "echo hunter2; echo noise >&2; echo session $KEY AKIA1234EXAMPLE has expired >&2; exit 3";
        assert_eq!(script(text).run().await.err().unwrap(), "failed (exit status: 3): session … … has expired");
        assert!(!script("echo hunter2").run().await.err().unwrap().contains("hunter2"));
        assert_eq!(script("yes").run().await.err().unwrap(), "failed: it printed 1 MiB or more");
    }

    #[tokio::test]
    async fn a_hung_plugin_is_killed_at_the_deadline_with_its_children() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("held");
        nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let plugin = script(&format!("sleep 600 > '{}' & wait", fifo.display()));
        let running = tokio::spawn(async move { plugin.run().await.err() });
        let mut held = tokio::fs::File::open(&fifo).await.unwrap();

        tokio::time::pause();
        assert!(running.await.unwrap().unwrap().starts_with("was killed after 30s"));
        assert_eq!(held.read(&mut [0]).await.unwrap(), 0, "the pipe ends when the child that holds it has died");
    }
}
