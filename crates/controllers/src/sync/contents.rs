//! What deleting a Namespace or a CRD in a member would take along.

use muster_api::{GroupKind, ObjectKey};
use muster_plan::{
    copy::is_ours,
    json::{items, text},
    kinds::{adapter, barred},
};
use muster_runtime::{
    client::{Client, RequestError, decode},
    discovery::Discovery,
    resource::ApiResource,
};
use serde_json::Value;

use crate::engine::{flaws::kind_of, kinds::definitions};

const PAGE: usize = 250;
/// More objects of one kind than this, and none of them foreign, is enough to wait on.
const MOST_PAGES: usize = 40;

/// Each names the first such object.
pub enum Contents {
    Nothing,
    /// Copies, or what they own. They are on their own way out.
    Ours(String),
    Foreign(String),
    Unknown(String),
}

pub async fn of(client: &Client, key: &ObjectKey, federation: &str) -> Result<Contents, RequestError> {
    let (kinds, namespace) = if key.kind.is("", "Namespace") {
        let discovery = Discovery::fetch(client).await?;
        if let Some(stale) = discovery.stale().find(|group| !group.contains("metrics.k8s.io/")) {
            return Ok(Contents::Unknown(format!("the server behind {stale} does not answer")));
        }
        let holds = |it: &&ApiResource| {
            it.namespaced && it.allows("list") && it.allows("delete") && !is_transient(&kind_of(it))
        };
        (discovery.resources().map(|it| &**it).filter(holds).cloned().collect(), &*key.name)
    } else if key.kind == kind_of(&definitions()) {
        let Some(body) = client.find(&definitions().object("", &key.name)).await? else { return Ok(Contents::Nothing) };
        let spec = &decode::<Value>(&body)?["spec"];
        let Some(version) = items(&spec["versions"]).iter().find(|version| version["served"] == true) else {
            return Ok(Contents::Unknown("it serves no version".into()));
        };
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        (vec![ApiResource::new(&api_version, text(&spec["names"]["kind"]), text(&spec["names"]["plural"]), false)], "")
    } else {
        return Ok(Contents::Nothing);
    };
    let mut contents = Contents::Nothing;
    for resource in &kinds {
        match of_kind(client, resource, namespace, federation).await? {
            Contents::Nothing => {}
            foreign @ Contents::Foreign(_) => return Ok(foreign),
            other => contents = other,
        }
    }
    Ok(contents)
}

/// Events, Leases and metrics. muster's own kinds are never propagated either, but are someone's work.
fn is_transient(kind: &GroupKind) -> bool {
    barred(kind).is_some() && &*kind.group != muster_api::GROUP
}

async fn of_kind(
    client: &Client,
    resource: &ApiResource,
    namespace: &str,
    federation: &str,
) -> Result<Contents, RequestError> {
    let (mut contents, mut token) = (Contents::Nothing, String::new());
    for _ in 0..MOST_PAGES {
        let query = form_urlencoded::Serializer::new(format!("limit={PAGE}")).append_pair("continue", &token).finish();
        let page: Value = decode(&client.get(&format!("{}?{query}", resource.collection(namespace))).await?)?;
        for object in items(&page["items"]) {
            let name = format!("{} {}", resource.kind, text(&object["metadata"]["name"]));
            let is_owned = !items(&object["metadata"]["ownerReferences"]).is_empty() && !namespace.is_empty();
            if is_ours(object, federation) || is_owned {
                contents = Contents::Ours(name);
            } else if !is_furniture(resource, object) {
                return Ok(Contents::Foreign(name));
            }
        }
        token = text(&page["metadata"]["continue"]).to_owned();
        if token.is_empty() {
            break;
        }
    }
    Ok(contents)
}

/// What every namespace has, or Kubernetes keeps for a Service. A Helm release's record is generated too, but counts.
fn is_furniture(resource: &ApiResource, object: &Value) -> bool {
    resource.kind != "Secret" && (adapter(&kind_of(resource)).generated)(object).is_some()
}
