//! What deleting a Namespace or a CRD in a member would take along.

use muster_api::{GroupKind, ObjectKey};
use muster_client::{Client, RequestError, decode, discovery::Discovery, pages::Pages, resource::ApiResource};
use muster_plan::{
    json::{items, text},
    kinds::kind_rules,
};
use serde_json::Value;

const PAGE: usize = 250;
/// More objects of one kind than this, and none of them foreign, is enough to wait on.
const MOST_PAGES: usize = 40;

/// Says whether an object is a copy of this host's.
type Owns<'a> = &'a (dyn Fn(&GroupKind, &Value) -> bool + Sync);

/// Each names the first such object.
pub enum Contents {
    Nothing,
    /// Copies, or what they own. They are on their own way out.
    Managed(String),
    Foreign(String),
    Unknown(String),
}

pub async fn contents_of(client: &Client, key: &ObjectKey, owns: Owns<'_>) -> Result<Contents, RequestError> {
    let mut outside = Vec::new();
    let (kinds, namespace) = if key.kind.is("", "Namespace") {
        let discovery = Discovery::fetch(client).await?;
        if let Some(stale) = discovery.stale().find(|group| !group.contains("metrics.k8s.io/")) {
            return Ok(Contents::Unknown(format!("the server behind {stale} does not answer")));
        }
        outside.extend(discovery.resources().filter(|it| !it.namespaced).map(|it| it.kind.clone()));
        let holds = |it: &&ApiResource| it.namespaced && it.allows("list") && it.allows("delete") && !is_transient(it);
        (discovery.resources().map(|it| &**it).filter(holds).cloned().collect(), &*key.name)
    } else if key.kind.is("apiextensions.k8s.io", "CustomResourceDefinition") {
        let Some(body) = client.find(&ApiResource::definitions().object("", &key.name)).await? else {
            return Ok(Contents::Nothing);
        };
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
        match of_kind(client, resource, namespace, owns, &outside).await? {
            Contents::Nothing => {}
            foreign @ Contents::Foreign(_) => return Ok(foreign),
            other => contents = other,
        }
    }
    Ok(contents)
}

fn is_transient(ApiResource { group, kind, .. }: &ApiResource) -> bool {
    matches!((&**group, &**kind), ("" | "events.k8s.io", "Event") | ("metrics.k8s.io", _))
}

/// `outside` are the cluster-scoped kinds.
async fn of_kind(
    client: &Client,
    resource: &ApiResource,
    namespace: &str,
    owns: Owns<'_>,
    outside: &[String],
) -> Result<Contents, RequestError> {
    let (kind, collection) = (GroupKind::new(&resource.group, &resource.kind), resource.collection(namespace));
    let (mut contents, mut pages) = (Contents::Nothing, Pages::new(client, &collection, PAGE).at_most(MOST_PAGES));
    loop {
        let objects: Vec<Value> = match pages.next().await {
            Ok(Some(objects)) => objects,
            Ok(None) => return Ok(contents),
            // What was not read may be anybody's.
            Err(RequestError::Decode(why)) if matches!(contents, Contents::Nothing) => {
                return Ok(Contents::Unknown(format!("its {} cannot be read: {why}", resource.plural)));
            }
            Err(RequestError::Decode(_)) => return Ok(contents),
            Err(error) => return Err(error),
        };
        for object in &objects {
            let name = format!("{} {}", resource.kind, text(&object["metadata"]["name"]));
            // An owner in the namespace is judged in its own turn.
            let owners = items(&object["metadata"]["ownerReferences"]);
            let is_inside = |owner: &Value| !namespace.is_empty() && outside.iter().all(|kind| owner["kind"] != **kind);
            let is_owned = !owners.is_empty() && owners.iter().all(is_inside);
            if owns(&kind, object) || is_owned {
                contents = Contents::Managed(name);
            } else if !is_generated(&kind, object) {
                return Ok(Contents::Foreign(name));
            }
        }
    }
}

/// What every namespace has, or Kubernetes keeps for a Service. A Helm release's record is generated too, but counts.
fn is_generated(kind: &GroupKind, object: &Value) -> bool {
    &*kind.kind != "Secret"
        && !text(&object["metadata"]["name"]).starts_with("sh.helm.release.")
        && (kind_rules(kind).generated)(object).is_some()
}
