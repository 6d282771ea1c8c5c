//! One open connection, in HTTP/2 or HTTP/1.1.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, Weak,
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
    rt::Executor,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio_util::sync::CancellationToken;

use crate::{RequestError, cause::explain, dial::Stream, grant::Identity};

const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_DEADLINE: Duration = Duration::from_secs(10);
const STREAM_WINDOW: u32 = 2 << 20;
/// muster holds this much for each user who stops reading.
const USERS_WINDOW: u32 = 256 << 10;
/// The most that HTTP/2 allows, so that streams which are not being read cannot stall the others.
pub const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
/// As many streams as can all stall without using up the connection's window.
pub const MOST_STREAMS: u32 = CONNECTION_WINDOW / STREAM_WINDOW;

pub(crate) type Outgoing = Request<Full<Bytes>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Call,
    Watch,
}

/// Whose requests a connection carries. In one with muster's own, a user's downloads would be in line ahead of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    Own,
    Users,
}

#[derive(Clone)]
pub(crate) struct Http2 {
    pub sender: http2::SendRequest<Full<Bytes>>,
    pub traffic: Traffic,
    /// Cancelling it cuts the connection, with every request on it.
    pub closed: CancellationToken,
    /// Cancelled once the connection takes no more requests.
    pub ended: CancellationToken,
    /// Cancelling it ends the watches as a server would, so that they go on in another connection.
    pub replaced: CancellationToken,
    stream_limit: Arc<AtomicUsize>,
    /// Each open watch holds a weak reference.
    watches: Arc<()>,
}

/// A connection that is checked out for one request. It is kept until the reply's body has been read.
pub(crate) enum Connection {
    Http2 { sender: http2::SendRequest<Full<Bytes>>, watch: Option<(Weak<()>, CancellationToken)> },
    Http1 { sender: http1::SendRequest<Full<Bytes>>, identity: Option<Arc<Identity>> },
}

/// Runs a connection's tasks until it is closed.
#[derive(Clone)]
struct Until(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Until {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(Box::pin(task)));
    }
}

impl Http2 {
    pub async fn start(stream: Box<dyn Stream>, traffic: Traffic) -> Result<Self, RequestError> {
        let closed = CancellationToken::new();
        let (sender, connection) = http2::Builder::new(Until(closed.clone()))
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_DEADLINE)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(if traffic == Traffic::Own { STREAM_WINDOW } else { USERS_WINDOW })
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| explain(&error))?;
        let stream_limit = Arc::new(AtomicUsize::new(connection.current_max_send_streams()));
        let announced = stream_limit.clone();
        let ended = closed.child_token();
        let tell = ended.clone().drop_guard();
        tokio::spawn(async move {
            let (mut connection, _tell) = (pin!(connection), tell);
            poll_fn(|cx| {
                announced.store(connection.current_max_send_streams().min(MOST_STREAMS as usize), Relaxed);
                connection.as_mut().poll(cx)
            })
            .await
        });
        Ok(Self {
            sender,
            traffic,
            closed,
            ended,
            replaced: CancellationToken::new(),
            stream_limit,
            watches: Arc::default(),
        })
    }

    /// Calls beyond the server's stream limit wait their turn, but watches never give their streams back. They may
    /// take three quarters, and further ones get a further connection.
    pub fn has_room(&self, purpose: Purpose) -> bool {
        let limit = self.stream_limit.load(Relaxed);
        let share = if purpose == Purpose::Watch { limit - limit / 4 } else { limit };
        Arc::weak_count(&self.watches) < share.max(1)
    }

    pub fn check_out(&self, purpose: Purpose) -> Connection {
        Connection::Http2 {
            sender: self.sender.clone(),
            watch: (purpose == Purpose::Watch).then(|| (Arc::downgrade(&self.watches), self.replaced.clone())),
        }
    }
}

impl Connection {
    pub async fn http1(stream: Box<dyn Stream>, identity: Option<&Arc<Identity>>) -> Result<Self, RequestError> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|error| explain(&error))?;
        tokio::spawn(connection.with_upgrades());
        Ok(Self::Http1 { sender, identity: identity.cloned() })
    }

    /// For a watch: cancelled when another connection has taken this one's place.
    pub fn replaced(&self) -> Option<CancellationToken> {
        if let Self::Http2 { watch: Some((_, replaced)), .. } = self { Some(replaced.clone()) } else { None }
    }

    pub async fn send(
        &mut self,
        mut request: Outgoing,
        uri: &Uri,
    ) -> Result<Response<Incoming>, TrySendError<Outgoing>> {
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
