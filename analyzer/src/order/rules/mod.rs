//! Go's rules for what may follow what within a generation.
//!
//! An event is *early* if another thread's event could still make it valid, and an error if none can.
//! What spans generations (regions, tasks and other ranges) is the stitcher's to check.

mod context;
mod outline;
mod rare;
mod statuses;

use gmpscope_wire::table::Sample;
use gmpscope_wire::{EventKind, GoStatus, NO_THREAD, ProcStatus};

use self::context::Context;
use self::outline::Outline;
use super::{Event, LocalG, LocalP, LocalThread, Order, Sender, What, Wide};
use crate::Nanos;
use crate::decode::{Args, Clock, DecodeError, Generation, Record, TableIds};
use crate::dense::{Dense, Handle, IdMap};

/// Why a generation cannot be ordered any further. It is boxed, so that results fit in registers.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct OrderError(Box<Breach>);

#[derive(Debug, thiserror::Error)]
pub enum Breach {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("{0:?} {1}")]
    Invalid(EventKind, &'static str),
    #[error("{0:?} waits for an event that is missing")]
    NeverReady(EventKind),
}

impl<T: Into<Breach>> From<T> for OrderError {
    #[cold]
    #[inline(never)]
    fn from(breach: T) -> Self {
        Self(Box::new(breach.into()))
    }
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
    /// In an outline, the state that this generation has told the stitcher of, if any.
    told: Option<GoStatus>,
    life: Life,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    /// It predates the generation, so the stitcher may know of it untold.
    Inherited,
    Created,
    Ended,
}

struct P {
    id: u64,
    seq: u64,
    status: ProcStatus,
}

#[derive(Clone, Copy, Default)]
struct Binding {
    p: Option<LocalP>,
    g: Option<LocalG>,
}

/// A generation's emptied tables, for its worker's next: in a crowd, new ones cost thousands of page faults.
#[derive(Default)]
pub(super) struct Room {
    gs: Dense<LocalG, G>,
    g_ids: IdMap<LocalG>,
}

/// The state of one generation, and where its ordered events go.
pub struct Rules<'a> {
    out: &'a mut Sender,
    ids: TableIds,
    clock: Clock,
    /// No event to come is earlier.
    floor: Nanos,
    /// The time of the last event sent, which `floor` follows at a distance of `slack`.
    latest: Nanos,
    slack: Nanos,
    /// The thread whose events are being applied. What it holds is here, and not in `threads`.
    thread: Option<LocalThread>,
    bound: Binding,
    gs: Dense<LocalG, G>,
    g_ids: IdMap<LocalG>,
    free_gs: Vec<LocalG>,
    ps: Dense<LocalP, P>,
    p_ids: IdMap<LocalP>,
    threads: Dense<LocalThread, Binding>,
    thread_ids: IdMap<LocalThread>,
    /// The last sequence number of the collector, and whether it is running.
    gc: Option<(u64, bool)>,
    is_outline: bool,
    outline: Outline,
}

impl<'a> Rules<'a> {
    pub fn new(generation: &Generation, ids: TableIds, out: &'a mut Sender) -> Self {
        let Room { gs, g_ids } = out.room.take().unwrap_or_default();
        Self {
            slack: out.order().slack(),
            is_outline: out.order() == Order::Outline,
            outline: Outline::default(),
            out,
            ids,
            clock: generation.clock,
            floor: generation.start,
            latest: generation.start,
            thread: None,
            bound: Binding::default(),
            gs,
            g_ids,
            free_gs: Vec::new(),
            ps: Dense::default(),
            p_ids: IdMap::default(),
            threads: Dense::default(),
            thread_ids: IdMap::default(),
            gc: None,
        }
    }

