//! Tells stalls from idle waits, and follows each to its root cause, in one pass.
//!
//! A span that crosses no tick is passed over. A longer one joins its goroutine's chain in the
//! [`History`]; a wait also links to its waker's chain. To explain a stall is to walk those chains back
//! over its length. Only a stall is explained as it ends; an idle wait, only if a stall leads through it.

mod charge;
mod crowd;
pub mod culprits;
mod history;
mod holders;
mod ledger;
mod places;
mod silences;
mod spans;

use std::collections::BTreeMap;

use gmpscope_wire::extension::ObjectKind;

pub use charge::Doing;
pub(crate) use charge::{Charge, Part, Parts, Spot};
use crowd::Crowd;
use history::{Actor, History, Link};
use holders::Holders;
pub(crate) use ledger::{Account, Case, Class, Ledger, Site, Worst, magnitude};
use places::Place;
pub(crate) use places::is_in_handler;
pub(crate) use silences::Silences;
use spans::Ending;

use crate::Nanos;
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{
    Activity, ActivityKind, Analysis, Cause, Fact, Note, Proc, ProcState, ProcTransition, Reason,
    Sched, Slot, Span, StackId, State, Transition, World,
};

/// A shorter wait is no stall.
pub const SHORTEST_STALL: Nanos = Nanos::millis(1);

/// What blame knows of a goroutine.
#[derive(Clone, Copy, Default)]
struct Trail {
    past: Link,
    /// Where an assist last split its span.
    split: Nanos,
    /// Where it last had a long wait that another goroutine ended.
    queued_at: Option<StackId>,
    regions: u8,
    tasks: u8,
    is_assisting: bool,
}

/// The fold. It is part of `summary` and `why`.
pub(crate) struct Blame {
    /// Ticks are `1 << shift` nanoseconds apart.
    shift: u32,
    tick: Nanos,
    keeps_ledger: bool,
    trails: Dense<Slot, Trail>,
    places: Dense<StackId, Place>,
    /// How many waits and system calls began at each stack.
    visits: Dense<Option<StackId>, u64>,
    /// When each P's last long run started and ended.
    long_runs: Dense<Proc, (Nanos, Nanos)>,
    history: History,
    ledger: Ledger,
    crowd: Option<Crowd>,
    stuck: BTreeMap<Site, Stuck>,
    silences: Silences,
    is_world_stopped: bool,
    /// Once a task has ended on another goroutine, to have begun one says nothing about a wait.
    tasks_travel: bool,
    parts: Parts,
}

/// Goroutines whose stall had not ended when the trace did, so that no waker is known.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stuck {
    pub count: u64,
    pub total: Nanos,
    pub longest: Nanos,
}

/// What the fold found.
pub(crate) struct Stalls {
    pub accounts: Vec<(Site, Account)>,
    /// Waits inside requests that took their usual time, and so are no stalls.
    pub routine: Vec<(Site, Account)>,
    pub stuck: Vec<(Site, Stuck)>,
    pub silences: Silences,
}

impl Blame {
    /// Finds and explains every stall.
    pub fn of_stalls() -> Self {
        Self::new(17, 4, 48, true)
    }

    /// Keeps a finer history, and leaves it to the caller to ask what explains a stretch of it.
    pub fn on_request() -> Self {
        Self::new(15, 32, 1024, false)
    }

    fn new(shift: u32, most_samples: u64, most_steps: u32, keeps_ledger: bool) -> Self {
        Self {
            shift,
            tick: Nanos(1 << shift),
            keeps_ledger,
            trails: Dense::default(),
            places: Dense::default(),
            visits: Dense::default(),
            long_runs: Dense::default(),
            history: History::new(Holders::new(shift, most_samples), most_steps),
            ledger: Ledger::default(),
            crowd: None,
            stuck: BTreeMap::new(),
            silences: Silences::default(),
            is_world_stopped: false,
            tasks_travel: false,
            parts: Parts::default(),
        }
    }

    /// Whether a span of this length is too short to be in the history.
    #[inline(always)]
    pub fn passes_over(&self, length: Nanos) -> bool {
        length < self.tick
    }

