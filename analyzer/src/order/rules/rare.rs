//! The rules for the rarer events: Ps changing hands, coroutines, callbacks from C and the collector.

use gmpscope_wire::{EventKind, GoStatus, MAX_ARGS, ProcStatus};

use super::{Context, OrderError, P, Rules, Step};
use crate::decode::Args;
use crate::order::{LocalP, What, Wide};

impl Rules<'_> {
    #[inline(never)]
    pub(super) fn apply_rare(
        &mut self,
        ticks: u64,
        kind: EventKind,
        args: &mut Args,
    ) -> Result<Step, OrderError> {
        let (context, args) = (self.context(kind), args.take_all(kind)?);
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
        self.emit(ticks, what);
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

    fn destroy_in_syscall(&mut self, context: Context) -> Result<What, OrderError> {
        self.destroy(context, context.g()?, GoStatus::Syscall)?;
        if let Some(p) = self.bound.p.take() {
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
        self.bound.g = Some(g);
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
        context.thread()?;
        self.bound.p = Some(p);
        self.ps[p] = P { id, seq, status: ProcStatus::Running };
        Ok(Some(What::ProcStart { p }))
    }

    fn stop_proc(&mut self, context: Context) -> Result<What, OrderError> {
        let status = &mut self.ps[context.p()?].status;
        context.require(
            matches!(status, ProcStatus::Running | ProcStatus::Syscall),
            "for a P that is not running",
        )?;
        *status = ProcStatus::Idle;
        self.bound.p = None;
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
            let held = self.thread_ids.get(victim).and_then(|victim| self.binding(victim).p.take());
            context.require(held == Some(p), "from a thread that does not have the P")?;
        }
        self.ps[p] = P { id, seq, status: ProcStatus::Idle };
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
