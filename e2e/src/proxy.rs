//! A TLS proxy in front of a real API server, through which one test breaks its own view of a shared cluster.

mod faults;
mod forward;
mod journal;
mod reply;
mod request;
mod response;
mod server;
mod state;
mod upstream;
mod watches;

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_sandbox::{Access, Credential, Port};
use parking_lot::Mutex;
use tokio::{
    sync::{broadcast, watch},
    task::JoinHandle,
};

pub(crate) use self::journal::Journal;
pub use self::{
    faults::Fault,
    reply::Reply,
    request::{Request, Verb},
};
use self::{
    faults::{Effect, Rule},
    state::{Role, Shared, State},
    upstream::Upstream,
};
use crate::{
    executor::{block_on, must},
    tls::{self, Authority},
};

/// The way from muster to one cluster. It speaks HTTP/2 and HTTP/1.1, and passes bearer tokens through.
pub struct Proxy {
    shared: Arc<Shared>,
    listener: Mutex<Listener>,
}

struct Listener {
    /// The current one last. Old ones stay reserved, so that no other server answers there.
    ports: Vec<Port>,
    /// Absent while the proxy is cut.
    task: Option<JoinHandle<()>>,
}

impl Proxy {
    pub(crate) fn start(upstream: &Access, stamp: String) -> Self {
        Self::new(Upstream::new(upstream), Role::Stamp(stamp))
    }

    pub(crate) fn front(upstream: &Access, journal: Journal) -> Self {
        Self::new(Upstream::given(upstream), Role::Front(Arc::new(journal)))
    }

    fn new(upstream: Upstream, role: Role) -> Self {
        let state = Mutex::new(State {
            upstream,
            server_authority: Authority::generate(),
            client_authority: Authority::generate(),
            http2: true,
            substitutes: HashMap::new(),
            rules: Vec::new(),
            requests: Vec::new(),
            forwarded_writes: Vec::new(),
            connections: 0,
        });
        let shared =
            Arc::new(Shared { link: watch::Sender::default(), endings: broadcast::Sender::new(16), state, role });
        let proxy = Self { shared, listener: Mutex::new(Listener { ports: vec![must(Port::reserve())], task: None }) };
        proxy.listen();
        proxy
    }

    /// Resets every connection and refuses new ones, until [`Proxy::restore`].
    pub fn cut(&self) {
        if let Some(task) = self.listener.lock().task.take() {
            task.abort();
            let _ = block_on(task);
        }
        self.reset();
    }

    /// Accepts connections and answers nothing on any of them, not even pings, until [`Proxy::restore`].
    pub fn hang(&self) {
        self.shared.link.send_modify(|link| link.hung = true);
    }

    /// Resets every connection once, which ends all watches.
    pub fn reset(&self) {
        self.shared.link.send_modify(|link| link.generation += 1);
    }

    /// Ends a cut or a hang, and lifts every fault.
    pub fn restore(&self) {
        self.shared.state.lock().rules.drain(..).for_each(|rule| rule.fault.lift());
        self.reconnect();
    }

    /// Ends a cut or a hang, and leaves the other faults.
    pub fn reconnect(&self) {
        self.shared.link.send_modify(|link| link.hung = false);
        self.listen();
    }

    /// Answers matching requests with a `Status` of this code, and does not forward them.
    pub fn answer(&self, code: u16, matching: impl Fn(&Request) -> bool + Send + 'static) -> Fault {
        self.add(Effect::Answer(code), matching)
    }

    /// Forwards matching requests late.
    pub fn delay(&self, by: Duration, matching: impl Fn(&Request) -> bool + Send + 'static) -> Fault {
        self.add(Effect::Delay(by), matching)
    }

    /// Forwards matching requests only once the fault is lifted, and never if their client has gone by then.
    pub fn hold(&self, matching: impl Fn(&Request) -> bool + Send + 'static) -> Fault {
        self.add(Effect::Hold, matching)
    }

