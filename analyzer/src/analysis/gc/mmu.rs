//! Minimum mutator utilisation: the least share of the Ps that the program had in any window of a given
//! length. It is told what share the collector holds, and does not know why.
//!
//! That share is a step function, so the worst window begins or ends at a step. Each step is tried as
//! both, as soon as the other end is known; steps older than the longest window are dropped.

use std::collections::VecDeque;

use crate::Nanos;
use crate::analysis::top::Top;

/// How many bad windows are kept for each length.
const WORST: usize = 5;

#[derive(Clone, Copy)]
struct Step {
    at: Nanos,
    /// The collector's share from `at` on.
    share: f64,
    /// The collector's share, integrated up to `at`.
    lost: f64,
}

impl Step {
    fn lost_by(&self, time: Nanos) -> f64 {
        self.lost + self.share * (time - self.at).0 as f64
    }
}

/// A stretch of time, and what was left of it for the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// When it starts.
    pub start: Nanos,
    /// From 0 to 1.
    pub utilisation: f64,
}

/// The search for one length of window.
struct Search {
    length: Nanos,
    /// The number of the first step that has not been tried as a beginning.
    next: usize,
    /// The worst of the latest run of overlapping windows.
    current: Option<Window>,
    worst: Top<Window>,
}

impl Search {
    #[inline]
    fn consider(&mut self, start: Nanos, lost: f64) {
        // The same window is reached by different sums, whose last digits must not decide.
        const NOISE: f64 = 1e-7;
        let window =
            Window { start, utilisation: (1.0 - lost / self.length.0 as f64).clamp(0.0, 1.0) };
        match self.current {
            Some(current) if start < current.start + self.length => {
                if window.utilisation < current.utilisation - NOISE {
                    self.current = Some(window);
                }
            }
            _ => {
                self.close_run();
                self.current = Some(window);
            }
        }
    }

    fn close_run(&mut self) {
        if let Some(window) = self.current.take() {
            self.worst.offer(((1.0 - window.utilisation) * 1e6).round() as u64, || window);
        }
    }
}

/// Finds the worst windows of several lengths in one pass.
pub struct Mmu {
    steps: VecDeque<Step>,
    /// How many steps have left the front of `steps`.
    dropped: usize,
    last: Step,
    searches: Vec<Search>,
}

impl Mmu {
    /// Begins at time zero, with the collector at rest.
    pub fn new(lengths: &[Nanos]) -> Self {
        let last = Step { at: Nanos::ZERO, share: 0.0, lost: 0.0 };
        let search =
            |&length: &Nanos| Search { length, next: 0, current: None, worst: Top::new(WORST) };
        let searches = lengths.iter().filter(|length| length.0 > 0).map(search).collect();
        Self { steps: VecDeque::from([last]), dropped: 0, last, searches }
    }

    /// From `at` on, the collector holds this share of the Ps.
    #[inline]
    pub fn set(&mut self, at: Nanos, share: f64) {
        if share != self.last.share {
            self.step(at, share);
        }
    }

    fn step(&mut self, at: Nanos, share: f64) {
        let at = at.max(self.last.at);
        let step = Step { at, share, lost: self.last.lost_by(at) };
        let mut needed = self.dropped + self.steps.len() - 1;
        for search in &mut self.searches {
            while let Some(begin) = self.steps.get(search.next - self.dropped)
                && at - begin.at >= search.length
            {
                search.consider(begin.at, self.last.lost_by(begin.at + search.length) - begin.lost);
                search.next += 1;
            }
            if search.next > 0 {
                let start = at - search.length;
                search.consider(
                    start,
                    step.lost - self.steps[search.next - 1 - self.dropped].lost_by(start),
                );
            }
            needed = needed.min(search.next.saturating_sub(1));
        }
        self.steps.drain(..needed - self.dropped);
        self.dropped = needed;
        self.steps.push_back(step);
        self.last = step;
    }

    /// The utilisation from the start up to `end`.
    pub fn mean(&self, end: Nanos) -> Option<f64> {
        let length = end.max(self.last.at);
        (length.0 > 0).then(|| 1.0 - self.last.lost_by(end) / length.0 as f64)
    }

    /// For each length that fits in the trace: windows that do not overlap, the worst first.
    pub fn finish(mut self, end: Nanos) -> Vec<(Nanos, Vec<Window>)> {
        self.step(end, 0.0);
        let fitting = self.searches.into_iter().filter(|search| search.next > 0);
        fitting
            .map(|mut search| {
                search.close_run();
                (search.length, search.worst.into_sorted())
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_trying_every_window() {
        let mut random = fastrand::Rng::with_seed(7);
        let lengths = [1, 7, 40, 150, 300, 301].map(Nanos);
        for _ in 0..50 {
            let mut shares = Vec::new();
            while shares.len() < 300 {
                shares.extend(std::iter::repeat_n(
                    f64::from(random.u8(..5)) / 4.0,
                    random.usize(1..25),
                ));
            }
            shares.truncate(300);
            let mut mmu = Mmu::new(&lengths);
            shares.iter().zip(0..).for_each(|(&share, at)| mmu.set(Nanos(at), share));
            let found = mmu.finish(Nanos(300));
            assert_eq!(found.len(), 5, "the longest window does not fit");
            for (Nanos(length), worst) in found {
                let left = |window: &[f64]| 1.0 - window.iter().sum::<f64>() / length as f64;
                let least = shares.windows(length as usize).map(left).fold(1.0, f64::min);
                assert!((worst[0].utilisation - least).abs() < 1e-6);
                for window in worst {
                    let there = &shares[window.start.0 as usize..][..length as usize];
                    assert!((left(there) - window.utilisation).abs() < 1e-6);
                }
            }
        }
    }
}
