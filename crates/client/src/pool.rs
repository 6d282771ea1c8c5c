//! The connections to one server: a single HTTP/2 connection where it can be, else one per request in flight.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    RequestError,
    cause::explain,
    dial::{Dialer, Dialled, Stream},
    fence::Permit,
    grant::Identity,
};

const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_DEADLINE: Duration = Duration::from_secs(10);
const STREAM_WINDOW: u32 = 2 << 20;
/// Many times a stream's window, so that watches which are not being read cannot stall the other streams.
const CONNECTION_WINDOW: u32 = 256 << 20;
const MAX_IDLE_HTTP1: usize = 32;

type Outgoing = Request<Full<Bytes>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Call,
    Watch,
}

pub(crate) struct Pool {
    dialer: Dialer,
    state: Mutex<State>,
    /// Held while dialling, so that a burst on a cold client makes one connection. It holds the last failure, which
    /// every request that was waiting gets too.
    gate: tokio::sync::Mutex<Option<(Instant, RequestError)>>,
}

#[derive(Default)]
struct State {
    /// The exec plugin's certificate that these connections were made with.
    identity: Option<Arc<Identity>>,
    http2: Vec<Http2>,
    idle_http1: Vec<http1::SendRequest<Full<Bytes>>>,
    speaks_http1: bool,
}

struct Http2 {
    sender: http2::SendRequest<Full<Bytes>>,
    stream_limit: Arc<AtomicUsize>,
    /// Each open watch holds a clone.
    watches: Arc<()>,
}

/// A connection that is checked out for one request. It is kept until the reply's body has been read.
pub(crate) enum Connection {
    Http2 { sender: http2::SendRequest<Full<Bytes>>, _watch: Option<Arc<()>> },
    Http1 { sender: http1::SendRequest<Full<Bytes>>, identity: Option<Arc<Identity>> },
}

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, state: Mutex::default(), gate: tokio::sync::Mutex::default() }
    }

    /// Sends `request` at most once. It moves to another connection only if the first closed before taking it.
    pub async fn send(
        &self,
        mut request: Outgoing,
        purpose: Purpose,
        identity: Option<&Arc<Identity>>,
        mut permit: Option<&mut Permit>,
    ) -> Result<(Response<Incoming>, Connection), RequestError> {
        let (uri, mut moves_left) = (request.uri().clone(), 2);
        loop {
            let mut checked_out = self.check_out(purpose, identity).await?;
            let bounded = permit.as_mut().map(|permit| permit.send(&uri)).transpose()?;
            let mut failure = match checked_out.send(request, bounded.as_ref().unwrap_or(&uri)).await {
                Ok(response) => {
                    // From 502 on it may be a gateway that answers, while the server is still at work.
                    if let Some(permit) = permit.filter(|_| response.status().as_u16() < 502) {
                        permit.answered();
                    }
                    return Ok((response, checked_out));
                }
                Err(failure) => failure,
            };
            match failure.take_message() {
                Some(unsent) if moves_left > 0 => (request, moves_left) = (unsent, moves_left - 1),
                _ => return Err(explain(&failure.into_error())),
            }
        }
    }

    /// Takes back a connection whose reply has been read to the end.
    pub fn release(&self, checked_out: Connection) {
        if let Connection::Http1 { sender, identity } = checked_out {
            let mut state = self.state.lock();
            if state.identity == identity && state.idle_http1.len() < MAX_IDLE_HTTP1 {
                state.idle_http1.push(sender);
            }
        }
    }

    async fn check_out(&self, purpose: Purpose, identity: Option<&Arc<Identity>>) -> Result<Connection, RequestError> {
        let asked = Instant::now();
        if let Some(checked_out) = self.state.lock().reuse(purpose, identity) {
            return Ok(checked_out);
        }
        // Boxed, since every request would otherwise hold the memory that a handshake needs.
        Box::pin(self.connect(purpose, identity, asked)).await
    }

    async fn connect(
        &self,
        purpose: Purpose,
        identity: Option<&Arc<Identity>>,
        asked: Instant,
    ) -> Result<Connection, RequestError> {
        let mut gate = self.gate.lock().await;
        if let Some(checked_out) = self.state.lock().reuse(purpose, identity) {
            return Ok(checked_out);
        }
        if let Some((_, error)) = gate.as_ref().filter(|(failed, _)| *failed > asked) {
            return Err(error.clone());
        }
        if self.state.lock().speaks_http1 {
            drop(gate);
            return self.open(purpose, identity).await;
        }
        self.open(purpose, identity).await.inspect_err(|error| *gate = Some((Instant::now(), error.clone())))
    }

    async fn open(&self, purpose: Purpose, identity: Option<&Arc<Identity>>) -> Result<Connection, RequestError> {
        let dialled = self.dialer.dial(identity.map(Arc::as_ref)).await?;
        self.state.lock().speaks_http1 = matches!(dialled, Dialled::Http1(_));
        match dialled {
            Dialled::Http1(stream) => {
                let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|e| explain(&e))?;
                tokio::spawn(connection);
                Ok(Connection::Http1 { sender, identity: identity.cloned() })
            }
            Dialled::Http2(stream) => {
                let connection = Http2::start(stream).await.map_err(|e| explain(&e))?;
                let checked_out = connection.check_out(purpose);
                let mut state = self.state.lock();
                if state.identity.as_ref() == identity {
                    state.http2.push(connection);
                }
                Ok(checked_out)
            }
        }
    }
}

