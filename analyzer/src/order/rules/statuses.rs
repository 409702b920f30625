//! The rules for statuses, which restate a goroutine or P and restart its sequence.

use std::mem;

use gmpscope_wire::{EventKind, GoStatus, MAX_ARGS, ProcStatus};

use super::{Binding, Context, Life, OrderError, P, Rules};
use crate::order::roster::Status;
use crate::order::{What, Wide};

/// The sequence number of what is only announced. Until its status comes, no sequenced event may follow.
const ANNOUNCED: u64 = u64::MAX - 1;

impl Rules<'_> {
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

    /// Applies a status. One that is only announced leaves its thread alone until its place comes.
    pub(super) fn status(
        &mut self,
        context: Context,
        args: [u64; MAX_ARGS],
        bind: bool,
    ) -> Result<(), OrderError> {
        let mut thread = context.thread;
        let mut binding = Binding::default();
        let seq = if bind { 0 } else { ANNOUNCED };
        let was_announced;
        let what = if context.kind == EventKind::ProcStatus {
            let [id, status, ..] = args;
            let status = context.need(ProcStatus::from_code(status), "has an unknown status")?;
            let p = self.p_ids.get(id).unwrap_or_else(|| self.ps.push(P { id, seq: 0, status }));
            self.p_ids.insert(id, p);
            let known = self.ps[p].status;
            let agrees = known == status
                || (known, status) == (ProcStatus::Syscall, ProcStatus::SyscallAbandoned);
            context.require(agrees, "contradicts the P's state")?;
            was_announced = mem::replace(&mut self.ps[p].seq, seq) == ANNOUNCED;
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
            let known = self.g_ids.get(id);
            let g = known.or_else(|| self.add_g(id, status, Life::Inherited)).expect("it was free");
            context.require(self.gs[g].status == status, "contradicts the goroutine's state")?;
            was_announced = mem::replace(&mut self.gs[g].seq, seq) == ANNOUNCED;
            if self.is_outline && self.passes_over_status(g, known.is_none()) {
                return Ok(());
            }
            binding.g = matches!(status, GoStatus::Running | GoStatus::Syscall).then_some(g);
            What::GoStatus { status, g, id: Wide(id), stack }
        };
        if let Some(thread) = thread.filter(|_| bind) {
            let held = self.binding(thread);
            let is_free = held.g.is_none() || binding.g.is_none() || held.g == binding.g;
            context.require(is_free, "names a thread that has another goroutine")?;
            *held = Binding { p: binding.p.or(held.p), g: binding.g.or(held.g) };
        }
        if !was_announced {
            self.state(thread, what);
        }
        Ok(())
    }
}
