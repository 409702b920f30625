//! Resolves host names with the system's resolver, off the Ps.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

/// The addresses of `host`, such as `"localhost:80"`, in the order in which to try them.
///
/// The lookup is a [`blocking`](crate::blocking) call, so a slow name server delays only the caller.
#[track_caller]
pub fn lookup_host(
    host: impl ToSocketAddrs + Send,
) -> impl Future<Output = io::Result<Vec<SocketAddr>>> + Send {
    crate::blocking(move || Ok(host.to_socket_addrs()?.collect()))
}

/// The result of the first address that works, or else the last error.
pub(super) async fn first_that_works<T, F: Future<Output = io::Result<T>>>(
    addresses: Vec<SocketAddr>,
    attempt: impl Fn(SocketAddr) -> F,
) -> io::Result<T> {
    let mut failure = io::Error::new(io::ErrorKind::InvalidInput, "the host has no address");
    for address in addresses {
        match attempt(address).await {
            Ok(done) => return Ok(done),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
