//! What `--vary` says: keys, their values, and all combinations of them.

use std::str::FromStr;

use crate::io::Usage;
use crate::io::number::grouped;

/// The key that varies the whole description, as `--gpu` would.
pub(super) const GPU: &str = "gpu";
/// More points than this, over all traces, are taken for a slip.
const MOST_POINTS: usize = 1_000_000;

/// A key and one of its values.
pub(super) type Setting<'a> = (&'a str, &'a str);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, list) = text.split_once('=').ok_or("give a key and its values, such as sm.count=66,132")?;
        let values: Vec<_> = split_at_commas(list).map(String::from).collect();
        if values.iter().any(String::is_empty) {
            return Err("a value is empty".into());
        }
        match repeated(values.iter()) {
            Some(value) => Err(format!("`{value}` is given twice")),
            None => Ok(Self { key: key.trim().to_owned(), values }),
        }
    }
}

/// A value can itself be a list, such as `[0,8,16]`, which stays whole.
pub(super) fn split_at_commas(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim)
}

/// The number that a value is, and whether it is relative, as `2x` is.
pub(super) fn number(value: &str) -> Option<(f64, bool)> {
    let factor = value.strip_suffix('x');
    let number = factor.unwrap_or(value).replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())?;
    Some((number, factor.is_some()))
}

impl Axis {
    pub(super) fn has_relative_values(&self) -> bool {
        self.values.iter().any(|value| matches!(number(value), Some((_, true))))
    }
}

fn repeated<'a>(mut items: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::HashSet::new();
    items.find(|&item| !seen.insert(item))
}

/// How many combinations of values there are, if each of `traces` can be replayed at them all.
pub(super) fn count_combinations(axes: &[Axis], traces: usize) -> Result<usize, Usage> {
    if let Some(key) = repeated(axes.iter().map(|axis| &axis.key)) {
        return Err(Usage(format!("`{key}` is varied twice; give all its values to one --vary")));
    }
    let combinations = axes.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul);
    if combinations.saturating_mul(traces) > MOST_POINTS {
        let limit = grouped(MOST_POINTS as u64);
        return Err(Usage(format!(
            "these traces and values make more points than the limit of {limit}; vary fewer at a time"
        )));
    }
    Ok(combinations)
}

/// The combination of point number `index`, where the last axis varies fastest.
pub(super) fn combination(axes: &[Axis], mut index: usize) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    for Axis { key, values } in axes.iter().rev() {
        settings.insert(0, (key.as_str(), values[index % values.len()].as_str()));
        index /= values.len();
    }
    settings
}

/// `sm.count=66 sm.scheduler=gto`
pub(super) fn describe(settings: &[Setting]) -> String {
    settings.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axes(texts: &[&str]) -> Vec<Axis> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn the_last_axis_varies_fastest() {
        let axes = axes(&["a=1,2", "b = x, y"]);
        let points: Vec<_> =
            (0..count_combinations(&axes, 1).unwrap()).map(|n| describe(&combination(&axes, n))).collect();
        assert_eq!(points, ["a=1 b=x", "a=1 b=y", "a=2 b=x", "a=2 b=y"]);
    }

    #[test]
    fn a_list_is_one_value() {
        assert_eq!(axes(&["a=[0,8],[0,8,16]"])[0].values, ["[0,8]", "[0,8,16]"]);
    }

    #[test]
    fn slips_are_refused() {
        assert!(["a", "a=", "a=1,,2", "a=1,1"].iter().all(|text| text.parse::<Axis>().is_err()));
        assert!(count_combinations(&axes(&["a=1", "a=2"]), 1).is_err());
        assert!(count_combinations(&axes(&["a=1,2"]), 500_001).unwrap_err().0.contains("limit of 1,000,000"));
    }
}
