//! Moves goroutines from state to state, losing and finding those that are not where they should be.

use gmpscope_wire::{GoStatus, ProcStatus};

use super::state::{Doubt, G, Mender, is_next};
use super::{On, Seq};
use crate::decode::LocalStack;
use crate::dense::Handle;
use crate::order::{LocalG, LocalThread, Mend, What, Wide};

impl Mender<'_> {
    /// A handle for a goroutine that is not known yet. It is lost until it is given a status.
    #[inline]
    fn add_g(&mut self, id: u64) -> LocalG {
        let g = self.free_gs.pop().unwrap_or(LocalG::at(self.gs.len()));
        let state = G { id, seq: 0, status: None, thread: None, vouched: self.mark };
        match self.gs.get_mut(g) {
            Some(free) => *free = state,
            None => _ = self.gs.push(state),
        }
        self.g_ids.insert(id, g);
        g
    }

    /// Gives up on a goroutine's state, from the last event that vouches for it.
    #[cold]
    pub(super) fn lose_g(&mut self, g: LocalG) {
        let G { id, thread, mut vouched, .. } = self.gs[g];
        if self.gs[g].status.take().is_none() {
            return;
        }
        if let Some(thread) = thread.map(|thread| &mut self.threads[thread])
            && thread.g.take_if(|held| *held == g).is_some()
            && thread.last.nth > 0
            && (thread.last.lane != vouched.lane || thread.last.nth > vouched.nth)
        {
            vouched = thread.last;
        }
        self.doubt(vouched, Doubt::Goroutine(id));
        self.mend(None, Mend::GoLost { g: Some(g), id: Wide(id) });
    }

    #[inline(always)]
    fn set(&mut self, g: LocalG, status: GoStatus) {
        let state = &mut self.gs[g];
        (state.status, state.vouched) = (Some(status), self.mark);
    }

    #[inline(always)]
    fn bind(&mut self, thread: LocalThread, g: LocalG) {
        // A legacy trace may show a thread's next goroutine before its last one's syscall returns.
        if let Some(held) = self.threads[thread]
            .g
            .filter(|&held| held != g && self.gs[held].status != Some(GoStatus::Syscall))
        {
            self.found.contradictions += 1;
            self.lose_g(held);
        }
        (self.threads[thread].g, self.gs[g].thread) = (Some(g), Some(thread));
    }

    /// Moves a goroutine on by a sequenced event, which shows the state that it was in.
    #[inline(always)]
    pub(super) fn advance(&mut self, id: u64, seq: Seq, from: GoStatus, to: GoStatus) -> LocalG {
        let g = self.g_ids.touch(id);
        let is_there =
            |&g: &LocalG| self.gs[g].status == Some(from) && is_next(seq, self.gs[g].seq);
        let g = g.filter(is_there).unwrap_or_else(|| self.find(id, from));
        self.gs[g].seq = seq.unwrap_or(self.gs[g].seq.wrapping_add(1));
        self.set(g, to);
        g
    }

    #[cold]
    fn find(&mut self, id: u64, status: GoStatus) -> LocalG {
        let g = self.g_ids.get(id).unwrap_or_else(|| {
            self.note_stranger(id);
            self.add_g(id)
        });
        self.found.contradictions += 1;
        self.lose_g(g);
        self.mend(None, Mend::GoFound { status, g, id: Wide(id), stack: None, start_stack: None });
        g
    }

    pub(super) fn restate(
        &mut self,
        thread: Option<LocalThread>,
        id: u64,
        status: GoStatus,
        seq: u32,
        [stack, start_stack]: [Option<LocalStack>; 2],
    ) {
        let g = self.g_ids.get(id).unwrap_or_else(|| self.add_g(id));
        let thread = thread.filter(|_| matches!(status, GoStatus::Running | GoStatus::Syscall));
        if self.gs[g].status != Some(status) || (thread.is_some() && thread != self.gs[g].thread) {
            self.lose_g(g);
        }
        thread.into_iter().for_each(|thread| self.bind(thread, g));
        self.gs[g].seq = seq.into();
        self.set(g, status);
        self.mend(thread, Mend::GoFound { status, g, id: Wide(id), stack, start_stack });
    }

    #[inline]
    pub(super) fn create(
        &mut self,
        thread: Option<LocalThread>,
        id: u64,
        status: GoStatus,
        seq: u32,
    ) -> LocalG {
        // A callback from C reuses its id, and the end of the last one may be missing.
        if let Some(earlier) = self.g_ids.remove(id) {
            self.found.contradictions += 1;
            self.lose_g(earlier);
        }
        let g = self.add_g(id);
        self.gs[g].seq = seq.into();
        self.set(g, status);
        thread
            .into_iter()
            .filter(|_| status == GoStatus::Syscall)
            .for_each(|thread| self.bind(thread, g));
        g
    }

    #[inline(always)]
    pub(super) fn start(&mut self, thread: LocalThread, id: u64, seq: Seq) {
        let g = self.advance(id, seq, GoStatus::Runnable, GoStatus::Running);
        self.bind(thread, g);
        self.emit(Some(thread), What::GoStart { g });
    }

    /// The thread's goroutine, if it is in this state.
    #[inline(always)]
    pub(super) fn own_g(&self, thread: LocalThread, status: GoStatus) -> Option<LocalG> {
        self.threads[thread].g.filter(|&g| self.gs[g].status == Some(status))
    }

    #[inline(always)]
    pub(super) fn leave(
        &mut self,
        thread: LocalThread,
        from: GoStatus,
        to: GoStatus,
        what: What,
    ) -> Option<()> {
        let g = self.own_g(thread, from)?;
        self.threads[thread].g = None;
        self.set(g, to);
        self.emit(Some(thread), what);
        Some(())
    }

    #[inline]
    pub(super) fn destroy(&mut self, thread: LocalThread, what: What) -> Option<()> {
        let g = self.threads[thread].g.take()?;
        if self.gs[g].status.take() == Some(GoStatus::Syscall) {
            // Its P is abandoned, and shown again when it is taken.
            self.threads[thread].p.into_iter().for_each(|p| self.lose_p(p));
        }
        self.g_ids.remove(self.gs[g].id);
        self.free_gs.push(g);
        self.emit(Some(thread), what);
        Some(())
    }

    pub(super) fn switch(
        &mut self,
        thread: LocalThread,
        id: u64,
        seq: Seq,
        destroy: bool,
    ) -> Option<()> {
        self.own_g(thread, GoStatus::Running).filter(|&from| self.gs[from].id != id)?;
        let g = self.advance(id, seq, GoStatus::Waiting, GoStatus::Running);
        let what = What::GoSwitch { destroy, g };
        if destroy {
            self.destroy(thread, what)
        } else {
            self.leave(thread, GoStatus::Running, GoStatus::Waiting, what)
        }?;
        self.bind(thread, g);
        Some(())
    }

    /// Takes the thread's goroutine and P into a syscall, or back out of one.
    #[inline]
    pub(super) fn in_syscall(
        &mut self,
        thread: LocalThread,
        enters: bool,
        p_seq: Seq,
    ) -> Option<()> {
        let (from, to, proc) = match enters {
            true => (GoStatus::Running, GoStatus::Syscall, ProcStatus::Syscall),
            false => (GoStatus::Syscall, GoStatus::Running, ProcStatus::Running),
        };
        self.set(self.own_g(thread, from)?, to);
        if let Some(p) = self.threads[thread].p.map(|p| &mut self.ps[p]) {
            (p.status, p.seq, p.vouched) = (Some(proc), p_seq.unwrap_or(p.seq), self.mark);
        }
        Some(())
    }

    pub(super) fn has_returned(&self, id: u64, seq: Seq) -> bool {
        let g = self.g_ids.get(id).map(|g| &self.gs[g]);
        g.is_some_and(|g| g.status == Some(GoStatus::Runnable) && seq == Some(g.seq))
    }

    /// If the call's start is not known by now, it is left to the later event that repeats this one.
    pub(super) fn returned(&mut self, id: u64, seq: u64) {
        let g = self.g_ids.get(id).map(|g| &self.gs[g]);
        if g.is_some_and(|g| g.status == Some(GoStatus::Syscall) && is_next(Some(seq), g.seq)) {
            self.return_from_syscall(id, Some(seq));
        }
    }

    fn return_from_syscall(&mut self, id: u64, seq: Seq) {
        let g = self.advance(id, seq, GoStatus::Syscall, GoStatus::Runnable);
        if let Some(thread) = self.gs[g].thread {
            self.threads[thread].g.take_if(|held| *held == g);
        }
        self.emit(None, What::Mend(Mend::SyscallReturn { g }));
    }

    pub(super) fn exit_syscall(&mut self, on: On, id: u64, seq: Seq) {
        if !self.has_returned(id, seq) {
            self.return_from_syscall(id, seq);
        }
        // A thread that takes its old P back from a syscall, its own or another's, writes no ProcStart.
        if let On::Proc(p_id) = on
            && let Some(p) = self.p_ids.get(p_id)
            && self.ps[p].status != Some(ProcStatus::Running)
            && let Some(thread) =
                self.g_ids.get(id).and_then(|g| self.gs[g].thread).or(self.ps[p].thread)
        {
            if self.ps[p].status == Some(ProcStatus::Syscall) {
                self.steal_proc(None, p_id, None);
            }
            self.start_proc(thread, p_id, None);
        }
    }
}
