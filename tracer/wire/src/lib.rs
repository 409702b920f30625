//! Go's execution trace wire format (Go 1.22 and later), and gmpscope's extension to it.
//!
//! This crate knows bytes only: no scheduling rules, no clocks and no I/O.
//!
//! ```
//! use gmpscope_wire::{EventKind, Version, batch, varint};
//!
//! let mut payload = vec![EventKind::ProcStatus as u8];
//! for value in [0, 3, 1] {
//!     varint::push(&mut payload, value); // time delta, P 3, running
//! }
//! let mut trace = Version::WRITTEN.header().to_vec();
//! batch::Header::new(1, 7, 1_000, payload.len()).push(&mut trace);
//! trace.extend(payload);
//!
//! let (header, _) = batch::Header::parse(&trace[Version::HEADER_LEN..]).unwrap();
//! assert_eq!(header.thread, 7);
//! ```
#![forbid(unsafe_code)]

pub mod batch;
mod event;
pub mod extension;
mod status;
pub mod table;
pub mod varint;
mod version;

pub use event::{Arg, EventKind, MAX_ARGS, Spec};
pub use status::{GoStatus, ProcStatus};
pub use version::Version;

/// The thread id of a batch or status that belongs to no thread.
pub const NO_THREAD: u64 = u64::MAX;

/// Declares a `u8` enum with its wire numbers, a checked conversion and each variant's label.
macro_rules! coded {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal $label:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum $name { $($(#[$doc])* $variant = $code,)* }

        impl $name {
            /// The variant with this wire number.
            #[inline]
            pub const fn from_code(code: u64) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }

            /// The variant in plain words.
            pub const fn label(self) -> &'static str {
                match self { $(Self::$variant => $label,)* }
            }
        }
    };
}
pub(crate) use coded;
