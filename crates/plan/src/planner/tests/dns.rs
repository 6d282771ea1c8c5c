//! A member keeps its replicas while DNS may send it traffic.

use std::time::Duration;

use super::{manifests::*, world::World};
use crate::dns::DnsHold;

#[test]
fn a_member_that_is_drained_or_unselected_keeps_its_replicas_until_the_ttl_has_passed() {
    let events: [fn(&mut World); 2] = [|it| it["a"].drain(), |it| it["a"].set_selected(false)];
    for leave in events {
        let mut world = World::placed("ab", deployment(4), prod().preferring(serde_json::json!({"*": {}})));
        world["a"].dns = DnsHold::Weighted;
        assert!(!world.step("a").departs);
        leave(&mut world);
        assert_eq!(world.run(600).copies(), "a=2 b=4");
        assert!(world.step("a").departs);
        world["a"].dns = DnsHold::Until(world.now.after(Duration::from_secs(60)));
        assert_eq!(world.run(58).copies(), "a=2 b=4");
        assert_eq!((world.settle()["a"].ready(), world.ready()), (0, 4));
    }
}
