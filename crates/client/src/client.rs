//! A Kubernetes client that deals in paths and bytes.
//!
//! Every request has a deadline and a size limit, and none is ever repeated: when to try again is for the queues to
//! decide. No error holds a credential or the body of a reply.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::core::params::{self, DeleteParams};
use tokio::time::{Instant, timeout_at};

use crate::{
    auth::Auth,
    body::{self, Lines, MAX_REPLY},
    budget::Budget,
    catch_up::CatchUp,
    connection::{Connection, Purpose, Traffic},
    dial::Dialer,
    endpoint::{self, Endpoint},
    error::{ApiStatus, ConnectError, RequestError},
    fence::{Fence, Permit},
    grant::Grant,
    meter::Meter,
    pool::{Connector, Pool},
    relay::{self, PROXIED, Reply},
    text,
    tunnel::TunnelSet,
};

/// The field manager of every write.
pub const FIELD_MANAGER: &str = "muster";

const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);
const MAX_DEADLINE: Duration = Duration::from_secs(24 * 60 * 60);
pub const JSON: &str = "application/json";

/// How a patch is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patch {
    /// Server-side apply, taking over conflicting fields.
    Apply,
    /// A JSON merge patch (RFC 7386).
    Merge,
    /// A JSON patch (RFC 6902).
    Json,
}

/// What must still be true of an object for it to be deleted.
#[derive(Clone, Copy, Debug)]
pub struct Preconditions<'a> {
    pub uid: &'a str,
    pub resource_version: Option<&'a str>,
}

/// The fence, the request counters and the catch-up that a client shares with its clones.
#[derive(Clone, Default)]
pub struct Oversight {
    /// Without one, the client may always write.
    pub fence: Option<Fence>,
    pub meter: Arc<Meter>,
    pub catch_up: CatchUp,
}

/// A handle on one API server. Clones share a connection, which closes when the last clone and watch are dropped.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    deadline: Duration,
    /// The user that each request impersonates.
    user: Option<Arc<UserInfo>>,
    budget: Budget,
    /// What goes before each path.
    prefix: Option<Arc<str>>,
}

struct Shared {
    endpoint: Endpoint,
    auth: Auth,
    pool: Pool,
    /// For users' requests, so that they never take the streams that muster's own need.
    proxied: Pool,
    oversight: Oversight,
}

struct Call<'a> {
    method: Method,
    path: &'a str,
    accept: &'a str,
    body: Option<(&'static str, Bytes)>,
    /// How many levels of the reply the caller parses at once.
    parsed_depth: usize,
    /// The most bytes that the reply may have.
    largest: usize,
}

impl<'a> Call<'a> {
    fn get(path: &'a str, accept: &'a str) -> Self {
        Self { method: Method::GET, path, accept, body: None, parsed_depth: usize::MAX, largest: MAX_REPLY }
    }

    fn write(method: Method, path: &'a str, content_type: &'static str, body: Bytes) -> Self {
        Self { method, body: Some((content_type, body)), ..Self::get(path, JSON) }
    }
}

impl Client {
    /// Checks `config` and builds a client. The server is dialled, and an exec plugin run, by the first request, so a
    /// client whose server or plugin is down today works once they recover.
    pub async fn connect(config: kube::Config) -> Result<Client, ConnectError> {
        Self::connect_under(config, Oversight::default()).await
    }

    /// As [`Client::connect`], with its requests fenced and counted.
    pub async fn connect_under(config: kube::Config, oversight: Oversight) -> Result<Client, ConnectError> {
        let endpoint = Endpoint::new(&config)?;
        let auth = Auth::new(&config.auth_info)?;
        if auth.sends_secrets() && endpoint.is_exposed {
            return Err(ConnectError::Server("is plain http, which would expose the credentials; use https"));
        }
        let dialer = Dialer::new(config, oversight.fence.clone()).await?;
        Ok(Self::new(endpoint, auth, Connector::Dial(Arc::new(dialer)), oversight))
    }

    /// A client of the API server behind these tunnels. The agent adds the credential.
    pub fn through(tunnels: TunnelSet, oversight: Oversight) -> Client {
        Self::new(Endpoint::of_tunnel(), Auth::none(), Connector::Tunnel(tunnels), oversight)
    }

