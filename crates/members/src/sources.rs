//! Where a member's credentials come from: its Secret, its agent, a `--members` file or a `--members-from`.

use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::Secret;
use muster_api::{MemberCluster, Presence};
use muster_client::resource::ApiResource;
use muster_runtime::{
    informer::{CacheStatus, Event, Informer, Name, Reading, Source},
    notifier::Notifier,
};
use tokio::sync::watch;

use crate::{
    context::Members,
    credentials::{Lookup, MemberCredentials, kubeconfig_in},
    files::Contexts,
    member_source::SourceWatches,
    readiness::Reason,
    registry::{name_of, uid_of},
};

pub struct Sources {
    context: Arc<Members>,
    /// `None` until the files have been read once.
    pub files: watch::Sender<Option<Arc<Contexts>>>,
    pub watched: SourceWatches,
    /// Started by the first member that needs it.
    secrets: OnceLock<Informer<Result<MemberCredentials, String>>>,
    pub secret_edits: Arc<Notifier>,
}

impl Sources {
    pub fn new(context: Arc<Members>, news: watch::Sender<()>) -> Self {
        let Members { host, settings, probe_interval, .. } = &*context;
        let patience = probe_interval.saturating_mul(3);
        let watched = SourceWatches::start(host, &settings.sources, &settings.exec_plugins, patience, news);
        Self {
            context,
            watched,
            files: watch::Sender::new(None),
            secrets: OnceLock::new(),
            secret_edits: Arc::default(),
        }
    }

    pub fn lookup(&self, cluster: &MemberCluster) -> Lookup {
        if let Some(secret) = &cluster.spec.secret_ref {
            return self.secret(&secret.name);
        }
        if let Some(tunnel) = &cluster.spec.tunnel {
            return self.context.tunnels.lookup(uid_of(cluster), tunnel);
        }
        let (name, Some(files)) = (name_of(cluster), &*self.files.borrow()) else { return Lookup::Pending };
        let elsewhere = if files.members.contains_key(&name) { None } else { self.watched.lookup(cluster) };
        elsewhere.unwrap_or_else(|| files.lookup(&name))
    }

    fn secret(&self, name: &str) -> Lookup {
        let namespace = &self.context.settings.namespace;
        let secrets = self.secrets.get_or_init(|| self.watch_secrets());
        let about =
            |reason: Reason, fault: &str| reason.because(format!("Secret {namespace}/{}{fault}", name.escape_debug()));
        match secrets.get(&Name::new(namespace, name)).as_deref() {
            Presence::Present(Ok(access)) => Lookup::Found(access.clone()),
            Presence::Present(Err(fault)) => Lookup::Lacking(about(Reason::InvalidCredentials, &format!(": {fault}"))),
            Presence::Absent => {
                Lookup::Lacking(about(Reason::NoCredentials, " does not exist; create it, or run `muster join`"))
            }
            Presence::Unknown(_) if matches!(secrets.status(), CacheStatus::Listing | CacheStatus::Synced) => {
                Lookup::Pending
            }
            Presence::Unknown(why) => Lookup::Unknown(about(Reason::NoCredentials, &format!(" cannot be read: {why}"))),
        }
    }

    fn watch_secrets(&self) -> Informer<Result<MemberCredentials, String>> {
        let Members { host, settings, .. } = &*self.context;
        let source = Source::known(ApiResource::of::<Secret>()).in_namespace(&settings.namespace);
        let (plugins, edits) = (settings.exec_plugins.clone(), self.secret_edits.clone());
        // The data of a Secret that holds no kubeconfig is not kept.
        let reader =
            Arc::new(move |secret| Reading::Keep(kubeconfig_in(&secret, &plugins).map(MemberCredentials::from)));
        let handler = move |event: Event<_>| match event {
            Event::Changed { name, .. } => edits.notify(&name.name),
            Event::Status(_) => edits.notify_all(),
        };
        Informer::start(host.clone(), source, reader, Box::new(handler))
    }
}
