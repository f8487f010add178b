//! The little statistics that both kinds of estimate need.

/// Cycles that are known to within a standard error.
#[derive(Clone, Copy, Default)]
pub(super) struct Uncertain {
    pub cycles: f64,
    pub variance: f64,
}

/// A timed part of a run.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub instructions: f64,
    pub cycles: f64,
}

pub(super) fn mean(points: &[Point]) -> Point {
    let count = points.len().max(1) as f64;
    let of = |value: fn(&Point) -> f64| points.iter().map(value).sum::<f64>() / count;
    Point { instructions: of(|point| point.instructions), cycles: of(|point| point.cycles) }
}

/// The cycles that one more instruction takes, by least squares. Where the points hardly differ in size, it tends to
/// the mean cycles of an instruction, which is also the most that it can be.
pub(super) fn slope(points: &[Point]) -> f64 {
    /// The relative spread of sizes at which the points count as much as that default.
    const TELLING_SPREAD: f64 = 0.03;
    let centre = mean(points);
    let proportional = centre.cycles / centre.instructions.max(1.0);
    let prior = (TELLING_SPREAD * centre.instructions.max(1.0)).powi(2);
    let (mut covariance, mut spread) = (prior * proportional, prior);
    for point in points {
        covariance += (point.instructions - centre.instructions) * (point.cycles - centre.cycles);
        spread += (point.instructions - centre.instructions).powi(2);
    }
    (covariance / spread).min(proportional).max(0.0)
}

/// The variance of a point's cycles, beyond what its size explains. It comes from the differences between neighbours,
/// so a trend does not count. `prior` is a relative deviation, which counts as one more difference.
pub(super) fn variance(points: &[Point], slope: f64, prior: f64) -> f64 {
    let residual = |point: &Point| point.cycles - slope * point.instructions;
    let differences: f64 = points.windows(2).map(|pair| (residual(&pair[1]) - residual(&pair[0])).powi(2) / 2.0).sum();
    ((prior * mean(points).cycles).powi(2) + differences) / points.len().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn points(pairs: &[(f64, f64)]) -> Vec<Point> {
        pairs.iter().map(|&(instructions, cycles)| Point { instructions, cycles }).collect()
    }

    #[test]
    fn the_slope_leaves_out_a_fixed_time_if_the_sizes_differ() {
        assert!((slope(&points(&[(100.0, 1200.0), (500.0, 2000.0), (900.0, 2800.0)])) - 2.0).abs() < 0.01);
        assert_eq!(slope(&points(&[(100.0, 1000.0), (100.0, 1400.0)])), 12.0);
    }

    #[test]
    fn what_the_size_explains_adds_no_variance() {
        let points = points(&[(100.0, 200.0), (200.0, 400.0)]);
        assert_eq!([variance(&points, 2.0, 0.0), variance(&points, 0.0, 0.0)], [0.0, 10_000.0]);
    }
}
