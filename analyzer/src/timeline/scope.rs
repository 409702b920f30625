//! The part of a trace that the user asked about.

use std::ops::Range;
use std::sync::Arc;

use super::GoId;
use crate::Nanos;

/// The goroutines selected, each with the times at which it is, in order and apart.
pub type Work = foldhash::HashMap<GoId, Vec<Range<Nanos>>>;

/// A window of time and a selection of goroutines. The default is the whole trace, less the runtime's
/// own goroutines.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Where the run starts, as if the trace did. Generations before it are not read.
    pub from: Option<Nanos>,
    /// Where the run ends, as if the trace did.
    pub to: Option<Nanos>,
    /// Whether the runtime's own goroutines are shown.
    pub all: bool,
    /// If set, only this is shown. [`analysis::select`](crate::analysis::select) finds it in a first pass.
    pub work: Option<Arc<Work>>,
}

impl Scope {
    /// The whole trace, with every goroutine.
    pub fn everything() -> Self {
        Self { all: true, ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn shows(&self, id: GoId, is_system: bool) -> Shown {
        match &self.work {
            _ if is_system && !self.all => Shown::Never,
            None => Shown::Always,
            Some(work) if work.contains_key(&id) => Shown::AtWork,
            Some(_) => Shown::Never,
        }
    }
}

/// How much of a goroutine a scope takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shown {
    /// All of it, and its function is final.
    Settled,
    Always,
    Never,
    /// At the times that [`Scope::work`] lists.
    AtWork,
}

/// The parts of `times` that touch `span`.
pub(super) fn overlaps(
    times: &[Range<Nanos>],
    span: Range<Nanos>,
) -> impl Iterator<Item = Range<Nanos>> {
    let first = times.partition_point(|time| time.end < span.start);
    let touching = times[first..].iter().take_while(move |time| time.start <= span.end);
    touching.map(move |time| time.start.max(span.start)..time.end.min(span.end))
}
