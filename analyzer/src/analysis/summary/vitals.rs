//! The counts, percentiles and shares of time that the summary shows and its findings weigh.

use std::collections::BTreeMap;

use crate::Nanos;
use crate::analysis::blame::Spot;
use crate::analysis::histogram::Histogram;
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{
    Activity, ActivityKind, Analysis, Cause, Fact, Name, Note, ProcState, ProcTransition, Reason,
    Sched, Slot, StackId, State, Transition, World,
};

/// The load is sampled every `1 << TICK` nanoseconds, which costs far less than following it.
const TICK: u32 = 17;
/// Bursts are measured over this many ticks, about 134 ms.
const BURST_TICKS: u64 = 1024;
/// A run this long has used up its time slice.
pub const TIME_SLICE: Nanos = Nanos::millis(10);
/// Go ends a run within two time slices, unless the thread has no core to take the signal on.
pub const OVERRUN: Nanos = Nanos::millis(30);

/// How many spans there were, and how long.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub count: u64,
    pub total: Nanos,
    /// The longest one's length and start.
    pub longest: (Nanos, Nanos),
}

impl Tally {
    #[inline]
    fn add(&mut self, start: Nanos, end: Nanos) {
        self.merge(Self { count: 1, total: end - start, longest: (end - start, start) });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.total += other.total;
        self.longest = self.longest.max(other.longest);
    }
}

/// A figure for each stack.
pub type ByStack<T> = Dense<Option<StackId>, T>;

impl ByStack<u64> {
    pub(crate) fn total(&self) -> u64 {
        self.iter().map(|(_, count)| count).sum()
    }
}

/// The length of the run, less its gaps.
pub fn known_duration(world: &World) -> Nanos {
    world.duration() - world.gaps.iter().map(|gap| gap.end - gap.start).sum()
}

/// Sums over the ticks at which GOMAXPROCS was known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Samples {
    pub ticks: f64,
    pub procs: f64,
    pub running: f64,
    pub runnable: f64,
    /// Ticks at which every P ran a goroutine, and more were runnable.
    pub full: f64,
    /// Ticks at which there was work, but for at most half the Ps.
    pub narrow: f64,
    /// Ticks at which more than half the Ps ran goroutines, outside a collection.
    pub wide: f64,
}

/// The steepest rise in the number of goroutines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Burst {
    pub rise: u32,
    pub start: Nanos,
    pub end: Nanos,
    /// The `go` statement at its top.
    pub stack: Option<StackId>,
}

#[derive(Default)]
pub struct Vitals {
    pub sched: Histogram,
    pub pauses: Histogram,
    pub tasks: Dense<Name, Histogram>,
    pub regions: Dense<Name, Histogram>,
    pub samples: Samples,
    pub created: u64,
    /// Goroutines whose fate a gap hid.
    pub lost: u64,
    pub most_alive: u32,
    pub most_in_syscalls: u32,
    pub burst: Burst,
    /// By the waker's stack.
    pub wakes: ByStack<u64>,
    /// Starts on another P than the one that made the goroutine runnable, by the waker's or creator's stack.
    pub moves: ByStack<u64>,
    /// Only our runtime records these.
    pub stolen: u64,
    pub proc_starts: u64,
    /// Ps taken from a thread in a system call.
    pub retakes: u64,
    /// Runs of a time slice or more, by where they ended.
    pub long_runs: BTreeMap<Spot, Tally>,
    /// Runs that a preemption ended, and those of them that it ended far too late.
    pub slices: u64,
    pub overruns: u64,
    /// System calls that lost their P, or had not ended.
    pub blocking_calls: ByStack<Tally>,
    pub assists: ByStack<Tally>,
    /// The part of the assists spent running rather than waiting for the collector or a P.
    pub assist_work: Nanos,
    pub gc_cycles: u64,
    /// Stops of the world but the tracer's own, with the longest one's purpose and stack.
    pub stops: (Tally, Option<Name>, Option<StackId>),
    is_collecting: bool,
    /// When each assist under way began, and how many there are.
    assisting: Dense<Slot, Option<Nanos>>,
    open_assists: u32,
    /// The last moment of the last tick counted.
    tick_end: Nanos,
    /// The fewest goroutines alive lately, and when.
    trough: Option<(u32, Nanos)>,
}

fn tick_end(at: Nanos) -> Nanos {
    Nanos(at.0 | ((1 << TICK) - 1))
}

#[inline(always)]
fn alive(world: &World) -> u32 {
    State::LIVE.into_iter().map(|state| world.count(state)).sum()
}

impl Vitals {
    /// Counts the ticks since the last transition, at which things stood as just before this one.
    #[cold]
    #[inline(never)]
    fn sample(&mut self, at: Nanos, cause: Cause, from: State, to: State, world: &World) {
        let tick = at.0 >> TICK;
        let ticks = tick - (std::mem::replace(&mut self.tick_end, tick_end(at)).0 >> TICK);
        if ticks == 0 {
            return;
        }
        let ticks = ticks as f64;
        let (Some(procs), true) = (world.gomaxprocs, cause != Cause::Status) else {
            return;
        };
        let before = |state| match cause {
            Cause::End => world.count(state),
            _ => (world.count(state) + u32::from(from == state))
                .saturating_sub(u32::from(to == state)),
        };
        let (running, runnable) = (before(State::Running).min(procs), before(State::Runnable));
        let share = |holds| if holds { ticks } else { 0.0 };
        let samples = &mut self.samples;
        samples.ticks += ticks;
        samples.procs += ticks * f64::from(procs);
        samples.running += ticks * f64::from(running);
        samples.runnable += ticks * f64::from(runnable);
        samples.full += share(running == procs && runnable > 0);
        samples.narrow += share(running > 0 && running + runnable <= procs / 2);
        samples.wide += share(running > procs / 2 && !self.is_collecting);
        self.most_in_syscalls = self.most_in_syscalls.max(before(State::Syscall));

        let alive = alive(world);
        if self.trough.is_none_or(|(least, since)| {
            alive <= least || tick - (since.0 >> TICK).min(tick) > BURST_TICKS
        }) {
            self.trough = Some((alive, at));
        }
    }

