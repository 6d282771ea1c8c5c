use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::{advance, sleep, timeout};

use super::Priority::{Edit, New, Resync};
use super::*;
use crate::priority_queue::MAX_PASSED_OVER;

const SECOND: Duration = Duration::from_secs(1);

fn drain<K: Clone + Eq + Hash>(queue: &Deliverer<K>) -> Vec<K> {
    std::iter::from_fn(|| queue.next().now_or_never()).map(|delivery| delivery.key().clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn due_keys_go_by_priority_and_then_by_arrival() {
    let queue = Deliverer::new();
    queue.deliver_after("timed", SECOND, New);
    advance(2 * SECOND).await;
    for (key, priority) in [("s1", Resync), ("raised", Resync), ("n", New), ("e", Edit), ("s2", Resync)] {
        queue.deliver(key, priority);
    }
    queue.deliver("raised", Edit);
    queue.deliver("e", Resync);
    queue.deliver("s1", Resync);
    assert_eq!(drain(&queue), ["raised", "e", "timed", "n", "s1", "s2"]);
}

#[tokio::test(start_paused = true)]
async fn the_earlier_time_and_the_higher_priority_win() {
    let (queue, start) = (Deliverer::new(), Instant::now());
    queue.deliver_after("a", 9 * SECOND, Edit);
    queue.deliver_after("a", 2 * SECOND, Resync);
    queue.deliver_after("a", Duration::MAX, New);
    assert_eq!(queue.next().await.trigger(), Edit);
    assert_eq!(start.elapsed(), 2 * SECOND);
    assert!(queue.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_edits_starves_no_lower_priority() {
    let queue = Deliverer::new();
    queue.deliver(-1, Resync);
    queue.deliver(-2, New);
    (0..100).for_each(|key| queue.deliver(key, Edit));
    assert_eq!(drain(&queue)[MAX_PASSED_OVER as usize..][..2], [-1, -2]);
}

#[tokio::test(start_paused = true)]
async fn a_key_delivered_while_it_runs_wakes_a_consumer_when_the_run_ends() {
    let queue = Deliverer::new();
    queue.deliver("a", New);
    let first = queue.next().await;
    queue.deliver("a", Edit);
    let other = queue.clone();
    let second = tokio::spawn(async move { other.next().await.trigger() });
    sleep(SECOND).await;
    assert!(!second.is_finished());
    drop(first);
    assert_eq!(timeout(SECOND, second).await.unwrap().unwrap(), Edit);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_gives_up_leaves_its_key_to_another() {
    for delay in [Duration::ZERO, SECOND] {
        let queue = Deliverer::new();
        let mut quitter = Box::pin(queue.next());
        assert!(futures::poll!(&mut quitter).is_pending());
        let other = queue.clone();
        let stayer = tokio::spawn(async move { *other.next().await.key() });
        sleep(SECOND).await;
        queue.deliver_after("a", delay, New);
        drop(quitter);
        assert_eq!(timeout(2 * SECOND, stayer).await.unwrap().unwrap(), "a");
    }
}

#[tokio::test(start_paused = true)]
async fn the_table_shrinks_after_a_burst() {
    let queue = Deliverer::new();
    (0..10_000).for_each(|key| queue.deliver(key, Resync));
    assert_eq!(drain(&queue).len(), 10_000);
    assert!(queue.shared.state.lock().entries.capacity() <= 128);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn across_threads_the_last_change_is_always_seen_and_no_key_overlaps() {
    const ROUNDS: u32 = 2000;
    let queue = Deliverer::<usize>::new();
    let keys: Arc<[(AtomicU32, AtomicBool); 8]> = Arc::default();
    let (seen, mut last_rounds) = tokio::sync::mpsc::unbounded_channel();
    let overlapped = Arc::new(AtomicBool::new(false));
    for _ in 0..4 {
        let (queue, keys, seen, overlapped) = (queue.clone(), keys.clone(), seen.clone(), overlapped.clone());
        tokio::spawn(async move {
            loop {
                let delivery = queue.next().await;
                let (round, running) = &keys[*delivery.key()];
                overlapped.fetch_or(running.swap(true, SeqCst), SeqCst);
                let round = round.load(SeqCst);
                tokio::task::yield_now().await;
                running.store(false, SeqCst);
                if round == ROUNDS {
                    seen.send(*delivery.key()).ok();
                }
            }
        });
    }
    for round in 1..=ROUNDS {
        for (key, (latest, _)) in keys.iter().enumerate() {
            latest.store(round, SeqCst);
            queue.deliver(key, New);
        }
    }
    let mut done = HashSet::new();
    while done.len() < keys.len() {
        done.insert(timeout(60 * SECOND, last_rounds.recv()).await.expect("a delivery was lost"));
    }
    assert!(!overlapped.load(SeqCst));
}

#[derive(Clone, Debug)]
enum Step {
    Deliver(u8, u32, Priority),
    Start,
    Finish(u8),
    Tick,
}

fn step() -> impl Strategy<Value = Step> {
    let priority = prop::sample::select(vec![Resync, New, Edit]);
    prop_oneof![
        (0..5u8, 0..4u32, priority).prop_map(|(key, delay, priority)| Step::Deliver(key, delay, priority)),
        Just(Step::Start),
        (0..5u8).prop_map(Step::Finish),
        Just(Step::Tick),
    ]
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn compare_with_a_table(steps: Vec<Step>) {
    let queue = Deliverer::new();
    let mut waiting = HashMap::<u8, (u32, Priority)>::new();
    let mut running = HashMap::new();
    let mut now = 0;
    for step in steps {
        match step {
            Step::Deliver(key, delay, priority) => {
                queue.deliver_after(key, delay * SECOND, priority);
                let entry = waiting.entry(key).or_insert((now + delay, priority));
                *entry = (entry.0.min(now + delay), entry.1.max(priority));
            }
            Step::Start => match queue.next().now_or_never() {
                Some(delivery) => {
                    let (due, priority) = waiting.remove(delivery.key()).expect("the key was delivered");
                    assert!(due <= now);
                    assert_eq!(delivery.trigger(), priority);
                    assert!(running.insert(*delivery.key(), delivery).is_none());
                }
                None => assert!(waiting.iter().all(|(key, (due, _))| *due > now || running.contains_key(key))),
            },
            Step::Finish(key) => drop(running.remove(&key)),
            Step::Tick => {
                now += 1;
                advance(SECOND).await;
            }
        }
        assert_eq!((queue.len(), queue.running_keys().len()), (waiting.len(), running.len()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_key_runs_exactly_when_it_is_due_and_not_running(steps in prop::collection::vec(step(), 0..120)) {
        compare_with_a_table(steps);
    }
}

#[tokio::test(start_paused = true)]
async fn flows_take_turns_and_each_keeps_its_own_order() {
    let queue = Deliverer::<(&str, u32)>::fair(|key| key.0);
    (0..3000).for_each(|index| queue.deliver(("busy", index), Priority::New));
    (0..2).for_each(|index| queue.deliver(("quiet", index), Priority::New));
    let served = drain(&queue);
    let of = |flow| Vec::from_iter(served.iter().filter(|key| key.0 == flow).map(|key| key.1));
    assert_eq!((of("busy"), of("quiet")), (Vec::from_iter(0..3000), vec![0, 1]));
    assert!(served[..4].contains(&("quiet", 1)), "{:?}", &served[..4]);
}
