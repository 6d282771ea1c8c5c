//! The part of the Kubernetes API that muster needs to place Deployments. Every namespace exists, and the other kinds
//! have no objects.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use muster_client::resource::split_api_version;
use muster_sandbox::KUBERNETES_VERSION;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{deployment::uid, member::Member};

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// The version, kind and plural of all that discovery shows. Each is namespaced.
const KINDS: [(&str, &str, &str); 3] = [
    ("v1", "Pod", "pods"),
    ("apps/v1", "Deployment", "deployments"),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
];
const VERBS: [&str; 5] = ["create", "get", "list", "patch", "watch"];
/// For a watch that gives no `timeoutSeconds`.
const WATCH_LIFETIME: Duration = Duration::from_secs(3600);

pub async fn answer(member: Arc<Member>, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    if head.method != Method::GET {
        member.writes.fetch_add(1, Relaxed);
    }
    if member.down.load(Relaxed) {
        return refusal(StatusCode::SERVICE_UNAVAILABLE, "");
    }
    let query: HashMap<_, _> = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
    let number = |name: &str| query.get(name).and_then(|value| value.parse::<u64>().ok());
    let lifetime = number("timeoutSeconds").map_or(WATCH_LIFETIME, Duration::from_secs);
    let is_watch = query.contains_key("watch");
    let aggregated =
        head.headers.get(header::ACCEPT).is_some_and(|it| it.as_bytes().ends_with(b"List,application/json"));
    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();

    match (head.method.as_str(), &segments[..]) {
        ("GET", ["readyz"]) => text(StatusCode::OK, "ok".into()),
        ("GET", ["version"]) => ok(json!({"gitVersion": format!("{KUBERNETES_VERSION}+simulated")})),
        ("GET", ["api", "v1", "namespaces", "kube-system"]) => ok(json!({"metadata": {"uid": uid(member.number, 0)}})),
        ("GET", ["api", "v1", "namespaces", _, "secrets", _]) if let Some(secret) = member.secret.get() => {
            ok(secret.clone())
        }
        ("GET", ["api"]) if !aggregated => ok(json!({"kind": "APIVersions", "versions": ["v1"]})),
        ("GET", [root @ ("api" | "apis")]) => groups(*root == "api"),
        ("GET", ["api", version] | ["apis", _, version]) if version.starts_with('v') => {
            resources(&segments[1..].join("/"))
        }
        ("GET", ["apis", "apps", "v1", "deployments"]) if is_watch => {
            member.watches.fetch_add(1, Relaxed);
            let events = stream::unfold((member, number("resourceVersion").unwrap_or(0)), async |(member, seen)| {
                let (lines, seen) = member.store.events_after(member.number, seen).await;
                Some((lines, (member, seen)))
            });
            watch(events, lifetime)
        }
        ("GET", ["apis", "apps", "v1", "deployments"]) => {
            let limit = number("limit").map_or(usize::MAX, |limit| limit as usize);
            text(StatusCode::OK, member.store.page(member.number, limit, query.get("continue").map_or("", |it| it)))
        }
        ("GET", ["apis", "apps", "v1", "namespaces", namespace, "deployments", name]) => {
            let found = member.store.get(member.number, &format!("{namespace}/{name}"));
            found.map_or_else(|| refusal(StatusCode::NOT_FOUND, name), |object| text(StatusCode::OK, object))
        }
        ("PATCH", ["apis", "apps", "v1", "namespaces", _, "deployments", name]) => {
            let object = body.collect().await.ok().and_then(|body| serde_json::from_slice(&body.to_bytes()).ok());
            let applied = object.and_then(|object| member.bodies.read(object)).ok_or(StatusCode::BAD_REQUEST);
            match applied.and_then(|applied| member.store.apply(member.number, applied)) {
                Ok((code, object)) => text(code, object),
                Err(code) => refusal(code, name),
            }
        }
        ("GET", ["api", "v1", "nodes" | "pods"] | ["apis", "autoscaling", "v2", "horizontalpodautoscalers"]) => {
            match is_watch {
                true => watch(stream::pending(), lifetime),
                false => ok(json!({"metadata": {"resourceVersion": "2"}, "items": []})),
            }
        }
        _ => {
            if member.unknown.fetch_add(1, Relaxed) == 0 && member.number == 1 {
                eprintln!("a simulated member cannot answer {} {}", head.method, head.uri.path());
            }
            refusal(StatusCode::NOT_IMPLEMENTED, "")
        }
    }
}

fn groups(core: bool) -> Reply {
    let group = |(api_version, kind, plural): (&str, &str, &str)| {
        let (group, version) = split_api_version(api_version);
        let resource =
            json!({"resource": plural, "responseKind": {"kind": kind}, "scope": "Namespaced", "verbs": VERBS});
        (group.is_empty() == core)
            .then(|| json!({"metadata": {"name": group}, "versions": [{"version": version, "resources": [resource]}]}))
    };
    ok(json!({"kind": "APIGroupDiscoveryList", "items": Vec::from_iter(KINDS.into_iter().filter_map(group))}))
}

fn resources(api_version: &str) -> Reply {
    let Some((_, kind, plural)) = KINDS.iter().find(|(served, ..)| *served == api_version) else {
        return refusal(StatusCode::NOT_FOUND, "");
    };
    let resource = json!({"name": plural, "kind": kind, "namespaced": true, "verbs": VERBS});
    ok(json!({"kind": "APIResourceList", "resources": [resource]}))
}

fn watch(events: impl Stream<Item = String> + Send + 'static, lifetime: Duration) -> Reply {
    let frames = events.take_until(sleep(lifetime)).map(|lines| Ok(Frame::data(lines.into())));
    reply(StatusCode::OK, StreamBody::new(frames).boxed_unsync())
}

fn refusal(code: StatusCode, name: &str) -> Reply {
    let words = code.canonical_reason().unwrap_or_default();
    let status = json!({
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": words.replace(' ', ""),
        "message": format!("{words} (simulated)"),
        "details": {"name": name},
    });
    text(code, status.to_string())
}

fn ok(body: Value) -> Reply {
    text(StatusCode::OK, body.to_string())
}

fn text(code: StatusCode, json: String) -> Reply {
    reply(code, Full::from(json).boxed_unsync())
}

fn reply(code: StatusCode, body: UnsyncBoxBody<Bytes, Infallible>) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = code;
    reply.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    reply
}
