//! A template that is deleted under a rollout.

use std::sync::Arc;

use muster_api::ObjectKey;
use serde_json::json;

use super::{cluster::kind, manifests::*, world::World};
use crate::rollout::{Pinned, Revision, Staging};

#[test]
fn a_copy_is_released_only_once_no_rollback_can_want_it_even_if_every_member_has_the_deletion() {
    let mut world = World::new("a", deployment(1));
    world.place(prod().and(json!({"rollout": {}, "onDelete": "Orphan"})));
    let (template, id) = (Arc::new(world.template.clone().unwrap()), world.placements[0].id.clone());
    let pinned = Pinned { template, overrides: Vec::new(), introduced: false, privileged: false };
    let objects = [(ObjectKey::new(kind(&deployment(1)), "shop", "web"), pinned)].into();
    let [with, without] =
        [Revision { number: 1, objects, ..Revision::default() }, Revision { number: 2, ..Revision::default() }]
            .map(Arc::new);
    let staging = |good: &Arc<Revision>, own: &Arc<Revision>| {
        let (members, revisions) = ([("a".into(), Some(own.clone()))].into(), vec![with.clone(), without.clone()]);
        Some(Arc::new(Staging { good: Some(good.clone()), members, revisions, ..Staging::empty(id.clone()) }))
    };
    world.staging = staging(&with, &with);
    world.settle().mark();

    world.delete_template().staging = staging(&with, &without);
    assert_eq!(world.run(3600).member_writes(), [""; 0]);
    world.staging = staging(&without, &without);
    assert_eq!(world.settle().member_writes(), ["release a"]);
}
