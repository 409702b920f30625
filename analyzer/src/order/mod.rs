//! Events to causal order, one unit at a time. Knows nothing of what came before a unit.

mod event;
mod legacy;
mod mend;
mod merge;
mod pipeline;
mod roster;
mod rules;
mod salvage;
mod whole;

pub use event::{Event, LocalG, LocalP, LocalThread, Mend, What, Wide};
pub(crate) use legacy::LegacyUnit;
pub(crate) use mend::Plan;
pub use merge::GenerationUnit;
pub use pipeline::Sender;
pub(crate) use pipeline::{Message, order_all};
pub(crate) use salvage::SalvageUnit;
pub(crate) use whole::WholeUnit;

use crate::{Damage, Nanos};

/// A piece of input that can be ordered alone: a generation, a legacy trace, a salvaged piece or a dump.
pub trait Unit: Send + Sync {
    /// When it starts. Goroutines that it finds already there are in their first state from then.
    fn start(&self) -> Nanos;

    /// Whether something is missing between the unit before and this one.
    fn follows_gap(&self) -> bool {
        false
    }

    /// Where it lies in the input, for reporting faults in it.
    fn bytes(&self) -> std::ops::Range<u64>;

    /// The generation that it is, if that has all its batches.
    fn generation(&self) -> Option<&crate::decode::Generation> {
        None
    }

    /// Sends its tables, then its events in causal order, with times that never decrease.
    ///
    /// On damage, what was sent until then stands.
    fn order(&self, out: &mut Sender) -> Result<(), Damage>;
}
