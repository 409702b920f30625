//! Spans, samples or creations added up by stack, for flame graphs.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{
    Analysis, Cause, Fact, Frame, Name, Note, Order, Reason, Slot, StackId, State, Transition,
    World,
};
use crate::view::{StackProfile, StackSample};

/// What a profile measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// CPU samples, if the trace has them
    Cpu,
    /// Time running, by the stack at which each run ended
    Running,
    /// All time, by stack and state
    Wall,
    /// Time waiting for a P, by the stack that made the goroutine runnable
    Sched,
    /// Time blocked on channels, selects and locks
    Sync,
    /// Time blocked on the network
    Net,
    /// Time in system calls
    Syscall,
    /// Goroutines created, by the stack that created them
    Created,
}

impl Kind {
    /// Its word, its title and what it counts.
    fn describe(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Cpu => ("cpu", "CPU samples", "samples"),
            Self::Running => ("running", "Time running, by where each run ended", "runs"),
            Self::Wall => ("wall", "Wall time of all goroutines, by state", "spans"),
            Self::Sched => {
                ("sched", "Time waiting for a P, by what made the goroutine runnable", "waits")
            }
            Self::Sync => ("sync", "Time blocked on channels and locks", "waits"),
            Self::Net => ("net", "Time blocked on the network", "waits"),
            Self::Syscall => ("syscall", "Time in system calls", "calls"),
            Self::Created => ("created", "Goroutines created", "goroutines"),
        }
    }
}

/// The frame that is drawn on top of a stack.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Top {
    Nothing,
    State(State, Reason),
    Function(Option<Name>),
}

#[derive(Clone, Copy)]
struct Sum {
    stack: Option<StackId>,
    top: Top,
    unfinished: bool,
    first_run: bool,
    count: u64,
    time: Nanos,
}

#[derive(Default)]
struct Sums(SmallVec<[Sum; 1]>);

impl Sums {
    #[inline(always)]
    fn add(&mut self, new: Sum) {
        let key = |sum: &Sum| (sum.stack, sum.top, sum.unfinished, sum.first_run);
        match self.0.iter_mut().find(|sum| key(sum) == key(&new)) {
            Some(sum) => (sum.count, sum.time) = (sum.count + new.count, sum.time + new.time),
            None => self.0.push(new),
        }
    }
}

/// Builds one kind of profile.
pub struct Profile {
    kind: Kind,
    by_stack: Dense<StackId, Sums>,
    /// What has no stack is drawn under its goroutine's function.
    by_function: Dense<Name, Sums>,
    unplaced: Sums,
    /// Kept until it is known what the goroutine is, and so whether it is shown.
    of_nameless: FxHashMap<Slot, Sums>,
    marks: Dense<Slot, Marks>,
}

#[derive(Default)]
struct Marks {
    has_run: bool,
    is_kept: bool,
}

impl Profile {
    /// An empty profile.
    pub fn new(kind: Kind) -> Self {
        let (by_stack, by_function, unplaced, of_nameless, marks) = <_>::default();
        Self { kind, by_stack, by_function, unplaced, of_nameless, marks }
    }

    #[inline(always)]
    fn add(&mut self, function: Option<Name>, sum: Sum) {
        match (sum.stack, function) {
            (Some(stack), _) => self.by_stack.entry(stack),
            (None, Some(function)) => self.by_function.entry(function),
            (None, None) => &mut self.unplaced,
        }
        .add(sum);
    }

    #[cold]
    fn keep(&mut self, g: Slot, sum: Sum, world: &World) {
        // Most soon show a stack, so those that have are booked before the map would grow.
        if self.of_nameless.len() == self.of_nameless.capacity() {
            let named = self.of_nameless.keys().filter(|&&g| world.goroutine(g).is_named);
            for g in named.copied().collect::<Vec<_>>() {
                self.release(g, world);
            }
            self.of_nameless.reserve(self.of_nameless.len().max(64));
        }
        self.marks.entry(g).is_kept = true;
        self.of_nameless.entry(g).or_default().add(sum);
    }

    #[cold]
    fn release(&mut self, g: Slot, world: &World) {
        self.marks[g].is_kept = false;
        let kept = self.of_nameless.remove(&g).filter(|_| world.shows(g)).unwrap_or_default();
        kept.0.into_iter().for_each(|sum| self.add(world.goroutine(g).function, sum));
    }

