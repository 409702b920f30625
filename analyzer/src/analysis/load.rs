//! How busy each P was, and how many goroutines were in each state, over time.
//!
//! It describes the whole program, whichever goroutines are selected.

use serde::Serialize;

use super::bins::{Bin, Bins};
use crate::Nanos;
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{Analysis, Fact, Note, Proc, State, Transition, World};

/// The edges of the spans that begin or end in a bin. A span costs the same however many bins it covers.
#[derive(Clone, Copy, Default)]
struct Edges {
    /// Beginnings less ends. Like `moment`, it wraps.
    opened: u64,
    /// The times of the ends less those of the beginnings.
    moment: u64,
}

impl Bin for Edges {
    fn join(self, next: Self) -> Self {
        Self {
            opened: self.opened.wrapping_add(next.opened),
            moment: self.moment.wrapping_add(next.moment),
        }
    }
}

/// The time that spans of one kind spend in each bin.
#[derive(Clone, Default)]
struct Lane(Bins<Edges>);

impl Lane {
    #[inline(always)]
    fn add(&mut self, start: Nanos, end: Nanos) {
        if self.0.is_together(start, end) {
            let bin = self.0.at(end);
            bin.moment = bin.moment.wrapping_add(end.0.wrapping_sub(start.0));
        } else {
            self.add_many(start, end, 1);
        }
    }

    #[inline(never)]
    fn add_many(&mut self, start: Nanos, end: Nanos, count: u64) {
        for (at, opened) in [(end, count.wrapping_neg()), (start, count)] {
            let bin = self.0.at(at);
            *bin = bin.join(Edges { opened, moment: at.0.wrapping_mul(opened).wrapping_neg() });
        }
    }

    fn finish(self, end: Nanos) -> Vec<Nanos> {
        let mut open = 0u64;
        let time = |(start, end, edges): (Nanos, Nanos, Edges)| {
            let before = open.wrapping_mul(start.0);
            open = open.wrapping_add(edges.opened);
            Nanos(open.wrapping_mul(end.0).wrapping_sub(before).wrapping_add(edges.moment))
        };
        self.0.finish(end).map(time).collect()
    }
}

#[derive(Clone, Copy, Default)]
struct Peak(u32);

impl Bin for Peak {
    fn join(self, next: Self) -> Self {
        Self(self.0.max(next.0))
    }
}

/// The load over time, in at most 256 bins.
#[derive(Default)]
pub struct Load {
    /// By state. That of running goroutines holds only those without a P.
    states: [Lane; 4],
    procs: Dense<Proc, Lane>,
    most_runnable: Bins<Peak>,
    capacity: Lane,
    /// GOMAXPROCS, and the time up to which it is in `capacity`.
    gomaxprocs: Option<(u32, Nanos)>,
}

/// The view of [`Load`].
#[derive(Clone, Debug, Serialize)]
pub struct LoadView {
    /// In order of time. Bins that lie wholly in a gap are left out.
    pub bins: Vec<LoadBin>,
    /// In order of id.
    pub procs: Vec<ProcLoad>,
    /// The time that all Ps together could have given; `None` if GOMAXPROCS is unknown.
    pub capacity_ns: Option<Nanos>,
}

/// One stretch of time. The counts of goroutines are means over it.
#[derive(Clone, Debug, Serialize)]
pub struct LoadBin {
    /// Where it starts.
    pub start_ns: Nanos,
    /// Where it ends.
    pub end_ns: Nanos,
    /// Goroutines running.
    pub running: f64,
    /// Goroutines waiting for a P.
    pub runnable: f64,
    /// Goroutines blocked.
    pub waiting: f64,
    /// Goroutines in system calls.
    pub syscall: f64,
    /// The most goroutines that waited for a P at once.
    pub most_runnable: u32,
    /// The mean of GOMAXPROCS.
    pub gomaxprocs: Option<f64>,
}

/// One P.
#[derive(Clone, Debug, Serialize)]
pub struct ProcLoad {
    /// Its number.
    pub id: u64,
    /// How long it ran goroutines.
    pub busy_ns: Nanos,
    /// The share of each of [`LoadView::bins`] in which it ran goroutines.
    pub busy: Vec<f64>,
}

