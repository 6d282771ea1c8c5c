//! Searches a member, each time that it is connected, for copies of kinds that nothing in the host mentions.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{MemberName, labels};
use muster_client::{
    Client, RequestError, decode,
    discovery::Discovery,
    pages::{METADATA_LIST, Page, with_query},
};
use muster_index::{WatchManager, kind_of, validation::can_propagate};
use muster_plan::copy::is_ours;
use muster_runtime::{backoff::delays, clients::Follower};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::{context::Context, reports::Reports};

/// Placing copies comes first, and starts most of the watches that would be searched for.
const DELAY: Duration = Duration::from_millis(1200);
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// What the watches of one more kind take across the fleet. The member that calls for them pays.
const KIND_BYTES: usize = 512 << 10;

pub struct Scanner {
    watches: Arc<WatchManager>,
    reports: Arc<Reports>,
    scans: Mutex<HashMap<MemberName, AbortOnDropHandle<()>>>,
}

impl Scanner {
    pub fn start(context: &Context, watches: &Arc<WatchManager>) -> Arc<Self> {
        let scanner =
            Arc::new(Self { watches: watches.clone(), reports: context.reports.clone(), scans: Mutex::default() });
        context.members.clients.subscribe(scanner.clone());
        scanner
    }
}

impl Follower for Scanner {
    fn follow(self: Arc<Self>, member: &MemberName, client: Option<&Client>) {
        let mut scans = self.scans.lock();
        scans.remove(member);
        self.reports.set_scanned(member, false);
        if let Some(client) = client {
            let scan = until_done(self.watches.clone(), self.reports.clone(), member.clone(), client.clone());
            scans.insert(member.clone(), AbortOnDropHandle::new(tokio::spawn(Box::pin(scan))));
        }
    }
}

async fn until_done(watches: Arc<WatchManager>, reports: Arc<Reports>, member: MemberName, client: Client) {
    for delay in delays(DELAY, LONGEST_DELAY) {
        // Until the host has been read, no kind is watched yet, and the search would fetch every copy.
        while watches.index().is_listing_host() || watches.index().is_listing_templates() {
            sleep(DELAY / 4).await;
        }
        sleep(delay).await;
        match scan(&watches, &client).await {
            Ok(()) => return reports.set_scanned(&member, true),
            Err(reason) => tracing::debug!(%member, "cannot search for strays: {reason}"),
        }
    }
}

async fn scan(watches: &WatchManager, client: &Client) -> Result<(), Arc<str>> {
    let federation = &watches.index().settings.federation;
    let discovery = Discovery::fetch(client).await.map_err(|error| error.to_string())?;
    let label = format!("{}={federation}", labels::FEDERATION);
    // Version 0 is answered from the server's cache.
    let query = [("resourceVersion", "0"), ("labelSelector", &label)];
    let mut charges = Vec::new();
    for resource in discovery.resources().filter(|resource| can_propagate(resource)) {
        let kind = kind_of(resource);
        if watches.index().kind(&kind).is_some_and(|kind| kind.copies_since().is_some()) {
            continue;
        }
        let has_copies = match client.get_as(&with_query(&resource.collection(""), query), METADATA_LIST).await {
            Ok(body) => holds_ours(&body, federation),
            // A watch reads it in pages.
            Err(RequestError::TooLarge { .. }) => true,
            // A narrow role has no copies of what it cannot read, and one broken API must not hide the others' strays.
            Err(error) if error.code().is_some_and(|code| code != 429) => continue,
            Err(error) => return Err(error.to_string().into()),
        };
        if has_copies {
            charges.push(client.budget().charge(KIND_BYTES));
            client.budget().check().map_err(|error| error.to_string())?;
            watches.start_copies(kind, &resource.api_version()).await?;
        }
    }
    Ok(())
}

/// Reads one object at a time, since the list comes whole.
fn holds_ours(list: &[u8], federation: &str) -> bool {
    let objects = serde_json::from_slice::<Page<&RawValue>>(list).map(|list| list.items).unwrap_or_default();
    objects.iter().any(|object| decode(object.get().as_bytes()).is_ok_and(|object| is_ours(&object, federation)))
}
