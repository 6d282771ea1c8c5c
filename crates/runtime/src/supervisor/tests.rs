use std::future::pending;

use tokio::task::JoinHandle;

use super::*;
use crate::registry::Start;

const SECOND: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(20);

/// The tokens that a controller was started with.
type Starts = Mutex<Vec<CancellationToken>>;

const DRAINS_IN_A_SECOND: Start<Starts> = |_, _, stop| {
    Box::pin(async move {
        stop.cancelled().await;
        sleep(SECOND).await;
        Ok(())
    })
};

const NEVER_STOPS: Start<Starts> = |_, _, _| Box::pin(pending());

struct Supervised {
    starts: Arc<Starts>,
    liveness: Liveness,
    stop: CancellationToken,
    exit: JoinHandle<Exit>,
}

fn run(controllers: &[(&'static str, Start<Starts>)]) -> Supervised {
    let register = |&(name, start)| Registration { name, about: "", workers: 1, on_by_default: true, start };
    let selected = controllers.iter().map(register).collect();
    let (starts, liveness, stop) = (Arc::<Starts>::default(), Liveness::default(), CancellationToken::new());
    let exit = tokio::spawn(supervise(selected, starts.clone(), liveness.clone(), stop.clone(), DEADLINE));
    Supervised { starts, liveness, stop, exit }
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_ends_fails_or_panics_is_restarted_while_the_others_go_on() {
    let shaky: Start<Starts> = |starts, workers, stop| {
        let mut earlier = starts.lock();
        earlier.push(stop.clone());
        match earlier.len() {
            1 => Box::pin(async { Ok(()) }),
            2 => Box::pin(async { Err(Failure::Restart("lost its watch".into())) }),
            3 => panic!("in the constructor"),
            4 => Box::pin(async { panic!("two\nlines") }),
            _ => DRAINS_IN_A_SECOND(starts.clone(), workers, stop),
        }
    };
    let supervised = run(&[("shaky", shaky), ("steady", DRAINS_IN_A_SECOND)]);
    sleep(60 * SECOND).await;
    let last_failure = Some("panicked: two lines".into());
    let expected = [
        ControllerState { name: "shaky".into(), running: true, restarts: 4, last_failure },
        ControllerState { name: "steady".into(), running: true, restarts: 0, last_failure: None },
    ];
    assert_eq!(supervised.liveness.snapshot(), expected);
    let cancelled: Vec<_> = supervised.starts.lock().iter().map(CancellationToken::is_cancelled).collect();
    assert_eq!(cancelled, [true, true, true, true, false]);

    let stopped = Instant::now();
    supervised.stop.cancel();
    assert_eq!(supervised.exit.await.unwrap(), Exit::Drained);
    assert_eq!(stopped.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_slows_down_and_does_not_delay_stopping() {
    let supervised = run(&[("broken", |_, _, _| Box::pin(async { Err(Failure::Restart("no".into())) }))]);
    sleep(100 * SECOND).await;
    let state = &supervised.liveness.snapshot()[0];
    assert!(!state.running && (14..=18).contains(&state.restarts), "{state:?}");
    let stopped = Instant::now();
    supervised.stop.cancel();
    assert_eq!(supervised.exit.await.unwrap(), Exit::Drained);
    assert_eq!(stopped.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_ran_steadily_is_restarted_quickly_every_time() {
    let supervised = run(&[("tired", |_, _, _| Box::pin(sleep(HEALTHY_AFTER).map(Ok)))]);
    sleep((HEALTHY_AFTER + 2 * FIRST_RESTART) * 20 + SECOND).await;
    assert_eq!(supervised.liveness.snapshot()[0].restarts, 20);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_outstays_the_deadline_is_named() {
    let supervised = run(&[("polite", DRAINS_IN_A_SECOND), ("stuck", NEVER_STOPS)]);
    sleep(SECOND).await;
    let stopped = Instant::now();
    supervised.stop.cancel();
    assert_eq!(supervised.exit.await.unwrap(), Exit::DeadlinePassed(vec!["stuck"]));
    assert_eq!(stopped.elapsed(), DEADLINE);
    assert!(supervised.liveness.snapshot().iter().all(|state| !state.running));
}

#[tokio::test(start_paused = true)]
async fn a_fatal_failure_stops_the_others_within_the_deadline() {
    let doomed: Start<Starts> = |_, _, _| Box::pin(sleep(SECOND).map(|()| Err(Failure::Fatal("no lease".into()))));
    for (other, drain) in [(DRAINS_IN_A_SECOND, SECOND), (NEVER_STOPS, DEADLINE)] {
        let start = Instant::now();
        let exit = run(&[("doomed", doomed), ("other", other)]).exit.await.unwrap();
        assert_eq!(exit, Exit::Fatal { controller: "doomed", message: "no lease".into() });
        assert_eq!(start.elapsed(), SECOND + drain);
    }
}

#[tokio::test(start_paused = true)]
async fn a_part_is_restarted_and_counted_alone() {
    let whole: Start<Starts> = |starts, _, _| {
        Box::pin(async move {
            let shaky = part("shaky", move |stop| {
                starts.lock().push(stop.clone());
                assert!(starts.lock().len() > 2, "not yet");
                stop.cancelled_owned().map(Ok)
            });
            tokio::join!(shaky, part("steady", |stop| stop.cancelled_owned().map(Ok)));
            Ok(())
        })
    };
    let supervised = run(&[("whole", whole)]);
    sleep(60 * SECOND).await;
    let states = supervised.liveness.snapshot();
    let states: Vec<_> = states.iter().map(|it| (&*it.name, it.running, it.restarts)).collect();
    assert_eq!(states, [("whole", true, 0), ("whole/shaky", true, 2), ("whole/steady", true, 0)]);
    supervised.stop.cancel();
    assert_eq!(supervised.exit.await.unwrap(), Exit::Drained);
}
