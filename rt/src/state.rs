//! The states of goroutines and Ps, and the transitions between them that are legal.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, Ordering};

/// The state of a goroutine. The numbers are Go's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GoState {
    /// Being made.
    Idle = 0,
    /// In a run queue.
    Runnable = 1,
    /// Being polled.
    Running = 2,
    /// Inside [`blocking`](crate::blocking).
    Syscall = 3,
    /// Parked until something wakes it.
    Waiting = 4,
    /// Finished, aborted or dropped at shutdown.
    Dead = 6,
}

/// The state of a P. The numbers are Go's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProcState {
    /// No thread holds it.
    Idle = 0,
    /// A thread holds it, or has been sent for.
    Running = 1,
    /// Its thread is inside [`blocking`](crate::blocking), so sysmon may take it.
    Syscall = 2,
    /// The world is stopped.
    Stopped = 3,
    /// GOMAXPROCS no longer includes it.
    Dead = 4,
}

pub(crate) trait State: Copy + Debug + PartialEq {
    fn code(self) -> u8;
    fn from_code(code: u8) -> Self;
    fn may_become(self, next: Self) -> bool;
}

impl State for GoState {
    #[inline(always)]
    fn code(self) -> u8 {
        self as u8
    }

    #[inline(always)]
    fn from_code(code: u8) -> Self {
        use GoState::*;
        [Idle, Runnable, Running, Syscall, Waiting].get(usize::from(code)).copied().unwrap_or(Dead)
    }

    #[inline(always)]
    fn may_become(self, next: Self) -> bool {
        use GoState::*;
        matches!(
            (self, next),
            (Dead, Idle)
                | (Idle | Running | Syscall | Waiting, Runnable)
                | (Runnable | Syscall, Running)
                | (Running, Syscall | Waiting)
                // All but `Running` die only at shutdown.
                | (Idle | Runnable | Running | Waiting, Dead)
        )
    }
}

impl State for ProcState {
    fn code(self) -> u8 {
        self as u8
    }

    fn from_code(code: u8) -> Self {
        use ProcState::*;
        [Idle, Running, Syscall, Stopped].get(usize::from(code)).copied().unwrap_or(Dead)
    }

    fn may_become(self, next: Self) -> bool {
        use ProcState::*;
        matches!(
            (self, next),
            (Idle | Syscall, Running)
                | (Running, Syscall)
                | (Running | Stopped, Idle)
                | (Idle | Running | Dead, Stopped)
                | (Stopped, Dead)
        )
    }
}

/// A state that one thread at a time may change, and any may read.
pub(crate) struct StateCell<S>(AtomicU8, PhantomData<S>);

impl<S: State> StateCell<S> {
    pub fn new(state: S) -> Self {
        Self(AtomicU8::new(state.code()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> S {
        S::from_code(self.0.load(Ordering::Acquire))
    }

    /// # Panics
    /// If the state is not `from`, or may not become `to`: either is a bug in the scheduler.
    #[inline(always)]
    pub fn change(&self, from: S, to: S) {
        if !from.may_become(to) || self.0.load(Ordering::Relaxed) != from.code() {
            self.illegal(from, to);
        }
        self.0.store(to.code(), Ordering::Release);
    }

    #[cold]
    fn illegal(&self, from: S, to: S) -> ! {
        panic!("illegal transition from {from:?} to {to:?}, in state {:?}", self.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "illegal transition from Waiting to Running")]
    fn a_waiting_goroutine_cannot_run_without_a_queue() {
        StateCell::new(GoState::Waiting).change(GoState::Waiting, GoState::Running);
    }

    #[test]
    #[should_panic(expected = "in state Stopped")]
    fn a_transition_must_start_from_the_present_state() {
        StateCell::new(ProcState::Stopped).change(ProcState::Idle, ProcState::Running);
    }
}