    fn new(endpoint: Endpoint, auth: Auth, connector: Connector, oversight: Oversight) -> Self {
        let (pool, proxied) = (Pool::new(connector.clone(), Traffic::Own), Pool::new(connector, Traffic::Users));
        let shared = Arc::new(Shared { endpoint, auth, pool, proxied, oversight });
        Client { shared, deadline: DEFAULT_DEADLINE, user: None, budget: Budget::default(), prefix: None }
    }

    /// From now on, it and its clones send the fixed token of `other`, which must be a client of the same server.
    pub fn take_token_of(&self, other: &Client) {
        self.shared.auth.replace_with(&other.shared.auth);
    }

    pub fn oversight(&self) -> Oversight {
        self.shared.oversight.clone()
    }

    /// The same connection with another deadline, which covers a whole request. The default is 30 seconds.
    pub fn with_deadline(&self, deadline: Duration) -> Client {
        Client { deadline: deadline.min(MAX_DEADLINE), ..self.clone() }
    }

    /// The same connection, with only the rights of `user`. Any impersonation that the kubeconfig asks for is dropped.
    pub fn acting_as(&self, user: &str) -> Client {
        self.impersonating(Arc::new(UserInfo { username: Some(user.into()), ..UserInfo::default() }))
    }

    /// The same, for a user with groups and other attributes.
    pub fn impersonating(&self, user: Arc<UserInfo>) -> Client {
        Client { user: Some(user), ..self.clone() }
    }

    /// The same connection and credential, for the API that the server has below `path`.
    pub fn below(&self, path: &str) -> Client {
        Client { prefix: Some(path.into()), ..self.clone() }
    }

