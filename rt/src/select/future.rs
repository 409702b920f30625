//! The future behind `select!`: it commits exactly one case.
//!
//! Cases are attempted one at a time while none is queued. If none is ready, all are queued behind one
//! gate, which lets a single peer through. So no two channels are ever locked together.

use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::Cases;
use crate::wait::scheduler::{self, Site, Timer, WaitReason, Waiter};
use crate::wait::{Gate, is_last_poll, yield_to_canceller};

/// What ends a `select!` in which no case is ready.
pub trait Fallback: Unpin {
    /// Whether there is one.
    const EXISTS: bool = true;

    /// Whether its time has come. Once true, it stays so.
    fn is_due(&mut self, cx: &mut Context<'_>) -> bool;
}

/// Neither `default` nor `timeout`.
#[derive(Debug)]
pub struct NoFallback;

impl Fallback for NoFallback {
    const EXISTS: bool = false;

    #[inline]
    fn is_due(&mut self, _: &mut Context<'_>) -> bool {
        false
    }
}

/// `default`.
#[derive(Debug)]
pub struct AtOnce;

impl Fallback for AtOnce {
    #[inline]
    fn is_due(&mut self, _: &mut Context<'_>) -> bool {
        true
    }
}

/// `timeout(limit)`. Its clock starts when the select first has to wait, so a busy one never reads it.
pub struct After {
    limit: Duration,
    timer: Option<Timer>,
    due: bool,
}

impl After {
    /// A timeout that has not started.
    #[inline]
    pub fn new(limit: Duration) -> Self {
        Self { limit, timer: None, due: false }
    }
}

impl Fallback for After {
    fn is_due(&mut self, cx: &mut Context<'_>) -> bool {
        let timer = self.timer.get_or_insert_with(|| Timer::after(self.limit));
        self.due = self.due || timer.poll(cx).is_ready();
        self.due
    }
}

pin_project! {
    /// Gives the case that was taken, or `None` for the fallback.
    #[must_use]
    pub struct Select<C, F> {
        // Dropped before `gate`, which enlisted cases point at.
        #[pin]
        cases: C,
        gate: Gate,
        // While the cases are enlisted, the cell of the goroutine that the gate wakes, or 0.
        enlisted: Option<usize>,
        fallback: F,
        site: Site,
        #[pin]
        pinned: std::marker::PhantomPinned,
    }
}

impl<C: Cases, F: Fallback> Select<C, F> {
    /// A select that has tried nothing yet.
    #[inline]
    #[track_caller]
    pub fn new(cases: C, fallback: F) -> Self {
        const { assert!(C::LEN <= u64::BITS, "select! takes at most 64 cases") };
        Self {
            cases,
            gate: Gate::new(),
            enlisted: None,
            fallback,
            site: Location::caller(),
            pinned: std::marker::PhantomPinned,
        }
    }
}

impl<C: Cases, F: Fallback> Future for Select<C, F> {
    type Output = Option<C::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut cases, gate, site) = (this.cases, &*this.gate, *this.site);
        let mut waits = if let Some(cell) = *this.enlisted {
            // Polled for another future's sake, a select keeps its place in the queues if it can.
            gate.is_open()
                && cases.only_queues()
                && scheduler::wakes_cell(cx, cell)
                && !is_last_poll()
                && !this.fallback.is_due(cx)
        } else {
            ready!(scheduler::poll_preempt(cx, site));
            false
        };
        while !waits {
            let served = this.enlisted.take().and_then(|_| cases.as_mut().withdraw());
            let mut untried = served.map_or_else(|| cases.candidates(), |index| 1 << index);
            while untried != 0 {
                if let Poll::Ready(taken) = cases.as_mut().attempt(draw(&mut untried), cx) {
                    return Poll::Ready(Some(taken));
                }
            }
            if this.fallback.is_due(cx) {
                return Poll::Ready(None);
            }
            if is_last_poll() {
                return yield_to_canceller(cx);
            }
            if !cases.any_enabled() {
                // It leaves no waker behind, which is what proves it stuck.
                scheduler::waiting(
                    if F::EXISTS { WaitReason::Select } else { WaitReason::Forever },
                    site,
                    0,
                );
                return Poll::Pending;
            }
            let waiter = Waiter::new(cx);
            *this.enlisted = Some(waiter.cell());
            // SAFETY: no case is enlisted. The gate is pinned with the cases, and dropped after them.
            waits = unsafe {
                gate.open(waiter);
                cases.as_mut().enlist(cx, gate)
            };
        }
        scheduler::waiting(WaitReason::Select, site, 0);
        Poll::Pending
    }
}

/// Removes one of the set bits, each as likely as any other, and gives its index. Starting at a random
/// case and going round would favour a ready case that follows idle ones.
#[inline]
fn draw(untried: &mut u64) -> u32 {
    let mut left = *untried;
    if !left.is_power_of_two() {
        for _ in 0..scheduler::random_below(left.count_ones()) {
            left &= left - 1;
        }
    }
    let index = left.trailing_zeros();
    *untried &= !(1 << index);
    index
}
