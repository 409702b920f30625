//! TCP listeners and streams.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::Location;

use socket2::SockRef;

use super::lookup::{first_that_works, lookup_host};
use super::readiness::Direction;
use super::source::{Source, Wait, socket_basics};
use super::stream::{ByteSocket, byte_stream};
use crate::park::Site;

/// The system lowers this to its own limit. The usual 128 drops connections that come in a burst.
const BACKLOG: i32 = i32::MAX;

/// A TCP socket that accepts connections.
pub struct TcpListener {
    source: Source<mio::net::TcpListener>,
}

socket_basics!(TcpListener);

impl TcpListener {
    /// Listens on the first address of `host` that can be bound.
    #[track_caller]
    pub fn bind(host: impl ToSocketAddrs + Send) -> impl Future<Output = io::Result<Self>> {
        let addresses = lookup_host(host);
        async move {
            first_that_works(addresses.await?, |address| async move {
                let socket = mio::net::TcpListener::bind(address)?;
                SockRef::from(&socket).listen(BACKLOG)?;
                Ok(Self { source: Source::new(socket)? })
            })
            .await
        }
    }

    /// Adopts a listener that was set up elsewhere, and makes it non-blocking.
    pub fn from_std(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { source: Source::new(mio::net::TcpListener::from_std(listener))? })
    }

    /// Waits for a connection, and returns it with the peer's address. Cancelling loses none.
    #[track_caller]
    pub fn accept(&self) -> impl Future<Output = io::Result<(TcpStream, SocketAddr)>> {
        self.accept_at(Location::caller())
    }

    pub(crate) fn accept_at(
        &self,
        site: Site,
    ) -> impl Future<Output = io::Result<(TcpStream, SocketAddr)>> {
        self.source.perform(Direction::Read, site, |listener| match listener.accept() {
            Ok((socket, peer)) => Ok((TcpStream::new(socket)?, peer)),
            // The client left while it was in the queue: take the next.
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {
                Err(io::ErrorKind::Interrupted.into())
            }
            Err(error) => Err(error),
        })
    }

    /// The bound address, which tells the port after binding to port 0.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.source.socket.local_addr()
    }
}

/// A TCP connection. As in Go, small writes are sent at once (`TCP_NODELAY`).
pub struct TcpStream {
    source: Source<mio::net::TcpStream>,
    waits: [Wait; 2],
}

socket_basics!(TcpStream);
byte_stream!(TcpStream);

impl TcpStream {
    fn new(socket: mio::net::TcpStream) -> io::Result<Self> {
        // This fails only on a connection that is already lost, which the next call reports.
        let _ = socket.set_nodelay(true);
        Ok(Self { source: Source::new(socket)?, waits: Default::default() })
    }

    /// Connects to the first address of `host` that answers.
    #[track_caller]
    pub fn connect(host: impl ToSocketAddrs + Send) -> impl Future<Output = io::Result<Self>> {
        let (addresses, site) = (lookup_host(host), Location::caller());
        async move {
            first_that_works(addresses.await?, |address| async move {
                let stream = Self::new(mio::net::TcpStream::connect(address)?)?;
                stream.source.perform(Direction::Write, site, check_connected).await?;
                Ok(stream)
            })
            .await
        }
    }

    /// Adopts a connection that was made elsewhere, and makes it non-blocking.
    pub fn from_std(stream: std::net::TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Self::new(mio::net::TcpStream::from_std(stream))
    }

    /// Copies waiting bytes into `buffer` and leaves them to be read.
    #[track_caller]
    pub fn peek(&self, buffer: &mut [u8]) -> impl Future<Output = io::Result<usize>> {
        self.source.perform(Direction::Read, Location::caller(), |socket| socket.peek(buffer))
    }

    /// With `false`, lets the system gather small writes.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.source.socket.set_nodelay(nodelay)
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

fn check_connected(socket: &mio::net::TcpStream) -> io::Result<()> {
    // In this order: a failure after the check for errors raises an event, and is found next time.
    if let Some(error) = socket.take_error()? {
        return Err(error);
    }
    socket.peer_addr().map(drop).map_err(|_| io::ErrorKind::WouldBlock.into())
}

impl ByteSocket for mio::net::TcpStream {
    const SHORT_READ_DRAINS: bool = true;

    fn reader(&self) -> impl Read {
        self
    }

    fn writer(&self) -> impl Write {
        self
    }
}
