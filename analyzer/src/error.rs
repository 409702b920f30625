//! Why an input cannot be read at all. What can be read in part carries [`Damage`] instead.

use gmpscope_wire::Version;

use crate::diagnosis::HOW_TO_RECORD;
use crate::source::SourceError;
use crate::{Damage, Nanos};

/// A failure that leaves nothing to report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The input could not be fetched or unpacked.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// There is no trace header. The text says what there is instead.
    #[error("not a Go execution trace: this is {0}")]
    NotATrace(String),
    /// The header names a format that is not read.
    #[error("this trace is from Go {0}, and the oldest format that is read is Go 1.11's")]
    Unsupported(Version),
    /// The header is followed by nothing usable: the damage, and how to avoid it.
    #[error("no readable events: {0}")]
    NoEvents(Damage, &'static str),
    /// One of several traces in a file was asked for, and the file holds only this many.
    #[error("there is no such part: the file holds {0}")]
    NoSuchPart(usize),
    /// The window asked for starts after the trace's end.
    #[error("the window starts after the trace ends, at {0}")]
    WindowPastEnd(Nanos),
}

impl Error {
    /// What to do about it, if the message does not say.
    pub fn advice(&self) -> Option<&'static str> {
        match self {
            Self::NotATrace(_) => Some(HOW_TO_RECORD),
            Self::NoEvents(_, advice) => Some(advice),
            Self::Unsupported(_) => {
                Some("Open it with that release's `go tool trace`, or upgrade Go")
            }
            _ => None,
        }
    }
}
