//! Waiting for a moment to come, once or at a steady beat.

use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::clock::{instant_at, nanos, span};
use super::timer::Timer;
use crate::park::{self, Site, WaitReason};

/// Waits for at least `duration`, counted from this call.
#[track_caller]
#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    Sleep { timer: Timer::after(duration), site: Location::caller() }
}

/// Waits until `deadline`.
#[track_caller]
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { timer: Timer::at(deadline), site: Location::caller() }
}

/// The future of [`sleep`] and [`sleep_until`]. Dropping it cancels its timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless you `.await` them"]
pub struct Sleep {
    timer: Timer,
    site: Site,
}

impl Sleep {
    /// Moves the deadline, whether or not it has passed. The new one counts from the next poll on.
    pub fn reset(&mut self, deadline: Instant) {
        self.timer.reset(deadline);
    }
}

#[inline]
fn poll_sleep(timer: &mut Timer, cx: &Context<'_>, site: Site) -> Poll<()> {
    ready!(park::poll_preempt(cx, site));
    let poll = timer.poll(cx);
    if poll.is_pending() {
        park::waiting(WaitReason::Sleep, site, 0);
    }
    poll
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let site = self.site;
        poll_sleep(&mut self.timer, cx, site)
    }
}

/// Ticks at a steady period. As in Go, ticks that a slow receiver misses are dropped, and the beat is kept.
#[derive(Debug)]
pub struct Ticker {
    timer: Timer,
    next: u64,
    period: u64,
}

impl Ticker {
    /// A ticker whose first tick is one `period` from now.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn new(period: Duration) -> Self {
        assert!(!period.is_zero(), "a ticker's period must not be zero");
        let next = nanos().saturating_add(span(period));
        Self { timer: Timer::at_nanos(next), next, period: span(period) }
    }

    /// Starts again from now, with a new period.
    #[track_caller]
    pub fn reset(&mut self, period: Duration) {
        *self = Self::new(period);
    }

    /// Waits for the next tick, and returns when it was due. Cancelling this loses no tick.
    #[track_caller]
    pub fn tick(&mut self) -> impl Future<Output = Instant> + Unpin {
        let site = Location::caller();
        poll_fn(move |cx| {
            ready!(poll_sleep(&mut self.timer, cx, site));
            let (due, missed) = (self.next, nanos().saturating_sub(self.next) / self.period);
            self.next = due.saturating_add((missed + 1).saturating_mul(self.period));
            self.timer = Timer::at_nanos(self.next);
            Poll::Ready(instant_at(due))
        })
    }
}
