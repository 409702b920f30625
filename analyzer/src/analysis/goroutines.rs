//! Time in each state and wait reason, for each goroutine or by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use smallvec::SmallVec;

use super::top::Top;
use crate::dense::Dense;
use crate::timeline::{
    Analysis, Cause, GoId, Name, Order, Reason, Slot, State, Text, Transition, World,
};
use crate::view::{Cell, Page, Table, Tone, View};
use crate::{Nanos, cells};

/// Time by state.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Times {
    /// On a thread.
    pub running_ns: Nanos,
    /// Waiting for a P.
    pub runnable_ns: Nanos,
    /// Blocked.
    pub waiting_ns: Nanos,
    /// In system calls.
    pub syscall_ns: Nanos,
    /// Runnable-to-running transitions.
    pub runs: u64,
}

/// Time blocked for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct Wait {
    /// `None` if the wait began before the trace, and no stack shows why.
    pub reason: Option<Text>,
    /// Whether the reason was told from a stack, as the wait began before the trace.
    pub inferred: bool,
    /// How long.
    pub waiting_ns: Nanos,
}

/// A wait's reason, and whether that is inferred.
type Why = (Reason, bool);

/// The running totals of one goroutine or function.
#[derive(Clone, Default)]
struct Totals<W = FewWaits> {
    /// By state, but for waits.
    times: [Nanos; 4],
    runs: u64,
    waits: W,
}

/// Time blocked, by reason.
trait Waits {
    fn add(&mut self, why: Why, time: Nanos);
}

/// Small, for each of a million goroutines.
type FewWaits = SmallVec<[(Why, Nanos); 2]>;

impl Waits for FewWaits {
    #[inline(always)]
    fn add(&mut self, why: Why, time: Nanos) {
        match self.iter_mut().find(|(known, _)| *known == why) {
            Some((_, total)) => *total += time,
            None => self.push((why, time)),
        }
    }
}

/// Needs no search, whose length the processor cannot predict.
type AllWaits = Dense<Reason, [Nanos; 2]>;

impl Waits for AllWaits {
    #[inline(always)]
    fn add(&mut self, (reason, inferred): Why, time: Nanos) {
        self.entry(reason)[usize::from(inferred)] += time;
    }
}

impl<W: Waits> Totals<W> {
    #[inline(always)]
    fn fold(&mut self, transition: &Transition, time: Nanos) {
        let closed = &transition.closed;
        self.runs += u64::from(transition.cause == Cause::Start);
        match closed.state {
            State::Waiting => self.waits.add((closed.reason, closed.cause == Cause::Status), time),
            State::Dead | State::Unknown => {}
            state => self.times[state as usize] += time,
        }
    }

    fn add(&mut self, other: &Totals) {
        self.times.iter_mut().zip(other.times).for_each(|(total, time)| *total += time);
        self.runs += other.runs;
        other.waits.iter().for_each(|&(why, time)| self.waits.add(why, time));
    }
}

impl From<Totals<AllWaits>> for Totals {
    fn from(Totals { times, runs, waits }: Totals<AllWaits>) -> Self {
        let waits = waits.into_entries().flat_map(|(reason, [recorded, inferred])| {
            [((reason, false), recorded), ((reason, true), inferred)]
        });
        Self { times, runs, waits: waits.filter(|&(_, time)| time > Nanos::ZERO).collect() }
    }
}

impl Totals {
    fn times(&self) -> Times {
        let [running_ns, runnable_ns, _, syscall_ns] = self.times;
        let waiting_ns = self.waits.iter().map(|&(_, time)| time).sum();
        Times { running_ns, runnable_ns, waiting_ns, syscall_ns, runs: self.runs }
    }

    fn split(mut self, world: &World) -> (Times, Vec<Wait>) {
        self.waits.sort_unstable_by_key(|&(reason, time)| (Reverse(time), reason));
        let waits = self.waits.iter().map(|&((reason, inferred), waiting_ns)| {
            let reason = world.symbols.reason(reason);
            Wait { inferred: inferred && reason.is_some(), reason, waiting_ns }
        });
        (self.times(), waits.collect())
    }
}

/// The totals of each live goroutine.
#[derive(Default)]
pub struct Ledger(Dense<Slot, Totals>);

impl Ledger {
    /// Books the span that a transition closes.
    #[inline(always)]
    pub fn add(&mut self, transition: &Transition, world: &World) {
        if let Some(time) = world.share_closed(transition) {
            self.0.entry(transition.g).fold(transition, time);
        }
    }

    /// A retired goroutine's times.
    pub fn take_times(&mut self, g: Slot) -> Times {
        self.0.take(g).times()
    }
}

