//! The `inventory` controller, which mirrors every member's objects into an SQLite file.
//!
//! ```text
//! a list and a watch for each kind in each member ── Mirror ── Queue (bounded) ── one thread ── the file
//! ```

mod kinds;
mod mirror;
mod queue;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use futures::FutureExt;
use muster_api::MemberName;
use muster_inventory::{Change, Feed, FeedState};
use muster_runtime::{
    client::Client,
    fleet::Follower,
    informer::follow,
    registry::{Failure, Registration},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

pub use self::kinds::{MOST_KINDS, MirroredKind};
use self::{
    mirror::{Mirror, Turns},
    queue::Queue,
};
use crate::Context;

pub const NAME: &str = "inventory";

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: NAME,
    about: "Mirrors the members' objects into --inventory-db, for `muster get` and `muster query`",
    // The members that may be listing at once, each of which holds a page in memory.
    workers: 4,
    on_by_default: false,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

#[derive(Clone, Debug)]
pub struct InventorySettings {
    pub path: PathBuf,
    /// Beside the default ones.
    pub kinds: Vec<MirroredKind>,
}

/// Each member's newest client, until the controller has taken it. `None` for one that lost its client.
#[derive(Default)]
struct News {
    clients: Mutex<BTreeMap<MemberName, Option<Client>>>,
    arrived: Notify,
}

impl Follower for News {
    fn follow(self: Arc<Self>, member: &MemberName, client: Option<&Client>) {
        self.clients.lock().insert(member.clone(), client.cloned());
        self.arrived.notify_one();
    }
}

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let settings = context.settings.inventory.as_ref().ok_or(Failure::Fatal("it needs --inventory-db".into()))?;
    let (queue, mut writer) = Queue::start(settings.path.clone());
    let mirroring = stop.run_until_cancelled(mirror(&context, kinds::with_defaults(&settings.kinds), queue, workers));
    // The writer ends by itself once every handle on the queue has been dropped.
    let ended = tokio::select! {
        ended = &mut writer => ended,
        _ = mirroring => writer.await,
    };
    ended.unwrap_or_else(|_| Err(Failure::Restart("its writer panicked".into())))
}

async fn mirror(context: &Context, kinds: Vec<MirroredKind>, queue: Queue, workers: usize) {
    let (mut edits, news) = (context.roster.edits(), Arc::<News>::default());
    context.fleet.subscribe(news.clone());
    let fleet_turns = Arc::new(Semaphore::new(workers));
    let (mut clients, mut running) = (HashMap::new(), HashMap::<MemberName, JoinSet<()>>::new());
    let mut enrolled: Option<Vec<MemberName>> = None;
    loop {
        let feed =
            |member: &MemberName, kind: &MirroredKind| Arc::new(Feed { member: member.clone(), kind: kind.id() });
        let changed = std::mem::take(&mut *news.clients.lock());
        for (member, client) in changed {
            if let Some(mut tasks) = running.remove(&member) {
                tasks.shutdown().await;
                for kind in &kinds {
                    queue.push(Change::State(feed(&member, kind), FeedState::Waiting)).await;
                }
            }
            clients.remove(&member);
            clients.extend(client.map(|client| (member, client)));
        }
        // While the host cannot be read nobody has left, and the rows stay.
        if let Some(members) = context.roster.members() {
            let members: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
            if enrolled.as_ref() != Some(&members) {
                for (_, mut tasks) in running.extract_if(|member, _| !members.contains(member)).collect::<Vec<_>>() {
                    tasks.shutdown().await;
                }
                let kinds = kinds.iter().map(MirroredKind::id).collect();
                queue.push(Change::Roster { members: members.clone(), kinds }).await;
                enrolled = Some(members);
            }
        }
        for member in enrolled.iter().flatten() {
            let Some(client) = clients.get(member).filter(|_| !running.contains_key(member)) else { continue };
            let (turns, mut tasks) = (Turns::new(fleet_turns.clone()), JoinSet::new());
            for kind in &kinds {
                queue.push(Change::State(feed(member, kind), FeedState::Listing)).await;
                let sink = Mirror::new(feed(member, kind), queue.clone(), turns.clone());
                tasks.spawn(follow(client.clone(), kind.source(), Arc::new(sink)));
            }
            running.insert(member.clone(), tasks);
        }
        tokio::select! {
            () = news.arrived.notified() => {}
            _ = edits.changed() => {}
        }
    }
}
