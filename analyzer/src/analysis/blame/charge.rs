//! What a stretch of lost time is put down to.

use serde::Serialize;

use crate::Nanos;
use crate::timeline::{GoId, Goroutine, Name, StackId};

/// What a culprit was doing while its victim waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doing {
    /// Working, with waits too short to follow.
    Running,
    /// Running on a P that the victim, or a goroutine it waited for, needed.
    HoldingProc,
    /// In a sleep, or waiting for a timer's channel.
    Timer,
    /// Waiting for the network.
    Network,
    /// In a system call, or in C.
    Syscall,
    /// Waiting for something that the trace does not show.
    Blocked,
    /// Collecting garbage, or waiting for the collector.
    Collecting,
    /// Stopping the world for something other than the collector.
    StoppingTheWorld,
    /// A P had no goroutine on it: the system was slow to run its thread.
    NoThread,
    /// No part of the process ran.
    Silence,
}

impl Doing {
    /// Whether the culprit spent the time on its own work or wait, rather than for want of a P or a core.
    pub fn is_own(self) -> bool {
        matches!(self, Self::Running | Self::Timer | Self::Network | Self::Syscall | Self::Blocked)
    }

    /// In words, to follow "was".
    pub fn label(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::HoldingProc => "holding a P",
            Self::Timer => "asleep",
            Self::Network => "waiting for the network",
            Self::Syscall => "in a system call",
            Self::Blocked => "blocked",
            Self::Collecting => "collecting",
            Self::StoppingTheWorld => "stopping the world",
            Self::NoThread => "slow to run an idle P",
            Self::Silence => "not running the process",
        }
    }
}

/// Where a goroutine was, as nearly as is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Spot {
    Stack(StackId),
    /// Some events have no stack, such as a suspension for the collector.
    Function(Name),
    #[default]
    Unknown,
}

impl Spot {
    #[inline]
    pub fn of(stack: Option<StackId>, goroutine: &Goroutine) -> Self {
        stack.map(Self::Stack).or(goroutine.function.map(Self::Function)).unwrap_or_default()
    }

    pub fn stack(self) -> Option<StackId> {
        if let Self::Stack(stack) = self { Some(stack) } else { None }
    }
}

/// What was being done, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Charge {
    pub doing: Doing,
    pub spot: Spot,
}

/// A charge against one goroutine, spread over a stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub charge: Charge,
    pub who: Option<GoId>,
    pub start: Nanos,
    pub end: Nanos,
    /// At most `end - start`.
    pub amount: Nanos,
}

impl Part {
    /// The charge for all of a stretch.
    #[inline]
    pub fn whole(charge: Charge, who: Option<GoId>, start: Nanos, end: Nanos) -> Self {
        Self { charge, who, start, end, amount: end - start }
    }
}

/// The explanation of one stretch of time: a part for each charge.
#[derive(Clone, Debug, Default)]
pub struct Parts(pub Vec<Part>);

impl Parts {
    /// More different charges than this are lost, and the rest scaled up.
    const MOST: usize = 64;

    #[inline]
    pub fn add(&mut self, new: Part) {
        if new.amount == Nanos::ZERO {
            return;
        }
        if let Some(part) = self.0.iter_mut().find(|part| part.charge == new.charge) {
            if new.amount > part.amount {
                part.who = new.who;
            }
            (part.start, part.end) = (part.start.min(new.start), part.end.max(new.end));
            part.amount += new.amount;
        } else if self.0.len() < Self::MOST {
            self.0.push(new);
        }
    }

    /// Makes the amounts add up to `whole`.
    pub fn scale_to(&mut self, whole: Nanos) {
        let sum: Nanos = self.0.iter().map(|part| part.amount).sum();
        if sum != whole {
            self.0.iter_mut().for_each(|part| part.amount = scaled(part.amount, whole, sum));
        }
    }
}

/// `amount`, times `part` over `whole`.
#[inline]
pub fn scaled(amount: Nanos, part: Nanos, whole: Nanos) -> Nanos {
    Nanos((amount.0 as f64 * part.0 as f64 / whole.0 as f64 + 0.5) as u64)
}
