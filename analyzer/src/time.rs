//! Times and durations, and how people read and write them.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;
use std::{fmt, time::Duration};

use serde::Serialize;

/// A duration, or a time counted from the start of the trace. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Nanos(pub u64);

impl Nanos {
    /// No time, or the start of the trace.
    pub const ZERO: Self = Self(0);
    /// Later than any trace's end.
    pub const MAX: Self = Self(u64::MAX);

    /// So many microseconds.
    pub const fn micros(count: u64) -> Self {
        Self(count.saturating_mul(1_000))
    }

    /// So many milliseconds.
    pub const fn millis(count: u64) -> Self {
        Self(count.saturating_mul(1_000_000))
    }

    /// So many seconds.
    pub const fn secs(count: u64) -> Self {
        Self(count.saturating_mul(1_000_000_000))
    }

    /// In seconds.
    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// The share of `whole` that this is; `None` if that is zero.
    pub fn share_of(self, whole: Self) -> Option<f64> {
        (whole.0 > 0).then(|| self.0 as f64 / whole.0 as f64)
    }
}

impl Add for Nanos {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

impl From<Nanos> for Duration {
    fn from(time: Nanos) -> Self {
        Self::from_nanos(time.0)
    }
}

/// Three significant digits and a unit, as in `1.24 ms`.
impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, unit) = match self.0 {
            0 => return f.pad("0"),
            1..1_000 => return f.pad(&format!("{} ns", self.0)),
            1_000..999_500 => (1e3, "µs"),
            999_500..999_500_000 => (1e6, "ms"),
            _ => (1e9, "s"),
        };
        let value = self.0 as f64 / scale;
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

/// Reads `1.5s`, `250 ms`, `1m30s` or `0`.
impl FromStr for Nanos {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "0" {
            return Ok(Self::ZERO);
        }
        let duration = text.parse::<jiff::SignedDuration>().ok();
        duration
            .and_then(|duration| u64::try_from(duration.as_nanos()).ok())
            .map(Self)
            .ok_or_else(|| "expected a duration with its unit, such as 250ms or 1.5s".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown =
            [0, 999, 1_240_000, 99_960, 999_700, 12_340_000_000].map(|n| Nanos(n).to_string());
        assert_eq!(shown, ["0", "999 ns", "1.24 ms", "100 µs", "1.00 ms", "12.3 s"]);
    }

    #[test]
    fn what_is_printed_can_be_typed() {
        assert_eq!("1.24 ms".parse(), Ok(Nanos(1_240_000)));
        assert_eq!("100 µs".parse(), Ok(Nanos::micros(100)));
        assert_eq!("1m30s".parse(), Ok(Nanos::secs(90)));
        assert!("15".parse::<Nanos>().is_err() && "-1s".parse::<Nanos>().is_err());
    }
}
