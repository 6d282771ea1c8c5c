//! What the host's DNSEndpoints mean for the copies behind them. It is empty unless the `dns` controller runs.

use std::{collections::HashMap, sync::Arc};

use muster_api::{MemberName, ObjectKey, Presence};
use muster_plan::dns::{DnsHold, Problem, Published};
use muster_runtime::subscribers::Subscribers;
use parking_lot::RwLock;

pub enum Rerouted {
    Object(ObjectKey),
    All,
}

#[derive(Default)]
pub struct Routing {
    pub changes: Subscribers<Rerouted>,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    /// The DNSEndpoints have yet to be listed.
    is_unknown: bool,
    by_object: HashMap<ObjectKey, Vec<Arc<Published>>>,
    /// Why a route's DNSEndpoint cannot be written.
    refusals: HashMap<ObjectKey, Problem>,
}

/// The DNSEndpoints that one object is behind. `None` if that is unknown.
pub struct Routed(Option<Vec<Arc<Published>>>, Option<Problem>);

impl Routing {
    pub fn of(&self, key: &ObjectKey) -> Routed {
        let state = self.state.read();
        Routed(
            (!state.is_unknown).then(|| state.by_object.get(key).cloned().unwrap_or_default()),
            state.refusals.get(key).cloned(),
        )
    }

    pub fn refused_in(&self, namespace: &str) -> Vec<ObjectKey> {
        self.state.read().refusals.keys().filter(|it| *it.namespace == *namespace).cloned().collect()
    }

    pub fn set_refusal(&self, route: &ObjectKey, message: Option<String>) {
        let problem = message.map(|message| Problem { reason: "Refused".into(), message });
        let before = match problem.clone() {
            Some(problem) => self.state.write().refusals.insert(route.clone(), problem),
            None => self.state.write().refusals.remove(route),
        };
        if before != problem {
            self.changes.publish(Rerouted::Object(route.clone()));
        }
    }

    /// For a list that is about to begin.
    pub fn reset(&self) {
        *self.state.write() = State { is_unknown: true, ..State::default() };
    }

    pub fn listed(&self) {
        if std::mem::take(&mut self.state.write().is_unknown) {
            self.changes.publish(Rerouted::All);
        }
    }

    pub fn replace(&self, old: Option<&Arc<Published>>, new: Option<&Arc<Published>>) {
        let keys = |it: &Arc<Published>| Vec::from_iter(it.objects_behind().chain([it.route.key()]));
        let (mut state, [before, after]) = (self.state.write(), [old, new].map(|it| it.map(keys).unwrap_or_default()));
        for key in &before {
            let Some(all) = state.by_object.get_mut(key) else { continue };
            all.retain(|it| old.is_none_or(|old| it.route != old.route));
            if all.is_empty() {
                state.by_object.remove(key);
            }
        }
        after.iter().for_each(|key| state.by_object.entry(key.clone()).or_default().extend(new.cloned()));
        drop(state);
        before.into_iter().chain(after).for_each(|key| self.changes.publish(Rerouted::Object(key)));
    }
}

impl Routed {
    pub fn hold(&self, member: &MemberName) -> DnsHold {
        self.0.as_ref().map_or(DnsHold::Weighted, |all| all.iter().map(|it| it.hold(member)).max().unwrap_or_default())
    }

    pub fn problem(&self, route: &ObjectKey) -> Presence<&Problem> {
        let Some(all) = &self.0 else { return Presence::Unknown("the DNSEndpoints are not listed yet".into()) };
        let own = all.iter().find(|it| it.route.key() == *route);
        self.1.as_ref().or(own.and_then(|it| it.problem.as_ref())).map_or(Presence::Absent, Presence::Present)
    }
}
