//! One screen: what happened, and what looks wrong.

pub(crate) mod vitals;

use std::cmp::Reverse;
use std::path::Path;

use serde::Serialize;

use super::blame::Blame;
use super::findings::{self, Finding, Severity};
use super::goroutines::{ByFunction, FunctionRow};
use super::histogram::Histogram;
use super::leaks::Leaks;
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{Analysis, Name, Text, World};
use crate::view::Distribution;
use crate::view::{Cell, Page, Table, Tone, View};
use crate::{Nanos, analysis_of_parts, cells};
use vitals::Vitals;

/// The fold behind `summary`, findings and leaks included.
pub struct Summary {
    vitals: Vitals,
    blame: Blame,
    functions: ByFunction,
    leaks: Leaks,
}

impl Default for Summary {
    fn default() -> Self {
        let (vitals, functions) = Default::default();
        Self { vitals, blame: Blame::of_stalls(), functions, leaks: Leaks::alone() }
    }
}

impl Analysis for Summary {
    fn order(&self) -> Order {
        Order::Loose
    }

    analysis_of_parts!(self => self.vitals, self.blame, self.functions, self.leaks);
}

/// How many goroutines there were.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Population {
    /// Those that existed at any time.
    pub total: u64,
    /// Those alive at the end; `None` if the trace lost track of some.
    pub alive: Option<u64>,
    /// The most alive at once, the runtime's own included, as in `runtime.NumGoroutine`.
    pub peak: u32,
}

/// The lengths of the finished tasks or regions of one name.
#[derive(Clone, Debug, Serialize)]
pub struct Named {
    /// The name.
    pub name: Text,
    /// The lengths.
    #[serde(flatten)]
    pub lengths: Distribution,
}

/// The view of [`Summary`].
#[derive(Clone, Debug, Serialize)]
pub struct SummaryView {
    /// The length of the trace or window.
    pub duration_ns: Nanos,
    /// How many events it has.
    pub events: u64,
    /// Whether gmpscope's runtime wrote it.
    pub ours: bool,
    /// GOMAXPROCS at its end.
    pub gomaxprocs: Option<u32>,
    /// The share of the Ps' time in which they ran goroutines, sampled every 131 µs.
    pub busy_share: Option<f64>,
    /// How many goroutines waited for a P on average, sampled likewise.
    pub mean_runnable: Option<f64>,
    /// How many goroutines there were.
    pub goroutines: Population,
    /// How many collections ran.
    pub gc_cycles: u64,
    /// What looks wrong, most severe first.
    pub findings: Vec<Finding>,
    /// From runnable to running.
    pub scheduling_delay: Distribution,
    /// Stops of the world.
    pub stop_the_world: Distribution,
    /// Tasks by name, by their total time.
    pub tasks: Vec<Named>,
    /// Regions by name, by their total time.
    pub regions: Vec<Named>,
    /// Goroutines by function, by time running.
    pub functions: Vec<FunctionRow>,
    #[serde(skip)]
    input: String,
}

fn by_name(histograms: &Dense<Name, Histogram>, world: &World) -> Vec<Named> {
    let named = histograms.iter().filter(|(_, histogram)| !histogram.is_empty());
    let named = named.map(|(name, lengths)| Named {
        name: world.symbols.name(name).clone(),
        lengths: lengths.into(),
    });
    let mut named: Vec<_> = named.collect();
    named.sort_by_key(|named| Reverse(named.lengths.total_ns));
    named
}

impl Summary {
    /// Weighs what was gathered.
    pub fn finish(self, world: &World) -> SummaryView {
        let Self { vitals, blame, functions, leaks } = self;
        let functions = functions.finish(world).functions;
        let samples = Some(vitals.samples).filter(|samples| samples.procs > 0.0);
        SummaryView {
            duration_ns: world.duration(),
            events: world.events,
            ours: world.ours,
            gomaxprocs: world.gomaxprocs,
            busy_share: samples.map(|samples| samples.running / samples.procs),
            mean_runnable: samples.map(|samples| samples.runnable / samples.ticks),
            goroutines: Population {
                total: functions.iter().map(|row| row.count).sum(),
                alive: (vitals.lost == 0).then(|| functions.iter().map(|row| row.alive).sum()),
                peak: vitals.most_alive,
            },
            gc_cycles: vitals.gc_cycles,
            findings: findings::find(
                &vitals,
                &blame.finish(),
                &functions,
                &leaks.finish(world),
                world,
            ),
            scheduling_delay: (&vitals.sched).into(),
            stop_the_world: (&vitals.pauses).into(),
            tasks: by_name(&vitals.tasks, world),
            regions: by_name(&vitals.regions, world),
            functions,
            input: "TRACE".into(),
        }
    }
}

