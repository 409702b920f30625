//! Single tasks or regions, slowest first, filtered by name, duration and log messages.

mod view;

use std::cmp::Reverse;

use regex::bytes::Regex;
pub use view::{Breakdown, NameRow, RegionRow, RegionsView, TaskRow, TasksView};

use super::histogram::Histogram;
use super::top::Top;
use crate::Nanos;
use crate::dense::Dense;
use crate::order::Order;
use crate::timeline::{
    Activity, ActivityKind, Analysis, Fact, Name, Note, Slot, TaskId, Text, Transition, World,
};

/// Whether a region that ends now began in the selected work, or a task's first goroutine did any of it.
#[inline]
pub(crate) fn is_selected(activity: &Activity, world: &World) -> bool {
    let Some(work) = &world.scope.work else { return true };
    let Some(times) = activity.goroutine.and_then(|id| work.get(&id)) else { return false };
    let next =
        times.partition_point(|time| time.end <= activity.start && time.start < activity.start);
    let is_task = activity.kind == ActivityKind::Task;
    times
        .get(next)
        .is_some_and(|time| time.start <= activity.start || is_task && time.start < world.now)
}

/// Which tasks or regions to list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only those with a matching name.
    pub name: Option<Regex>,
    /// Only those that lasted longer.
    pub slower_than: Option<Nanos>,
    /// Only those that lasted less long.
    pub faster_than: Option<Nanos>,
    /// Only those with a log whose message, or `category=message`, matches.
    pub log: Option<Regex>,
    /// Keep only so many of the slowest. Memory follows this.
    pub limit: Option<usize>,
}

#[derive(Default)]
struct Named {
    times: Histogram,
    unfinished: u64,
}

/// What tasks and regions share: the filter, the slowest rows, and percentiles by name.
struct List<Row> {
    filter: Filter,
    rows: Top<Row>,
    /// `Some(None)` for a name that the filter rejects.
    names: Dense<Name, Option<Option<Named>>>,
    unnamed: Option<Option<Named>>,
    line: Vec<u8>,
}

impl<Row> List<Row> {
    fn new(filter: Filter) -> Self {
        Self {
            rows: Top::new(filter.limit.unwrap_or(usize::MAX)),
            filter,
            names: Dense::default(),
            unnamed: None,
            line: Vec::new(),
        }
    }

    /// A log as `category=message`, if it passes the filter.
    fn log(&mut self, key: &[u8], value: &[u8]) -> Option<Text> {
        self.line.clear();
        self.line.extend_from_slice(key);
        self.line.extend((!key.is_empty()).then_some(b'='));
        self.line.extend_from_slice(value);
        let passes = self
            .filter
            .log
            .as_ref()
            .is_none_or(|log| log.is_match(value) || log.is_match(&self.line));
        passes.then(|| String::from_utf8_lossy(&self.line).into())
    }

    fn add(
        &mut self,
        activity: &Activity,
        end: &End,
        has_log: bool,
        world: &World,
        row: impl FnOnce() -> Row,
    ) {
        let Filter { name: wanted, slower_than, faster_than, log, .. } = &self.filter;
        let fits = slower_than.is_none_or(|least| end.duration > least)
            && faster_than.is_none_or(|most| end.duration < most && !end.unfinished);
        if !fits || log.is_some() && !has_log || !is_selected(activity, world) {
            return;
        }
        let named = activity
            .name
            .map_or(&mut self.unnamed, |name| self.names.entry(name))
            .get_or_insert_with(|| {
                let name = activity.name.map_or("", |name| world.symbols.name(name));
                wanted
                    .as_ref()
                    .is_none_or(|wanted| wanted.is_match(name.as_bytes()))
                    .then(Named::default)
            });
        let Some(named) = named else { return };
        if end.unfinished {
            named.unfinished += 1;
        } else {
            named.times.record(end.duration.0);
        }
        self.rows.offer(end.duration.0, row);
    }

    fn finish(self, world: &World) -> (Vec<NameRow>, Vec<Row>) {
        let named = self
            .names
            .into_entries()
            .map(|(name, named)| (Some(name), named))
            .chain([(None, self.unnamed)]);
        let row = |(name, named): (_, Option<Option<Named>>)| {
            let Named { times, unfinished } = named??;
            Some(NameRow { name: world.symbols.text(name), times: (&times).into(), unfinished })
        };
        let mut names: Vec<_> = named.filter_map(row).collect();
        names.sort_by_cached_key(|row| (Reverse(row.times.total_ns), row.name.clone()));
        (names, self.rows.into_sorted())
    }
}

struct End {
    duration: Nanos,
    unfinished: bool,
}

impl End {
    fn of(activity: &Activity, at: Nanos, finished: bool) -> Self {
        Self { duration: at - activity.start, unfinished: activity.cut || !finished }
    }
}

/// Lists tasks.
pub struct Tasks {
    list: List<TaskRow>,
    /// The first log of each open task that passes the filter.
    logs: foldhash::HashMap<TaskId, Text>,
}

impl Tasks {
    /// Lists the tasks that pass `filter`.
    pub fn new(filter: Filter) -> Self {
        Self { list: List::new(filter), logs: <_>::default() }
    }

