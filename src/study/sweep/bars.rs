//! A sweep that has a baseline, as grouped bars: a group for each trace or function, and a bar for each combination.

use anyhow::Result;

use super::rows::geometric_mean;
use super::{Grain, Row, Swept, axis, labels};
use crate::io::names::ShortNames;
use crate::io::number::decimal;
use crate::io::plot::{Bar, Bars, Group};
use crate::io::text::short_name;
use crate::report::analysis::Rates;
use crate::report::{SUBSTITUTE_MEANING, marked};

const SPEEDUP: &str = "speedup";

type Doubt = fn(&Row) -> bool;

/// What follows a label whose figures are in doubt, and what a footnote says of it.
const MARKS: [(&str, &str, Doubt); 3] = [
    ("*", "has caveats, which the table gives", |row| !row.launches.summary.caveats.is_empty()),
    ("†", "is partial", |row| row.launches.summary.partial),
    ("‡", "has substitutes", |row| row.substitute_share.is_some_and(|share| share > 0.0)),
];

/// A trace or a function, at every combination of values.
struct Subject {
    label: String,
    key: String,
    name: String,
    bars: Vec<Option<Bar>>,
    /// Which of [`MARKS`] it has.
    marks: [bool; MARKS.len()],
}

/// Draws the column `metric`, or else the speed-ups.
pub(super) fn draw(swept: &Swept, grain: Grain, metric: Option<&str>) -> Result<Bars> {
    let (points, metric) = (swept.points, metric.unwrap_or(SPEEDUP));
    let mut subjects = subjects(swept, grain, metric)?;
    let is_relative = metric != SPEEDUP && make_relative(swept, &mut subjects, metric);
    let are_ratios = metric == SPEEDUP || is_relative;

    // The baseline's own ratios are all 1, which a line shows, and it may lack a mechanism's counter.
    let has_bars = |combination: usize| subjects.iter().any(|subject| subject.bars[combination].is_some());
    let is_shown = |&at: &usize| points.baseline_of(at) != Some(at) || !are_ratios && has_bars(at);
    let shown = Some(Vec::from_iter((0..points.combinations).filter(is_shown))).filter(|shown| !shown.is_empty());
    let shown = shown.unwrap_or_else(|| (0..points.combinations).collect());
    let mean = (are_ratios && subjects.len() > 1).then(|| Group {
        label: "geomean".into(),
        bars: shown.iter().map(|&combination| mean(swept, &subjects, combination)).collect(),
    });
    let is_used = |mark: usize| subjects.iter().any(|subject| subject.marks[mark]);
    let marks = MARKS.iter().enumerate().filter(|&(mark, _)| is_used(mark));
    let mut footnotes: Vec<_> = marks.map(|(_, (sign, meaning, _))| format!("{sign} {meaning}")).collect();
    footnotes.extend(is_used(2).then(|| format!("A substitute is {SUBSTITUTE_MEANING}")));
    let groups: Vec<_> = subjects.iter_mut().map(|subject| subject.take_group(&shown)).collect();
    let has_gaps = groups.iter().chain(&mean).flat_map(|group| &group.bars).any(Option::is_none);
    footnotes.extend(has_gaps.then(|| "× has no figure".to_owned()));

    let baseline = points.baseline.describe(points.axes);
    let (heading, y_label) = match (metric, is_relative) {
        (SPEEDUP, _) => (format!("Speed-up over {baseline}"), "speed-up"),
        (_, true) => (format!("{metric}, relative to {baseline}"), "ratio to baseline"),
        (_, false) => (metric.to_owned(), ""),
    };
    let values = |&combination: &usize| axis::combination(points.axes, combination).into_iter().map(|(_, value)| value);
    Ok(Bars {
        heading,
        y_label: y_label.into(),
        are_ratios,
        legend_title: points.axes.iter().map(|axis| axis.key.as_str()).collect::<Vec<_>>().join(", ") + ":",
        series: shown.iter().map(|combination| values(combination).collect::<Vec<_>>().join(", ")).collect(),
        groups,
        mean,
        footnotes,
    })
}

