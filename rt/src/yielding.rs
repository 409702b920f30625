//! Giving up the P: by choice, or when the scheduler asks.

use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::machine::Yield;
use crate::park::{self, Site};

/// The future of [`yield_now`], [`gosched`] and [`checkpoint`].
#[derive(Debug)]
#[must_use = "futures do nothing unless you `.await` them"]
pub struct Pause {
    /// `None` once it has yielded.
    how: Option<Yield>,
    site: Site,
}

/// Lets the other goroutines queued on this P run first. Cheaper than [`gosched`].
#[track_caller]
#[inline]
pub fn yield_now() -> Pause {
    Pause::new(Yield::Local, Location::caller())
}

/// Moves to the back of the global queue, as Go's `runtime.Gosched` does.
#[track_caller]
#[inline]
pub fn gosched() -> Pause {
    Pause::new(Yield::Global, Location::caller())
}

/// Yields only if the 10 ms time slice is over or the world is being stopped.
/// Put it in long computations: otherwise it costs about a nanosecond.
#[track_caller]
#[inline]
pub fn checkpoint() -> Pause {
    Pause::new(Yield::Preempted, Location::caller())
}

impl Pause {
    #[inline]
    pub(crate) fn new(how: Yield, site: Site) -> Self {
        Self { how: Some(how), site }
    }
}

impl Future for Pause {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.how.take() {
            None => Poll::Ready(()),
            Some(Yield::Preempted) => park::poll_preempt(cx, self.site),
            Some(how) => {
                park::reschedule(cx, how, self.site);
                Poll::Pending
            }
        }
    }
}
