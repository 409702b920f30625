//! A generation that looks whole: ordered by Go's rules, and salvaged from where they fail.

use std::ops::Range;

use gmpscope_wire::Version;

use super::{GenerationUnit, SalvageUnit, Sender, Unit};
use crate::decode::Generation;
use crate::diagnosis::Cause;
use crate::{Damage, Nanos};

/// A generation with all its batches.
pub struct WholeUnit(GenerationUnit);

impl WholeUnit {
    /// Reads nothing yet.
    pub fn new(generation: Generation) -> Self {
        Self(GenerationUnit(generation))
    }
}

impl Unit for WholeUnit {
    fn start(&self) -> Nanos {
        self.0.start()
    }

    fn follows_gap(&self) -> bool {
        self.0.follows_gap()
    }

    fn bytes(&self) -> Range<u64> {
        self.0.bytes()
    }

    fn generation(&self) -> Option<&Generation> {
        Some(&self.0.0)
    }

    fn order(&self, out: &mut Sender) -> Result<(), Damage> {
        let Err(mut damage) = self.0.order(out) else { return Ok(()) };
        let generation = &self.0.0;
        // What follows an unknown event cannot be read, and may be what the rest depends on.
        if generation.version > Version::NEWEST {
            let cause = Cause::Newer(generation.version);
            damage.reason += &format!("; {cause}. {}", cause.advice());
            return Err(damage);
        }
        damage.reason = format!("the trace is corrupt ({})", damage.reason);
        // No thread has run further ahead than this, so no event is sent twice.
        let reached = match out.latest() {
            Nanos::ZERO => generation.start,
            latest => latest + out.order().slack(),
        };
        if let Ok(rest) = SalvageUnit::resuming(generation.clone(), reached)
            && rest.salvaged().events > 0
            && rest.order(out).is_ok()
        {
            damage.reason += &format!("; from {reached} to {} it has gaps", rest.salvaged().end);
            damage.bytes_lost = rest.bytes_lost();
        }
        Err(damage)
    }
}
