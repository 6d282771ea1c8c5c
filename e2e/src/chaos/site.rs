//! The clusters of a run, read as their administrator.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use muster_sandbox::Flavour;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    controllers::{make_ready, serve_widgets},
    features,
    ledger::Ledger,
    manifests,
    model::{KINDS, Key, MEMBERS, SPACES, Space},
    probes,
    seen::Seen,
};
use crate::{
    WIDGET, WIDGET_DEFINITION, agent::Agent, cluster::Cluster, executor::RUNTIME, fleet::Fleet, muster::Muster,
    relay::Relay,
};

const TUNNELLED: usize = MEMBERS.len() - 1;

/// Where a copy can be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spot {
    pub member: usize,
    pub key: Key,
}

impl fmt::Debug for Spot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} in {}", self.key, MEMBERS[self.member])
    }
}

/// What the clusters hold.
#[derive(Default)]
pub(super) struct Sight {
    pub objects: BTreeMap<Spot, Seen>,
    /// What else the members have in the run's namespaces.
    pub unknown: Vec<String>,
    pub propagations: BTreeMap<Key, Seen>,
    pub members: Vec<Seen>,
    /// The copies of the probes, by member.
    pub probes: Vec<(usize, Seen)>,
    /// Their Propagations.
    pub probed: Vec<Seen>,
}

pub(super) struct Site {
    _controllers: JoinSet<()>,
    pub ledger: Arc<Mutex<Ledger>>,
    /// The second replica, if they elect a leader.
    standby: Option<Muster>,
    pub agent: Agent,
    /// What the agent dials.
    pub relay: Relay,
    /// `spec.tunnel` once the agent has joined, as a backup would bring it back.
    tunnel: Value,
    pub fleet: Fleet,
}