    /// The same connection, whose replies and informers count against `budget`.
    pub fn with_budget(self, budget: Budget) -> Client {
        Client { budget, ..self }
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The server's URL, for messages.
    pub fn server(&self) -> &str {
        &self.shared.endpoint.url
    }

    /// Reads a path as JSON.
    pub async fn get(&self, path_and_query: &str) -> Result<Bytes, RequestError> {
        self.get_as(path_and_query, JSON).await
    }

    /// Reads a path with the given `Accept` header.
    pub async fn get_as(&self, path_and_query: &str, accept: &str) -> Result<Bytes, RequestError> {
        self.call(Call::get(path_and_query, accept)).await
    }

    /// As [`Self::get_as`], for a list whose objects are parsed one at a time, and that may have `largest` bytes.
    pub async fn get_page(&self, path_and_query: &str, accept: &str, largest: usize) -> Result<Bytes, RequestError> {
        self.call(Call { parsed_depth: 2, largest, ..Call::get(path_and_query, accept) }).await
    }

    /// Reads one object. `None` means that the server said that this very object does not exist: the 404 of a missing
    /// route or of a proxy says nothing about the object, and is an error.
    pub async fn find(&self, path: &str) -> Result<Option<Bytes>, RequestError> {
        match self.get(path).await {
            Ok(body) => Ok(Some(body)),
            Err(error) if error.is_absent(path) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The server's time, to the second, if its replies carry it.
    pub async fn clock(&self) -> Result<Option<jiff::Timestamp>, RequestError> {
        let until = Instant::now() + self.deadline;
        let grant = self.shared.auth.grant(until).await?;
        let exchange = async {
            let (response, connection) = self.send(Call::get("/version", JSON), Purpose::Call, &grant, None).await?;
            let date = response.headers().get(header::DATE).cloned();
            body::read(response, MAX_REPLY, &self.budget).await?;
            self.shared.pool.release(connection);
            Ok(date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()))
        };
        timeout_at(until, exchange).await.map_err(|_| RequestError::Timeout(self.deadline))?
    }

    /// Posts an object to a collection.
    pub async fn create(&self, path: &str, body: Bytes) -> Result<Bytes, RequestError> {
        self.call(Call::write(Method::POST, &managed(path), JSON, body)).await
    }

    /// Puts a whole object.
    pub async fn replace(&self, path: &str, body: Bytes) -> Result<Bytes, RequestError> {
        self.call(Call::write(Method::PUT, &managed(path), JSON, body)).await
    }

    /// Patches an object. As with every write, `path` may carry a query, such as `?dryRun=All`.
    pub async fn patch(&self, path: &str, patch: Patch, body: Bytes) -> Result<Bytes, RequestError> {
        let (content_type, force) = match patch {
            // An apply fails on an unknown field regardless. Validation would parse it again, only for repeated keys.
            Patch::Apply => ("application/apply-patch+yaml", "&force=true&fieldValidation=Ignore"),
            Patch::Merge => ("application/merge-patch+json", ""),
            Patch::Json => ("application/json-patch+json", ""),
        };
        let body = if patch == Patch::Apply { text::yaml_safe(body) } else { body };
        self.call(Call::write(Method::PATCH, &(managed(path) + force), content_type, body)).await
    }

    /// Deletes an object, leaving what it owns to the garbage collector.
    pub async fn delete(&self, path: &str, preconditions: Preconditions<'_>) -> Result<Bytes, RequestError> {
        self.delete_as(DeleteParams::background(), path, preconditions).await
    }

    /// Deletes an object, and keeps what it owns.
    pub async fn delete_orphaning(&self, path: &str, preconditions: Preconditions<'_>) -> Result<Bytes, RequestError> {
        self.delete_as(DeleteParams::orphan(), path, preconditions).await
    }

    async fn delete_as(
        &self,
        how: DeleteParams,
        path: &str,
        preconditions: Preconditions<'_>,
    ) -> Result<Bytes, RequestError> {
        // The server ignores the query of a delete that has a body, and would turn a dry run into a real one.
        let query = path.split_once('?').map_or("", |(_, query)| query);
        let dry_run = form_urlencoded::parse(query.as_bytes()).any(|(key, _)| key == "dryRun");
        let (uid, version) = (Some(preconditions.uid.into()), preconditions.resource_version.map(Into::into));
        let preconditions = Some(params::Preconditions { uid, resource_version: version });
        let options = serde_json::json!(DeleteParams { dry_run, preconditions, ..how });
        self.call(Call::write(Method::DELETE, path, JSON, options.to_string().into())).await
    }

    /// Opens a watch; the query must ask for one. The deadline ends with the reply's headers, and from then on pings
    /// notice a dead server.
    pub async fn watch(&self, path_and_query: &str) -> Result<Lines, RequestError> {
        self.watch_as(path_and_query, JSON).await
    }

    /// Opens a watch with the given `Accept` header, as for metadata only.
    pub async fn watch_as(&self, path_and_query: &str, accept: &str) -> Result<Lines, RequestError> {
        let opened = Box::pin(self.open(Call::get(path_and_query, accept))).await;
        self.shared.oversight.meter.count(false, opened.as_ref().err());
        opened
    }

    /// Posts `body`, and reads the reply a line at a time.
    pub async fn stream(&self, path: &str, body: Bytes) -> Result<Lines, RequestError> {
        self.open(Call::write(Method::POST, path, JSON, body)).await
    }

    /// Passes a request on to `path` with this client's credential, and streams the reply, for as long as the caller
    /// reads it. Whom the request asks to impersonate counts only if this client impersonates nobody.
    pub async fn relay(
        &self,
        path: &str,
        mut incoming: Request<Incoming>,
        held: impl Send + 'static,
    ) -> Result<Reply, RequestError> {
        let caller = hyper::upgrade::on(&mut incoming);
        let (head, body) = incoming.into_parts();
        let mut request = self.shared.endpoint.request(head.method, path, relay::read_body(body).await?)?;
        let headers = request.headers_mut();
        relay::copy(&head.headers, headers, relay::is_passed);
        if let Some(user) = &self.user {
            endpoint::act_as(user, headers)?;
            headers.insert(PROXIED, HeaderValue::from_static("true"));
        } else if head.headers.keys().any(endpoint::is_impersonation) {
            endpoint::drop_impersonation(headers);
            relay::copy(&head.headers, headers, endpoint::is_impersonation);
        }
        let grant = self.shared.auth.grant(Instant::now() + self.deadline).await?;
        headers.extend(grant.authorization.clone().map(|it| (header::AUTHORIZATION, it)));

        let (Shared { pool, proxied, .. }, identity) = (&*self.shared, grant.identity.as_ref());
        let (response, connection) = if headers.contains_key(header::UPGRADE) {
            headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
            proxied.upgrade(request, identity).await?
        } else if self.user.is_some() || head.headers.contains_key(PROXIED) {
            proxied.send(request, Purpose::Watch, identity, None).await?
        } else {
            let purpose = if path.contains("watch=") { Purpose::Watch } else { Purpose::Call };
            pool.send(request, purpose, identity, None).await?
        };
        if response.status() == StatusCode::UNAUTHORIZED {
            grant.refuse();
        }
        Ok(relay::stream_back(response, caller, (connection, held)))
    }

    async fn open(&self, call: Call<'_>) -> Result<Lines, RequestError> {
        let until = Instant::now() + self.deadline;
        let grant = self.shared.auth.grant(until).await?;
        let opening = timeout_at(until, self.send(call, Purpose::Watch, &grant, None));
        let (response, connection) = opening.await.map_err(|_| RequestError::Timeout(self.deadline))??;
        Ok(Lines::new(response.into_body(), connection, &self.budget))
    }

    async fn call(&self, call: Call<'_>) -> Result<Bytes, RequestError> {
        let (Oversight { fence, meter, .. }, is_write) = (&self.shared.oversight, call.method != Method::GET);
        let permit = fence.as_ref().filter(|_| is_write).map(Fence::admit).transpose()?;
        // On the heap, or every task that ever makes a request would keep room for one. A member has several.
        let reply = Box::pin(self.exchange(call, permit)).await;
        meter.count(is_write, reply.as_ref().err());
        reply
    }

    async fn exchange(&self, call: Call<'_>, mut permit: Option<Permit>) -> Result<Bytes, RequestError> {
        let own = Instant::now() + self.deadline;
        let until = permit.as_ref().map_or(own, |permit| permit.ends.min(own));
        let grant = self.shared.auth.grant(until).await?;
        let exchange = async {
            let (depth, largest) = (call.parsed_depth, call.largest);
            let (response, connection) = self.send(call, Purpose::Call, &grant, permit.as_mut()).await?;
            let body = body::read(response, largest, &self.budget).await?;
            self.shared.pool.release(connection);
            self.budget.check_parsing(&body, depth)?;
            Ok(body)
        };
        timeout_at(until, exchange).await.map_err(|_| match until < own {
            true => RequestError::Unreachable("no answer within the time that the Lease gives a write".into()),
            false => RequestError::Timeout(self.deadline),
        })?
    }

    /// Sends one request, and turns any reply but a success into an error.
    async fn send(
        &self,
        call: Call<'_>,
        purpose: Purpose,
        grant: &Grant,
        permit: Option<&mut Permit>,
    ) -> Result<(Response<Incoming>, Connection), RequestError> {
        let Shared { endpoint, pool, .. } = &*self.shared;
        let (content_type, body) = call.body.unzip();
        let prefixed = self.prefix.as_ref().map(|prefix| format!("{prefix}{}", call.path));
        let mut request =
            endpoint.request(call.method, prefixed.as_deref().unwrap_or(call.path), body.unwrap_or_default())?;
        let headers = request.headers_mut();
        let accept = HeaderValue::from_str(call.accept).map_err(|_| RequestError::Malformed("Accept header"))?;
        headers.insert(header::ACCEPT, accept);
        if let Some(content_type) = content_type {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        if let Some(user) = &self.user {
            endpoint::act_as(user, headers)?;
        }
        if let Some(authorization) = &grant.authorization {
            headers.insert(header::AUTHORIZATION, authorization.clone());
        }
        if purpose == Purpose::Call && endpoint.wants_gzip {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }

        let (response, connection) = pool.send(request, purpose, grant.identity.as_ref(), permit).await?;
        let code = response.status();
        if code.is_success() {
            return Ok((response, connection));
        }
        if code == StatusCode::UNAUTHORIZED {
            grant.refuse();
        }
        let retry_after = response.headers().get(header::RETRY_AFTER).cloned();
        // The code is worth reporting even when the explanation is cut short.
        let body = body::read(response, body::MAX_REFUSAL, &self.budget).await;
        let body = body.inspect(|_| pool.release(connection)).unwrap_or_default();
        Err(RequestError::Api(ApiStatus::from_reply(code, retry_after.as_ref(), &body, grant.secret())))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.server()).field("deadline", &self.deadline).finish()
    }
}

/// `path` with muster as its field manager, unless it names one.
fn managed(path: &str) -> String {
    if path.split_once('?').is_some_and(|(_, query)| query.split('&').any(|pair| pair.starts_with("fieldManager="))) {
        return path.to_owned();
    }
    format!("{path}{}fieldManager={FIELD_MANAGER}", if path.contains('?') { '&' } else { '?' })
}
