//! The netpoller: turns epoll's or kqueue's events into a batch of goroutines to wake.
//!
//! It has no thread. Idle Ms and sysmon call it, and it knows nothing of kinds of socket.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mio::{Events, Interest, Token};
use slab::Slab;

use super::readiness::Descriptor;
use crate::Handle;
use crate::atomics::lock;
use crate::park::Waiter;
use crate::sched::poller::Poller;

const INTERRUPT: Token = Token(usize::MAX);
/// What a P leaves stays in the kernel's queue, in order, for whichever P is free first. Go's 128 make
/// the others steal, and requests overtake one another: p99 is half as high again.
const EVENTS_PER_POLL: usize = 32;

pub(super) struct Netpoller {
    selector: Mutex<(mio::Poll, Events)>,
    registry: mio::Registry,
    /// Indexed by token. A late event for a reused token only makes its socket try a call.
    descriptors: Mutex<Slab<Arc<Descriptor>>>,
    pub waiters: AtomicUsize,
    interrupter: mio::Waker,
    /// Set before `interrupter` fires, since a poll that does not block may swallow its event.
    interrupted: AtomicBool,
    shut_down: AtomicBool,
}

impl Netpoller {
    /// The calling goroutine's poller, which the first socket creates.
    pub fn current() -> io::Result<Arc<Self>> {
        let outside = || io::Error::other("sockets must be created inside a gmpscope runtime");
        Handle::try_current().ok_or_else(outside)?.poller(Self::new)
    }

    fn new() -> io::Result<Self> {
        let selector = mio::Poll::new()?;
        Ok(Self {
            registry: selector.registry().try_clone()?,
            interrupter: mio::Waker::new(selector.registry(), INTERRUPT)?,
            selector: Mutex::new((selector, Events::with_capacity(EVENTS_PER_POLL))),
            descriptors: Mutex::default(),
            waiters: AtomicUsize::new(0),
            interrupted: AtomicBool::new(false),
            shut_down: AtomicBool::new(false),
        })
    }

    pub fn register(
        &self,
        socket: &mut impl mio::event::Source,
    ) -> io::Result<(Token, Arc<Descriptor>)> {
        let descriptor = Arc::default();
        let token = Token(lock(&self.descriptors).insert(Arc::clone(&descriptor)));
        self.registry
            .register(socket, token, Interest::READABLE | Interest::WRITABLE)
            .inspect_err(|_| drop(lock(&self.descriptors).remove(token.0)))?;
        Ok((token, descriptor))
    }

    pub fn deregister(&self, socket: &mut impl mio::event::Source, token: Token) {
        // Closing would not do: epoll keeps reporting a socket while any duplicate of it is open.
        // If this fails the socket is already gone from the set.
        let _ = self.registry.deregister(socket);
        let descriptor = lock(&self.descriptors).remove(token.0);
        self.signal_both(&descriptor, &mut Vec::new());
    }

    pub fn is_shut_down(&self) -> bool {
        self.shut_down.load(SeqCst)
    }

    fn signal_both(&self, descriptor: &Descriptor, ready: &mut Vec<Waiter>) {
        descriptor.with_both(|both| {
            both.into_iter().for_each(|mut readiness| readiness.signal(false, ready, &self.waiters))
        });
    }

    fn dispatch(&self, events: &Events, ready: &mut Vec<Waiter>) {
        let descriptors = lock(&self.descriptors);
        for event in events {
            let Some(descriptor) = descriptors.get(event.token().0) else { continue };
            descriptor.with_both(|[mut read, mut write]| {
                let closed = event.is_read_closed() || event.is_error();
                if event.is_readable() || closed {
                    read.signal(closed, ready, &self.waiters);
                }
                let closed = event.is_write_closed() || event.is_error();
                if event.is_writable() || closed {
                    write.signal(closed, ready, &self.waiters);
                }
            });
        }
    }
}

impl Poller for Netpoller {
    fn poll(&self, mut timeout: Option<Duration>, ready: &mut Vec<Waiter>) {
        let blocks = timeout != Some(Duration::ZERO);
        let mut selector =
            if blocks { Some(lock(&self.selector)) } else { self.selector.try_lock().ok() };
        let Some((selector, events)) = selector.as_deref_mut() else { return };
        if blocks && self.interrupted.load(SeqCst) {
            timeout = Some(Duration::ZERO);
        }
        let polled = selector.poll(events, timeout);
        if blocks {
            self.interrupted.store(false, SeqCst);
        }
        match polled {
            Ok(()) if events.is_empty() => {}
            Ok(()) => self.dispatch(events, ready),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => panic!("the netpoller failed: {error}"),
        }
    }

    fn interrupt(&self) {
        if !self.interrupted.swap(true, SeqCst) {
            self.interrupter.wake().expect("the netpoller can be interrupted");
        }
    }

    fn has_waiters(&self) -> bool {
        self.waiters.load(SeqCst) > 0
    }

    fn shut_down(&self, ready: &mut Vec<Waiter>) {
        self.shut_down.store(true, SeqCst);
        for (_, descriptor) in lock(&self.descriptors).iter() {
            self.signal_both(descriptor, ready);
        }
    }
}
