//! [`KindRules`], and the defaults that each kind starts from.

use serde_json::Value;

use super::repeats;
use crate::{
    fields::{Manager, managers},
    fleet_status::{fleet::Fleet, mirror},
    health::{
        summary,
        vitals::{Judgement, Replicas},
    },
    json::{cut, cut_keys, items},
    pods::{self, CONTAINERS},
    references::found::Found,
};

/// All that is special about a kind.
pub struct KindRules {
    /// Why no object of this kind is ever propagated.
    pub barred: Option<&'static str>,
    /// Why this object is the cluster's own, and so never a template.
    pub generated: fn(&Value) -> Option<&'static str>,
    /// Removes from a manifest what the host allocated or one of its controllers added.
    pub(super) clean: fn(&mut Value, &Authors),
    /// The API server stores a field under another name than it was written with, so its owner does not tell.
    pub(crate) renames_fields: bool,
    /// Defaults that follow from other fields, and that an update does not work out again. They are copied, so that
    /// each copy means what the template does. `*` is every item of a list.
    pub(crate) derived: &'static [&'static str],
    /// A field that a member fills in only for a new object. A copy loses it only by being created again.
    pub(crate) filled_on_creation: Option<&'static str>,
    /// An address that the host allocates unless it is given. If it is unsure which, a new copy is offered it.
    pub address_at: Option<&'static str>,
    /// A field that the host filled in and someone in a member changed is reset. That needs the member to fill it in
    /// again, as it does not for what admission adds only to new objects.
    pub(crate) resets_defaults: bool,
    /// Adds the dependencies that it names outside its pod specs.
    pub(crate) references: for<'a> fn(&'a Value, &mut Found<'a>),
    /// Where its pods' spec is, for a built-in workload.
    pub pod_spec: Option<&'static str>,
    /// Kubernetes itself does not serve it, so its pod specs are searched for.
    pub(crate) is_custom: bool,
    /// Whether the change from the first live object to the second restarts pods.
    pub restarts: fn(&Value, &Value) -> bool,
    pub sizing: Sizing,
    /// It fails over without being told to, unless it mounts a claim.
    pub(crate) fails_over: bool,
    /// The field that keeps a copy on standby from running, for a kind without replicas.
    pub(crate) suspend_at: Option<&'static str>,
    /// Deleting it would take data or other objects along, so by default it is released instead.
    pub kept: bool,
    /// A copy that was released only because it is `kept` is taken back when its template returns.
    pub returns: bool,
    /// It stands for stored data, which only the deletion of its template may destroy.
    pub is_data: bool,
    /// It limits tenants, so a Placement that does not name the kind loses it to any other.
    pub(crate) binds_tenants: bool,
    /// A member's controllers append to its `imagePullSecrets`, and that is not drift.
    pub(crate) shares_pull_secrets: bool,
    /// The lists outside its pod specs that an Override's patch merges by key.
    pub(crate) list_keys: &'static [(&'static str, ListKeys)],
    /// Given a manifest before and after an Override, drops from the second what the change has made invalid.
    pub(crate) settle: fn(&Value, &mut Value),
    /// Judges a whole copy, and counts its pods if it has any. It must answer `Unobserved` for the status of an earlier
    /// generation. `None` goes by the usual conditions and the scale subresource.
    pub(crate) health: Option<HealthCheck>,
    pub(crate) diagnosed: Diagnosed,
    /// The part of a copy's status that is kept for `hub_status`.
    pub(crate) status_summary: fn(&Value) -> Option<Box<str>>,
    /// The template's status on a hub. `None` leaves it alone.
    pub(crate) hub_status: fn(&Fleet) -> Option<Value>,
}

type HealthCheck = fn(&Value) -> (Judgement, Option<Replicas>);

/// How a kind's size is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    None,
    /// By `spec.replicas`.
    Replicas,
    /// By `spec.replicas`, and each pod has a number.
    Ordinals,
    /// By completions, fixed at the start.
    Job,
    /// It holds the bounds of another object's size.
    Autoscaler,
    /// It says how many pods of other objects must stay.
    Budget,
}

