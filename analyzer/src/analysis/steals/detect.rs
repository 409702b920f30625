//! Recognises the starts whose last move was a steal: from our runtime's records, or else from the queues.

use crate::Nanos;
use crate::analysis::queues::{Queues, Route, Stolen};
use crate::dense::{Dense, Handle};
use crate::timeline::{
    Cause, Fact, Note, Proc, ProcTransition, Sched, Slot, Thread, Transition, World,
};
use gmpscope_wire::extension::Queue;

/// A goroutine starts on a P that stole it.
#[derive(Clone, Copy, Debug)]
pub struct Steal {
    /// The goroutine.
    pub g: Slot,
    /// When it starts. The steal itself was no later.
    pub at: Nanos,
    /// The P that starts it.
    pub thief: Proc,
    /// The P that it was taken from, if that can be told.
    pub victim: Option<Proc>,
    /// Since when it had been runnable.
    pub since: Nanos,
    /// When it was taken, if that was recorded.
    pub taken: Option<Nanos>,
    /// Whether the trace proves it.
    pub certain: bool,
}

/// How a start came about.
#[derive(Clone, Copy, Debug)]
pub(super) enum Start {
    Stolen(Steal),
    Other { through_global: bool, maybe_stolen: bool },
}

#[derive(Clone, Copy, Default)]
enum LastMove {
    #[default]
    None,
    Global,
    Stolen(Raid),
}

#[derive(Clone, Copy)]
struct Raid {
    thief: Proc,
    victim: Proc,
    at: Nanos,
}

/// Recognises each steal. Give it every record.
///
/// The runtime's own goroutines count, as they do for the scheduler; an explicit selection narrows it.
#[derive(Default)]
pub struct Detector {
    ignores_extension: bool,
    queues: Queues,
    moves: Dense<Slot, LastMove>,
    raids: Dense<Thread, Option<Raid>>,
}

impl Detector {
    /// A detector that treats our traces as it does Go's.
    pub fn inferring() -> Self {
        Self { ignores_extension: true, ..Self::default() }
    }

    /// Whether it goes by records rather than inference.
    #[inline(always)]
    pub fn is_exact(&self, world: &World) -> bool {
        world.ours && !self.ignores_extension
    }

    /// The replayed queues. They stay empty while steals are read from records.
    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    /// Returns a steal if this is the start of a stolen goroutine. These add up to the estimate.
    #[inline(always)]
    pub fn goroutine(&mut self, transition: &Transition, world: &World) -> Option<Steal> {
        match self.start(transition, world)? {
            Start::Stolen(steal) => Some(steal),
            Start::Other { .. } => None,
        }
    }

    #[inline(always)]
    pub(super) fn start(&mut self, transition: &Transition, world: &World) -> Option<Start> {
        let Transition { g, at, closed, opened, .. } = *transition;
        let steal = |thief, victim, taken, certain| {
            Start::Stolen(Steal { g, at, thief, victim, since: closed.start, taken, certain })
        };
        let start = if self.is_exact(world) {
            let last = self.moves.take(g);
            match last {
                _ if transition.cause != Cause::Start => return None,
                LastMove::Stolen(raid) if opened.proc == Some(raid.thief) => {
                    steal(raid.thief, Some(raid.victim), Some(raid.at), true)
                }
                _ => Start::Other {
                    through_global: matches!(last, LastMove::Global),
                    maybe_stolen: false,
                },
            }
        } else {
            let arrival = self.queues.goroutine(transition, world)?;
            match (arrival.stolen, arrival.route, opened.proc) {
                (Stolen::Yes | Stolen::Maybe, Route::Stolen(victim), Some(thief)) => {
                    let victim = victim
                        .map(|victim| Proc::at(victim as usize))
                        .filter(|&victim| victim != thief);
                    steal(thief, victim, None, arrival.stolen == Stolen::Yes)
                }
                (Stolen::Yes, _, Some(thief)) => steal(thief, closed.proc, None, true),
                (stolen, route, _) => Start::Other {
                    through_global: route == Route::Global,
                    maybe_stolen: stolen == Stolen::Maybe,
                },
            }
        };
        (world.scope.work.is_none() || world.share(g, at, at).is_some()).then_some(start)
    }

    /// Follows a P.
    #[inline(always)]
    pub fn proc(&mut self, transition: &ProcTransition) {
        self.queues.proc(transition);
    }

    /// Follows a note.
    #[inline(always)]
    pub fn note(&mut self, note: &Note, world: &World) {
        match (note.fact, note.thread) {
            (Fact::Sched(Sched::Steal { thief, victim, .. }), Some(thread)) => {
                *self.raids.entry(thread) = Some(Raid { thief, victim, at: note.at });
            }
            (Fact::Sched(Sched::Stolen { g }), Some(thread)) => {
                *self.moves.entry(g) =
                    self.raids.entry(thread).map_or(LastMove::None, LastMove::Stolen);
            }
            (Fact::Sched(Sched::Placed { g, queue: Queue::Global, .. }), _) => {
                *self.moves.entry(g) = LastMove::Global
            }
            _ => self.queues.note(note, world),
        }
    }
}
