//! A dump's goroutines as they stand, and what changed between two dumps. A dump has no times.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::profile::Kind;
use crate::decode::dump::{Dump, Pile};
use crate::timeline::{Frame, State, Text};
use crate::view::{Cell, Page, StackProfile, StackSample, Table, Tone, View};
use crate::{Nanos, cells};

/// The keys that a trace's rows have, all unknown.
#[derive(Clone, Copy, Debug, Default, Serialize)]
struct NoTimes {
    running_ns: (),
    runnable_ns: (),
    waiting_ns: (),
    syscall_ns: (),
    runs: (),
}

/// A dump's goroutines by function, the most numerous first.
#[derive(Clone, Debug, Serialize)]
pub struct Functions {
    /// One row for each function.
    pub functions: Vec<FunctionRow>,
}

/// The goroutines of one function.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionRow {
    /// `None` for goroutines without a stack.
    pub function: Option<Text>,
    /// How many there are.
    pub count: u64,
    /// How many are in each state, the commonest first.
    pub states: Vec<StateCount>,
    #[serde(flatten)]
    times: NoTimes,
}

/// So many goroutines in one state.
#[derive(Clone, Debug, Serialize)]
pub struct StateCount {
    /// In the words of Go's dumps; `None` if a profile does not tell.
    pub state: Option<Text>,
    /// How many.
    pub count: u64,
}

/// What a pile is doing. For a profile that is told from the stack.
fn doing(pile: &Pile) -> Option<Text> {
    pile.state.clone().or_else(|| super::leaks::wait_at(&pile.frames))
}

impl Functions {
    /// Counts the piles that `shows` accepts.
    pub fn of(dump: &Dump, shows: impl Fn(&Pile) -> bool) -> Self {
        let mut counts = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for pile in dump.piles.iter().filter(|pile| shows(pile)) {
            *counts.entry(pile.function()).or_default().entry(doing(pile)).or_default() +=
                pile.count;
        }
        let rows = counts.into_iter().map(|(function, states)| {
            let mut states: Vec<_> =
                states.into_iter().map(|(state, count)| StateCount { state, count }).collect();
            states.sort_by_key(|state| Reverse(state.count));
            let count = states.iter().map(|state| state.count).sum();
            FunctionRow { function, count, states, times: NoTimes::default() }
        });
        let mut functions: Vec<_> = rows.collect();
        functions.sort_by_key(|row| Reverse(row.count));
        Self { functions }
    }
}

impl View for Functions {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        page.table(Table::new(["function", "count", "doing"], &self.functions, rows, |row| {
            let states = row.states.iter().take(4);
            let states =
                states.map(|s| format!("{} {}", Cell::from(s.state.as_ref()), Cell::from(s.count)));
            cells![row.function.as_ref(), row.count, states.collect::<Vec<_>>().join(", ")]
        }));
        page.toned(Tone::Faint, "A dump shows one moment: times need a trace.");
        page
    }
}

/// Each goroutine of a dump, by id.
#[derive(Clone, Debug, Serialize)]
pub struct Goroutines {
    /// One row for each.
    pub goroutines: Vec<GoroutineRow>,
}

/// One goroutine.
#[derive(Clone, Debug, Serialize)]
pub struct GoroutineRow {
    /// Its id.
    pub id: u64,
    /// Its creator's id, from Go 1.21 on.
    pub parent: Option<u64>,
    /// At least how long it has waited, if that is a minute or more.
    pub age_ns: Option<Nanos>,
    /// What it shares with others.
    #[serde(flatten)]
    pub shared: Arc<Shared>,
}

/// What goroutines with one stack have in common.
#[derive(Clone, Debug, Serialize)]
pub struct Shared {
    /// `None` if it has no stack.
    pub function: Option<Text>,
    /// Its state, as traces name them.
    pub end_state: State,
    /// The same in the dump's words.
    pub reason: Option<Text>,
    /// Its frames, leaf first.
    pub stack: Vec<Frame>,
    /// Its `go` statement.
    pub created_by: Option<Frame>,
    #[serde(flatten)]
    times: NoTimes,
}

impl Goroutines {
    /// Lists the goroutines of the piles that `shows` accepts.
    pub fn of(dump: &Dump, shows: impl Fn(&Pile) -> bool) -> Self {
        let share = |pile: &Pile| Shared {
            function: pile.function(),
            end_state: match pile.state.as_deref() {
                Some("running") => State::Running,
                Some("runnable") => State::Runnable,
                Some("syscall") => State::Syscall,
                _ => State::Waiting,
            },
            reason: pile.state.clone(),
            stack: pile.frames.clone(),
            created_by: pile.created_by.clone(),
            times: NoTimes::default(),
        };
        let shared: Vec<_> =
            dump.piles.iter().map(|pile| shows(pile).then(|| Arc::new(share(pile)))).collect();
        let rows = dump.goroutines.iter().filter_map(|g| {
            let age_ns = (g.minutes > 0).then(|| Nanos::secs(60 * u64::from(g.minutes)));
            let shared = shared[g.pile as usize].clone()?;
            Some(GoroutineRow { id: g.id, parent: g.parent.map(u64::from), age_ns, shared })
        });
        let mut goroutines: Vec<_> = rows.collect();
        goroutines.sort_by_key(|row| row.id);
        Self { goroutines }
    }
}