/// Where muster looks for the reason why a copy is not ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Diagnosed {
    No,
    ByPods,
    ByPodsAndEvents,
}

/// What identifies an item of a list.
#[derive(Clone, Copy)]
pub(crate) struct ListKeys {
    pub first: &'static str,
    /// A field that tells apart items with the same first key, and its default.
    pub second: Option<(&'static str, &'static str)>,
}

/// A built-in kind. A hub manages most of their statuses itself, or they name things that exist only in one member.
pub(super) const PLAIN: KindRules = KindRules {
    barred: None,
    generated: made_by_kubernetes,
    clean: |_, _| (),
    renames_fields: false,
    derived: &[],
    filled_on_creation: None,
    address_at: None,
    resets_defaults: true,
    references: |_, _| (),
    pod_spec: None,
    is_custom: false,
    restarts: |_, _| false,
    sizing: Sizing::None,
    fails_over: false,
    suspend_at: None,
    kept: false,
    returns: false,
    is_data: false,
    binds_tenants: false,
    shares_pull_secrets: false,
    list_keys: &[],
    settle: |_, _| (),
    health: None,
    diagnosed: Diagnosed::No,
    status_summary: |_| None,
    hub_status: |_| None,
};
pub(super) const WORKLOAD: KindRules = KindRules { pod_spec: Some("/spec/template/spec"), ..PLAIN };
pub(super) const CUSTOM: KindRules =
    KindRules { is_custom: true, status_summary: summary::whole, hub_status: mirror::any, ..PLAIN };
pub(super) const BY_NAME: ListKeys = ListKeys { first: "name", second: None };

impl KindRules {
    /// Makes `manifest`, which was taken from the host's `object`, fit to be applied to a member.
    pub fn clean(&self, manifest: &mut Value, object: &Value) {
        let authors = Authors::of(object);
        for map in ["labels", "annotations"] {
            let is_added = |key: &str, _: &Value| {
                let owns = |manager: Manager| manager.owns(["metadata", map, key]);
                managers(object).any(owns) && !authors.wrote(owns)
            };
            cut_keys(manifest, &format!("/metadata/{map}"), is_added);
        }
        (self.clean)(manifest, &authors);
        if let Some(pod) = self.pod_spec.and_then(|pointer| manifest.pointer_mut(pointer)) {
            repeats::drop_from(pod);
        }
    }

    /// A JSON pointer to each pod spec in the object.
    pub fn pod_specs(&self, object: &Value) -> Vec<String> {
        if self.is_custom { pods::find_specs(object) } else { self.pod_spec.map(str::to_owned).into_iter().collect() }
    }

    pub fn containers<'a>(&self, object: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
        let pods = self.pod_specs(object).into_iter().filter_map(|pointer| object.pointer(&pointer));
        pods.flat_map(|pod| CONTAINERS.into_iter().flat_map(|list| items(&pod[list])))
    }
}

/// Such as the built-in roles and priority classes, and the claims of a StatefulSet.
pub(super) fn made_by_kubernetes(object: &Value) -> Option<&'static str> {
    let mut writers = managers(object).filter(|manager| manager.subresource().is_empty()).peekable();
    (writers.peek().is_some() && writers.all(Manager::is_system)).then_some("Kubernetes made it for itself")
}

/// The field managers through which people wrote an object. What the API server allocates has no manager at all.
pub(super) struct Authors<'a>(Vec<Manager<'a>>);

impl<'a> Authors<'a> {
    fn of(object: &'a Value) -> Self {
        Self(managers(object).filter(|manager| manager.subresource() != "status" && !manager.is_system()).collect())
    }

    /// Without any managers, as in a file, everything was written.
    pub fn wrote(&self, owns: impl Fn(Manager) -> bool) -> bool {
        self.0.is_empty() || self.0.iter().any(|manager| owns(*manager))
    }

    pub fn keep_if_written(&self, manifest: &mut Value, pointers: &[&str]) {
        for pointer in pointers.iter().filter(|pointer| !self.wrote(|manager| manager.owns_at(pointer))) {
            cut(manifest, pointer);
        }
    }
}
