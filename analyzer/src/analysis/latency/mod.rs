//! Percentiles of every kind of duration, over the whole run and over time, and the worst instances.
//!
//! A duration that is open at either end really lasted longer, so it is left out of the percentiles.

mod view;

use std::cmp::Reverse;

pub use view::{Instance, Interval, LatencyView, Measure};

use super::histogram::Histogram;
use super::requests::is_selected;
use super::top::Top;
use crate::Nanos;
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{
    ActivityKind, Analysis, Cause, Fact, GoId, Name, Note, Reason, StackId, State, TaskId,
    Transition, World,
};
use crate::view::Band;

/// How many instances of each measure are named.
const WORST: usize = 10;

struct Found {
    goroutine: Option<GoId>,
    function: Option<Name>,
    task: Option<TaskId>,
    stack: Option<StackId>,
    start: Nanos,
    duration: Nanos,
    unfinished: bool,
}

struct Tally {
    /// With intervals, only the open one.
    current: Histogram,
    /// Where that ends.
    current_end: Nanos,
    earlier: Histogram,
    intervals: Vec<Interval>,
    unfinished: u64,
    worst: Top<Found>,
}

impl Default for Tally {
    fn default() -> Self {
        let (current, earlier) = <_>::default();
        Self {
            current,
            current_end: Nanos::ZERO,
            earlier,
            intervals: Vec::new(),
            unfinished: 0,
            worst: Top::new(WORST),
        }
    }
}

impl Tally {
    #[inline(always)]
    fn record(&mut self, duration: Nanos, interval: Option<Nanos>, world: &World) {
        if world.now >= self.current_end {
            self.turn_over(interval, world);
        }
        self.current.record(duration.0);
    }

    #[cold]
    fn turn_over(&mut self, interval: Option<Nanos>, world: &World) {
        let Some(interval) = interval else { return self.current_end = Nanos::MAX };
        if !self.current.is_empty() {
            self.intervals.push(Interval {
                start_ns: self.current_end - interval,
                times: (&self.current).into(),
            });
            self.earlier.merge(&std::mem::take(&mut self.current));
        }
        self.current_end = world.now - Nanos(world.duration().0 % interval.0) + interval;
    }

    fn finish(mut self, name: String, interval: Option<Nanos>, world: &World) -> Measure {
        self.turn_over(interval, world);
        self.earlier.merge(&self.current);
        let instance = |found: Found| Instance {
            goroutine: found.goroutine,
            function: world.symbols.text(found.function),
            task: found.task,
            site: world.symbols.site(found.stack).cloned(),
            start_ns: found.start,
            duration_ns: found.duration,
            unfinished: found.unfinished,
        };
        Measure {
            name,
            times: (&self.earlier).into(),
            unfinished: self.unfinished,
            histogram: Band::all_of(&self.earlier),
            worst: self.worst.into_sorted().into_iter().map(instance).collect(),
            intervals: self.intervals,
        }
    }
}

/// The tallies of tasks or regions.
#[derive(Default)]
struct ByName {
    named: Dense<Name, Option<Box<Tally>>>,
    unnamed: Option<Box<Tally>>,
}

impl ByName {
    fn entry(&mut self, name: Option<Name>) -> &mut Tally {
        name.map_or(&mut self.unnamed, |name| self.named.entry(name)).get_or_insert_default()
    }

    fn finish(self, kind: &str, world: &World) -> impl Iterator<Item = (String, Tally)> {
        let named =
            self.named.into_entries().map(|(name, tally)| (&**world.symbols.name(name), tally));
        named
            .chain([("?", self.unnamed)])
            .filter_map(move |(name, tally)| tally.map(|tally| (format!("{kind}:{name}"), *tally)))
    }
}

/// Measures scheduling delay, run length, waits, system calls, stops of the world, tasks and regions.
#[derive(Default)]
pub struct Latency {
    interval: Option<Nanos>,
    /// By state, but for waits.
    states: [Tally; 4],
    waits: Dense<Reason, Tally>,
    stops: Tally,
    tasks: ByName,
    regions: ByName,
}

