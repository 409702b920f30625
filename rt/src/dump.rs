//! Goroutine dumps, in the text of Go's `/debug/pprof/goroutine?debug=2`.

use std::collections::HashSet;
use std::fmt;

use gmpscope_tracer::stacks;

use crate::trace::Entry;
use crate::{GoState, GoroutineInfo, Handle, Stuck, WaitReason};

impl Handle {
    /// Every goroutine with its state and stack, as Go prints them. Nothing is paused.
    ///
    /// One that parked while a trace was being recorded has its whole stack; any other has its function
    /// and the line where it waits. One that provably never wakes is marked `(leaked)`.
    pub fn dump(&self) -> String {
        self.dump_of(&self.goroutines())
    }

    pub(crate) fn dump_of(&self, goroutines: &[GoroutineInfo]) -> String {
        // By epoch too: a goroutine may have moved to its last wait since it was listed.
        let moment =
            |goroutine: &GoroutineInfo| (goroutine.id, goroutine.epoch, goroutine.state as u8);
        let leaked = self.stuck().into_iter().filter(Stuck::is_proven);
        let leaked: HashSet<_> = leaked.map(|stuck| moment(&stuck.goroutine)).collect();
        let dump = fmt::from_fn(|f| {
            goroutines.iter().enumerate().try_for_each(|(index, goroutine)| {
                f.write_str(if index == 0 { "" } else { "\n" })?;
                write_goroutine(f, goroutine, leaked.contains(&moment(goroutine)))
            })
        });
        dump.to_string()
    }
}

/// Its stack, leaf first, as far as that is known.
pub(crate) fn frames(goroutine: &GoroutineInfo) -> &'static [stacks::Frame] {
    let entry = Entry { type_name: goroutine.entry, spawned_at: goroutine.created_at };
    let wait = goroutine
        .wait
        .and_then(|wait| wait.stack.or_else(|| Some(stacks::located(wait.site?, entry))));
    stacks::frames(wait.unwrap_or_else(|| stacks::start(entry)))
}

fn write_goroutine(
    f: &mut fmt::Formatter<'_>,
    goroutine: &GoroutineInfo,
    leaked: bool,
) -> fmt::Result {
    let status = match (goroutine.wait, goroutine.state) {
        // Readers take Go's words for a proof, but an abort or a sibling future may still end this wait.
        (Some(wait), _) if wait.reason == WaitReason::Forever && !leaked => {
            WaitReason::Select.dump_text()
        }
        (Some(wait), _) => wait.reason.dump_text(),
        (None, GoState::Running) => "running",
        (None, GoState::Syscall) => "syscall",
        (None, _) => "runnable",
    };
    write!(f, "goroutine {} [{status}{}", goroutine.id, if leaked { " (leaked)" } else { "" })?;
    if let Some(minutes @ 1..) = goroutine.wait.map(|wait| wait.waited.as_secs() / 60) {
        write!(f, ", {minutes} minutes")?;
    }
    writeln!(f, "{}]:", if goroutine.locked_to_thread { ", locked to thread" } else { "" })?;
    for frame in frames(goroutine) {
        let file = if frame.file.is_empty() { "?" } else { frame.file };
        writeln!(f, "{}(...)\n\t{file}:{}", frame.function, frame.line)?;
    }
    // Spawning records the line of the call, and not the function around it.
    f.write_str("created by gmpscope_rt::go")?;
    if let Some(creator) = goroutine.creator {
        write!(f, " in goroutine {creator}")?;
    }
    writeln!(f, "\n\t{}:{}", goroutine.created_at.file(), goroutine.created_at.line())
}
