//! Whether a call on one direction of a socket might succeed, told without a lock.
//!
//! The poller is edge-triggered, so an event must never be forgotten. Each one starts a new round, and
//! a call that would block marks only the round in which it began. A stale look therefore costs one
//! needless call at worst. Whoever is about to wait looks again, under the lock that starts rounds.

use crate::atomics::Ordering::{Acquire, Relaxed, Release};
use crate::atomics::{AtomicBool, AtomicU64};

pub(crate) struct Rounds {
    current: AtomicU64,
    /// The latest round in which a call would block. None at first, so a new socket is tried at once.
    dry: AtomicU64,
    /// The peer hung up or the socket failed: no further event will come.
    is_closed: AtomicBool,
}

impl Default for Rounds {
    fn default() -> Self {
        let (current, dry) = (AtomicU64::new(1), AtomicU64::new(0));
        Self { current, dry, is_closed: AtomicBool::new(false) }
    }
}

impl Rounds {
    /// Starts a round in which calls are worth trying. The caller holds the lock.
    #[inline]
    pub fn start(&self, closes: bool) {
        if closes {
            self.is_closed.store(true, Relaxed);
        }
        self.current.store(self.current.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn current(&self) -> u64 {
        self.current.load(Acquire)
    }

    /// The present round, unless a call would block in it.
    #[inline]
    pub fn worth_trying(&self) -> Option<u64> {
        Some(self.current()).filter(|&round| self.dry.load(Relaxed) < round)
    }

    /// A call that began in `round` would have blocked.
    #[inline]
    pub fn blocked(&self, round: u64) {
        self.dry.fetch_max(round, Relaxed);
    }

    /// A call that began in `round` took all the bytes that there were.
    #[inline]
    pub fn drained(&self, round: u64) {
        // A hang-up that came with the last bytes is still to be read.
        if !self.is_closed.load(Relaxed) {
            self.blocked(round);
        }
    }
}
