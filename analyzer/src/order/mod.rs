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

use gmpscope_wire::extension::{ObjectKind, RecordKind};

use crate::{Damage, Nanos};

/// How strictly events are ordered by time. Causes always come before their effects.
///
/// Threads that take turns event by event defeat the processor's branch prediction, so letting each
/// run a little ahead is up to twice as fast. Only starts, blocks, wakes, creations, exits, system
/// calls and user annotations ever run ahead, and every event keeps its own time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// By time, so that the world is exact at every record.
    Timed,
    /// By time to within 20 µs: enough for load and counts on a scale of milliseconds.
    /// From here on, the extension's most frequent records are left out: which queue a goroutine is put
    /// on, and which channel it waits for.
    Loose,
    /// By time to within a millisecond, and a goroutine that predates the trace may be reported late.
    /// Enough for what depends on each goroutine's own spans alone.
    Causal,
    /// As `Causal`, but most changes of state are left out. Enough only to tell that a trace is whole.
    Outline,
}

impl Order {
    /// Whether it carries an extension record of this kind and first argument.
    #[inline(always)]
    fn wants(self, kind: RecordKind, first: u64) -> bool {
        let is_routine = kind == RecordKind::Placed
            || (kind == RecordKind::WaitsOn
                && ObjectKind::from_code(first) == Some(ObjectKind::Channel));
        self == Self::Timed || (self < Self::Outline && !is_routine)
    }

    /// How far one thread may run ahead of another.
    fn slack(self) -> Nanos {
        match self {
            Self::Timed => Nanos::ZERO,
            Self::Loose => Nanos::micros(20),
            Self::Causal | Self::Outline => Nanos::millis(1),
        }
    }
}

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

    /// Sends its tables, then its events in causal order, and by time as strictly as asked.
    ///
    /// On damage, what was sent until then stands.
    fn order(&self, out: &mut Sender) -> Result<(), Damage>;
}
