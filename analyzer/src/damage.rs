//! What was lost from an input that could be read in part.

use std::fmt;

use serde::Serialize;

/// One damaged stretch of an input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Damage {
    /// The cause, in the user's terms.
    pub reason: String,
    /// Where it starts, in bytes from the start of the input.
    pub offset: u64,
    /// How many bytes that are present could not be used.
    pub bytes_lost: u64,
}

impl Damage {
    /// Several stretches as one, which starts at the first and has all their losses.
    pub fn combined(all: &[Self]) -> Option<Self> {
        let mut first = all.iter().min_by_key(|damage| damage.offset)?.clone();
        first.bytes_lost = all.iter().map(|damage| damage.bytes_lost).sum();
        if all.len() > 1 {
            let others = all.len() - 1;
            first.reason +=
                &format!("; and {others} more {}", if others == 1 { "fault" } else { "faults" });
        }
        Some(first)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (at byte {}; {} bytes lost)", self.reason, self.offset, self.bytes_lost)
    }
}
