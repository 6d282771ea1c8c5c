//! `muster hub reencrypt`. An API server answers an empty patch by storing the object again if it was stored with any
//! but the first key, and writes nothing otherwise. So this can run at every start of the hub.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use muster_client::{Oversight, Patch, pages::Pages, resource::ApiResource};
use muster_plan::json::text;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use super::{in_use::KeysInUse, keys::ENCRYPTED};
use crate::{
    host::{Host, HostFlags, PAGE},
    output::{count, note, safe},
};

/// Few, since muster is reading the hub again at the same time.
const AT_ONCE: usize = 4;
const READY_POLL: Duration = Duration::from_millis(250);

pub async fn run(host_flags: &HostFlags, in_use: &KeysInUse) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let work = async {
        reencrypt(host_flags, in_use).await?;
        // A pod would restart a container that ends.
        std::future::pending().await
    };
    tokio::select! {
        failed = work => failed,
        _ = terminate.recv() => Ok(()),
    }
}

async fn reencrypt(host_flags: &HostFlags, in_use: &KeysInUse) -> Result<()> {
    let hub = host_flags.connect_under(Oversight::default(), |_| true).await?;
    // Until it is ready, it may not serve muster's kinds.
    while hub.client.get("/readyz").await.is_err() {
        tokio::time::sleep(READY_POLL).await;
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
    Ok(())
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
