//! The page's files, and the JSON behind it.

use std::{collections::HashMap, net::IpAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{RawQuery, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use muster_api::{Propagation, RolloutSpec};
use muster_preview::explain;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::{
    caches::HostCaches,
    grid::{Grid, Row},
};
use crate::{caller::Caller, explain::Explain, output::Format};

/// Nothing runs or loads but the page's own files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const NO_TOKEN: &str = "open the link that `muster dashboard` printed, which has its token";
const FOREIGN: &str = "the dashboard answers only its own page, at localhost or a loopback address\n";
const NO_INVENTORY: &str = "start the dashboard with --inventory-db to search the members' objects";
const GONE: &str = "muster has no record of this object any more";
const MOST_FOUND: usize = 200;

pub struct Dashboard {
    /// Random, and good until the command ends.
    pub token: String,
    pub caller: Caller,
    /// Those that name the host, for the commands that the page suggests.
    pub flags: String,
    pub caches: HostCaches,
    pub inventory: Option<PathBuf>,
    /// An explanation reads the host and every member, so one is made at a time.
    pub explaining: tokio::sync::Mutex<()>,
}

type Shared = State<Arc<Dashboard>>;

struct Query(HashMap<String, String>);

impl Query {
    fn new(RawQuery(query): RawQuery) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

pub fn router(dashboard: Arc<Dashboard>) -> Router {
    let file = |kind: &'static str, body: &'static str| get(([(header::CONTENT_TYPE, kind)], body));
    let script = |body| file("text/javascript; charset=utf-8", body);
    Router::new()
        .route("/", get(page()))
        .route("/api/fleet", get(async |it: Shared, query| reply(Ok(overview(&it, Query::new(query)).await))))
        .route("/api/object", get(async |it: Shared, query| reply(object(&it, Query::new(query)).await)))
        .route("/api/explain", get(async |it: Shared, query| reply(reasons(&it, Query::new(query)).await)))
        .route("/api/inventory", get(async |it: Shared, query| reply(inventory(&it, Query::new(query)).await)))
        .route_layer(middleware::from_fn_with_state(dashboard.clone(), authenticate))
        // The page that comes with a refusal needs these. They are the same in every muster.
        .route("/style.css", file("text/css; charset=utf-8", include_str!("page/style.css")))
        .route("/app.js", script(include_str!("page/app.js")))
        .route("/dom.js", script(include_str!("page/dom.js")))
        .route("/views.js", script(include_str!("page/views.js")))
        .layer(middleware::from_fn(guard))
        .with_state(dashboard)
}

/// It is empty until its script has asked for something.
fn page() -> Html<&'static str> {
    Html(include_str!("page/index.html"))
}

/// The token comes in the printed link, and from then on in a header. A cookie would go to every port of the machine.
async fn authenticate(dashboard: Shared, query: RawQuery, request: Request, next: Next) -> Response {
    let query = Query::new(query);
    let bearer = request.headers().get(header::AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    if bearer.unwrap_or(query.text("token").as_bytes()).ct_eq(dashboard.token.as_bytes()).into() {
        return next.run(request).await;
    }
    let refusal = match request.uri().path() {
        // A reload and a shared link carry no token. The page's script may have kept one.
        "/" => page().into_response(),
        _ => ([(header::CONTENT_TYPE, "application/json")], json!({"error": NO_TOKEN}).to_string()).into_response(),
    };
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

/// A web page can point its own name at loopback, or have the browser ask on its behalf.
async fn guard(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let field = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let is_foreign =
        request.uri().path() != "/" && field("sec-fetch-site").is_some_and(|it| it != "same-origin" && it != "none");
    if !field("host").is_some_and(names_loopback) || is_foreign {
        return (StatusCode::FORBIDDEN, FOREIGN).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        !host.contains('@')
            && (name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()))
    })
}

fn reply(outcome: Result<Value>) -> Response {
    let (code, body) = match outcome {
        Ok(body) => (StatusCode::OK, body),
        Err(error) => (StatusCode::BAD_GATEWAY, json!({"error": format!("{error:#}")})),
    };
    (code, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// With `after`, the answer waits until something has changed since that version.
async fn overview(dashboard: &Dashboard, query: Query) -> Value {
    let caches = &dashboard.caches;
    let version = caches.news(query.text("after").parse().ok()).await;
    let rollouts = caches.rollouts();
    let rows = as_shown(&rollouts, caches.rows());
    let freshness = caches.freshness.borrow().clone();
    json!({
        "version": version,
        "host": dashboard.caller.host.client.server(),
        "flags": dashboard.flags,
        "doubt": caches.unsynced_reason(),
        "running": freshness.is_running,
        "stale": freshness.stale(),
        "problems": caches.problems(),
        "members": caches.members(),
        "rollouts": rollouts,
        "grid": Grid::new(rows, query.text("q"), query.text("offset").parse().unwrap_or(0)),
    })
}

/// Every page takes an object's status from here.
fn as_shown(rollouts: &[RolloutSpec], rows: impl IntoIterator<Item = Arc<Row>>) -> Vec<Arc<Row>> {
    let by_placement = rollouts.iter().map(|it| ((&it.placement).into(), it)).collect();
    rows.into_iter().map(|row| row.under(&by_placement)).collect()
}

async fn object(dashboard: &Dashboard, query: Query) -> Result<Value> {
    let Some(propagation) = dashboard.caches.propagation(&dashboard.caller, query.text("id")).await? else {
        return Ok(json!({"gone": GONE}));
    };
    let row = as_shown(&dashboard.caches.rollouts(), [Arc::new(propagation.clone().into())]).pop();
    let Propagation { metadata, spec, status } = propagation;
    let mut shown = json!({"version": metadata.resource_version, "row": row, "spec": spec, "status": status});
    // The page cannot read a list that is packed.
    shown["spec"]["clusters"] = json!(spec.clusters);
    status.inspect(|status| shown["status"]["clusters"] = json!(status.clusters));
    Ok(shown)
}

async fn reasons(dashboard: &Dashboard, query: Query) -> Result<Value> {
    let (_turn, caller) = (dashboard.explaining.lock().await, &dashboard.caller);
    let key = dashboard.caches.propagation(caller, query.text("id")).await?.context(GONE)?.spec.resource.key();
    if caller.is_team() {
        let question = Explain { object: (&key).into(), output: Some(Format::Json) };
        return Ok(serde_json::from_str(&caller.ask(&question).await?.text)?);
    }
    let explanation = explain(&caller.host.client, caller.settings.clone(), &key).await;
    Ok(json!(explanation.map_err(|error| caller.host.preview_failure(error))?))
}

async fn inventory(dashboard: &Dashboard, query: Query) -> Result<Value> {
    let path = dashboard.inventory.clone().context(NO_INVENTORY)?;
    let search = move || muster_inventory::Inventory::open(&path)?.search(query.text("q"), MOST_FOUND);
    let found = tokio::task::spawn_blocking(search).await??;
    Ok(json!({"most": MOST_FOUND, "found": found}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_are_answered() {
        assert!(["localhost", "LOCALHOST:80", "127.0.0.1:8001", "[::1]:8001"].into_iter().all(names_loopback));
        let others =
            ["", "example.com", "localhost.example.com", "127.0.0.1.example.com", "example.com@localhost", "0.0.0.0"];
        assert!(!others.into_iter().any(names_loopback));
    }
}
