//! The garbage collector: its cycles, pauses and assists, the heap against its goal, and what it left
//! for the program. All but the assists by stack describe the whole program, whatever is selected.

mod mmu;
mod shares;
mod view;

use std::cmp::Reverse;

use mmu::Mmu;
use shares::Shares;
pub use shares::Work;
pub use view::{
    AssistRow, Cycle, GcView, HeapPoint, Pause, PauseRow, Utilisation, Window, WorkTimes,
};

use super::bins::{Bin, Bins};
use super::histogram::Histogram;
use super::top::Top;
use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{
    Activity, ActivityKind, Analysis, Fact, Name, Note, Proc, Slot, StackId, State, Transition,
    World,
};

/// How many of the longest pauses are named.
const WORST: usize = 10;

/// How mutator utilisation is measured.
#[derive(Clone, Debug)]
pub struct Options {
    /// The lengths of window.
    pub windows: Vec<Nanos>,
    /// The work that counts against the program.
    pub counted: Vec<Work>,
}

/// Windows from 100 µs to 10 s, and the work that `go tool trace` counts at first.
impl Default for Options {
    fn default() -> Self {
        Self {
            windows: (5..=10).map(|power| Nanos(10u64.pow(power))).collect(),
            counted: vec![Work::Stw, Work::Background, Work::Assist],
        }
    }
}

/// A goroutine's work for the collector.
#[derive(Clone, Copy)]
struct Duty {
    work: Work,
    /// The P that it is running on.
    on: Option<Proc>,
    ran: Nanos,
}

#[derive(Clone, Copy, Default)]
struct Heap {
    /// The least and the most in use.
    range: Option<(u64, u64)>,
    goal: Option<u64>,
}

impl Bin for Heap {
    #[inline(always)]
    fn join(self, next: Self) -> Self {
        let both = self.range.zip(next.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        Self { range: both.or(self.range).or(next.range), goal: next.goal.or(self.goal) }
    }
}

#[derive(Default)]
struct Assists {
    times: Histogram,
    ran: Nanos,
}

/// Folds everything about the collector.
pub struct Gc {
    options: Options,
    shares: Shares,
    mmu: Mmu,
    duties: Dense<Slot, Option<Duty>>,
    /// How many goroutines have one.
    on_duty: u32,
    cycles: Vec<Cycle>,
    /// Whether the last cycle has yet to restart the world.
    is_collecting: bool,
    pauses: foldhash::HashMap<Option<Name>, Histogram>,
    worst_pauses: Top<Pause>,
    assists: foldhash::HashMap<Option<StackId>, Assists>,
    heap: Bins<Heap>,
    in_use: Option<u64>,
    goal: Option<u64>,
}

impl Default for Gc {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl Analysis for Gc {
    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        if self.on_duty > 0 && self.duties.get(transition.g).is_some_and(Option::is_some) {
            self.follow(transition, world);
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        match note.fact {
            Fact::HeapAlloc(bytes) => self.allocate(bytes, note.at, world),
            Fact::Begin(activity) | Fact::End { activity, .. }
                if matches!(activity.kind, ActivityKind::Task | ActivityKind::Region) => {}
            Fact::Log { .. } | Fact::Sample(_) | Fact::Sched(_) => {}
            _ => self.change(note, world),
        }
    }
}

fn is_for_gc(stop: &Activity, world: &World) -> bool {
    stop.name.is_some_and(|name| world.symbols.name(name).contains("GC"))
}

impl Gc {
    /// A fold with these options.
    pub fn new(options: Options) -> Self {
        Self {
            shares: Shares::new(&options.counted),
            mmu: Mmu::new(&options.windows),
            options,
            duties: Dense::default(),
            on_duty: 0,
            cycles: Vec::new(),
            is_collecting: false,
            pauses: <_>::default(),
            worst_pauses: Top::new(WORST),
            assists: <_>::default(),
            heap: Bins::default(),
            in_use: None,
            goal: None,
        }
    }

