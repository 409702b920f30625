//! Time as the scheduler counts it: nanoseconds since the process first asked.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A deadline that never comes.
pub(crate) const NEVER: u64 = u64::MAX;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

#[inline]
pub(crate) fn nanos() -> u64 {
    let origin = *ORIGIN;
    span(origin.elapsed())
}

#[inline]
pub(super) fn span(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

pub(super) fn nanos_at(instant: Instant) -> u64 {
    span(instant.saturating_duration_since(*ORIGIN))
}

pub(super) fn instant_at(nanos: u64) -> Instant {
    *ORIGIN + Duration::from_nanos(nanos)
}

/// A clock that costs one load, for stamping every park. sysmon advances it while any P is busy.
pub(crate) struct CoarseClock(AtomicU32);

impl CoarseClock {
    const TICK: Duration = Duration::from_millis(10);

    pub fn new() -> Self {
        let clock = Self(0.into());
        clock.advance();
        clock
    }

    #[inline(always)]
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub fn advance(&self) -> u32 {
        let now = (nanos() / span(Self::TICK)) as u32;
        if now != self.get() {
            self.0.store(now, Relaxed);
        }
        now
    }

    pub fn between(earlier: u32, later: u32) -> Duration {
        Self::TICK * later.wrapping_sub(earlier).cast_signed().max(0).cast_unsigned()
    }
}
