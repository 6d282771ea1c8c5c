use serde_json::{Value, from_value, json};
use sha2::{Digest, Sha256};

use super::*;
use crate::Time;

fn uid(seed: &str) -> String {
    format!("{:x}", Sha256::digest(seed))[..36].into()
}

fn spread_over(members: usize) -> Propagation {
    let names = || (0..members).map(|number| MemberName::from(&*format!("store-{number:04}")));
    let record = |name: MemberName| {
        let (id, membership) = (uid(&name), uid(&uid(&name)));
        ClusterRecord::new(name, &id, &membership, Time::default()).with(|it| it.replicas = Some(2))
    };
    let ready = CopyStanding { replicas: Some(2), ready_replicas: Some(2), ..CopyStanding::new(CopyState::Ready, "") };
    let clusters = names().map(|name| ClusterStatus::new(name, ready.clone())).collect();
    let spec = PropagationSpec { clusters: names().map(record).collect(), ..Default::default() };
    Propagation { status: Some(PropagationStatus { clusters, ..Default::default() }), ..Propagation::new("p", spec) }
}

fn plain(list: &Value) -> Vec<&str> {
    list["clusters"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str()).collect()
}

#[test]
fn up_to_a_hundred_members_stand_in_plain_with_their_whole_uids() {
    let propagation = spread_over(100);
    let stored = json!(propagation);
    assert_eq!(
        [&stored["spec"], &stored["status"]].map(|it| (plain(it).len(), it.get("packedClusters"))),
        [(100, None); 2]
    );
    assert_eq!(stored["spec"]["clusters"][7]["id"], uid("store-0007"));
    let read: Propagation = from_value(stored).unwrap();
    assert_eq!((read.spec, read.status), (propagation.spec, propagation.status));
}

#[test]
fn of_more_members_only_the_notable_do_and_none_is_lost() {
    let mut propagation = spread_over(1000);
    propagation.spec.clusters[3].displaced = Some(Displacement::Drain);
    propagation.status.as_mut().unwrap().clusters[500..].iter_mut().for_each(|it| it.state = CopyState::Unreachable);
    let stored = json!(propagation);
    assert_eq!((plain(&stored["spec"]), plain(&stored["status"]).len()), (vec!["store-0003"], 100));

    let read: Propagation = from_value(stored.clone()).unwrap();
    assert_eq!((&read.status, read.spec.clusters.len()), (&propagation.status, 1000));
    for (read, written) in read.spec.clusters.iter().zip(&propagation.spec.clusters) {
        assert_eq!((&read.name, read.since, &**read), (&written.name, written.since, &**written));
        assert!(read.uids.id.is(&uid(&read.name)) && !read.uids.id.is(&uid("a rebuilt cluster")));
    }
    assert_eq!(json!(read), stored, "what was read is written the same");
}

#[test]
fn a_healthy_copy_takes_about_thirty_bytes() {
    let bytes = json!(spread_over(5000)).to_string().len();
    assert!(bytes / 5000 <= 30, "{bytes}");
}

#[test]
fn a_long_list_that_an_earlier_release_stored_in_plain_opens_whole() {
    let spec = spread_over(300).spec;
    assert_eq!(
        from_value::<PropagationSpec>(json!({"resource": spec.resource, "clusters": spec.clusters})).unwrap(),
        spec
    );
}

#[test]
fn a_packed_list_that_is_damaged_is_unreadable_and_never_empty() {
    let mut stored = json!(spread_over(200));
    stored["spec"]["packedClusters"] = stored["spec"]["packedClusters"].as_str().unwrap()[..400].into();
    assert!(from_value::<Propagation>(stored).unwrap_err().to_string().contains("packedClusters cannot be unpacked"));
}

#[test]
fn a_damaged_status_is_thrown_away_so_that_the_object_is_still_planned() {
    let mut stored = json!(spread_over(200));
    stored["status"]["packedClusters"] = "AAAA".into();
    let read: Propagation = from_value(stored).unwrap();
    assert_eq!((read.spec.clusters.len(), read.status.unwrap().clusters.len()), (200, 0));
}

#[test]
fn a_member_is_found_in_a_list_that_someone_has_put_out_of_order() {
    let mut stored = json!(spread_over(9));
    stored["spec"]["clusters"].as_array_mut().unwrap().reverse();
    let spec = from_value::<Propagation>(stored).unwrap().spec;
    assert!((0..9).all(|number| spec.cluster(&format!("store-{number:04}")).is_some()));
}
