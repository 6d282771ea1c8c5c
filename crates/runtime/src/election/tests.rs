use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use futures::future::join_all;
use http::Uri;
use muster_client::ApiStatus;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Server {
    lease: RefCell<Option<Lease>>,
    writes: Cell<u32>,
    changed: Notify,
}

impl Server {
    fn put(&self, mut lease: Lease) -> Lease {
        self.writes.set(self.writes.get() + 1);
        lease.metadata.resource_version = self.writes.get().to_string().into();
        self.lease.replace(Some(lease.clone()));
        self.changed.notify_one();
        lease
    }
}

/// One process's way to the server.
#[derive(Clone, Default)]
struct Link {
    server: Rc<Server>,
    refusal: Rc<Cell<Option<u16>>>,
    loses_answers: Rc<Cell<bool>>,
    /// Each way.
    delay: Rc<Cell<Duration>>,
}

fn refused(code: u16) -> RequestError {
    RequestError::Api(ApiStatus { code, ..ApiStatus::default() })
}

impl Link {
    async fn ask<T>(&self, serve: impl FnOnce(&Server) -> Result<T, RequestError>) -> Result<T, RequestError> {
        sleep(self.delay.get()).await;
        let answer = self.refusal.get().map_or_else(|| serve(&self.server), |code| Err(refused(code)));
        sleep(self.delay.get()).await;
        answer
    }
}

impl LeaseStore for Link {
    async fn read(&self) -> Result<Option<Lease>, RequestError> {
        self.ask(|server| Ok(server.lease.borrow().clone())).await
    }

    async fn swap(&self, lease: Lease) -> Result<Lease, RequestError> {
        let version = |lease: &Lease| lease.metadata.resource_version.clone();
        let swap = |server: &Server| {
            if version(&server.lease.borrow().clone().unwrap_or_default()) != version(&lease) {
                return Err(refused(409));
            }
            let stored = server.put(lease);
            if self.loses_answers.take() { Err(refused(504)) } else { Ok(stored) }
        };
        self.ask(swap).await
    }
}

fn candidate(server: &Rc<Server>, name: &str) -> Election<Link> {
    Election::new(Link { server: server.clone(), ..Link::default() }, name.into(), Fence::default())
}

/// How long it takes to win.
async fn win(election: &mut Election<Link>) -> Duration {
    let (server, start) = (election.store.server.clone(), Instant::now());
    election.campaign(&server.changed, |_| {}).await.unwrap();
    start.elapsed()
}

async fn leader_and_standby() -> (Rc<Server>, Election<Link>, Election<Link>) {
    let server = Rc::default();
    let mut leader = candidate(&server, "a");
    assert_eq!(win(&mut leader).await, Duration::ZERO);
    (server.clone(), leader, candidate(&server, "b"))
}

#[tokio::test(start_paused = true)]
async fn a_standby_waits_while_the_leader_renews_and_one_term_after_it_has_died() {
    let (server, mut leader, mut standby) = leader_and_standby().await;
    let (held, waited) = tokio::join!(timeout(61 * SECOND, leader.hold()), win(&mut standby));
    assert!(held.is_err());
    assert_eq!(waited, 60 * SECOND + LEASE_DURATION);
    assert_eq!(server.lease.borrow().clone().unwrap().spec.unwrap().lease_transitions, Some(1));
    assert_eq!(leader.hold().await, Loss::Lapsed(None));
}

#[test]
fn a_takeover_keeps_what_others_have_put_on_the_lease() {
    let theirs = serde_json::json!({
        "metadata": {"resourceVersion": "7", "labels": {"a": "b"}, "annotations": {"c": "d"}, "finalizers": ["e/f"]},
        "spec": {"holderIdentity": "a", "preferredHolder": "c", "strategy": "OldestEmulationVersion"},
    });
    let taken = serde_json::json!(held_by(serde_json::from_value(theirs.clone()).unwrap(), "b", LEASE_DURATION));
    assert_eq!((&taken["metadata"], &taken["spec"]["holderIdentity"]), (&theirs["metadata"], &"b".into()));
    assert!(["preferredHolder", "strategy"].iter().all(|field| taken["spec"][field] == theirs["spec"][field]));
}

