//! The host's roles and bindings, watched from when a plan first depends on them.

use std::sync::{Arc, OnceLock};

use k8s_openapi::api::rbac::v1 as rbac;
use muster_plan::tenants::{Access, Binding, Grant, Role, least_access};
use muster_runtime::{
    client::Client,
    informer::{Event, Informer, Name, Origin, Source, Standing, typed},
    resource::ApiResource,
};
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
    pub fn least_access(&self, namespace: &str, group: &str, resource: &str) -> Result<Access, Standing> {
        let Watches { roles, cluster_roles, bindings, cluster_bindings } = self.watches.get_or_init(|| Watches {
            roles: self.watch(ApiResource::of::<rbac::Role>()),
            cluster_roles: self.watch(ApiResource::of::<rbac::ClusterRole>()),
            bindings: self.watch(ApiResource::of::<rbac::RoleBinding>()),
            cluster_bindings: self.watch(ApiResource::of::<rbac::ClusterRoleBinding>()),
        });
        let standings = [roles.standing(), cluster_roles.standing(), bindings.standing(), cluster_bindings.standing()];
        if let Some(standing) = standings.into_iter().find(|standing| *standing != Standing::Synced) {
            return Err(standing);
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
            Event::Standing(standing) => board.host_stands(&what, &standing, Sweep::All),
        };
        Informer::start(self.host.clone(), Source::known(resource), typed(), Box::new(handler))
    }
}