impl Site {
    pub fn new(fleet: Fleet, elects: bool, flavour: Flavour) -> Self {
        probes::rights().iter().for_each(|object| drop(fleet.hub().apply_json(object)));
        for cluster in fleet.members().iter().chain([fleet.hub()]) {
            cluster.apply(&format!("{WIDGET_DEFINITION}\n          subresources: {{status: {{}}}}"));
            cluster.wait_for_condition("CustomResourceDefinition", "widgets.$ID.example.com", "Established", "True");
        }
        let standby = elects.then(|| {
            fleet.muster.set_flags(&["--leader-elect"]);
            fleet.muster.replica()
        });
        let replicas = || [&fleet.muster].into_iter().chain(&standby);
        let relay = Relay::among(replicas().map(|it| it.listen_for("--tunnel-listen")).collect());
        replicas().for_each(Muster::start);
        let ledger = Arc::<Mutex<Ledger>>::default();
        let (last, mut controllers) = (&fleet.members()[TUNNELLED], JoinSet::new());
        let agent = Agent::join(&fleet, last, &last.kubeconfig(), &format!("wss://{}", relay.address));
        let tunnel = fleet.hub().field("MemberCluster", last.name(), "/spec/tunnel");
        fleet.forget_writes();
        for object in SPACES
            .map(|space| manifests::namespace(space, false))
            .into_iter()
            .chain(manifests::fixtures())
            .chain(probes::fixtures())
            .chain(features::fixtures())
        {
            fleet.hub().apply_json(&object);
        }
        for (index, member) in fleet.members().iter().enumerate() {
            fleet.hub().apply_json(&json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": member.name(), "namespace": "muster-system"},
                "stringData": {"kubeconfig": member.kubeconfig_text(member.name())},
            }));
            let probed = probes::PROBED.replace("$ID", fleet.id());
            let widget = member.path(WIDGET, &format!("{probed}/{}", features::RULED));
            controllers.spawn_on(serve_widgets(member.rest().clone(), widget), RUNTIME.handle());
            if flavour == Flavour::Bare {
                controllers
                    .spawn_on(make_ready(index, member.rest().clone(), probed, ledger.clone()), RUNTIME.handle());
            }
        }
        Self { _controllers: controllers, ledger, standby, agent, relay, tunnel, fleet }
    }

    pub fn replicas(&self) -> Vec<&Muster> {
        [&self.fleet.muster].into_iter().chain(&self.standby).collect()
    }

    /// Whether a namespace is the one that the model writes with `$ID`.
    pub fn is(&self, namespace: &str, written: &str) -> bool {
        namespace == written.replace("$ID", self.fleet.id())
    }

    /// The fields of a MemberCluster's spec that say how to reach it.
    pub fn reach(&self, member: usize) -> Value {
        if member == TUNNELLED {
            json!({"tunnel": self.tunnel})
        } else {
            json!({"secretRef": {"name": MEMBERS[member]}})
        }
    }

    pub fn member(&self, index: usize) -> &Cluster {
        &self.fleet.members()[index]
    }

    pub fn namespace(&self, space: Space) -> String {
        space.namespace().replace("$ID", self.fleet.id())
    }

    pub fn path(&self, spot: Spot) -> String {
        self.member(spot.member).path(spot.key.kind.name(), &spot.key.place())
    }

    pub fn read(&self, spot: Spot) -> Option<Seen> {
        self.member(spot.member).get(spot.key.kind.name(), &spot.key.place()).map(Seen)
    }

    /// `kind` may be the kind's name or its resource's.
    pub fn key(&self, kind: &str, namespace: &str, name: &str) -> Option<Key> {
        let is_kind = |key: &Key| [key.kind.name(), key.kind.resource()].contains(&kind);
        Key::all().into_iter().find(|key| key.name == name && is_kind(key) && self.namespace(key.space) == namespace)
    }

    /// The model's deselections are all meant, so those that take most of a member's copies are approved.
    pub fn approve_majorities(&self, sight: &Sight) {
        let entries = sight
            .propagations
            .values()
            .chain(&sight.probed)
            .filter_map(|it| it.0["spec"]["clusters"].as_array())
            .flatten();
        let held = entries.filter(|it| it["leaving"]["heldAsMajority"] == true && it["leaving"]["approved"] != true);
        for member in held.filter_map(|entry| entry["name"].as_str()).collect::<BTreeSet<_>>() {
            // If this fails, the next look finds them still held.
            self.fleet.cli(&["approve", "--removals", member]);
        }
    }

    pub fn look(&self) -> Sight {
        let mut sight = Sight::default();
        for (member, cluster) in self.fleet.members().iter().enumerate() {
            for (kind, name) in [(WIDGET, features::RULED), ("HorizontalPodAutoscaler", features::BOUNDS)] {
                sight
                    .probes
                    .extend(cluster.get(kind, &format!("{}/{name}", probes::PROBED)).map(|it| (member, Seen(it))));
            }
            for kind in KINDS {
                for seen in cluster.list_in(kind.name(), "").into_iter().map(Seen) {
                    let (namespace, name) = (seen.metadata("namespace"), seen.metadata("name"));
                    match self.key(kind.name(), namespace, name) {
                        Some(key) => drop(sight.objects.insert(Spot { member, key }, seen)),
                        None if name == "kube-root-ca.crt" && !seen.is_labelled() => {}
                        None if self.is(namespace, probes::PROBED) => sight.probes.push((member, seen)),
                        None if namespace.starts_with(self.fleet.id()) || seen.is_labelled() => {
                            sight.unknown.push(format!("{kind:?} {namespace}/{name} in {}", cluster.name()));
                        }
                        None => {}
                    }
                }
            }
        }
        for propagation in self.fleet.hub().list("Propagation") {
            let part = |field: &str| propagation["spec"]["resource"][field].as_str().unwrap_or_default();
            match self.key(part("kind"), part("namespace"), part("name")) {
                Some(key) => drop(sight.propagations.insert(key, Seen(propagation))),
                None if self.is(part("namespace"), probes::PROBED) => sight.probed.push(Seen(propagation)),
                // It records why the object is not placed.
                None if self.is(part("namespace"), probes::TENANTS) => {}
                None => sight.unknown.push(format!("the Propagation {}", propagation["metadata"]["name"])),
            }
        }
        sight.members = self.fleet.hub().list("MemberCluster").into_iter().map(Seen).collect();
        sight
    }
}
