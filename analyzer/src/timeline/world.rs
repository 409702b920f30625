//! The state of the traced program at one moment: its live goroutines, Ps and threads.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Range;
use std::slice;

use gmpscope_wire::Version;
use prefetch_index::prefetch_index;
use serde::Serialize;

use super::scope::{self, Shown};
use super::{Name, ProcState, Scope, Span, StackId, State, Symbols, Text, Transition};
use crate::dense::{Dense, handle};
use crate::{Damage, Nanos};

handle! {
    /// A live goroutine. The handle is reused once that is retired.
    Slot
}
handle! {
    /// A P. Its number in the program is [`Processor::id`].
    Proc
}
handle! {
    /// A thread (M). Its id in the program is [`Machine::id`].
    Thread
}

/// A goroutine's id in the program. Callbacks from C reuse theirs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "u64")]
pub struct GoId(NonZeroU64);

impl GoId {
    /// The id with this number.
    #[inline(always)]
    pub fn new(id: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add(id))
    }

    /// Its number.
    #[inline(always)]
    pub fn get(self) -> u64 {
        self.0.get() - 1
    }
}

impl From<GoId> for u64 {
    fn from(id: GoId) -> Self {
        id.get()
    }
}

/// Reads `17` or `G17`.
impl std::str::FromStr for GoId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches(['G', 'g']).parse().map(Self::new)
    }
}

/// As in `G17`.
impl fmt::Display for GoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "G{}", self.get())
    }
}

impl fmt::Debug for GoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What is known of a live goroutine.
#[derive(Clone, Debug)]
// In this order, so that `World::prefetch` knows which field is last.
#[repr(C)]
pub struct Goroutine {
    /// Its open span. The end of the run leaves this as it was.
    pub span: Span,
    /// Its id.
    pub id: GoId,
    /// Its first user frame. It may be learned or refined until the goroutine is retired.
    pub function: Option<Name>,
    /// Where it last blocked, stopped or entered a syscall; until then, where it starts.
    pub stack: Option<StackId>,
    /// When it was created; `None` if that was not recorded.
    pub created: Option<Nanos>,
    /// The goroutine that created it.
    pub creator: Option<GoId>,
    /// The creator's stack.
    pub creation_stack: Option<StackId>,
    /// Whether it is the runtime's own, as far as is known.
    pub is_system: bool,
    /// Whether `function` is final.
    pub is_named: bool,
    pub(super) shown: Shown,
    /// Whether the stitcher can find it by id.
    pub(super) is_indexed: bool,
}

impl Goroutine {
    /// Its function, if that is final and the user asked to see all of the goroutine's time.
    #[inline(always)]
    pub(crate) fn settled(&self) -> Option<Name> {
        if self.shown != Shown::Settled {
            std::hint::cold_path();
            return None;
        }
        self.function
    }
}

/// What is known of a P.
#[derive(Clone, Debug)]
pub struct Processor {
    /// Its number.
    pub id: u64,
    /// Its state. The end of the run leaves it unknown.
    pub state: ProcState,
    /// Since when.
    pub since: Nanos,
    /// The thread that holds it.
    pub thread: Option<Thread>,
}

/// What is known of a thread.
#[derive(Clone, Debug)]
pub struct Machine {
    /// Its id, which the system may reuse.
    pub id: u64,
    /// The P that it holds.
    pub proc: Option<Proc>,
    /// The goroutine that runs, or is in a syscall, on it.
    pub goroutine: Option<Slot>,
    /// The goroutine that last stopped or blocked on it.
    pub(super) last: Option<Slot>,
}

/// The traced program as of the record being folded, and after the run, as it ended.
#[derive(Debug)]
pub struct World {
    /// Names and stacks.
    pub symbols: Symbols,
    /// What the user asked about.
    pub scope: Scope,
    /// The trace's format, which tells the release of Go.
    pub version: Version,
    /// Whether gmpscope's runtime wrote the trace.
    pub ours: bool,
    /// The wall clock at time zero, if the trace has it.
    pub started: Option<jiff::Timestamp>,
    /// Where the run starts: zero, or the window's start.
    pub start: Nanos,
    /// The latest time so far; after the run, its end.
    pub now: Nanos,
    /// The stretches of the run about which nothing is known.
    pub gaps: Vec<Range<Nanos>>,
    /// What was lost or is inconsistent.
    pub damage: Vec<Damage>,
    /// GOMAXPROCS, once the trace has said.
    pub gomaxprocs: Option<u32>,
    /// How many events have been read.
    pub events: u64,
    pub(super) goroutines: Dense<Slot, Goroutine>,
    pub(super) procs: Dense<Proc, Processor>,
    pub(super) threads: Dense<Thread, Machine>,
    pub(super) counts: [Count; State::COUNT],
    pub(super) proc_counts: [Count; 4],
}

