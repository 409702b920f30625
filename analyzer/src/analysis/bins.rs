//! A figure over time in bounded memory, for a trace whose length is not known in advance.

use crate::Nanos;

/// The most bins. A finished series has more than half as many.
const BINS: usize = 256;

/// What a bin holds.
pub trait Bin: Default + Copy {
    /// This bin and the next, as one.
    fn join(self, next: Self) -> Self;
}

impl Bin for u64 {
    fn join(self, next: Self) -> Self {
        self + next
    }
}

/// Bins of equal width from time zero, which doubles whenever they run out.
#[derive(Clone)]
pub struct Bins<T> {
    /// The width is 2 to this power, in nanoseconds.
    shift: u32,
    bins: Box<[T; BINS]>,
}

impl<T: Bin> Default for Bins<T> {
    fn default() -> Self {
        Self { shift: 0, bins: Box::new([T::default(); BINS]) }
    }
}

impl<T: Bin> Bins<T> {
    /// The bin that holds `time`.
    #[inline(always)]
    pub fn at(&mut self, time: Nanos) -> &mut T {
        if time.0 >> self.shift >= BINS as u64 {
            self.widen(time);
        }
        &mut self.bins[(time.0 >> self.shift) as usize % BINS]
    }

    /// Whether two times are in one bin.
    #[inline(always)]
    pub fn is_together(&self, a: Nanos, b: Nanos) -> bool {
        (a.0 ^ b.0) >> self.shift == 0
    }

    #[cold]
    fn widen(&mut self, time: Nanos) {
        while time.0 >> self.shift >= BINS as u64 {
            for index in 0..BINS / 2 {
                self.bins[index] = self.bins[2 * index].join(self.bins[2 * index + 1]);
            }
            self.bins[BINS / 2..].fill(T::default());
            self.shift += 1;
        }
    }

    /// The start, end and content of each bin up to `end`. Series with the same end have the same bins.
    pub fn finish(mut self, end: Nanos) -> impl Iterator<Item = (Nanos, Nanos, T)> {
        self.widen(end);
        let width = 1 << self.shift;
        // What happened at the very end belongs to the last bin that has any width.
        let last = (end.0.saturating_sub(1) >> self.shift) as usize;
        if let Some(&beyond) = self.bins.get(last + 1) {
            self.bins[last] = self.bins[last].join(beyond);
        }
        let starts = (0..=last as u64).map(move |index| Nanos(index * width));
        let bins = starts
            .zip(*self.bins)
            .map(move |(start, bin)| (start, end.min(start + Nanos(width)), bin));
        bins.filter(|(start, end, _)| start < end)
    }
}
