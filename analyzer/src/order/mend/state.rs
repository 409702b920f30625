//! What is known while mending, and the bookkeeping of what turns out not to be.

use std::collections::hash_map::Entry;

use gmpscope_wire::{GoStatus, NO_THREAD, ProcStatus};

use super::{Act, Cue, On, Script, Seq};
use crate::Nanos;
use crate::decode::Clock;
use crate::dense::{Dense, Handle, IdMap};
use crate::order::{Event, LocalG, LocalP, LocalThread, Mend, Sender, What, Wide};

/// The `nth` event of a lane, counting from 1. The default comes before all events.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub lane: u32,
    pub len: u32,
    pub nth: u64,
}

/// What an event leaves in a state that no later event confirms.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// The range that it begins never ends. This sorts first, since it acts before the event.
    Range,
    Goroutine(u64),
    Proc(u64),
}

/// What a rehearsal found.
#[derive(Default)]
pub struct Plan {
    /// How many events can be placed, statuses aside.
    pub events: u64,
    /// The time of the last.
    pub end: Nanos,
    /// The size of the events that cannot be placed, or that open a span with no known end.
    pub bytes_lost: u64,
    /// How often an event contradicted the state before it.
    pub contradictions: u64,
    /// Statuses, which hold from the start although they are written later.
    statuses: Vec<Cue>,
    /// Goroutines whose status is missing, so that nothing is known of them from the start.
    strangers: Vec<u64>,
    /// By lane, in order.
    doubts: Vec<Vec<(u64, Doubt)>>,
}

impl Plan {
    /// Whether some goroutine or P is in no known state for a time.
    pub fn has_gaps(&self) -> bool {
        self.doubts.iter().any(|doubts| !doubts.is_empty())
    }
}

pub struct G {
    pub id: u64,
    pub seq: u64,
    /// `None` while it is lost.
    pub status: Option<GoStatus>,
    /// The thread that it is on, or was on last.
    pub thread: Option<LocalThread>,
    pub vouched: Mark,
}

pub struct P {
    pub id: u64,
    pub seq: u64,
    /// `None` while it is lost.
    pub status: Option<ProcStatus>,
    pub thread: Option<LocalThread>,
    pub vouched: Mark,
}

#[derive(Clone, Copy, Default)]
pub struct Thread {
    id: u64,
    pub g: Option<LocalG>,
    pub p: Option<LocalP>,
    /// Each of a thread's events vouches for what it holds.
    pub last: Mark,
}

/// A range that is open, and that no goroutine's loss would close.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Open {
    Task(u64),
    Collection,
    Sweep(LocalP),
}

pub struct Mender<'a> {
    out: Option<&'a mut Sender>,
    /// Until this time, events are only followed: they have been sent already.
    muted: Option<Nanos>,
    /// By lane, the doubts that are still ahead.
    ahead: Vec<&'a [(u64, Doubt)]>,
    pub found: Plan,
    is_lossy: bool,
    clock: Clock,
    /// The time of the present lane's last event.
    pub now: Nanos,
    /// No event to come is earlier.
    floor: Nanos,
    pub mark: Mark,
    pub gs: Dense<LocalG, G>,
    pub g_ids: IdMap<LocalG>,
    pub free_gs: Vec<LocalG>,
    pub ps: Dense<LocalP, P>,
    pub p_ids: IdMap<LocalP>,
    pub threads: Dense<LocalThread, Thread>,
    thread_ids: IdMap<LocalThread>,
    open: foldhash::HashMap<Open, Mark>,
    collections: u64,
}

#[inline(always)]
pub fn is_next(seq: Seq, last: u64) -> bool {
    seq.is_none_or(|seq| seq == last.wrapping_add(1))
}

