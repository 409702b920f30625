//! Tells why a running goroutine became runnable. Go records only "preempted"; our runtime, the cause.

use gmpscope_wire::extension::PreemptCause;
use serde::Serialize;

use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{
    ActivityKind, Cause, Fact, Note, Proc, Reason, Sched, Slot, StackId, State, Transition, World,
};

/// How long sysmon lets a P go without a fresh start.
const TIME_SLICE: Nanos = Nanos::millis(10);
/// A request that reached a P just after it had obeyed the last one ends the next run this soon.
const STALE_REQUEST: Nanos = Nanos::millis(1);

/// Why a goroutine gave up its P although it could have gone on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It used up its time slice.
    TimeSlice,
    /// The world was being stopped.
    StopTheWorld,
    /// The collector or the tracer wanted the P.
    RuntimeRequest,
    /// It asked to.
    Yield,
    /// It passed a starved lock and its time slice to the next in line.
    Handoff,
}

impl Kind {
    /// Whether it was against the goroutine's will.
    pub fn is_preemption(self) -> bool {
        !matches!(self, Self::Yield | Self::Handoff)
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        ["time_slice", "stop_the_world", "runtime_request", "yield", "handoff"][self as usize]
    }
}

impl From<PreemptCause> for Kind {
    fn from(cause: PreemptCause) -> Self {
        match cause {
            PreemptCause::TimeSlice => Self::TimeSlice,
            PreemptCause::StopTheWorld => Self::StopTheWorld,
            PreemptCause::RuntimeRequest => Self::RuntimeRequest,
        }
    }
}

/// One preemption, yield or hand-off.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// The goroutine.
    pub g: Slot,
    /// When it stopped.
    pub at: Nanos,
    /// The P that it left.
    pub proc: Option<Proc>,
    /// Why.
    pub kind: Kind,
    /// Whether `kind` is inferred.
    pub inferred: bool,
    /// Where.
    pub stack: Option<StackId>,
    /// Whether it took a signal to stop it, because it made no calls.
    pub by_signal: bool,
    /// How long it had held the P; `None` if it already did when the trace or window began.
    pub ran: Option<Nanos>,
    /// How long it then waited for a P; `None` if it was still waiting at the end.
    pub delay: Option<Nanos>,
}

/// What the innermost frames of a stop's stack say.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf {
    pub is_handoff: bool,
    by_signal: bool,
}

/// [`Leaf`], worked out once for each stack.
#[derive(Default)]
pub(crate) struct Leaves(Dense<StackId, Option<Leaf>>);

impl Leaves {
    #[inline]
    pub fn of(&mut self, stack: Option<StackId>, world: &World) -> Leaf {
        let Some(id) = stack else { return Leaf::default() };
        *self.0.entry(id).get_or_insert_with(|| {
            let has = |prefix| {
                world.symbols.frames(stack).take(2).any(|frame| frame.function.starts_with(prefix))
            };
            Leaf { is_handoff: has("runtime.goyield"), by_signal: has("runtime.asyncPreempt") }
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Turn {
    /// When the P last started a goroutine; `None` if that was not seen.
    started: Option<Nanos>,
    /// When its time slice began: a goroutine from runnext carries on with that of the one before.
    slice: Option<Nanos>,
    /// When it last ended a time slice.
    expired: Option<Nanos>,
}

/// Recognises each stop. Give it every transition and note.
#[derive(Default)]
pub struct Classifier {
    turns: Dense<Proc, Turn>,
    waiting: Dense<Slot, Option<Stop>>,
    leaves: Leaves,
    stops_of_the_world: u32,
}

impl Classifier {
    /// Returns a stop once the wait after it is over, which is when the goroutine starts or the run ends.
    ///
    /// Stops of goroutines that the user did not ask to see are left out.
    #[inline(always)]
    pub fn goroutine(&mut self, transition: &Transition, world: &World) -> Option<Stop> {
        let Transition { closed, opened, at, .. } = transition;
        if let (Cause::Start, Some(p)) = (transition.cause, opened.proc) {
            let turn = self.turns.entry(p);
            let from_runnext = closed.cause != Cause::Stop
                && closed.proc == opened.proc
                && Some(closed.start) >= turn.started;
            if !from_runnext {
                turn.slice = Some(*at);
            }
            turn.started = Some(*at);
        } else if transition.cause == Cause::Stop {
            self.stop(transition, world);
        }
        if closed.cause != Cause::Stop {
            return None;
        }
        let delay = (opened.state != State::Unknown).then(|| transition.duration());
        self.waiting.take(transition.g).map(|stop| Stop { delay, ..stop })
    }

    #[inline(never)]
    fn stop(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, opened, .. } = *transition;
        let mut nowhere = Turn::default();
        let turn = opened.proc.map_or(&mut nowhere, |p| self.turns.entry(p));
        let known_since = world.gaps.last().map_or(world.start, |gap| gap.end);
        let started = turn.started.filter(|&started| started >= known_since);
        let leaf = self.leaves.of(opened.stack, world);
        let kind = if opened.reason != Reason::PREEMPTED {
            Kind::Yield
        } else if leaf.is_handoff {
            Kind::Handoff
        } else if self.stops_of_the_world > 0 {
            Kind::StopTheWorld
        } else if at - turn.slice.unwrap_or(known_since) >= TIME_SLICE
            || started.zip(turn.expired).is_some_and(|(started, expired)| {
                at - started < STALE_REQUEST && turn.slice >= Some(expired)
            })
        {
            Kind::TimeSlice
        } else {
            Kind::RuntimeRequest
        };
        turn.expired = (kind == Kind::TimeSlice).then_some(at);
        *self.waiting.entry(g) = world.share(g, at, at).map(|_| Stop {
            g,
            at,
            proc: opened.proc,
            kind,
            inferred: kind.is_preemption(),
            stack: opened.stack,
            by_signal: leaf.by_signal,
            ran: started.map(|started| at - started),
            delay: None,
        });
    }

    /// Follows stops of the world, and the causes that our runtime records.
    #[inline(always)]
    pub fn note(&mut self, note: &Note) {
        match note.fact {
            Fact::Begin(activity) if activity.kind == ActivityKind::StopTheWorld => {
                self.stops_of_the_world += 1
            }
            Fact::End { activity, .. } if activity.kind == ActivityKind::StopTheWorld => {
                self.stops_of_the_world = self.stops_of_the_world.saturating_sub(1);
            }
            Fact::Sched(Sched::Preempted { g, cause }) => {
                if let Some(stop) = self.waiting.entry(g) {
                    (stop.kind, stop.inferred) = (cause.into(), false);
                }
            }
            _ => {}
        }
    }
}