    #[inline(always)]
    fn allocate(&mut self, bytes: u64, at: Nanos, world: &World) {
        self.in_use = Some(bytes);
        let bin = self.heap.at(at - world.start);
        *bin = bin.join(Heap { range: Some((bytes, bytes)), goal: self.goal });
        if let Some(cycle) = self.cycle() {
            cycle.heap_peak_bytes = cycle.heap_peak_bytes.max(Some(bytes));
        }
    }

    #[inline(always)]
    fn cycle(&mut self) -> Option<&mut Cycle> {
        if self.is_collecting { self.cycles.last_mut() } else { None }
    }

    /// A duty holds a P only while its goroutine is on one. A worker's ends with its run.
    #[inline(never)]
    fn follow(&mut self, transition: &Transition, world: &World) {
        let Transition { g, at, opened, .. } = *transition;
        let Some(duty) = &mut self.duties[g] else { return };
        match (opened.state, duty.on, opened.proc) {
            (State::Running | State::Syscall, None, Some(p)) => {
                duty.on = Some(p);
                self.shares.take(p, duty.work, at);
            }
            (State::Running | State::Syscall, ..) => {}
            _ if duty.work != Work::Assist => _ = self.relieve(g, at),
            _ => {
                duty.ran +=
                    duty.on.take().map_or(Nanos::ZERO, |p| self.shares.release(p, Work::Assist, at))
            }
        }
        self.mmu.set(at - world.start, self.shares.share(world));
    }

    fn assign(&mut self, g: Slot, work: Work, at: Nanos, world: &World) {
        self.relieve(g, at);
        let span = &world.goroutine(g).span;
        let on = span.proc.filter(|_| span.state == State::Running);
        on.into_iter().for_each(|p| self.shares.take(p, work, at));
        *self.duties.entry(g) = Some(Duty { work, on, ran: Nanos::ZERO });
        self.on_duty += 1;
    }

    /// Ends a goroutine's duty, and returns how long it ran for it.
    fn relieve(&mut self, g: Slot, at: Nanos) -> Nanos {
        let Some(duty) = self.duties.take(g) else { return Nanos::ZERO };
        self.on_duty -= 1;
        duty.ran + duty.on.map_or(Nanos::ZERO, |p| self.shares.release(p, duty.work, at))
    }

    #[inline(never)]
    fn change(&mut self, note: &Note, world: &World) {
        match (note.fact, note.g) {
            // Go writes 0 when the collector is off.
            (Fact::HeapGoal(bytes), _) => self.goal = Some(bytes).filter(|&bytes| bytes > 0),
            (Fact::Label(label), Some(g)) => match &**world.symbols.name(label) {
                "GC (idle)" => self.assign(g, Work::Idle, note.at, world),
                label if label.starts_with("GC ") => {
                    self.assign(g, Work::Background, note.at, world)
                }
                _ => {}
            },
            (Fact::Begin(activity), _) => self.begin(activity, note, world),
            (Fact::End { activity, finished }, _) => self.end(activity, finished, note, world),
            _ => {}
        }
        self.mmu.set(note.at - world.start, self.shares.share(world));
    }

    fn begin(&mut self, activity: &Activity, note: &Note, world: &World) {
        match (activity.kind, note.g, note.proc) {
            (ActivityKind::Gc, ..) => {
                self.is_collecting = true;
                let is_forced = |frame: &crate::timeline::Frame| &*frame.function == "runtime.GC";
                self.cycles.push(Cycle {
                    start_ns: activity.start,
                    unfinished: true,
                    forced: world.symbols.frames(activity.stack).any(is_forced),
                    heap_before_bytes: self.in_use,
                    heap_peak_bytes: self.in_use,
                    goal_bytes: self.goal,
                    ..Cycle::default()
                });
            }
            (ActivityKind::StopTheWorld, ..) => {
                self.shares.stops += u32::from(is_for_gc(activity, world))
            }
            (ActivityKind::MarkAssist, Some(g), _) => self.assign(g, Work::Assist, note.at, world),
            (ActivityKind::Sweep, _, Some(p)) => self.shares.take(p, Work::Sweep, note.at),
            _ => {}
        }
    }

