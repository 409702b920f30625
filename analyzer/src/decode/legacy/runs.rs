//! Adds up runs of plain events on other threads, so that the scan can leap over them.
//!
//! A thread starts anywhere, and soon falls in step with the real entries. A run is used only if the
//! scan arrives exactly at its start, from where both read alike, so a wrong start does no harm.

use std::ops::Range;

use super::entry::{Entry, Kind};
use crate::Input;

/// How much is read at a time. A run ends with it.
const WINDOW: u64 = 256 << 10;
/// A run that starts out of step is lost whole, so none starts this early in a window.
const LEAD_IN: u64 = 512;
/// Shorter runs are not worth their memory.
const SHORTEST: u64 = 32;

/// Consecutive events that add nothing to the index but their time and stack ids.
pub struct Run {
    pub bytes: Range<u64>,
    /// The first event's time delta, and the sum of all.
    pub first_delta: u64,
    pub ticks: u64,
    pub highest_stack: u64,
}

impl Run {
    /// The run of one entry, if that is plain.
    #[inline(always)]
    pub fn of(entry: &Entry, bytes: Range<u64>) -> Option<Self> {
        let is_special = matches!(entry.kind, Kind::UserLog | Kind::GoSysExit | Kind::CPUSample);
        let (delta, highest_stack) = (entry.numbers[0], entry.stack);
        // A delta that wraps goes back in time, which a sum would hide.
        (entry.kind.is_timed() && !is_special && delta < 1 << 40).then_some(Self {
            bytes,
            first_delta: delta,
            ticks: delta,
            highest_stack,
        })
    }
}

/// The runs in `bytes`, in order. What cannot be read is left to the scan, which reports it.
pub fn find(input: &Input, bytes: Range<u64>) -> Vec<Run> {
    let (mut runs, mut buffer) = (Vec::new(), Vec::new());
    for offset in bytes.clone().step_by(WINDOW as usize) {
        let Ok(window) = input.read_range(offset..bytes.end.min(offset + WINDOW), &mut buffer)
        else {
            break;
        };
        let mut at = 0;
        while at < window.len() {
            let mut next = || {
                let start = at;
                let entry = Entry::read(window, &mut at);
                if entry.is_none() {
                    at = start + 1;
                }
                Run::of(&entry?, offset + start as u64..offset + at as u64)
            };
            let Some(mut run) = next() else { continue };
            while run.bytes.start >= offset + LEAD_IN
                && let Some(more) = next()
            {
                run.bytes.end = more.bytes.end;
                run.ticks = run.ticks.wrapping_add(more.ticks);
                run.highest_stack = run.highest_stack.max(more.highest_stack);
            }
            if run.bytes.end - run.bytes.start >= SHORTEST {
                runs.push(run);
            }
        }
    }
    runs
}