    /// The profile, widest stack first.
    pub fn finish(self, world: &World) -> StackProfile {
        let symbols = &world.symbols;
        let function = |name: Option<Name>| {
            Frame::named(symbols.text(name).unwrap_or_else(|| "[no stack]".into()))
        };
        let is_timed = !matches!(self.kind, Kind::Cpu | Kind::Created);
        let sample = |name, sum: Sum| {
            let top = match sum.top {
                Top::Nothing => None,
                Top::Function(name) => Some(function(name)),
                Top::State(state, reason) => Some(Frame::named(match symbols.reason(reason) {
                    Some(reason) => format!("[{}: {reason}]", state.label()),
                    None => format!("[{}]", state.label()),
                })),
            };
            let stand_in = sum.stack.is_none().then(|| function(name));
            let stack =
                top.into_iter().chain(symbols.frames(sum.stack).cloned()).chain(stand_in).collect();
            StackSample {
                stack,
                count: sum.count,
                time_ns: is_timed.then_some(sum.time),
                unfinished: sum.unfinished,
                first_run: sum.first_run,
            }
        };
        let sums = (self.by_stack.into_entries().map(|(_, sums)| (None, sums)))
            .chain(self.by_function.into_entries().map(|(name, sums)| (Some(name), sums)))
            .chain([(None, self.unplaced)]);
        let mut samples: Vec<_> = sums
            .flat_map(|(name, sums)| sums.0.into_iter().map(move |sum| sample(name, sum)))
            .collect();
        samples.sort_by_key(|sample| Reverse(sample.value()));
        let (kind, title, counts) = self.kind.describe();
        StackProfile { kind, title, counts, is_timed, duration_ns: Some(world.duration()), samples }
    }
}

impl Analysis for Profile {
    fn order(&self) -> Order {
        // A sample must find its goroutine still alive.
        if self.kind == Kind::Cpu { Order::Timed } else { Order::Causal }
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, closed, opened, at, .. } = *transition;
        let goroutine = world.goroutine(g);
        let first_run = self.kind == Kind::Sched
            && opened.state == State::Running
            && !std::mem::replace(&mut self.marks.entry(g).has_run, true);
        let own = || match closed.state {
            State::Running => opened.stack,
            _ => goroutine.stack,
        };
        let (stack, top) = match (self.kind, closed.state) {
            (Kind::Sched, State::Runnable) if closed.cause != Cause::Switch => {
                (closed.stack.or_else(own), Top::Nothing)
            }
            (Kind::Sync, State::Waiting) if closed.reason.is_sync() => (own(), Top::Nothing),
            (Kind::Net, State::Waiting) if closed.reason == Reason::NETWORK => {
                (own(), Top::Nothing)
            }
            (Kind::Syscall, State::Syscall) | (Kind::Running, State::Running) => {
                (own(), Top::Nothing)
            }
            (Kind::Wall, state) if state.is_live() => (own(), Top::State(state, closed.reason)),
            (Kind::Created, State::Dead) => (opened.stack, Top::Function(goroutine.function)),
            _ => return,
        };
        let Some(time) = world.share(g, closed.start, at) else { return };
        let sum =
            Sum { stack, top, unfinished: transition.is_unfinished(), first_run, count: 1, time };
        match goroutine.function {
            Some(_) if self.kind == Kind::Created => self.add(None, sum),
            Some(function) => self.add(Some(function), sum),
            None => self.keep(g, sum, world),
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        if let (Kind::Cpu, Fact::Sample(stack)) = (self.kind, note.fact)
            && note
                .g
                .map_or(world.scope.work.is_none(), |g| world.share(g, note.at, note.at).is_some())
        {
            self.add(
                None,
                Sum {
                    stack,
                    top: Top::Nothing,
                    unfinished: false,
                    first_run: false,
                    count: 1,
                    time: Nanos::ZERO,
                },
            );
        }
    }

    #[inline]
    fn retire(&mut self, g: Slot, world: &World) {
        if self.marks.get(g).is_some_and(|marks| marks.is_kept) {
            self.release(g, world);
        }
        self.marks.take(g);
    }
}