    /// What `g`, which is now at `stack`, did or waited for from `start` to `end`.
    pub fn explain(
        &mut self,
        g: Slot,
        stack: Option<StackId>,
        start: Nanos,
        end: Nanos,
        world: &World,
    ) -> &Parts {
        let actor = Actor::new(self.trails.entry(g).past, world.goroutine(g), stack);
        self.history.explain(actor, start, end, world, &mut self.parts);
        &self.parts
    }

    /// The site of a span of `g`, taken as part of a request unless it is a stall of its own.
    #[inline(always)]
    pub fn site(&mut self, g: Slot, span: &Span, world: &World) -> Site {
        let stack = span.stack.filter(|_| span.state >= State::Waiting);
        let class = match (span.state, span.reason) {
            (State::Runnable, _) => Class::Proc,
            (_, Reason::GC_ASSIST_WAIT | Reason::PREEMPTED) => Class::Gc,
            _ if self.trails.entry(g).is_assisting => Class::Gc,
            _ if self.place(stack, world).is_some_and(|place| place.is_lock) => Class::Lock,
            (_, Reason::CHAN_SEND) => Class::Send,
            _ => Class::Request,
        };
        let stack = stack.filter(|_| class != Class::Gc);
        let function = world.goroutine(g).function;
        Site { class, state: span.state, reason: span.reason, stack, function, magnitude: 0 }
    }

    #[inline]
    fn place(&mut self, stack: Option<StackId>, world: &World) -> Option<&mut Place> {
        stack.map(|stack| self.places.entry(stack).read(stack, &world.symbols))
    }

    #[inline(always)]
    fn hear(&mut self, at: Nanos, was_active: bool, world: &World) {
        if let Some(start) = self.silences.hear(at)
            && !self.is_world_stopped
            && self.silences.judge(start, at, was_active, world)
        {
            self.history.pause(Part::whole(
                Charge { doing: Doing::Silence, spot: Spot::Unknown },
                None,
                start,
                at,
            ));
        }
    }

    #[inline(always)]
    fn mark(&mut self, note: &Note, activity: &Activity, begins: bool, world: &World) {
        let step =
            |count: &mut u8| *count = count.saturating_add_signed(if begins { 1 } else { -1 });
        match (activity.kind, note.g) {
            (ActivityKind::Region, Some(g)) => step(&mut self.trails.entry(g).regions),
            (ActivityKind::Task, Some(g)) if activity.goroutine == Some(world.goroutine(g).id) => {
                step(&mut self.trails.entry(g).tasks);
            }
            (ActivityKind::Task, Some(_)) => self.tasks_travel |= !activity.cut,
            (ActivityKind::MarkAssist, Some(g)) => {
                self.split_at_assist(g, note.at, activity, begins, world)
            }
            (ActivityKind::StopTheWorld, _) => {
                self.stop_the_world(note.at, activity, begins, world)
            }
            _ => {}
        }
    }

    fn split_at_assist(
        &mut self,
        g: Slot,
        at: Nanos,
        assist: &Activity,
        begins: bool,
        world: &World,
    ) {
        let span = &world.goroutine(g).span;
        if span.state == State::Running {
            let start = span.start.max(self.trails.entry(g).split);
            if !self.passes_over(at - start) {
                let ending = Ending { at, waker: None, proc: None, cause: Cause::Stop };
                self.close(g, span, assist.stack, &ending, world);
            }
            self.trails.entry(g).split = at;
        }
        self.trails.entry(g).is_assisting = begins;
    }

    #[cold]
    fn stop_the_world(&mut self, at: Nanos, stop: &Activity, begins: bool, world: &World) {
        self.is_world_stopped = begins;
        if !begins && !self.passes_over(at - stop.start) {
            let charge = match stop.name.map(|name| world.symbols.name(name)) {
                Some(purpose) if purpose.starts_with("GC") => {
                    Charge { doing: Doing::Collecting, spot: Spot::Unknown }
                }
                _ => Charge {
                    doing: Doing::StoppingTheWorld,
                    spot: stop.stack.map_or(Spot::Unknown, Spot::Stack),
                },
            };
            self.history.pause(Part::whole(charge, stop.goroutine, stop.start, at));
        }
    }

