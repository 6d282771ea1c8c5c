//! A stage passes only on evidence.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;

fn idle() -> MemberHealth {
    MemberHealth::Idle("runs no pod of Deployment web".into())
}

#[test]
fn a_canary_that_is_taken_away_while_it_fails_holds_the_revision_until_the_stage_is_skipped() {
    for (away, why) in [(idle(), "a runs no pod of Deployment web"), (MemberHealth::Suspended, "a is suspended")] {
        let mut fleet = Fleet::canary(json!({}));
        fleet.bad = Some(2);
        assert!(skip_stage(&mut fleet.edit("2").run(5).state).is_err());
        let (phase, revisions) = fleet.set("a", away).run(999).now();
        assert_eq!((phase, &revisions[1..]), (Phase::Unproven, "111"));
        assert!(fleet.state.message.contains(why) && approve(&mut fleet.state).is_err(), "{}", fleet.state.message);
        assert_eq!(skip_stage(&mut fleet.state).unwrap(), "canary");
        assert_eq!(&fleet.run(1).now().1[1..], "211");
    }
}

#[test]
fn a_soak_starts_again_when_its_only_witness_goes_and_the_trial_ends_with_the_stage() {
    let mut fleet = Fleet::canary(json!({}));
    assert!(fleet.edit("2").run(50).state.member("a").unwrap().on_trial);
    assert_eq!(fleet.set("a", idle()).run(50).now(), (Phase::Unproven, "2111".into()));
    assert_eq!(fleet.set("a", MemberHealth::Ready).run(59).now(), (Phase::Soaking, "2111".into()));
    assert_eq!(fleet.run(2).now(), (Phase::Progressing, "2211".into()));
    assert!(fleet.state.members.iter().all(|member| !member.on_trial));
}

#[test]
fn an_empty_stage_keeps_its_gate_and_an_empty_first_one_proves_nothing() {
    let typo = |name: &str, approval: bool| json!({"name": name, "clusters": {"names": ["z"]}, "approval": approval});
    let canary = json!({"name": "canary", "clusters": {"names": ["a"]}});
    let mut gated = Fleet::new(json!({"stages": [canary, typo("prod", true)]}));
    assert_eq!(gated.edit("2").run(99).now(), (Phase::AwaitingApproval, "2111".into()));
    assert!(
        gated.state.message.ends_with("stage prod has no member, and waits for `muster approve` to ship: 3 members")
    );
    approve(&mut gated.state).unwrap();
    assert_eq!(gated.run(9).now(), (Phase::Complete, "2222".into()));

    let mut first = Fleet::new(json!({"stages": [typo("canary", false)]}));
    assert_eq!(first.edit("2").run(99).now(), (Phase::Unproven, "1111".into()));
    let mut later = Fleet::new(json!({"stages": [canary, typo("asia", false)]}));
    assert_eq!(later.edit("2").run(99).now(), (Phase::Complete, "2222".into()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_stage_gets_a_revision_that_no_earlier_member_ran_ready_unless_one_was_skipped(
        stages in vec(0..4_usize, 4),
        events in vec((0..4_usize, 0..10_usize, 1..40_u64), 1..16),
    ) {
        const NAMES: [&str; 4] = ["a", "b", "c", "d"];
        // The fourth stage is the rest.
        let rules = (0..3).map(|stage| {
            let names = Vec::from_iter((0..4).filter(|member| stages[*member] == stage).map(|member| NAMES[member]));
            json!({"name": stage.to_string(), "clusters": {"names": names}, "soak": "5s"})
        });
        let mut fleet = Fleet::new(json!({"stages": Vec::from_iter(rules), "timeout": "30s", "onFailure": "Rollback"}));
        let mut proved = [false; 4];
        fleet.edit("2");
        for (member, event, seconds) in events {
            let stuck = MemberHealth::Progressing("no pod starts".into());
            let vitalities = [MemberHealth::Ready, MemberHealth::Unknown, MemberHealth::Unreachable, MemberHealth::Suspended, idle(), stuck];
            match (vitalities.get(event), event) {
                (Some(health), _) => _ = fleet.set(NAMES[member], health.clone()),
                (_, 6) => resume(&mut fleet.state),
                (_, 7) => if let Ok(stage) = skip_stage(&mut fleet.state) {
                    proved[stage.parse().unwrap_or(3)] = true;
                },
                (_, 8) => _ = approve(&mut fleet.state),
                _ => {
                    proved = [false; 4];
                    fleet.edit(&(fleet.state.latest().unwrap().number + 1).to_string());
                }
            }
            for _ in 0..seconds {
                let latest = fleet.state.latest().map(|latest| latest.number);
                let has_it = |fleet: &Fleet, member: usize| fleet.state.revision_of(NAMES[member]) == latest;
                for member in (0..4).filter(|it| has_it(&fleet, *it) && fleet.health[NAMES[*it]] == MemberHealth::Ready) {
                    proved[stages[member]] = true;
                }
                fleet.run(1);
                for stage in (0..4).filter(|member| has_it(&fleet, *member)).map(|member| stages[member]) {
                    let is_passed = |earlier: usize| proved[earlier] || (earlier > 0 && !stages.contains(&earlier));
                    prop_assert!((0..stage).all(is_passed), "{stage} {proved:?} {:?}", fleet.state);
                }
            }
        }
    }
}

#[test]
fn pods_that_an_update_left_alone_prove_nothing() {
    let proves = |current, ready, updated| {
        crate::health::Replicas { desired: 3, current, ready, available: ready, updated }.has_ready_update()
    };
    assert_eq!([proves(3, 3, 0), proves(3, 2, 1), proves(3, 3, 1), proves(0, 0, 0)], [false, false, true, false]);
}
