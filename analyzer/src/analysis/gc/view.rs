//! What `gc` shows.

use serde::Serialize;

use super::Work;
use crate::timeline::{Frame, Text};
use crate::view::{Cell, Distribution, Page, Table, Tone, View};
use crate::{Nanos, cells};

/// The view of [`Gc`](super::Gc).
#[derive(Clone, Debug, Serialize)]
pub struct GcView {
    /// The length of the trace or window.
    pub duration_ns: Nanos,
    /// What the collector spent.
    pub work: WorkTimes,
    /// In order of time.
    pub cycles: Vec<Cycle>,
    /// Stops of the world by purpose, the collector's or not; the largest total first.
    pub pauses: Vec<PauseRow>,
    /// The longest of them.
    pub worst_pauses: Vec<Pause>,
    /// Mark assists by stack, the largest total first.
    pub assists: Vec<AssistRow>,
    /// The heap over time.
    pub heap: Vec<HeapPoint>,
    /// The work that counts against utilisation.
    pub counted: Vec<Work>,
    /// The share of the Ps that was left for the program.
    pub mean_utilisation: Option<f64>,
    /// Minimum mutator utilisation, for each window that fits in the trace.
    pub mmu: Vec<Utilisation>,
}

/// The collector's time. All but the pauses are summed over Ps.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct WorkTimes {
    /// With the world stopped.
    pub pause_ns: Nanos,
    /// In dedicated and fractional workers.
    pub background_ns: Nanos,
    /// In workers on otherwise idle Ps.
    pub idle_ns: Nanos,
    /// Running assists.
    pub assist_ns: Nanos,
    /// Sweeping for allocations.
    pub sweep_ns: Nanos,
}

/// One collection.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cycle {
    /// When it began.
    pub start_ns: Nanos,
    /// How long it marked.
    pub duration_ns: Nanos,
    /// Whether it is open at either end.
    pub unfinished: bool,
    /// Whether the program called `runtime.GC`.
    pub forced: bool,
    /// Its stops of the world together.
    pub pause_ns: Nanos,
    /// The time that goroutines ran assists.
    pub assist_ns: Nanos,
    /// The heap when it began.
    pub heap_before_bytes: Option<u64>,
    /// The heap at its largest.
    pub heap_peak_bytes: Option<u64>,
    /// The heap that survived.
    pub heap_after_bytes: Option<u64>,
    /// The size that the peak was meant to stay under.
    pub goal_bytes: Option<u64>,
}

/// The stops of the world for one purpose.
#[derive(Clone, Debug, Serialize)]
pub struct PauseRow {
    /// The purpose.
    pub reason: Option<Text>,
    /// Their lengths.
    #[serde(flatten)]
    pub times: Distribution,
}

/// One stop of the world.
#[derive(Clone, Debug, Serialize)]
pub struct Pause {
    /// The purpose.
    pub reason: Option<Text>,
    /// When it was requested.
    pub start_ns: Nanos,
    /// Until the restart.
    pub duration_ns: Nanos,
}

/// The assists of one allocating stack.
#[derive(Clone, Debug, Serialize)]
pub struct AssistRow {
    /// Its innermost line of the user's code.
    pub site: Option<Frame>,
    /// Leaf first.
    pub stack: Vec<Frame>,
    /// How long they held the goroutine up, waits included.
    #[serde(flatten)]
    pub times: Distribution,
    /// How much of that it ran.
    pub running_ns: Nanos,
}

/// The heap in one stretch of time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct HeapPoint {
    /// Where the stretch starts.
    pub time_ns: Nanos,
    /// The least in use.
    pub least_bytes: u64,
    /// The most in use.
    pub most_bytes: u64,
    /// The goal at its end.
    pub goal_bytes: Option<u64>,
}

/// The worst windows of one length.
#[derive(Clone, Debug, Serialize)]
pub struct Utilisation {
    /// The length.
    pub window_ns: Nanos,
    /// The least share of the Ps that the program had in any such window.
    pub utilisation: f64,
    /// Windows that do not overlap, the worst first.
    pub worst: Vec<Window>,
}

/// One window.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Window {
    /// Where it starts.
    pub start_ns: Nanos,
    /// The program's share of it.
    pub utilisation: f64,
}

