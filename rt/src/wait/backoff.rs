//! Waiting out another thread that is about to finish.

/// Ever longer pauses between tries at a contended word.
#[derive(Default)]
pub(crate) struct Backoff {
    pauses: u32,
}

impl Backoff {
    /// Pauses that spin. Long ones leave the holder the cache line for many operations in a row,
    /// which is faster for both than taking turns.
    const SPINS: u32 = 5;
    /// Then the holder has probably lost its core. Yielding does not help one of a lower priority.
    const YIELDS: u32 = 64;

    pub(crate) fn pause(&mut self) {
        #[cfg(loom)]
        loom::thread::yield_now();
        #[cfg(not(loom))]
        match self.pauses {
            ..Self::SPINS => (0..16 << self.pauses).for_each(|_| std::hint::spin_loop()),
            Self::SPINS..Self::YIELDS => std::thread::yield_now(),
            _ => std::thread::sleep(std::time::Duration::from_micros(50)),
        }
        self.pauses = self.pauses.saturating_add(1);
    }
}
