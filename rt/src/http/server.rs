//! Accepts connections and starts a goroutine for each, until told to shut down.

use std::any::Any;
use std::future::{pending, poll_fn, ready};
use std::io;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::{self, Shared};
use super::request::HttpService;
use crate::Handle;
use crate::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use crate::park::{self, Site, WaitReason};
use crate::sync::WaitGroup;
use crate::time::Timer;

type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Longer than the minute for which common load balancers reuse an idle connection.
const STALL_TIMEOUT: Duration = Duration::from_secs(75);
/// Leaves time to finish the trace within the 30 seconds that Kubernetes grants.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_ACCEPT_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_ACCEPT_PAUSE: Duration = Duration::from_millis(500);

/// Serves `service`, such as an axum `Router`, to every client of `listener`, once awaited.
#[track_caller]
pub fn serve(listener: impl Listener, service: impl HttpService) -> Server {
    let service = with_routes_built(service);
    server(listener, move |stream| ready(Ok((stream, service.clone()))))
}

/// As [`serve`], with each connection set up by `setup`: to add TLS, or to tell the service who
/// the peer is.
///
/// The future runs on the connection's goroutine, under the stall timeout. Its failure closes the
/// connection.
#[track_caller]
pub fn serve_with<L, F, I, S>(
    listener: L,
    mut setup: impl FnMut(L::Stream) -> F + Send + 'static,
) -> Server
where
    L: Listener,
    F: Future<Output = io::Result<(I, S)>> + Send + 'static,
    I: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    S: HttpService,
{
    server(listener, move |stream| {
        let setup = setup(stream);
        async { setup.await.map(|(stream, service)| (stream, with_routes_built(service))) }
    })
}

/// Until it is given its state, a `Router` builds a handler and its middleware anew for each request.
fn with_routes_built<S: HttpService>(mut service: S) -> S {
    if let Some(router) = (&mut service as &mut dyn Any).downcast_mut::<axum::Router>() {
        *router = std::mem::take(router).with_state(());
    }
    service
}

#[track_caller]
fn server<L, F, I, S>(listener: L, mut setup: impl FnMut(L::Stream) -> F + Send + 'static) -> Server
where
    L: Listener,
    F: Future<Output = io::Result<(I, S)>> + Send + 'static,
    I: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    S: HttpService,
{
    let site = Location::caller();
    let accept = move |shared: Arc<Shared>, connections: WaitGroup| -> BoxFuture<io::Error> {
        Box::pin(async move {
            let runtime = Handle::current();
            loop {
                let stream = match next_client(&listener, site).await {
                    Ok(stream) => stream,
                    Err(error) => return error,
                };
                let (shared, setup, member) = (shared.clone(), setup(stream), connections.member());
                let goroutine = async move {
                    connection::serve(&shared, site, setup).await;
                    drop(member);
                };
                crate::task::spawn_as::<super::Connection, _>(&runtime, goroutine, site);
            }
        })
    };
    Server {
        accept: Box::new(accept),
        shutdown: Box::pin(pending()),
        stall_timeout: STALL_TIMEOUT,
        shutdown_timeout: SHUTDOWN_TIMEOUT,
    }
}

/// A server that starts when awaited. It ends after a graceful shutdown, or if its listener breaks.
#[must_use = "a server does nothing until it is awaited"]
pub struct Server {
    accept: Box<dyn FnOnce(Arc<Shared>, WaitGroup) -> BoxFuture<io::Error> + Send>,
    shutdown: BoxFuture<()>,
    stall_timeout: Duration,
    shutdown_timeout: Duration,
}

impl Server {
    /// Once `signal` completes: stops accepting, lets running requests finish, and returns.
    pub fn with_graceful_shutdown(self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { shutdown: Box::pin(signal), ..self }
    }

    /// Closes a connection that has waited this long for its client to send a whole request head,
    /// more of a body, or to take more of a response. A slow handler never counts. Default: 75 s.
    pub fn stall_timeout(self, stall_timeout: Duration) -> Self {
        Self { stall_timeout, ..self }
    }

    /// Closes connections that are still busy this long into a shutdown. Default: 20 s.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }
}

impl IntoFuture for Server {
    type Output = io::Result<()>;
    type IntoFuture = BoxFuture<io::Result<()>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let shared = Arc::new(Shared::new(self.stall_timeout, self.shutdown_timeout));
            let connections = WaitGroup::new();
            let drain = DrainOnDrop(Arc::clone(&shared));
            let mut accept = (self.accept)(shared, connections.clone());
            let result = poll_fn(|cx| match self.shutdown.as_mut().poll(cx) {
                Poll::Ready(()) => Poll::Ready(Ok(())),
                Poll::Pending => accept.as_mut().poll(cx).map(Err),
            })
            .await;
            drop((accept, self.shutdown, drain));
            connections.wait().await;
            result
        })
    }
}

/// Makes a server that is cancelled wind its connections down too.
struct DrainOnDrop(Arc<Shared>);

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        self.0.drain();
    }
}

/// Accepts a client, waiting out a shortage of descriptors or memory.
async fn next_client<L: Listener>(listener: &L, site: Site) -> io::Result<L::Stream> {
    let mut pause = FIRST_ACCEPT_PAUSE;
    loop {
        match listener.next(site).await {
            Err(error) if may_pass(&error) => {}
            result => return result,
        }
        let mut timer = Timer::after(pause);
        poll_fn(|cx| {
            park::waiting(WaitReason::Sleep, site, 0);
            timer.poll(cx)
        })
        .await;
        pause = LONGEST_ACCEPT_PAUSE.min(pause * 2);
    }
}

/// Linux also reports a new connection's own network errors here, so the lasting ones are listed.
fn may_pass(error: &io::Error) -> bool {
    !matches!(error.raw_os_error(), None | Some(libc::EBADF | libc::EINVAL | libc::ENOTSOCK))
}

/// A socket that [`serve`] can take clients from: a [`TcpListener`] or a [`UnixListener`].
pub trait Listener: Send + Sync + 'static {
    /// An accepted connection.
    type Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static;

    /// Waits for a client. A trace shows the wait at `site`.
    fn next(
        &self,
        site: &'static Location<'static>,
    ) -> impl Future<Output = io::Result<Self::Stream>> + Send;
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    async fn next(&self, site: Site) -> io::Result<TcpStream> {
        Ok(self.accept_at(site).await?.0)
    }
}

impl Listener for UnixListener {
    type Stream = UnixStream;

    async fn next(&self, site: Site) -> io::Result<UnixStream> {
        Ok(self.accept_at(site).await?.0)
    }
}
