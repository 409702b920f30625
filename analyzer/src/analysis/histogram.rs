//! Percentiles of any number of values in bounded memory. It does not know what they measure.

/// Each power of two is cut into `2^PRECISION` buckets, so a bucket's middle is within 0.8% of its values.
const PRECISION: u32 = 6;

/// Counts values in buckets that widen with the value.
///
/// The count, sum, minimum and maximum are exact, as are percentiles under 128; others are within 0.8%.
/// Only the buckets between the minimum and the maximum exist: 10 kB for a microsecond to a second,
/// 30 kB at most, and nothing while it is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram {
    /// The bucket that `counts` starts with.
    first: usize,
    counts: Vec<u64>,
    sum: u64,
    min: u64,
    max: u64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { first: 0, counts: Vec::new(), sum: 0, min: u64::MAX, max: 0 }
    }
}

#[inline(always)]
fn bucket_of(value: u64) -> usize {
    let shift = (value | 1 << PRECISION).ilog2() - PRECISION;
    ((shift as usize) << PRECISION) + (value >> shift) as usize
}

/// The least and the greatest value of a bucket.
fn bounds_of(bucket: usize) -> (u64, u64) {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    let low = ((bucket - (shift << PRECISION)) as u64) << shift;
    (low, low + ((1 << shift) - 1))
}

impl Histogram {
    /// Counts one value.
    #[inline(always)]
    pub fn record(&mut self, value: u64) {
        if !(self.min..=self.max).contains(&value) {
            self.stretch_to(value);
        }
        self.counts[bucket_of(value) - self.first] += 1;
        self.sum = self.sum.saturating_add(value);
    }

    #[cold]
    #[inline(never)]
    fn stretch_to(&mut self, value: u64) {
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        self.widen_to(bucket_of(value));
    }

    #[cold]
    fn widen_to(&mut self, bucket: usize) -> &mut u64 {
        if self.counts.is_empty() {
            self.first = bucket;
        }
        if bucket < self.first {
            self.counts.splice(..0, std::iter::repeat_n(0, self.first - bucket));
            self.first = bucket;
        }
        let index = bucket - self.first;
        self.counts.resize(self.counts.len().max(index + 1), 0);
        &mut self.counts[index]
    }

    /// Adds all the values of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (index, &count) in other.counts.iter().enumerate() {
            *self.widen_to(other.first + index) += count;
        }
        self.sum = self.sum.saturating_add(other.sum);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// Whether nothing was recorded.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// How many values were recorded. This adds up the buckets, so keep it off the hot path.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The sum of the values.
    #[inline]
    pub fn sum(&self) -> u64 {
        self.sum
    }

    /// The least value.
    pub fn min(&self) -> Option<u64> {
        (!self.is_empty()).then_some(self.min)
    }

    /// The greatest value.
    #[inline]
    pub fn max(&self) -> Option<u64> {
        (!self.is_empty()).then_some(self.max)
    }

    /// The mean, rounded down.
    pub fn mean(&self) -> Option<u64> {
        self.sum.checked_div(self.count())
    }

    /// The least value that a `share` of all values, from 0 to 1, do not exceed: 0.99 gives p99.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        let count = self.count();
        // Without the nudge, a product such as 0.07 * 100 lands just above its whole number.
        let rank = (share * count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64;
        if rank >= count {
            return self.max();
        }
        if rank <= 1 {
            return self.min();
        }
        let mut seen = 0;
        self.buckets().find_map(|(value, count)| {
            seen += count;
            (seen >= rank).then_some(value)
        })
    }

    /// How many values are at least `floor`, to the precision of a bucket.
    pub fn count_from(&self, floor: u64) -> u64 {
        self.buckets().filter(|&(value, _)| value >= floor).map(|(_, count)| count).sum()
    }

    /// The value that stands for each occupied bucket, with its count, in rising order.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        self.counts.iter().enumerate().filter(|&(_, &count)| count > 0).map(|(index, &count)| {
            let (low, high) = bounds_of(self.first + index);
            (low.midpoint(high).clamp(self.min, self.max), count)
        })
    }
}

impl FromIterator<u64> for Histogram {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut histogram = Self::default();
        values.into_iter().for_each(|value| histogram.record(value));
        histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Values of every magnitude, in no order.
    fn scattered(count: u64) -> Vec<u64> {
        (1..=count).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (i % 64)).collect()
    }

    #[test]
    fn buckets_cover_every_value_once() {
        let last = bucket_of(u64::MAX);
        for bucket in 0..last {
            let (low, high) = bounds_of(bucket);
            assert_eq!((bucket_of(low), bucket_of(high)), (bucket, bucket));
            assert_eq!(bounds_of(bucket + 1).0, high + 1);
        }
        assert_eq!((bounds_of(0).0, bounds_of(last).1), (0, u64::MAX));
    }

    #[test]
    fn quantiles_are_close_to_those_of_the_sorted_values() {
        let mut values = scattered(10_000);
        let histogram: Histogram = values.iter().copied().collect();
        values.sort_unstable();
        for thousandths in 1..=1000 {
            let exact = values[thousandths * 10 - 1];
            let found = histogram.quantile(thousandths as f64 / 1000.0).unwrap();
            assert!(found.abs_diff(exact) <= exact / 128, "{thousandths}: {found} for {exact}");
        }
    }

    #[test]
    fn merging_equals_recording_both() {
        let values = scattered(500);
        let mut merged: Histogram = values[..3].iter().copied().collect();
        merged.merge(&Histogram::default());
        merged.merge(&values[3..].iter().copied().collect());
        assert_eq!(merged, values.into_iter().collect());
    }

    #[test]
    fn an_empty_histogram_has_no_figures() {
        let empty = Histogram::default();
        assert_eq!([empty.quantile(0.5), empty.min(), empty.max(), empty.mean()], [None; 4]);
    }
}
