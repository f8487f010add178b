//! Which launches of a run are recorded.

use std::ops::RangeInclusive;
use std::str::FromStr;

use regex_lite::Regex;
use warpline_parser::{Launch, NvtxRange};

use crate::error::{Context, Error, Result};
use crate::names::{self, Form};

/// The launches to record: those that pass every filter that is set. The default takes them all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only launches with these numbers.
    pub launches: Option<LaunchRanges>,
    /// Only kernels with such a name.
    pub names: Option<NamePattern>,
    /// Only launches within such an NVTX range.
    pub ranges: Option<RangePattern>,
    /// Only launches between `cudaProfilerStart` and `cudaProfilerStop`.
    pub profiler_region: bool,
    /// Whether to end the program once the last of `launches` has run, or the profiler region has closed.
    pub stops_program: bool,
    /// Whether to keep only those blocks of the launches that a sampled replay needs. The GPU back end keeps all.
    pub samples: bool,
}

impl Selection {
    /// Whether its last launch can be known while the program runs.
    pub fn has_end(&self) -> bool {
        self.profiler_region || !self.may_take_any_after(u64::MAX - 1)
    }

    pub(crate) fn takes(&self, launch: &Launch, mangled_name: &str, profiling: bool) -> bool {
        (profiling || !self.profiler_region)
            && self.launches.as_ref().is_none_or(|ranges| ranges.contains(launch.id))
            && self.ranges.as_ref().is_none_or(|pattern| pattern.matches(&launch.ranges))
            && self.names.as_ref().is_none_or(|pattern| pattern.matches(mangled_name))
    }

    pub(crate) fn may_take_any_after(&self, launch: u64) -> bool {
        self.launches.as_ref().is_none_or(|ranges| launch < *ranges.span().end())
    }
}

/// Launch numbers, counted from 1, as in `2,5-8,20-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchRanges(Vec<RangeInclusive<u64>>);

impl LaunchRanges {
    /// Whether `launch` is among them.
    pub fn contains(&self, launch: u64) -> bool {
        self.0.iter().any(|range| range.contains(&launch))
    }

    /// From the lowest number to the highest, which is [`u64::MAX`] if a range is open.
    pub fn span(&self) -> RangeInclusive<u64> {
        let first = self.0.iter().map(|range| *range.start()).min().unwrap_or(1);
        first..=self.0.iter().map(|range| *range.end()).max().unwrap_or(first)
    }
}

impl FromStr for LaunchRanges {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split(',').map(|range| parse_range(range.trim())).collect::<Result<_>>().map(Self)
    }
}

fn parse_range(text: &str) -> Result<RangeInclusive<u64>> {
    let number = |digits: &str| match digits.trim().parse() {
        Ok(0) => Err(Error::new("launches are counted from 1")),
        Ok(number) => Ok(number),
        Err(_) => Err(Error::new(format!("`{text}` is not a launch number or a range, such as 3, 5-8 or 20-"))),
    };
    let range = match text.split_once('-') {
        None => number(text)?..=number(text)?,
        Some((first, "")) => number(first)?..=u64::MAX,
        Some((first, last)) => number(first)?..=number(last)?,
    };
    if range.is_empty() { Err(Error::new(format!("the range `{text}` ends before it starts"))) } else { Ok(range) }
}

/// A regular expression that is searched for in a kernel's mangled name and in its demangled one.
#[derive(Clone, Debug)]
pub struct NamePattern(Regex);

impl NamePattern {
    fn matches(&self, mangled: &str) -> bool {
        let matches_form = |form| self.0.is_match(&names::demangle_as(mangled, form));
        self.0.is_match(mangled) || matches_form(Form::WithParameters) || matches_form(Form::WithReturnType)
    }
}

impl FromStr for NamePattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Regex::new(text).map(Self).context("not a regular expression")
    }
}

/// A regular expression that is searched for in the name and in the path of each NVTX range around a launch.
#[derive(Clone, Debug)]
pub struct RangePattern(Regex);

impl RangePattern {
    /// Whether it takes a launch that is in `ranges`.
    pub fn matches(&self, ranges: &[NvtxRange]) -> bool {
        let matches_at =
            |at: usize| self.0.is_match(&ranges[at].name) || self.0.is_match(&NvtxRange::path(&ranges[..=at]));
        (0..ranges.len()).any(matches_at)
    }
}

impl FromStr for RangePattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(|NamePattern(expression)| Self(expression))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_inclusive_and_may_be_open() {
        let ranges: LaunchRanges = "2, 4-5,9-".parse().unwrap();
        assert_eq!((1..=10).filter(|&launch| ranges.contains(launch)).collect::<Vec<_>>(), [2, 4, 5, 9, 10]);
    }

    #[test]
    fn a_bad_range_says_what_is_wrong() {
        for (text, cause) in [("0-3", "from 1"), ("5-2", "ends before"), ("1,,2", "such as"), ("-4", "such as")] {
            assert!(text.parse::<LaunchRanges>().unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_pattern_sees_both_forms_of_a_name() {
        let matches = |pattern: &str| pattern.parse::<NamePattern>().unwrap().matches("_Z6vecaddPfS_S_i");
        assert_eq!([r"^_Z6vec", r"^vecadd\(float", "^add"].map(matches), [true, true, false]);
        let matches = |pattern: &str| pattern.parse::<NamePattern>().unwrap().matches("_Z4scanILi1EEvPf");
        assert_eq!(["^scan<1>", "^void scan<1>"].map(matches), [true, true]);
    }

    fn within(path: &str) -> Vec<NvtxRange> {
        path.split_terminator('/').map(|name| NvtxRange { name: name.to_owned(), instance: 1 }).collect()
    }

    #[test]
    fn a_pattern_takes_all_that_is_within_a_matching_range() {
        let matches = |pattern: &str| pattern.parse::<RangePattern>().unwrap().matches(&within("step/h.0/mlp"));
        assert_eq!(["^h.0$", "^step/h.0$", "0/m", "ml"].map(matches), [true; 4]);
        assert_eq!(["^h.0/mlp", "step/mlp", "^h$"].map(matches), [false; 3]);
        assert!(!"".parse::<RangePattern>().unwrap().matches(&[]));
    }

    #[test]
    fn a_launch_must_pass_every_filter() {
        let (launches, names, ranges) = ("2-".parse().ok(), "gemm".parse().ok(), "mlp".parse().ok());
        let selection = Selection { launches, names, ranges, profiler_region: true, ..Selection::default() };
        let launch = |id, path| {
            let mut launch = Launch::default();
            (launch.id, launch.ranges) = (id, within(path));
            launch
        };
        assert!(!selection.takes(&launch(2, "attention"), "sgemm", true));
        assert!(selection.takes(&launch(2, "mlp"), "sgemm", true));
        assert!(!selection.takes(&launch(1, "mlp"), "sgemm", true));
        assert!(!selection.takes(&launch(2, "mlp"), "scan", true));
        assert!(!selection.takes(&launch(2, "mlp"), "sgemm", false));
    }
}
