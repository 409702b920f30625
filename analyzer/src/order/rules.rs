//! Go's rules for what may follow what within a generation.
//!
//! An event is *early* if another thread's event could still make it valid, and an error if none can.
//! What spans generations (regions, tasks and other ranges) is the stitcher's to check.

use gmpscope_wire::table::Sample;
use gmpscope_wire::{EventKind, GoStatus, MAX_ARGS, NO_THREAD, ProcStatus};

use super::roster::Status;
use super::{Event, LocalG, LocalP, LocalThread, Sender, What, Wide};
use crate::Nanos;
use crate::decode::{Args, Clock, DecodeError, Generation, Record, TableIds};
use crate::dense::{Dense, Handle, IdMap};

/// Why a generation cannot be ordered any further.
#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("{0:?} {1}")]
    Invalid(EventKind, &'static str),
    #[error("{0:?} waits for an event that is missing")]
    NeverReady(EventKind),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Applied,
    Early,
}

struct G {
    id: u64,
    seq: u64,
    status: GoStatus,
}

struct P {
    seq: u64,
    status: ProcStatus,
}

#[derive(Clone, Copy, Default)]
struct Binding {
    p: Option<LocalP>,
    g: Option<LocalG>,
}

/// The state of one generation, and where its ordered events go.
pub struct Rules<'a> {
    out: &'a mut Sender,
    ids: TableIds,
    clock: Clock,
    /// No event to come is earlier.
    floor: Nanos,
    slack: Nanos,
    gs: Dense<LocalG, G>,
    g_ids: IdMap<LocalG>,
    free_gs: Vec<LocalG>,
    ps: Dense<LocalP, P>,
    p_ids: IdMap<LocalP>,
    threads: Dense<LocalThread, Binding>,
    thread_ids: IdMap<LocalThread>,
    /// The last sequence number of the collector, and whether it is running.
    gc: Option<(u64, bool)>,
}

/// What an event's thread holds, for the rule that needs it.
#[derive(Clone, Copy)]
struct Context {
    kind: EventKind,
    thread: Option<LocalThread>,
    bound: Binding,
}

impl Context {
    #[inline(always)]
    fn require(self, holds: bool, otherwise: &'static str) -> Result<(), OrderError> {
        if holds { Ok(()) } else { Err(OrderError::Invalid(self.kind, otherwise)) }
    }

    #[inline(always)]
    fn need<T>(self, value: Option<T>, otherwise: &'static str) -> Result<T, OrderError> {
        match value {
            Some(value) => Ok(value),
            None => Err(OrderError::Invalid(self.kind, otherwise)),
        }
    }

    #[inline(always)]
    fn thread(self) -> Result<LocalThread, OrderError> {
        self.need(self.thread, "outside any thread")
    }

    #[inline(always)]
    fn p(self) -> Result<LocalP, OrderError> {
        self.need(self.bound.p, "on a thread without a P")
    }

    #[inline(always)]
    fn g(self) -> Result<LocalG, OrderError> {
        self.need(self.bound.g, "on a thread without a goroutine")
    }

    /// The goroutine of an event that only user code causes, which also needs a P.
    #[inline(always)]
    fn user(self) -> Result<LocalG, OrderError> {
        self.p().and_then(|_| self.g())
    }
}

