//! What `--baseline` says: which point each point is compared with.

use warpline_sim_core::closest;

use super::axis::{self, Axis, Setting};
use crate::io::Usage;

/// For each axis, the place of the baseline's value on it. A point is compared with the point of its trace that has
/// these values, and that is like itself on the axes that have none.
pub(super) struct Baseline(Vec<Option<usize>>);

impl Baseline {
    /// Reads arguments such as `a=1,b=2`. A value that its axis lacks is put first on it.
    pub(super) fn new(arguments: &[String], axes: &mut [Axis]) -> Result<Self, Usage> {
        let mut places = vec![None; axes.len()];
        for setting in arguments.iter().flat_map(|argument| axis::split_at_commas(argument)) {
            let mistake = |what: String| Usage(format!("--baseline {setting}: {what}"));
            let parts = setting.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            let Some((key, value)) = parts.filter(|(_, value)| !value.is_empty()) else {
                return Err(mistake("give a key and one value, such as sm.scheduler=lrr".into()));
            };
            let Some(index) = axes.iter().position(|axis| axis.key == key) else {
                let meant = closest(key, axes.iter().map(|axis| axis.key.as_str()));
                let hint = meant.map(|meant| format!(", or did you mean `{meant}`?")).unwrap_or_default();
                return Err(mistake(format!("`{key}` is not varied; give its values to --vary{hint}")));
            };
            if places[index].is_some() {
                return Err(mistake(format!("`{key}` has a baseline already")));
            }
            let values = &mut axes[index].values;
            let is_it =
                |other: &String| other == value || axis::number(value).is_some_and(|n| axis::number(other) == Some(n));
            places[index] = values.iter().position(is_it).or_else(|| {
                values.insert(0, value.to_owned());
                Some(0)
            });
        }
        Ok(Self(places))
    }

    pub(super) fn is_given(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    /// The number of the baseline of point number `index`, where the last axis varies fastest.
    pub(super) fn of(&self, axes: &[Axis], index: usize) -> Option<usize> {
        let (mut baseline, mut stride) = (index, 1);
        for (axis, place) in axes.iter().zip(&self.0).rev() {
            let own = index / stride % axis.values.len();
            baseline = baseline - own * stride + place.unwrap_or(own) * stride;
            stride *= axis.values.len();
        }
        self.is_given().then_some(baseline)
    }

    /// `sm.scheduler=lrr`
    pub(super) fn describe(&self, axes: &[Axis]) -> String {
        let settings =
            axes.iter().zip(&self.0).filter_map(|(axis, place)| Some((&*axis.key, &*axis.values[(*place)?])));
        axis::describe(&settings.collect::<Vec<Setting>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The baseline of each point of two traces.
    fn baselines(argument: &str) -> Result<Vec<usize>, Usage> {
        let mut axes = ["a=1,2_000", "b=x,y"].map(|text| text.parse().unwrap());
        let baseline = Baseline::new(&[argument.into()], &mut axes)?;
        Ok((0..2 * axis::count_combinations(&axes, 1)?).filter_map(|index| baseline.of(&axes, index)).collect())
    }

    #[test]
    fn keys_without_a_baseline_stay_as_they_are() {
        assert_eq!(baselines("b=y").unwrap(), [1, 1, 3, 3, 5, 5, 7, 7]);
        assert_eq!(baselines("a=2000").unwrap(), [2, 3, 2, 3, 6, 7, 6, 7]);
        assert_eq!(baselines("a=1, b=y").unwrap(), [1, 1, 1, 1, 5, 5, 5, 5]);
    }

    #[test]
    fn a_new_value_is_swept_too() {
        assert_eq!(baselines("b=z").unwrap(), [0, 0, 0, 3, 3, 3, 6, 6, 6, 9, 9, 9]);
    }

    #[test]
    fn slips_are_refused() {
        assert!(["c=1", "a", "a=", "a=1,2", "a=1,a=1"].iter().all(|argument| baselines(argument).is_err()));
    }
}
