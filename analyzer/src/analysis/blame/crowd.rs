//! Goroutines that wait for a P between the same two ticks, and so share one explanation.

use super::charge::Parts;
use super::{Ledger, Site};
use crate::Nanos;

pub struct Crowd {
    pub site: Site,
    pub ticks: (u64, u64),
    /// The explanation of its first member, who is in the ledger already.
    pub parts: Parts,
    /// The site's longest stall. A longer one is explained by itself, so that the worst is exact.
    pub longest: Nanos,
    /// How many have joined, and how long they waited.
    pub joined: (u64, Nanos),
}

impl Crowd {
    /// Counts a wait for a P, if it is one of these.
    #[inline]
    pub fn admits(&mut self, site: Site, ticks: (u64, u64), length: Nanos) -> bool {
        let fits = self.ticks == ticks && self.site == site && length <= self.longest;
        if fits {
            self.joined = (self.joined.0 + 1, self.joined.1 + length);
        }
        fits
    }

    /// Books those who joined, and gives back the room of the explanation.
    pub fn book(mut self, ledger: &mut Ledger) -> Parts {
        if let (count @ 1.., total) = self.joined {
            self.parts.scale_to(total);
            ledger.add(self.site, count, total, &self.parts.0);
        }
        self.parts
    }
}
