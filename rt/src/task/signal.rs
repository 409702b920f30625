//! A goroutine's one contended word: parking against waking, completion against joining, and its references.

use crate::atomics::AtomicU64;
use crate::atomics::Ordering::{AcqRel, Acquire, Relaxed};

/// It waits. The waker that clears this owns its next transition. Never set with `NOTIFIED`.
const PARKED: u64 = 1;
/// It was woken while not parked, so it must be polled again.
const NOTIFIED: u64 = 1 << 1;
/// Its future is to be dropped rather than polled.
const ABORTED: u64 = 1 << 2;
/// Its future is gone and its output is stored. Never set with `PARKED`.
const DONE: u64 = 1 << 3;
/// The join handle exists, and owns the output once `DONE` is set.
const JOINABLE: u64 = 1 << 4;
/// The joiner's waker is stored, and belongs to whoever sets `DONE`. Only with `JOINABLE`.
const JOINER: u64 = 1 << 5;
/// A plain `Waker` was cloned, so code outside the runtime may hold one.
const LENT: u64 = 1 << 6;
/// References: one for the scheduler until the goroutine is dead, one for the handle, one per waker.
const REFERENCE: u64 = 1 << 8;
/// How often it has parked, wrapping.
const PARK: u64 = 1 << 40;
const REFERENCES: u64 = PARK - REFERENCE;

pub(crate) struct Signal(AtomicU64);

/// The word at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Seen(u64);

/// What a wake did.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Woke {
    /// It was parked: the caller must make it runnable.
    Parked,
    Nothing,
    /// The caller gave up the last reference, and must free the cell.
    LastReference,
}

impl Seen {
    pub fn is_parked(self) -> bool {
        self.0 & PARKED != 0
    }

    pub fn is_notified(self) -> bool {
        self.0 & NOTIFIED != 0
    }

    pub fn is_aborted(self) -> bool {
        self.0 & ABORTED != 0
    }

    pub fn is_done(self) -> bool {
        self.0 & DONE != 0
    }

    pub fn is_joinable(self) -> bool {
        self.0 & JOINABLE != 0
    }

    pub fn has_joiner(self) -> bool {
        self.0 & JOINER != 0
    }

    pub fn is_lent(self) -> bool {
        self.0 & LENT != 0
    }

    fn references(self) -> u64 {
        (self.0 & REFERENCES) / REFERENCE
    }

    /// The wakers of a live goroutine.
    pub fn wakers(self) -> u32 {
        self.references().saturating_sub(1 + u64::from(self.is_joinable())) as u32
    }

    pub fn parks(self) -> u64 {
        self.0 / PARK
    }
}

impl Signal {
    pub fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Starts a new goroutine's life, with references for the scheduler and the handle.
    #[inline]
    pub fn reset(&self) {
        self.0.store(JOINABLE | (2 * REFERENCE), Relaxed);
    }

    #[inline]
    pub fn load(&self) -> Seen {
        Seen(self.0.load(Acquire))
    }

    /// Every change is AcqRel, so what a thread did before one is seen by whoever makes the next.
    #[inline]
    fn update(&self, change: impl Fn(u64) -> Option<u64>) -> Result<Seen, Seen> {
        self.0.fetch_update(AcqRel, Acquire, change).map(Seen).map_err(Seen)
    }

    #[inline]
    pub fn retain(&self) -> Seen {
        let before = Seen(self.0.fetch_add(REFERENCE, Relaxed));
        if before.references() > u64::from(u32::MAX / 2) {
            // Only leaked wakers get here. Going on would overflow the count and free a live cell.
            std::process::abort();
        }
        before
    }

    pub fn lend(&self) {
        if !self.retain().is_lent() {
            self.0.fetch_or(LENT, Relaxed);
        }
    }

    /// Gives up `count` references, and tells whether they were the last.
    #[inline]
    pub fn release(&self, count: u64) -> bool {
        self.load().references() == count
            || Seen(self.0.fetch_sub(count * REFERENCE, AcqRel)).references() == count
    }

    /// Wakes the goroutine, and gives up a reference if `release` is set, unless it was parked.
    #[inline]
    pub fn wake(&self, release: bool) -> Woke {
        let released = if release { REFERENCE } else { 0 };
        let change = |word| {
            Some(if word & PARKED != 0 { word - PARKED } else { (word | NOTIFIED) - released })
        };
        let (Ok(before) | Err(before)) = self.update(change);
        match before {
            _ if before.is_parked() => Woke::Parked,
            _ if release && before.references() == 1 => Woke::LastReference,
            _ => Woke::Nothing,
        }
    }

    /// Before a poll: the poll will answer every wake so far. A wake that this misses stays noted.
    #[inline]
    pub fn begin_poll(&self) -> Seen {
        let seen = self.load();
        if seen.is_notified() { Seen(self.0.fetch_and(!NOTIFIED, AcqRel)) } else { seen }
    }

    /// After a poll: parks the goroutine unless it was woken meanwhile. If it parks and `release` is
    /// set, it gives up a reference that is not the scheduler's own.
    #[inline]
    pub fn park(&self, release: bool) -> bool {
        let released = if release { REFERENCE } else { 0 };
        self.update(|word| {
            (word & NOTIFIED == 0).then(|| (word.wrapping_add(PARK) | PARKED) - released)
        })
        .is_ok()
    }

    /// The caller wakes the goroutine next.
    pub fn abort(&self) {
        self.0.fetch_or(ABORTED, AcqRel);
    }

    /// Publishes the output. The result tells who must see to it and to the joiner's waker.
    #[inline]
    pub fn complete(&self) -> Seen {
        let seen = self.load();
        // With the handle gone nobody asks, and it cannot come back.
        if seen.is_joinable() { Seen(self.0.fetch_or(DONE, AcqRel)) } else { seen }
    }

    /// Hands the stored waker to the goroutine. False if that is done already.
    pub fn offer_joiner(&self) -> bool {
        self.update(|word| (word & DONE == 0).then_some(word | JOINER)).is_ok()
    }

    /// Takes the stored waker back. False if the goroutine is done, and so has taken it.
    pub fn withdraw_joiner(&self) -> bool {
        self.update(|word| (word & DONE == 0).then_some(word & !JOINER)).is_ok()
    }

    /// Gives up the handle and its reference. False if the goroutine is done: the output is still the handle's.
    #[inline]
    pub fn detach(&self) -> bool {
        self.update(|word| (word & DONE == 0).then(|| (word & !JOINABLE) - REFERENCE)).is_ok()
    }
}
