//! The generation that stands in for dropped ones, so that Go's reader can follow the trace across.
//!
//! At the start of the gap it ends every open region and blocks every goroutine as "not recorded".
//! At the end it destroys, creates, wakes and starts goroutines until all is as the next generation says.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};

use gmpscope_wire::batch::MAX_PAYLOAD;
use gmpscope_wire::extension::{FIRST_SPARE_PROC, RecordKind};
use gmpscope_wire::{EventKind, GoStatus, ProcStatus};

use super::encode::{Encoder, push_event};
use crate::buffer::cut;
use crate::clock::Ticks;
use crate::generation::{Generation, GoroutineStatus, Roster};
use crate::{Reason, RegionName};

/// Thread 0 stands for threads outside the runtime, and holds nothing between generations.
const BRIDGE_THREAD: u64 = 0;

/// The regions that a reader of the trace so far takes to be open, by goroutine and serial.
#[derive(Default)]
pub(super) struct OpenRegions(BTreeMap<(u64, u64), RegionName>);

impl OpenRegions {
    pub fn follow(&mut self, written: &Generation) {
        let begun = written.buffers.iter().flat_map(|buffer| &buffer.regions_begun);
        self.0.extend(begun.map(|open| (open.key(), open.region.clone())));
        for key in written.buffers.iter().flat_map(|buffer| &buffer.regions_ended) {
            self.0.remove(key);
        }
    }
}

/// Writes generation `number`, leading from the state `before` the gap to the state `after` it.
pub(super) fn write_bridge(
    out: &mut dyn Write,
    number: u64,
    [before, after]: [&Roster; 2],
    regions: &OpenRegions,
) -> io::Result<()> {
    let encoder =
        Encoder::open(out, number, before, Reason::FIRST_FREE_ID, Some(RecordKind::Bridge))?;
    let stated = before
        .idle_procs
        .iter()
        .copied()
        .chain(before.threads.iter().filter_map(|thread| thread.proc));
    let mut bridge = Bridge {
        encoder,
        regions,
        thread: BRIDGE_THREAD,
        time: before.time + 1,
        payload: Vec::new(),
        procs: stated.map(|proc| (proc, 0)).collect(),
        goroutines: everyone(before).map(|goroutine| (goroutine.id, 0)).collect(),
    };
    bridge.block_everyone(before)?;
    bridge.move_to(BRIDGE_THREAD, after.time - 2)?;
    bridge.restore(before, after)?;
    bridge.move_to(BRIDGE_THREAD, after.time)?;
    bridge.encoder.finish(&[])
}

fn everyone(roster: &Roster) -> impl Iterator<Item = &GoroutineStatus> {
    roster
        .goroutines
        .iter()
        .chain(roster.threads.iter().filter_map(|thread| thread.goroutine.as_ref()))
}

/// Sequence numbers order events that share a time, so the bridge needs only a few distinct times.
struct Bridge<'a> {
    encoder: Encoder<'a>,
    regions: &'a OpenRegions,
    thread: u64,
    time: Ticks,
    payload: Vec<u8>,
    /// The last sequence number of each P and goroutine that the reader knows.
    procs: HashMap<u64, u64>,
    goroutines: HashMap<u64, u64>,
}

