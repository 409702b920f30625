//! Finds silences: stretches in which goroutines were under way, yet the process did nothing at all.

use crate::Nanos;
use crate::timeline::{State, World};

/// Go preempts a goroutine within 20 ms, which is an event; twice that without one is no chance.
const SHORTEST: Nanos = Nanos::millis(40);

/// The silences of a trace.
#[derive(Clone, Debug, Default)]
pub struct Silences {
    pub count: u64,
    pub total: Nanos,
    /// The longest one's length and start, and how many goroutines were running or runnable in it.
    pub longest: (Nanos, Nanos, u32),
    /// When the quiet since the last sign of life becomes long; zero if there has been none.
    due: Nanos,
}

impl Silences {
    /// Takes a sign of life, and returns when the last one was if that is long ago.
    #[inline(always)]
    pub(super) fn hear(&mut self, at: Nanos) -> Option<Nanos> {
        let due = self.due;
        self.due = due.max(Nanos(at.0.wrapping_add(SHORTEST.0)));
        if at < due {
            return None;
        }
        std::hint::cold_path();
        due.0.checked_sub(SHORTEST.0).map(Nanos)
    }

    pub(super) fn forget(&mut self) {
        self.due = Nanos::ZERO;
    }

    /// Counts the quiet since `start` as a silence, if some goroutine should have broken it.
    /// `was_active` is whether the one that did break it was running or runnable.
    #[cold]
    pub(super) fn judge(
        &mut self,
        start: Nanos,
        end: Nanos,
        was_active: bool,
        world: &World,
    ) -> bool {
        // The collector's workers may run for long without an event.
        let was_running = |g| {
            let goroutine = world.goroutine(g);
            !goroutine.is_system
                && goroutine.span.state == State::Running
                && goroutine.span.start < end
        };
        let running =
            world.procs().filter_map(|(p, _)| world.running_on(p)).filter(|&g| was_running(g));
        let active = running.count() as u32 + u32::from(was_active);
        if active > 0 {
            self.count += 1;
            self.total += end - start;
            self.longest = self.longest.max((end - start, start, active));
        }
        active > 0
    }
}
