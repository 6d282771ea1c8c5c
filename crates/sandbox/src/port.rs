use std::{
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};

use tokio::net::TcpSocket;

use crate::Error;

/// Below the range from which the kernel numbers outgoing connections, which could otherwise take a reserved port.
const PORTS: Range<u16> = 20_000..30_000;

/// A loopback TCP port that no other sandbox on this machine picks while this value lives, listened on or not.
///
/// The reservation is a UDP socket of the same number: a machine-wide lock that leaves no file and dies with its owner.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: UdpSocket,
}

impl Port {
    /// Reserves a free port.
    pub fn reserve() -> Result<Self, Error> {
        // Starting anywhere makes it unlikely that a client of a port's last owner reaches the next one.
        let start = RandomState::new().hash_one(()) as usize % PORTS.len();
        let mut candidates = PORTS.cycle().skip(start).take(PORTS.len());
        candidates.find_map(Self::claim).ok_or(Error::NoPort(PORTS.start, PORTS.end))
    }

    fn claim(number: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let reservation = UdpSocket::bind(address).ok()?;
        // The probe never listens, so a copy of it in a child that is just being forked cannot block the real server.
        let probe = TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind(address).ok()?;
        Some(Self { address, _reservation: reservation })
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_reserved_port_is_not_given_out_again_but_can_be_listened_on() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.address().port()).is_none());
        TcpListener::bind(port.address()).unwrap();
    }

    #[test]
    fn a_port_on_which_something_listens_is_skipped() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(Port::claim(listener.local_addr().unwrap().port()).is_none());
    }
}
