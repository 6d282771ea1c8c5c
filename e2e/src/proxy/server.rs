//! The proxy's connections, and the faults that act on a connection as a whole.

use std::{error::Error, net::SocketAddr, os::fd::AsFd, pin::pin, sync::Arc};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tokio_rustls::TlsAcceptor;

use super::{forward::forward, state::Shared};
use crate::{
    executor::{RUNTIME, block_on},
    wait::eventually,
};

/// As many as kube-apiserver allows by default.
const STREAMS_PER_CONNECTION: u32 = 100;

pub(super) fn listen(address: SocketAddr, shared: Arc<Shared>) -> JoinHandle<()> {
    // A child that another test is forking can hold on to the previous listener for a moment.
    let listener = eventually(|| block_on(TcpListener::bind(address)), Result::is_ok).expect("it was just checked");
    RUNTIME.spawn(async move {
        loop {
            if let Ok((stream, _)) = listener.accept().await {
                let generation = shared.link.borrow().generation;
                tokio::spawn(supervise(stream, generation, shared.clone()));
            }
        }
    })
}

/// Drives a connection, except while the link hangs, until it ends or is reset.
async fn supervise(stream: TcpStream, generation: u64, shared: Arc<Shared>) -> std::io::Result<()> {
    let number = {
        let mut state = shared.state.lock();
        state.connections += 1;
        state.connections
    };
    stream.set_nodelay(true)?;
    let socket = stream.as_fd().try_clone_to_owned()?;
    let mut link = shared.link.subscribe();
    let mut connection = pin!(serve(stream, number, &shared));
    loop {
        let now = *link.borrow_and_update();
        if now.generation != generation {
            // Closing with no linger sends a reset rather than an orderly end.
            return TcpStream::from_std(socket.into())?.set_zero_linger();
        }
        tokio::select! {
            biased;
            _ = link.changed() => {}
            _ = &mut connection, if !now.hung => return Ok(()),
        }
    }
}

async fn serve(stream: TcpStream, number: usize, shared: &Arc<Shared>) -> Result<(), Box<dyn Error + Send + Sync>> {
    let config = {
        let state = shared.state.lock();
        state.server_authority.server_config(&state.client_authority, state.http2)
    };
    let stream = TlsAcceptor::from(Arc::new(config)).accept(stream).await?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|it| it.to_vec());
    let service = service_fn(|request| forward(shared.clone(), number, certificate.clone(), request));
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(STREAMS_PER_CONNECTION);
    builder.serve_connection(TokioIo::new(stream), service).await
}
