//! The server behind `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::{Router, extract::State, routing::get};
use tokio::net::TcpListener;

use super::{health::Readiness, metrics};

pub async fn listen(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; choose another address with --listen (port 0 picks a free one)")
    })
}

/// Binds `address`, and answers there until the process ends.
pub async fn serve(address: &str, readiness: Arc<Readiness>) -> Result<()> {
    let listener = listen(address).await?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    let ready = async |State(it): State<Arc<Readiness>>| it.answer();
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics::scrape));
    tokio::spawn(axum::serve(listener, routes.with_state(readiness)).into_future());
    Ok(())
}
