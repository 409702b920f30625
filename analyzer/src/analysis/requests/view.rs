//! What `tasks` and `regions` show.

use serde::Serialize;

use crate::timeline::{GoId, TaskId, Text};
use crate::view::{Cell, Distribution, Page, Table, Tone, View};
use crate::{Nanos, cells};

/// The tasks or regions of one name that pass the filter.
#[derive(Clone, Debug, Serialize)]
pub struct NameRow {
    /// `None` for tasks that began before the trace.
    pub name: Option<Text>,
    /// Those that both began and ended in the trace.
    #[serde(flatten)]
    pub times: Distribution,
    /// How many did not.
    pub unfinished: u64,
}

/// The view of [`Tasks`](super::Tasks).
#[derive(Clone, Debug, Serialize)]
pub struct TasksView {
    /// The largest total first.
    pub names: Vec<NameRow>,
    /// The slowest first.
    pub tasks: Vec<TaskRow>,
}

/// One task.
#[derive(Clone, Debug, Serialize)]
pub struct TaskRow {
    /// Its id.
    pub id: TaskId,
    /// `None` if it began before the trace.
    pub name: Option<Text>,
    /// The task that it is part of.
    pub parent: Option<TaskId>,
    /// The goroutine that began it.
    pub goroutine: Option<GoId>,
    /// When it began.
    pub start_ns: Nanos,
    /// How long it lasted.
    pub duration_ns: Nanos,
    /// Whether it is open at either end, and so really lasted longer.
    pub unfinished: bool,
    /// Its first log that passes the filter.
    pub log: Option<Text>,
}

/// The view of [`Regions`](super::Regions).
#[derive(Clone, Debug, Serialize)]
pub struct RegionsView {
    /// The largest total first.
    pub names: Vec<NameRow>,
    /// The slowest first.
    pub regions: Vec<RegionRow>,
}

/// One region.
#[derive(Clone, Debug, Serialize)]
pub struct RegionRow {
    /// Its name.
    pub name: Option<Text>,
    /// Its goroutine.
    pub goroutine: GoId,
    /// The task that it belongs to.
    pub task: Option<TaskId>,
    /// When it began.
    pub start_ns: Nanos,
    /// How long it lasted.
    pub duration_ns: Nanos,
    /// Whether it is open at either end, and so really lasted longer.
    pub unfinished: bool,
    /// Where that time went.
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// Its first log that passes the filter.
    pub log: Option<Text>,
}

/// A region's time by the state of its goroutine.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Breakdown {
    /// On a thread.
    pub running_ns: Nanos,
    /// Waiting for a P.
    pub runnable_ns: Nanos,
    /// Blocked.
    pub waiting_ns: Nanos,
    /// In system calls.
    pub syscall_ns: Nanos,
}

fn remark(unfinished: bool, log: &Option<Text>) -> String {
    unfinished
        .then_some("(unfinished)")
        .into_iter()
        .chain(log.as_deref())
        .collect::<Vec<_>>()
        .join(" ")
}

fn page_of(kind: &str, names: &[NameRow], mut slowest: Table, rows: usize) -> Page {
    let mut page = Page::default();
    if names.is_empty() {
        page.text(format!("No {kind}s found."));
        let hint = "A program marks them with NewTask and WithRegion from runtime/trace, or with gmpscope_rt::trace.";
        page.toned(Tone::Faint, hint);
        return page;
    }
    let columns = Distribution::columns(kind).into_iter().chain(["unfinished"]);
    page.table(Table::new(columns, names, rows, |row| {
        [&row.times.row(row.name.as_ref())[..], &cells![row.unfinished]].concat()
    }));
    let all: u64 = names.iter().map(|row| row.times.count + row.unfinished).sum();
    slowest.left_out = all as usize - slowest.rows.len();
    page.heading("Slowest").table(slowest);
    page
}

impl View for TasksView {
    fn page(&self, rows: usize) -> Page {
        let slowest = Table::new(
            ["id", "task", "duration", "start", "goroutine", "log"],
            &self.tasks,
            rows,
            |row| {
                let remark = remark(row.unfinished, &row.log);
                cells![
                    Cell::Id(row.id.0),
                    row.name.as_ref(),
                    row.duration_ns,
                    Cell::At(row.start_ns),
                    row.goroutine,
                    remark
                ]
            },
        );
        page_of("task", &self.names, slowest, rows)
    }
}

impl View for RegionsView {
    fn page(&self, rows: usize) -> Page {
        let columns = [
            "region",
            "duration",
            "start",
            "goroutine",
            "task",
            "running",
            "runnable",
            "waiting",
            "syscall",
            "log",
        ];
        let slowest = Table::new(columns, &self.regions, rows, |row| {
            let (task, times) =
                (Cell::or_empty(row.task.map(|task| Cell::Id(task.0))), row.breakdown);
            let own = cells![
                row.name.as_ref(),
                row.duration_ns,
                Cell::At(row.start_ns),
                row.goroutine,
                task
            ];
            let rest = cells![
                times.running_ns,
                times.runnable_ns,
                times.waiting_ns,
                times.syscall_ns,
                remark(row.unfinished, &row.log)
            ];
            [own, rest].concat()
        });
        page_of("region", &self.names, slowest, rows)
    }
}
