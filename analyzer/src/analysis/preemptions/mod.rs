//! Who was preempted, why and where, with the run before and the wait after.

mod classify;

use std::cmp::Reverse;

use serde::Serialize;

pub(crate) use classify::Leaves;
pub use classify::{Classifier, Kind, Stop};

use super::histogram::Histogram;
use crate::cells;
use crate::order::Order;
use crate::timeline::{
    Analysis, Cause, Frame, Name, Note, Reason, StackId, Text, Transition, World,
};
use crate::view::{Block, Cell, Distribution, Page, Table, Tone, View};

/// Preemptions, counted by [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ByCause {
    /// The time slice ran out.
    pub time_slice: u64,
    /// The world was being stopped.
    pub stop_the_world: u64,
    /// The collector or the tracer wanted the P.
    pub runtime_request: u64,
}

/// Stops that are no preemptions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Voluntary {
    /// Calls of `runtime.Gosched` and the like.
    pub r#yield: u64,
    /// Hand-offs of a starved lock, which Go records as "preempted".
    pub handoff: u64,
}

/// The figures of some preemptions.
#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// How many there were.
    pub total: u64,
    /// Their causes.
    pub by_cause: ByCause,
    /// How many took a signal, because the goroutine made no calls.
    pub by_signal: u64,
    /// How long the goroutine had held its P.
    pub ran_before: Distribution,
    /// How long it then waited for one.
    pub delay_after: Distribution,
}

#[derive(Default)]
struct Tally {
    /// By [`Kind`].
    counts: [u64; 3],
    by_signal: u64,
    ran: Histogram,
    delay: Histogram,
}

impl Tally {
    fn add(&mut self, stop: &Stop) {
        self.counts[stop.kind as usize] += 1;
        self.by_signal += u64::from(stop.by_signal);
        stop.ran.into_iter().for_each(|ran| self.ran.record(ran.0));
        stop.delay.into_iter().for_each(|delay| self.delay.record(delay.0));
    }

    fn figures(&self) -> Figures {
        let [time_slice, stop_the_world, runtime_request] = self.counts;
        Figures {
            total: self.counts.iter().sum(),
            by_cause: ByCause { time_slice, stop_the_world, runtime_request },
            by_signal: self.by_signal,
            ran_before: (&self.ran).into(),
            delay_after: (&self.delay).into(),
        }
    }
}

/// Counts preemptions by cause, function and stack.
#[derive(Default)]
pub struct Preemptions {
    classifier: Classifier,
    all: Tally,
    functions: foldhash::HashMap<Option<Name>, Tally>,
    stacks: foldhash::HashMap<Option<StackId>, Tally>,
    voluntary: Voluntary,
    suspensions: u64,
    inferred: bool,
}

/// The view of [`Preemptions`].
#[derive(Clone, Debug, Serialize)]
pub struct PreemptionsView {
    /// Whether every cause was recorded. The total always is.
    pub exact: bool,
    /// All preemptions.
    #[serde(flatten)]
    pub all: Figures,
    /// Stops that are not counted as preemptions.
    pub voluntary: Voluntary,
    /// Brief suspensions for a stack scan, which are waits and not counted either.
    pub suspensions: u64,
    /// By the goroutine's function, the most preempted first.
    pub functions: Vec<FunctionRow>,
    /// By where it happened, the most frequent first.
    pub stacks: Vec<StackRow>,
}

/// The preemptions of one function's goroutines.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionRow {
    /// `None` for goroutines that showed no stack.
    pub function: Option<Text>,
    /// Their preemptions.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The preemptions at one stack.
#[derive(Clone, Debug, Serialize)]
pub struct StackRow {
    /// Its innermost line of the user's code.
    pub site: Option<Frame>,
    /// Leaf first.
    pub stack: Vec<Frame>,
    /// The preemptions there.
    #[serde(flatten)]
    pub figures: Figures,
}

impl Analysis for Preemptions {
    fn order(&self) -> Order {
        Order::Loose
    }

    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        if let Some(stop) = self.classifier.goroutine(transition, world) {
            self.add(&stop, world);
        } else if transition.opened.reason == Reason::PREEMPTED && transition.cause == Cause::Block
        {
            self.suspensions +=
                u64::from(world.share(transition.g, transition.at, transition.at).is_some());
        }
    }

    #[inline(always)]
    fn note(&mut self, note: &Note, _: &World) {
        self.classifier.note(note);
    }
}

