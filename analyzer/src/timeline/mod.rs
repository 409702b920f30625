//! Ordered events to one stream of transitions, which every analysis folds. Keeps no span once it closes.

mod activities;
mod annotations;
mod extension;
mod goroutines;
mod mend;
pub mod naming;
mod reason;
mod record;
mod remap;
mod run;
mod scope;
mod statuses;
mod stitcher;
mod symbols;
mod world;

pub use reason::Reason;
pub use record::{
    Activity, ActivityKind, Cause, Fact, Note, ProcState, ProcTransition, Sched, Span, State,
    TaskId, Transition,
};
pub(crate) use run::stitch;
pub use scope::{Scope, Work};
pub use symbols::{Frame, FrameId, Name, StackId, Symbols, Text};
pub use world::{GoId, Goroutine, Machine, Proc, Processor, Slot, Thread, World};

use crate::Nanos;
pub use crate::order::Order;

/// A fold over a trace. Each call comes with the [`World`] as it is just after that record.
///
/// Time never runs back for one goroutine or P, nor (in [`Order::Timed`]) within a generation, but may by a
/// few milliseconds between generations.
///
/// The run starts with a [`Cause::Status`] transition for everything that exists
/// already, and ends with a [`Cause::End`] for everything left, so every span is closed exactly once.
///
/// Every goroutine is reported; [`World::shows`] and [`World::share`] say what the user asked to see.
#[expect(unused_variables)]
pub trait Analysis {
    /// A goroutine changed state.
    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {}

    /// A P changed state.
    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, world: &World) {}

    /// Anything else happened.
    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {}

    /// The goroutine has ended, or the run has. Its function is now final, and its slot may be reused.
    #[inline(always)]
    fn retire(&mut self, g: Slot, world: &World) {}

    /// Nothing is known from `start` to `end`. Every span and activity has just been closed.
    fn gap(&mut self, start: Nanos, end: Nanos, world: &World) {}

    /// A record of this goroutine is likely to come soon. Said only when there are too many to stay in
    /// the processor's cache, so that an analysis can [prefetch](crate::dense::Dense::prefetch) its own state.
    #[inline(always)]
    fn prefetch(&self, g: Slot) {}

    /// How strictly it needs records by time. Less is faster.
    fn order(&self) -> Order {
        Order::Timed
    }

    /// Whether the run may as well end, as when its output can no longer be written. Asked now and then.
    fn has_given_up(&self) -> bool {
        false
    }
}

/// Writes every method of [`Analysis`] but `order` as the same call on each part.
///
/// `analysis_of_parts!(self => self.latency, self.load);` is a whole `impl` body.
#[macro_export]
macro_rules! analysis_of_parts {
    ($this:ident => $($part:expr),*) => {
        $crate::analysis_of_parts!(@ $this [$($part),*] goroutine(transition: &$crate::timeline::Transition));
        $crate::analysis_of_parts!(@ $this [$($part),*] proc(transition: &$crate::timeline::ProcTransition));
        $crate::analysis_of_parts!(@ $this [$($part),*] note(note: &$crate::timeline::Note));
        $crate::analysis_of_parts!(@ $this [$($part),*] retire(g: $crate::timeline::Slot));
        fn gap(&mut $this, start: $crate::Nanos, end: $crate::Nanos, world: &$crate::timeline::World) {
            $($part.gap(start, end, world);)*
        }
        #[inline(always)]
        fn prefetch(&$this, g: $crate::timeline::Slot) {
            $($part.prefetch(g);)*
        }
        fn has_given_up(&$this) -> bool {
            false $(|| $part.has_given_up())*
        }
    };
    (@ $this:ident [$($part:expr),*] $method:ident($arg:ident: $type:ty)) => {
        #[inline(always)]
        fn $method(&mut $this, $arg: $type, world: &$crate::timeline::World) {
            $($part.$method($arg, world);)*
        }
    };
}

/// Only reads and checks the trace.
impl Analysis for () {
    fn order(&self) -> Order {
        Order::Causal
    }
}

impl<A: Analysis + ?Sized> Analysis for &mut A {
    analysis_of_parts!(self => **self);

    fn order(&self) -> Order {
        (**self).order()
    }
}

macro_rules! tuples {
    ($([$($type:ident $field:tt),*])*) => {
        $(impl<$($type: Analysis),*> Analysis for ($($type,)*) {
            analysis_of_parts!(self => $(self.$field),*);

            fn order(&self) -> Order {
                Order::Causal$(.min(self.$field.order()))*
            }
        })*
    };
}

tuples!([A 0, B 1] [A 0, B 1, C 2] [A 0, B 1, C 2, D 3] [A 0, B 1, C 2, D 3, E 4] [A 0, B 1, C 2, D 3, E 4, F 5]);