impl<'a> Rules<'a> {
    pub fn new(generation: &Generation, ids: TableIds, out: &'a mut Sender) -> Self {
        Self {
            slack: out.order().slack(),
            out,
            ids,
            clock: generation.clock,
            floor: generation.start,
            gs: Dense::default(),
            g_ids: IdMap::default(),
            free_gs: Vec::new(),
            ps: Dense::default(),
            p_ids: IdMap::default(),
            threads: Dense::default(),
            thread_ids: IdMap::default(),
            gc: None,
        }
    }

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.out.is_wanted()
    }

    /// Sends an event that takes no time of its own.
    fn state(&mut self, thread: Option<LocalThread>, what: What) {
        self.out.push(Event { at: self.floor, thread, what });
    }

    /// An event that had to wait for a later one happens with that one, so time never runs back.
    #[inline(always)]
    fn emit(&mut self, thread: Option<LocalThread>, ticks: u64, what: What) {
        let at = self.floor.max(self.clock.nanos(ticks));
        self.floor = self.floor.max(at - self.slack);
        self.out.push(Event { at, thread, what });
    }

    /// The thread with this id, introduced if it is new.
    pub fn thread(&mut self, id: u64) -> Option<LocalThread> {
        if id != NO_THREAD && self.thread_ids.get(id).is_none() {
            let thread = self.threads.push(Binding::default());
            self.thread_ids.insert(id, thread);
            self.state(Some(thread), What::Thread { id: Wide(id) });
        }
        self.thread_ids.get(id)
    }

    /// Sends a status ahead of its place. A faulty one is left to be reported there.
    pub fn announce(&mut self, status: &Status) {
        let [id, ..] = status.args;
        let known = match status.kind {
            EventKind::ProcStatus => self.p_ids.get(id).is_some(),
            _ => self.g_ids.get(id).is_some(),
        };
        if !known {
            let context = Context {
                kind: status.kind,
                thread: self.thread(status.thread),
                bound: Binding::default(),
            };
            _ = self.status(context, status.args, false);
        }
    }

    pub fn sample(&mut self, sample: &Sample) -> Result<(), OrderError> {
        let (g, stack) = (self.g_ids.get(sample.goroutine), self.ids.stack(sample.stack)?);
        let thread = self.thread(sample.thread);
        self.emit(thread, sample.time, What::Sample { g, id: Wide(sample.goroutine), stack });
        Ok(())
    }

    /// Passes on an extension record. It never moves the clock, so our times stay those that Go finds.
    #[inline]
    pub fn record(&mut self, thread: Option<LocalThread>, &(ticks, kind, mut args): &Record) {
        let g = if kind.names_goroutine() { self.g_ids.get(args[0]) } else { None };
        args[0] = g.map_or(args[0], |g| g.index() as u64);
        let what = What::Extension { kind, local: g.is_some(), args: args.map(Wide) };
        self.out.push(Event { at: self.floor.max(self.clock.nanos(ticks)), thread, what });
    }

    #[inline(always)]
    fn context(&self, thread: Option<LocalThread>, kind: EventKind) -> Context {
        Context {
            kind,
            thread,
            bound: thread.map_or(Binding::default(), |thread| self.threads[thread]),
        }
    }

    /// Checks one event, and sends it on unless it is early. If it is `ahead` of another thread's, so
    /// is any whose meaning could depend on that one.
    #[inline(always)]
    pub fn apply(
        &mut self,
        thread: Option<LocalThread>,
        ticks: u64,
        kind: EventKind,
        args: &mut Args,
        ahead: bool,
    ) -> Result<Step, OrderError> {
        let context = self.context(thread, kind);
        // Each arm sends its own event: one built first and copied after would stall the processor.
        match kind {
            EventKind::GoStart => {
                let [id, seq] = args.take()?;
                let Some(g) = self.advance_g(id, seq, GoStatus::Runnable, GoStatus::Running) else {
                    return Ok(Step::Early);
                };
                context.p()?;
                context.require(context.bound.g.is_none(), "on a thread that has a goroutine")?;
                self.threads[context.thread()?].g = Some(g);
                self.emit(thread, ticks, What::GoStart { g });
            }
            EventKind::GoUnblock => {
                let [id, seq, stack] = args.take()?;
                let Some(g) = self.advance_g(id, seq, GoStatus::Waiting, GoStatus::Runnable) else {
                    return Ok(Step::Early);
                };
                self.emit(thread, ticks, What::GoUnblock { g, stack: self.ids.stack(stack)? });
            }
            EventKind::GoBlock => {
                let [reason, stack] = args.take()?;
                self.leave(context, context.user()?, GoStatus::Running, GoStatus::Waiting)?;
                self.emit(
                    thread,
                    ticks,
                    What::GoBlock {
                        reason: self.ids.string(reason)?,
                        stack: self.ids.stack(stack)?,
                    },
                );
            }
            EventKind::GoStop if !ahead => {
                let [reason, stack] = args.take()?;
                self.leave(context, context.user()?, GoStatus::Running, GoStatus::Runnable)?;
                self.emit(
                    thread,
                    ticks,
                    What::GoStop {
                        reason: self.ids.string(reason)?,
                        stack: self.ids.stack(stack)?,
                    },
                );
            }
            EventKind::GoCreate => self.create(context, ticks, args.take()?, GoStatus::Runnable)?,
            EventKind::GoDestroy => {
                self.destroy(context, context.user()?, GoStatus::Running)?;
                self.emit(thread, ticks, What::GoDestroy);
            }
            EventKind::GoSyscallBegin => {
                let [seq, stack] = args.take()?;
                self.change(context, context.user()?, GoStatus::Running, GoStatus::Syscall)?;
                let p = &mut self.ps[context.p()?];
                context.require(seq == p.seq.wrapping_add(1), "is out of its P's sequence")?;
                *p = P { seq, status: ProcStatus::Syscall };
                self.emit(thread, ticks, What::GoSyscallBegin { stack: self.ids.stack(stack)? });
            }
            EventKind::GoSyscallEnd => {
                self.change(context, context.user()?, GoStatus::Syscall, GoStatus::Running)?;
                let p = &mut self.ps[context.p()?];
                context
                    .require(p.status == ProcStatus::Syscall, "on a P that is not in a syscall")?;
                p.status = ProcStatus::Running;
                self.emit(thread, ticks, What::GoSyscallEnd);
            }
            EventKind::HeapAlloc => {
                let [bytes] = args.take()?;
                context.p()?;
                self.emit(thread, ticks, What::HeapAlloc { bytes: Wide(bytes) });
            }
            EventKind::UserRegionBegin | EventKind::UserRegionEnd => {
                let [task, name, stack] = args.take()?;
                let (task, name, stack) =
                    (Wide(task), self.ids.string(name)?, self.ids.stack(stack)?);
                context.user()?;
                match kind {
                    EventKind::UserRegionEnd => {
                        self.emit(thread, ticks, What::UserRegionEnd { task, name })
                    }
                    _ => self.emit(thread, ticks, What::UserRegionBegin { task, name, stack }),
                }
            }
            EventKind::UserLog => {
                let [task, key, value, stack] = args.take()?;
                let (key, value, stack) =
                    (self.ids.string(key)?, self.ids.string(value)?, self.ids.stack(stack)?);
                context.user()?;
                self.emit(thread, ticks, What::UserLog { task: Wide(task), key, value, stack });
            }
            EventKind::UserTaskBegin => {
                let [task, parent, name, stack] = args.take()?;
                let (name, stack) = (self.ids.string(name)?, self.ids.stack(stack)?);
                context.user()?;
                self.emit(
                    thread,
                    ticks,
                    What::UserTaskBegin { task: Wide(task), parent: Wide(parent), name, stack },
                );
            }
            _ if ahead => return Ok(Step::Early),
            _ => {
                // A copy, so that the frequent events keep theirs in registers.
                let mut rare = *args;
                let step = self.apply_rare(thread, ticks, kind, &mut rare);
                *args = rare;
                return step;
            }
        }
        Ok(Step::Applied)
    }

    #[inline(never)]
    fn apply_rare(
        &mut self,
        thread: Option<LocalThread>,
        ticks: u64,
        kind: EventKind,
        args: &mut Args,
    ) -> Result<Step, OrderError> {
        let (context, args) = (self.context(thread, kind), args.take_all(kind)?);
        use EventKind as Kind;
        let [a, b, c, _] = args;
        let what = match context.kind {
            Kind::GoStatus | Kind::GoStatusStack | Kind::ProcStatus => {
                return self.status(context, args, true).map(|()| Step::Applied);
            }
            Kind::GoCreateBlocked => {
                return self
                    .create(context, ticks, [a, b, c], GoStatus::Waiting)
                    .map(|()| Step::Applied);
            }
            Kind::GoCreateSyscall => {
                return self
                    .create(context, ticks, [a, 0, 0], GoStatus::Syscall)
                    .map(|()| Step::Applied);
            }
            Kind::GoDestroySyscall => Some(self.destroy_in_syscall(context)?),
            Kind::GoSyscallEndBlocked => self.end_blocked_syscall(context)?,
            Kind::GoSwitch | Kind::GoSwitchDestroy => self.switch(context, a, b)?,
            Kind::ProcStart => self.start_proc(context, a, b)?,
            Kind::ProcStop => Some(self.stop_proc(context)?),
            Kind::ProcSteal => self.steal_proc(context, a, b, c)?,
            Kind::GCActive | Kind::GCBegin | Kind::GCEnd => self.collector(context, a, b)?,
            _ => Some(self.annotation(context, args)?),
        };
        let Some(what) = what else { return Ok(Step::Early) };
        self.emit(context.thread, ticks, what);
        Ok(Step::Applied)
    }

    /// An event that changes no state here, and only needs the right context.
    fn annotation(
        &self,
        context: Context,
        [a, b, c, _]: [u64; MAX_ARGS],
    ) -> Result<What, OrderError> {
        use EventKind as Kind;
        let (string, stack) = (|id| self.ids.string(id), |id| self.ids.stack(id));

        let in_user_code = |what| context.user().map(|_| what);
        let on_a_proc = |what| context.p().map(|_| what);
        match context.kind {
            Kind::ProcsChange => {
                in_user_code(What::ProcsChange { procs: a.try_into().unwrap_or(u32::MAX) })
            }
            Kind::GoLabel => in_user_code(What::GoLabel { label: string(a)? }),
            Kind::STWBegin => in_user_code(What::STWBegin { kind: string(a)?, stack: stack(b)? }),
            Kind::STWEnd => in_user_code(What::STWEnd),
            Kind::GCMarkAssistBegin => in_user_code(What::GCMarkAssistBegin { stack: stack(a)? }),
            Kind::GCMarkAssistEnd => in_user_code(What::GCMarkAssistEnd),
            Kind::UserTaskEnd => in_user_code(What::UserTaskEnd { task: Wide(a) }),
            Kind::HeapGoal => on_a_proc(What::HeapGoal { bytes: Wide(a) }),
            Kind::GCSweepBegin => on_a_proc(What::GCSweepBegin { stack: stack(a)? }),
            Kind::GCSweepEnd => on_a_proc(What::GCSweepEnd),
            Kind::GCSweepActive => {
                Ok(What::GCSweepActive { p: context.need(self.p_ids.get(a), "for an unknown P")? })
            }
            Kind::GCMarkAssistActive => Ok(What::GCMarkAssistActive {
                g: context.need(self.g_ids.get(a), "for an unknown goroutine")?,
            }),
            kind => context.thread().map(|_| What::Experiment { kind, args: [a, b, c].map(Wide) }),
        }
    }

    /// Applies a status. One that is only announced leaves its thread alone until its place comes.
    fn status(
        &mut self,
        context: Context,
        args: [u64; MAX_ARGS],
        bind: bool,
    ) -> Result<(), OrderError> {
        let mut thread = context.thread;
        let mut binding = Binding::default();
        // Until its place comes, no sequenced event may follow it.
        let seq = if bind { 0 } else { u64::MAX - 1 };
        let what = if context.kind == EventKind::ProcStatus {
            let [id, status, ..] = args;
            let status = context.need(ProcStatus::from_code(status), "has an unknown status")?;
            let p = self.p_ids.get(id).unwrap_or_else(|| self.ps.push(P { seq: 0, status }));
            self.p_ids.insert(id, p);
            let known = self.ps[p].status;
            let agrees = known == status
                || (known, status) == (ProcStatus::Syscall, ProcStatus::SyscallAbandoned);
            context.require(agrees, "contradicts the P's state")?;
            self.ps[p].seq = seq;
            binding.p = matches!(status, ProcStatus::Running | ProcStatus::Syscall).then_some(p);
            What::ProcStatus { status, p, id: Wide(id) }
        } else {
            let [id, in_syscall_on, status, stack] = args;
            let status = context.need(GoStatus::from_code(status), "has an unknown status")?;
            let stack = self.ids.stack(stack)?;
            if status == GoStatus::Syscall {
                thread =
                    Some(context.need(self.thread(in_syscall_on), "has a syscall on no thread")?);
            }
            let g = self.g_ids.get(id).or_else(|| self.add_g(id, status)).expect("the id was free");
            context.require(self.gs[g].status == status, "contradicts the goroutine's state")?;
            self.gs[g].seq = seq;
            binding.g = matches!(status, GoStatus::Running | GoStatus::Syscall).then_some(g);
            What::GoStatus { status, g, id: Wide(id), stack }
        };
        if let Some(thread) = thread.filter(|_| bind) {
            let held = &mut self.threads[thread];
            let is_free = held.g.is_none() || binding.g.is_none() || held.g == binding.g;
            context.require(is_free, "names a thread that has another goroutine")?;
            *held = Binding { p: binding.p.or(held.p), g: binding.g.or(held.g) };
        }
        self.state(thread, what);
        Ok(())
    }

    /// `None` if a goroutine with this id exists.
    #[inline(always)]
    fn add_g(&mut self, id: u64, status: GoStatus) -> Option<LocalG> {
        let g = self.free_gs.pop().unwrap_or(LocalG::at(self.gs.len()));
        let state = G { id, seq: 0, status };
        match self.gs.get_mut(g) {
            Some(free) => *free = state,
            None => _ = self.gs.push(state),
        }
        self.g_ids.insert(id, g).then_some(g)
    }

    /// Moves a goroutine on by a sequenced event; `None` if that is early.
    #[inline(always)]
    fn advance_g(&mut self, id: u64, seq: u64, from: GoStatus, to: GoStatus) -> Option<LocalG> {
        let g = self.g_ids.touch(id)?;
        let state = &mut self.gs[g];
        (state.status == from && seq == state.seq.wrapping_add(1))
            .then(|| (state.status, state.seq) = (to, seq))?;
        Some(g)
    }

    #[inline(always)]
    fn change(
        &mut self,
        context: Context,
        g: LocalG,
        from: GoStatus,
        to: GoStatus,
    ) -> Result<(), OrderError> {
        let state = &mut self.gs[g];
        context.require(state.status == from, "for a goroutine in the wrong state")?;
        state.status = to;
        Ok(())
    }

    /// Takes the goroutine off its thread.
    #[inline(always)]
    fn leave(
        &mut self,
        context: Context,
        g: LocalG,
        from: GoStatus,
        to: GoStatus,
    ) -> Result<(), OrderError> {
        self.threads[context.thread()?].g = None;
        self.change(context, g, from, to)
    }

    #[inline(always)]
    fn destroy(&mut self, context: Context, g: LocalG, from: GoStatus) -> Result<(), OrderError> {
        self.leave(context, g, from, GoStatus::Waiting)?;
        self.g_ids.remove(self.gs[g].id);
        self.free_gs.push(g);
        Ok(())
    }

    #[inline(always)]
    fn create(
        &mut self,
        context: Context,
        ticks: u64,
        [id, start, stack]: [u64; 3],
        status: GoStatus,
    ) -> Result<(), OrderError> {
        let (start_stack, stack) = (self.ids.stack(start)?, self.ids.stack(stack)?);
        let g = context.need(self.add_g(id, status), "for a goroutine that exists")?;
        if status == GoStatus::Syscall {
            context.require(context.bound.g.is_none(), "on a thread that has a goroutine")?;
            self.threads[context.thread()?].g = Some(g);
        } else {
            context.p()?;
            let creator_runs =
                context.bound.g.is_none_or(|creator| self.gs[creator].status == GoStatus::Running);
            context.require(creator_runs, "by a goroutine that is not running")?;
        }
        self.emit(
            context.thread,
            ticks,
            What::GoCreate { status, g, id: Wide(id), start_stack, stack },
        );
        Ok(())
    }

    fn destroy_in_syscall(&mut self, context: Context) -> Result<What, OrderError> {
        self.destroy(context, context.g()?, GoStatus::Syscall)?;
        if let Some(p) = self.threads[context.thread()?].p.take() {
            context.require(
                self.ps[p].status == ProcStatus::Syscall,
                "on a P that is not in a syscall",
            )?;
            self.ps[p].status = ProcStatus::SyscallAbandoned;
        }
        Ok(What::GoDestroy)
    }

    fn end_blocked_syscall(&mut self, context: Context) -> Result<Option<What>, OrderError> {
        // Whoever took the P has yet to say so.
        if context.bound.p.is_some_and(|p| self.ps[p].status == ProcStatus::Syscall) {
            return Ok(None);
        }
        self.leave(context, context.g()?, GoStatus::Syscall, GoStatus::Runnable)?;
        Ok(Some(What::GoSyscallEndBlocked))
    }

    fn switch(&mut self, context: Context, id: u64, seq: u64) -> Result<Option<What>, OrderError> {
        let from = context.user()?;
        let Some(g) = self.advance_g(id, seq, GoStatus::Waiting, GoStatus::Running) else {
            return Ok(None);
        };
        context.require(g != from, "to the goroutine itself")?;
        let destroy = context.kind == EventKind::GoSwitchDestroy;
        if destroy {
            self.destroy(context, from, GoStatus::Running)?;
        } else {
            self.leave(context, from, GoStatus::Running, GoStatus::Waiting)?;
        }
        self.threads[context.thread()?].g = Some(g);
        Ok(Some(What::GoSwitch { destroy, g }))
    }

    /// The P that a sequenced event names, if that event is its next.
    fn next_on_proc(&self, id: u64, seq: u64, from: &[ProcStatus]) -> Option<LocalP> {
        self.p_ids
            .get(id)
            .filter(|&p| from.contains(&self.ps[p].status) && seq == self.ps[p].seq.wrapping_add(1))
    }

    fn start_proc(
        &mut self,
        context: Context,
        id: u64,
        seq: u64,
    ) -> Result<Option<What>, OrderError> {
        // A thread that still has a P is about to have it stolen.
        let (Some(p), None) = (self.next_on_proc(id, seq, &[ProcStatus::Idle]), context.bound.p)
        else {
            return Ok(None);
        };
        self.threads[context.thread()?].p = Some(p);
        self.ps[p] = P { seq, status: ProcStatus::Running };
        Ok(Some(What::ProcStart { p }))
    }

    fn stop_proc(&mut self, context: Context) -> Result<What, OrderError> {
        let status = &mut self.ps[context.p()?].status;
        context.require(
            matches!(status, ProcStatus::Running | ProcStatus::Syscall),
            "for a P that is not running",
        )?;
        *status = ProcStatus::Idle;
        self.threads[context.thread()?].p = None;
        Ok(What::ProcStop)
    }

    fn steal_proc(
        &mut self,
        context: Context,
        id: u64,
        seq: u64,
        victim: u64,
    ) -> Result<Option<What>, OrderError> {
        let Some(p) =
            self.next_on_proc(id, seq, &[ProcStatus::Syscall, ProcStatus::SyscallAbandoned])
        else {
            return Ok(None);
        };
        context.thread()?;
        if self.ps[p].status == ProcStatus::Syscall {
            let held = self.thread_ids.get(victim).and_then(|victim| self.threads[victim].p.take());
            context.require(held == Some(p), "from a thread that does not have the P")?;
        }
        self.ps[p] = P { seq, status: ProcStatus::Idle };
        Ok(Some(What::ProcSteal { p }))
    }

    fn collector(
        &mut self,
        context: Context,
        seq: u64,
        stack: u64,
    ) -> Result<Option<What>, OrderError> {
        let was_running = match self.gc {
            Some((last, _)) if last.checked_add(1) != Some(seq) => return Ok(None),
            Some((_, running)) => context.user().map(|_| Some(running))?,
            None if context.kind == EventKind::GCEnd => return Ok(None),
            None => None,
        };
        let begins = context.kind == EventKind::GCBegin;
        context.require(was_running != Some(begins), "contradicts the collector's state")?;
        self.gc = Some((seq, context.kind != EventKind::GCEnd));
        let seq = Wide(seq);
        Ok(Some(match context.kind {
            EventKind::GCBegin => What::GCBegin { seq, stack: self.ids.stack(stack)? },
            EventKind::GCEnd => What::GCEnd { seq },
            _ => What::GCActive { seq },
        }))
    }
}
