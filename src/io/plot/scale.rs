//! The range of an axis and its ticks.

use crate::io::number::{decimal, scaled};

/// Maps values to places along an axis.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scale {
    logarithmic: bool,
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

impl Scale {
    /// From zero to a round number that holds all of `values`.
    pub(crate) fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        let largest = values.into_iter().filter(|&value| value > 0.0).reduce(f64::max).unwrap_or(1.0);
        let step = round_up(largest / 5.0);
        let steps = (largest / step).ceil();
        let ticks = (0..=steps as u32).map(|n| tick(step * f64::from(n))).collect();
        Self { logarithmic: false, low: 0.0, high: step * steps, ticks }
    }

    /// Between round numbers that hold 1 and all of `ratios`.
    pub(super) fn around_one(ratios: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = ratios.into_iter().fold((1.0, 1.0), |(least, most), n| (n.min(least), n.max(most)));
        let step = round_up(((most - least) / 5.0).max(0.01));
        let [below, above] = [1.0 - least, most - 1.0].map(|span| (span / step).ceil().max(1.0) as i32);
        let at = |steps: i32| 1.0 + step * f64::from(steps);
        let ticks = (-below..=above).map(|steps| (at(steps), decimal(at(steps), 2))).collect();
        Self { logarithmic: false, low: at(-below), high: at(above), ticks }
    }

    /// Between round numbers that hold the positive ones of `values`.
    pub(crate) fn logarithmic(values: impl IntoIterator<Item = f64>) -> Self {
        let positive = values.into_iter().filter(|&value| value > 0.0).map(|value| (value, value));
        let (least, most) = positive.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 10.0));
        let low = round_numbers(least).take_while(|&round| round <= least).last().unwrap_or(least);
        let high = round_up(most.max(1.5 * low));
        let is_wide = high / low > 1000.0;
        let is_decade = |value: f64| (value.log10() - value.log10().round()).abs() < 1e-9;
        let within = round_numbers(low).skip_while(|&round| round < low).take_while(|&round| round <= high);
        let ticks = within.filter(|&round| !is_wide || is_decade(round)).map(tick).collect();
        Self { logarithmic: true, low, high, ticks }
    }

    /// Like [`Scale::logarithmic`], but if one of `values` is zero, the axis starts with a place for that.
    pub(crate) fn logarithmic_with_zero(values: impl IntoIterator<Item = f64> + Clone) -> Self {
        let mut scale = Self::logarithmic(values.clone());
        if values.into_iter().any(|value| value == 0.0) {
            scale.low /= (scale.high / scale.low).powf(0.1);
            scale.ticks.insert(0, tick(0.0));
        }
        scale
    }

    /// Evenly spaced labels, at 0, 1, 2 and so on. Where they would collide, only some are shown.
    pub(crate) fn categories(labels: &[String]) -> Self {
        const ROOM: usize = 60;
        let longest = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
        let every = (labels.len() * (longest + 1)).div_ceil(ROOM).max(1);
        let ticks = (0..).map(f64::from).zip(labels.iter().cloned()).step_by(every).collect();
        Self { logarithmic: false, low: -0.5, high: labels.len() as f64 - 0.5, ticks }
    }

    pub(super) fn ticks(&self) -> &[(f64, String)] {
        &self.ticks
    }

    pub(super) fn holds(&self, value: f64) -> bool {
        (-1e-9..=1.0 + 1e-9).contains(&self.fraction(value))
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub(super) fn fraction(&self, value: f64) -> f64 {
        let is_at_zero_tick = value == 0.0 && self.ticks.first().is_some_and(|&(first, _)| first == 0.0);
        let value = if is_at_zero_tick && self.logarithmic { self.low } else { value };
        let place = |value: f64| if self.logarithmic { value.ln() } else { value };
        (place(value) - place(self.low)) / (place(self.high) - place(self.low))
    }
}

/// 1, 2, 5, 10, 20 and so on, from the decade of `near`.
fn round_numbers(near: f64) -> impl Iterator<Item = f64> {
    let decades = near.log10().floor() as i32..f64::MAX_10_EXP;
    decades.flat_map(|decade| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(decade)))
}

fn round_up(value: f64) -> f64 {
    round_numbers(value).find(|&round| round >= value).unwrap_or(value)
}

/// `20k` rather than `20.0 k`, and `0.2` rather than `200 m`.
fn tick(value: f64) -> (f64, String) {
    let long = if (0.001..1.0).contains(&value) { decimal(value, 4) } else { scaled(value, "") };
    let (digits, prefix) = long.split_once(' ').unwrap_or((&long, ""));
    let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
    (value, format!("{digits}{prefix}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: &Scale) -> Vec<&str> {
        scale.ticks().iter().map(|(_, label)| label.as_str()).collect()
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(&Scale::linear([130.0, 2100.0])), ["0", "500", "1k", "1.5k", "2k", "2.5k"]);
        assert_eq!(labels(&Scale::logarithmic([4300.0, 0.0, 31_000.0])), ["2k", "5k", "10k", "20k", "50k"]);
        assert_eq!(labels(&Scale::logarithmic([3.0, 40_000.0])), ["10", "100", "1k", "10k"]);
        assert_eq!(labels(&Scale::linear([0.55])), ["0", "0.2", "0.4", "0.6"]);
        assert_eq!(labels(&Scale::around_one([0.97, 1.12])), ["0.95", "1.00", "1.05", "1.10", "1.15"]);
    }

    #[test]
    fn an_axis_has_a_length_even_with_one_value_or_none() {
        for scale in [Scale::logarithmic([100.0]), Scale::logarithmic([]), Scale::linear([0.0]), Scale::linear([])] {
            assert!(scale.high > scale.low, "{scale:?}");
        }
    }
}