    fn end(&mut self, activity: &Activity, finished: bool, note: &Note, world: &World) {
        let (duration, in_use) = (note.at - activity.start, self.in_use);
        match (activity.kind, note.g, note.proc) {
            (ActivityKind::Gc, ..) => {
                if let Some(cycle) = self.cycles.last_mut() {
                    (cycle.duration_ns, cycle.unfinished) = (duration, activity.cut || !finished);
                    cycle.heap_after_bytes = in_use.filter(|_| finished);
                }
                // The cycle ends inside its last pause.
                self.is_collecting &= self.shares.stops > 0;
            }
            (ActivityKind::StopTheWorld, ..) => {
                if finished && !activity.cut {
                    self.pauses.entry(activity.name).or_default().record(duration.0);
                }
                let reason = || world.symbols.text(activity.name);
                self.worst_pauses.offer(duration.0, || Pause {
                    reason: reason(),
                    start_ns: activity.start,
                    duration_ns: duration,
                });
                if is_for_gc(activity, world) {
                    self.shares.stops = self.shares.stops.saturating_sub(1);
                    let Some(cycle) = self.cycle() else { return };
                    cycle.pause_ns += duration;
                    self.is_collecting = cycle.duration_ns == Nanos::ZERO;
                }
            }
            (ActivityKind::MarkAssist, Some(g), _) => {
                let ran = self.relieve(g, note.at);
                if let Some(cycle) = self.cycles.last_mut() {
                    cycle.assist_ns += ran;
                }
                if world.share(g, activity.start, note.at).is_some() {
                    let assists = self.assists.entry(activity.stack).or_default();
                    assists.times.record(duration.0);
                    assists.ran += ran;
                }
            }
            (ActivityKind::Sweep, _, Some(p)) => _ = self.shares.release(p, Work::Sweep, note.at),
            _ => {}
        }
    }

    /// The figures.
    pub fn finish(self, world: &World) -> GcView {
        let (symbols, length) = (&world.symbols, world.duration());
        let pause = |(&name, times): (_, &Histogram)| PauseRow {
            reason: symbols.text(name),
            times: times.into(),
        };
        let mut pauses: Vec<_> = self.pauses.iter().map(pause).collect();
        pauses.sort_by_cached_key(|row| (Reverse(row.times.total_ns), row.reason.clone()));

        let mut assists: Vec<_> = self.assists.into_iter().collect();
        assists.sort_unstable_by_key(|(stack, assists)| (Reverse(assists.times.sum()), *stack));
        let assist = |(stack, assists): (_, Assists)| AssistRow {
            site: symbols.site(stack).cloned(),
            stack: symbols.stack(stack),
            times: (&assists.times).into(),
            running_ns: assists.ran,
        };
        let point = |(start, _, heap): (_, _, Heap)| {
            let (least_bytes, most_bytes) = heap.range?;
            Some(HeapPoint {
                time_ns: world.start + start,
                least_bytes,
                most_bytes,
                goal_bytes: heap.goal,
            })
        };
        let mean_utilisation = self.mmu.mean(length);
        let utilisation = |(window_ns, worst): (_, Vec<mmu::Window>)| {
            let window = |window: &mmu::Window| Window {
                start_ns: world.start + window.start,
                utilisation: window.utilisation,
            };
            let least = worst.iter().map(|window| window.utilisation).fold(1.0, f64::min);
            Utilisation {
                window_ns,
                utilisation: least,
                worst: worst.iter().map(window).filter(|window| window.utilisation < 1.0).collect(),
            }
        };
        GcView {
            duration_ns: length,
            work: WorkTimes {
                pause_ns: self.cycles.iter().map(|cycle| cycle.pause_ns).sum(),
                background_ns: self.shares.time(Work::Background),
                idle_ns: self.shares.time(Work::Idle),
                assist_ns: self.shares.time(Work::Assist),
                sweep_ns: self.shares.time(Work::Sweep),
            },
            cycles: self.cycles,
            pauses,
            worst_pauses: self.worst_pauses.into_sorted(),
            assists: assists.into_iter().map(assist).collect(),
            heap: self.heap.finish(length).filter_map(point).collect(),
            counted: self.options.counted,
            mean_utilisation,
            mmu: self.mmu.finish(length).into_iter().map(utilisation).collect(),
        }
    }
}
