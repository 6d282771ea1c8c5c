//! Which MemberCluster stands for a cluster that several of them reach.

use std::{collections::HashMap, sync::Arc};

use muster_api::{Condition, MemberCluster, MemberName};
use parking_lot::Mutex;

use crate::registry::name_of;

#[derive(Debug, PartialEq, Eq)]
pub enum IdClaim {
    Granted,
    TwinOf(MemberName),
    /// An older MemberCluster is about to be found to be the same cluster.
    Wait,
}

/// The ids that monitors hold. A stored id says the same, but only once its write has gone through.
#[derive(Default)]
pub struct Claims(Mutex<HashMap<String, MemberName>>);

impl Claims {
    /// Asks for `id` on behalf of `me`, which gives up any other id.
    ///
    /// Only a rival with the same address is waited for: it answers when `me` does, so no member delays another.
    pub fn ask(
        &self,
        me: &MemberCluster,
        id: &str,
        all: &[Arc<MemberCluster>],
        has_my_address: impl Fn(&MemberCluster) -> bool,
    ) -> IdClaim {
        let name = name_of(me);
        let mut held = self.0.lock();
        held.retain(|held, holder| *holder != name || held == id);
        if let Some(holder) = held.get(id) {
            return if *holder == name { IdClaim::Granted } else { IdClaim::TwinOf(holder.clone()) };
        }
        let stores_it = |cluster: &&Arc<MemberCluster>| cluster.status.as_ref().is_some_and(|status| status.id == id);
        let is_unprobed = |cluster: &MemberCluster| {
            cluster.status.as_ref().is_none_or(|status| status.conditions.get(Condition::READY).is_none())
        };
        match all.iter().filter(stores_it).min_by(|a, b| age(a).cmp(&age(b))).map(|first| name_of(first)) {
            Some(first) if first != name => return IdClaim::TwinOf(first),
            None if all.iter().any(|other| age(other) < age(me) && is_unprobed(other) && has_my_address(other)) => {
                return IdClaim::Wait;
            }
            _ => {}
        }
        held.insert(id.to_owned(), name);
        IdClaim::Granted
    }

    pub fn release(&self, name: &MemberName) {
        self.0.lock().retain(|_, holder| holder != name);
    }
}

/// The message in the Ready condition of a twin of the member `first`.
pub fn duplicate_message(first: &str) -> String {
    format!("it is the same cluster as the member {first}; delete one of the two")
}

/// Creation times are whole seconds, so the name breaks ties.
fn age(cluster: &MemberCluster) -> (Option<jiff::Timestamp>, Option<&str>) {
    (cluster.metadata.creation_timestamp.as_ref().map(|time| time.0), cluster.metadata.name.as_deref())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cluster(name: &str, year: u32, id: &str) -> Arc<MemberCluster> {
        let metadata = json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}, "status": {"id": id}})).unwrap()
    }

    #[test]
    fn a_stored_id_beats_age_and_age_decides_between_stored_ids() {
        let all = [cluster("a", 2020, ""), cluster("b", 2022, "x"), cluster("c", 2021, "x")];
        let claims = Claims::default();
        let asked: Vec<_> = all.iter().map(|me| claims.ask(me, "x", &all, |_| true)).collect();
        assert_eq!(asked, [IdClaim::TwinOf("c".into()), IdClaim::TwinOf("c".into()), IdClaim::Granted]);
    }

    #[test]
    fn a_newcomer_waits_only_for_an_older_one_with_its_address() {
        let all = [cluster("old", 2020, ""), cluster("new", 2021, "")];
        let claims = Claims::default();
        assert_eq!(claims.ask(&all[1], "x", &all, |_| true), IdClaim::Wait);
        assert_eq!(claims.ask(&all[1], "x", &all, |_| false), IdClaim::Granted);
        assert_eq!(claims.ask(&all[0], "x", &all, |_| false), IdClaim::TwinOf("new".into()));
        assert_eq!(claims.ask(&all[1], "y", &all, |_| false), IdClaim::Granted);
        assert_eq!(claims.ask(&all[0], "x", &all, |_| false), IdClaim::Granted);
    }
}
