//! Counters of goroutines, threads, queues and the heap, thinned so that no peak is lost.

use super::canvas::{Canvas, Group};
use super::format::{Track, TrackSpec, Unit};
use super::plan::Plan;
use crate::Nanos;
use crate::dense::{Dense, Handle};
use crate::timeline::{Fact, Note, Proc, Sched, State, Transition, World};

/// Each counter gives its peak and its last value in about this many steps of the trace.
const STEPS: u64 = 5_000;

struct Gauge {
    track: Track,
    step: Nanos,
    /// When the present step began.
    since: Nanos,
    peak: (Nanos, u64),
    last: (Nanos, u64),
    /// Whether the present step has a value, and the last value written before it.
    is_set: bool,
    written: Option<u64>,
}

impl Gauge {
    fn new(track: Track, step: Nanos) -> Self {
        let nothing = (Nanos::ZERO, 0);
        Self {
            track,
            step,
            since: Nanos::ZERO,
            peak: nothing,
            last: nothing,
            is_set: false,
            written: None,
        }
    }

    #[inline]
    fn set(&mut self, canvas: &mut Canvas, at: Nanos, value: u64) {
        if self.is_set && value == self.last.1 {
            return;
        }
        let at = at.max(self.last.0);
        if !self.is_set || at - self.since > self.step {
            self.write(canvas);
            (self.since, self.peak, self.is_set) = (at, (at, value), true);
        } else if value > self.peak.1 {
            self.peak = (at, value);
        }
        self.last = (at, value);
    }

    fn write(&mut self, canvas: &mut Canvas) {
        for (at, value) in [self.peak, self.last] {
            if self.is_set && self.written.replace(value) != Some(value) {
                canvas.out.count(self.track, at.0, value);
            }
        }
    }
}

/// The counters that a trace may lack, in the order shown.
#[derive(Clone, Copy)]
enum Extra {
    Gomaxprocs,
    Threads,
    Heap,
    HeapGoal,
    GlobalQueue,
}

pub struct Counters {
    group: Track,
    step: Nanos,
    /// Many Ps share the room of a few.
    queue_step: Nanos,
    states: [Gauge; State::LIVE.len()],
    extras: [Option<Gauge>; Extra::GlobalQueue as usize + 1],
    queues: Dense<Proc, Option<Gauge>>,
    threads: usize,
}

impl Counters {
    pub fn new(canvas: &mut Canvas, plan: &Plan, world: &World) -> Self {
        let step = Nanos(world.duration().0 / STEPS);
        let group = canvas.group(Group::Counters, Some(Unit::Count));
        let states = State::LIVE.map(|state| {
            let name = match state {
                State::Runnable => return Gauge::new(group, step),
                State::Running => "Goroutines running",
                State::Waiting => "Goroutines waiting",
                _ => "Goroutines in syscalls",
            };
            Gauge::new(counter(canvas, group, name, state as i32, Unit::Count), step)
        });
        let queue_step = Nanos(step.0.saturating_mul(plan.procs.div_ceil(4)));
        Self {
            group,
            step,
            queue_step,
            states,
            extras: <_>::default(),
            queues: Dense::default(),
            threads: 0,
        }
    }

    #[inline]
    pub fn transition(&mut self, canvas: &mut Canvas, change: &Transition, world: &World) {
        for state in [change.closed.state, change.opened.state] {
            if let Some(gauge) = self.states.get_mut(state as usize) {
                gauge.set(canvas, change.at, world.count(state).into());
            }
        }
        if let Some(thread) = change.opened.thread.filter(|thread| thread.index() >= self.threads) {
            self.threads = thread.index() + 1;
            self.set(canvas, Extra::Threads, change.at, self.threads as u64);
        }
    }

    #[inline]
    pub fn note(&mut self, canvas: &mut Canvas, note: &Note, world: &World) {
        match note.fact {
            Fact::Gomaxprocs(procs) => self.set(canvas, Extra::Gomaxprocs, note.at, procs.into()),
            Fact::HeapAlloc(bytes) => self.set(canvas, Extra::Heap, note.at, bytes),
            Fact::HeapGoal(bytes) => self.set(canvas, Extra::HeapGoal, note.at, bytes),
            Fact::Sched(Sched::QueueLengths { p, local, global }) => {
                self.queue(canvas, note.at, p, local, world);
                self.set(canvas, Extra::GlobalQueue, note.at, global);
            }
            _ => {}
        }
    }

    /// Sets the length of a P's queue.
    #[inline]
    pub fn queue(&mut self, canvas: &mut Canvas, at: Nanos, p: Proc, length: u64, world: &World) {
        let gauge = self.queues.entry(p).get_or_insert_with(|| {
            let id = world.proc(p).id;
            let name = format!("Queue of P{id}{}", if world.ours { "" } else { " (inferred)" });
            let rank = i32::try_from(id).unwrap_or(i32::MAX).saturating_add(100);
            Gauge::new(counter(canvas, self.group, &name, rank, Unit::Count), self.queue_step)
        });
        gauge.set(canvas, at, length);
    }

    #[inline]
    fn set(&mut self, canvas: &mut Canvas, extra: Extra, at: Nanos, value: u64) {
        let gauge = self.extras[extra as usize].get_or_insert_with(|| {
            let (name, unit) = match extra {
                Extra::Gomaxprocs => ("GOMAXPROCS", Unit::Count),
                Extra::Threads => ("Threads seen so far", Unit::Count),
                Extra::Heap => ("Heap", Unit::Bytes),
                Extra::HeapGoal => ("Heap goal", Unit::Bytes),
                Extra::GlobalQueue => ("Global queue", Unit::Count),
            };
            Gauge::new(counter(canvas, self.group, name, 10 + extra as i32, unit), self.step)
        });
        gauge.set(canvas, at, value);
    }

    pub fn finish(&mut self, canvas: &mut Canvas) {
        let optional = self.extras.iter_mut().chain(self.queues.iter_mut().map(|(_, gauge)| gauge));
        self.states.iter_mut().chain(optional.flatten()).for_each(|gauge| gauge.write(canvas));
    }
}

fn counter(canvas: &mut Canvas, group: Track, name: &str, rank: i32, unit: Unit) -> Track {
    canvas.out.track(TrackSpec { name, parent: Some(group), rank, counter: Some(unit), help: "" })
}