impl SummaryView {
    /// Has the commands that its page suggests name this file, quoted for a shell.
    pub fn about(self, file: &Path) -> Self {
        let name = file.to_string_lossy();
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "/._-+:@,".contains(c));
        let input =
            if is_plain { name.into() } else { format!("'{}'", name.replace('\'', r"'\''")) };
        Self { input, ..self }
    }

    fn overview(&self) -> [(&'static str, Cell); 3] {
        let Population { total, alive, peak } = self.goroutines;
        let [events, total, alive, peak, cycles] =
            cells![self.events, total, alive, peak, self.gc_cycles];
        let [procs, runnable] = cells![self.gomaxprocs, self.mean_runnable];
        let busy = self.busy_share.map_or(Cell::Unknown, Cell::Share);
        let plural = if self.gc_cycles == 1 { "" } else { "s" };
        let source = if self.ours { "gmpscope's runtime" } else { "Go" };
        [
            ("Trace", format!("{} of {source}, {events} events, {cycles} GC cycle{plural}", self.duration_ns).into()),
            ("Ps", format!("{procs}, {busy} busy; {runnable} goroutines runnable on average").into()),
            ("Goroutines", format!("{total} in all, {alive} at the end; at most {peak} at once, counting the runtime's").into()),
        ]
    }
}

impl View for SummaryView {
    fn page(&self, rows: usize) -> Page {
        // One screen, unless more rows than the default are asked for.
        let few = if rows > 20 { rows } else { rows.min(5) };
        let mut page = Page::default();
        page.facts(self.overview()).heading("Findings");
        match self.findings.first().map(|finding| finding.severity) {
            None => _ = page.toned(Tone::Good, "Nothing looks wrong in what was read."),
            Some(Severity::Info) => {
                _ = page.toned(Tone::Good, "No warnings. What follows may well be intended.")
            }
            Some(_) => {}
        }
        for (index, finding) in self.findings.iter().take(rows).enumerate() {
            finding.write(&mut page, index < few, &self.input);
        }
        if self.findings.len() > rows {
            page.toned(
                Tone::Faint,
                format!("... and {} more; --limit 0 shows all", self.findings.len() - rows),
            );
        }

        let system = [
            ("scheduling delay", &self.scheduling_delay),
            ("stop the world", &self.stop_the_world),
        ];
        let system = system.into_iter().map(|(label, lengths)| (label.to_string(), lengths));
        let named = [("task", &self.tasks), ("region", &self.regions)].into_iter().flat_map(
            |(kind, all)| {
                all.iter().map(move |named| (format!("{kind} {}", named.name), &named.lengths))
            },
        );
        let lengths = system.chain(named).filter(|(_, lengths)| lengths.count > 0);
        page.heading("Latency");
        page.table(Table::new(
            Distribution::columns(""),
            lengths,
            few.saturating_add(1),
            |(label, lengths)| lengths.row(label),
        ));

        let columns =
            ["function", "count", "running", "runnable", "syscall", "waiting", "mostly for"];
        page.heading("Busiest goroutines").table(Table::new(
            columns,
            &self.functions,
            few,
            |row| {
                let (times, wait) = (row.times, row.waits.first());
                let reason = Cell::or_empty(
                    wait.map(|wait| Cell::from(wait.reason.as_ref()).inferred_if(wait.inferred)),
                );
                cells![
                    row.function.as_ref(),
                    row.count,
                    times.running_ns,
                    times.runnable_ns,
                    times.syscall_ns,
                    times.waiting_ns,
                    reason
                ]
            },
        ));
        page
    }
}
