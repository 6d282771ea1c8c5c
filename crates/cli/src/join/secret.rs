//! The Secret in the host that holds a member's kubeconfig.

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use muster_api::labels::{JOINED_ACCOUNT, JOINED_FOR};
use muster_client::{
    Patch, Preconditions,
    kubeconfig::{Credentials, Fault, KubeconfigError, from_secret},
    resource::ApiResource,
};
use muster_members::kubeconfig_in;
use serde_json::json;

use super::account::AccountRef;
use crate::{
    host::{Host, find},
    output::{Steps, note, safe},
};

/// Fails unless muster would accept these credentials from a Secret.
pub fn check_storable(credentials: &Credentials) -> Result<()> {
    let text = credentials.inline_kubeconfig();
    let mut checked = from_secret(text.as_bytes(), &[]);
    if let Err(KubeconfigError { fault: Fault::PluginNotAllowed(command), .. }) = &checked {
        let plugin = command.rsplit('/').next().unwrap_or_default().to_owned();
        checked = from_secret(text.as_bytes(), &Vec::from_iter(plugin.parse().ok()));
        if checked.is_ok() {
            note(format_args!("this credential works only if `muster run` has --allow-exec-plugin {plugin}"));
        }
    }
    checked.map_err(|error| anyhow!("this credential cannot be stored: {}; or drop --use-credential", error.fault))?;
    Ok(())
}

/// A Secret as it was read, or its absence.
pub struct Stored {
    namespace: String,
    name: String,
    secret: Option<Secret>,
}

impl Stored {
    pub async fn read(host: &Host, namespace: &str, name: &str) -> Result<Self> {
        let mut stored = Self { namespace: namespace.to_owned(), name: name.to_owned(), secret: None };
        let found = find(&host.client, &stored.path()).await;
        stored.secret = found.map_err(|error| host.failure(&format!("read {stored}"), &error))?;
        Ok(stored)
    }

    pub fn exists(&self) -> bool {
        self.secret.is_some()
    }

    pub fn was_made_by_join(&self) -> bool {
        self.annotation(JOINED_FOR).is_some()
    }

    /// The account that `join` made in the member, if it made one.
    pub fn account(&self) -> Option<AccountRef> {
        serde_json::from_str(self.annotation(JOINED_ACCOUNT)?).ok()
    }

    /// The credentials, unless they need an exec plugin.
    pub fn credentials(&self) -> Result<Credentials> {
        kubeconfig_in(&json!(self.secret), &[]).map_err(|fault| anyhow!("{self}: {fault}"))
    }

    /// Fails if `write` could not succeed, or would overwrite someone else's Secret.
    pub async fn check_writable(&self, host: &Host) -> Result<()> {
        if self.exists() {
            ensure!(self.was_made_by_join(), "{self} was not made by `muster join`; delete it, or choose another name");
            return Ok(());
        }
        let namespace = ApiResource::namespaces().object("", &self.namespace);
        // Whoever may write the Secret need not be allowed to read its namespace.
        ensure!(
            !matches!(host.client.find(&namespace).await, Ok(None)),
            "the host has no namespace {}; start `muster run`, which creates it, or pass its --namespace",
            self.namespace
        );
        Ok(())
    }

    /// Stores the credentials, unless they are there already. Only a dry run lacks them.
    pub async fn write(
        &self,
        host: &Host,
        credentials: Option<&Credentials>,
        holder: &str,
        account: Option<&AccountRef>,
        steps: Steps,
    ) -> Result<()> {
        let data = credentials.map(|credentials| ByteString(credentials.inline_kubeconfig().into()));
        let old = self.secret.as_ref().map(|secret| secret.data.as_ref().and_then(|data| data.get("kubeconfig")));
        if old == Some(data.as_ref()) && self.account().as_ref() == account {
            return Ok(());
        }
        let mut annotations = json!({JOINED_FOR: holder});
        if account.is_some() || self.exists() {
            annotations[JOINED_ACCOUNT] = json!(account.map(|account| json!(account).to_string()));
        }
        let version = self.secret.as_ref().map(|secret| &secret.metadata.resource_version);
        let metadata = json!({"name": self.name, "annotations": annotations, "resourceVersion": version});
        let body = json!({"metadata": metadata, "data": {"kubeconfig": data}}).to_string().into();
        let verb = if self.exists() { "update" } else { "create" };
        if !steps.dry_run {
            let written = if self.exists() {
                host.client.patch(&self.path(), Patch::Merge, body).await
            } else {
                host.client.create(&ApiResource::of::<Secret>().collection(&self.namespace), body).await
            };
            written.map_err(|error| host.failure(&format!("{verb} {self}"), &error))?;
        }
        steps.report(verb, format_args!("{self} in the host"))
    }

    pub async fn delete(&self, host: &Host) -> Result<()> {
        let uid = self.secret.as_ref().and_then(|secret| secret.metadata.uid.as_deref()).unwrap_or_default();
        match host.client.delete(&self.path(), Preconditions { uid, resource_version: None }).await {
            Err(error) if !error.is_absent(&self.path()) => Err(host.failure(&format!("delete {self}"), &error)),
            _ => Ok(()),
        }
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.secret.as_ref()?.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn path(&self) -> String {
        ApiResource::of::<Secret>().object(&self.namespace, &self.name)
    }
}

impl std::fmt::Display for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secret {}/{}", self.namespace, safe(&self.name))
    }
}