    /// Ends the generation, of which so many extension records were not wanted.
    pub fn finish(mut self, records: u64) {
        self.close_outline(records);
        let Self { out, mut gs, mut g_ids, .. } = self;
        gs.iter().for_each(|(_, g)| _ = g_ids.remove(g.id));
        gs.clear();
        out.room = Some(Room { gs, g_ids });
    }

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.out.is_wanted()
    }

    #[inline(always)]
    pub fn order(&self) -> Order {
        self.out.order()
    }

    /// Turns to another thread's events.
    #[inline(always)]
    pub fn turn_to(&mut self, thread: Option<LocalThread>) {
        self.raise_floor();
        if let Some(last) = self.thread {
            self.threads[last] = self.bound;
        }
        (self.thread, self.bound) =
            (thread, thread.map_or(Binding::default(), |thread| self.threads[thread]));
    }

    /// An event that had to wait for a later one happens with that one, so time never runs back.
    #[inline(always)]
    fn raise_floor(&mut self) -> Nanos {
        self.floor = self.floor.max(self.latest - self.slack);
        self.floor
    }

    fn binding(&mut self, thread: LocalThread) -> &mut Binding {
        if self.thread == Some(thread) { &mut self.bound } else { &mut self.threads[thread] }
    }

    /// Sends an event that takes no time of its own.
    fn state(&mut self, thread: Option<LocalThread>, what: What) {
        let at = self.raise_floor();
        self.out.push(Event { at, thread, what });
    }

    #[inline(always)]
    fn emit(&mut self, ticks: u64, what: What) {
        self.latest = self.floor.max(self.clock.nanos(ticks));
        if !(self.is_outline && self.passes_over(&what)) {
            self.out.push(Event { at: self.latest, thread: self.thread, what });
        }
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

    pub fn sample(&mut self, sample: &Sample) -> Result<(), OrderError> {
        let (g, stack) = (self.g_ids.get(sample.goroutine), self.ids.stack(sample.stack)?);
        let thread = self.thread(sample.thread);
        self.turn_to(thread);
        self.emit(sample.time, What::Sample { g, id: Wide(sample.goroutine), stack });
        Ok(())
    }

    /// Passes on an extension record. It never moves the clock, so our times stay those that Go finds.
    #[inline(always)]
    pub fn record(&mut self, &(ticks, kind, mut args): &Record) {
        let g = if kind.names_goroutine() { self.g_ids.get(args[0]) } else { None };
        args[0] = g.map_or(args[0], |g| g.index() as u64);
        let what = What::Extension { kind, local: g.is_some(), args: args.map(Wide) };
        let at = self.raise_floor().max(self.clock.nanos(ticks));
        self.out.push(Event { at, thread: self.thread, what });
    }

    #[inline(always)]
    fn context(&self, kind: EventKind) -> Context {
        Context { kind, thread: self.thread, bound: self.bound }
    }

    /// Checks one event, and sends it on unless it is early. If it is `ahead` of another thread's, so
    /// is any whose meaning could depend on that one.
    #[inline(always)]
    pub fn apply(
        &mut self,
        ticks: u64,
        kind: EventKind,
        args: &mut Args,
        ahead: bool,
    ) -> Result<Step, OrderError> {
        let context = self.context(kind);
        // Each arm sends its own event: one built first and copied after would stall the processor.
        match kind {
            EventKind::GoStart => {
                let [id, seq] = args.take()?;
                let Some(g) = self.advance_g(id, seq, GoStatus::Runnable, GoStatus::Running) else {
                    return Ok(Step::Early);
                };
                context.p()?;
                context.require(context.bound.g.is_none(), "on a thread that has a goroutine")?;
                self.bound.g = Some(g);
                self.emit(ticks, What::GoStart { g });
            }
            EventKind::GoUnblock => {
                let [id, seq, stack] = args.take()?;
                let Some(g) = self.advance_g(id, seq, GoStatus::Waiting, GoStatus::Runnable) else {
                    return Ok(Step::Early);
                };
                self.emit(ticks, What::GoUnblock { g, stack: self.ids.stack(stack)? });
            }
            EventKind::GoBlock => {
                let [reason, stack] = args.take()?;
                self.leave(context, context.user()?, GoStatus::Running, GoStatus::Waiting)?;
                self.emit(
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
                self.emit(ticks, What::GoDestroy);
            }
            EventKind::GoSyscallBegin => {
                let [seq, stack] = args.take()?;
                self.change(context, context.user()?, GoStatus::Running, GoStatus::Syscall)?;
                let p = &mut self.ps[context.p()?];
                context.require(seq == p.seq.wrapping_add(1), "is out of its P's sequence")?;
                (p.seq, p.status) = (seq, ProcStatus::Syscall);
                self.emit(ticks, What::GoSyscallBegin { stack: self.ids.stack(stack)? });
            }
            EventKind::GoSyscallEnd => {
                self.change(context, context.user()?, GoStatus::Syscall, GoStatus::Running)?;
                let p = &mut self.ps[context.p()?];
                context
                    .require(p.status == ProcStatus::Syscall, "on a P that is not in a syscall")?;
                p.status = ProcStatus::Running;
                self.emit(ticks, What::GoSyscallEnd);
            }
            EventKind::HeapAlloc => {
                let [bytes] = args.take()?;
                context.p()?;
                self.emit(ticks, What::HeapAlloc { bytes: Wide(bytes) });
            }
            EventKind::UserRegionBegin | EventKind::UserRegionEnd => {
                let [task, name, stack] = args.take()?;
                let (task, name, stack) =
                    (Wide(task), self.ids.string(name)?, self.ids.stack(stack)?);
                context.user()?;
                match kind {
                    EventKind::UserRegionEnd => {
                        self.emit(ticks, What::UserRegionEnd { task, name })
                    }
                    _ => self.emit(ticks, What::UserRegionBegin { task, name, stack }),
                }
            }
            EventKind::UserLog => {
                let [task, key, value, stack] = args.take()?;
                let (key, value, stack) =
                    (self.ids.string(key)?, self.ids.string(value)?, self.ids.stack(stack)?);
                context.user()?;
                self.emit(ticks, What::UserLog { task: Wide(task), key, value, stack });
            }
            EventKind::UserTaskBegin => {
                let [task, parent, name, stack] = args.take()?;
                let (name, stack) = (self.ids.string(name)?, self.ids.stack(stack)?);
                context.user()?;
                self.emit(
                    ticks,
                    What::UserTaskBegin { task: Wide(task), parent: Wide(parent), name, stack },
                );
            }
            _ if ahead => return Ok(Step::Early),
            _ => {
                // A copy, so that the frequent events keep theirs in registers.
                let mut rare = *args;
                let step = self.apply_rare(ticks, kind, &mut rare);
                *args = rare;
                return step;
            }
        }
        Ok(Step::Applied)
    }

    /// `None` if a goroutine with this id exists.
    #[inline(always)]
    fn add_g(&mut self, id: u64, status: GoStatus, life: Life) -> Option<LocalG> {
        let g = self.free_gs.pop().unwrap_or(LocalG::at(self.gs.len()));
        let state = G { id, seq: 0, status, told: None, life };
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
        self.bound.g = None;
        self.change(context, g, from, to)
    }

    #[inline(always)]
    fn destroy(&mut self, context: Context, g: LocalG, from: GoStatus) -> Result<(), OrderError> {
        let life = std::mem::replace(&mut self.gs[g].life, Life::Ended);
        if self.is_outline && (life == Life::Inherited || self.gs[g].told.is_some()) {
            self.outline_end();
        }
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
        let g =
            context.need(self.add_g(id, status, Life::Created), "for a goroutine that exists")?;
        if status == GoStatus::Syscall {
            context.thread()?;
            context.require(context.bound.g.is_none(), "on a thread that has a goroutine")?;
            self.bound.g = Some(g);
        } else {
            context.p()?;
            let creator_runs =
                context.bound.g.is_none_or(|creator| self.gs[creator].status == GoStatus::Running);
            context.require(creator_runs, "by a goroutine that is not running")?;
        }
        self.emit(ticks, What::GoCreate { status, g, id: Wide(id), start_stack, stack });
        Ok(())
    }
}
