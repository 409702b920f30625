//! The spans of one P or thread, one by one.

use serde::Serialize;

use crate::timeline::{
    Analysis, GoId, Proc, ProcState, ProcTransition, Slot, Text, Thread, Transition, World,
};
use crate::view::{Cell, Page, Table, View};
use crate::{Nanos, cells};

/// A P or a thread, by its id in the program.
#[derive(Clone, Copy, Debug)]
pub enum Lane {
    /// A P.
    Proc(u64),
    /// A thread.
    Thread(u64),
}

/// What a P or thread is doing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Occupation {
    /// `running`, `syscall`, `scheduling` (holding a P, with no goroutine), `idle` or `unknown`.
    pub state: &'static str,
    /// The goroutine on it.
    pub goroutine: Option<GoId>,
    /// The P.
    pub p: Option<u64>,
    /// The thread.
    pub m: Option<u64>,
}

/// One span of a P or thread.
#[derive(Clone, Debug, Serialize)]
pub struct LaneRow {
    /// When it opened.
    pub start_ns: Nanos,
    /// When it closed.
    pub end_ns: Nanos,
    /// What it was doing.
    #[serde(flatten)]
    pub occupation: Occupation,
    /// The goroutine's function.
    pub function: Option<Text>,
}

/// The view of [`LaneSpans`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct LaneTimeline {
    /// How many spans there are, kept or not.
    pub total: usize,
    /// The spans, by their start.
    pub spans: Vec<LaneRow>,
}

/// Collects the spans of one P or thread.
pub struct LaneSpans {
    lane: Lane,
    most: usize,
    open: Option<(Nanos, Occupation, Option<Slot>)>,
    view: LaneTimeline,
}

impl LaneSpans {
    /// Keeps the lane's first `most` spans.
    pub fn new(lane: Lane, most: usize) -> Self {
        Self { lane, most, open: None, view: LaneTimeline::default() }
    }

    /// Looks at the lane again, if it is this P or thread.
    #[inline(always)]
    fn touch(&mut self, at: Nanos, p: Option<Proc>, thread: Option<Thread>, world: &World) {
        let (p, thread) = match (self.lane, p, thread) {
            (Lane::Proc(id), Some(p), _) if world.proc(p).id == id => {
                (Some(p), world.proc(p).thread)
            }
            (Lane::Thread(id), _, Some(thread)) if world.thread(thread).id == id => {
                (world.thread(thread).proc, Some(thread))
            }
            _ => return,
        };
        let g = thread.and_then(|thread| world.thread(thread).goroutine);
        let state = match (g, p.map(|p| world.proc(p).state)) {
            (_, Some(ProcState::Unknown)) => "unknown",
            (Some(g), _) => world.goroutine(g).span.state.label(),
            (None, Some(ProcState::Running)) => "scheduling",
            (None, Some(ProcState::Syscall)) => "syscall",
            (None, _) => "idle",
        };
        let (goroutine, m) =
            (g.map(|g| world.goroutine(g).id), thread.map(|thread| world.thread(thread).id));
        self.change(
            at,
            Some((Occupation { state, goroutine, p: p.map(|p| world.proc(p).id), m }, g)),
            world,
        );
    }

    fn change(&mut self, mut at: Nanos, next: Option<(Occupation, Option<Slot>)>, world: &World) {
        if self.open.as_ref().map(|(_, open, _)| open) == next.as_ref().map(|(next, _)| next) {
            return;
        }
        if let Some((start_ns, occupation, g)) = self.open.take() {
            at = at.max(start_ns);
            self.view.total += usize::from(at > start_ns);
            if at > start_ns && self.view.spans.len() < self.most {
                let function = g.and_then(|g| world.function(g));
                self.view.spans.push(LaneRow { start_ns, end_ns: at, occupation, function });
            }
        }
        self.open = next.map(|(occupation, g)| (at, occupation, g));
    }

    /// The spans that were kept.
    pub fn finish(mut self, world: &World) -> LaneTimeline {
        self.change(world.now, None, world);
        self.view
    }
}

impl Analysis for LaneSpans {
    #[inline(always)]
    fn goroutine(&mut self, transition: &Transition, world: &World) {
        self.touch(transition.at, transition.opened.proc, transition.opened.thread, world);
    }

    #[inline(always)]
    fn proc(&mut self, transition: &ProcTransition, world: &World) {
        let thread = world.proc(transition.p).thread.or(transition.held_by);
        self.touch(transition.at, Some(transition.p), thread, world);
    }

    fn gap(&mut self, start: Nanos, _: Nanos, world: &World) {
        if self.open.is_some() {
            self.change(
                start,
                Some((Occupation { state: "unknown", goroutine: None, p: None, m: None }, None)),
                world,
            );
        }
    }
}

impl View for LaneTimeline {
    fn page(&self, rows: usize) -> Page {
        let columns = ["start", "length", "state", "P", "M", "goroutine", "function"];
        let mut table = Table::new(columns, &self.spans, rows, |row| {
            let Occupation { state, goroutine, p, m } = row.occupation;
            let [p, m, g] =
                [p, m, goroutine.map(GoId::get)].map(|id| Cell::or_empty(id.map(Cell::Id)));
            let function = Cell::or_empty(goroutine.map(|_| row.function.as_ref()));
            cells![Cell::At(row.start_ns), row.end_ns - row.start_ns, state, p, m, g, function]
        });
        table.left_out = self.total - table.rows.len();
        let mut page = Page::default();
        page.table(table);
        page
    }
}