impl Preemptions {
    #[inline(never)]
    fn add(&mut self, stop: &Stop, world: &World) {
        match stop.kind {
            Kind::Yield => self.voluntary.r#yield += 1,
            Kind::Handoff => self.voluntary.handoff += 1,
            _ => {
                self.inferred |= stop.inferred;
                self.all.add(stop);
                self.functions.entry(world.goroutine(stop.g).function).or_default().add(stop);
                self.stacks.entry(stop.stack).or_default().add(stop);
            }
        }
    }

    /// The counts.
    pub fn finish(self, world: &World) -> PreemptionsView {
        let symbols = &world.symbols;
        let function = |(&name, tally): (_, &Tally)| FunctionRow {
            function: symbols.text(name),
            figures: tally.figures(),
        };
        let mut functions: Vec<_> = self.functions.iter().map(function).collect();
        functions.sort_by_cached_key(|row| (Reverse(row.figures.total), row.function.clone()));
        let mut stacks: Vec<_> =
            self.stacks.iter().map(|(&stack, tally)| (stack, tally.figures())).collect();
        stacks.sort_unstable_by_key(|(stack, figures)| (Reverse(figures.total), *stack));
        let stack = |(stack, figures)| StackRow {
            site: symbols.site(stack).cloned(),
            stack: symbols.stack(stack),
            figures,
        };
        PreemptionsView {
            exact: world.ours && !self.inferred,
            all: self.all.figures(),
            voluntary: self.voluntary,
            suspensions: self.suspensions,
            functions,
            stacks: stacks.into_iter().map(stack).collect(),
        }
    }
}

impl PreemptionsView {
    fn causes(&self, by_cause: ByCause) -> [Cell; 3] {
        let counts = [by_cause.time_slice, by_cause.stop_the_world, by_cause.runtime_request];
        counts.map(|count| Cell::from(count).inferred_if(!self.exact && count > 0))
    }

    fn table<'a>(
        &self,
        first: &str,
        items: impl Iterator<Item = (Cell, &'a Figures)>,
        rows: usize,
    ) -> Table {
        let columns = [
            first,
            "total",
            "time slice",
            "world stop",
            "request",
            "ran p50",
            "delay p50",
            "delay p99",
        ];
        Table::new(columns, items, rows, |(label, figures)| {
            let [slice, world, request] = self.causes(figures.by_cause);
            let times =
                [figures.ran_before.p50_ns, figures.delay_after.p50_ns, figures.delay_after.p99_ns];
            let [ran, usual, bad] = times.map(Cell::from);
            cells![label, figures.total, slice, world, request, ran, usual, bad]
        })
    }
}

impl View for PreemptionsView {
    fn page(&self, rows: usize) -> Page {
        let mut page = Page::default();
        let [slice, world, request] = self.causes(self.all.by_cause);
        page.facts([
            ("Preemptions", self.all.total.into()),
            ("  time slice used up", slice),
            ("  stop-the-world", world),
            ("  other runtime request", request),
            ("Yields (not preemptions)", self.voluntary.r#yield.into()),
            ("Lock hand-offs (not preemptions)", self.voluntary.handoff.into()),
        ]);
        if self.all.total == 0 {
            return page;
        }
        let times = [("run before", self.all.ran_before), ("delay after", self.all.delay_after)];
        page.table(Table::new(Distribution::columns(""), times, 2, |(label, times)| {
            times.row(label)
        }));
        let functions =
            self.functions.iter().map(|row| (row.function.as_ref().into(), &row.figures));
        page.heading("By function").table(self.table("function", functions, rows));
        let stacks = self.stacks.iter().map(|row| (row.site.as_ref().into(), &row.figures));
        page.heading("By the stack where it happened").table(self.table("site", stacks, rows));
        if let Some(top) = self.stacks.first().filter(|top| !top.stack.is_empty()) {
            page.text("The most frequent:").push(Block::Stack(top.stack.clone()));
        }
        if !self.exact {
            page.toned(
                Tone::Faint,
                "~ The trace records each preemption but not its cause, which is inferred.",
            );
        }
        page
    }
}
