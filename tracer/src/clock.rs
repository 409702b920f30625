//! The trace clock, in nanoseconds: the time-stamp counter where it is steady, the monotonic clock elsewhere.
//!
//! Go's reader rounds each time delta down to a nanosecond, so finer or odd ticks would drift.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A time on the trace clock.
pub type Ticks = u64;

/// Ticks per second.
pub(crate) const FREQUENCY: u64 = 1_000_000_000;

enum Clock {
    /// `scale` is nanoseconds per count, times 2³².
    Counter {
        origin: u64,
        scale: u64,
    },
    Monotonic {
        origin: Instant,
    },
}

static CLOCK: LazyLock<Clock> = LazyLock::new(|| {
    // Both ends are read to within some 20 ns, so this is good to about ten parts in a million.
    const BASELINE: Duration = Duration::from_millis(2);
    if !counter::is_steady() {
        return Clock::Monotonic { origin: Instant::now() };
    }
    let (origin, began) = read_both();
    std::thread::sleep(BASELINE);
    let (count, ended) = read_both();
    Clock::Counter {
        origin,
        scale: (((ended - began).as_nanos() << 32) / u128::from(count - origin)) as u64,
    }
});

/// The time now. The first call takes 2 ms; later ones are safe in a signal handler.
#[inline]
pub fn now() -> Ticks {
    match *CLOCK {
        Clock::Counter { origin, scale } => {
            ((u128::from(counter::read().wrapping_sub(origin)) * u128::from(scale)) >> 32) as Ticks
        }
        Clock::Monotonic { origin } => origin.elapsed().as_nanos() as Ticks + 1,
    }
}

/// Both clocks at one moment: the tightest of a few tries, since any one may be interrupted.
fn read_both() -> (u64, Instant) {
    let tries = [(); 8].map(|()| (counter::read(), Instant::now(), counter::read()));
    let (before, instant, after) = tries
        .into_iter()
        .min_by_key(|(before, _, after)| after.wrapping_sub(*before))
        .expect("eight tries");
    (before.midpoint(after), instant)
}

#[cfg(target_arch = "x86_64")]
mod counter {
    use std::arch::x86_64::{__cpuid, _rdtsc};

    pub fn is_steady() -> bool {
        const POWER_LEAF: u32 = 0x8000_0007;
        const INVARIANT_TSC: u32 = 1 << 8;
        __cpuid(0x8000_0000).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx & INVARIANT_TSC != 0
    }

    #[inline]
    pub fn read() -> u64 {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        unsafe { _rdtsc() }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod counter {
    pub fn is_steady() -> bool {
        false
    }

    pub fn read() -> u64 {
        unreachable!("there is no steady counter to read")
    }
}
