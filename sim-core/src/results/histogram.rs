//! Histograms with buckets of equal width.

/// Counts of values. Bucket `i` starts at `i * bucket_width`, and the last also takes everything beyond it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram {
    shift: u32,
    counts: Vec<u64>,
    sum: u64,
}

impl Histogram {
    /// One with a bucket for each value from 0 to `greatest`.
    pub(crate) fn exact(greatest: usize) -> Self {
        Self { shift: 0, counts: vec![0; greatest + 1], sum: 0 }
    }

    /// One whose 32 buckets reach at least to `greatest`.
    pub(crate) fn spanning(greatest: u64) -> Self {
        Self { shift: greatest.div_ceil(32).next_power_of_two().ilog2(), counts: vec![0; 32], sum: 0 }
    }

    /// One whose counts are yet to be filled in.
    pub(super) fn without_buckets(bucket_width: u64, sum: u64) -> Self {
        Self { shift: bucket_width.ilog2(), counts: Vec::new(), sum }
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, value: u64) {
        let bucket = (value >> self.shift).min(self.counts.len() as u64 - 1);
        self.counts[bucket as usize] += 1;
        self.sum += value;
    }

    pub(super) fn counts_mut(&mut self) -> &mut Vec<u64> {
        &mut self.counts
    }

    pub(super) fn sum_mut(&mut self) -> &mut u64 {
        &mut self.sum
    }

    /// Adds another of the same shape, such as that of another kernel on the same GPU.
    pub fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&other.counts).for_each(|(sum, count)| *sum += count);
        self.sum += other.sum;
    }

    /// How many values each bucket spans.
    pub fn bucket_width(&self) -> u64 {
        1 << self.shift
    }

    /// The count in each bucket.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// How many values were recorded.
    pub fn samples(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their exact mean. Absent if there were none.
    pub fn mean(&self) -> Option<f64> {
        let samples = self.samples();
        (samples > 0).then(|| self.sum as f64 / samples as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_bucket_takes_what_lies_beyond_and_the_mean_stays_exact() {
        let mut histogram = Histogram::exact(2);
        [0, 2, 10].into_iter().for_each(|value| histogram.record(value));
        assert_eq!((histogram.counts(), histogram.mean()), (&[1, 0, 2][..], Some(4.0)));
    }
}