impl Subject {
    fn new(key: String, name: String, combinations: usize) -> Self {
        Self { label: String::new(), key, name, bars: (0..combinations).map(|_| None).collect(), marks: [false; 3] }
    }

    fn take_group(&mut self, combinations: &[usize]) -> Group {
        let signs = MARKS.iter().zip(self.marks).filter(|&(_, has_it)| has_it).map(|((sign, ..), _)| *sign);
        Group {
            label: [self.label.as_str()].into_iter().chain(signs).collect(),
            bars: combinations.iter().map(|&combination| self.bars[combination].take()).collect(),
        }
    }
}

fn subjects(swept: &Swept, grain: Grain, metric: &str) -> Result<Vec<Subject>> {
    let points = swept.points;
    let traces = points.by_trace().map(|numbers| Ok(points.get(numbers.start)?.trace())).collect::<Result<Vec<_>>>()?;
    let mut all = Vec::new();
    for ((numbers, trace), label) in points.by_trace().zip(&traces).zip(labels::of_traces(&traces)) {
        let mut subjects = Vec::<Subject>::new();
        for (combination, index) in numbers.enumerate() {
            for row in swept.list(index, grain)? {
                let place = subjects.iter().position(|subject| subject.key == row.key).unwrap_or_else(|| {
                    subjects.push(Subject::new(row.key.clone(), short_name(&row.key), points.combinations));
                    subjects.len() - 1
                });
                let (subject, settings) = (&mut subjects[place], axis::combination(points.axes, combination));
                let place = format!("{} at {}", marked(trace.clone(), &subject.name), axis::describe(&settings));
                let digits =
                    |value: f64| if value > 0.0 && value < 0.01 { format!("{value:.2e}") } else { decimal(value, 3) };
                let bar = |value| Bar { value, tooltip: row.tooltip(format!("{place}: {metric} {}", digits(value))) };
                subject.bars[combination] = row.figure(metric).map(bar);
                subject.marks.iter_mut().zip(MARKS).for_each(|(has_it, (.., is_due))| *has_it |= is_due(&row));
            }
        }
        if subjects.is_empty() {
            subjects.push(Subject::new(String::new(), String::new(), points.combinations));
        }
        let functions = ShortNames::new(subjects.iter().map(|subject| subject.key.as_str()), labels::LONGEST);
        for subject in &mut subjects {
            let function = functions.get(&subject.key).to_owned();
            subject.label = match function.as_str() {
                "" => label.clone(),
                _ if traces.len() == 1 || function.starts_with(&label) => function,
                _ => format!("{label}: {function}"),
            };
        }
        all.append(&mut subjects);
    }
    Ok(all)
}

/// Divides times and counts by those of their baselines, since programs differ in them by orders of magnitude. Says
/// whether it did. Rates stay as they are, and so do counts that a baseline lacks, such as those of a mechanism.
fn make_relative(swept: &Swept, subjects: &mut [Subject], metric: &str) -> bool {
    let divisors = |subject: &Subject| -> Vec<Option<f64>> {
        let baseline = |combination| subject.bars[swept.points.baseline_of(combination)?].as_ref();
        (0..subject.bars.len()).map(|at| baseline(at).map(|bar| bar.value).filter(|&value| value > 0.0)).collect()
    };
    let is_rate = Rates::default().named().any(|(name, _)| name == metric);
    if is_rate || subjects.iter().flat_map(divisors).all(|divisor| divisor.is_none()) {
        return false;
    }
    for subject in subjects {
        for (divisor, bar) in divisors(subject).into_iter().zip(&mut subject.bars) {
            *bar = bar.take().zip(divisor).map(|(bar, divisor)| Bar { value: bar.value / divisor, ..bar });
        }
    }
    true
}

fn mean(swept: &Swept, subjects: &[Subject], combination: usize) -> Option<Bar> {
    let ratios: Vec<_> =
        subjects.iter().filter_map(|subject| Some(subject.bars[combination].as_ref()?.value)).collect();
    let value = geometric_mean(&ratios).filter(|_| swept.is_complete(combination))?;
    Some(Bar { value, tooltip: format!("geometric mean: {}", decimal(value, 3)) })
}