    /// Forwards matching requests, so that they take effect, and keeps the answers back until the fault is lifted.
    pub fn hold_answers(&self, matching: impl Fn(&Request) -> bool + Send + 'static) -> Fault {
        self.add(Effect::HoldAnswer, matching)
    }

    /// Forwards matching requests, so that they take effect, and answers with this code whatever the server said.
    pub fn replace_answers(&self, code: u16, matching: impl Fn(&Request) -> bool + Send + 'static) -> Fault {
        self.add(Effect::ReplaceAnswer(code), matching)
    }

    /// Answers matching requests with what `author` makes up. [`Fault::holding`] counts the bodies still being read.
    pub fn reply(
        &self,
        matching: impl Fn(&Request) -> bool + Send + 'static,
        author: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Fault {
        self.add(Effect::Reply(Arc::new(author)), matching)
    }

    /// Keeps back the events of matching watches, open ones too, until the fault is lifted.
    pub fn stall_watches(&self, matching: impl Fn(&Request) -> bool + Send + 'static) -> Fault {
        self.add(Effect::Stall, matching)
    }

    /// Ends every open watch, with an error event if a code is given, and says how many there were.
    pub fn end_watches(&self, code: Option<u16>) -> usize {
        self.shared.endings.send(code).unwrap_or_default()
    }

    /// Offers only HTTP/1.1 from now on, as some load balancers do.
    pub fn refuse_http2(&self) {
        self.shared.state.lock().http2 = false;
        self.reset();
    }

    /// Moves to another port. Kubeconfigs that were written before are refused a connection.
    pub fn rotate_address(&self) {
        self.cut();
        self.listener.lock().ports.push(must(Port::reserve()));
        self.listen();
    }

    /// Serves a certificate from a new authority. Kubeconfigs that were written before no longer trust it.
    pub fn rotate_authority(&self) {
        self.shared.state.lock().server_authority = Authority::generate();
        self.reset();
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.state.lock().requests.clone()
    }

    pub(crate) fn take_forwarded_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.state.lock().forwarded_writes)
    }

    /// How many requests so far match.
    pub fn count(&self, matching: impl Fn(&Request) -> bool) -> usize {
        self.shared.state.lock().requests.iter().filter(|request| matching(request)).count()
    }

    /// How many connections have been accepted so far.
    pub fn connections(&self) -> usize {
        self.shared.state.lock().connections
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("https://{}", self.listener.lock().port().address())
    }

    pub(crate) fn authority(&self) -> String {
        self.shared.state.lock().server_authority.pem()
    }

    pub(crate) fn point_at(&self, upstream: &Access) {
        self.shared.state.lock().upstream = Upstream::new(upstream);
        self.reset();
    }

    pub(crate) fn issue_client_certificate(&self) -> Credential {
        self.shared.state.lock().client_authority.client_certificate()
    }

    /// Forwards `token` whenever a client presents `credential`.
    pub(crate) fn substitute(&self, credential: &Credential, token: &str) {
        let presented = match credential {
            Credential::Token(token) => token.as_bytes().to_vec(),
            Credential::Certificate { certificate, .. } => tls::certificates(certificate).concat(),
        };
        self.shared.state.lock().substitutes.insert(presented, token.to_owned());
    }

    fn add(&self, effect: Effect, matching: impl Fn(&Request) -> bool + Send + 'static) -> Fault {
        let fault = Fault::default();
        self.shared.state.lock().rules.push(Rule { matching: Box::new(matching), effect, fault: fault.clone() });
        fault
    }

    fn listen(&self) {
        let mut listener = self.listener.lock();
        if listener.task.is_none() {
            listener.task = Some(server::listen(listener.port().address(), self.shared.clone()));
        }
    }
}

impl Listener {
    fn port(&self) -> &Port {
        self.ports.last().expect("a proxy starts with a port")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}
