//! Why an input cannot be read at all. What can be read in part carries [`Damage`] instead.

use gmpscope_wire::Version;

use crate::{Damage, Nanos};

/// A failure that leaves nothing to report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// There is no trace header.
    #[error("not a Go execution trace: it does not start with \"go 1.N trace\"")]
    NotATrace,
    /// The header names a format that is not read.
    #[error("the trace format of Go {0} is not supported")]
    Unsupported(Version),
    /// The header is followed by nothing usable.
    #[error("no readable events{}", .0.as_ref().map(|damage| format!(": {damage}")).unwrap_or_default())]
    NoEvents(Option<Damage>),
    /// The window asked for starts after the trace's end.
    #[error("the window starts after the trace ends, at {0}")]
    WindowPastEnd(Nanos),
}