impl View for Goroutines {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        let columns = ["id", "function", "doing", "for at least", "created by"];
        page.table(Table::new(columns, &self.goroutines, rows, |row| {
            let Shared { function, reason, created_by, .. } = &*row.shared;
            let (age, creator) = (Cell::or_empty(row.age_ns), Cell::or_empty(created_by.as_ref()));
            cells![Cell::Id(row.id), function.as_ref(), reason.as_ref(), age, creator]
        }));
        page
    }
}

/// How the number of goroutines of each function differs between two dumps.
#[derive(Clone, Debug, Serialize)]
pub struct Changes {
    /// All goroutines of the first dump.
    pub before: u64,
    /// All of the second.
    pub after: u64,
    /// The biggest change first.
    pub functions: Vec<Change>,
}

/// One function's count in two dumps.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// `None` for goroutines without a stack.
    pub function: Option<Text>,
    /// In the first dump.
    pub before: u64,
    /// In the second.
    pub after: u64,
}

impl Changes {
    /// Matches two dumps' goroutines by function.
    pub fn between(before: &Functions, after: &Functions) -> Self {
        let mut counts = BTreeMap::<_, [u64; 2]>::new();
        for (side, functions) in [before, after].into_iter().enumerate() {
            for row in &functions.functions {
                counts.entry(row.function.clone()).or_default()[side] = row.count;
            }
        }
        let rows = counts.into_iter().map(|(function, [before, after])| Change {
            function,
            before,
            after,
        });
        let mut functions: Vec<_> = rows.collect();
        functions.sort_by_key(|row| Reverse((row.before.abs_diff(row.after), row.after)));
        let total = |side: fn(&Change) -> u64| functions.iter().map(side).sum();
        Self { before: total(|row| row.before), after: total(|row| row.after), functions }
    }
}

impl View for Changes {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        page.text(format!(
            "Goroutines went from {} to {}.",
            Cell::from(self.before),
            Cell::from(self.after)
        ));
        page.table(Table::new(
            ["function", "before", "after", "change"],
            &self.functions,
            rows,
            |row| {
                let sign = if row.after < row.before { '-' } else { '+' };
                let change = row.before.abs_diff(row.after);
                let change = (change > 0).then(|| format!("{sign}{}", Cell::from(change)));
                cells![row.function.as_ref(), row.before, row.after, Cell::or_empty(change)]
            },
        ));
        page.toned(
            Tone::Faint,
            "gmpscope leaks, given the same two files, says which of these leak.",
        );
        page
    }
}

/// A dump's goroutines by stack, as far as `kind` has a meaning without time. CPU samples have none.
pub fn profile(dump: &Dump, kind: Kind, shows: impl Fn(&Pile) -> bool) -> Option<StackProfile> {
    let (name, title, takes): (_, _, fn(&str) -> bool) = match kind {
        Kind::Cpu => return None,
        Kind::Wall => ("wall", "Goroutines, by stack and state", |_| true),
        Kind::Created => ("created", "Goroutines, by what created them", |_| true),
        Kind::Running => ("running", "Running goroutines", |state| state == "running"),
        Kind::Sched => ("sched", "Goroutines waiting for a P", |state| state == "runnable"),
        Kind::Net => ("net", "Goroutines blocked on the network", |state| state == "IO wait"),
        Kind::Syscall => ("syscall", "Goroutines in system calls", |state| state == "syscall"),
        // `debug=1` hides the frames of channel operations, which leaves their state unknown.
        Kind::Sync => ("sync", "Goroutines blocked on channels and locks", |state| {
            state.is_empty()
                || ["chan ", "select", "sync.", "semacquire"].iter().any(|s| state.starts_with(s))
        }),
    };
    let samples = dump.piles.iter().filter(|pile| shows(pile)).filter_map(|pile| {
        let state = doing(pile);
        let stack = match kind {
            _ if !takes(state.as_deref().unwrap_or_default()) => return None,
            Kind::Created => pile
                .function()
                .map(Frame::named)
                .into_iter()
                .chain(pile.created_by.clone())
                .collect(),
            Kind::Wall => {
                let top = state.map(|state| Frame::named(format!("[{state}]")));
                top.into_iter().chain(pile.frames.iter().cloned()).collect()
            }
            _ => pile.frames.clone(),
        };
        Some((stack, pile.count))
    });
    Some(count_by_stack(name, title, samples))
}

/// A profile of so many goroutines at each stack.
pub(super) fn count_by_stack(
    kind: &'static str,
    title: &'static str,
    counts: impl Iterator<Item = (Vec<Frame>, u64)>,
) -> StackProfile {
    let mut sums = BTreeMap::<_, u64>::new();
    for (mut stack, count) in counts {
        if stack.is_empty() {
            stack.push(Frame::named("[no stack]"));
        }
        *sums.entry(stack).or_default() += count;
    }
    let sample = |(stack, count)| StackSample { stack, count, ..StackSample::default() };
    let mut samples: Vec<_> = sums.into_iter().map(sample).collect();
    samples.sort_by_key(|sample| Reverse(sample.count));
    StackProfile { kind, title, counts: "goroutines", is_timed: false, duration_ns: None, samples }
}
