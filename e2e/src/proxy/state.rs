//! What a proxy's handle and its connections share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use super::{
    faults::{Effect, Fault, Rule},
    journal::Journal,
    request::Request,
    upstream::Upstream,
};
use crate::tls::Authority;

pub(super) struct Shared {
    pub link: watch::Sender<Link>,
    /// Each open watch listens here for its end, and for the code of an error to end with.
    pub endings: broadcast::Sender<Option<u16>>,
    pub state: Mutex<State>,
    pub role: Role,
}

pub(super) enum Role {
    /// Starts the audit id of every forwarded request with this, which ties a write to the proxy whoever made it.
    Stamp(String),
    /// Stands before a given cluster.
    Front(Arc<Journal>),
}

/// What connections watch.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    pub hung: bool,
    /// A connection lives until this changes.
    pub generation: u64,
}

pub(super) struct State {
    pub upstream: Upstream,
    pub server_authority: Authority,
    pub client_authority: Authority,
    pub http2: bool,
    /// Tokens to forward in place of a presented token or client certificate.
    pub substitutes: HashMap<Vec<u8>, String>,
    pub rules: Vec<Rule>,
    pub requests: Vec<Request>,
    /// The audit ids of the writes that were forwarded since they were last asked for.
    pub forwarded_writes: Vec<String>,
    pub connections: usize,
}

impl State {
    /// The oldest rule in force that matches the request, among those with a wanted effect.
    pub fn rule(&self, request: &Request, wanted: impl Fn(&Effect) -> bool) -> Option<(Effect, Fault)> {
        let applies = |rule: &&Rule| wanted(&rule.effect) && !rule.fault.is_lifted() && (rule.matching)(request);
        self.rules.iter().find(applies).map(|rule| (rule.effect.clone(), rule.fault.clone()))
    }
}
