//! Unix domain listeners, streams and datagram sockets.

use std::io::{self, Read, Write};
use std::os::unix::net::{self, SocketAddr};
use std::panic::Location;
use std::path::Path;

use super::readiness::Direction;
use super::source::{Source, Wait, socket_basics};
use super::stream::{ByteSocket, byte_stream};
use crate::park::Site;

/// A Unix socket that accepts connections.
pub struct UnixListener {
    source: Source<mio::net::UnixListener>,
}

socket_basics!(UnixListener);

impl UnixListener {
    /// Creates the socket file at `path`, which must not exist. Removing it is up to the caller.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_std(net::UnixListener::bind(path)?)
    }

    /// Adopts a listener that was set up elsewhere, and makes it non-blocking.
    pub fn from_std(listener: net::UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { source: Source::new(mio::net::UnixListener::from_std(listener))? })
    }

    /// Waits for a connection, and returns it with the peer's address. Cancelling loses none.
    #[track_caller]
    pub fn accept(&self) -> impl Future<Output = io::Result<(UnixStream, SocketAddr)>> {
        self.accept_at(Location::caller())
    }

    pub(crate) fn accept_at(
        &self,
        site: Site,
    ) -> impl Future<Output = io::Result<(UnixStream, SocketAddr)>> {
        self.source.perform(Direction::Read, site, |listener| {
            let (socket, peer) = listener.accept()?;
            Ok((UnixStream::new(socket)?, peer))
        })
    }

    /// The bound address.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.source.socket.local_addr()
    }
}

/// A Unix stream connection.
pub struct UnixStream {
    source: Source<mio::net::UnixStream>,
    waits: [Wait; 2],
}

socket_basics!(UnixStream);
byte_stream!(UnixStream);

impl UnixStream {
    fn new(socket: mio::net::UnixStream) -> io::Result<Self> {
        Ok(Self { source: Source::new(socket)?, waits: Default::default() })
    }

    /// Connects to the socket file at `path`.
    #[track_caller]
    pub fn connect(path: impl AsRef<Path> + Send) -> impl Future<Output = io::Result<Self>> {
        // No event tells when a listener's full queue has room again, so only blocking can wait.
        let connected = crate::blocking(move || net::UnixStream::connect(path));
        async move { Self::from_std(connected.await?) }
    }

    /// Two streams that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) = mio::net::UnixStream::pair()?;
        Ok((Self::new(one)?, Self::new(other)?))
    }

    /// Adopts a connection that was made elsewhere, and makes it non-blocking.
    pub fn from_std(stream: net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Self::new(mio::net::UnixStream::from_std(stream))
    }

    pub(crate) async fn read_exact_at(&self, buffer: &mut [u8], site: Site) -> io::Result<()> {
        self.source.read_exact(buffer, site).await
    }

    /// This end's address.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.source.socket.local_addr()
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.source.socket.peer_addr()
    }
}

impl ByteSocket for mio::net::UnixStream {
    const SHORT_READ_DRAINS: bool = false;

    fn reader(&self) -> impl Read {
        self
    }

    fn writer(&self) -> impl Write {
        self
    }
}

/// A Unix datagram socket. A datagram that is longer than the buffer loses its end.
pub struct UnixDatagram {
    source: Source<mio::net::UnixDatagram>,
}

socket_basics!(UnixDatagram);

impl UnixDatagram {
    /// Creates the socket file at `path`, which must not exist.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_std(net::UnixDatagram::bind(path)?)
    }

    /// A socket without an address, which can only send.
    pub fn unbound() -> io::Result<Self> {
        Self::from_std(net::UnixDatagram::unbound()?)
    }

    /// Adopts a socket that was set up elsewhere, and makes it non-blocking.
    pub fn from_std(socket: net::UnixDatagram) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { source: Source::new(mio::net::UnixDatagram::from_std(socket))? })
    }

    /// Chooses the peer of [`send`](Self::send).
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.source.socket.connect(path)
    }

    /// Sends one datagram to the connected peer, waiting while its queue is full.
    #[track_caller]
    pub fn send(&self, bytes: &[u8]) -> impl Future<Output = io::Result<usize>> {
        self.source.perform(Direction::Write, Location::caller(), |s| s.send(bytes))
    }

    /// Waits for one datagram, and returns its length and sender.
    #[track_caller]
    pub fn recv_from(
        &self,
        buffer: &mut [u8],
    ) -> impl Future<Output = io::Result<(usize, SocketAddr)>> {
        self.source.perform(Direction::Read, Location::caller(), |s| s.recv_from(buffer))
    }
}
