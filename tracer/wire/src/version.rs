//! The file header and the format version that it names.

use std::fmt;

/// A trace format version: the minor number of the Go release that introduced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u8);

impl Version {
    /// Batches per thread, in generations.
    pub const GO_1_22: Self = Self(22);
    /// Coroutine switches, status stacks and experimental batches.
    pub const GO_1_23: Self = Self(23);
    /// A sync batch with the wall clock.
    pub const GO_1_25: Self = Self(25);
    /// A marker that closes each generation.
    pub const GO_1_26: Self = Self(26);
    /// The newest version whose events are known.
    pub const NEWEST: Self = Self::GO_1_26;
    /// What the tracer writes: the tools of Go 1.23 and later all open it.
    pub const WRITTEN: Self = Self::GO_1_23;
    /// Length of the file header in bytes.
    pub const HEADER_LEN: usize = 16;

    /// Reads the version from the start of a file, if a trace header stands there.
    pub fn from_header(bytes: &[u8]) -> Option<Self> {
        let rest = bytes.get(..Self::HEADER_LEN)?.strip_prefix(b"go 1.")?;
        let digits = rest.iter().take_while(|b| b.is_ascii_digit()).count();
        let (minor, rest) = rest.split_at(digits);
        let padding = rest.strip_prefix(b" trace")?;
        let minor = str::from_utf8(minor).ok()?.parse().ok()?;
        padding.iter().all(|&b| b == 0).then_some(Self(minor))
    }

    /// The file header of this version.
    pub fn header(self) -> [u8; Self::HEADER_LEN] {
        let mut header = [0; Self::HEADER_LEN];
        let text = format!("go {self} trace");
        header[..text.len()].copy_from_slice(text.as_bytes());
        header
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_spelled_as_go_spells_them() {
        assert_eq!(&Version::GO_1_23.header(), b"go 1.23 trace\0\0\0");
        assert_eq!(Version::from_header(b"go 1.5 trace\0\0\0\0"), Some(Version(5)));
        assert_eq!(Version::from_header(b"go 1.23 tracer\0\0"), None);
        assert_eq!(Version::from_header(b"go 1.23 trace"), None);
    }
}
