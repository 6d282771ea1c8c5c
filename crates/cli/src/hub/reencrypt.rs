//! `muster hub reencrypt`. An API server answers an empty patch by storing the object again if it was stored with any
//! but the first key, and writes nothing otherwise. So this can run at every start of the hub.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use muster_client::{Oversight, Patch, decode, pages::Pages, resource::ApiResource};
use muster_plan::json::text;
use serde_json::{Value, json};

use super::{in_use::KeysInUse, keys::ENCRYPTED};
use crate::{
    host::{Host, HostFlags, PAGE},
    output::{count, note, safe},
};

/// Few, since muster is reading the hub again at the same time.
const AT_ONCE: usize = 4;
const OTHERS_POLL: Duration = Duration::from_secs(2);
const READY_POLL: Duration = Duration::from_millis(250);

/// The ConfigMap in the hub's kube-system in which each pod says which key its API server writes with.
const WRITERS: &str = "muster-hub-keys";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    in_use: KeysInUse,
    /// In a hub of several pods: this one's name
    #[arg(long, value_name = "NAME", requires = "pods")]
    pod: Option<String>,
    /// And how many there are
    #[arg(long, value_name = "N")]
    pods: Option<usize>,
}

pub async fn run(host_flags: &HostFlags, Args { in_use, pod, pods }: &Args) -> Result<()> {
    let hub = host_flags.connect_under(Oversight::default(), |_| true).await?;
    // Until it is ready, it may not serve muster's kinds.
    while hub.client.get("/readyz").await.is_err() {
        tokio::time::sleep(READY_POLL).await;
    }
    if let Some((pod, pods)) = pod.as_deref().zip(*pods) {
        await_others(&hub, pod, pods, in_use.present.as_deref().unwrap_or_default()).await;
    }
    let mut total = 0;
    for (group, plural) in ENCRYPTED {
        let api_version = if group.is_empty() { "v1" } else { muster_api::API_VERSION };
        total += rewrite(&hub, &ApiResource::new(api_version, "", plural, true)).await?;
    }
    let mut needed = in_use.read()?;
    needed.retain(|name, _| Some(name) == in_use.present.as_ref());
    in_use.write(&needed)?;
    let state = in_use.present.as_ref().map_or("unencrypted".into(), |key| format!("encrypted with {key}"));
    note(format_args!("All Secret data is stored {state} ({}).", count(total, "object", "objects")));
    // A pod would restart a container that ends.
    std::future::pending().await
}

/// Until every API server writes with the same key, another may yet store something with the old one.
async fn await_others(hub: &Host, pod: &str, pods: usize, key: &str) {
    let path = format!("{}?fieldManager={pod}", ApiResource::of::<ConfigMap>().object("kube-system", WRITERS));
    let own = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": WRITERS}, "data": {pod: key}});
    loop {
        let all =
            hub.client.patch(&path, Patch::Apply, own.to_string().into()).await.and_then(|it| decode::<ConfigMap>(&it));
        if all.is_ok_and(|all| all.data.iter().flatten().filter(|(_, theirs)| *theirs == key).count() == pods) {
            return;
        }
        tokio::time::sleep(OTHERS_POLL).await;
    }
}

/// Returns how many objects of the kind there are.
async fn rewrite(hub: &Host, resource: &ApiResource) -> Result<usize> {
    let (collection, mut paths) = (resource.collection(""), Vec::new());
    let mut pages = Pages::new(&hub.client, &collection, PAGE).metadata_only(true);
    loop {
        let page: Vec<Value> = match pages.next().await {
            Ok(Some(page)) => page,
            Ok(None) => break,
            // muster has not installed its CRDs yet.
            Err(error) if error.code() == Some(404) => break,
            Err(error) => return Err(hub.failure(&format!("list {}", resource.plural), &error)),
        };
        let metadata = page.iter().map(|object| &object["metadata"]);
        paths.extend(metadata.map(|it| resource.object(text(&it["namespace"]), text(&it["name"]))));
    }
    let touch = async |path: &String| match hub.client.patch(path, Patch::Merge, "{}".into()).await {
        Err(error) if !error.is_absent(path) => Err(hub.failure(&format!("store {} again", safe(path)), &error)),
        _ => Ok(()),
    };
    stream::iter(&paths).map(touch).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    Ok(paths.len())
}
