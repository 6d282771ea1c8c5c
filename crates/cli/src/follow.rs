//! Waiting for the control plane, by reading the host again and again.

use std::time::Duration;

use anyhow::Result;
use muster_api::Span;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::output::note;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// A read that starts just before the deadline may still finish.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads until `awaited` has nothing left to say or `timeout` has passed, and returns the last reading. Each new thing
/// that it says goes to stderr. Once `first` has been read, a host that fails is waited for like anything else.
pub async fn follow<T>(
    timeout: Span,
    first: T,
    read: impl AsyncFn() -> Result<T>,
    awaited: impl Fn(&T) -> Option<String>,
) -> Result<T> {
    let deadline = Instant::now() + timeout.0.min(LONGEST_WAIT);
    let (mut last, mut said, mut pause) = (Ok(first), String::new(), SHORTEST_PAUSE);
    loop {
        let news = match &last {
            Ok(reading) => awaited(reading),
            Err(error) => Some(format!("{error:#}")),
        };
        let Some(news) = news.filter(|_| Instant::now() < deadline) else { return last };
        if news != said {
            note(format_args!("Waiting: {news}"));
            said = news;
        }
        sleep_until(deadline.min(Instant::now() + pause)).await;
        let started = Instant::now();
        let Ok(reading) = timeout_at(deadline + GRACE, read()).await else { return last };
        // The larger the fleet, the less often it is read.
        (last, pause) = (reading, SHORTEST_PAUSE.max(started.elapsed() * 3));
    }
}
