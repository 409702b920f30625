//! What `steals` shows.

use serde::Serialize;

use crate::timeline::Text;
use crate::view::{Bar, Block, Cell, Distribution, Page, Table, Tone, View};
use crate::{Nanos, cells};

/// With more Ps than this, the matrix is shown as a list of its largest entries.
const WIDEST_MATRIX: usize = 16;
/// How many bars show the rate over time, at most.
const RATE_BARS: usize = 12;

/// The view of [`Steals`](super::Steals). Unless `exact`, all that is split by steal follows the estimate.
#[derive(Clone, Debug, Serialize)]
pub struct StealsView {
    /// Whether the trace records steals, as ours do.
    pub exact: bool,
    /// The length of the trace or window.
    pub duration_ns: Nanos,
    /// Starts whose last move was a steal.
    pub stolen: Estimate,
    /// All starts.
    pub starts: u64,
    /// Starts on another P than the one on which the goroutine became runnable. Always exact.
    pub migrations: u64,
    /// Starts that came through the global queue and were not stolen afterwards.
    pub through_global_queue: u64,
    /// Ps taken from threads in system calls, which moves no goroutine. Always exact.
    pub procs_retaken: u64,
    /// The steals themselves, if they are recorded. No selection of goroutines narrows these.
    pub operations: Option<Operations>,
    /// How long stolen goroutines were runnable, before and after the steal.
    pub delay: Distribution,
    /// Thief by victim, the largest first.
    pub matrix: Vec<Pair>,
    /// In order of id.
    pub procs: Vec<ProcRow>,
    /// The most stolen first.
    pub functions: Vec<FunctionRow>,
    /// In order of time.
    pub rate: Vec<Rate>,
}

/// A count that the trace bounds but may not give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Estimate {
    /// What it proves.
    pub min: u64,
    /// What a replay of the queues finds.
    pub estimate: u64,
    /// What it does not rule out.
    pub max: u64,
}

/// What thieves did.
#[derive(Clone, Debug, Serialize)]
pub struct Operations {
    /// Looks at another P's queue.
    pub attempts: u64,
    /// Those that took something.
    pub succeeded: u64,
    /// Their share.
    pub success_rate: Option<f64>,
    /// Goroutines taken; one that is stolen twice counts twice.
    pub goroutines: u64,
    /// How many were taken at once, in rising order.
    pub batch_sizes: Vec<BatchSize>,
    /// From the steal to the goroutine's start.
    pub delay_after: Distribution,
}

/// Steals of one size.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct BatchSize {
    /// Goroutines taken at once.
    pub size: u64,
    /// How often.
    pub count: u64,
}

/// What one P took from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Pair {
    /// The taker.
    pub thief: u64,
    /// `None` if it cannot be told.
    pub victim: Option<u64>,
    /// Goroutines.
    pub stolen: u64,
}

/// One P.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ProcRow {
    /// Its number.
    pub id: u64,
    /// How long it ran goroutines.
    pub busy_ns: Nanos,
    /// How many it started.
    pub starts: u64,
    /// How many of those it had stolen.
    pub stole: u64,
    /// How many were stolen from it.
    pub lost: u64,
}

/// One function's goroutines.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionRow {
    /// `None` for goroutines that showed no stack.
    pub function: Option<Text>,
    /// Their starts after a steal.
    pub stolen: u64,
    /// All their starts.
    pub starts: u64,
    /// How long the stolen ones were runnable, on average.
    pub mean_delay_ns: Nanos,
}

/// The steals in one stretch of time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    /// Where it starts.
    pub start_ns: Nanos,
    /// Where it ends.
    pub end_ns: Nanos,
    /// Starts after a steal.
    pub stolen: u64,
}

impl StealsView {
    fn marked(&self, value: impl Into<Cell>) -> Cell {
        value.into().inferred_if(!self.exact)
    }

    fn facts(&self) -> Vec<(&'static str, Cell)> {
        let mut facts = vec![
            ("Goroutine starts", self.starts.into()),
            ("  after a steal", self.marked(self.stolen.estimate)),
        ];
        if !self.exact {
            facts.extend([
                ("    at least", self.stolen.min.into()),
                ("    at most", self.stolen.max.into()),
            ]);
        }
        facts.extend([
            ("  from the global queue", self.marked(self.through_global_queue)),
            ("  on another P than they were readied on", self.migrations.into()),
            ("Ps retaken from system calls", self.procs_retaken.into()),
        ]);
        if let Some(operations) = &self.operations {
            let mean = (operations.succeeded > 0)
                .then(|| operations.goroutines as f64 / operations.succeeded as f64);
            facts.extend([
                ("Steal attempts", operations.attempts.into()),
                ("  that succeeded", operations.succeeded.into()),
                ("  success rate", Cell::or_empty(operations.success_rate.map(Cell::Share))),
                ("  goroutines in each, on average", Cell::or_empty(mean)),
            ]);
        }
        facts
    }

