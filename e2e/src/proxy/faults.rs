use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{reply::Author, request::Request};
use crate::wait::{DEADLINE, poll};

#[derive(Clone)]
pub(super) enum Effect {
    Answer(u16),
    Delay(Duration),
    Hold,
    HoldAnswer,
    ReplaceAnswer(u16),
    Reply(Author),
    /// Acts on each event of a watch, and not on its request.
    Stall,
}

/// Of the rules that match a request, the oldest applies.
pub(super) struct Rule {
    pub matching: Box<dyn Fn(&Request) -> bool + Send>,
    pub effect: Effect,
    pub fault: Fault,
}

#[derive(Default)]
struct Progress {
    lifted: bool,
    hits: usize,
    holding: usize,
}

/// A fault in a proxy. It lasts until it is lifted, whether or not this value is kept.
#[derive(Clone, Default)]
pub struct Fault(Arc<watch::Sender<Progress>>);

impl Fault {
    /// Ends the fault, and lets go of whatever it holds.
    pub fn lift(&self) {
        self.0.send_modify(|progress| progress.lifted = true);
    }

    /// How many requests it has met.
    pub fn hits(&self) -> usize {
        self.0.borrow().hits
    }

    /// How many requests it is keeping back now. One whose client has gone no longer counts.
    pub fn holding(&self) -> usize {
        self.0.borrow().holding
    }

    /// Waits until it has met this many requests.
    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        if let Err(hits) = poll(DEADLINE, || self.hits(), |hits| *hits >= count) {
            panic!("the fault met {hits} requests in {DEADLINE:?}, not {count}");
        }
    }

    pub(super) fn is_lifted(&self) -> bool {
        self.0.borrow().lifted
    }

    pub(super) fn hit(&self) {
        self.0.send_modify(|progress| progress.hits += 1);
    }

    /// Counts a hit, and counts it as held until the value is dropped.
    pub(super) fn grip(&self) -> Held {
        self.0.send_modify(|progress| (progress.hits, progress.holding) = (progress.hits + 1, progress.holding + 1));
        Held(self.clone())
    }

    /// Counts a hit, and waits until the fault is lifted.
    pub(super) async fn hold(&self) {
        let _held = self.grip();
        let _ = self.0.subscribe().wait_for(|progress| progress.lifted).await;
    }
}

pub(super) struct Held(Fault);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.0.send_modify(|progress| progress.holding -= 1);
    }
}