/// What rows are sorted by: the largest first, but names and ids ascending.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum SortKey {
    /// Time running
    #[default]
    Running,
    /// Time waiting for a P
    Runnable,
    /// Time blocked
    Waiting,
    /// Time in system calls
    Syscall,
    /// Number of runs
    Runs,
    /// Number of goroutines; with --each, the id
    #[value(alias = "id")]
    Count,
    /// Function name
    Function,
}

impl SortKey {
    fn figure(self, times: &Times, count: u64) -> Reverse<u64> {
        Reverse(match self {
            Self::Running => times.running_ns.0,
            Self::Runnable => times.runnable_ns.0,
            Self::Waiting => times.waiting_ns.0,
            Self::Syscall => times.syscall_ns.0,
            Self::Runs => times.runs,
            Self::Count => count,
            Self::Function => 0,
        })
    }
}

/// Totals for each function.
#[derive(Default)]
pub struct ByFunction {
    /// What goroutines did before their function was known, and those of which only some work is shown.
    early: Dense<Slot, Option<Totals>>,
    functions: Dense<Name, Group>,
    unnamed: Group,
}

#[derive(Default)]
struct Group {
    count: u64,
    alive: u64,
    totals: Totals<AllWaits>,
}

/// The goroutines of one function.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionRow {
    /// `None` for goroutines that never showed a stack.
    pub function: Option<Text>,
    /// How many there were.
    pub count: u64,
    /// How many are alive at the end.
    pub alive: u64,
    /// Their time by state.
    #[serde(flatten)]
    pub times: Times,
    /// Their waits, longest first.
    pub waits: Vec<Wait>,
}

/// The view of [`ByFunction`].
#[derive(Clone, Debug, Serialize)]
pub struct Functions {
    /// The length of the trace or window.
    pub duration_ns: Nanos,
    /// One row for each function.
    pub functions: Vec<FunctionRow>,
}

impl Analysis for ByFunction {
    fn order(&self) -> Order {
        Order::Causal
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        if !transition.closed.state.is_live() {
            return;
        }
        if let Some(name) = world.goroutine(transition.g).settled() {
            self.functions.entry(name).totals.fold(transition, transition.duration());
        } else if let Some(time) = world.share_closed(transition) {
            self.early.entry(transition.g).get_or_insert_default().fold(transition, time);
        }
    }

    #[inline(always)]
    fn retire(&mut self, g: Slot, world: &World) {
        let (early, goroutine) = (self.early.get_mut(g), world.goroutine(g));
        if world.shows(g) {
            let group =
                goroutine.function.map_or(&mut self.unnamed, |name| self.functions.entry(name));
            group.count += 1;
            group.alive += u64::from(goroutine.span.state.is_live());
            if let Some(Some(totals)) = &early {
                group.totals.add(totals);
            }
        }
        if let Some(early) = early {
            *early = None;
        }
    }
}

impl ByFunction {
    /// The rows, by time running.
    pub fn finish(self, world: &World) -> Functions {
        let named = self.functions.into_entries().map(|(name, group)| (Some(name), group));
        let groups = named.chain([(None, self.unnamed)]).filter(|(_, group)| group.count > 0);
        let rows = groups.map(|(name, Group { count, alive, totals })| {
            let (times, waits) = Totals::from(totals).split(world);
            FunctionRow { function: world.symbols.text(name), count, alive, times, waits }
        });
        Functions { duration_ns: world.duration(), functions: rows.collect() }
            .sorted(SortKey::default())
    }
}

impl Functions {
    /// The same rows in another order.
    pub fn sorted(mut self, key: SortKey) -> Self {
        self.functions
            .sort_by_cached_key(|row| (key.figure(&row.times, row.count), row.function.clone()));
        self
    }
}

/// Totals for each goroutine. Its memory follows the rows kept: by default, all.
pub struct Each {
    ledger: Ledger,
    key: SortKey,
    created: Top<Ended>,
    /// Those that no goroutine created are few, and include the callbacks from C, which reuse their ids.
    uncreated: BTreeMap<GoId, Ended>,
    count: usize,
}

struct Ended {
    id: GoId,
    function: Option<Name>,
    state: State,
    totals: Totals,
}

impl Default for Each {
    fn default() -> Self {
        Self::new(SortKey::default(), usize::MAX)
    }
}

/// One goroutine.
#[derive(Clone, Debug, Serialize)]
pub struct GoroutineRow {
    /// Its id. Callbacks from C that reuse one share a row.
    pub id: GoId,
    /// `None` if it never showed a stack.
    pub function: Option<Text>,
    /// Its time by state.
    #[serde(flatten)]
    pub times: Times,
    /// Its state at the end; `None` if it was lost in a gap.
    pub end_state: Option<State>,
    /// Its waits, longest first.
    pub waits: Vec<Wait>,
}

