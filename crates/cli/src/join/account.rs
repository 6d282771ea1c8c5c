//! The service account that `join` creates in a member, with its token and its rights.
//!
//! One ClusterRole owns the rest and may delete itself, so `unjoin` needs one request and no other credential. The
//! namespace has no owner: other hosts, and the member's own users, may keep things in it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use muster_api::labels::JOINED_FOR;
use muster_client::{
    Client, Patch, Preconditions, RequestError, decode,
    kubeconfig::{Credentials, member_name},
    resource::ApiResource,
};
use muster_members::cluster_id;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    host::find,
    member::Wait,
    output::{Steps, safe},
};

pub const MEMBER_DEADLINE: Duration = Duration::from_secs(10);
const NAMESPACE: &str = "muster-system";
const RBAC: &str = "rbac.authorization.k8s.io";
const FULL_RIGHTS: &str = "cluster-admin";

/// What `unjoin` needs to know of an account.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountRef {
    /// The name of the ClusterRole that owns the rest.
    pub role: String,
    uid: String,
    /// The id of the cluster that it is in.
    pub cluster: String,
}

impl AccountRef {
    pub fn new(holder: &str, uid: String, cluster: &str) -> Self {
        Self { role: role_name(holder), uid, cluster: cluster.to_owned() }
    }

    /// What it is named after.
    pub fn holder(&self) -> &str {
        self.role.strip_prefix("muster:").unwrap_or_default()
    }

    /// Deletes the account. Returns false if it had gone already.
    pub async fn delete(&self, client: &Client) -> Result<bool, RequestError> {
        let path = rbac("ClusterRole").object("", &self.role);
        match client.delete(&path, Preconditions { uid: &self.uid, resource_version: None }).await {
            Ok(_) => Ok(true),
            Err(error) if error.is_absent(&path) || error.code() == Some(409) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub fn by_hand(&self) -> String {
        format!("`kubectl delete clusterrole {}` there removes it", safe(&self.role))
    }
}

/// Connects to a member, and reads which cluster it is.
pub async fn reach(credentials: &Credentials, deadline: Duration) -> Result<(Client, String)> {
    let client =
        Client::connect(credentials.config().await?).await.context("the member's kubeconfig cannot be used")?;
    let client = client.with_deadline(deadline);
    let unreadable = |error| anyhow!("cannot read kube-system at {}: {error}", client.server());
    let id = cluster_id(&client).await.map_err(unreadable)?;
    Ok((client, id))
}

fn role_name(holder: &str) -> String {
    format!("muster:{holder}")
}

fn rbac(kind: &str) -> ApiResource {
    ApiResource::new(&format!("{RBAC}/v1"), kind, &(kind.to_lowercase() + "s"), false)
}

fn core(kind: &str) -> ApiResource {
    ApiResource::new("v1", kind, &(kind.to_lowercase() + "s"), kind != "Namespace")
}

/// One object of an account.
struct Part {
    resource: ApiResource,
    name: String,
    content: Value,
}

impl Part {
    fn path(&self) -> String {
        self.resource.object(NAMESPACE, &self.name)
    }

    fn title(&self) -> String {
        let namespace = if self.resource.namespaced { format!("{NAMESPACE}/") } else { String::new() };
        format!("{} {namespace}{} in the member", self.resource.kind, safe(&self.name))
    }
}

/// One host's account in one member.
pub struct Account {
    /// Has the operator's rights.
    client: Client,
    /// What its parts are named after.
    holder: String,
    /// The rule that lets it act as each namespace's account.
    impersonation: Option<Value>,
}

impl Account {
    pub fn new(client: Client, holder: &str, impersonation: Option<Value>) -> Self {
        Self { client, holder: holder.to_owned(), impersonation }
    }

    /// Creates what is missing, and returns credentials that work, with the UID of the owning ClusterRole. A dry run
    /// returns them only if they exist already.
    pub async fn provide(
        &self,
        operator: &Credentials,
        role: Option<&str>,
        steps: Steps,
        wait: &mut Wait,
    ) -> Result<Option<(Credentials, String)>> {
        let parts = self.parts(&self.choose_role(role).await?);
        loop {
            // Every round makes sure of the parts again: the garbage collector may still be busy with an unjoin.
            let (uid, token) = self.ensure(&parts, steps).await?;
            let obstacle = match token.map(|token| operator.with_token(&token)) {
                credentials if steps.dry_run => return Ok(credentials.zip(uid)),
                None => "the member has issued no token, which its kube-controller-manager does".to_owned(),
                Some(credentials) => match reach(&credentials, MEMBER_DEADLINE).await {
                    Ok(_) => return Ok(uid.map(|uid| (credentials, uid))),
                    Err(error) => format!("the account's token does not work: {error:#}"),
                },
            };
            if !wait.again(&format!("waiting, because {obstacle}")).await {
                bail!("after {}, {obstacle}; try again, or pass --use-credential", wait.limit);
            }
        }
    }

    /// Joining again without naming a role must not widen a narrow one.
    async fn choose_role(&self, named: Option<&str>) -> Result<String> {
        let role = match named {
            Some(named) => named.to_owned(),
            None => {
                let binding = self.read(&self.binding(&format!("{}:rights", role_name(&self.holder)), "")).await?;
                binding.as_ref().and_then(|it| it["roleRef"]["name"].as_str()).unwrap_or(FULL_RIGHTS).to_owned()
            }
        };
        let part = Part { resource: rbac("ClusterRole"), name: role.clone(), content: Value::Null };
        if self.read(&part).await?.is_none() {
            bail!("the member has no ClusterRole {}; create it, or name another with --cluster-role", safe(&role));
        }
        Ok(role)
    }

    fn user(&self) -> String {
        member_name(&format!("muster-{}", self.holder))
    }

    fn binding(&self, name: &str, role: &str) -> Part {
        let content = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": self.user()}],
        });
        Part { resource: rbac("ClusterRoleBinding"), name: name.to_owned(), content }
    }

