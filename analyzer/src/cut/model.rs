//! The state that Go's reader will be in, and the events that take it to any other by its rules.
//!
//! Where the original does not say which thread or P something happened on, one is lent.

use std::collections::BTreeSet;

use foldhash::HashMap;
use gmpscope_wire::{EventKind as Kind, GoStatus, NO_THREAD, ProcStatus};
use indexmap::IndexMap;

use super::writer::{Buffer, Writer};
use crate::timeline::ActivityKind;

/// Above the ids that systems give to threads.
const FIRST_LENT_THREAD: u64 = 1 << 32;

pub struct G {
    pub status: GoStatus,
    seq: u64,
    /// Its thread, while it runs or is in a syscall.
    pub m: u64,
    /// The ranges begun on it and not ended, with their task and name.
    pub open: Vec<(ActivityKind, u64, u64)>,
}

#[derive(Default)]
struct P {
    seq: u64,
    m: Option<u64>,
    in_syscall: bool,
}

#[derive(Default)]
struct M {
    buffer: Buffer,
    p: Option<u64>,
    g: Option<u64>,
}

/// The thread and P that the original names.
#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    pub m: Option<u64>,
    pub p: Option<u64>,
}

pub struct Model<'a> {
    pub writer: Writer<'a>,
    pub gs: HashMap<u64, G>,
    ps: HashMap<u64, P>,
    idle_ps: BTreeSet<u64>,
    ms: IndexMap<u64, M, foldhash::fast::RandomState>,
    spare_ms: Vec<u64>,
}

impl<'a> Model<'a> {
    pub fn new(writer: Writer<'a>) -> Self {
        let (gs, ps, idle_ps, ms, spare_ms) = <_>::default();
        Self { writer, gs, ps, idle_ps, ms, spare_ms }
    }

    pub fn emit(&mut self, m: u64, kind: Kind, args: &[u64]) {
        self.writer.event(m, &mut self.ms.entry(m).or_default().buffer, kind, args);
    }

    fn m(&mut self, m: u64) -> &mut M {
        self.ms.entry(m).or_default()
    }

    /// The P that a thread holds.
    pub fn proc_of(&self, m: u64) -> Option<u64> {
        self.ms.get(&m)?.p
    }

    /// `wanted`, unless it has a goroutine; or else a lent thread, until [`vacate`](Self::vacate).
    fn free_thread(&mut self, wanted: Option<u64>) -> u64 {
        let free = wanted.filter(|&m| m < FIRST_LENT_THREAD && self.m(m).g.is_none());
        free.or_else(|| self.spare_ms.pop()).unwrap_or(FIRST_LENT_THREAD + self.ms.len() as u64)
    }

    fn vacate(&mut self, m: u64) {
        self.m(m).g = None;
        if m >= FIRST_LENT_THREAD {
            self.proc_of(m).into_iter().for_each(|p| self.release(p));
            self.spare_ms.push(m);
        }
    }

    /// Makes a P idle.
    pub fn release(&mut self, id: u64) {
        let is_new = !self.ps.contains_key(&id);
        let p = self.ps.entry(id).or_default();
        self.idle_ps.insert(id);
        if is_new {
            self.emit(NO_THREAD, Kind::ProcStatus, &[id, ProcStatus::Idle as u64]);
        } else if let Some(m) = p.m.take() {
            if std::mem::take(&mut p.in_syscall) {
                p.seq += 1;
                let args = [id, p.seq, m];
                self.emit(m, Kind::ProcSteal, &args);
            } else {
                self.emit(m, Kind::ProcStop, &[]);
            }
            self.m(m).p = None;
        }
    }

    /// Gives a thread the P wanted, or failing that, any. Returns it.
    pub fn acquire(&mut self, m: u64, wanted: Option<u64>) -> u64 {
        let held = self.proc_of(m);
        let unused = || (self.ps.len() as u64..).find(|id| !self.ps.contains_key(id));
        let id =
            wanted.or(held).or(self.idle_ps.first().copied()).or_else(unused).unwrap_or_default();
        if held != Some(id) || self.ps[&id].in_syscall {
            held.into_iter().chain([id]).for_each(|p| self.release(p));
            self.idle_ps.remove(&id);
            let p = self.ps.entry(id).or_default();
            (p.seq, p.m) = (p.seq + 1, Some(m));
            let args = [id, p.seq];
            self.emit(m, Kind::ProcStart, &args);
            self.m(m).p = Some(id);
        }
        id
    }

    /// Writes events that change nothing: an idle P starts and stops.
    pub fn mark_time(&mut self) {
        let m = self.free_thread(None);
        self.acquire(m, None);
        self.vacate(m);
    }

    fn set(&mut self, g: u64, status: GoStatus) -> &mut G {
        let state =
            self.gs.entry(g).or_insert(G { status, seq: 0, m: NO_THREAD, open: Vec::new() });
        state.status = status;
        state
    }