    #[inline(always)]
    fn create(&mut self, transition: &Transition, world: &World) {
        let alive = alive(world);
        self.created += 1;
        self.most_alive = self.most_alive.max(alive);
        let (least, start) = *self.trough.get_or_insert((alive, transition.at));
        if alive > least + self.burst.rise {
            self.burst = Burst {
                rise: alive - least,
                start,
                end: transition.at,
                stack: transition.opened.stack,
            };
        }
    }

    /// Counts the part of a run that was an assist, and says whether any was.
    fn pause_assist(&mut self, g: Slot, start: Nanos, end: Nanos) -> bool {
        let began = self.assisting.get(g).copied().flatten();
        began.inspect(|&began| self.assist_work += end - start.max(began)).is_some()
    }

    fn mark_assist(&mut self, g: Slot, at: Nanos, begins: bool, world: &World) {
        let span = &world.goroutine(g).span;
        if span.state == State::Running {
            self.pause_assist(g, span.start, at);
        }
        *self.assisting.entry(g) = begins.then_some(at);
        self.open_assists = self.open_assists.saturating_add_signed(if begins { 1 } else { -1 });
    }

    #[cold]
    fn long_run(&mut self, g: Slot, start: Nanos, end: Nanos, is_slice: bool, world: &World) {
        if world.shows(g) {
            let goroutine = world.goroutine(g);
            self.long_runs.entry(Spot::of(goroutine.stack, goroutine)).or_default().add(start, end);
            self.slices += u64::from(is_slice);
            self.overruns += u64::from(is_slice && end - start >= OVERRUN);
        }
    }

    #[inline(always)]
    fn end(&mut self, activity: &Activity, at: Nanos, finished: bool, world: &World) {
        let is_whole = finished && !activity.cut;
        let length = (at - activity.start).0;
        match (activity.kind, activity.name) {
            (ActivityKind::Task, Some(name)) if is_whole => self.tasks.entry(name).record(length),
            (ActivityKind::Region, Some(name)) if is_whole => {
                self.regions.entry(name).record(length)
            }
            (ActivityKind::MarkAssist, _) => {
                self.assists.entry(activity.stack).add(activity.start, at)
            }
            (ActivityKind::Gc, _) => {
                (self.gc_cycles, self.is_collecting) = (self.gc_cycles + 1, false)
            }
            (ActivityKind::StopTheWorld, name) if is_whole => {
                self.pauses.record(length);
                if name.is_none_or(|name| {
                    !matches!(&**world.symbols.name(name), "start trace" | "stop trace")
                }) {
                    self.stops.0.add(activity.start, at);
                    if self.stops.0.longest.1 == activity.start {
                        (self.stops.1, self.stops.2) = (name, activity.stack);
                    }
                }
            }
            _ => {}
        }
    }
}

impl Analysis for Vitals {
    fn order(&self) -> Order {
        Order::Loose
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, ref closed, ref opened, .. } = *transition;
        if at > self.tick_end {
            self.sample(at, transition.cause, closed.state, opened.state, world);
        }
        match transition.cause {
            Cause::Start if closed.cause == Cause::Switch || closed.cut => {}
            Cause::Start => {
                if let Some(delay) = world.share_closed(transition) {
                    self.sched.record(delay.0);
                }
                let has_moved = (closed.proc != opened.proc) & closed.waker.is_some();
                *self.moves.entry(closed.stack) += u64::from(has_moved);
            }
            Cause::Unblock => *self.wakes.entry(opened.stack) += 1,
            Cause::Create => self.create(transition, world),
            Cause::Status => self.most_alive = self.most_alive.max(alive(world)),
            Cause::SyscallEnd => {}
            _ if closed.state == State::Syscall && world.shows(g) => {
                self.blocking_calls.entry(closed.stack).add(closed.start, at);
            }
            _ if closed.state != State::Running => {}
            _ if self.open_assists > 0 && self.pause_assist(g, closed.start, at) => {}
            _ if transition.duration() >= TIME_SLICE => {
                let is_slice = opened.cause == Cause::Stop && opened.reason == Reason::PREEMPTED;
                self.long_run(g, closed.start, at, is_slice, world);
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, _: &World) {
        if transition.from == ProcState::Idle {
            self.proc_starts += 1;
        } else if transition.retaken {
            self.retakes += 1;
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        if let (Fact::Begin(activity) | Fact::End { activity, .. }, Some(g)) = (note.fact, note.g)
            && activity.kind == ActivityKind::MarkAssist
        {
            self.mark_assist(g, note.at, matches!(note.fact, Fact::Begin(_)), world);
        }
        match note.fact {
            Fact::End { activity, finished } => self.end(activity, note.at, finished, world),
            Fact::Begin(activity) => self.is_collecting |= activity.kind == ActivityKind::Gc,
            Fact::Sched(Sched::Stolen { .. }) => self.stolen += 1,
            _ => {}
        }
    }

    #[inline(always)]
    fn retire(&mut self, g: Slot, world: &World) {
        self.lost += u64::from(world.goroutine(g).span.state == State::Unknown);
    }

    fn gap(&mut self, _: Nanos, end: Nanos, _: &World) {
        (self.tick_end, self.trough) = (tick_end(end), None);
    }
}