impl<'a> Mender<'a> {
    pub fn new<L>(script: &Script<L>, plan: &'a Plan, out: Option<&'a mut Sender>) -> Self {
        let mut mender = Self {
            out,
            muted: script.resumes,
            ahead: plan.doubts.iter().map(Vec::as_slice).collect(),
            found: Plan { doubts: vec![Vec::new(); script.lanes.len()], ..Plan::default() },
            is_lossy: script.is_lossy,
            clock: script.clock,
            now: script.start,
            floor: script.start,
            mark: Mark::default(),
            gs: Dense::default(),
            g_ids: IdMap::default(),
            free_gs: Vec::new(),
            ps: Dense::default(),
            p_ids: IdMap::default(),
            threads: Dense::default(),
            thread_ids: IdMap::default(),
            open: <_>::default(),
            collections: 0,
        };
        if script.is_lossy {
            mender.mend(None, Mend::ThreadsMissing);
        }
        for &id in &plan.strangers {
            mender.mend(None, Mend::GoLost { g: None, id: Wide(id) });
        }
        plan.statuses.iter().for_each(|status| mender.apply(status, Mark::default()));
        mender
    }

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.out.as_ref().is_none_or(|out| out.is_wanted())
    }

    /// Turns to a lane that may be behind the last by as much as `slack`.
    #[inline(always)]
    pub fn turn(&mut self, slack: Nanos) {
        self.floor = self.floor.max(self.now - slack);
        self.now = self.floor;
    }

    #[inline(always)]
    pub fn emit(&mut self, thread: Option<LocalThread>, what: What) {
        self.found.events += 1;
        self.found.end = self.now;
        self.send(thread, what);
    }

    #[inline(always)]
    fn send(&mut self, thread: Option<LocalThread>, what: What) {
        if let (Some(out), None) = (&mut self.out, self.muted) {
            out.push(Event { at: self.now, thread, what });
        }
    }

    /// Withdraws all that was sent about the state, and says what is known of it now.
    #[cold]
    fn resume(&mut self, reached: Nanos) {
        let now = std::mem::replace(&mut self.now, reached);
        (self.muted, self.found.events) = (None, 0);
        self.mend(None, Mend::Restart);
        self.now = now;
        for thread in (0..self.threads.len()).map(LocalThread::at) {
            self.send(Some(thread), What::Thread { id: Wide(self.threads[thread].id) });
        }
        for p in (0..self.ps.len()).map(LocalP::at) {
            if let P { id, status: Some(status), thread, .. } = self.ps[p] {
                self.mend(thread, Mend::ProcFound { status, p, id: Wide(id) });
            }
        }
        for g in (0..self.gs.len()).map(LocalG::at) {
            if let G { id, status: Some(status), thread, .. } = self.gs[g] {
                let thread = thread.filter(|&thread| self.threads[thread].g == Some(g));
                self.mend(
                    thread,
                    Mend::GoFound { status, g, id: Wide(id), stack: None, start_stack: None },
                );
            }
        }
    }

    /// Sends what is no event of the program's.
    pub fn mend(&mut self, thread: Option<LocalThread>, mend: Mend) {
        self.send(thread, What::Mend(mend));
    }

    pub fn thread(&mut self, id: u64) -> Option<LocalThread> {
        if id != NO_THREAD && self.thread_ids.get(id).is_none() {
            let thread = self.threads.push(Thread { id, ..Thread::default() });
            self.thread_ids.insert(id, thread);
            self.send(Some(thread), What::Thread { id: Wide(id) });
        }
        self.thread_ids.get(id)
    }

    /// Whether everything that must come before this event has.
    #[inline(always)]
    pub fn is_ready(&self, cue: &Cue) -> bool {
        let g_is = |id, seq, status| {
            let g = self.g_ids.get(id).map(|g| &self.gs[g]);
            g.is_some_and(|g| g.status == Some(status) && is_next(seq, g.seq))
        };
        let p_is = |id, seq, status| {
            let p = self.p_ids.get(id).map(|p| &self.ps[p]);
            p.is_none_or(|p| p.status == Some(status) && is_next(seq, p.seq))
        };
        match cue.act {
            Act::GoStart { id, seq } => g_is(id, seq, GoStatus::Runnable),
            Act::GoUnblock { id, seq, .. } | Act::GoSwitch { id, seq, .. } => {
                g_is(id, seq, GoStatus::Waiting)
            }
            Act::GoSysExit { id, seq } => {
                self.has_returned(id, seq) || g_is(id, seq, GoStatus::Syscall)
            }
            Act::ProcSteal { id, seq } => p_is(id, seq, ProcStatus::Syscall),
            Act::ProcStart { id, seq } => {
                let thread =
                    if let On::Thread(id) = cue.on { self.thread_ids.get(id) } else { None };
                let held = thread.and_then(|thread| self.threads[thread].p);
                p_is(id, seq, ProcStatus::Idle)
                    && held.is_none_or(|p| self.ps[p].status != Some(ProcStatus::Running))
            }
            _ => true,
        }
    }

    /// Applies an event, ready or not.
    #[inline(always)]
    pub fn apply(&mut self, cue: &Cue, mark: Mark) {
        self.mark = mark;
        // A status is written at any time, and takes none.
        if !matches!(cue.act, Act::GoStatus { .. } | Act::ProcStatus { .. }) {
            self.now = self.now.max(self.clock.nanos(cue.ticks));
            if let Some(reached) = self.muted.filter(|&reached| self.now > reached) {
                self.resume(reached);
            }
        }
        let thread = match cue.on {
            On::Thread(id) => self.thread(id),
            On::Proc(id) => self.p_ids.get(id).and_then(|p| self.ps[p].thread),
            On::Nothing => None,
        };
        if self.take_doubt(|doubt| doubt == Doubt::Range).is_none()
            && self.act(cue, thread).is_none()
        {
            self.found.contradictions += 1;
            self.found.bytes_lost += u64::from(cue.len);
        }
        let is_own = !matches!(
            cue.act,
            Act::Sample { .. } | Act::GoStatus { status: GoStatus::Syscall, .. }
        );
        if let Some(thread) = thread.filter(|_| is_own) {
            self.threads[thread].last = mark;
        }
        while let Some(doubt) = self.take_doubt(|_| true) {
            match doubt {
                Doubt::Goroutine(id) => self.g_ids.get(id).into_iter().for_each(|g| self.lose_g(g)),
                Doubt::Proc(id) => self.p_ids.get(id).into_iter().for_each(|p| self.lose_p(p)),
                Doubt::Range => {}
            }
        }
    }

    /// `None` if it cannot be placed.
    #[inline(always)]
    fn act(&mut self, cue: &Cue, thread: Option<LocalThread>) -> Option<()> {
        use GoStatus::{Runnable, Running, Syscall, Waiting};
        match cue.act {
            Act::GoStart { id, seq } => self.start(thread?, id, seq),
            Act::GoUnblock { id, seq, stack } => {
                let g = self.advance(id, seq, Waiting, Runnable);
                self.emit(thread, What::GoUnblock { g, stack });
            }
            Act::GoBlock { reason, stack } => {
                self.leave(thread?, Running, Waiting, What::GoBlock { reason, stack })?
            }
            Act::GoStop { reason, stack } => {
                self.leave(thread?, Running, Runnable, What::GoStop { reason, stack })?
            }
            Act::GoCreate { id, status, seq, start_stack, stack } => {
                let g = self.create(thread, id, status, seq);
                self.emit(thread, What::GoCreate { status, g, id: Wide(id), start_stack, stack });
            }
            Act::GoDestroy => self.destroy(thread?, What::GoDestroy)?,
            Act::GoSwitch { id, seq, destroy } => self.switch(thread?, id, seq, destroy)?,
            Act::GoSyscallBegin { p_seq, stack } => {
                self.in_syscall(thread?, true, p_seq)?;
                self.emit(thread, What::GoSyscallBegin { stack });
            }
            Act::GoSyscallEnd => {
                self.in_syscall(thread?, false, None)?;
                self.emit(thread, What::GoSyscallEnd);
            }
            Act::GoSyscall { stack } => {
                self.own_g(thread?, Running)?;
                self.emit(thread, What::GoSyscallBegin { stack });
                // As short as can be, which is what Go's reader makes of it.
                self.now += Nanos(1);
                self.emit(thread, What::GoSyscallEnd);
            }
            Act::GoSyscallEndBlocked => {
                self.leave(thread?, Syscall, Runnable, What::GoSyscallEndBlocked)?
            }
            Act::GoReturned { id, seq } => self.returned(id, seq),
            Act::GoSysExit { id, seq } => self.exit_syscall(cue.on, id, seq),
            Act::GoStatus { id, status, seq, stack, start_stack } => {
                self.note_status(cue, self.g_ids.get(id).is_none());
                self.restate(thread, id, status, seq, [stack, start_stack]);
            }
            Act::ProcStatus { id, status } => {
                self.note_status(cue, self.p_ids.get(id).is_none());
                self.restate_proc(thread, id, status);
            }
            Act::ProcStart { id, seq } => self.start_proc(thread?, id, seq),
            Act::ProcStop => self.stop_proc(cue.on, thread)?,
            Act::ProcSteal { id, seq } => self.steal_proc(thread, id, seq),
            Act::Gomaxprocs { procs } => {
                self.meet_procs(procs);
                self.emit(thread, What::ProcsChange { procs });
            }
            Act::Sample { id, stack } => {
                self.emit(thread, What::Sample { g: self.g_ids.get(id), id: Wide(id), stack })
            }
            Act::Note(what) => self.note(thread, what),
            Act::Break => {
                self.found.bytes_lost += u64::from(cue.len);
                let Thread { g, p, .. } =
                    thread.map_or_else(Thread::default, |thread| self.threads[thread]);
                g.into_iter().for_each(|g| self.lose_g(g));
                p.into_iter().for_each(|p| self.lose_p(p));
            }
        }
        Some(())
    }

    /// Sends a note if it has what it needs. Nothing depends on one that is left out.
    #[inline(always)]
    fn note(&mut self, thread: Option<LocalThread>, mut what: What) {
        let Thread { g, p, .. } =
            thread.map_or_else(Thread::default, |thread| self.threads[thread]);
        let fits = match (&mut what, p) {
            (What::HeapAlloc { .. } | What::HeapGoal { .. } | What::ProcsChange { .. }, _) => true,
            (What::UserTaskBegin { task, .. }, _) => {
                !self.is_lossy || self.begin(Open::Task(task.0))
            }
            (What::UserTaskEnd { task }, _) => {
                !self.is_lossy || self.open.remove(&Open::Task(task.0)).is_some()
            }
            (What::GCSweepBegin { .. }, Some(p)) => self.begin(Open::Sweep(p)),
            (What::GCSweepEnd, Some(p)) => self.open.remove(&Open::Sweep(p)).is_some(),
            (What::GCBegin { seq, .. } | What::GCActive { seq }, _) => {
                self.number(seq);
                self.begin(Open::Collection)
            }
            (What::GCEnd { seq }, _) => {
                self.open.remove(&Open::Collection).map(|_| self.number(seq)).is_some()
            }
            (What::GCSweepBegin { .. } | What::GCSweepEnd, None) => false,
            _ => g.is_some(),
        };
        if fits {
            self.emit(thread, what);
        } else {
            self.found.bytes_lost += u64::from(self.mark.len);
        }
    }

    /// Gives the collector's event the next sequence number, unless the format has its own.
    fn number(&mut self, seq: &mut Wide) {
        self.collections += 1;
        if seq.0 == 0 {
            *seq = Wide(self.collections);
        }
    }

    fn begin(&mut self, range: Open) -> bool {
        match self.open.entry(range) {
            Entry::Vacant(free) => _ = free.insert(self.mark),
            Entry::Occupied(mut unended) => {
                let earlier = unended.insert(self.mark);
                self.doubt(earlier, Doubt::Range);
            }
        }
        true
    }

    fn note_status(&mut self, cue: &Cue, is_first: bool) {
        if is_first && self.out.is_none() && cue.ticks > 0 {
            self.found.statuses.push(*cue);
        }
    }

    /// Notes a goroutine that is first met in the middle of its life.
    pub fn note_stranger(&mut self, id: u64) {
        if self.out.is_none() {
            self.found.strangers.push(id);
        }
    }

    /// Notes that nothing after `mark` confirms the state that it left.
    pub fn doubt(&mut self, mark: Mark, doubt: Doubt) {
        if self.out.is_none() {
            self.found.doubts[mark.lane as usize].push((mark.nth, doubt));
            self.found.bytes_lost += u64::from(mark.len);
        }
    }

    #[inline(always)]
    fn take_doubt(&mut self, is_wanted: impl Fn(Doubt) -> bool) -> Option<Doubt> {
        let ahead = self.ahead.get_mut(self.mark.lane as usize)?;
        let (&(nth, doubt), rest) = ahead.split_first()?;
        (self.mark.nth > 0 && nth <= self.mark.nth && is_wanted(doubt)).then(|| *ahead = rest)?;
        Some(doubt)
    }

    pub fn finish(mut self) -> Plan {
        // A missing thread may have touched anything since it was last seen.
        if self.is_lossy && self.out.is_none() {
            let (gs, ps): (Vec<_>, Vec<_>) = (
                self.gs.iter().map(|(g, _)| g).collect(),
                self.ps.iter().map(|(p, _)| p).collect(),
            );
            gs.into_iter().for_each(|g| self.lose_g(g));
            ps.into_iter().for_each(|p| self.lose_p(p));
            std::mem::take(&mut self.open)
                .into_values()
                .for_each(|mark| self.doubt(mark, Doubt::Range));
        }
        if self.muted.is_some() {
            self.found.events = 0;
        }
        self.found.doubts.iter_mut().for_each(|doubts| doubts.sort_unstable());
        self.found
    }
}
