//! What `explain` says of the DNS records and the exports that an object is behind.

use futures::{StreamExt, stream};
use muster_api::{Conditions, MemberName, ObjectKey, Time, labels};
use muster_client::{
    Client, decode,
    pages::{Page, with_query},
    resource::ApiResource,
};
use muster_plan::{
    dns::{self, Published},
    json::{items, text},
    services,
};
use serde::Deserialize;
use serde_json::Value;

const AT_ONCE: usize = 16;
/// Of a text that a member supplies.
const LONGEST: usize = 300;

/// Where neither controller runs, there is nothing to find. So what cannot be read is left out.
pub async fn traffic(host: &Client, members: Vec<(MemberName, Client)>, key: &ObjectKey) -> Vec<String> {
    if key.namespace.is_empty() {
        return Vec::new();
    }
    let records = ApiResource::new(dns::API_VERSION, "DNSEndpoint", "dnsendpoints", true).collection(&key.namespace);
    let listed = host.get(&with_query(&records, [("labelSelector", labels::DNS)])).await;
    let all = listed.and_then(|body| decode::<Page<Value>>(&body)).map(|page| page.items).unwrap_or_default();
    let own = all
        .iter()
        .filter_map(Published::read)
        .filter(|it| it.route.key() == *key || it.objects_behind().any(|it| it == *key));
    let mut lines = Vec::from_iter(own.flat_map(|it| it.describe(Time::now())));
    if key.kind.is("", "Service") || key.kind.is("multicluster.x-k8s.io", "ServiceExport") {
        let asked = stream::iter(members).map(|(name, client)| exchange(name, client, key));
        lines.extend(asked.buffered(AT_ONCE).concat().await);
    }
    lines
}

/// What the member exports and imports under the Service's name.
async fn exchange(member: MemberName, client: Client, key: &ObjectKey) -> Vec<String> {
    let read = async |plural: &str| {
        let path = ApiResource::new(services::API_VERSION, "", plural, true).object(&key.namespace, &key.name);
        decode::<Value>(&client.get(&path).await.ok()?).ok()
    };
    let (export, import) = tokio::join!(read("serviceexports"), read("serviceimports"));
    let troubles = |object: &Value| {
        let conditions = Conditions::deserialize(&object["status"]["conditions"]).unwrap_or_default();
        let mut bad = Vec::from_iter(conditions.0.into_iter().filter(|it| it.holds() == (it.kind == "Conflict")));
        bad.dedup_by(|a, b| a.message == b.message);
        String::from_iter(bad.iter().map(|it| format!("; {}: {}", it.reason, it.message)))
    };
    let list = |all: &Value, field: &str| {
        Vec::from_iter(items(all).iter().map(|it| text(it.get(field).unwrap_or(it)))).join(", ")
    };
    let exported = export.map(|it| match it["status"].is_null() {
        true => format!("{member} has a ServiceExport that nothing has answered; is the services controller on?"),
        false => format!("{member} has a ServiceExport{}", troubles(&it)),
    });
    let imported = import.map(|it| {
        let at = if it["spec"]["type"] == "Headless" {
            "headless".into()
        } else {
            format!("at {}", list(&it["spec"]["ips"], ""))
        };
        format!("{member} imports it {at}, from {}{}", list(&it["status"]["clusters"], "cluster"), troubles(&it))
    });
    exported.into_iter().chain(imported).map(|line| line[..line.floor_char_boundary(LONGEST)].to_owned()).collect()
}
