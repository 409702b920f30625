//! `SCHED` lines, rebuilt from a trace or read from a log, and what a run of them comes to.

pub mod log;
mod rebuild;
mod sample;

pub use rebuild::{Schedtrace, TooManySamples};
pub use sample::{Detail, GoroutineCounts, GoroutineDetail, ProcDetail, Sample, ThreadDetail};
use serde::Serialize;

use crate::view::{Block, Cell, Page, Table, Tone, View};
use crate::{Nanos, cells};

/// The fields that a trace does not give exactly.
const INFERRED: &[&str] =
    &["threads", "spinningthreads", "idlethreads", "runqueue", "local_queues", "schedticks"];

/// Samples of the scheduler, and their summary.
#[derive(Clone, Debug, Serialize)]
pub struct SchedtraceView {
    /// Whether they were rebuilt from a trace rather than read from a log.
    pub rebuilt: bool,
    /// The fields of a sample that are estimates.
    pub inferred: &'static [&'static str],
    /// The time between samples; in a log, the median.
    pub interval_ns: Option<Nanos>,
    /// How often time starts again in a log.
    pub restarts: usize,
    /// `SCHED` lines in a log that were cut short or mixed with other output.
    pub broken_lines: u64,
    /// Samples in which goroutines waited although every P was busy.
    pub saturated: usize,
    /// Samples in which goroutines waited although a P was idle.
    pub waiting_beside_idle_procs: usize,
    /// The range of each field.
    pub fields: Vec<Field>,
    /// In order.
    pub samples: Vec<Sample>,
}

/// One field over all samples that have it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Field {
    /// Its name in a sample.
    pub name: &'static str,
    /// Its first value.
    pub first: u64,
    /// Its last.
    pub last: u64,
    /// Its least.
    pub min: u64,
    /// Its mean.
    pub mean: f64,
    /// Its greatest.
    pub max: u64,
    /// When that was first seen.
    pub max_at_ns: Nanos,
}

type Reading = fn(&Sample) -> Option<u64>;

const FIELDS: &[(&str, Reading)] = &[
    ("gomaxprocs", |sample| sample.gomaxprocs),
    ("idleprocs", |sample| sample.idleprocs),
    ("runnable", |sample| Some(sample.runnable)),
    ("runqueue", |sample| Some(sample.runqueue)),
    ("threads", |sample| Some(sample.threads)),
    ("spinningthreads", |sample| sample.spinningthreads),
    ("idlethreads", |sample| Some(sample.idlethreads)),
    ("running", |sample| Some(sample.goroutines?.running)),
    ("waiting", |sample| Some(sample.goroutines?.waiting)),
    ("syscall", |sample| Some(sample.goroutines?.syscall)),
];

impl Field {
    fn of(name: &'static str, read: Reading, samples: &[Sample]) -> Option<Self> {
        let timed = samples.iter().filter_map(|sample| Some((read(sample)?, sample.time_ns)));
        let values = timed.clone().map(|(value, _)| value);
        let (max, max_at_ns) = timed.rev().max_by_key(|&(value, _)| value)?;
        let mean =
            values.clone().map(|value| value as f64).sum::<f64>() / values.clone().count() as f64;
        Some(Self {
            name,
            first: values.clone().next()?,
            last: values.clone().next_back()?,
            min: values.min()?,
            mean,
            max,
            max_at_ns,
        })
    }
}

impl SchedtraceView {
    fn rebuilt(samples: Vec<Sample>, interval: Nanos) -> Self {
        Self {
            rebuilt: true,
            inferred: INFERRED,
            interval_ns: Some(interval),
            ..Self::of_log(log::Log { samples, broken_lines: 0 })
        }
    }

    /// Summarises a log.
    pub fn of_log(log::Log { samples, broken_lines }: log::Log) -> Self {
        let pairs = samples.windows(2).map(|pair| (pair[0].time_ns, pair[1].time_ns));
        let mut steps: Vec<_> = pairs
            .filter(|(earlier, later)| earlier <= later)
            .map(|(earlier, later)| later - earlier)
            .collect();
        steps.sort_unstable();
        let waiting = samples
            .iter()
            .filter(|sample| sample.runnable > 0)
            .filter_map(|sample| sample.idleprocs);
        Self {
            rebuilt: false,
            inferred: &[],
            interval_ns: steps.get(steps.len() / 2).copied(),
            restarts: samples.len().saturating_sub(steps.len() + 1),
            broken_lines,
            saturated: waiting.clone().filter(|&idle| idle == 0).count(),
            waiting_beside_idle_procs: waiting.filter(|&idle| idle > 0).count(),
            fields: FIELDS
                .iter()
                .filter_map(|&(name, read)| Field::of(name, read, &samples))
                .collect(),
            samples,
        }
    }

    fn summary(&self, rows: usize) -> Page {
        let mut page = Page::default();
        let share = |count| Cell::Share(count as f64 / self.samples.len().max(1) as f64);
        let rare = [
            ("Restarts of the program", self.restarts as u64),
            ("Unreadable SCHED lines", self.broken_lines),
        ];
        let facts = [
            ("Samples", self.samples.len().into()),
            ("Interval", self.interval_ns.into()),
            ("Goroutines waited while every P was busy", share(self.saturated)),
            ("Goroutines waited while a P was idle", share(self.waiting_beside_idle_procs)),
        ];
        page.facts(
            facts.into_iter().chain(
                rare.into_iter()
                    .filter(|&(_, count)| count > 0)
                    .map(|(label, count)| (label, count.into())),
            ),
        );
        page.table(Table::new(
            ["field", "first", "last", "min", "mean", "max", "max at"],
            &self.fields,
            usize::MAX,
            |field| {
                cells![
                    field.name,
                    field.first,
                    field.last,
                    field.min,
                    field.mean,
                    field.max,
                    Cell::At(field.max_at_ns)
                ]
            },
        ));
        let mut longest: Vec<_> =
            self.samples.iter().filter(|sample| sample.runnable > 0).collect();
        longest.sort_by_key(|sample| std::cmp::Reverse(sample.runnable));
        if !longest.is_empty() {
            let columns =
                ["time", "runnable", "global queue", "longest local", "idle Ps", "threads"];
            page.heading("Longest queues").table(Table::new(columns, longest, rows, |sample| {
                let local = sample.local_queues.iter().max().copied();
                cells![
                    Cell::At(sample.time_ns),
                    sample.runnable,
                    sample.runqueue,
                    local,
                    sample.idleprocs,
                    sample.threads
                ]
            }));
        }
        page
    }
}

/// A log is summarised; rebuilt lines are all shown, since the interval says how many are wanted.
impl View for SchedtraceView {
    fn page(&self, rows: usize) -> Page {
        if !self.rebuilt {
            return self.summary(rows);
        }
        let mut page = Page::default();
        page.push(Block::Lines(self.samples.iter().flat_map(Sample::lines).collect()));
        page.toned(Tone::Faint, "Inferred: the counts of threads, the split between the queues, and schedticks (from the trace's start).");
        page
    }
}