    pub fn finish(mut self) -> Stalls {
        self.crowd.map(|crowd| crowd.book(&mut self.ledger));
        let mut accounts = self.ledger.close();
        // When a timer was due is a guess, and often nobody minds. So it counts only if it dwarfs the rest.
        let is_late = |site: &Site| site.class == Class::Proc && site.reason == Reason::SLEEP;
        let total = |late| -> Nanos {
            let chosen = accounts.iter().filter(|(site, _)| is_late(site) == late);
            chosen.map(|(_, account)| account.total).sum()
        };
        if total(true).0 / 2 < total(false).0 {
            accounts.retain(|(site, _)| !is_late(site));
        }
        // The magnitude of each place's median wait; none if most of its waits are too short to be here.
        let mut by_place = BTreeMap::<_, BTreeMap<u8, u64>>::new();
        for (site, account) in accounts.iter().filter(|(site, _)| site.class == Class::Request) {
            *by_place.entry(site.stack).or_default().entry(site.magnitude).or_default() +=
                account.count;
        }
        let median = |(stack, counts): (Option<StackId>, BTreeMap<u8, u64>)| {
            let visits = stack.and(self.visits.get(stack)).copied().unwrap_or(0);
            let mut longer = 0;
            let median = counts.iter().rev().find(|&(_, count)| {
                longer += count;
                longer * 2 > visits
            });
            Some((stack, *median?.0))
        };
        let medians: BTreeMap<_, _> = by_place.into_iter().filter_map(median).collect();
        let (accounts, routine) = accounts.into_iter().partition(|(site, _)| {
            // Eight magnitudes are a factor of four.
            site.class != Class::Request
                || medians
                    .get(&site.stack)
                    .is_none_or(|median| site.magnitude >= median.saturating_add(8))
        });
        Stalls {
            accounts,
            routine,
            stuck: self.stuck.into_iter().collect(),
            silences: self.silences,
        }
    }
}

impl Analysis for Blame {
    fn order(&self) -> Order {
        Order::Loose
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        match (transition.cause, transition.opened.stack) {
            (Cause::Create | Cause::Status, _) => {
                // Before a goroutine exists, those who wait for it wait for its creator.
                let past = transition
                    .by
                    .and_then(|creator| self.trails.get(creator))
                    .map(|trail| trail.past);
                *self.trails.entry(transition.g) =
                    Trail { past: past.unwrap_or_default(), ..Trail::default() };
                return self.hear(transition.at, false, world);
            }
            (Cause::Block | Cause::SyscallBegin, stack) => *self.visits.entry(stack) += 1,
            _ => {}
        }
        let Transition { g, at, cause, closed, opened, by } = *transition;
        if closed.start.0 ^ at.0 >= self.tick.0 {
            // Whatever is passed on has to be kept at hand for every transition, so each state passes
            // only what matters to it.
            let Span { start, state, reason, cut, stack, proc, .. } = closed;
            let span = Span { stack, ..Span::bare(start, state, Cause::Start) };
            let waker = by.map(|waker| (waker, opened.stack));
            let ending = &Ending { at, waker, proc: opened.proc, cause };
            match state {
                State::Runnable => {
                    self.cross_tick_queued(g, &Span { reason, ..span }, ending, world)
                }
                State::Waiting => {
                    self.cross_tick_waiting(g, &Span { reason, cut, ..span }, ending, world)
                }
                _ => self.cross_tick_on_thread(g, &Span { proc, ..span }, ending, world),
            }
        }
    }

    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        if transition.from == ProcState::Unknown {
            self.history.holders.list_procs(world);
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        match note.fact {
            Fact::Begin(activity) => {
                self.hear(note.at, false, world);
                self.mark(note, activity, true, world);
            }
            Fact::End { activity, .. } => {
                self.hear(note.at, false, world);
                self.mark(note, activity, false, world);
            }
            Fact::Gomaxprocs(_) => self.history.holders.list_procs(world),
            Fact::Sched(Sched::WaitsOn {
                g,
                kind: ObjectKind::Mutex | ObjectKind::RwLock | ObjectKind::Semaphore,
                ..
            }) => {
                if let Some(stack) = world.goroutine(g).span.stack {
                    self.places.entry(stack).is_lock = true;
                }
            }
            Fact::Sched(_) => {}
            _ => self.hear(note.at, false, world),
        }
    }

    #[inline(always)]
    fn prefetch(&self, g: Slot) {
        self.trails.prefetch(g);
    }

    fn gap(&mut self, _: Nanos, _: Nanos, _: &World) {
        self.silences.forget();
    }
}
