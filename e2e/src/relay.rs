use std::{net::SocketAddr, sync::Arc};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

use crate::executor::{RUNTIME, block_on, must};

/// A load balancer for TCP on loopback, which can lose its connections.
pub struct Relay {
    pub address: SocketAddr,
    fate: Arc<watch::Sender<Fate>>,
    task: JoinHandle<()>,
}

/// What becomes of the connections that are open when it is sent.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Closed,
    /// Those from this number on.
    Forgotten(usize),
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        Self::among(vec![target])
    }

    /// The targets that listen take turns.
    pub fn among(targets: Vec<SocketAddr>) -> Self {
        let (listener, fate) =
            (must(block_on(TcpListener::bind("127.0.0.1:0"))), Arc::new(watch::Sender::new(Fate::Closed)));
        let (address, fates) = (must(listener.local_addr()), fate.clone());
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            for number in 0.. {
                let Ok((mut near, _)) = listener.accept().await else { return };
                let (mut fate, mut targets) = (fates.subscribe(), targets.clone());
                let first = number % targets.len();
                targets.rotate_left(first);
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    let mut far = TcpStream::connect(&targets[..]).await.ok()?;
                    near.set_nodelay(true).and(far.set_nodelay(true)).ok()?;
                    let struck = async {
                        while fate.changed().await.is_ok()
                            && matches!(*fate.borrow(), Fate::Forgotten(first) if number < first)
                        {
                        }
                    };
                    tokio::select! {
                        _ = copy_bidirectional(&mut near, &mut far) => return None,
                        () = struck => {}
                    }
                    fate.wait_for(|fate| *fate == Fate::Closed).await.ok().map(drop)
                });
            }
        });
        Self { address, fate, task }
    }

    pub fn close_connections(&self) {
        self.fate.send_replace(Fate::Closed);
    }

    /// They stay open and carry nothing, and neither end is told. New ones work.
    pub fn forget_connections(&self) {
        self.forget_all_but(0);
    }

    /// The same, but for the first so many that it ever took.
    pub fn forget_all_but(&self, first: usize) {
        self.fate.send_replace(Fate::Forgotten(first));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}