#[tokio::test(start_paused = true)]
async fn the_leave_to_write_counts_from_when_a_renewal_was_sent() {
    let (_, mut leader, _) = leader_and_standby().await;
    let (link, start) = (leader.store.clone(), Instant::now());
    link.delay.set(SECOND);
    let (loss, ()) = tokio::join!(leader.hold(), async {
        sleep(SECOND * 9 / 2).await;
        link.refusal.set(Some(500));
    });
    assert_eq!((loss, start.elapsed()), (Loss::Lapsed(Some(refused(500))), RENEW_INTERVAL + WRITE_WINDOW));
    assert!(leader.fence.admit().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_host_that_takes_seconds_to_answer_does_not_cost_the_lead() {
    let (_, mut leader, _) = leader_and_standby().await;
    leader.store.delay.set(SECOND * 9 / 4);
    assert!(timeout(600 * SECOND, leader.hold()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_or_a_deleted_lease_changes_no_leader() {
    let (server, mut leader, mut standby) = leader_and_standby().await;
    let link = leader.store.clone();
    tokio::select! {
        loss = leader.hold() => panic!("{loss}"),
        _ = win(&mut standby) => panic!("the standby took over"),
        () = async {
            link.loses_answers.set(true);
            sleep(31 * SECOND).await;
            server.lease.take();
            server.changed.notify_one();
            sleep(60 * SECOND).await;
        } => {}
    }

    let mut first = candidate(&Rc::default(), "c");
    first.store.loses_answers.set(true);
    assert!(win(&mut first).await <= RETRY_DELAY);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_another_in_its_lease_stops_at_once_and_leaves_it_alone() {
    let (server, mut leader, _) = leader_and_standby().await;
    let theirs = server.put(held_by(Lease::default(), "c", LEASE_DURATION));
    assert_eq!(leader.hold().await, Loss::Taken("c".into()));
    assert!(leader.fence.admit().is_err());
    assert_eq!((leader.resign().await, server.lease.take()), (Ok(None), Some(theirs)));
}

#[tokio::test(start_paused = true)]
async fn a_resignation_hands_over_as_soon_as_no_write_can_still_arrive() {
    for (is_answered, takes, wait) in [(true, 100, 100), (false, 100, 13_100), (true, 5_000, 13_300)] {
        let (_, mut leader, mut standby) = leader_and_standby().await;
        let mut permit = leader.fence.admit().unwrap();
        permit.send(&Uri::from_static("/a")).unwrap();
        let writing = async move {
            sleep(Duration::from_millis(takes)).await;
            is_answered.then(|| permit.answered());
        };
        let (waited, (), resigned) = tokio::join!(biased; win(&mut standby), writing, leader.resign());
        assert!(matches!(resigned, Ok(Some(_))) && leader.fence.admit().is_err());
        assert!((wait..wait + 10).contains(&waited.as_millis()), "{waited:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_at_the_start_ends_a_campaign() {
    let (server, _, mut standby) = leader_and_standby().await;
    let (link, mut waits) = (standby.store.clone(), Vec::new());
    link.refusal.set(Some(403));
    assert_eq!(standby.campaign(&server.changed, |_| {}).await, Err(refused(403)));

    link.refusal.set(None);
    let report = |wait: &Wait| {
        waits.push(wait.clone());
        link.refusal.set(Some(403));
    };
    assert!(timeout(60 * SECOND, standby.campaign(&server.changed, report)).await.is_err());
    assert_eq!(waits, [Wait::Behind("a".into()), Wait::Failing(refused(403))]);
}

#[tokio::test(start_paused = true)]
async fn whatever_the_network_does_no_two_leaders_can_have_writes_under_way() {
    let (server, mut random) = (Rc::<Server>::default(), fastrand::Rng::with_seed(1));
    let links = [(); 3].map(|()| Link { server: server.clone(), ..Link::default() });
    let fences = RefCell::new(Vec::new());
    let replica = async |link: &Link| loop {
        let (fence, identity) = (Fence::default(), fences.borrow().len().to_string());
        fences.borrow_mut().push(fence.clone());
        let mut election = Election::new(link.clone(), identity, fence);
        win(&mut election).await;
        election.hold().await;
    };
    let checking = async {
        let (mut writer, mut ends, mut handovers) = (None, Instant::now(), 0);
        for _ in 0..20_000 {
            sleep(SECOND / 4).await;
            if let Some(link) = links.get(random.usize(..60)) {
                link.refusal.set(random.bool().then_some(500));
                link.loses_answers.set(random.bool());
                link.delay.set(Duration::from_millis(1 << random.u32(..14)));
            }
            for (index, fence) in fences.borrow().iter().enumerate() {
                let Ok(permit) = fence.admit() else { continue };
                if writer.replace(index) != Some(index) {
                    assert!(Instant::now() > ends, "{index} leads too early");
                    handovers += 1;
                }
                ends = permit.ends;
            }
        }
        handovers
    };
    tokio::select! {
        biased;
        handovers = checking => assert!(handovers > 30, "only {handovers} handovers"),
        _ = join_all(links.iter().map(replica)) => unreachable!(),
    }
}
