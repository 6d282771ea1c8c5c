//! What planning costs, counted in allocations, which no load on the machine changes.

use std::{cell::Cell, sync::Arc};

use muster_api::{GroupKind, Labels, ObjectKey};
use serde_json::{Value, json};

use super::{manifests::*, world::World};
use crate::{
    output::Action,
    placement::{PlacementId, ResolvedPlacement, Selector},
    selector_index::{Selecting, SelectorIndex},
};

/// Among ten members, which share what the plan as a whole takes.
const MOST_PER_COPY: f64 = 18.0;

/// The allocations for each copy, in the plan of a new object, of one at rest and of an edit.
fn allocations_per_copy(members: u32, rules: &Value) -> [f64; 3] {
    let mut world = World::new("", deployment(2 * members));
    (0..members).for_each(|number| _ = world.join(&format!("member-{number}")));
    let measure = |world: &World, writes: u32| {
        let mut plan = None;
        let counted = allocation_counter::measure(|| plan = Some(world.plan()));
        let steps = plan.unwrap().steps;
        assert_eq!(steps.iter().filter(|step| !matches!(step.action, Action::None)).count(), writes as usize);
        counted.count_total as f64 / f64::from(members)
    };
    let new = measure(world.place(rules.clone()), members);
    let at_rest = measure(world.settle(), 0);
    [new, at_rest, measure(world.edit(IMAGE, "web:2"), members)]
}

#[test]
fn a_copy_takes_few_allocations_to_plan_and_no_more_in_a_larger_fleet() {
    for rules in [prod(), prod().divided()] {
        let [few, many] = [10, 100].map(|members| allocations_per_copy(members, &rules));
        assert!(few.iter().all(|each| *each <= MOST_PER_COPY), "{few:?} under {rules}");
        assert!(many.iter().zip(few).all(|(many, few)| *many <= few), "{many:?} against {few:?} under {rules}");
    }
}

/// A Placement that notes when it is looked at.
struct Watched {
    placement: Arc<ResolvedPlacement>,
    visited: Cell<bool>,
}

impl Selecting for Watched {
    fn id(&self) -> &PlacementId {
        self.visited.set(true);
        &self.placement.id
    }

    fn selectors(&self) -> &[Selector] {
        self.visited.set(true);
        &self.placement.resources
    }
}

/// The Placements found, the Placements visited and the allocations made, with this many that select something else.
#[expect(clippy::arc_with_non_send_sync, reason = "the index takes an Arc, and the test has one thread")]
fn look_up_among(others: usize) -> (usize, usize, u64) {
    let mut index = SelectorIndex::default();
    for app in (0..others).map(|number| format!("other-{number}")).chain(["web".to_owned()]) {
        let by_name = json!({"name": app});
        for (how, selector) in [("name", by_name), ("label", json!({"labelSelector": {"matchLabels": {"app": app}}}))] {
            let resources = [selector.and(json!({"apiVersion": "v1", "kind": "ConfigMap"}))];
            let mut world = World::new("", config_map());
            world.add_policy("shop", &format!("{app}-by-{how}"), json!({"resources": resources}));
            index.insert(Arc::new(Watched { placement: world.placements.remove(0), visited: false.into() }));
        }
    }
    index.all().for_each(|placement| placement.visited.set(false));
    let key = ObjectKey::new(GroupKind::new("", "ConfigMap"), "shop", "web");
    let (labels, mut found) = (Labels::from([("app".into(), "web".into())]), 0);
    let counted = allocation_counter::measure(|| found = index.candidates(&key, &labels).len());
    (found, index.all().filter(|placement| placement.visited.get()).count(), counted.count_total)
}

#[test]
fn finding_an_objects_placements_among_two_thousand_costs_what_it_does_among_four() {
    let (few, many) = (look_up_among(1), look_up_among(999));
    assert_eq!((few.0, few.1), (2, 2));
    assert_eq!(many, few);
}
