//! Follows whose turn it is on a connection, to tell a stalled client from a slow handler.
//!
//! Requests only bump counters, so they need no timers. The connection looks at them now and then.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The counters guard no other memory, and a stale look is put right by the next.
#[derive(Default)]
pub(super) struct Activity {
    /// Handlers and response bodies that have yet to produce something.
    working: AtomicUsize,
    /// Request bodies for which somebody waits.
    starved: AtomicUsize,
    /// Changes with each sign of life. Bytes of an unfinished request head are none.
    progress: AtomicUsize,
}

impl Activity {
    /// A number that stays the same only while the connection waits for its client in vain.
    pub fn pulse(&self) -> usize {
        if !self.waits_for_client() {
            self.advance();
        }
        self.progress.load(Relaxed)
    }

    pub fn waits_for_client(&self) -> bool {
        self.working.load(Relaxed) <= self.starved.load(Relaxed)
    }

    fn advance(&self) {
        self.progress.store(self.progress.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

/// One request's or body's share of a counter, given back on drop.
pub(super) struct Turn {
    activity: Arc<Activity>,
    counter: fn(&Activity) -> &AtomicUsize,
    is_counted: bool,
}

impl Turn {
    pub fn of_server(activity: &Arc<Activity>) -> Self {
        Self { activity: Arc::clone(activity), counter: |a| &a.working, is_counted: false }
    }

    fn of_client(activity: &Arc<Activity>) -> Self {
        Self { activity: Arc::clone(activity), counter: |a| &a.starved, is_counted: false }
    }

    /// Counts this turn for as long as polls are pending.
    pub fn follow<T>(&mut self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            self.activity.advance();
        }
        self.count(poll.is_pending());
        poll
    }

    fn count(&mut self, is_counted: bool) {
        if self.is_counted != is_counted {
            self.is_counted = is_counted;
            let counter = (self.counter)(&self.activity);
            if is_counted {
                counter.fetch_add(1, Relaxed)
            } else {
                counter.fetch_sub(1, Relaxed)
            };
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.count(false);
    }
}

/// The body of a request that [`serve`](super::serve) received.
pub struct RequestBody {
    body: Incoming,
    /// Most requests have no body to wait for.
    turn: Option<Turn>,
}

impl RequestBody {
    pub(super) fn new(body: Incoming, activity: &Arc<Activity>) -> Self {
        Self { turn: (!body.is_end_stream()).then(|| Turn::of_client(activity)), body }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    #[track_caller]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let poll = Pin::new(&mut self.body).poll_frame(cx);
        if poll.is_pending() {
            // hyper passes the bytes through a channel of its own, but the wait is for the client.
            let site = std::panic::Location::caller();
            crate::park::waiting(crate::park::WaitReason::Network, site, 0);
        }
        match &mut self.turn {
            Some(turn) => turn.follow(poll),
            None => poll,
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl std::fmt::Debug for RequestBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.body.fmt(f)
    }
}

/// A stream on which each write counts as progress, so that a slow download is no stall.
pub(super) struct Watched<S> {
    pub stream: S,
    pub activity: Arc<Activity>,
}

impl<S> Watched<S> {
    fn note<T>(&self, write: Poll<T>) -> Poll<T> {
        if write.is_ready() {
            self.activity.advance();
        }
        write
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, buffers);
        self.note(write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