impl Analysis for Latency {
    fn order(&self) -> Order {
        Order::Loose
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { g, closed, at, .. } = transition;
        // A coroutine switch passes through no queue.
        if !closed.state.is_live()
            || closed.cause == Cause::Switch
            || world.share(*g, closed.start, *at).is_none()
        {
            return;
        }
        let is_wait = closed.state == State::Waiting;
        let tally = if is_wait {
            self.waits.entry(closed.reason)
        } else {
            &mut self.states[closed.state as usize]
        };
        let (duration, unfinished) = (transition.duration(), transition.is_unfinished());
        if unfinished {
            tally.unfinished += 1;
            // Goroutines that are idle throughout would crowd out every wait that ended.
            if is_wait {
                return;
            }
        } else {
            tally.record(duration, self.interval, world);
        }
        tally.worst.offer(duration.0, || {
            let goroutine = world.goroutine(*g);
            let stack = if is_wait { closed.stack } else { goroutine.stack };
            Found {
                goroutine: Some(goroutine.id),
                function: goroutine.function,
                task: None,
                stack,
                start: closed.start,
                duration,
                unfinished,
            }
        });
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        if let Fact::End { .. } = note.fact {
            self.end(note, world);
        }
    }
}

impl Latency {
    /// Also gives the percentiles of the durations that end in each `interval`.
    pub fn over_time(interval: Nanos) -> Self {
        Self { interval: Some(interval.max(Nanos(1))), ..Self::default() }
    }

    #[inline(never)]
    fn end(&mut self, note: &Note, world: &World) {
        let Fact::End { activity, finished } = note.fact else { return };
        let tally = match activity.kind {
            ActivityKind::StopTheWorld => &mut self.stops,
            ActivityKind::Task if is_selected(activity, world) => self.tasks.entry(activity.name),
            ActivityKind::Region if is_selected(activity, world) => {
                self.regions.entry(activity.name)
            }
            _ => return,
        };
        let (duration, unfinished) = (note.at - activity.start, activity.cut || !finished);
        if unfinished {
            tally.unfinished += 1;
        } else {
            tally.record(duration, self.interval, world);
        }
        tally.worst.offer(duration.0, || Found {
            goroutine: activity.goroutine,
            function: note
                .g
                .map(|g| world.goroutine(g))
                .filter(|g| Some(g.id) == activity.goroutine)
                .and_then(|g| g.function),
            task: activity.task,
            stack: activity.stack,
            start: activity.start,
            duration,
            unfinished,
        });
    }

    /// The measures: `sched`, `run`, `syscall` and `stw`, then waits, tasks and regions by their total.
    pub fn finish(self, world: &World) -> LatencyView {
        let finish = |(name, tally): (String, Tally)| tally.finish(name, self.interval, world);
        let [running, runnable, _, syscall] = self.states;
        let fixed =
            [("sched", runnable), ("run", running), ("syscall", syscall), ("stw", self.stops)];
        let mut measures: Vec<_> = fixed.map(|(name, tally)| finish((name.into(), tally))).into();
        let wait = |(reason, tally)| {
            (format!("wait:{}", world.symbols.reason(reason).as_deref().unwrap_or("?")), tally)
        };
        let groups: [Vec<_>; 3] = [
            self.waits
                .into_entries()
                .map(wait)
                .map(finish)
                .filter(|wait| wait.times.count > 0)
                .collect(),
            self.tasks.finish("task", world).map(finish).collect(),
            self.regions.finish("region", world).map(finish).collect(),
        ];
        for mut group in groups {
            group.sort_by(|a, b| {
                (Reverse(a.times.total_ns), &a.name).cmp(&(Reverse(b.times.total_ns), &b.name))
            });
            measures.append(&mut group);
        }
        LatencyView {
            duration_ns: world.duration(),
            interval_ns: self.interval,
            measures,
            focus: 0,
        }
    }
}
