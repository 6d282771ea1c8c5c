//! Where a member's credentials come from: its Secret, or a context of a `--members` file.

use std::sync::{Arc, OnceLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_api::{MemberCluster, Presence};
use muster_client::{
    kubeconfig::{self, AllowedPlugin, Credentials},
    resource::ApiResource,
};
use muster_runtime::informer::{CacheStatus, Informer, Name, Reading, Source};
use serde_json::Value;
use tokio::sync::watch;

use super::{
    files::Contexts,
    name_of,
    verdict::{Cause, Reason},
};
use crate::Context;

/// Credentials, with the digest that tells when they have changed.
#[derive(Clone)]
pub(super) struct Access {
    pub credentials: Credentials,
    pub fingerprint: [u8; 32],
}

impl From<Credentials> for Access {
    fn from(credentials: Credentials) -> Self {
        Self { fingerprint: credentials.fingerprint(), credentials }
    }
}

impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && self.credentials.expires_at() == other.credentials.expires_at()
    }
}

pub(super) enum Lookup {
    Found(Access),
    /// There certainly are none that can be used.
    Lacking(Cause),
    /// The source is still being read.
    Pending,
    /// The source cannot be read, so the last credentials stand.
    Unknown(Cause),
}

pub(super) struct Sources {
    context: Arc<Context>,
    /// `None` until the files have been read once.
    pub files: watch::Sender<Option<Arc<Contexts>>>,
    /// Started by the first member that needs it.
    secrets: OnceLock<Informer<Result<Access, String>>>,
    news: watch::Sender<()>,
}

impl Sources {
    pub fn new(context: Arc<Context>, news: watch::Sender<()>) -> Self {
        Self { context, files: watch::Sender::new(None), secrets: OnceLock::new(), news }
    }

    pub fn lookup(&self, cluster: &MemberCluster) -> Lookup {
        match &cluster.spec.secret_ref {
            Some(secret) => self.secret(&secret.name),
            None => self.files.borrow().as_ref().map_or(Lookup::Pending, |files| files.lookup(&name_of(cluster))),
        }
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

    fn watch_secrets(&self) -> Informer<Result<Access, String>> {
        let Context { host, settings, .. } = &*self.context;
        let source = Source::known(ApiResource::new("v1", "Secret", "secrets", true)).in_namespace(&settings.namespace);
        let (plugins, news) = (settings.exec_plugins.clone(), self.news.clone());
        // The data of a Secret that holds no kubeconfig is not kept.
        let reader = Arc::new(move |secret| Reading::Keep(kubeconfig_in(&secret, &plugins).map(Access::from)));
        Informer::start(host.clone(), source, reader, Box::new(move |_| news.send_replace(())))
    }
}

/// The credentials in a member's Secret, or what is wrong with it.
pub fn kubeconfig_in(secret: &Value, plugins: &[AllowedPlugin]) -> Result<Credentials, String> {
    let data = ["kubeconfig", "value"].into_iter().find_map(|key| secret["data"][key].as_str());
    let data = data.ok_or("it has no key `kubeconfig`, nor `value`; put the kubeconfig under one of them")?;
    let data = BASE64_STANDARD.decode(data).map_err(|_| "its data is not base64")?;
    kubeconfig::from_secret(&data, plugins).map_err(|error| error.to_string())
}
