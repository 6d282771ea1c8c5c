//! What a revision is said to change, and when edits make the next one.

use super::*;
use crate::json::text;

/// The Deployment `web` with this image, which mounts the ConfigMap `settings`, and these ConfigMaps.
fn revision(image: &str, maps: &[(&str, u64)]) -> Revision {
    let pod =
        json!({"containers": [{"name": "app", "image": image}], "volumes": [{"configMap": {"name": "settings"}}]});
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": pod}}});
    let maps = maps.iter().map(
        |(name, n)| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"n": n}}),
    );
    let objects = maps.chain([web]).map(|manifest| {
        let kind = GroupKind::of(text(&manifest["apiVersion"]), text(&manifest["kind"]));
        let template = Arc::new(Template::read(&manifest, None));
        let pinned = Pinned { template, overrides: Vec::new(), introduced: false, privileged: false };
        (ObjectKey::new(kind, "shop", text(&manifest["metadata"]["name"])), pinned)
    });
    Revision { objects: objects.collect(), ..Revision::default() }
}

fn at(second: u64) -> Time {
    Time::default().after(Duration::from_secs(second))
}

#[test]
fn a_revision_is_described_against_what_each_member_runs_with_its_workloads_first() {
    let (good, waiting, newest) = (revision("web:1", &[]), revision("web:2", &[]), revision("web:2", &[("banner", 1)]));
    assert_eq!(newest.changes([Some(&waiting)]), "ConfigMap banner added");
    let both = "Deployment web changed from web:1 to web:2, ConfigMap banner added";
    assert_eq!(newest.changes([Some(&waiting), Some(&good)]), both);
}

#[test]
fn a_workload_is_altered_by_what_it_refers_to() {
    let web = ObjectKey::new(GroupKind::new("apps", "Deployment"), "shop", "web");
    let alters = |name| revision("web:1", &[(name, 1)]).alters(Some(&revision("web:1", &[])), &web);
    assert_eq!([alters("settings"), alters("banner")], [true, false]);
}

#[test]
fn a_revision_on_its_way_gives_way_only_to_a_correction() {
    let (good, latest) = (revision("web:1", &[]), revision("web:2", &[]));
    for (live, phase, expected) in [
        (revision("web:3", &[]), Phase::Soaking, Due::At(at(2))),
        (revision("web:1", &[]), Phase::Progressing, Due::At(at(2))),
        (revision("web:2", &[("settings", 1)]), Phase::Progressing, Due::At(at(2))),
        (revision("web:2", &[("banner", 1)]), Phase::Progressing, Due::Later),
        (revision("web:2", &[("banner", 1)]), Phase::AwaitingApproval, Due::At(at(2))),
        (revision("web:2", &[("banner", 1)]), Phase::Halted, Due::At(at(2))),
    ] {
        let baseline = Baseline { good: Some(&good), latest: Some(&latest), phase };
        assert_eq!(Edits::default().due(&live, baseline, at(0)), expected, "{phase} {}", live.changes([Some(&latest)]));
    }
}

#[test]
fn a_busy_object_neither_restarts_a_rollout_nor_delays_another_edit() {
    let (good, latest, mut edits) = (revision("web:1", &[]), revision("web:1", &[("clock", 0)]), Edits::default());
    let mut due = |image, tick, phase, now| {
        let baseline = Baseline { good: Some(&good), latest: Some(&latest), phase };
        edits.due(&revision(image, &[("clock", tick)]), baseline, at(now))
    };
    (1..5).for_each(|tick| assert_eq!(due("web:1", tick, Phase::Soaking, tick), Due::At(at(tick + 2))));
    (5..100).for_each(|tick| assert_eq!(due("web:1", tick, Phase::Soaking, tick), Due::Later));
    assert_eq!(due("web:1", 100, Phase::AwaitingApproval, 100), Due::Later);
    assert_eq!(due("web:1", 100, Phase::AwaitingApproval, 160), Due::At(at(102)), "it has come to rest");

    // Alone it makes a revision once a minute, and another's edit makes one as soon as ever.
    let last = (200..270).map(|tick| due("web:1", tick, Phase::Complete, tick)).last();
    assert_eq!(last, Some(Due::At(at(260))));
    let mut edits = Edits::default();
    let dues = (1..20).map(|tick| {
        let live = revision(if tick < 10 { "web:1" } else { "web:2" }, &[("clock", tick)]);
        edits.due(&live, Baseline { good: Some(&latest), latest: Some(&latest), phase: Phase::Complete }, at(tick))
    });
    assert_eq!(dues.last(), Some(Due::At(at(12))));
}

#[test]
fn a_new_image_always_corrects_the_one_before() {
    let (good, latest, mut edits) = (revision("web:0", &[]), revision("web:1", &[]), Edits::default());
    for push in 2..12 {
        let baseline = Baseline { good: Some(&good), latest: Some(&latest), phase: Phase::Soaking };
        assert_eq!(edits.due(&revision(&format!("web:{push}"), &[]), baseline, at(push)), Due::At(at(push + 2)));
    }
}