fn bytes(bytes: Option<u64>) -> Cell {
    bytes.map(Cell::Bytes).into()
}

impl GcView {
    fn facts(&self) -> [(&'static str, Cell); 11] {
        let over_goal =
            |cycle: &&Cycle| cycle.goal_bytes.is_some() && cycle.heap_peak_bytes > cycle.goal_bytes;
        let marking: Nanos = self.cycles.iter().map(|cycle| cycle.duration_ns).sum();
        [
            ("Collections", self.cycles.len().into()),
            (
                "  forced by the program",
                self.cycles.iter().filter(|cycle| cycle.forced).count().into(),
            ),
            ("  that overshot their goal", self.cycles.iter().filter(over_goal).count().into()),
            ("  share of the time", marking.share_of(self.duration_ns).map(Cell::Share).into()),
            ("Largest heap", bytes(self.heap.iter().map(|point| point.most_bytes).max())),
            ("World stopped", self.work.pause_ns.into()),
            ("CPU in mark workers", self.work.background_ns.into()),
            ("CPU in idle mark workers", self.work.idle_ns.into()),
            ("CPU in assists", self.work.assist_ns.into()),
            ("CPU in sweeping", self.work.sweep_ns.into()),
            ("Left for the program", self.mean_utilisation.map(Cell::Share).into()),
        ]
    }

    fn cycle_table(&self, rows: usize) -> Table {
        let mut cycles: Vec<_> = self.cycles.iter().collect();
        cycles.sort_by_key(|cycle| std::cmp::Reverse(cycle.duration_ns));
        let columns =
            ["start", "duration", "paused", "assists", "heap before", "peak", "goal", "after", ""];
        Table::new(columns, cycles, rows, |cycle| {
            let remark = if cycle.unfinished {
                "unfinished"
            } else if cycle.forced {
                "forced"
            } else {
                ""
            };
            let [before, peak, goal, after] = [
                cycle.heap_before_bytes,
                cycle.heap_peak_bytes,
                cycle.goal_bytes,
                cycle.heap_after_bytes,
            ]
            .map(bytes);
            cells![
                Cell::At(cycle.start_ns),
                cycle.duration_ns,
                cycle.pause_ns,
                cycle.assist_ns,
                before,
                peak,
                goal,
                after,
                remark
            ]
        })
    }
}

impl View for GcView {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        if self.cycles.is_empty() {
            page.text(format!("No collection ran in these {}.", self.duration_ns));
        } else {
            page.facts(self.facts()).heading("Minimum mutator utilisation");
            page.table(Table::new(
                ["window", "utilisation", "worst windows start at"],
                &self.mmu,
                usize::MAX,
                |row| {
                    let starts: Vec<_> = row
                        .worst
                        .iter()
                        .take(3)
                        .map(|window| Cell::At(window.start_ns).to_string())
                        .collect();
                    cells![row.window_ns, Cell::Share(row.utilisation), starts.join("  ")]
                },
            ));
        }
        if let Some(worst) = self.worst_pauses.first() {
            page.heading("Stops of the world");
            page.toned(
                Tone::Faint,
                format!(
                    "The longest, {}, starts at {}.",
                    worst.duration_ns,
                    Cell::At(worst.start_ns)
                ),
            );
            page.table(Table::new(Distribution::columns("purpose"), &self.pauses, rows, |row| {
                row.times.row(row.reason.as_ref())
            }));
        }
        if !self.assists.is_empty() {
            let columns = ["count", "total", "running", "max", "allocated at", "through"];
            page.heading("Assists by stack").table(Table::new(
                columns,
                &self.assists,
                rows,
                |row| {
                    let allocator =
                        row.stack.iter().find(|frame| !frame.function.starts_with("runtime."));
                    let through =
                        Cell::or_empty(allocator.filter(|&frame| Some(frame) != row.site.as_ref()));
                    cells![
                        row.times.count,
                        row.times.total_ns,
                        row.running_ns,
                        row.times.max_ns,
                        row.site.as_ref(),
                        through
                    ]
                },
            ));
        }
        if !self.cycles.is_empty() {
            page.heading("Longest collections").table(self.cycle_table(rows));
        }
        page
    }
}
