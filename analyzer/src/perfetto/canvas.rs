//! The writer, with the trace's names and stacks as Perfetto's, each written when first used.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::Write;

use super::format::{Arg, Iid, Label, Table, Track, TrackSpec, Unit, Writer};
use crate::Nanos;
use crate::dense::Dense;
use crate::timeline::{Activity, ActivityKind, GoId, Name, Reason, StackId, Symbols};

/// The groups of tracks above the goroutines. The UI sorts them by name.
#[derive(Clone, Copy)]
pub enum Group {
    Notices,
    Findings,
    Counters,
    Scheduler,
    Collector,
    Work,
    Threads,
}

/// The names of arguments that are written often.
pub struct Keys {
    pub stack: Iid,
    pub goroutine: Iid,
    pub function: Iid,
    pub task: Iid,
    pub parent: Iid,
    pub message: Iid,
    pub note: Iid,
}

/// The categories of slices that are written often.
struct Categories {
    wait: Iid,
    syscall: Iid,
    region: Iid,
    task: Iid,
    gc: Iid,
    log: Iid,
}

pub struct Canvas<'a> {
    pub out: Writer<&'a mut dyn Write>,
    pub keys: Keys,
    categories: Categories,
    names: Dense<Name, Option<Iid>>,
    functions: Dense<Name, Option<Iid>>,
    log_keys: foldhash::HashMap<Box<[u8]>, Iid>,
    waits: Dense<Reason, Option<(Iid, Iid)>>,
    stacks: Dense<StackId, Option<Iid>>,
    syscalls: Dense<StackId, Option<Iid>>,
    callstacks: Dense<StackId, Option<Iid>>,
}

