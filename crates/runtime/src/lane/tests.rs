use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::advance;

use super::*;
use crate::priority_queue::Priority::{Edit, New, Resync};

const SECOND: Duration = Duration::from_secs(1);

fn lane_of(jobs: u32, qps: f64, burst: u32, concurrency: usize) -> Lane<u32, &'static str> {
    let lane = Lane::new(LaneLimits { qps, burst, concurrency }, |_| "");
    (0..jobs).for_each(|key| lane.submit(key, "old", New, Ticket::default()));
    lane
}

fn drain(lane: &Lane<u32, &'static str>) -> Vec<(u32, &'static str)> {
    std::iter::from_fn(|| lane.next().now_or_never()).map(|(turn, job)| (*turn.key(), job)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_replacement_keeps_the_place_and_the_priority_of_the_job_it_replaces() {
    let lane = lane_of(3, 0.0, 1, 1);
    let Slot::Free(ticket) = lane.withdraw(&0) else { panic!("nothing is running") };
    assert_eq!(lane.len(), 2);
    lane.submit(1, "new", Resync, Ticket::default());
    lane.submit(0, "new", Resync, ticket);
    lane.submit(7, "same ticket", Resync, ticket);
    assert_eq!(drain(&lane), [(0, "new"), (7, "same ticket"), (1, "new"), (2, "old")]);
}

#[tokio::test(start_paused = true)]
async fn the_job_is_picked_only_once_there_is_a_token() {
    let lane = lane_of(3, 1.0, 1, 4);
    assert_eq!(drain(&lane).len(), 1);
    let mut next = pin!(lane.next());
    assert!(futures::poll!(&mut next).is_pending());
    lane.submit(9, "urgent", Edit, Ticket::default());
    assert_eq!(next.await.1, "urgent");
}

#[tokio::test(start_paused = true)]
async fn a_running_job_learns_that_it_was_superseded_and_its_successor_waits() {
    let lane = lane_of(1, 0.0, 1, 4);
    let (turn, _) = lane.next().await;
    assert!(matches!(lane.withdraw(&0), Slot::Running));
    lane.submit(0, "new", Edit, Ticket::default());
    assert_eq!(drain(&lane), []);
    assert!(turn.finish());
    let (turn, job) = lane.next().await;
    assert_eq!((job, turn.finish()), ("new", false));
}

#[tokio::test(start_paused = true)]
async fn a_dry_lane_gathers_for_one_pause_and_holds_no_edit_back() {
    let lane = lane_of(1, 0.0, 1, 4);
    lane.gather(SECOND);
    assert_eq!(drain(&lane), [(0, "old")]);

    lane.gather(SECOND);
    lane.submit(1, "new", New, Ticket::default());
    assert_eq!(drain(&lane), []);
    lane.submit(2, "edit", Edit, Ticket::default());
    assert_eq!(drain(&lane), [(2, "edit")]);

    advance(SECOND / 2).await;
    lane.withdraw(&1);
    lane.gather(SECOND);
    lane.submit(1, "new", New, Ticket::default());
    let asked = Instant::now();
    assert_eq!((lane.next().await.1, asked.elapsed()), ("new", SECOND / 2));
}

#[tokio::test(start_paused = true)]
async fn a_freed_slot_wakes_the_consumer() {
    let lane = lane_of(2, 0.0, 1, 1);
    let (turn, _) = lane.next().await;
    let other = lane.clone();
    let second = tokio::spawn(async move { *other.next().await.0.key() });
    sleep(SECOND).await;
    assert!(!second.is_finished());
    drop(turn);
    assert_eq!(timeout(SECOND, second).await.unwrap().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_bucket_allows_a_burst_and_then_its_rate_however_long_it_was_idle() {
    let lane = lane_of(25, 10.0, 5, 1);
    advance(3600 * SECOND).await;
    let start = Instant::now();
    assert_eq!(drain(&lane).len(), 5);
    while !lane.is_empty() {
        lane.next().await;
    }
    assert_eq!(start.elapsed(), 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_running_job_gets_a_further_token_before_a_new_job_starts() {
    let (lane, start) = (lane_of(2, 1.0, 1, 2), Instant::now());
    let (turn, _) = lane.next().await;
    let (started, continued) =
        tokio::join!(lane.next().map(|_| start.elapsed()), turn.token().map(|()| start.elapsed()));
    assert_eq!((continued, started), (SECOND, 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn odd_limits_still_let_a_job_through() {
    for qps in [0.0, -1.0, f64::NAN, f64::INFINITY, f64::MIN_POSITIVE] {
        for burst in [0, u32::MAX] {
            assert_eq!(drain(&lane_of(1, qps, burst, 0)).len(), 1, "{qps} {burst}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn clearing_returns_the_queued_keys_and_leaves_the_running_job() {
    let lane = lane_of(3, 0.0, 1, 2);
    let (turn, _) = lane.next().await;
    let mut keys = lane.clear();
    keys.sort_unstable();
    assert_eq!((keys, lane.running(), drain(&lane)), (vec![1, 2], 1, vec![]));
    assert!(!turn.finish());
}

#[tokio::test(start_paused = true)]
async fn the_table_shrinks_after_a_burst() {
    let lane = lane_of(10_000, 0.0, 1, 1);
    assert_eq!(drain(&lane).len(), 10_000);
    assert!(lane.shared.state.lock().queued.capacity() <= 128);
}

#[derive(Clone, Debug)]
enum Step {
    Submit,
    Withdraw,
    Start,
    Finish,
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn compare_with_a_table(steps: Vec<(Step, u8)>) {
    let lane = Lane::new(LaneLimits { qps: 0.0, burst: 1, concurrency: 2 }, |_| "");
    let mut queued = HashMap::new();
    let mut running = HashMap::<u8, (Turn<u8, usize>, bool)>::new();
    for (job, (step, key)) in steps.into_iter().enumerate() {
        if let (Step::Submit | Step::Withdraw, Some((_, superseded))) = (&step, running.get_mut(&key)) {
            *superseded = true;
        }
        match step {
            Step::Submit => {
                lane.submit(key, job, New, Ticket::default());
                queued.insert(key, job);
            }
            Step::Withdraw => {
                assert_eq!(matches!(lane.withdraw(&key), Slot::Running), running.contains_key(&key));
                queued.remove(&key);
            }
            Step::Start => match lane.next().now_or_never() {
                Some((turn, job)) => {
                    assert_eq!(queued.remove(turn.key()), Some(job));
                    assert!(running.insert(*turn.key(), (turn, false)).is_none() && running.len() <= 2);
                }
                None => assert!(running.len() == 2 || queued.keys().all(|key| running.contains_key(key))),
            },
            Step::Finish => {
                if let Some((turn, superseded)) = running.remove(&key) {
                    assert_eq!(turn.finish(), superseded);
                }
            }
        }
        assert_eq!((lane.len(), lane.running()), (queued.len(), running.len()));
    }
}

fn step() -> impl Strategy<Value = (Step, u8)> {
    (prop::sample::select(vec![Step::Submit, Step::Withdraw, Step::Start, Step::Finish]), 0..4u8)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn only_the_latest_job_of_a_key_runs_and_never_beside_another(steps in prop::collection::vec(step(), 0..120)) {
        compare_with_a_table(steps);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_from_outside_the_burst_does_not_wait_for_it_to_gather() {
    let lane = Lane::<&str, ()>::new(LaneLimits { qps: 0.0, burst: 1, concurrency: 8 }, |key| key);
    let pause = Duration::from_millis(200);
    for (flow, waits) in [("busy", pause), ("busy", pause), ("quiet", Duration::ZERO)] {
        let start = Instant::now();
        lane.gather(pause);
        lane.submit(flow, (), Priority::New, Ticket::default());
        lane.next().await;
        assert_eq!(start.elapsed(), waits, "{flow}");
    }
}
