//! One Service out of several members' exports. Where they disagree, the oldest export wins.

use muster_api::{Labels, MemberName, labels};

use super::{
    objects::{Import, Port, Shape},
    offer::Offer,
};

pub(super) struct ClusterSet {
    pub shape: Shape,
    pub labels: Labels,
    pub annotations: Labels,
    pub oldest: String,
    /// The members that export it, by name.
    pub clusters: Vec<String>,
    /// The reasons of the `Conflict` condition. `None` while one of those members cannot be read.
    pub conflicts: Option<Vec<&'static str>>,
}

/// `None` if no member exports it. `import` stands in for those that cannot be read, and `sources` names more of them.
pub(super) fn merge(offers: &[(MemberName, Offer)], import: Option<&Import>, sources: &[&str]) -> Option<ClusterSet> {
    let mut exports = Vec::from_iter(offers.iter().filter_map(|(name, offer)| Some((name, offer.taken()?))));
    exports.sort_by_key(|(name, (it, _))| (&it.export.created, *name));
    let was_exporting =
        |name: &str| sources.contains(&name) || import.is_some_and(|it| it.clusters.iter().any(|it| it == name));
    let unread = offers.iter().filter(|(name, offer)| matches!(offer, Offer::Unknown { .. }) && was_exporting(name));
    let unread = Vec::from_iter(unread.map(|(name, _)| name.to_string()));
    let mut clusters = Vec::from_iter(exports.iter().map(|(name, _)| name.to_string()).chain(unread.iter().cloned()));
    clusters.sort();

    let remembered = import.filter(|_| !unread.is_empty());
    let former = remembered.and_then(|it| it.annotations.get(labels::OLDEST_EXPORT));
    let own =
        |all: &Labels| Labels::from_iter(all.clone().into_iter().filter(|(key, _)| !key.starts_with("muster.dev/")));
    let (oldest, mut shape, labels, annotations) = match (remembered, exports.first()) {
        (Some(it), first) if first.is_none() || former.is_some_and(|name| unread.contains(name)) => {
            (former.cloned().unwrap_or_default(), it.shape.clone(), own(&it.labels), own(&it.annotations))
        }
        (_, Some((name, (it, shape)))) => {
            (name.to_string(), (*shape).clone(), it.export.labels.clone(), it.export.annotations.clone())
        }
        (_, None) => return None,
    };
    let differ = |differs: &dyn Fn(&Shape) -> bool| exports.iter().any(|(_, (_, other))| differs(other));
    let same_ports =
        |other: &Shape| other.ports.len() == shape.ports.len() && other.ports.iter().all(|it| shape.ports.contains(it));
    let same_families = |other: &Shape| {
        other.ip_families.len() == shape.ip_families.len()
            && other.ip_families.iter().all(|it| shape.ip_families.contains(it))
    };
    let conflicts = [
        ("PortConflict", differ(&|it| !same_ports(it))),
        ("TypeConflict", differ(&|it| it.is_headless != shape.is_headless)),
        ("SessionAffinityConflict", differ(&|it| it.session_affinity != shape.session_affinity)),
        (
            "SessionAffinityConfigConflict",
            differ(&|it| {
                it.session_affinity == shape.session_affinity
                    && it.session_affinity_config != shape.session_affinity_config
            }),
        ),
        ("InternalTrafficPolicyConflict", differ(&|it| it.internal_traffic_policy != shape.internal_traffic_policy)),
        ("TrafficDistributionConflict", differ(&|it| it.traffic_distribution != shape.traffic_distribution)),
        ("IPFamilyConflict", differ(&|it| !same_families(it))),
        ("LabelsConflict", exports.iter().any(|(_, (it, _))| it.export.labels != labels)),
        ("AnnotationsConflict", exports.iter().any(|(_, (it, _))| it.export.annotations != annotations)),
    ];
    let conflicts =
        unread.is_empty().then(|| conflicts.into_iter().filter_map(|(reason, is)| is.then_some(reason)).collect());
    let others = exports.iter().map(|(_, (_, shape))| *shape).chain(remembered.map(|it| &it.shape));
    for port in others.flat_map(|it| &it.ports) {
        if shape.ports.iter().all(|taken| can_join(taken, port)) {
            shape.ports.push(port.clone());
        }
    }
    // So that the order does not depend on which members could be read.
    shape.ports.sort_by(|a, b| (a.port, &a.name).cmp(&(b.port, &b.name)));
    Some(ClusterSet { shape, labels, annotations, oldest, clusters, conflicts })
}

/// A Service may have a port without a name only if it has no other.
fn can_join(one: &Port, other: &Port) -> bool {
    let are_named_apart = !one.name.is_empty() && !other.name.is_empty() && one.name != other.name;
    are_named_apart && (one.port, &one.protocol) != (other.port, &other.protocol)
}
