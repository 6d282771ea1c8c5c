//! Lets members take turns at what they all do at a start, such as connecting or listing a kind. Thousands of answers on
//! their way would take more memory than the caches do.

use std::{pin::pin, time::Duration};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

const AT_ONCE: usize = 128;
/// A member whose request takes longer goes on out of turn, so that it does not hold up the others.
const SLOW_REQUEST: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Turnstile(Semaphore);

/// The default holds nobody up.
#[derive(Default)]
pub struct Turn<'a>(Option<SemaphorePermit<'a>>);

impl Default for Turnstile {
    fn default() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }
}

impl Turnstile {
    pub async fn turn(&self) -> Turn<'_> {
        Turn(self.0.acquire().await.ok())
    }

    /// How many have a turn, and at least one.
    pub fn under_way(&self) -> usize {
        (AT_ONCE - self.0.available_permits()).max(1)
    }
}

impl Turn<'_> {
    pub async fn request<T>(&mut self, request: impl Future<Output = T>) -> T {
        let mut request = pin!(request);
        if let Ok(answer) = timeout(SLOW_REQUEST, &mut request).await {
            return answer;
        }
        self.0 = None;
        request.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// How long one more list waits behind as many as may be under way, each with ten pages that take this long.
    async fn wait_behind(page: Duration) -> Duration {
        let (queue, start) = (Turnstile::default(), Instant::now());
        let list = async |_| {
            let (mut turn, waited) = (queue.turn().await, start.elapsed());
            for _ in 0..10 {
                turn.request(sleep(page)).await;
            }
            waited
        };
        let waits = join_all((0..=AT_ONCE).map(list)).await;
        assert_eq!(waits.iter().filter(|it| it.is_zero()).count(), AT_ONCE);
        waits.into_iter().max().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_waits_for_members_that_answer_but_hardly_for_those_that_hang() {
        assert_eq!(wait_behind(Duration::from_millis(500)).await, Duration::from_secs(5));
        assert_eq!(wait_behind(Duration::from_secs(60)).await, SLOW_REQUEST);
    }
}
