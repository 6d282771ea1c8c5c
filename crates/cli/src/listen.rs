//! Binds the address of a `--listen` flag.

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;

pub async fn listen(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; choose another address with --listen (port 0 picks a free one)")
    })
}
