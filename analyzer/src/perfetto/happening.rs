//! The spans and instants that are thinned by their length, found the same way in both passes.

use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{
    Activity, ActivityKind, Fact, Note, Proc, ProcTransition, Slot, StackId, State, Thread,
    Transition, World,
};

/// Something that lasts from `start` to `end`, or happens at an instant.
pub struct Happening<'a> {
    pub start: Nanos,
    pub end: Nanos,
    pub g: Option<Slot>,
    pub what: What<'a>,
}

pub enum What<'a> {
    Activity {
        activity: &'a Activity,
        finished: bool,
    },
    /// A thread holds a P.
    Holding(Thread, Proc),
    /// A thread is in a syscall, and has no P.
    Blocked(Thread, Option<StackId>),
    Log {
        key: &'a [u8],
        value: &'a [u8],
        stack: Option<StackId>,
    },
    Sample(Option<StackId>),
}

/// The classes of happenings, each of which is thinned by itself.
#[derive(Clone, Copy)]
pub enum Class {
    Task,
    Region,
    Log,
    Collection,
    CollectorHelp,
    Thread,
    Sample,
}

impl Class {
    pub const PLURALS: [&str; 7] = [
        "tasks",
        "regions",
        "logs",
        "collections and stops of the world",
        "GC assists and sweeps",
        "spans of threads",
        "CPU samples",
    ];
}

impl Happening<'_> {
    #[inline]
    pub fn class(&self) -> Class {
        match self.what {
            What::Activity { activity, .. } => match activity.kind {
                ActivityKind::Task => Class::Task,
                ActivityKind::Region => Class::Region,
                ActivityKind::Gc | ActivityKind::StopTheWorld => Class::Collection,
                ActivityKind::MarkAssist | ActivityKind::Sweep => Class::CollectorHelp,
            },
            What::Holding(..) | What::Blocked(..) => Class::Thread,
            What::Log { .. } => Class::Log,
            What::Sample(_) => Class::Sample,
        }
    }
}

#[derive(Default)]
struct Tenure {
    holds: Option<Proc>,
    /// When the thread last took or gave up a P.
    since: Nanos,
    /// When it last gave one up.
    released: Nanos,
}

/// Turns the records of a run into happenings.
#[derive(Default)]
pub struct Happenings {
    tenures: Dense<Thread, Tenure>,
}

impl Happenings {
    #[inline(always)]
    pub fn of_goroutine(&mut self, change: &Transition, mut tell: impl FnMut(Happening)) {
        let &Transition { g, at, ref closed, .. } = change;
        if let (State::Syscall, Some(thread)) = (closed.state, closed.thread) {
            let Tenure { holds, since, released } = *self.tenures.entry(thread);
            // A thread may get a P again just before its syscall ends.
            let (start, end) = (closed.start.max(released), holds.map_or(at, |_| since));
            if start < end {
                let what = What::Blocked(thread, closed.stack);
                tell(Happening { start, end, g: Some(g), what });
            }
        }
    }

    #[inline(always)]
    pub fn of_proc(
        &mut self,
        change: &ProcTransition,
        world: &World,
        mut tell: impl FnMut(Happening),
    ) {
        let &ProcTransition { p, at, held_by, .. } = change;
        let holder = world.proc(p).thread;
        if holder == held_by {
            return;
        }
        for (thread, holds) in [(held_by, None), (holder, Some(p))] {
            let Some(thread) = thread else { continue };
            let tenure = self.tenures.entry(thread);
            let at = at.max(tenure.since);
            if let Some(held) = std::mem::replace(&mut tenure.holds, holds) {
                tell(Happening {
                    start: tenure.since,
                    end: at,
                    g: None,
                    what: What::Holding(thread, held),
                });
                tenure.released = at;
            }
            tenure.since = at;
        }
    }

    #[inline(always)]
    pub fn of_note(&mut self, note: &Note, mut tell: impl FnMut(Happening)) {
        let (start, what) = match note.fact {
            Fact::End { activity, finished } => {
                (activity.start, What::Activity { activity, finished })
            }
            Fact::Log { key, value, stack, .. } => (note.at, What::Log { key, value, stack }),
            Fact::Sample(stack) => (note.at, What::Sample(stack)),
            _ => return,
        };
        tell(Happening { start, end: note.at, g: note.g, what });
    }
}
