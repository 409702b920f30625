//! The fold that follows a trace's goroutines. It runs inside `summary`, so it only counts.

use gmpscope_wire::extension::{ObjectKind, Proof};

use super::census::Census;
use super::history::Finished;
use super::{Assume, Bundle, LeaksView, Options};
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{
    Analysis, Cause, Fact, Name, Note, ProcState, ProcTransition, Reason, Sched, Slot, Span,
    StackId, Transition, World,
};
use crate::{Damage, Nanos};

/// Finds the leaks in a trace. Its memory follows the live goroutines and the functions.
#[derive(Default)]
pub struct Leaks {
    /// Whether its census will meet no other, and so needs no ids.
    pub(super) is_alone: bool,
    lives: Dense<Slot, Life>,
    pub(super) finished: Dense<Name, Finished>,
    /// For a `go` statement's stack, that of a goroutine that ran it.
    pub(super) lineage: Dense<StackId, Option<StackId>>,

    /// Where the present stretch without a gap starts; `None` for the first.
    resumed: Option<Nanos>,
    /// Whether that stretch is over. What salvage finds after it lacks whole threads, and so the
    /// wake-ups and exits that a verdict would rest on.
    is_over: bool,
    /// No verdict rests on a gap, so only the longest stretch is judged.
    longest: Option<(Nanos, Census)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Life {
    pub longest_wait: Nanos,
    /// Zero for never.
    pub last_served: Nanos,
    pub wakes: u32,
    /// How often its creator had woken when it was created.
    pub round: u32,
    pub last_wait: Spot,
    /// What it last waited on, channels aside, in a trace of our runtime.
    pub object: Option<ObjectKind>,
    pub stuck: Option<Proof>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Spot {
    pub stack: Option<StackId>,
    pub reason: Reason,
}

/// Whether the runtime, not the program, made a goroutine wait.
#[inline(always)]
pub(super) fn is_imposed(reason: Reason) -> bool {
    matches!(reason, Reason::PREEMPTED | Reason::GC_ASSIST_WAIT | Reason::UNTIL_GC_ENDS)
}

impl Analysis for Leaks {
    fn order(&self) -> Order {
        Order::Causal
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, closed, .. } = *transition;
        match transition.cause {
            Cause::Unblock | Cause::Switch if !is_imposed(closed.reason) => {
                let life = self.lives.entry(g);
                life.wakes = life.wakes.wrapping_add(1);
                life.longest_wait = life.longest_wait.max(transition.duration());
                life.last_wait = Spot { stack: closed.stack, reason: closed.reason };
                if transition.by.is_some() || closed.reason == Reason::NETWORK {
                    life.last_served = at;
                }
            }
            Cause::Create => self.create(g, transition.by, transition.opened.stack, world),
            Cause::Destroy => self.destroy(g, at, world),
            Cause::Status => *self.lives.entry(g) = Life::default(),
            Cause::Gap => self.close_stretch(at, Some((g, closed)), world),
            _ => {}
        }
    }

    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        if transition.to == ProcState::Unknown {
            self.close_stretch(world.now, None, world);
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, _: &World) {
        match note.fact {
            Fact::Sched(Sched::WaitsOn { g, kind, .. }) => self.lives.entry(g).object = Some(kind),
            Fact::Sched(Sched::Stuck { g, proof }) => self.lives.entry(g).stuck = Some(proof),
            _ => {}
        }
    }

    #[inline(always)]
    fn prefetch(&self, g: Slot) {
        self.lives.prefetch(g);
    }

    fn gap(&mut self, start: Nanos, end: Nanos, world: &World) {
        self.close_stretch(start, None, world);
        (self.resumed, self.is_over) = (Some(end), false);
        self.finished.clear();
    }
}

impl Leaks {
    /// One that is only for [`finish`](Self::finish).
    pub(crate) fn alone() -> Self {
        Self { is_alone: true, ..Self::default() }
    }

    #[inline(always)]
    fn create(&mut self, g: Slot, by: Option<Slot>, stack: Option<StackId>, world: &World) {
        let round = by.and_then(|by| self.lives.get(by)).map_or(0, |life| life.wakes);
        *self.lives.entry(g) = Life { round, ..Life::default() };
        if let Some((stack, by)) = stack.zip(by) {
            *self.lineage.entry(stack) = world.goroutine(by).creation_stack;
        }
    }

    #[inline(always)]
    fn destroy(&mut self, g: Slot, at: Nanos, world: &World) {
        let goroutine = world.goroutine(g);
        if let Some(function) = goroutine.function {
            let start = self.start(world);
            let born = goroutine.created.unwrap_or_default().max(start);
            let finished = self.finished.entry(function);
            finished.lifetimes.record((at - born).0);
            finished.last_end = finished.last_end.max(at - start);
        }
    }

    #[inline(always)]
    pub(super) fn start(&self, world: &World) -> Nanos {
        self.resumed.unwrap_or(world.start)
    }

    pub(super) fn life(&self, g: Slot) -> Life {
        self.lives.get(g).copied().unwrap_or_default()
    }

    /// The verdicts, from this trace alone.
    pub fn finish(self, world: &World) -> LeaksView {
        let censuses = vec![self.census(world, "the trace")];
        super::judge(vec![Bundle { censuses, assume: Assume::Same }], &Options::default())
    }

    /// What the trace shows, to be [judged](super::judge) together with other inputs.
    pub fn census(mut self, world: &World, name: &str) -> Census {
        self.close_stretch(world.now, None, world);
        let (_, census) = self.longest.expect("the first stretch is always kept");
        Census { name: name.into(), damage: Damage::combined(&world.damage), ..census }
    }

    /// `lost` is the goroutine that the world has just forgotten, with the span that it was in.
    #[cold]
    fn close_stretch(&mut self, end: Nanos, lost: Option<(Slot, Span)>, world: &World) {
        let span = end - self.start(world);
        let was_over = std::mem::replace(&mut self.is_over, true);
        if !was_over && self.longest.as_ref().is_none_or(|(longest, _)| span > *longest) {
            self.longest = Some((span, self.take_census(lost, end, world)));
        }
    }
}
