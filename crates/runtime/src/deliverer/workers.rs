//! The loop that most controllers are: a pool of tasks that work through a deliverer.

use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{Deliverer, Delivery, Priority};
use crate::pacing::rest_after;
use crate::registry::Failure;

/// A key that always panics restarts the pool on each try. This delay lets the other keys make progress in between.
const RETRY_UNFINISHED: Duration = Duration::from_secs(10);

/// How long the other workers get to finish their keys after one has panicked.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// A worker goes on to the next key until it has worked this long, or through this many keys. Each pause can last as long as
/// other workers' plans for a whole fleet, so with one after every key, thousands of quick ones would take minutes.
const STRETCH: Duration = Duration::from_millis(1);
const KEYS_IN_STRETCH: u32 = 64;
/// While other tasks pile up, a worker stands back for this many times as long as it has worked, up to a limit.
const PAUSE_FACTOR: u32 = 64;

/// Calls `work` for each due key, on `workers` tasks that end when this future is dropped.
///
/// After `stop`, running keys are finished and no others are started. A panic in `work` ends the pool with
/// [`Failure::Restart`]. A key whose run was cut short, by either cause, is delivered again after a delay.
pub async fn run_workers<K, T, F, Fut>(
    queue: Deliverer<K, T>,
    workers: usize,
    stop: CancellationToken,
    work: F,
) -> Result<(), Failure>
where
    K: Clone + Eq + Hash + Send + 'static,
    T: Copy + Into<Priority> + Send + 'static,
    F: Fn(K, T) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = ()> + Send,
{
    let stop = stop.child_token();
    let mut pool = JoinSet::new();
    for _ in 0..workers.max(1) {
        let (queue, stop, work) = (queue.clone(), stop.clone(), work.clone());
        let worker = async move {
            let mut worked = Duration::ZERO;
            loop {
                let delivery = tokio::select! {
                    biased;
                    () = stop.cancelled() => return,
                    delivery = queue.next() => delivery,
                };
                let run = Run { queue: &queue, delivery, finished: false };
                let started = Instant::now();
                let working = work(run.delivery.key().clone(), run.delivery.trigger());
                working.await;
                run.finish();
                worked += started.elapsed().max(STRETCH / KEYS_IN_STRETCH);
                if worked >= STRETCH {
                    make_way(std::mem::take(&mut worked)).await;
                }
            }
        };
        pool.spawn(AssertUnwindSafe(worker).catch_unwind());
    }
    while let Some(ended) = pool.join_next().await {
        if let Ok(Err(panic)) = ended {
            stop.cancel();
            let drained = async { while pool.join_next().await.is_some() {} };
            if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
                pool.shutdown().await;
            }
            return Err(Failure::from_panic(panic));
        }
    }
    Ok(())
}

/// One yield lets Tokio poll only some dozens of tasks. Between plans for thousands of members, that would leave the
/// members' connections next to no time.
async fn make_way(took: Duration) {
    let (until, runtime) = (Instant::now() + rest_after(took, PAUSE_FACTOR), Handle::current().metrics());
    yield_now().await;
    while runtime.global_queue_depth() > 0 && Instant::now() < until {
        yield_now().await;
    }
}

/// Delivers its key again if it is dropped unfinished.
struct Run<'a, K: Clone + Eq + Hash, T: Copy + Into<Priority>> {
    queue: &'a Deliverer<K, T>,
    delivery: Delivery<K, T>,
    finished: bool,
}

impl<K: Clone + Eq + Hash, T: Copy + Into<Priority>> Run<'_, K, T> {
    fn finish(mut self) {
        self.finished = true;
    }
}

impl<K: Clone + Eq + Hash, T: Copy + Into<Priority>> Drop for Run<'_, K, T> {
    fn drop(&mut self) {
        if !self.finished {
            self.queue.deliver_after(self.delivery.key().clone(), RETRY_UNFINISHED, self.delivery.trigger());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn queue_of(keys: u32) -> Deliverer<u32> {
        let queue = Deliverer::new();
        (0..keys).for_each(|key| queue.deliver(key, Priority::New));
        queue
    }

    #[tokio::test(start_paused = true)]
    async fn stopping_finishes_the_running_keys_and_starts_no_more() {
        let (queue, stop, start) = (queue_of(10), CancellationToken::new(), Instant::now());
        let pool = tokio::spawn(run_workers(queue.clone(), 3, stop.clone(), |_, _| sleep(2 * SECOND)));
        sleep(3 * SECOND).await;
        assert_eq!(queue.running_keys().len(), 3);
        stop.cancel();
        assert_eq!(pool.await.unwrap(), Ok(()));
        assert_eq!((start.elapsed(), queue.len(), queue.running_keys().len()), (4 * SECOND, 4, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_asks_for_a_restart_and_loses_no_key() {
        let (queue, stop, start) = (queue_of(3), CancellationToken::new(), Instant::now());
        let work = |key, _| async move {
            sleep(SECOND * (key + 1)).await;
            match key {
                0 => panic!("key {key} is cursed"),
                1 => {}
                _ => pending().await,
            }
        };
        let ended = run_workers(queue.clone(), 3, stop.clone(), work).await;
        assert_eq!(ended, Err(Failure::Restart("panicked: key 0 is cursed".into())));
        assert!(!stop.is_cancelled());
        assert_eq!(queue.len(), 2);
        assert_eq!(*queue.next().await.key(), 0);
        assert_eq!(start.elapsed(), SECOND + RETRY_UNFINISHED);
        assert_eq!(*queue.next().await.key(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn the_workers_die_with_the_future() {
        let queue = queue_of(2);
        let pool = run_workers(queue.clone(), 2, CancellationToken::new(), |_, _| pending());
        assert!(timeout(SECOND, pool).await.is_err());
        sleep(SECOND).await;
        assert_eq!((queue.running_keys().len(), queue.len()), (0, 2));
    }

    #[tokio::test(start_paused = true)]
    async fn quick_keys_go_several_at_a_time_and_leave_room_for_other_tasks() {
        let (queue, stop) = (queue_of(1000), CancellationToken::new());
        let pool = tokio::spawn(run_workers(queue.clone(), 1, stop.clone(), |_, _| async {}));
        while queue.len() == 1000 {
            yield_now().await;
        }
        stop.cancel();
        assert_eq!(pool.await.unwrap(), Ok(()));
        assert_eq!(queue.len(), 1000 - KEYS_IN_STRETCH as usize);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn slow_keys_stand_back_for_thousands_of_waiting_tasks() {
        let (queue, stop, polled) = (queue_of(2), CancellationToken::new(), Arc::new(AtomicUsize::new(0)));
        let (seen, mut results) = tokio::sync::mpsc::unbounded_channel();
        let work = move |key, _| {
            seen.send(polled.load(Relaxed)).unwrap();
            if key == 0 {
                for polled in vec![polled.clone(); 2000] {
                    tokio::spawn(async move { polled.fetch_add(1, Relaxed) });
                }
                std::thread::sleep(crate::pacing::LONGEST_REST / PAUSE_FACTOR);
            }
            async {}
        };
        tokio::spawn(run_workers(queue, 1, stop, work));
        assert_eq!(results.recv().await, Some(0));
        // The rest may be in the thread's own queue, which holds 256.
        assert!(results.recv().await.unwrap() >= 2000 - 256);
    }
}
