//! What `latency` shows.

use serde::Serialize;

use crate::timeline::{Frame, GoId, TaskId, Text};
use crate::view::{Band, Block, Cell, Distribution, Page, Table, Tone, View};
use crate::{Nanos, cells};

/// The view of [`Latency`](super::Latency).
#[derive(Clone, Debug, Serialize)]
pub struct LatencyView {
    /// The length of the trace or window.
    pub duration_ns: Nanos,
    /// The length of each [`Interval`], if they were asked for.
    pub interval_ns: Option<Nanos>,
    /// Every kind of duration.
    pub measures: Vec<Measure>,
    /// The measure that a page shows in detail; at first, `sched`.
    #[serde(skip)]
    pub focus: usize,
}

/// One kind of duration.
#[derive(Clone, Debug, Serialize)]
pub struct Measure {
    /// `sched`, `run`, `syscall`, `stw`, `wait:REASON`, `task:NAME` or `region:NAME`.
    pub name: String,
    /// Those that both began and ended in the trace.
    #[serde(flatten)]
    pub times: Distribution,
    /// How many did not.
    pub unfinished: u64,
    /// The same durations as `times`, in bands.
    pub histogram: Vec<Band>,
    /// The longest, longest first.
    pub worst: Vec<Instance>,
    /// The intervals in which any ended.
    pub intervals: Vec<Interval>,
}

/// One duration.
#[derive(Clone, Debug, Serialize)]
pub struct Instance {
    /// Whose it was; for a task or a stop of the world, who began it.
    pub goroutine: Option<GoId>,
    /// That goroutine's function.
    pub function: Option<Text>,
    /// The task that it is, or that a region belongs to.
    pub task: Option<TaskId>,
    /// Where it waited or began, or where a run ended.
    pub site: Option<Frame>,
    /// When it began.
    pub start_ns: Nanos,
    /// How long it lasted.
    pub duration_ns: Nanos,
    /// Whether it is open at either end, and so really lasted longer.
    pub unfinished: bool,
}

/// The durations that ended in one stretch of time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Interval {
    /// Where it starts.
    pub start_ns: Nanos,
    /// Their percentiles.
    #[serde(flatten)]
    pub times: Distribution,
}

impl Measure {
    /// Its name, explained if that is short for something.
    pub fn title(&self) -> String {
        match &*self.name {
            "sched" => "sched (wait for a P)".into(),
            "run" => "run (unbroken running)".into(),
            "stw" => "stw (stop-the-world)".into(),
            name => name.into(),
        }
    }
}

impl LatencyView {
    /// The place in `measures` of the one with this name. A wait, task or region needs no prefix.
    pub fn find(&self, name: &str) -> Option<usize> {
        let unprefixed =
            |measure: &Measure| measure.name.split_once(':').is_some_and(|(_, rest)| rest == name);
        self.measures
            .iter()
            .position(|measure| measure.name == name)
            .or_else(|| self.measures.iter().position(unprefixed))
    }
}

impl View for LatencyView {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        // Each kind gets its own share of the rows, so that many regions cannot hide the tasks.
        let kind = |measure: &Measure| measure.name.split_once(':').map(|(kind, _)| kind.len());
        let shown = self
            .measures
            .chunk_by(|a, b| kind(a) == kind(b))
            .flat_map(|group| group.iter().take(rows.max(4)));
        let mut table =
            Table::new(Distribution::columns("measure"), shown, usize::MAX, |measure| {
                measure.times.row(measure.title())
            });
        table.left_out = self.measures.len() - table.rows.len();
        page.table(table);

        let Some(measure) =
            self.measures.get(self.focus).filter(|measure| !measure.worst.is_empty())
        else {
            return page;
        };
        if !measure.histogram.is_empty() {
            page.heading(measure.title())
                .push(Block::Bars(measure.histogram.iter().map(Band::bar).collect()));
        }
        if let Some(interval) = self.interval_ns {
            let row = |interval: &Interval| interval.times.row(Cell::At(interval.start_ns));
            page.heading(format!("{} in each {interval}", measure.name));
            page.table(Table::new(
                Distribution::columns("from"),
                &measure.intervals,
                usize::MAX,
                row,
            ));
        }
        let columns = ["duration", "start", "goroutine", "function", "site", ""];
        page.heading(format!("Worst {}", measure.name)).table(Table::new(
            columns,
            &measure.worst,
            rows,
            |worst| {
                let task = worst.task.map(|task| format!("task {}", task.0));
                let notes: Vec<_> =
                    task.into_iter().chain(worst.unfinished.then(|| "unfinished".into())).collect();
                cells![
                    worst.duration_ns,
                    Cell::At(worst.start_ns),
                    worst.goroutine,
                    worst.function.as_ref(),
                    worst.site.as_ref(),
                    notes.join(", ")
                ]
            },
        ));
        if measure.unfinished > 0 {
            let count = Cell::from(measure.unfinished);
            page.toned(
                Tone::Faint,
                format!("{count} unfinished (open at an end of the trace) are in no percentile."),
            );
        }
        page
    }
}