    fn bind(&mut self, g: u64, status: GoStatus, m: u64) {
        self.set(g, status).m = m;
        self.m(m).g = Some(g);
    }

    /// Says that a goroutine was there already.
    pub fn restate(&mut self, g: u64, status: GoStatus, stack: u64, at: Whereabouts) {
        let mut m = NO_THREAD;
        if matches!(status, GoStatus::Running | GoStatus::Syscall) {
            m = self.free_thread(at.m);
            self.bind(g, status, m);
        }
        if status == GoStatus::Running {
            self.acquire(m, at.p);
        }
        self.set(g, status);
        self.emit(m, Kind::GoStatusStack, &[g, m, status as u64, stack]);
    }

    /// The thread of a goroutine that is running. It is made sure to have a P.
    pub fn running(&mut self, g: u64) -> Option<u64> {
        let m = self.gs.get(&g).filter(|g| g.status == GoStatus::Running)?.m;
        self.acquire(m, None);
        Some(m)
    }

    pub fn create(
        &mut self,
        g: u64,
        status: GoStatus,
        [start, stack]: [u64; 2],
        by: Option<u64>,
        at: Whereabouts,
    ) {
        if status == GoStatus::Syscall {
            let m = self.free_thread(None);
            self.bind(g, status, m);
            return self.emit(m, Kind::GoCreateSyscall, &[g]);
        }
        let creator = by.and_then(|by| self.running(by));
        let m = creator.unwrap_or_else(|| self.free_thread(at.m));
        self.acquire(m, None);
        self.set(g, status);
        self.emit(
            m,
            if status == GoStatus::Waiting { Kind::GoCreateBlocked } else { Kind::GoCreate },
            &[g, start, stack],
        );
        if creator.is_none() {
            self.vacate(m);
        }
    }

    /// Makes a goroutine runnable, unless it is running. A wake-up happens on the thread `by`.
    pub fn ready(&mut self, g: u64, by: Option<u64>, stack: u64) {
        let G { status, seq, m, .. } = self.gs[&g];
        match status {
            GoStatus::Waiting => {
                self.set(g, GoStatus::Runnable).seq += 1;
                self.emit(by.unwrap_or(NO_THREAD), Kind::GoUnblock, &[g, seq + 1, stack]);
            }
            GoStatus::Syscall => {
                self.proc_of(m)
                    .filter(|p| self.ps[p].in_syscall)
                    .into_iter()
                    .for_each(|p| self.release(p));
                self.set(g, GoStatus::Runnable);
                self.emit(m, Kind::GoSyscallEndBlocked, &[]);
                self.vacate(m);
            }
            GoStatus::Running | GoStatus::Runnable => {}
        }
    }

    /// Makes a goroutine run, and returns its thread.
    pub fn run(&mut self, g: u64, at: Whereabouts) -> u64 {
        let G { status, m, .. } = self.gs[&g];
        let kept = self.proc_of(m).filter(|_| status == GoStatus::Syscall);
        if kept.and_then(|p| self.ps.get_mut(&p)).is_some_and(|p| std::mem::take(&mut p.in_syscall))
        {
            self.set(g, GoStatus::Running);
            self.emit(m, Kind::GoSyscallEnd, &[]);
        }
        self.running(g).unwrap_or_else(|| {
            self.ready(g, None, 0);
            let (m, seq) = (self.free_thread(at.m), self.gs[&g].seq + 1);
            self.acquire(m, at.p);
            self.bind(g, GoStatus::Running, m);
            self.set(g, GoStatus::Running).seq = seq;
            self.emit(m, Kind::GoStart, &[g, seq]);
            m
        })
    }

    pub fn enter_syscall(&mut self, g: u64, stack: u64, at: Whereabouts) {
        let m = self.run(g, at);
        let id = self.acquire(m, None);
        let p = self.ps.entry(id).or_default();
        (p.seq, p.in_syscall) = (p.seq + 1, true);
        let args = [p.seq, stack];
        self.set(g, GoStatus::Syscall);
        self.emit(m, Kind::GoSyscallBegin, &args);
    }

    /// Stops or blocks a goroutine, or with no status, ends it.
    pub fn leave(&mut self, g: u64, status: Option<GoStatus>, args: &[u64]) {
        let m = self.run(g, Whereabouts::default());
        let kind = match status {
            Some(GoStatus::Waiting) => Kind::GoBlock,
            Some(_) => Kind::GoStop,
            None => Kind::GoDestroy,
        };
        match status {
            Some(status) => _ = self.set(g, status),
            None => _ = self.gs.remove(&g),
        }
        self.emit(m, kind, args);
        self.vacate(m);
    }

    pub fn into_writer(mut self) -> Writer<'a> {
        self.ms.iter_mut().for_each(|(&id, m)| self.writer.flush(id, &mut m.buffer));
        self.writer
    }
}
