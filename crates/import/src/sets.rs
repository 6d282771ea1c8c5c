//! Sets of members.

use muster_api::{ClusterSet, Operator, Requirement};

/// Leaves in `set` only the members that are also in `by`.
pub fn narrow(set: &mut ClusterSet, by: ClusterSet) {
    match (&mut set.names, by.names) {
        (Some(names), Some(allowed)) => names.retain(|it| allowed.contains(it)),
        (names, allowed) => *names = names.take().or(allowed),
    }
    set.names.iter_mut().for_each(|names| names.sort());
    let Some(more) = by.selector else { return };
    let selector = set.selector.get_or_insert_default();
    for (key, value) in more.match_labels {
        if *selector.match_labels.entry(key.clone()).or_insert_with(|| value.clone()) != value {
            selector.match_expressions.push(Requirement { key, operator: Operator::In, values: vec![value] });
        }
    }
    let new = Vec::from_iter(more.match_expressions.into_iter().filter(|it| !selector.match_expressions.contains(it)));
    selector.match_expressions.extend(new);
}
