//! The `services` controller: the Multi-Cluster Services API. It copies endpoints from member to member, and writes
//! none to the host.
//!
//! ```text
//! members' watches ─► News ─► each member's lane ─► plan::services::next ─► writes
//! ```

mod caches;
mod importer;
mod ranges;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use muster_api::MemberName;
use muster_client::Client;
use muster_index::Change;
use muster_runtime::{
    clients::Follower,
    deliverer::{Deliverer, Priority, run_workers},
    informer::Name,
    lane::{Lane, Ticket},
    registry::{Failure, Registration},
    subscribers::Subscriber,
};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use self::{
    caches::{Caches, News},
    importer::Importer,
    ranges::Ranges,
};
use crate::{context::Context, host_writes::write_backoff};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "services",
    about: "Imports each exported Service into the other members: the Multi-Cluster Services API",
    // Each member has a lane instead.
    workers: 1,
    on_by_default: false,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

/// Lets the changes of members and nodes gather, since each concerns every Service.
const REST: Duration = Duration::from_millis(500);

type ServiceLane = Lane<Name, ()>;

struct Dispatcher {
    importer: Arc<Importer>,
    /// Each with the task that drives it.
    lanes: Mutex<HashMap<MemberName, (ServiceLane, AbortOnDropHandle<()>)>>,
}

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let (watches, queue) = (context.start_watches(), Deliverer::fair(News::flow));
    let (caches, mut edits) = (Caches::start(&context.members.clients, &queue), context.members.registry.edits());
    let (ranges, backoff) = (Ranges::default(), write_backoff());
    let importer = Arc::new(Importer {
        context: context.clone(),
        watches: watches.clone(),
        caches,
        ranges,
        backoff,
        queue: queue.clone(),
    });
    let dispatcher = Arc::new(Dispatcher { importer: importer.clone(), lanes: Mutex::default() });
    context.members.clients.subscribe(dispatcher.clone());
    watches.changes.subscribe(dispatcher.clone());
    let members = async {
        while edits.changed().await.is_ok() {
            queue.deliver(News::Fleet, Priority::Resync);
            sleep(REST).await;
        }
    };
    let work = move |news, priority| {
        dispatcher.dispatch(news, priority);
        std::future::ready(())
    };
    tokio::select! {
        outcome = run_workers(queue.clone(), workers, stop, work) => outcome,
        _ = async { tokio::join!(members, importer.backoff.run_collector(), importer.ranges.report(&context.members)) } => Ok(()),
    }
}

impl Dispatcher {
    fn dispatch(&self, news: News, priority: Priority) {
        let Importer { caches, ranges, context, .. } = &*self.importer;
        match news {
            News::Export(name) => self.submit(None, &name, priority),
            News::Backend(member, name) if caches.exports.get(&member, &name).present().is_some() => {
                self.submit(None, &name, priority)
            }
            News::Backend(..) => {}
            News::Import(member, name) => self.submit(Some(&member), &name, priority),
            News::Namespace(namespace) => {
                caches.names(Some(&namespace)).iter().for_each(|name| self.submit(None, name, priority))
            }
            News::Fleet => {
                ranges.update(&context.members.registry, caches);
                caches.names(None).iter().for_each(|name| self.submit(None, name, priority));
            }
        }
    }

    /// To one member's lane, or to all.
    fn submit(&self, only: Option<&MemberName>, name: &Name, priority: Priority) {
        let lanes = self.lanes.lock();
        let chosen = lanes.iter().filter(|(member, _)| only.is_none_or(|only| only == *member));
        chosen.for_each(|(_, (lane, _))| lane.submit(name.clone(), (), priority, Ticket::default()));
    }
}

impl Follower for Dispatcher {
    fn follow(self: Arc<Self>, member: &MemberName, client: Option<&Client>) {
        let mut lanes = self.lanes.lock();
        lanes.remove(member);
        if client.is_some() {
            let lane = Lane::new(self.importer.context.settings.lanes, |name: &Name| &name.namespace);
            let task = tokio::spawn(drive(self.importer.clone(), member.clone(), lane.clone()));
            lanes.insert(member.clone(), (lane, AbortOnDropHandle::new(task)));
        }
        self.importer.queue.deliver_after(News::Fleet, REST, Priority::Resync);
    }
}

async fn drive(importer: Arc<Importer>, member: MemberName, lane: ServiceLane) {
    let mut jobs = JoinSet::new();
    let importing = async {
        loop {
            tokio::select! {
                (turn, ()) = lane.next() => drop(jobs.spawn(importer.clone().import(member.clone(), turn))),
                Some(_) = jobs.join_next() => {}
            }
        }
    };
    tokio::join!(importing, importer.install_crds(&member));
}

impl Subscriber<Change> for Dispatcher {
    fn notify(&self, change: &Change) {
        match change {
            Change::Namespace(name) => self.importer.queue.deliver(News::Namespace(name.clone()), Priority::New),
            Change::HostListed { .. } | Change::Identity => self.importer.queue.deliver(News::Fleet, Priority::Resync),
            _ => {}
        }
    }
}