    /// The owner comes first, the ServiceAccount second, and the token last.
    fn parts(&self, role: &str) -> Vec<Part> {
        let (own, user) = (role_name(&self.holder), self.user());
        let mut rules = vec![
            json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": ["kube-system"], "verbs": ["get"]}),
            json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}),
            json!({"apiGroups": [RBAC], "resources": ["clusterroles"], "resourceNames": [own], "verbs": ["delete"]}),
        ];
        rules.extend(self.impersonation.clone());
        let token = json!({
            "type": "kubernetes.io/service-account-token",
            "metadata": {"annotations": {"kubernetes.io/service-account.name": user}},
        });
        vec![
            Part { resource: rbac("ClusterRole"), name: own.clone(), content: json!({"rules": rules}) },
            Part { resource: core("ServiceAccount"), name: user.clone(), content: json!({}) },
            self.binding(&own, &own),
            self.binding(&format!("{own}:rights"), role),
            Part { resource: core("Secret"), name: user, content: token },
        ]
    }

    /// Returns the owner's UID and the token, where they exist by now.
    async fn ensure(&self, parts: &[Part], steps: Steps) -> Result<(Option<String>, Option<String>)> {
        let found = futures::future::try_join_all(parts.iter().map(|part| self.read(part))).await?;
        for (part, live) in parts.iter().zip(&found) {
            if live.as_ref().is_some_and(|live| live["metadata"]["annotations"][JOINED_FOR] != *self.holder) {
                bail!("{} was not made by `muster join`; delete it, or pass --use-credential", part.title());
            }
        }
        let namespace = Part { resource: core("Namespace"), name: NAMESPACE.into(), content: json!({}) };
        if self.read(&namespace).await?.is_none() {
            self.write(&namespace, None, None, steps).await?;
        }
        let mut stored = Vec::new();
        for (part, live) in parts.iter().zip(found) {
            stored.push(self.write(part, live, stored.first(), steps).await?);
        }
        let text = |object: Option<&Value>, field| object?.pointer(field)?.as_str().map(str::to_owned);
        // A deleted account's Secret lingers, and the API server goes on accepting its token for some seconds.
        let issued_to = text(stored.last(), "/metadata/annotations/kubernetes.io~1service-account.uid");
        let is_current = issued_to == text(stored.get(1), "/metadata/uid");
        let token = text(stored.last(), "/data/token").filter(|_| is_current).map(|token| {
            let token = BASE64_STANDARD.decode(token).ok().and_then(|token| String::from_utf8(token).ok());
            token.context("the member issued a token that is not text")
        });
        Ok((text(stored.first(), "/metadata/uid"), token.transpose()?))
    }

    async fn read(&self, part: &Part) -> Result<Option<Value>> {
        find(&self.client, &part.path()).await.map_err(|error| failure("read", part, &error))
    }

    /// Returns the object as it is stored afterwards. In a dry run, that is JSON's null for a new one.
    async fn write(&self, part: &Part, live: Option<Value>, owner: Option<&Value>, steps: Steps) -> Result<Value> {
        let mut wanted = part.content.clone();
        wanted["apiVersion"] = part.resource.api_version().into();
        wanted["kind"] = part.resource.kind.as_str().into();
        wanted["metadata"]["name"] = part.name.as_str().into();
        wanted["metadata"]["annotations"][JOINED_FOR] = self.holder.as_str().into();
        if let Some(owner) = owner.filter(|owner| owner.is_object()) {
            let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
            wanted["metadata"]["ownerReferences"] =
                json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}]);
        }
        let (verb, mut live) = (if live.is_some() { "update" } else { "create" }, live.unwrap_or_default());
        if contains(&live, &wanted) {
            return Ok(live);
        }
        if !steps.dry_run {
            let (path, refused) = (part.path(), |error| failure(verb, part, &error));
            // A binding's role cannot be changed.
            if let Some(uid) = live["metadata"]["uid"].as_str().filter(|_| live["roleRef"] != wanted["roleRef"]) {
                self.client.delete(&path, Preconditions { uid, resource_version: None }).await.map_err(refused)?;
            }
            let reply = self.client.patch(&path, Patch::Apply, wanted.to_string().into()).await;
            live = reply.and_then(|reply| decode(&reply)).map_err(refused)?;
        }
        let role = wanted["roleRef"]["name"].as_str().map(|role| format!(", for the role {}", safe(role)));
        steps.report(verb, part.title() + &role.unwrap_or_default())?;
        Ok(live)
    }
}

/// Whether `live` has every field of `wanted`.
fn contains(live: &Value, wanted: &Value) -> bool {
    match wanted.as_object() {
        Some(fields) => fields.iter().all(|(key, value)| contains(&live[key], value)),
        None => live == wanted,
    }
}

fn failure(verb: &str, part: &Part, error: &RequestError) -> anyhow::Error {
    let remedy = match error.code() {
        Some(403) => "use an administrator's kubeconfig, or pass --use-credential to store this one as it is",
        _ => "run the command again to go on",
    };
    anyhow!("cannot {verb} {}: {error}; {remedy}", part.title())
}
