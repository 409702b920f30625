//! What is sent in [`Order::Outline`](crate::order::Order::Outline): only what the stitcher has to check.
//!
//! A goroutine's changes of state are held to the rules here, and go no further. The stitcher learns its
//! state when it begins or ends a range, and if it is on a thread when the generation ends. All the
//! others, who may be millions, are held against the next generation as one sum of hashes.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use gmpscope_wire::GoStatus;

use super::{Binding, G, Life, Rules};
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
    /// The sum over the goroutines that were off their threads when the generation began.
    off_thread: u64,
}

/// What a goroutine adds to a sum; `None` if it is on a thread. No file can know the seed.
#[inline]
fn term(id: u64, status: GoStatus) -> Option<u64> {
    static SEED: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    matches!(status, GoStatus::Runnable | GoStatus::Waiting)
        .then(|| SEED.hash_one((id, status == GoStatus::Waiting)))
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
            &What::GCMarkAssistActive { g } if self.gs[g].told.is_none() => self.restate(g, None),
            _ => self.restate_own(),
        }
        false
    }

    /// Whether the status of `g` is left out. If it `is_first`, the generation has not met `g` before.
    #[inline]
    pub(super) fn passes_over_status(&mut self, g: LocalG, is_first: bool) -> bool {
        let G { id, status, ref mut told, .. } = self.gs[g];
        let Some(term) = term(id, status) else {
            *told = Some(status);
            return false;
        };
        if is_first {
            self.outline.off_thread = self.outline.off_thread.wrapping_add(term);
        }
        self.outline.passed_over += 1;
        true
    }

    /// Tells of the end of the thread's goroutine, which is yet to be applied.
    #[inline(never)]
    pub(super) fn outline_end(&mut self) {
        self.restate_own();
        self.add(self.thread, What::GoDestroy);
    }

    /// Sends what was passed over, with so many extension records.
    pub(super) fn close_outline(&mut self, records: u64) {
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
        let mut at_end = 0_u64;
        for g in (0..self.gs.len()).map(LocalG::at) {
            let G { id, status, told, life, .. } = self.gs[g];
            let Some(term) = term(id, status).filter(|_| life != Life::Ended) else { continue };
            at_end = at_end.wrapping_add(term);
            if told.is_some_and(|told| told != status) {
                self.restate(g, None);
            }
        }
        let (at_start, at_end) = (Wide(self.outline.off_thread), Wide(at_end));
        self.add(None, What::Mend(Mend::OffThread { at_start, at_end }));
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
