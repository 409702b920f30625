//! What an event's thread holds, and the faults of not holding enough.

use gmpscope_wire::EventKind;

use super::{Binding, Breach, OrderError};
use crate::order::{LocalG, LocalP, LocalThread};

#[derive(Clone, Copy)]
pub(super) struct Context {
    pub kind: EventKind,
    pub thread: Option<LocalThread>,
    pub bound: Binding,
}

impl Context {
    #[inline(always)]
    pub fn require(self, holds: bool, otherwise: &'static str) -> Result<(), OrderError> {
        if holds { Ok(()) } else { Err(Breach::Invalid(self.kind, otherwise).into()) }
    }

    #[inline(always)]
    pub fn need<T>(self, value: Option<T>, otherwise: &'static str) -> Result<T, OrderError> {
        match value {
            Some(value) => Ok(value),
            None => Err(Breach::Invalid(self.kind, otherwise).into()),
        }
    }

    #[inline(always)]
    pub fn thread(self) -> Result<LocalThread, OrderError> {
        self.need(self.thread, "outside any thread")
    }

    #[inline(always)]
    pub fn p(self) -> Result<LocalP, OrderError> {
        self.need(self.bound.p, "on a thread without a P")
    }

    #[inline(always)]
    pub fn g(self) -> Result<LocalG, OrderError> {
        self.need(self.bound.g, "on a thread without a goroutine")
    }

    /// The goroutine of an event that only user code causes, which also needs a P.
    #[inline(always)]
    pub fn user(self) -> Result<LocalG, OrderError> {
        self.p().and_then(|_| self.g())
    }
}
