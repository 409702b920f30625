//! The percentiles of some durations.

use serde::Serialize;

use super::{Bar, Cell};
use crate::analysis::histogram::Histogram;
use crate::{Nanos, cells};

/// What a [`Histogram`] of nanoseconds comes to. Without values, the percentiles are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Distribution {
    /// How many durations there were.
    pub count: u64,
    /// Their sum.
    pub total_ns: Nanos,
    /// The median.
    pub p50_ns: Option<Nanos>,
    /// The 90th percentile.
    pub p90_ns: Option<Nanos>,
    /// The 99th percentile.
    pub p99_ns: Option<Nanos>,
    /// The 99.9th percentile.
    pub p999_ns: Option<Nanos>,
    /// The longest.
    pub max_ns: Option<Nanos>,
}

impl From<&Histogram> for Distribution {
    fn from(histogram: &Histogram) -> Self {
        let [p50_ns, p90_ns, p99_ns, p999_ns, max_ns] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|share| histogram.quantile(share).map(Nanos));
        Self {
            count: histogram.count(),
            total_ns: Nanos(histogram.sum()),
            p50_ns,
            p90_ns,
            p99_ns,
            p999_ns,
            max_ns,
        }
    }
}

impl Distribution {
    /// The names of the columns of a [`row`](Self::row), after `first`.
    pub fn columns(first: &str) -> [&str; 8] {
        [first, "count", "p50", "p90", "p99", "p99.9", "max", "total"]
    }

    /// A table's row, which starts with `label`.
    pub fn row(&self, label: impl Into<Cell>) -> [Cell; 8] {
        let [p50, p90, p99, p999, max] =
            [self.p50_ns, self.p90_ns, self.p99_ns, self.p999_ns, self.max_ns].map(Cell::or_empty);
        cells![label.into(), self.count, p50, p90, p99, p999, max, self.total_ns]
    }
}

/// How many durations fall in one band of a histogram for the eye.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Band {
    /// The least duration in it.
    pub from_ns: Nanos,
    /// Where the next band starts.
    pub to_ns: Nanos,
    /// How many.
    pub count: u64,
}

impl Band {
    /// Bands that start at 1, 2, 5, 10, 20 ns and so on, from the first that is occupied to the last.
    pub fn all_of(histogram: &Histogram) -> Vec<Self> {
        let edges = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let starts = [0].into_iter().chain(edges.clone());
        let band = |(from, to)| Self { from_ns: Nanos(from), to_ns: Nanos(to), count: 0 };
        let mut bands: Vec<_> = starts.zip(edges.chain([u64::MAX])).map(band).collect();
        for (value, count) in histogram.buckets() {
            let index = bands.partition_point(|band| band.from_ns.0 <= value) - 1;
            bands[index].count += count;
        }
        bands.truncate(bands.iter().rposition(|band| band.count > 0).map_or(0, |last| last + 1));
        bands.into_iter().skip_while(|band| band.count == 0).collect()
    }

    /// Its bar.
    pub fn bar(&self) -> Bar {
        Bar { label: format!("under {}", self.to_ns), value: self.count.into() }
    }
}
