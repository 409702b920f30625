//! TCP, UDP and Unix sockets that park the goroutine instead of the thread.
//!
//! As in Go, every method takes `&self`, so goroutines can share a socket through an `Arc`, and
//! deadlines are points in time that also apply to calls already waiting. A socket belongs to the
//! runtime that made it, and fails once that runtime has shut down.
//!
//! ```
//! use gmpscope_rt::net::{TcpListener, TcpStream};
//!
//! gmpscope_rt::block_on(async {
//!     let listener = TcpListener::bind("127.0.0.1:0").await?;
//!     let client = TcpStream::connect(listener.local_addr()?).await?;
//!     let (server, _) = listener.accept().await?;
//!
//!     client.write_all(b"ping").await?;
//!     let mut message = [0; 4];
//!     server.read_exact(&mut message).await?;
//!     assert_eq!(&message, b"ping");
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod lookup;
mod poller;
mod readiness;
pub(crate) mod rounds;
mod source;
mod stream;
mod tcp;
mod udp;
mod unix;

pub use lookup::lookup_host;
pub use tcp::{TcpListener, TcpStream};
pub use udp::UdpSocket;
pub use unix::{UnixDatagram, UnixListener, UnixStream};
