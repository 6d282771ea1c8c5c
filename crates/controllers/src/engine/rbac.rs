//! The host's roles and bindings, watched from when a plan first depends on them.

use std::sync::{Arc, OnceLock};

use k8s_openapi::api::rbac::v1 as rbac;
use muster_client::{Client, resource::ApiResource};
use muster_plan::tenants::{Access, Binding, Grant, Role, least_access};
use muster_runtime::informer::{CacheStatus, Event, Informer, Name, Origin, Source, typed};
use serde::de::DeserializeOwned;

use super::board::{Board, Sweep};

pub struct Rbac {
    host: Client,
    board: Arc<Board>,
    watches: OnceLock<Watches>,
}

struct Watches {
    roles: Informer<Role>,
    cluster_roles: Informer<Role>,
    bindings: Informer<Binding>,
    cluster_bindings: Informer<Binding>,
}

impl Rbac {
    pub fn new(host: &Client, board: &Arc<Board>) -> Self {
        Self { host: host.clone(), board: board.clone(), watches: OnceLock::new() }
    }

    /// The least access that a Placement's author in this namespace may have. `Err` is the standing of a cache that
    /// cannot say.
    pub fn least_access(&self, namespace: &str, group: &str, resource: &str) -> Result<Access, CacheStatus> {
        let Watches { roles, cluster_roles, bindings, cluster_bindings } = self.watches.get_or_init(|| Watches {
            roles: self.watch(ApiResource::of::<rbac::Role>()),
            cluster_roles: self.watch(ApiResource::of::<rbac::ClusterRole>()),
            bindings: self.watch(ApiResource::of::<rbac::RoleBinding>()),
            cluster_bindings: self.watch(ApiResource::of::<rbac::ClusterRoleBinding>()),
        });
        let statuses = [roles.status(), cluster_roles.status(), bindings.status(), cluster_bindings.status()];
        if let Some(status) = statuses.into_iter().find(|status| *status != CacheStatus::Synced) {
            return Err(status);
        }
        let grant = |(name, binding): (Name, Arc<Binding>)| {
            let role = match &*binding.role_ref.kind {
                "Role" => roles.get(&Name::new(namespace, &binding.role_ref.name)),
                _ => cluster_roles.get(&Name::new("", &binding.role_ref.name)),
            };
            Some(Grant { role: role.present()?, binding, cluster_wide: name.namespace.is_empty() })
        };
        let all = bindings.entries_in(namespace).into_iter().chain(cluster_bindings.entries());
        Ok(least_access(&Vec::from_iter(all.filter_map(grant)), group, resource))
    }

    fn watch<T: DeserializeOwned + PartialEq + Send + Sync + 'static>(&self, resource: ApiResource) -> Informer<T> {
        let (board, what) = (self.board.clone(), format!("{}s", resource.kind));
        let handler = move |event| match event {
            Event::Changed { name, old, new, origin } if origin != Origin::List && old != new => {
                board.sweep(if name.namespace.is_empty() { Sweep::Known } else { Sweep::Namespace(name.namespace) });
            }
            Event::Changed { .. } => {}
            Event::Status(status) => board.host_stands(&what, &status, Sweep::All),
        };
        Informer::start(self.host.clone(), Source::known(resource), typed(), Box::new(handler))
    }
}
