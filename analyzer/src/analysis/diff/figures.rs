//! The figures of one trace that can be held against another's, whatever their lengths.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::blame::{Blame, Class, culprits};
use crate::analysis::gate::doubt_of;
use crate::analysis::goroutines::ByFunction;
use crate::analysis::histogram::Histogram;
use crate::analysis::summary::vitals::{Vitals, known_duration};
use crate::order::Order;
use crate::timeline::{Analysis, Text, World};
use crate::{Nanos, analysis_of_parts};

/// What a figure is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// The whole program.
    Program,
    /// The tasks of one name.
    Task,
    /// The regions of one name.
    Region,
    /// The goroutines of one function.
    Function,
}

/// What a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Nanoseconds.
    Ns,
    /// Nanoseconds for each second of the trace: a billion is one goroutine all the time.
    NsPerSecond,
    /// Events for each second.
    PerSecond,
    /// Goroutines.
    Count,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Figure {
    pub value: f64,
    /// How low and high it might be on another recording of the same program.
    pub range: [f64; 2],
    pub unit: Unit,
    /// The least change that matters.
    pub floor: f64,
    /// Whether more is worse.
    pub is_cost: bool,
}

impl Figure {
    /// A sum, which two recordings give to within about a tenth of each other.
    fn of(value: f64, unit: Unit, floor: f64) -> Self {
        Self { value, range: [value * 0.95, value * 1.05], unit, floor, is_cost: true }
    }

    fn neutral(self) -> Self {
        Self { is_cost: false, ..self }
    }

    /// A percentile, give or take three standard errors of its rank. `None` if too few lie beyond it.
    fn percentile(lengths: &Histogram, share: f64, floor: Nanos) -> Option<Self> {
        let count = lengths.count() as f64;
        let error = 3.0 * (share * (1.0 - share) / count).sqrt();
        let at = |share: f64| lengths.quantile(share.clamp(0.0, 1.0)).map(|length| length as f64);
        let figure = Self::of(at(share)?, Unit::Ns, floor.0 as f64);
        (count * (1.0 - share) >= 1.5)
            .then_some(Self { range: [at(share - error)?, at(share + error)?], ..figure })
    }
}

pub(super) type Key = (Subject, Option<Text>, &'static str);

/// One side of a comparison.
pub struct Figures {
    pub(super) duration: Nanos,
    pub(super) doubt: Option<&'static str>,
    pub(super) all: BTreeMap<Key, Figure>,
}

/// The fold that gives [`Figures`].
pub struct Measures {
    vitals: Vitals,
    blame: Blame,
    functions: ByFunction,
}

impl Default for Measures {
    fn default() -> Self {
        Self {
            vitals: Vitals::default(),
            blame: Blame::of_stalls(),
            functions: ByFunction::default(),
        }
    }
}

impl Analysis for Measures {
    analysis_of_parts!(self => self.vitals, self.blame, self.functions);

    fn order(&self) -> Order {
        Order::Loose
    }
}

impl Measures {
    /// The figures, for each second of the trace where they grow with its length.
    pub fn finish(self, world: &World) -> Figures {
        let Self { vitals, blame, functions } = self;
        let functions = functions.finish(world).functions;
        let seconds = known_duration(world).as_secs().max(1e-9);
        let time = |time: Nanos, goroutines: f64| {
            Figure::of(time.0 as f64 / seconds, Unit::NsPerSecond, goroutines * 1e9)
        };
        let rate = |count: u64, floor| Figure::of(count as f64 / seconds, Unit::PerSecond, floor);
        let procs = f64::from(world.gomaxprocs.unwrap_or(1));

        let mut all = BTreeMap::<Key, Figure>::new();
        for row in &functions {
            let times = row.times;
            let sums = [
                ("running", time(times.running_ns, 0.05)),
                ("runnable", time(times.runnable_ns, procs)),
                ("in syscalls", time(times.syscall_ns, 0.5)),
                ("waiting", time(times.waiting_ns, 20.0).neutral()),
                ("runs", rate(times.runs, 10_000.0).neutral()),
                ("alive at the end", Figure::of(row.alive as f64, Unit::Count, 100.0)),
            ];
            for (measure, figure) in sums {
                all.insert((Subject::Function, row.function.clone(), measure), figure);
                let total = all
                    .entry((Subject::Program, None, measure))
                    .or_insert(Figure { value: 0.0, ..figure });
                *total = Figure {
                    is_cost: figure.is_cost,
                    ..Figure::of(total.value + figure.value, figure.unit, figure.floor)
                };
            }
        }
        let stalls = blame.finish();
        let held = || {
            stalls
                .accounts
                .iter()
                .filter(|(site, _)| site.class >= Class::Lock)
                .map(|(_, account)| account)
        };
        for culprit in culprits::of_accounts(held(), &world.symbols) {
            // A holder that lacked a P shows as runnable time, which is too noisy to count twice.
            if let Some(own) = culprit
                .acts
                .iter()
                .filter(|act| act.doing.is_own())
                .map(|act| act.blamed_ns)
                .reduce(|a, b| a + b)
            {
                all.insert(
                    (Subject::Function, culprit.function, "holding others up"),
                    time(own, 0.25),
                );
            }
        }

        let mut program = |measure, figure: Option<Figure>| {
            all.extend(figure.map(|figure| ((Subject::Program, None, measure), figure)))
        };
        program("goroutines created", Some(rate(vitals.created, 1_000.0).neutral()));
        program("GC cycles", Some(rate(vitals.gc_cycles, 10.0)));
        program("stop the world p50", Figure::percentile(&vitals.pauses, 0.5, Nanos::millis(2)));
        program("scheduling delay p50", Figure::percentile(&vitals.sched, 0.5, Nanos::micros(200)));
        program("scheduling delay p99", Figure::percentile(&vitals.sched, 0.99, Nanos::millis(5)));
        // A program that saturates its Ps shows costlier work only so.
        let (running, wakes) = (
            functions.iter().map(|row| row.times.running_ns).sum::<Nanos>(),
            vitals.wakes.total() + vitals.created,
        );
        let is_busy = wakes >= 1_000 && running.as_secs() >= 0.5 * procs * seconds;
        program(
            "running for each wake-up",
            is_busy.then(|| Figure::of(running.0 as f64 / wakes as f64, Unit::Ns, 500.0)),
        );

        for (subject, named) in [(Subject::Task, &vitals.tasks), (Subject::Region, &vitals.regions)]
        {
            for (name, lengths) in named.iter().filter(|(_, lengths)| !lengths.is_empty()) {
                let figures = [
                    ("finished", Some(rate(lengths.count(), 100.0).neutral())),
                    ("p50", Figure::percentile(lengths, 0.5, Nanos::micros(20))),
                    ("p90", Figure::percentile(lengths, 0.9, Nanos::millis(2))),
                    ("p99", Figure::percentile(lengths, 0.99, Nanos::millis(5))),
                ];
                let key = |measure| (subject, world.symbols.text(Some(name)), measure);
                all.extend(
                    figures
                        .into_iter()
                        .filter_map(|(measure, figure)| Some((key(measure), figure?))),
                );
            }
        }
        let doubt = doubt_of(functions.iter().map(|row| row.count).sum(), world);
        Figures { duration: world.duration(), doubt, all }
    }
}