    /// The rows.
    pub fn finish(self, world: &World) -> TasksView {
        let (names, tasks) = self.list.finish(world);
        TasksView { names, tasks }
    }
}

impl Analysis for Tasks {
    fn note(&mut self, note: &Note, world: &World) {
        match note.fact {
            Fact::Log { task: Some(task), key, value, .. } if !self.logs.contains_key(&task) => {
                self.logs.extend(self.list.log(key, value).map(|log| (task, log)));
            }
            Fact::End { activity, finished } if activity.kind == ActivityKind::Task => {
                let Some(id) = activity.task else { return };
                let (end, log) = (End::of(activity, note.at, finished), self.logs.remove(&id));
                self.list.add(activity, &end, log.is_some(), world, || TaskRow {
                    id,
                    name: world.symbols.text(activity.name),
                    parent: activity.parent,
                    goroutine: activity.goroutine,
                    start_ns: activity.start,
                    duration_ns: end.duration,
                    unfinished: end.unfinished,
                    log,
                });
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct Worker {
    /// Time in each state, up to the open span.
    times: [Nanos; 4],
    /// The open regions, innermost last: `times` when each began, and its first log.
    open: Vec<([Nanos; 4], Option<Text>)>,
}

impl Worker {
    fn times_at(&self, g: Slot, at: Nanos, world: &World) -> [Nanos; 4] {
        let (mut times, span) = (self.times, &world.goroutine(g).span);
        if let Some(time) = times.get_mut(span.state as usize) {
            *time += at - span.start;
        }
        times
    }
}

/// Lists regions, each with where its time went.
pub struct Regions {
    list: List<RegionRow>,
    workers: Dense<Slot, Worker>,
    /// With a filter on logs: the first that passes of each open task, which stands for its regions too.
    task_logs: foldhash::HashMap<TaskId, Text>,
}

impl Regions {
    /// Lists the regions that pass `filter`.
    pub fn new(filter: Filter) -> Self {
        Self { list: List::new(filter), workers: Dense::default(), task_logs: <_>::default() }
    }

    /// The rows.
    pub fn finish(self, world: &World) -> RegionsView {
        let (names, regions) = self.list.finish(world);
        RegionsView { names, regions }
    }

    fn end(&mut self, g: Slot, activity: &Activity, at: Nanos, finished: bool, world: &World) {
        let worker = self.workers.entry(g);
        let (before, log) = worker.open.pop().unwrap_or_default();
        let log = log.or_else(|| self.task_logs.get(&activity.task?).cloned());
        let end = End::of(activity, at, finished);
        self.list.add(activity, &end, log.is_some(), world, || {
            let after = worker.times_at(g, at, world);
            let [running_ns, runnable_ns, waiting_ns, syscall_ns] =
                std::array::from_fn(|state| after[state] - before[state]);
            RegionRow {
                name: world.symbols.text(activity.name),
                goroutine: world.goroutine(g).id,
                task: activity.task,
                start_ns: activity.start,
                duration_ns: end.duration,
                unfinished: end.unfinished,
                breakdown: Breakdown { running_ns, runnable_ns, waiting_ns, syscall_ns },
                log,
            }
        });
    }

    fn log(&mut self, g: Slot, task: Option<TaskId>, key: &[u8], value: &[u8]) {
        let (open, task) =
            (&mut self.workers.entry(g).open, task.filter(|_| self.list.filter.log.is_some()));
        if task.is_none() && open.last().is_none_or(|(_, log)| log.is_some()) {
            return;
        }
        let Some(log) = self.list.log(key, value) else { return };
        open.iter_mut()
            .rev()
            .take_while(|(_, first)| first.is_none())
            .for_each(|(_, first)| *first = Some(log.clone()));
        if let Some(task) = task {
            self.task_logs.entry(task).or_insert(log);
        }
    }
}

impl Analysis for Regions {
    fn order(&self) -> Order {
        Order::Loose
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, _: &World) {
        if let Some(time) =
            self.workers.entry(transition.g).times.get_mut(transition.closed.state as usize)
        {
            *time += transition.duration();
        }
    }

    fn note(&mut self, note: &Note, world: &World) {
        match (note.fact, note.g) {
            (Fact::Begin(activity), Some(g)) if activity.kind == ActivityKind::Region => {
                let worker = self.workers.entry(g);
                let before =
                    if activity.cut { <_>::default() } else { worker.times_at(g, note.at, world) };
                worker.open.push((before, None));
            }
            (Fact::End { activity, finished }, Some(g))
                if activity.kind == ActivityKind::Region =>
            {
                self.end(g, activity, note.at, finished, world);
            }
            (Fact::End { activity, .. }, _) if activity.kind == ActivityKind::Task => {
                _ = activity.task.and_then(|task| self.task_logs.remove(&task));
            }
            (Fact::Log { task, key, value, .. }, Some(g)) => self.log(g, task, key, value),
            _ => {}
        }
    }

    #[inline]
    fn retire(&mut self, g: Slot, _: &World) {
        self.workers.entry(g).times = <_>::default();
    }

    fn gap(&mut self, _: Nanos, _: Nanos, _: &World) {
        self.workers.clear();
    }
}
