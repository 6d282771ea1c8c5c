//! Whether the host enforces muster's admission policies. While it does not, anyone's Bundle could hold anything.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use muster_api::{
    Presence,
    admission::{LABEL, NAMES, is_enforcing},
};
use muster_client::{Client, resource::ApiResource};
use muster_runtime::informer::{CacheStatus, Event, Informer, Name, Origin, Reading, Source};

use super::board::{Board, Sweep};

/// The policies and the bindings, each with the name of its kind.
pub struct Admission([(String, Informer<bool>); 2]);

impl Admission {
    pub fn start(host: &Client, board: &Arc<Board>) -> Self {
        let resources =
            [ApiResource::of::<ValidatingAdmissionPolicy>(), ApiResource::of::<ValidatingAdmissionPolicyBinding>()];
        Self(resources.map(|resource| {
            let (board, kind) = (board.clone(), resource.kind.clone());
            let what = format!("{kind} objects");
            let handler = move |event| match event {
                Event::Changed { old, new, origin, .. } if origin != Origin::List && old != new => {
                    board.sweep(Sweep::All);
                }
                Event::Changed { .. } => {}
                Event::Status(status) => board.host_stands(&what, &status, Sweep::All),
            };
            let reader = Arc::new(|object| Reading::Keep(is_enforcing(&object)));
            (kind, Informer::start(host.clone(), Source::known(resource).labels(LABEL), reader, Box::new(handler)))
        }))
    }

    pub fn is_listing(&self) -> bool {
        self.0.iter().any(|(_, informer)| informer.status() == CacheStatus::Listing)
    }

    /// Why the host cannot be trusted to check who writes what, if it cannot.
    pub fn unsynced_reason(&self) -> Option<String> {
        let mut all = self.0.iter().flat_map(|(kind, informer)| NAMES.map(|name| (kind, name, informer)));
        all.find_map(|(kind, name, informer)| match informer.get(&Name::new("", name)) {
            Presence::Present(enforcing) if *enforcing => None,
            Presence::Unknown(reason) => Some(format!("cannot read the host's {kind} objects: {reason}")),
            Presence::Present(_) | Presence::Absent => Some(format!(
                "the host does not enforce the {kind} {name}, so nobody's rights are checked; review the Bundles, \
                 Overrides and Placements that were written meanwhile, then run `muster crds | kubectl apply \
                 --server-side --force-conflicts -f -`"
            )),
        })
    }
}