impl<'a> Canvas<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        let mut out = Writer::new(out);
        let [stack, goroutine, function, task, parent, message, note] =
            ["stack", "goroutine", "function", "task", "parent_task", "message", "note"]
                .map(|key| out.intern(Table::Key, key));
        let keys = Keys { stack, goroutine, function, task, parent, message, note };
        let [wait, syscall, region, task, gc, log] =
            ["wait", "syscall", "region", "task", "gc", "log"]
                .map(|name| out.intern(Table::Category, name));
        Self {
            out,
            keys,
            categories: Categories { wait, syscall, region, task, gc, log },
            names: Dense::default(),
            functions: Dense::default(),
            log_keys: <_>::default(),
            waits: Dense::default(),
            stacks: Dense::default(),
            syscalls: Dense::default(),
            callstacks: Dense::default(),
        }
    }

    /// Declares a group. What is drawn on the group itself shows while it is folded.
    pub fn group(&mut self, group: Group, counter: Option<Unit>) -> Track {
        let (name, help) = match group {
            Group::Notices => ("About this trace", "Unfold for how to read the tracks."),
            Group::Findings => ("Findings", "Select one for its evidence."),
            Group::Counters => ("Goroutines waiting for a P", "Unfold for the other counters."),
            Group::Scheduler => {
                ("Steals and preemptions", "Select a steal for an arrow from its victim.")
            }
            Group::Collector => {
                ("GC and stop-the-world", "Collections. Unfold for pauses and sweeping.")
            }
            Group::Work => {
                ("Tasks", "A goroutine that has a track has its regions and logs there.")
            }
            Group::Threads => {
                ("OS threads (M)", "Which P each thread holds, and its blocking syscalls.")
            }
        };
        self.out.track(TrackSpec { name, help, parent: None, rank: 0, counter })
    }

    /// Declares the row of a P or a thread.
    pub fn numbered(&mut self, parent: Track, letter: char, id: u64) -> Track {
        let (name, rank) = (format!("{letter}{id}"), id.try_into().unwrap_or(i32::MAX));
        self.out.track(TrackSpec { name: &name, parent: Some(parent), rank, ..<_>::default() })
    }

    /// A goroutine and its function, as arguments.
    pub fn who(
        &mut self,
        (id, function): (GoId, Option<Name>),
        symbols: &Symbols,
    ) -> [Arg<'static>; 2] {
        let function = function.map(|name| {
            let intern = || self.out.intern(Table::Value, symbols.name(name));
            Arg::Interned(
                self.keys.function,
                *self.functions.entry(name).get_or_insert_with(intern),
            )
        });
        [Arg::Number(self.keys.goroutine, id.get()), function.unwrap_or(Arg::None)]
    }

    /// Marks a log message.
    pub fn log(&mut self, track: Track, at: Nanos, key: &[u8], value: &[u8], more: [Arg; 2]) {
        let name = self.log_keys.get(key).copied().unwrap_or_else(|| {
            let name =
                self.out.intern(Table::Name, &format!("log: {}", String::from_utf8_lossy(key)));
            *self.log_keys.entry(key.into()).or_insert(name)
        });
        let (label, value) =
            (Label { category: self.categories.log, name }, String::from_utf8_lossy(value));
        self.out.mark(
            track,
            at.0,
            label,
            None,
            &[Arg::Text(self.keys.message, &value), more[0], more[1]],
        );
    }

    pub fn label(&mut self, category: &str, name: &str) -> Label {
        let name = if name.is_empty() { "(unnamed)" } else { name };
        Label {
            category: self.out.intern(Table::Category, category),
            name: self.out.intern(Table::Name, name),
        }
    }

    /// The label of a wait, and its reason as a thread's state gives it.
    #[inline]
    pub fn wait(&mut self, reason: Reason, symbols: &Symbols) -> (Label, Iid) {
        let (name, why) = *self.waits.entry(reason).get_or_insert_with(|| {
            let text = symbols.reason(reason).unwrap_or_else(|| "unknown".into());
            (
                self.out.intern(Table::Name, &format!("waiting: {text}")),
                self.out.intern(Table::Reason, &text),
            )
        });
        (Label { category: self.categories.wait, name }, why)
    }

    #[inline]
    pub fn syscall(&mut self, stack: Option<StackId>, symbols: &Symbols) -> Label {
        let mut intern = || {
            let leaf = symbols.frames(stack).next().map_or("unknown", |frame| &frame.function);
            self.out.intern(Table::Name, &format!("in syscall: {leaf}"))
        };
        let name = match stack {
            Some(stack) => *self.syscalls.entry(stack).get_or_insert_with(intern),
            None => intern(),
        };
        Label { category: self.categories.syscall, name }
    }

    pub fn activity(&mut self, activity: &Activity, symbols: &Symbols) -> Label {
        let (category, unnamed) = match activity.kind {
            ActivityKind::Task => (self.categories.task, "(unnamed task)"),
            ActivityKind::Region => (self.categories.region, "(unnamed region)"),
            ActivityKind::Gc => (self.categories.gc, "GC"),
            ActivityKind::Sweep => (self.categories.gc, "GC sweep"),
            ActivityKind::MarkAssist => (self.categories.gc, "GC assist"),
            ActivityKind::StopTheWorld => {
                let purpose = activity.name.map_or("unknown", |name| symbols.name(name));
                return self.label("stop_the_world", &format!("stop the world: {purpose}"));
            }
        };
        let name = match activity.name.filter(|&name| !symbols.name(name).is_empty()) {
            Some(name) => *self
                .names
                .entry(name)
                .get_or_insert_with(|| self.out.intern(Table::Name, symbols.name(name))),
            None => self.out.intern(Table::Name, unnamed),
        };
        Label { category, name }
    }

    /// A stack as an argument, a frame on each line.
    #[inline]
    pub fn stack(&mut self, stack: Option<StackId>, symbols: &Symbols) -> Arg<'static> {
        let text = stack.map(|id| {
            *self.stacks.entry(id).get_or_insert_with(|| {
                let mut text = String::new();
                symbols.frames(stack).for_each(|frame| _ = writeln!(text, "{frame}"));
                self.out.intern(Table::Value, text.trim_end())
            })
        });
        text.map_or(Arg::None, |text| Arg::Interned(self.keys.stack, text))
    }

    /// A stack for a CPU sample.
    pub fn callstack(&mut self, stack: StackId, symbols: &Symbols) -> Iid {
        let functions = symbols.frames(Some(stack)).rev().map(|frame| &*frame.function);
        *self.callstacks.entry(stack).get_or_insert_with(|| self.out.callstack(functions))
    }

    /// An argument that says so if a span is cut off by either end of what was recorded.
    #[inline]
    pub fn unfinished(&self, is_unfinished: bool) -> Arg<'static> {
        if is_unfinished {
            Arg::Text(self.keys.note, "unfinished: it lasted longer than shown")
        } else {
            Arg::None
        }
    }
}

/// One row for slices that may overlap: each goes on a track that is free, and the UI stacks those.
pub struct Lanes {
    spec: TrackSpec<'static>,
    free_from: BTreeSet<(Nanos, Track)>,
}

impl Lanes {
    pub fn new(spec: TrackSpec<'static>) -> Self {
        Self { spec, free_from: BTreeSet::new() }
    }

    /// A track with nothing on it from `start` on, which is then taken until `end`.
    pub fn take(&mut self, canvas: &mut Canvas, start: Nanos, end: Nanos) -> Track {
        let free = self.free_from.range(..=(start, Track::LAST)).next_back().copied();
        let track = free.and_then(|free| self.free_from.take(&free)).map(|(_, track)| track);
        let track = track.unwrap_or_else(|| canvas.out.track(self.spec));
        self.free_from.insert((end, track));
        track
    }
}
