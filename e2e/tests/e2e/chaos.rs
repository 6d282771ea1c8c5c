//! Random edits under faults, and the proof that the checker would notice. `docs/chaos.md` describes both.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use muster_e2e::{
    chaos::{Chaos, Promise},
    *,
};
use parking_lot::Mutex;

/// The tests take turns, so that they use the same three members and the suite need not start six.
static TURN: Mutex<()> = Mutex::new(());

fn setting(variable: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number: {text:?}"));
    env::var(variable).map_or(default, parse)
}

#[test]
fn the_promises_hold_under_random_edits_and_faults() {
    let (seed, faults) = (setting("MUSTER_CHAOS_SEED", 1), setting("MUSTER_CHAOS_FAULTS", 10));
    assert!(faults > 0, "MUSTER_CHAOS_FAULTS must be at least 1");
    let _turn = TURN.lock();
    println!("{}", Chaos::start(seed).run(faults as usize));
}

/// Runs kubectl with muster's credentials, so that the audit log takes the write for muster's.
fn as_muster(cluster: &Cluster, command: &str) {
    let kubeconfig = cluster.kubeconfig();
    cluster.kubectl(&["--kubeconfig", &kubeconfig].into_iter().chain(command.split(' ')).collect::<Vec<_>>()).success();
}

#[test]
fn the_checker_catches_each_kind_of_misbehaviour() {
    let _turn = TURN.lock();
    let mut chaos = Chaos::start(0);
    // Or it would mend some of the damage before the checker looks.
    chaos.fleet().muster.kill();
    let [hub, a, b, c] = chaos.fleet().clusters();
    as_muster(a, "-n $ID-shop annotate configmap web touched=yes");
    as_muster(hub, "-n $ID-shop annotate secret web touched=yes");
    as_muster(b, "-n default create configmap unrelated");
    as_muster(b, "-n $ID-shop delete secret api");
    as_muster(b, "-n $ID-shop create configmap bystander");
    as_muster(b, "-n $ID-shop label configmap bystander muster.dev/federation=$ID");
    as_muster(c, "-n $ID-shop set image deployment/web app=wrong");
    as_muster(c, "-n $ID-blog scale deployment api --replicas=3");
    // A deletion that no audit log pins on muster, and that an identical object covers up.
    let mut twin = c.get("ConfigMap", "$ID-kept/jobs").unwrap();
    c.delete("ConfigMap", "$ID-kept/jobs");
    twin["metadata"] = json!({"name": "jobs", "namespace": "$ID-kept", "labels": twin["metadata"]["labels"]});
    c.apply_json(&twin);

    as_muster(a, "-n $ID-probed scale deployment divided --replicas=1");
    as_muster(b, "-n $ID-probed set image deployment/staged app=untried");
    as_muster(b, "create namespace $ID-tenants");
    as_muster(c, "-n $ID-probed set image deployment/hooked app=unmigrated");
    as_muster(b, "-n $ID-probed create deployment windowed --image=early");
    as_muster(b, r#"-n $ID-probed patch hpa bounds -p {"spec":{"maxReplicas":5}}"#);
    as_muster(b, "-n $ID-probed delete widgets.$ID.example.com ruled");

    // The ledger finds three of those by itself, when it next looks.
    let mut findings = Vec::new();
    let check = || {
        findings.extend(chaos.check(seconds(1), seconds(1)));
        ["were ready", "never had ready", "its hook"].map(|words| findings.iter().any(|it| it.detail.contains(words)))
    };
    wait_for(check, [true; 3]);
    for (promise, words) in [
        (Promise::TouchesOnlyItsOwn, "ConfigMap shop/web in a is the member's own"),
        (Promise::TouchesOnlyItsOwn, "-shop/web (200) in the host"),
        (Promise::TouchesOnlyItsOwn, "create configmaps/default/unrelated (201) in b"),
        (Promise::DeletesOnlyWhenAsked, "-shop/api (200) in b"),
        (Promise::DeletesOnlyWhenAsked, "ConfigMap kept/jobs in c had the UID"),
        (Promise::LeaksNothing, "ConfigMap shop/bystander in b should have been removed"),
        (Promise::Converges, "Secret shop/api in b is missing"),
        (Promise::MakesBeforeItBreaks, "divided has 6 replicas, and only [1, 2, 2] were ready"),
        (Promise::ReadyNeedsEvidence, "b got untried, which the canary never had ready"),
        (Promise::ReadyNeedsEvidence, "c got unmigrated before its hook had run"),
        (Promise::Converges, r#"windowed in b has Some("early"), not None"#),
        (Promise::Converges, "bounds has (member, maximum) [(0, 4), (1, 5), (2, 4)]"),
        (Promise::Converges, "ruled has (member, share) [(0, 2), (1, 0), (2, 2)]"),
        (Promise::GivesNoRights, "-tenants (201) in b"),
        (Promise::Converges, r#"Deployment shop/web in c has /spec/template/spec/containers/0/image = "wrong""#),
        (Promise::Converges, "Deployment blog/api has 6 replicas, and (share, weight) [(2, 1), (2, 1), (3, 1)]"),
    ] {
        let found = findings.iter().any(|it| it.promise == promise && it.detail.contains(words));
        assert!(found, "no finding of {promise:?} says {words:?}: {findings:#?}");
    }

    let is_quiet =
        |chaos: &mut Chaos| chaos.check(seconds(0), seconds(1)).iter().all(|it| it.promise != Promise::GoesQuiet);
    assert!(is_quiet(&mut chaos));
    let a = chaos.fleet().clusters::<2>()[1];
    let (rest, path, done) = (a.rest_as_muster(), a.path("Secret", "$ID-shop/web"), AtomicBool::new(false));
    let idle_write = || block_on(rest.patch(Patch::Merge, &path, &json!({}))).unwrap();
    idle_write();
    eventually(|| a.writes(), |writes| !writes.is_empty());
    let quiet = thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                idle_write();
            }
        });
        let quiet = is_quiet(&mut chaos);
        done.store(true, Ordering::Relaxed);
        quiet
    });
    assert!(!quiet, "writes that change nothing are writes too");
}
