//! One deadline, as the runtime's futures use it. It declares no wait and makes no preemption check.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::clock::{NEVER, instant_at, nanos, nanos_at, span};
use super::store::{Key, Status, TimerStore};
use crate::machine::Thread;
use crate::park::Waiter;
use crate::runtime::Runtime;
use crate::sched::Shared;

/// A timer may fire late by a 32nd of its length, up to about half a millisecond, so that
/// neighbours share one wake-up.
const SLACK_SHIFT: u32 = 5;
const MOST_SLACK: u64 = 1 << 19;

/// Serves timers that other executors poll, on threads that have no runtime.
static STAND_IN: LazyLock<Runtime> = LazyLock::new(|| {
    Runtime::builder().procs(1).ignore_environment().build().expect("a thread for timers")
});

pub(crate) struct Timer {
    /// Zero once it has passed.
    deadline: u64,
    entry: Option<(Arc<TimerStore>, Key)>,
}

impl Timer {
    pub fn at(deadline: Instant) -> Self {
        Self::at_nanos(nanos_at(deadline))
    }

    #[inline]
    pub fn after(duration: Duration) -> Self {
        Self::at_nanos(nanos().saturating_add(span(duration)))
    }

    #[inline]
    pub(super) fn at_nanos(deadline: u64) -> Self {
        Self { deadline, entry: None }
    }

    pub fn reset(&mut self, deadline: Instant) {
        *self = Self::at(deadline);
    }

    pub fn poll(&mut self, cx: &Context<'_>) -> Poll<()> {
        if let Some((store, key)) = &self.entry {
            match store.poll(*key, cx) {
                Status::Pending => return Poll::Pending,
                Status::Fired => self.deadline = 0,
                Status::Closed => {}
            }
            self.entry = None;
        }
        if self.deadline == 0 {
            return Poll::Ready(());
        }
        let Some(length @ 1..) = self.deadline.checked_sub(nanos()) else { return Poll::Ready(()) };
        let slack = 1 << (length >> SLACK_SHIFT).clamp(1, MOST_SLACK).ilog2();
        let when = self.deadline.checked_next_multiple_of(slack).unwrap_or(NEVER).min(NEVER - 1);
        let waiter = Waiter::new(cx);
        let refused = Thread::with(|thread| match thread {
            Some(thread) => self.start(&thread.shared, thread.machine.proc(), when, waiter),
            None => Some(waiter),
        });
        if let Some(waiter) = refused {
            self.start(&STAND_IN.shared, None, when, waiter);
        }
        Poll::Pending
    }

    /// Gives the waiter back if the runtime has ended.
    fn start(
        &mut self,
        shared: &Shared,
        proc: Option<u32>,
        when: u64,
        waiter: Waiter,
    ) -> Option<Waiter> {
        let store = &shared.proc(proc.unwrap_or(0)).timers;
        let (key, is_earliest) = match store.add(when, waiter) {
            Ok(added) => added,
            Err(waiter) => return Some(waiter),
        };
        self.entry = Some((store.clone(), key));
        if is_earliest {
            shared.timer_added(when, proc.is_some());
        }
        None
    }
}

impl Drop for Timer {
    #[inline]
    fn drop(&mut self) {
        if let Some((store, key)) = &self.entry {
            store.cancel(*key);
        }
    }
}

impl std::fmt::Debug for Timer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Timer").field(&instant_at(self.deadline)).finish()
    }
}