impl Bridge<'_> {
    fn block_everyone(&mut self, before: &Roster) -> io::Result<()> {
        let mut runnable: Vec<_> =
            before.goroutines.iter().filter(|g| g.status == GoStatus::Runnable).collect();
        for thread in &before.threads {
            self.move_to(thread.id, self.time)?;
            match (&thread.goroutine, thread.proc) {
                (Some(goroutine), None) => {
                    self.event(EventKind::GoSyscallEndBlocked, &[])?;
                    runnable.push(goroutine);
                }
                (Some(goroutine), Some(_)) => {
                    if thread.in_syscall() {
                        self.event(EventKind::GoSyscallEnd, &[])?;
                    }
                    self.block(goroutine)?;
                }
                (None, _) => {}
            }
            if thread.proc.is_some() {
                self.event(EventKind::ProcStop, &[])?;
            }
        }
        self.move_to(BRIDGE_THREAD, self.time + 1)?;
        self.proc_start(FIRST_SPARE_PROC)?;
        for goroutine in runnable {
            self.go_start(goroutine.id)?;
            self.block(goroutine)?;
        }
        for goroutine in before.goroutines.iter().filter(|g| g.status == GoStatus::Waiting) {
            if self.regions.0.range((goroutine.id, 0)..=(goroutine.id, u64::MAX)).next().is_some() {
                self.unblock(goroutine.id)?;
                self.go_start(goroutine.id)?;
                self.block(goroutine)?;
            }
        }
        self.event(EventKind::ProcStop, &[])
    }

    fn restore(&mut self, before: &Roster, after: &Roster) -> io::Result<()> {
        self.proc_start(FIRST_SPARE_PROC)?;
        let alive: HashSet<_> = everyone(after).map(|goroutine| goroutine.id).collect();
        for gone in everyone(before).filter(|goroutine| !alive.contains(&goroutine.id)) {
            self.unblock(gone.id)?;
            self.go_start(gone.id)?;
            self.event(EventKind::GoDestroy, &[])?;
        }
        for goroutine in everyone(after) {
            if self.goroutines.try_add(goroutine.id) {
                let start = self.encoder.stack(goroutine.stack);
                self.event(EventKind::GoCreateBlocked, &[goroutine.id, start, 0])?;
            }
            if goroutine.status != GoStatus::Waiting {
                self.unblock(goroutine.id)?;
            }
        }
        self.event(EventKind::ProcStop, &[])?;
        for thread in &after.threads {
            self.move_to(thread.id, after.time - 1)?;
            let proc = thread.proc.unwrap_or(FIRST_SPARE_PROC + thread.id);
            self.proc_start(proc)?;
            if let Some(goroutine) = &thread.goroutine {
                self.go_start(goroutine.id)?;
            }
            if thread.in_syscall() {
                let sequence = self.procs.next(proc);
                self.event(EventKind::GoSyscallBegin, &[sequence, 0])?;
            }
            if thread.proc.is_none() {
                let sequence = self.procs.next(proc);
                self.event(EventKind::ProcSteal, &[proc, sequence, thread.id])?;
            }
        }
        Ok(())
    }

    /// Ends the running goroutine's regions, innermost first, and blocks it.
    fn block(&mut self, goroutine: &GoroutineStatus) -> io::Result<()> {
        for (_, region) in self.regions.0.range((goroutine.id, 0)..=(goroutine.id, u64::MAX)).rev()
        {
            let name = self.encoder.string(cut(&region.name));
            self.event(EventKind::UserRegionEnd, &[region.task, name, 0])?;
        }
        let stack = self.encoder.stack(goroutine.stack);
        self.event(EventKind::GoBlock, &[Reason::NotRecorded.id(), stack])
    }

    fn unblock(&mut self, goroutine: u64) -> io::Result<()> {
        let sequence = self.goroutines.next(goroutine);
        self.event(EventKind::GoUnblock, &[goroutine, sequence, 0])
    }

    fn go_start(&mut self, goroutine: u64) -> io::Result<()> {
        let sequence = self.goroutines.next(goroutine);
        self.event(EventKind::GoStart, &[goroutine, sequence])
    }

    fn proc_start(&mut self, proc: u64) -> io::Result<()> {
        if self.procs.try_add(proc) {
            self.event(EventKind::ProcStatus, &[proc, ProcStatus::Idle as u64])?;
        }
        let sequence = self.procs.next(proc);
        self.event(EventKind::ProcStart, &[proc, sequence])
    }

    fn event(&mut self, kind: EventKind, args: &[u64]) -> io::Result<()> {
        if self.payload.len() > MAX_PAYLOAD - 64 {
            self.move_to(self.thread, self.time)?;
        }
        push_event(&mut self.payload, kind, 0, args);
        Ok(())
    }

    /// Ends the batch. Later events are `thread`'s, at `time`.
    fn move_to(&mut self, thread: u64, time: Ticks) -> io::Result<()> {
        if !self.payload.is_empty() {
            self.encoder.batch(self.thread, self.time, &self.payload)?;
            self.payload.clear();
        }
        (self.thread, self.time) = (thread, time.max(self.time));
        Ok(())
    }
}

trait Sequences {
    /// Whether `id` is new.
    fn try_add(&mut self, id: u64) -> bool;
    fn next(&mut self, id: u64) -> u64;
}

impl Sequences for HashMap<u64, u64> {
    fn try_add(&mut self, id: u64) -> bool {
        let known = self.len();
        self.entry(id).or_default();
        self.len() > known
    }

    fn next(&mut self, id: u64) -> u64 {
        let sequence = self.entry(id).or_default();
        *sequence += 1;
        *sequence
    }
}
