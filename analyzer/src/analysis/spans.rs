//! The spans of chosen goroutines, one by one.

use std::sync::Arc;

use serde::Serialize;

use crate::analysis::stacks::{Shown, Stacks};
use crate::analysis::top::Top;
use crate::timeline::{
    Analysis, Cause, Frame, GoId, Name, Reason, Slot, Span, StackId, State, Text, Transition, World,
};
use crate::view::{Cell, Page, Table, Tone, View};
use crate::{Nanos, cells};

/// One closed span of a goroutine, as `timeline` and `export` describe it.
#[derive(Clone, Copy, Debug)]
pub struct ClosedSpan {
    /// Whose it is.
    pub goroutine: GoId,
    /// The span. Its `stack` is the goroutine's own, and a wait's `waker` is who ended it.
    pub span: Span,
    /// When it closed.
    pub end: Nanos,
    /// Whether it is open at either end.
    pub unfinished: bool,
    /// The stack of its waker.
    pub waker_stack: Option<StackId>,
}

impl ClosedSpan {
    /// The span that a transition closes, if it is one that the user asked to see. A gap is one too.
    #[inline]
    pub fn of(transition: &Transition, world: &World) -> Option<Self> {
        let Transition { g, closed, opened, at, .. } = *transition;
        if !closed.state.is_live() && closed.cause != Cause::Gap {
            return None;
        }
        world.share(g, closed.start, at)?;
        let goroutine = world.goroutine(g);
        let (stack, woken) = match closed.state {
            State::Running => (opened.stack, None),
            State::Waiting => (goroutine.stack, Some(opened)),
            State::Runnable | State::Syscall => (goroutine.stack, Some(closed)),
            State::Dead | State::Unknown => (None, None),
        };
        let woken = woken.filter(|span| span.waker.is_some());
        let is_on_thread = matches!(closed.state, State::Running | State::Syscall);
        let (proc, thread) =
            (closed.proc.filter(|_| is_on_thread), closed.thread.filter(|_| is_on_thread));
        Some(Self {
            goroutine: goroutine.id,
            span: Span { stack, proc, thread, waker: woken.and_then(|span| span.waker), ..closed },
            end: at,
            unfinished: transition.is_unfinished(),
            waker_stack: woken.and_then(|span| span.stack),
        })
    }

    /// Whether its reason was told from its stack rather than recorded.
    pub fn is_reason_inferred(&self) -> bool {
        self.span.cause == Cause::Status && self.span.reason != Reason::NONE
    }
}

/// Collects goroutines' spans.
pub struct GoroutineSpans {
    only: Option<GoId>,
    /// The earliest: spans do not close in the order that they open.
    kept: Top<ClosedSpan>,
    seen: usize,
    function: Option<Name>,
}

/// One span of a goroutine.
#[derive(Clone, Debug, Serialize)]
pub struct SpanRow {
    /// Whose it is.
    pub goroutine: GoId,
    /// Its state; `unknown` in a gap.
    pub state: State,
    /// When it opened.
    pub start_ns: Nanos,
    /// When it closed.
    pub end_ns: Nanos,
    /// Whether it is open at either end.
    pub unfinished: bool,
    /// Why it blocked or stopped.
    pub reason: Option<Text>,
    /// Whether the reason was told from the stack.
    pub reason_inferred: bool,
    /// The P that it ran, or entered a syscall, on.
    pub p: Option<u64>,
    /// The thread that it was on.
    pub m: Option<u64>,
    /// The goroutine that ended this wait, or made it runnable.
    pub waker: Option<GoId>,
    /// The line that the waker was at.
    pub woken_at: Option<Frame>,
    /// The line to show for the stack.
    pub site: Option<Frame>,
    /// Where it waited, or where the run ended; leaf first.
    pub stack: Arc<[Frame]>,
}

/// The view of [`GoroutineSpans`].
#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    /// The goroutine, if only one was asked for.
    pub goroutine: Option<GoId>,
    /// That goroutine's function.
    pub function: Option<Text>,
    /// How many spans there are, kept or not.
    pub total: usize,
    /// The spans, by their start.
    pub spans: Vec<SpanRow>,
}

impl GoroutineSpans {
    /// Keeps the first `most` spans of one goroutine, or of all that are shown.
    pub fn new(only: Option<GoId>, most: usize) -> Self {
        Self { only, kept: Top::new(most), seen: 0, function: None }
    }

    #[inline(always)]
    fn wants(&self, g: Slot, world: &World) -> bool {
        self.only.is_none_or(|id| id == world.goroutine(g).id)
    }

    /// The spans that were kept.
    pub fn finish(self, world: &World) -> Timeline {
        let symbols = &world.symbols;
        let mut stacks = Stacks::default();
        let rows = self.kept.into_sorted().into_iter().map(|closed| {
            let ClosedSpan { goroutine, span, end, unfinished, waker_stack } = closed;
            let Shown { site, frames: stack } = stacks.get(span.stack, symbols).clone();
            SpanRow {
                goroutine,
                state: span.state,
                start_ns: span.start,
                end_ns: end,
                unfinished,
                reason: symbols.reason(span.reason),
                reason_inferred: closed.is_reason_inferred(),
                p: span.proc.map(|p| world.proc(p).id),
                m: span.thread.map(|thread| world.thread(thread).id),
                waker: span.waker,
                woken_at: stacks.get(waker_stack, symbols).site.clone(),
                site,
                stack,
            }
        });
        Timeline {
            goroutine: self.only,
            function: symbols.text(self.function),
            total: self.seen,
            spans: rows.collect(),
        }
    }
}

impl Analysis for GoroutineSpans {
    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        if self.wants(transition.g, world)
            && let Some(closed) = ClosedSpan::of(transition, world)
        {
            self.seen += 1;
            self.kept.offer(u64::MAX - closed.span.start.0, || closed);
        }
    }

    fn retire(&mut self, g: Slot, world: &World) {
        if self.only == Some(world.goroutine(g).id) {
            self.function = world.goroutine(g).function;
        }
    }
}

impl View for Timeline {
    fn page(&self, rows: usize) -> Page {
        let columns =
            ["goroutine", "start", "length", "state", "reason", "P", "M", "woken by", "at"];
        let skipped = usize::from(self.goroutine.is_some());
        let mut table = Table::new(columns[skipped..].iter().copied(), &self.spans, rows, |row| {
            let state = format!("{}{}", row.state.label(), if row.unfinished { "*" } else { "" });
            let reason = match &row.reason {
                None if row.state != State::Waiting => Cell::Empty,
                reason => Cell::from(reason.as_ref()).inferred_if(row.reason_inferred),
            };
            let [p, m] = [row.p, row.m].map(|id| Cell::or_empty(id.map(Cell::Id)));
            let waker = Cell::or_empty(row.waker.map(|waker| waker.to_string()));
            let (start, site) = (Cell::At(row.start_ns), Cell::or_empty(row.site.as_ref()));
            cells![
                row.goroutine,
                start,
                row.end_ns - row.start_ns,
                state,
                reason,
                p,
                m,
                waker,
                site
            ][skipped..]
                .to_vec()
        });
        table.left_out = self.total - table.rows.len();
        let mut page = Page::default();
        if let Some(goroutine) = self.goroutine {
            page.heading(format!("{goroutine} {}", Cell::from(self.function.as_ref())));
        }
        page.table(table);
        if self.spans.iter().take(rows).any(|row| row.unfinished) {
            page.toned(Tone::Faint, "* began before, or went on after, what was recorded.");
        }
        page
    }
}
