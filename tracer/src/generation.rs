//! A generation in memory: who was where when it began, and the buffers filled since.

use std::sync::Arc;
use std::time::SystemTime;

use gmpscope_wire::GoStatus;

use crate::clock::{self, Ticks};
use crate::stacks::StackId;
use crate::supply::Supply;
use crate::{Buffer, Epoch, ProcMark, RegionName, Stream};

/// A goroutine that was runnable or waiting when a generation began.
#[derive(Clone, Copy, Debug)]
pub struct GoroutineStatus {
    /// The goroutine.
    pub id: u64,
    /// Runnable or waiting.
    pub status: GoStatus,
    /// Where it waits.
    pub stack: Option<StackId>,
}

/// What a thread held when a generation began.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadStatus {
    pub id: u64,
    pub proc: Option<u64>,
    /// Running, or in a system call.
    pub goroutine: Option<GoroutineStatus>,
}

impl ThreadStatus {
    pub fn in_syscall(&self) -> bool {
        self.goroutine.is_some_and(|goroutine| goroutine.status == GoStatus::Syscall)
    }
}

/// A region that has begun.
#[derive(Clone, Debug)]
pub(crate) struct OpenRegion {
    pub goroutine: u64,
    pub region: RegionName,
}

impl OpenRegion {
    pub fn key(&self) -> (u64, u64) {
        (self.goroutine, self.region.serial)
    }
}

/// One CPU sample.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// From [`clock::now`].
    pub time: Ticks,
    /// The M that was interrupted.
    pub thread: u64,
    /// Its P.
    pub proc: Option<u64>,
    /// Its goroutine.
    pub goroutine: Option<u64>,
    /// Where it was.
    pub stack: StackId,
}

/// The state of every P, thread and goroutine at the start of a generation.
#[derive(Debug)]
pub(crate) struct Roster {
    pub time: Ticks,
    pub wall_clock: SystemTime,
    pub idle_procs: Vec<u64>,
    pub threads: Vec<ThreadStatus>,
    pub goroutines: Vec<GoroutineStatus>,
}

/// A finished generation. It has no number yet: each output gives it one.
#[derive(Debug)]
pub(crate) struct Generation {
    pub roster: Arc<Roster>,
    pub end: Ticks,
    pub buffers: Vec<Buffer>,
    pub samples: Vec<Sample>,
    pub first_free_string: u64,
}

impl Generation {
    pub fn bytes_held(&self) -> usize {
        let buffers: usize = self.buffers.iter().map(Buffer::bytes_held).sum();
        buffers + size_of_val(&*self.roster.goroutines) + size_of_val(&*self.samples)
    }
}

/// The change from one generation to the next, carried out while every writer is held still.
///
/// The scheduler hands in every buffer with [`collect`](Self::collect), calls
/// [`begin`](Self::begin), and then describes each thread and idle P.
#[derive(Debug)]
pub struct Turn<'a> {
    supply: &'a Supply,
    next: Option<Epoch>,
    last_for_someone: bool,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) first_free_string: u64,
    pub(crate) roster: Roster,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(supply: &'a Supply, next: Option<Epoch>, last_for_someone: bool) -> Self {
        let roster = Roster {
            time: 0,
            wall_clock: SystemTime::UNIX_EPOCH,
            idle_procs: Vec::new(),
            threads: Vec::new(),
            goroutines: Vec::new(),
        };
        Self { supply, next, last_for_someone, buffers: Vec::new(), first_free_string: 0, roster }
    }

    /// The epoch that begins, or `None` if recording stops.
    pub fn next(&self) -> Option<Epoch> {
        self.next
    }

    /// Whether a trace or a snapshot ends with the generation that ends.
    pub fn is_last_for_someone(&self) -> bool {
        self.last_for_someone
    }

    /// Empties a buffer into the generation that ends.
    pub fn collect(&mut self, buffer: &mut Buffer) {
        self.buffers.extend(buffer.take());
    }

    /// Fixes the moment of the turn: after every event so far, and before every later one.
    pub fn begin<'s>(&mut self, streams: impl Iterator<Item = &'s mut Stream>) {
        let streams: Vec<_> = streams.collect();
        let time = streams.iter().map(|stream| stream.last + 1).fold(clock::now(), Ticks::max);
        streams.into_iter().for_each(|stream| stream.last = time);
        (self.roster.time, self.roster.wall_clock) = (time, SystemTime::now());
        self.first_free_string = self.supply.restart();
    }

    /// States what a thread holds. The caller has reset the goroutine's mark.
    pub fn thread(
        &mut self,
        stream: &Stream,
        proc: Option<&mut ProcMark>,
        goroutine: Option<GoroutineStatus>,
    ) {
        if let Some(epoch) = self.next.filter(|_| proc.is_some() || goroutine.is_some()) {
            let proc = proc.map(|proc| proc.reset(epoch));
            self.roster.threads.push(ThreadStatus { id: stream.thread(), proc, goroutine });
        }
    }

    /// States that no thread holds a P.
    pub fn idle_proc(&mut self, proc: &mut ProcMark) {
        self.roster.idle_procs.extend(self.next.map(|epoch| proc.reset(epoch)));
    }
}
