//! Faults in the middle of an open watch.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::json;

use super::{
    faults::Effect,
    request::Request,
    response::{injected, status},
    state::Shared,
};

/// Passes a watch's events on, until the server or `Proxy::end_watches` ends it.
pub(super) fn relay(shared: Arc<Shared>, seen: Request, body: Incoming) -> impl Stream<Item = hyper::Result<Bytes>> {
    let open = (shared.endings.subscribe(), shared, seen, body, true);
    stream::unfold(Some(open), |open| async {
        let (mut endings, shared, seen, mut body, between_events) = open?;
        let chunk = tokio::select! {
            ending = endings.recv(), if between_events => {
                let code = ending.ok()??;
                let event = json!({"type": "ERROR", "object": status(code, &injected(code))});
                return Some((Ok(format!("{event}\n").into()), None));
            }
            frame = body.frame() => match frame? {
                Ok(frame) => frame.into_data().unwrap_or_default(),
                Err(error) => return Some((Err(error), None)),
            },
        };
        let stall = shared.state.lock().rule(&seen, |effect| matches!(effect, Effect::Stall));
        if let Some((_, fault)) = stall {
            fault.hold().await;
        }
        let between_events = chunk.last().map_or(between_events, |byte| *byte == b'\n');
        Some((Ok(chunk), Some((endings, shared, seen, body, between_events))))
    })
}
