//! The socket in a sandbox's folder: one JSON request and one JSON answer per connection.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::timeout,
};

const SOCKET: &str = "control";
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the slowest start that the sandbox puts up with.
const ANSWER_DEADLINE: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Stop(String),
    Start(String),
    Env,
    Down,
}

/// Sends a request to the sandbox in `dir`, and returns the text to show.
pub async fn ask(dir: &Path, request: &Request) -> Result<String> {
    let absent = || format!("no sandbox is running in {}; start one with `muster sandbox up`", dir.display());
    let mut stream = UnixStream::connect(dir.join(SOCKET)).await.ok().with_context(absent)?;
    send(&mut stream, request).await.with_context(absent)?;
    let answer: Result<String, String> =
        receive(&mut stream, ANSWER_DEADLINE).await.context("the sandbox did not answer")?;
    answer.map_err(|message| anyhow!(message))
}

/// The sandbox's end of the socket.
pub fn bind(dir: &Path) -> Result<UnixListener> {
    let failed = || format!("cannot make a socket in {}; choose a --dir with a shorter path", dir.display());
    UnixListener::bind(dir.join(SOCKET)).with_context(failed)
}

/// The next well-formed request, and the caller that waits for its answer.
pub async fn accept(listener: &UnixListener) -> Result<(Request, UnixStream)> {
    loop {
        let (mut caller, _) = listener.accept().await.context("the sandbox's socket failed")?;
        if let Ok(request) = receive(&mut caller, REQUEST_DEADLINE).await {
            return Ok((request, caller));
        }
    }
}

/// Answers, if the caller is still there.
pub async fn answer(mut caller: UnixStream, outcome: Result<String>) {
    let _ = send(&mut caller, &outcome.map_err(|error| format!("{error:#}"))).await;
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    Ok(stream.shutdown().await?)
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream, deadline: Duration) -> Result<T> {
    let mut message = Vec::new();
    timeout(deadline, stream.take(MAX_MESSAGE_BYTES).read_to_end(&mut message)).await??;
    Ok(serde_json::from_slice(&message)?)
}