/// The view of [`Each`].
#[derive(Clone, Debug, Serialize)]
pub struct Goroutines {
    /// The length of the trace or window.
    pub duration_ns: Nanos,
    /// How many goroutines there are, kept or not.
    pub total: usize,
    /// One row for each goroutine.
    pub goroutines: Vec<GoroutineRow>,
}

impl Analysis for Each {
    fn order(&self) -> Order {
        Order::Causal
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        self.ledger.add(transition, world);
    }

    fn retire(&mut self, g: Slot, world: &World) {
        let (totals, goroutine) = (self.ledger.0.take(g), world.goroutine(g));
        if world.shows(g) {
            let (id, function, state) = (goroutine.id, goroutine.function, goroutine.span.state);
            if goroutine.creator.is_some() || goroutine.creation_stack.is_some() {
                self.count += 1;
                let Reverse(rank) = self.key.figure(&totals.times(), u64::MAX - id.get());
                self.created.offer(rank, || Ended { id, function, state, totals });
            } else {
                let known = self.uncreated.entry(id).or_insert(Ended {
                    id,
                    function,
                    state,
                    totals: Totals::default(),
                });
                (known.function, known.state) = (known.function.or(function), state);
                known.totals.add(&totals);
            }
        }
    }
}

impl Each {
    /// Keeps at least the first `most` rows in the order of `key`.
    pub fn new(key: SortKey, most: usize) -> Self {
        // Names have no rank until all are known.
        let created = Top::new(if matches!(key, SortKey::Function) { usize::MAX } else { most });
        Self { ledger: Ledger::default(), key, created, uncreated: BTreeMap::new(), count: 0 }
    }

    /// The rows, in order.
    pub fn finish(self, world: &World) -> Goroutines {
        let (key, total) = (self.key, self.count + self.uncreated.len());
        let mut ended = self.created.into_sorted();
        ended.extend(self.uncreated.into_values());
        ended.sort_by_key(|ended| ended.id);
        let rows = ended.into_iter().map(|Ended { id, function: name, state, totals }| {
            let ((times, waits), end_state) =
                (totals.split(world), Some(state).filter(|&state| state != State::Unknown));
            GoroutineRow { id, function: world.symbols.text(name), times, end_state, waits }
        });
        let mut goroutines: Vec<_> = rows.collect();
        match key {
            SortKey::Function => goroutines.sort_by(|a, b| a.function.cmp(&b.function)),
            _ => goroutines.sort_by_cached_key(|row| key.figure(&row.times, 0)),
        }
        Goroutines { duration_ns: world.duration(), total, goroutines }
    }
}

const TIME_COLUMNS: [&str; 6] = ["running", "runnable", "syscall", "waiting", "runs", "waits for"];

fn time_cells(times: &Times, waits: &[Wait]) -> [Cell; 6] {
    let share = |wait: &Wait| wait.waiting_ns.share_of(times.waiting_ns).unwrap_or(1.0) * 100.0;
    let reasons = waits.iter().filter(|wait| share(wait) >= 0.5).take(3).map(|wait| {
        format!(
            "{} {:.0}%",
            Cell::from(wait.reason.as_ref()).inferred_if(wait.inferred),
            share(wait)
        )
    });
    let reasons = reasons.collect::<Vec<_>>().join(", ");
    cells![
        times.running_ns,
        times.runnable_ns,
        times.syscall_ns,
        times.waiting_ns,
        times.runs,
        reasons
    ]
}

fn page_of<'a>(table: Table, mut waits: impl Iterator<Item = &'a Wait>) -> Page {
    let mut page = Page::default();
    page.table(table);
    if waits.any(|wait| wait.inferred || wait.reason.is_none()) {
        page.toned(Tone::Faint, "A wait that began before the trace has its reason inferred from its stack (~), or unknown (?).");
    }
    page
}

impl View for Functions {
    fn page(&self, rows: usize) -> Page {
        let columns = ["function", "count", "alive"].into_iter().chain(TIME_COLUMNS);
        let table = Table::new(columns, &self.functions, rows, |row| {
            [
                &cells![row.function.as_ref(), row.count, row.alive][..],
                &time_cells(&row.times, &row.waits),
            ]
            .concat()
        });
        page_of(table, self.functions.iter().take(rows).flat_map(|row| &row.waits))
    }
}

impl View for Goroutines {
    fn page(&self, rows: usize) -> Page {
        let columns = ["id", "function", "at the end"].into_iter().chain(TIME_COLUMNS);
        let mut table = Table::new(columns, &self.goroutines, rows, |row| {
            let own = cells![row.id, row.function.as_ref(), row.end_state.map(State::label)];
            [&own[..], &time_cells(&row.times, &row.waits)].concat()
        });
        table.left_out = self.total - table.rows.len();
        page_of(table, self.goroutines.iter().take(rows).flat_map(|row| &row.waits))
    }
}