impl State {
    fn reuse(&mut self, purpose: Purpose, identity: Option<&Arc<Identity>>) -> Option<Connection> {
        if self.identity.as_ref() != identity {
            *self = Self { identity: identity.cloned(), ..Self::default() };
        }
        self.http2.retain(|connection| !connection.sender.is_closed());
        self.idle_http1.retain(|sender| !sender.is_closed());
        match self.http2.iter().find(|connection| connection.has_room(purpose)) {
            Some(connection) => Some(connection.check_out(purpose)),
            None => self.idle_http1.pop().map(|sender| Connection::Http1 { sender, identity: identity.cloned() }),
        }
    }
}

impl Http2 {
    async fn start(stream: Box<dyn Stream>) -> hyper::Result<Self> {
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_DEADLINE)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await?;
        let stream_limit = Arc::new(AtomicUsize::new(connection.current_max_send_streams()));
        let announced = stream_limit.clone();
        tokio::spawn(async move {
            let mut connection = pin!(connection);
            poll_fn(|cx| {
                announced.store(connection.current_max_send_streams(), Relaxed);
                connection.as_mut().poll(cx)
            })
            .await
        });
        Ok(Self { sender, stream_limit, watches: Arc::default() })
    }

    /// Calls beyond the server's stream limit wait their turn, but watches never give their streams back. They may
    /// take three quarters, and further ones get a further connection.
    fn has_room(&self, purpose: Purpose) -> bool {
        let limit = self.stream_limit.load(Relaxed);
        let share = if purpose == Purpose::Watch { limit - limit / 4 } else { limit };
        Arc::strong_count(&self.watches) - 1 < share.max(1)
    }

    fn check_out(&self, purpose: Purpose) -> Connection {
        Connection::Http2 {
            sender: self.sender.clone(),
            _watch: (purpose == Purpose::Watch).then(|| self.watches.clone()),
        }
    }
}

impl Connection {
    async fn send(&mut self, mut request: Outgoing, uri: &Uri) -> Result<Response<Incoming>, TrySendError<Outgoing>> {
        match self {
            Self::Http2 { sender, .. } => {
                *request.uri_mut() = uri.clone();
                sender.try_send_request(request).await
            }
            Self::Http1 { sender, .. } => {
                *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
                if let Some(host) = uri.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
                    request.headers_mut().insert(header::HOST, host);
                }
                // If this fails the connection is closed, and sending hands the request back.
                sender.ready().await.ok();
                sender.try_send_request(request).await
            }
        }
    }
}
