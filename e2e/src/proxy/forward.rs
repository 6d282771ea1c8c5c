//! One request's way through the proxy.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use http::{
    Response, Version,
    header::{AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, HOST},
};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};

use super::{
    faults::{Effect, Fault},
    reply::Reply,
    request::{Request, Verb},
    response::{Body, Failure, injected, refusal},
    state::{Role, Shared},
    watches,
};

/// An error here resets the client's stream, as an unreachable server would.
pub(super) async fn forward(
    shared: Arc<Shared>,
    connection: usize,
    certificate: Option<Vec<u8>>,
    request: http::Request<Incoming>,
) -> Result<Response<Body>, Failure> {
    let (mut head, body) = request.into_parts();
    // Read in full first: hyper notices that a held request's client has gone only once its body is consumed.
    let body = Full::new(body.collect().await?.to_bytes());
    let seen = Request::new(&head, connection);
    let (rule, number) = {
        let mut state = shared.state.lock();
        let rule = state.rule(&seen, |effect| !matches!(effect, Effect::Stall));
        state.requests.push(seen.clone());
        (rule, state.requests.len())
    };
    match &rule {
        Some((Effect::Answer(code), fault)) => {
            fault.hit();
            return refusal(*code, &injected(*code));
        }
        Some((Effect::Delay(delay), fault)) => {
            let _ = tokio::time::timeout(*delay, fault.hold()).await;
        }
        Some((Effect::Hold, fault)) => fault.hold().await,
        Some((Effect::Reply(author), fault)) => return made_up(author(&seen), fault),
        Some((Effect::HoldAnswer | Effect::ReplaceAnswer(_) | Effect::Stall, _)) | None => {}
    }

    let token = head.headers.get(AUTHORIZATION).and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
    let (upstream, substitute) = {
        let state = shared.state.lock();
        (state.upstream.clone(), certificate.as_deref().or(token).and_then(|it| state.substitutes.get(it).cloned()))
    };
    if let Some(token) = substitute {
        head.headers.insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
    }
    head.headers.remove(HOST);
    head.headers.remove(CONNECTION);
    head.uri = format!("{}{}", upstream.server, head.uri.path_and_query().map_or("/", |it| it.as_str())).parse()?;
    head.version = Version::HTTP_11;
    match &shared.role {
        Role::Stamp(stamp) => {
            let id = format!("{stamp}-{number}");
            head.headers.insert("audit-id", id.parse()?);
            let is_logged =
                seen.is_write() && !seen.query.contains("dryRun=All") && !seen.resource.ends_with("reviews");
            shared.state.lock().forwarded_writes.extend(is_logged.then_some(id));
        }
        // In a task, so that a write is recorded even if its client goes.
        Role::Front(journal) if seen.is_write() => {
            return tokio::spawn(journal.clone().pass(upstream, seen, http::Request::from_parts(head, body))).await?;
        }
        Role::Front(_) => {}
    }
    let response = upstream.client.request(http::Request::from_parts(head, body)).await?;
    // Counted only now, so that a test that waits for the hit knows that the request took effect.
    match &rule {
        Some((Effect::HoldAnswer, fault)) => fault.hold().await,
        Some((Effect::ReplaceAnswer(code), fault)) => {
            fault.hit();
            return refusal(*code, &injected(*code));
        }
        _ => {}
    }
    if seen.verb == Verb::Watch && response.status().is_success() {
        return Ok(response.map(|body| streamed(watches::relay(shared, seen, body))));
    }
    Ok(response.map(BodyExt::boxed_unsync))
}

fn streamed(chunks: impl Stream<Item = hyper::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}

fn made_up(reply: Reply, fault: &Fault) -> Result<Response<Body>, Failure> {
    let mut response = Response::builder().header(CONTENT_TYPE, "application/json");
    if reply.gzipped {
        response = response.header(CONTENT_ENCODING, "gzip");
    }
    let chunks = stream::unfold((reply.chunks, fault.grip()), |(mut chunks, held)| async {
        tokio::task::consume_budget().await;
        Some((Ok(chunks.next()?), (chunks, held)))
    });
    Ok(response.body(streamed(chunks))?)
}
