//! Who took work from whom, kept apart from moves through the global queue and Ps retaken in syscalls.

mod detect;
mod view;

use std::cmp::Reverse;

use detect::Start;
pub use detect::{Detector, Steal};
pub use view::{BatchSize, Estimate, FunctionRow, Operations, Pair, ProcRow, Rate, StealsView};

use super::bins::Bins;
use super::histogram::Histogram;
use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{
    Analysis, Fact, Name, Note, Proc, ProcTransition, Sched, Slot, State, Transition, World,
};

#[derive(Clone, Copy, Default)]
struct Starts {
    all: u64,
    stolen: u64,
    /// The time from runnable to running of the stolen ones.
    delay: Nanos,
}

impl Starts {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        *self = Self {
            all: self.all + other.all,
            stolen: self.stolen + other.stolen,
            delay: self.delay + other.delay,
        };
    }
}

#[derive(Default)]
struct ProcTally {
    starts: u64,
    busy: Nanos,
}

/// Counts steals by P, function and time.
#[derive(Default)]
pub struct Steals {
    detector: Detector,
    certain: u64,
    /// Starts that may have been steals, though probably not.
    possible: u64,
    migrations: u64,
    through_global: u64,
    retaken: u64,
    pairs: foldhash::HashMap<(Proc, Option<Proc>), u64>,
    procs: Dense<Proc, ProcTally>,
    slots: Dense<Slot, Starts>,
    functions: Dense<Name, Starts>,
    unnamed: Starts,
    rate: Bins<u64>,
    delay: Histogram,
    after_steal: Histogram,
    batches: Histogram,
    failed_attempts: u64,
}

impl Analysis for Steals {
    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        let Transition { closed, opened, .. } = transition;
        if let (State::Running, Some(p)) = (closed.state, closed.proc) {
            self.procs.entry(p).busy += transition.duration();
        }
        let Some(start) = self.detector.start(transition, world) else { return };
        self.slots.entry(transition.g).all += 1;
        if let Some(p) = opened.proc {
            self.procs.entry(p).starts += 1;
            self.migrations += u64::from(closed.proc.is_some_and(|from| from != p));
        }
        match start {
            Start::Stolen(steal) => self.add(&steal, world),
            Start::Other { through_global, maybe_stolen } => {
                self.through_global += u64::from(through_global);
                self.possible += u64::from(maybe_stolen);
            }
        }
    }

    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, _: &World) {
        self.detector.proc(transition);
        self.retaken += u64::from(transition.retaken);
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, world: &World) {
        self.detector.note(note, world);
        match note.fact {
            Fact::Sched(Sched::Steal { count, .. }) => self.batches.record(count),
            Fact::Sched(Sched::StealFailed { attempts, .. }) => {
                self.failed_attempts = self.failed_attempts.saturating_add(attempts)
            }
            _ => {}
        }
    }

    #[inline]
    fn retire(&mut self, g: Slot, world: &World) {
        let starts = self.slots.take(g);
        world
            .goroutine(g)
            .function
            .map_or(&mut self.unnamed, |name| self.functions.entry(name))
            .add(starts);
    }
}

impl Steals {
    /// Counts that treat our traces as they do Go's.
    pub fn inferring() -> Self {
        Self { detector: Detector::inferring(), ..Self::default() }
    }

    #[inline(never)]
    fn add(&mut self, steal: &Steal, world: &World) {
        let delay = steal.at - steal.since;
        self.certain += u64::from(steal.certain);
        *self.pairs.entry((steal.thief, steal.victim)).or_default() += 1;
        self.slots.entry(steal.g).add(Starts { all: 0, stolen: 1, delay });
        *self.rate.at(steal.at - world.start) += 1;
        self.delay.record(delay.0);
        if let Some(taken) = steal.taken {
            self.after_steal.record((steal.at - taken).0);
        }
    }

    fn operations(&self) -> Operations {
        let succeeded = self.batches.count();
        let attempts = succeeded.saturating_add(self.failed_attempts);
        Operations {
            attempts,
            succeeded,
            success_rate: (attempts > 0).then(|| succeeded as f64 / attempts as f64),
            goroutines: self.batches.sum(),
            batch_sizes: self
                .batches
                .buckets()
                .map(|(size, count)| BatchSize { size, count })
                .collect(),
            delay_after: (&self.after_steal).into(),
        }
    }

    /// The counts.
    pub fn finish(mut self, world: &World) -> StealsView {
        let exact = self.detector.is_exact(world);
        let operations = exact.then(|| self.operations());
        let id = |p| world.proc(p).id;
        let pair = |(&(thief, victim), &stolen): (&(_, Option<_>), _)| Pair {
            thief: id(thief),
            victim: victim.map(id),
            stolen,
        };
        let mut matrix: Vec<_> = self.pairs.iter().map(pair).collect();
        matrix.sort_unstable_by_key(|pair| (Reverse(pair.stolen), pair.thief, pair.victim));

        let mut procs = Dense::<Proc, _>::default();
        for (p, proc) in world.procs() {
            let ProcTally { starts, busy } = self.procs.take(p);
            procs.push(ProcRow { id: proc.id, busy_ns: busy, starts, stole: 0, lost: 0 });
        }
        for (&(thief, victim), &count) in &self.pairs {
            procs[thief].stole += count;
            victim.into_iter().for_each(|victim| procs[victim].lost += count);
        }
        let mut procs: Vec<_> = procs.into_entries().map(|(_, row)| row).collect();
        procs.sort_unstable_by_key(|row| row.id);

        let named = self.functions.into_entries().map(|(name, starts)| (Some(name), starts));
        let stolen = named.chain([(None, self.unnamed)]).filter(|(_, starts)| starts.stolen > 0);
        let mut functions: Vec<_> = stolen
            .map(|(name, Starts { all, stolen, delay })| FunctionRow {
                function: world.symbols.text(name),
                stolen,
                starts: all,
                mean_delay_ns: Nanos(delay.0 / stolen),
            })
            .collect();
        functions.sort_by_cached_key(|row| (Reverse(row.stolen), row.function.clone()));

        let estimate = self.delay.count();
        let rate = |(start, end, stolen)| Rate {
            start_ns: world.start + start,
            end_ns: world.start + end,
            stolen,
        };
        StealsView {
            exact,
            duration_ns: world.duration(),
            stolen: Estimate { min: self.certain, estimate, max: estimate + self.possible },
            starts: procs.iter().map(|row| row.starts).sum(),
            migrations: self.migrations,
            through_global_queue: self.through_global,
            procs_retaken: self.retaken,
            operations,
            delay: (&self.delay).into(),
            matrix,
            procs,
            functions,
            rate: self.rate.finish(world.duration()).map(rate).collect(),
        }
    }
}
