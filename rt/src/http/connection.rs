//! The goroutine of one connection: drives hyper until the client leaves or stalls, or the
//! server shuts down.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use slab::Slab;
use tokio::io::{AsyncRead, AsyncWrite};

use super::activity::{Activity, Watched};
use super::hyper_rt::Executor;
use super::request::{HttpService, Requests};
use crate::atomics::lock;
use crate::park::{self, Site, WaitReason, Waiter};
use crate::time::Timer;

/// A stall is noticed within this fraction of its timeout.
const LOOKS_PER_TIMEOUT: u32 = 4;

/// What the connections of one server share.
pub(super) struct Shared {
    protocols: auto::Builder<Executor>,
    stall_timeout: Duration,
    shutdown_timeout: Duration,
    /// Set before `waiters` are woken under their lock, which orders it.
    is_draining: AtomicBool,
    /// A place for each connection, taken once: a shared context would be locked at every poll.
    waiters: Mutex<Slab<Option<Waiter>>>,
}

impl Shared {
    pub fn new(stall_timeout: Duration, shutdown_timeout: Duration) -> Self {
        let mut protocols = auto::Builder::new(Executor);
        // For WebSockets over HTTP/2.
        protocols.http2().enable_connect_protocol();
        let (is_draining, waiters) = Default::default();
        Self { protocols, stall_timeout, shutdown_timeout, is_draining, waiters }
    }

    /// Tells every connection to finish its requests and close.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
        let waiters: Vec<_> =
            lock(&self.waiters).iter_mut().filter_map(|(_, w)| w.take()).collect();
        waiters.into_iter().for_each(Waiter::wake);
    }
}

/// Errors are the client's doing and end only this connection, so none is reported.
pub(super) async fn serve<I, S>(
    shared: &Shared,
    site: Site,
    setup: impl Future<Output = io::Result<(I, S)>>,
) where
    I: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    S: HttpService,
{
    let activity = Arc::new(Activity::default());
    let mut watchdog = Watchdog::new(shared, &activity);

    let mut setup = pin!(setup);
    let set_up = poll_fn(|cx| match watchdog.poll(cx) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => setup.as_mut().poll(cx).map(Result::ok),
    });
    let Some((stream, service)) = set_up.await else { return };

    let stream = TokioIo::new(Watched { stream, activity: Arc::clone(&activity) });
    let requests =
        Requests { service: TowerToHyperService::new(service), activity: Arc::clone(&activity) };
    let mut connection = pin!(shared.protocols.serve_connection_with_upgrades(stream, requests));
    poll_fn(|cx| {
        while let Poll::Ready(order) = watchdog.poll(cx) {
            match order {
                Order::Drain => connection.as_mut().graceful_shutdown(),
                Order::Close => return Poll::Ready(()),
            }
        }
        let poll = connection.as_mut().poll(cx).map(drop);
        // After a response, hyper does not ask again a socket that it is already waiting for.
        if poll.is_pending() && !park::has_declared_wait() && activity.waits_for_client() {
            park::waiting(WaitReason::Network, site, 0);
        }
        poll
    })
    .await;
}

enum Order {
    Drain,
    Close,
}

struct Watchdog<'a> {
    shared: &'a Shared,
    activity: &'a Activity,
    place: Option<usize>,
    timer: Timer,
    pulse: usize,
    quiet_looks: u32,
    is_draining: bool,
}

impl<'a> Watchdog<'a> {
    fn new(shared: &'a Shared, activity: &'a Activity) -> Self {
        let timer = Timer::after(shared.stall_timeout / LOOKS_PER_TIMEOUT);
        Self { shared, activity, place: None, timer, pulse: 0, quiet_looks: 0, is_draining: false }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Order> {
        if self.place.is_none() {
            let waiter = Waiter::new(cx);
            self.place = Some(lock(&self.shared.waiters).insert(Some(waiter)));
        }
        if !self.is_draining && self.shared.is_draining.load(Relaxed) {
            self.is_draining = true;
            self.timer = Timer::after(self.shared.shutdown_timeout);
            return Poll::Ready(Order::Drain);
        }
        while self.timer.poll(cx).is_ready() {
            let pulse = self.activity.pulse();
            self.quiet_looks = if pulse == self.pulse { self.quiet_looks + 1 } else { 0 };
            if self.is_draining || self.quiet_looks == LOOKS_PER_TIMEOUT {
                return Poll::Ready(Order::Close);
            }
            self.pulse = pulse;
            let period = self.shared.stall_timeout / LOOKS_PER_TIMEOUT;
            self.timer = Timer::after(period.max(Duration::from_millis(1)));
        }
        Poll::Pending
    }
}

impl Drop for Watchdog<'_> {
    fn drop(&mut self) {
        let _waiter = self.place.map(|place| lock(&self.shared.waiters).remove(place));
    }
}