impl Analysis for Load {
    fn order(&self) -> Order {
        Order::Loose
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let (closed, end) = (&transition.closed, transition.at - world.start);
        let lane = match (closed.state, closed.proc) {
            (State::Running, Some(p)) => self.procs.entry(p),
            (State::Dead | State::Unknown, _) => return,
            (state, _) => &mut self.states[state as usize],
        };
        lane.add(closed.start - world.start, end);
        if closed.state == State::Runnable {
            // Every peak is ended by a goroutine that stops being runnable, or by the end of the run.
            let peak = self.most_runnable.at(end);
            peak.0 = peak
                .0
                .max(world.count(State::Runnable) + u32::from(transition.opened.state.is_live()));
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        if let Fact::Gomaxprocs(procs) = note.fact {
            // The first value is stated just after the start, and holds from there.
            let since = self
                .settle(note.at, world)
                .unwrap_or(world.gaps.last().map_or(world.start, |gap| gap.end));
            self.gomaxprocs = Some((procs, since));
        }
    }

    fn gap(&mut self, start: Nanos, end: Nanos, world: &World) {
        self.settle(start, world);
        self.gomaxprocs = self.gomaxprocs.map(|(procs, _)| (procs, end));
    }
}

impl Load {
    fn settle(&mut self, until: Nanos, world: &World) -> Option<Nanos> {
        let (procs, since) = self.gomaxprocs?;
        let until = until.max(since);
        self.capacity.add_many(since - world.start, until - world.start, procs.into());
        Some(until)
    }

    /// The series.
    pub fn finish(mut self, world: &World) -> LoadView {
        let length = world.duration();
        let has_capacity = self.settle(world.now, world).is_some();
        let capacity = self.capacity.finish(length);
        let states = self.states.map(|lane| lane.finish(length));
        let mut busy: Vec<_> =
            world.procs().map(|(p, proc)| (proc.id, self.procs.take(p).finish(length))).collect();
        busy.sort_unstable();

        let mut lost = Lane::default();
        world.gaps.iter().for_each(|gap| {
            lost.add(gap.start - world.start, gap.end.min(world.now) - world.start)
        });
        let proc = |(id, times): &(u64, Vec<Nanos>)| ProcLoad {
            id: *id,
            busy_ns: times.iter().copied().sum(),
            busy: Vec::new(),
        };
        let mut view = LoadView {
            bins: Vec::new(),
            procs: busy.iter().map(proc).collect(),
            capacity_ns: has_capacity.then(|| capacity.iter().copied().sum()),
        };
        for (index, ((start, end, peak), lost)) in
            self.most_runnable.finish(length).zip(lost.finish(length)).enumerate()
        {
            let known = end - start - lost;
            if known == Nanos::ZERO {
                continue;
            }
            let mean = |times: &[Nanos]| times[index].0 as f64 / known.0 as f64;
            let [without_proc, runnable, waiting, syscall] =
                states.each_ref().map(|times| mean(times));
            view.procs
                .iter_mut()
                .zip(&busy)
                .for_each(|(proc, (_, times))| proc.busy.push(mean(times).min(1.0)));
            view.bins.push(LoadBin {
                start_ns: world.start + start,
                end_ns: world.start + end,
                running: without_proc + busy.iter().map(|(_, times)| mean(times)).sum::<f64>(),
                runnable,
                waiting,
                syscall,
                most_runnable: peak.0.max(runnable.ceil() as u32),
                gomaxprocs: has_capacity.then(|| mean(&capacity)),
            });
        }
        view
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_gives_each_bin_its_part_of_every_span() {
        let mut random = fastrand::Rng::with_seed(3);
        for length in [1, 200, 256, 4096, 5000] {
            let mut lane = Lane::default();
            let span = |_| {
                let start = random.u64(..length);
                start..length.min(start + (1 << random.u8(..12)))
            };
            let mut spans: Vec<_> = (0..300).map(span).collect();
            spans.sort_by_key(|span| span.end);
            spans.iter().for_each(|span| lane.add(Nanos(span.start), Nanos(span.end)));
            let parts = |(start, end, _): (Nanos, Nanos, u64)| {
                spans
                    .iter()
                    .map(|span| Nanos(span.end).min(end) - Nanos(span.start).max(start))
                    .sum::<Nanos>()
            };
            let expected: Vec<_> = Bins::default().finish(Nanos(length)).map(parts).collect();
            assert_eq!(lane.finish(Nanos(length)), expected);
        }
    }
}
