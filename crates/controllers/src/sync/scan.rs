//! Searches a member, each time that it is connected, for copies of kinds that nothing in the host mentions.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use muster_api::{MemberName, labels};
use muster_client::{
    Client, RequestError, decode,
    discovery::Discovery,
    pages::{METADATA_LIST, Page, with_query},
};
use muster_plan::copy::is_ours;
use muster_runtime::{backoff::Retry, clients::Follower};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::{
    Engine,
    board::Reportable,
    flaws::{can_propagate, kind_of},
};

/// Placing copies comes first, and starts most of the watches that would be searched for.
const DELAY: Duration = Duration::from_secs(2);
/// What the watches of one more kind take across the fleet. The member that calls for them pays.
const KIND_BYTES: usize = 512 << 10;

pub struct Scanner {
    engine: Weak<Engine>,
    scans: Mutex<HashMap<MemberName, AbortOnDropHandle<()>>>,
}

impl Scanner {
    pub fn start(engine: &Arc<Engine>) -> Arc<Self> {
        let scanner = Arc::new(Self { engine: Arc::downgrade(engine), scans: Mutex::default() });
        engine.clients.subscribe(scanner.clone());
        scanner
    }
}

impl Follower for Scanner {
    fn follow(self: Arc<Self>, member: &MemberName, client: Option<&Client>) {
        let Some(engine) = self.engine.upgrade() else { return };
        let mut scans = self.scans.lock();
        scans.remove(member);
        engine.board.ledger.lock().set_scanned(member, false);
        if let Some(client) = client {
            let scan = until_done(engine, member.clone(), client.clone());
            scans.insert(member.clone(), AbortOnDropHandle::new(tokio::spawn(scan)));
        }
    }
}

async fn until_done(engine: Arc<Engine>, member: MemberName, client: Client) {
    let mut retry = Retry::new(DELAY, Duration::from_secs(60));
    loop {
        // Until the host has been read, no kind is watched yet, and the search would fetch every copy.
        while engine.is_listing() {
            sleep(DELAY / 4).await;
        }
        sleep(retry.delay()).await;
        match scan(&engine, &client).await {
            Ok(()) => break,
            Err(reason) => tracing::debug!(%member, "cannot search for strays: {reason}"),
        }
    }
    engine.board.ledger.lock().set_scanned(&member, true);
    engine.board.report(Reportable::Member(member), Duration::ZERO);
}

async fn scan(engine: &Engine, client: &Client) -> Result<(), Arc<str>> {
    let federation = &engine.settings.federation;
    let discovery = Discovery::fetch(client).await.map_err(|error| error.to_string())?;
    let label = format!("{}={federation}", labels::FEDERATION);
    // Version 0 is answered from the server's cache.
    let query = [("resourceVersion", "0"), ("labelSelector", &label)];
    let mut charges = Vec::new();
    for resource in discovery.resources().filter(|resource| can_propagate(resource)) {
        let kind = kind_of(resource);
        if engine.kinds.running(&kind).is_some_and(|kind| kind.watched_copies().is_some()) {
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
            engine.kinds.get(&kind, Some(&resource.api_version())).await?.inspect(|kind| _ = kind.copies());
        }
    }
    Ok(())
}

/// Reads one object at a time, since the list comes whole.
fn holds_ours(list: &[u8], federation: &str) -> bool {
    let objects = serde_json::from_slice::<Page<&RawValue>>(list).map(|list| list.items).unwrap_or_default();
    objects.iter().any(|object| decode(object.get().as_bytes()).is_ok_and(|object| is_ours(&object, federation)))
}