/// Spaced apart, or the compiler updates two with one wide write, and the next narrow read stalls.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub(super) struct Count(pub u32);

impl World {
    /// Fetches both the cache lines that a goroutine lies in.
    #[inline(always)]
    pub(super) fn prefetch(&self, g: Slot) {
        if let Some(goroutine) = self.goroutines.get(g) {
            prefetch_index(slice::from_ref(goroutine), 0);
            prefetch_index(slice::from_ref(&goroutine.is_indexed), 0);
        }
    }

    pub(crate) fn new(scope: Scope, damage: Vec<Damage>) -> Self {
        Self {
            symbols: Symbols::default(),
            scope,
            version: Version::NEWEST,
            ours: false,
            started: None,
            start: Nanos::ZERO,
            now: Nanos::ZERO,
            gaps: Vec::new(),
            damage,
            gomaxprocs: None,
            events: 0,
            goroutines: Dense::default(),
            procs: Dense::default(),
            threads: Dense::default(),
            counts: <_>::default(),
            proc_counts: <_>::default(),
        }
    }

    /// From the run's start until now, gaps included.
    pub fn duration(&self) -> Nanos {
        self.now - self.start
    }

    /// A goroutine.
    #[inline(always)]
    pub fn goroutine(&self, g: Slot) -> &Goroutine {
        &self.goroutines[g]
    }

    /// A goroutine's function, for a view.
    pub fn function(&self, g: Slot) -> Option<Text> {
        self.symbols.text(self.goroutines[g].function)
    }

    /// The goroutines in a live state; after the run, those that outlive it.
    pub fn goroutines(&self) -> impl Iterator<Item = (Slot, &Goroutine)> {
        self.goroutines.iter().filter(|(_, goroutine)| goroutine.span.state.is_live())
    }

    /// How many goroutines are in a live state, whether shown or not.
    #[inline(always)]
    pub fn count(&self, state: State) -> u32 {
        self.counts[state as usize].0
    }

    /// A P.
    #[inline(always)]
    pub fn proc(&self, p: Proc) -> &Processor {
        &self.procs[p]
    }

    /// Every P met so far, in no particular order. Those beyond a lowered GOMAXPROCS stay, idle.
    pub fn procs(&self) -> impl Iterator<Item = (Proc, &Processor)> {
        self.procs.iter()
    }

    /// How many Ps are in a known state.
    #[inline(always)]
    pub fn count_procs(&self, state: ProcState) -> u32 {
        self.proc_counts[state as usize].0
    }

    /// The goroutine that runs, or is in a syscall, on a P.
    #[inline(always)]
    pub fn running_on(&self, p: Proc) -> Option<Slot> {
        self.threads[self.procs[p].thread?].goroutine
    }

    /// A thread.
    #[inline(always)]
    pub fn thread(&self, thread: Thread) -> &Machine {
        &self.threads[thread]
    }

    /// Every thread met so far.
    pub fn threads(&self) -> impl Iterator<Item = (Thread, &Machine)> {
        self.threads.iter()
    }

    /// Whether the user asked to see this goroutine at all. It is final once the goroutine is named.
    #[inline(always)]
    pub fn shows(&self, g: Slot) -> bool {
        self.goroutines[g].shown != Shown::Never
    }

    /// The [`share`](Self::share) of the span that a transition closes.
    #[inline(always)]
    pub fn share_closed(&self, transition: &Transition) -> Option<Nanos> {
        let Transition { g, at, closed: Span { start, .. }, .. } = *transition;
        if self.goroutines[g].shown <= Shown::Always {
            return Some(transition.duration());
        }
        std::hint::cold_path();
        self.share(g, start, at)
    }

    /// How much of a goroutine's time from `start` to `end` the user asked to see; `None` for no part.
    #[inline(always)]
    pub fn share(&self, g: Slot, start: Nanos, end: Nanos) -> Option<Nanos> {
        match self.goroutines[g].shown {
            Shown::Settled | Shown::Always => Some(end - start),
            Shown::Never => None,
            Shown::AtWork => self.share_of_work(g, start..end),
        }
    }

    #[cold]
    #[inline(never)]
    fn share_of_work(&self, g: Slot, span: Range<Nanos>) -> Option<Nanos> {
        let times = self.scope.work.as_ref()?.get(&self.goroutines[g].id)?;
        let is_instant = span.is_empty();
        let parts = scope::overlaps(times, span).filter(|part| is_instant || !part.is_empty());
        parts.map(|part| part.end - part.start).reduce(|sum, part| sum + part)
    }
}
