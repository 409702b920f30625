//! What is sent in [`Order::Outline`](crate::order::Order::Outline): only what the stitcher has to check.
//!
//! A goroutine's changes of state are held to the rules here, and go no further. The stitcher learns its
//! state when it begins or ends a range, and when the generation ends.

use gmpscope_wire::GoStatus;

use super::{Binding, G, Rules};
use crate::Nanos;
use crate::dense::Handle;
use crate::order::{Event, LocalG, LocalThread, Mend, What, Wide};

#[derive(Default)]
pub(super) struct Outline {
    /// How many fewer events were sent than the generation has. Restating a goroutine counts against it.
    passed_over: i64,
    /// The time of the latest event.
    end: Nanos,
    /// The goroutine that was last restated, and its thread.
    restated: Option<(LocalG, LocalThread)>,
}

impl Rules<'_> {
    /// Whether an event that has been applied is left out of the outline.
    #[inline(always)]
    pub(super) fn passes_over(&mut self, what: &What) -> bool {
        self.outline.end = self.outline.end.max(self.latest);
        match what {
            What::GoCreate { .. }
            | What::GoStart { .. }
            | What::GoStop { .. }
            | What::GoBlock { .. }
            | What::GoUnblock { .. }
            | What::GoSwitch { .. }
            | What::GoDestroy
            | What::GoSyscallBegin { .. }
            | What::GoSyscallEnd
            | What::GoSyscallEndBlocked
            | What::HeapAlloc { .. }
            | What::UserLog { .. }
            | What::Sample { .. } => {
                self.outline.passed_over += 1;
                return true;
            }
            What::UserTaskBegin { .. } | What::UserTaskEnd { .. } => {}
            What::GCSweepBegin { .. } | What::GCSweepEnd => {}
            _ => self.restate_own(),
        }
        false
    }

    /// Tells of the end of the thread's goroutine, which is yet to be applied.
    #[inline(never)]
    pub(super) fn outline_end(&mut self) {
        self.restate_own();
        self.add(self.thread, What::GoDestroy);
    }

    /// Ends the generation, of which so many extension records were not wanted.
    pub fn finish(&mut self, records: u64) {
        if self.is_outline {
            self.restate_all();
        }
        let Outline { passed_over, end, .. } = self.outline;
        let events = Wide(records.wrapping_add_signed(passed_over));
        if self.is_outline || records > 0 {
            self.add(None, What::PassedOver { events, end: Wide(end.0) });
        }
    }

    /// Says how the generation leaves every goroutine and P, for the statuses of the next to be held against.
    fn restate_all(&mut self) {
        self.turn_to(None);
        for thread in (0..self.threads.len()).map(LocalThread::at) {
            let Binding { p, g } = self.threads[thread];
            g.into_iter().for_each(|g| self.restate(g, Some(thread)));
            if let Some(p) = p {
                let (status, id) = (self.ps[p].status, Wide(self.ps[p].id));
                self.add(Some(thread), What::Mend(Mend::ProcFound { status, p, id }));
            }
        }
        for g in (0..self.gs.len()).map(LocalG::at) {
            let G { id, status, told, .. } = self.gs[g];
            let is_off_thread = matches!(status, GoStatus::Runnable | GoStatus::Waiting);
            if is_off_thread && told != Some(status) && self.g_ids.get(id) == Some(g) {
                self.restate(g, None);
            }
        }
    }

    #[inline(never)]
    fn restate_own(&mut self) {
        let Some(own @ (g, thread)) = self.bound.g.zip(self.thread) else { return };
        let G { status, told, .. } = self.gs[g];
        if self.outline.restated.replace(own) != Some(own) || told != Some(status) {
            self.restate(g, Some(thread));
        }
    }

    #[inline]
    fn restate(&mut self, g: LocalG, thread: Option<LocalThread>) {
        let G { id, status, ref mut told, .. } = self.gs[g];
        *told = Some(status);
        let found = Mend::GoFound { status, g, id: Wide(id), stack: None, start_stack: None };
        self.add(thread, What::Mend(found));
    }

    /// Sends an event that the generation does not have, and that takes no time.
    #[inline(always)]
    fn add(&mut self, thread: Option<LocalThread>, what: What) {
        self.outline.passed_over -= 1;
        self.out.push(Event { at: Nanos::ZERO, thread, what });
    }
}