    fn matrix(&self, rows: usize) -> Table {
        let name = |p: Option<u64>| p.map_or("?".into(), |id| format!("P{id}"));
        if self.procs.len() > WIDEST_MATRIX {
            let row = |pair: &Pair| {
                cells![name(Some(pair.thief)), name(pair.victim), self.marked(pair.stolen)]
            };
            return Table::new(["thief", "victim", "stolen"], &self.matrix, rows, row);
        }
        let unknown = self.matrix.iter().any(|pair| pair.victim.is_none()).then_some(None);
        let victims: Vec<_> = self.procs.iter().map(|proc| Some(proc.id)).chain(unknown).collect();
        let columns = ["thief".into()]
            .into_iter()
            .chain(victims.iter().map(|&victim| format!("from {}", name(victim))));
        Table::new(columns, &self.procs, usize::MAX, |thief| {
            let counts = victims.iter().map(|&victim| {
                let pair =
                    self.matrix.iter().find(|pair| (pair.thief, pair.victim) == (thief.id, victim));
                Cell::or_empty(pair.map(|pair| self.marked(pair.stolen)))
            });
            [name(Some(thief.id)).into()].into_iter().chain(counts).collect::<Vec<_>>()
        })
    }

    fn rate_bars(&self) -> Vec<Bar> {
        let bar = |bins: &[Rate]| {
            let (start, end) = (bins[0].start_ns, bins[bins.len() - 1].end_ns);
            let stolen: u64 = bins.iter().map(|bin| bin.stolen).sum();
            Bar {
                label: Cell::At(start).to_string(),
                value: self.marked(stolen as f64 / (end - start).as_secs()),
            }
        };
        self.rate.chunks(self.rate.len().div_ceil(RATE_BARS).max(1)).map(bar).collect()
    }
}

fn batch_bars(sizes: &[BatchSize]) -> Vec<Bar> {
    let band = |batch: &BatchSize| batch.size.max(1).ilog2();
    let bar = |batches: &[BatchSize]| {
        let (least, most) = (batches[0].size, batches[batches.len() - 1].size);
        let label = if least == most { least.to_string() } else { format!("{least} to {most}") };
        Bar { label, value: batches.iter().map(|batch| batch.count).sum::<u64>().into() }
    };
    sizes.chunk_by(|a, b| band(a) == band(b)).map(bar).collect()
}

impl View for StealsView {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        page.facts(self.facts());
        page.heading("Load").table(Table::new(
            ["P", "busy", "starts", "stole", "lost"],
            &self.procs,
            rows,
            |proc| {
                let busy = proc.busy_ns.share_of(self.duration_ns).map(Cell::Share);
                cells![
                    Cell::Id(proc.id),
                    busy,
                    proc.starts,
                    self.marked(proc.stole),
                    self.marked(proc.lost)
                ]
            },
        ));
        if self.stolen.estimate > 0 {
            page.heading("Thief by victim").table(self.matrix(rows));
            let columns = ["function", "stolen", "of its starts", "mean delay"];
            page.heading("Most stolen").table(Table::new(columns, &self.functions, rows, |row| {
                let share = Cell::Share(row.stolen as f64 / row.starts as f64);
                cells![
                    row.function.as_ref(),
                    self.marked(row.stolen),
                    self.marked(share),
                    self.marked(row.mean_delay_ns)
                ]
            }));
            let after = self
                .operations
                .as_ref()
                .map(|operations| ("stolen to running", operations.delay_after));
            let delays = [("runnable to running", self.delay)].into_iter().chain(after);
            page.heading("Delay of stolen goroutines").table(Table::new(
                Distribution::columns(""),
                delays,
                2,
                |(label, delay)| {
                    delay
                        .row(label)
                        .map(|cell| if cell.number().is_some() { self.marked(cell) } else { cell })
                },
            ));
            page.heading("Stolen per second").push(Block::Bars(self.rate_bars()));
        }
        if let Some(operations) =
            self.operations.as_ref().filter(|operations| operations.succeeded > 0)
        {
            page.heading("Goroutines taken in one steal")
                .push(Block::Bars(batch_bars(&operations.batch_sizes)));
        }
        if !self.exact {
            page.toned(
                Tone::Faint,
                "~ Go records no steals: these are inferred by replaying its run queues.",
            );
        }
        page
    }
}
