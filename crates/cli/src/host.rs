//! The host cluster, as the commands reach it.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use kube::config::AuthInfo;
use muster_api::{ClusterPlacement, KindRule, Placement, PlacementRef, ProxyAddress};
use muster_client::{
    Client, Oversight, Patch, RequestError, decode,
    discovery::Discovery,
    kubeconfig::{host_config, proxy_for},
    pages::Pages,
    resource::{ApiResource, Scope},
    x509,
};
use muster_plan::{placement::ResolvedPlacement, rules::ParsedRule};
use muster_preview::PreviewError;
use muster_runtime::backoff::delays;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use crate::output::safe;

/// How many requests a command keeps in flight when it has many to make.
pub const AT_ONCE: usize = 16;

const FIRST_ANSWER: Duration = Duration::from_secs(8);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
pub const PAGE: usize = 500;
/// How often a compare-and-swap may lose to another writer.
const SWAPS: u32 = 20;
/// Each lost compare-and-swap makes the pause before the next this much longer.
const SWAP_PAUSE: Duration = Duration::from_millis(10);

/// The flags that say which cluster is the host.
#[derive(clap::Args)]
#[command(next_help_heading = "Host")]
pub struct HostFlags {
    /// The host's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The host's context in it [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
}

impl HostFlags {
    /// The same flags for another command line, each with a space before it.
    pub fn command_line(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| std::path::absolute(path).unwrap_or(path.clone()));
        let flags = [("kubeconfig", kubeconfig.map(|it| it.display().to_string())), ("context", self.context.clone())];
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:@".contains(c);
        let written = flags.into_iter().filter_map(|(flag, value)| match value? {
            value if value.chars().all(is_plain) => Some(format!(" --{flag} {value}")),
            value => Some(format!(" --{flag} '{}'", value.replace('\'', r"'\''"))),
        });
        written.collect()
    }

    pub async fn config(&self) -> Result<kube::Config> {
        Ok(host_config(self.kubeconfig.as_deref(), self.context.as_deref()).await?)
    }

    /// The context's namespace, without connecting. Where no kubeconfig was named and none can be read, `default`.
    pub async fn default_namespace(&self) -> Result<String> {
        match host_config(self.kubeconfig.as_deref(), self.context.as_deref()).await {
            Ok(config) => Ok(config.default_namespace),
            Err(_) if self.kubeconfig.is_none() && self.context.is_none() => Ok("default".into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Connects, and makes sure that the host answers and accepts the credentials.
    pub async fn connect(&self) -> Result<Host> {
        self.connect_under(Oversight::default(), |_| false).await
    }

    /// The same, with its requests fenced and counted. While the host is away, `waits` says whether to try again.
    pub async fn connect_under(&self, oversight: Oversight, waits: impl Fn(&RequestError) -> bool) -> Result<Host> {
        let config = self.config().await?;
        let (default_namespace, user) = (config.default_namespace.clone(), config.auth_info.clone());
        let client = Client::connect_under(config, oversight).await.context("the host's kubeconfig cannot be used")?;
        let host = Host { client, default_namespace, user };
        let mut retry = delays(FIRST_RETRY, LONGEST_RETRY);
        while let Err(error) = host.client.with_deadline(FIRST_ANSWER).get("/api").await {
            let is_away = error.code().is_none_or(|code| code == 429 || code >= 500);
            if !is_away || !waits(&error) {
                return Err(host.failure("use the Kubernetes API", &error));
            }
            tokio::time::sleep(retry.next_delay()).await;
        }
        Ok(host)
    }
}

/// A kind whose objects are read as a Rust type.
pub trait Typed: kube::Resource<DynamicType = (), Scope: Scope> + Serialize + DeserializeOwned {}

impl<K: kube::Resource<DynamicType = (), Scope: Scope> + Serialize + DeserializeOwned> Typed for K {}

/// The error for a right that the user lacks.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(String);

/// A connection to the host. The `namespace` of a cluster-scoped object is `""`.
pub struct Host {
    pub client: Client,
    /// The namespace of the kubeconfig's context.
    pub default_namespace: String,
    /// The credential in it.
    pub user: AuthInfo,
}

impl Host {
    /// A client of muster's proxy, which takes the same credential as the host.
    pub async fn proxy(&self, ProxyAddress { url, authority }: &ProxyAddress) -> Result<Client> {
        let mut config = kube::Config::new(url.parse().context("the address of muster's proxy is not a URL")?);
        config.root_cert = Some(x509::certificates(authority));
        (config.proxy_url, config.auth_info) = (proxy_for(&config.cluster_url)?, self.user.clone());
        Client::connect(config).await.context("muster's proxy cannot be used")
    }

    /// One object, or `None` if the host says that there is none.
    pub async fn get<K: Typed>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        let found = find(&self.client, &path::<K>(namespace, name)).await;
        found.map_err(|error| self.failure_on::<K>("read", name, &error))
    }

    /// The Placement or ClusterPlacement, if it exists.
    pub async fn placement(&self, placement: &PlacementRef) -> Result<Option<ResolvedPlacement>> {
        Ok(match placement.namespace.as_str() {
            "" => self.get::<ClusterPlacement>("", &placement.name).await?.map(Into::into),
            namespace => self.get::<Placement>(namespace, &placement.name).await?.map(Into::into),
        })
    }

    /// Every object in `namespace`, or in all of them for `""`.
    pub async fn list<K: Typed>(&self, namespace: &str) -> Result<Vec<K>> {
        let mut all = Vec::new();
        let listed = self.visit(&ApiResource::of::<K>().collection(namespace), |object| all.push(object)).await;
        listed.map(|()| all).map_err(|error| self.failure_on::<K>("list", "", &error))
    }

    /// The KindRules. A user who may not list them, or a host that has none yet, goes by the built-in rules.
    pub async fn rules(&self) -> Result<Vec<Arc<ParsedRule>>> {
        let (path, mut all) = (ApiResource::of::<KindRule>().collection(""), Vec::new());
        match self.visit(&path, |rule: KindRule| all.push(Arc::new(rule.into()))).await {
            Err(error) if !matches!(error.code(), Some(403 | 404)) => Err(self.failure("list KindRules", &error)),
            _ => Ok(all),
        }
    }

    /// Hands over each object below the path `collection`, holding no more than a page of them.
    pub async fn visit<T: DeserializeOwned>(
        &self,
        collection: &str,
        mut each: impl FnMut(T),
    ) -> Result<(), RequestError> {
        let mut pages = Pages::new(&self.client, collection, PAGE);
        while let Some(objects) = pages.next::<Box<RawValue>>().await? {
            for json in objects.iter().map(|it| it.get().as_bytes()) {
                each(decode(json).map_err(|error| naming(json, error))?);
            }
        }
        Ok(())
    }

    /// The kinds that the host serves.
    pub async fn discover(&self) -> Result<Discovery> {
        Discovery::fetch(&self.client).await.map_err(|error| self.failure("list the kinds", &error))
    }

    /// Creates an object. `None` means that one of its name is there already.
    pub async fn create<K: Typed>(&self, object: &K) -> Result<Option<K>> {
        let (namespace, name) = address(object);
        let collection = ApiResource::of::<K>().collection(namespace);
        match self.client.create(&collection, serde_json::to_vec(object)?.into()).await.and_then(|body| decode(&body)) {
            Ok(created) => Ok(Some(created)),
            Err(error) if error.code() == Some(409) => Ok(None),
            Err(error) => Err(self.failure_on::<K>("create", name, &error)),
        }
    }

    /// Applies a JSON merge patch, whatever the object holds by now.
    pub async fn merge<K: Typed>(&self, namespace: &str, name: &str, patch: &Value) -> Result<K> {
        self.patch(namespace, name, patch).await.map_err(|error| self.failure_on::<K>("change", name, &error))
    }

    /// Compare-and-swap. `change` gives the merge patch for the object that it is shown, or `None` to leave it alone,
    /// and is asked again whenever another writer came first. Returns the patched object, or `None` if nothing was
    /// written because `change` declined or the object has gone.
    pub async fn swap<K: Typed>(
        &self,
        mut object: K,
        mut change: impl FnMut(&K) -> Option<Value>,
    ) -> Result<Option<K>> {
        let (namespace, name) = address(&object);
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        for attempt in 0..SWAPS {
            let Some(mut patch) = change(&object) else { return Ok(None) };
            patch["metadata"]["resourceVersion"] = json!(object.meta().resource_version);
            match self.patch(&namespace, &name, &patch).await {
                Ok(patched) => return Ok(Some(patched)),
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                Err(error) => return Err(self.failure_on::<K>("change", &name, &error)),
            }
            tokio::time::sleep(SWAP_PAUSE * attempt).await;
            let Some(newer) = self.get(&namespace, &name).await? else { return Ok(None) };
            object = newer;
        }
        bail!("cannot change {} {}: others keep changing it; try again", K::kind(&()), safe(&name))
    }

    /// The error, with its cause and a remedy, for a request that was meant to `act`, as in "list Nodes".
    pub fn failure(&self, act: &str, error: &RequestError) -> anyhow::Error {
        let server = self.client.server();
        let remedy = match error {
            RequestError::Unreachable(_) | RequestError::Timeout(_) => {
                return anyhow!(
                    "cannot reach the host at {server}: {error}; check that it is up, and that --kubeconfig and \
                     --context name the right cluster"
                );
            }
            RequestError::Tls(_) => "; check the server's name and certificate-authority in the kubeconfig",
            RequestError::Credentials(_) => "; check the user in the kubeconfig",
            RequestError::Decode(_) => "; check that this command and `muster run` are of the same version",
            _ => match error.code() {
                Some(401) => "; renew them, or choose others with --kubeconfig or --context",
                Some(403) => "; use credentials that have this right",
                Some(429 | 500..) => "; try again when the host has recovered",
                _ => "",
            },
        };
        let words = format!("cannot {act} in the host at {server}: {error}{remedy}");
        if error.code() == Some(403) { Forbidden(words).into() } else { anyhow!(words) }
    }

    pub fn preview_failure(&self, error: PreviewError) -> anyhow::Error {
        match error {
            PreviewError::NotInstalled => self.not_installed(),
            PreviewError::Host { act, error } => self.failure(&act, &error),
            error => anyhow!(error),
        }
    }

    /// The error for a host that lacks muster's CRDs.
    pub fn not_installed(&self) -> anyhow::Error {
        anyhow!(
            "muster is not installed in this host ({}); `muster run` installs it, and --kubeconfig and --context \
             choose another host",
            self.client.server()
        )
    }

    async fn patch<K: Typed>(&self, namespace: &str, name: &str, patch: &Value) -> Result<K, RequestError> {
        decode(&self.client.patch(&path::<K>(namespace, name), Patch::Merge, patch.to_string().into()).await?)
    }

    fn failure_on<K: Typed>(&self, verb: &str, name: &str, error: &RequestError) -> anyhow::Error {
        // The 404 of a missing object, or of its namespace, names it. That of a missing kind names nothing.
        let unserved = error.status().is_some_and(|status| status.code == 404 && status.details_name.is_empty());
        match name {
            _ if unserved && K::group(&()) == muster_api::GROUP => self.not_installed(),
            "" => self.failure(&format!("{verb} {}s", K::kind(&())), error),
            name => self.failure(&format!("{verb} {} {}", K::kind(&()), safe(name)), error),
        }
    }
}

/// The object at `path` in any cluster, or `None` if that says that there is none.
pub async fn find<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>, RequestError> {
    client.find(path).await?.map(|body| decode(&body)).transpose()
}

/// The merge patch that makes one spec into another.
pub fn spec_patch<S: Serialize>(old: &S, new: &S) -> Value {
    json!({"spec": replacing(&json!(old), json!(new))})
}

/// A merge patch removes only what it names, so each field that only `old` has is set to null.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Some(old), Some(fields)) = (old.as_object(), new.as_object_mut()) {
        for (name, old) in old {
            let field = fields.entry(name).or_insert(Value::Null);
            *field = replacing(old, field.take());
        }
    }
    new
}

fn path<K: Typed>(namespace: &str, name: &str) -> String {
    ApiResource::of::<K>().object(namespace, name)
}

fn address<K: Typed>(object: &K) -> (&str, &str) {
    let meta = object.meta();
    (meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
}

/// Says which object of a list could not be read.
fn naming(json: &[u8], error: RequestError) -> RequestError {
    match (error, decode::<Value>(json)) {
        (RequestError::Decode(fault), Ok(object)) => {
            let name = ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or_default()).join("/");
            RequestError::Decode(format!("{fault}, in {}", name.trim_start_matches('/')))
        }
        (error, _) => error,
    }
}
