//! Moves Ps from state to state, losing and finding those that are not where they should be.

use gmpscope_wire::ProcStatus;

use super::state::{Doubt, Mender, P, is_next};
use super::{On, Seq};
use crate::limits::PROCS;
use crate::order::{LocalP, LocalThread, Mend, What, Wide};

impl Mender<'_> {
    /// A P's handle. One that is new is lost until it is given a status.
    fn proc(&mut self, id: u64) -> LocalP {
        self.p_ids.get(id).unwrap_or_else(|| {
            let p = self.ps.push(P { id, seq: 0, status: None, thread: None, vouched: self.mark });
            self.p_ids.insert(id, p);
            p
        })
    }

    /// Gives up on a P's state, from the last event that vouches for it.
    #[cold]
    pub(super) fn lose_p(&mut self, p: LocalP) {
        let P { id, thread, vouched, .. } = self.ps[p];
        let Some(status) = self.ps[p].status.take() else { return };
        // A thread in a syscall can lose its P without a word.
        let holder = thread
            .filter(|_| status == ProcStatus::Running)
            .map(|thread| self.threads[thread].last);
        self.place(p, None, None);
        self.doubt(holder.filter(|last| last.nth > 0).unwrap_or(vouched), Doubt::Proc(id));
        self.mend(None, Mend::ProcLost { p });
    }

    fn place(&mut self, p: LocalP, status: Option<ProcStatus>, thread: Option<LocalThread>) {
        if let Some(from) = self.ps[p].thread {
            self.threads[from].p = None;
        }
        if let Some(to) = thread {
            self.threads[to].p.into_iter().for_each(|other| self.lose_p(other));
            self.threads[to].p = Some(p);
        }
        self.ps[p] = P { status, thread, vouched: self.mark, ..self.ps[p] };
    }

    /// Takes a P through a sequenced event, which shows the state that it was in.
    fn expect(&mut self, id: u64, seq: Seq, status: ProcStatus) -> LocalP {
        let p = self.proc(id);
        if self.ps[p].status != Some(status) || !is_next(seq, self.ps[p].seq) {
            self.found.contradictions += u64::from(self.ps[p].status.is_some());
            self.lose_p(p);
            self.mend(None, Mend::ProcFound { status, p, id: Wide(id) });
        }
        self.ps[p].seq = seq.unwrap_or(0);
        p
    }

    pub(super) fn restate_proc(
        &mut self,
        thread: Option<LocalThread>,
        id: u64,
        status: ProcStatus,
    ) {
        let thread = thread.filter(|_| matches!(status, ProcStatus::Running | ProcStatus::Syscall));
        let status =
            if status == ProcStatus::SyscallAbandoned { ProcStatus::Syscall } else { status };
        let p = self.proc(id);
        if (self.ps[p].status, self.ps[p].thread) != (Some(status), thread) {
            self.lose_p(p);
        }
        self.place(p, Some(status), thread);
        self.ps[p].seq = 0;
        self.mend(thread, Mend::ProcFound { status, p, id: Wide(id) });
    }

    pub(super) fn meet_procs(&mut self, procs: u32) {
        // They are met in order, so all those below the number met are known, unless the trace is damaged.
        if u64::from(procs).min(PROCS) > self.ps.len() as u64 {
            for id in 0..u64::from(procs).min(PROCS) {
                if self.p_ids.get(id).is_none() {
                    self.restate_proc(None, id, ProcStatus::Idle);
                }
            }
        }
    }

    pub(super) fn start_proc(&mut self, thread: LocalThread, id: u64, seq: Seq) {
        // In a legacy trace, a thread may take a P before the loss of its last is written.
        if let Some(held) = self.threads[thread].p.map(|held| &self.ps[held])
            && held.status == Some(ProcStatus::Syscall)
            && seq.is_none()
        {
            self.steal_proc(None, held.id, None);
        }
        let p = self.expect(id, seq, ProcStatus::Idle);
        self.place(p, Some(ProcStatus::Running), Some(thread));
        self.emit(Some(thread), What::ProcStart { p });
    }

    pub(super) fn stop_proc(&mut self, on: On, thread: Option<LocalThread>) -> Option<()> {
        let p = match on {
            On::Proc(id) => self.p_ids.get(id)?,
            _ => self.threads[thread?].p?,
        };
        let what = match (self.ps[p].status?, on) {
            (ProcStatus::Idle, _) => return Some(()),
            (ProcStatus::Syscall, On::Proc(_)) => What::ProcSteal { p },
            _ => What::ProcStop,
        };
        self.place(p, Some(ProcStatus::Idle), None);
        self.emit(thread, what);
        Some(())
    }

    pub(super) fn steal_proc(&mut self, thread: Option<LocalThread>, id: u64, seq: Seq) {
        let p = self.expect(id, seq, ProcStatus::Syscall);
        self.place(p, Some(ProcStatus::Idle), None);
        self.emit(thread, What::ProcSteal { p });
    }
}
