//! Applies what only legacy and salvaged units and outlines say: that a goroutine or P is lost, or found again.

use gmpscope_wire::GoStatus;

use super::stitcher::{Fault, Place, Stitcher};
use super::{Analysis, Cause, Proc, ProcState, Slot, Span, State};
use crate::dense::Handle;
use crate::order::Mend;

impl Stitcher {
    pub fn mend(
        &mut self,
        analysis: &mut dyn Analysis,
        place: Place,
        mend: Mend,
    ) -> Result<(), Fault> {
        let at = place.at;
        match mend {
            Mend::ThreadsMissing | Mend::Restart => {
                self.is_lossy = true;
                self.known_since = at;
                self.abandon_activities(analysis, at);
                // A waiting goroutine that the unit never mentions most likely waits on.
                for g in (0..self.world.goroutines.len()).map(Slot::at) {
                    if self.world.goroutines[g].span.state != State::Waiting
                        || matches!(mend, Mend::Restart)
                    {
                        self.lose(analysis, place, g);
                    }
                }
                for p in (0..self.world.procs.len()).map(Proc::at) {
                    self.lose_proc(analysis, place, Some(p));
                }
            }
            Mend::GoLost { g, id } => {
                if let Some(g) = g.map_or(self.by_id.get(id.0), |g| self.locals.g(g).ok()) {
                    self.lose(analysis, place, g);
                }
            }
            Mend::ProcLost { p } => {
                self.lose_proc(analysis, place, self.locals.ps.get(p).copied().flatten())
            }
            // Whatever was known before, these are now the truth.
            Mend::ProcFound { status, p, id } => {
                _ = self.restate_proc(analysis, place, p, id.0, status)
            }
            Mend::GoFound { status, g, id, stack, start_stack } => {
                // The unit names the thread only if the goroutine is on one.
                let is_on_thread = matches!(status, GoStatus::Running | GoStatus::Syscall);
                let place = if is_on_thread { place } else { Place { at, ..Place::default() } };
                _ = self.restate(analysis, place, g, id.0, status, [stack, start_stack]);
            }
            Mend::SyscallReturn { g } => {
                let g = self.locals.g(g)?;
                let thread = self.release(g);
                self.enter(
                    analysis,
                    g,
                    Span { thread, ..Span::bare(at, State::Runnable, Cause::SyscallEndBlocked) },
                    None,
                );
            }
            Mend::OffThread { at_start, at_end } => {
                let before = std::mem::replace(&mut self.off_thread, at_end.0);
                if self.opening.is_none() && before != at_start.0 {
                    return Err("the statuses differ from what the generation before left");
                }
            }
        }
        Ok(())
    }

    fn lose(&mut self, analysis: &mut dyn Analysis, place: Place, g: Slot) {
        if !self.world.goroutines[g].span.state.is_live() {
            return;
        }
        // What ends later without a known beginning is dated back no further than this.
        self.known_since = place.at;
        if self.activities.is_busy(g) {
            self.abandon_activities_of(analysis, Place { g: Some(g), ..place }, g);
        }
        self.release(g);
        self.enter(analysis, g, Span::bare(place.at, State::Unknown, Cause::Gap), None);
        let goroutine = &mut self.world.goroutines[g];
        if !goroutine.is_indexed {
            self.by_id.remove(goroutine.id.get());
            goroutine.is_indexed = self.by_id.insert(goroutine.id.get(), g);
        }
    }

    fn lose_proc(&mut self, analysis: &mut dyn Analysis, place: Place, p: Option<Proc>) {
        let p = p.filter(|&p| self.world.procs[p].state != ProcState::Unknown);
        self.enter_proc(analysis, p, place.at, ProcState::Unknown, None, false);
    }

    /// Takes a goroutine off the thread that its span opened on, and returns that thread.
    fn release(&mut self, g: Slot) -> Option<super::Thread> {
        let thread = self.world.goroutines[g].span.thread?;
        self.world.threads[thread].goroutine.take_if(|held| *held == g);
        Some(thread)
    }
}
