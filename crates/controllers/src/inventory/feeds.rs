//! One kind's feeds: a list and a watch in each member, started and ended as members come and go.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use muster_api::MemberName;
use muster_client::Client;
use muster_inventory::{Change, Feed, FeedState};
use muster_runtime::{informer::follow, registry::Failure};
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
};

use super::{
    kinds::MirroredKind,
    mirror::{ListPermits, Mirror},
    queue::Queue,
};

/// A member that can be read. A new client, or a new membership, makes a new one.
pub struct MemberFeeds {
    pub client: Client,
    pub turns: ListPermits,
}

pub type ReadableMembers = BTreeMap<MemberName, Arc<MemberFeeds>>;

pub async fn run(
    kind: MirroredKind,
    queue: Queue,
    mut origins: watch::Receiver<ReadableMembers>,
) -> Result<(), Failure> {
    let feed = |member: &MemberName| Arc::new(Feed { member: member.clone(), kind: kind.id() });
    let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<MemberName, (Arc<MemberFeeds>, AbortHandle)>::new());
    loop {
        let wanted = origins.borrow_and_update().clone();
        let is_outdated = |member: &MemberName, (origin, _): &mut (Arc<MemberFeeds>, AbortHandle)| {
            !wanted.get(member).is_some_and(|wanted| Arc::ptr_eq(wanted, origin))
        };
        for (member, (_, task)) in running.extract_if(.., is_outdated).collect::<Vec<_>>() {
            task.abort();
            // Its last change must be in the queue before the state that follows it.
            match tasks.join_next().await {
                Some(Err(ended)) if ended.is_cancelled() => {}
                _ => return Err(ended_early()),
            }
            queue.push(Change::State(feed(&member), FeedState::Waiting)).await;
        }
        for (member, origin) in wanted {
            if let Entry::Vacant(place) = running.entry(member.clone()) {
                queue.push(Change::State(feed(&member), FeedState::Listing)).await;
                let sink = Mirror::new(feed(&member), queue.clone(), origin.turns.clone());
                let task = tasks.spawn(follow(origin.client.clone(), kind.source(), Arc::new(sink)));
                place.insert((origin, task));
            }
        }
        tokio::select! {
            // The sender goes only with the controller, which ends this too.
            Ok(()) = origins.changed() => {}
            Some(_) = tasks.join_next() => return Err(ended_early()),
            else => std::future::pending().await,
        }
    }
}

fn ended_early() -> Failure {
    Failure::Restart("a member's watch ended".into())
}
