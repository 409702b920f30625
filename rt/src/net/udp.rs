//! UDP sockets.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::Location;

use super::lookup::{first_that_works, lookup_host};
use super::readiness::Direction;
use super::source::{Source, socket_basics};

/// A UDP socket. A datagram that is longer than the buffer loses its end.
pub struct UdpSocket {
    source: Source<mio::net::UdpSocket>,
}

socket_basics!(UdpSocket);

impl UdpSocket {
    /// Binds to the first address of `host` that is free.
    #[track_caller]
    pub fn bind(host: impl ToSocketAddrs + Send) -> impl Future<Output = io::Result<Self>> {
        let addresses = lookup_host(host);
        async move {
            first_that_works(addresses.await?, |address| async move {
                Ok(Self { source: Source::new(mio::net::UdpSocket::bind(address)?)? })
            })
            .await
        }
    }

    /// Adopts a socket that was set up elsewhere, and makes it non-blocking.
    pub fn from_std(socket: std::net::UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { source: Source::new(mio::net::UdpSocket::from_std(socket))? })
    }

    /// Chooses the peer of [`send`](Self::send) and [`recv`](Self::recv).
    #[track_caller]
    pub fn connect(&self, host: impl ToSocketAddrs + Send) -> impl Future<Output = io::Result<()>> {
        let (addresses, socket) = (lookup_host(host), &self.source.socket);
        async move {
            first_that_works(addresses.await?, |peer| async move { socket.connect(peer) }).await
        }
    }

    /// Sends one datagram to `peer`.
    #[track_caller]
    pub fn send_to(
        &self,
        bytes: &[u8],
        peer: SocketAddr,
    ) -> impl Future<Output = io::Result<usize>> {
        self.source.perform(Direction::Write, Location::caller(), move |s| s.send_to(bytes, peer))
    }

    /// Waits for one datagram, and returns its length and sender.
    #[track_caller]
    pub fn recv_from(
        &self,
        buffer: &mut [u8],
    ) -> impl Future<Output = io::Result<(usize, SocketAddr)>> {
        self.source.perform(Direction::Read, Location::caller(), |s| s.recv_from(buffer))
    }

    /// Sends one datagram to the connected peer.
    #[track_caller]
    pub fn send(&self, bytes: &[u8]) -> impl Future<Output = io::Result<usize>> {
        self.source.perform(Direction::Write, Location::caller(), |s| s.send(bytes))
    }

    /// Waits for one datagram from the connected peer, and returns its length.
    #[track_caller]
    pub fn recv(&self, buffer: &mut [u8]) -> impl Future<Output = io::Result<usize>> {
        self.source.perform(Direction::Read, Location::caller(), |s| s.recv(buffer))
    }

    /// The bound address.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.source.socket.local_addr()
    }

    /// The connected peer's address.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.source.socket.peer_addr()
    }
}
