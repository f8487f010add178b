//! A kernel's figures as a file spells them, and what they mean.

use std::path::Path;

use anyhow::{Result, ensure};

use super::number::{Notation, hertz_in, is_ambiguous, seconds_in, unit_factor};
use super::{Measured, Shape};
use crate::io::sheet::{Row, error_at};
use crate::study::correlate::quantity::{self, CYCLES, DURATIONS, Metrics, compared_metric};

/// What profilers call the number of launches in a row of a summary.
pub(super) const LAUNCHES: [&str; 3] = ["Invocations", "Instances", "Calls"];

/// What Nsight Compute calls the clocks of the SMs and of L2.
const CLOCKS: [&str; 2] = ["gpc__cycles_elapsed.avg.per_second", "lts__cycles_elapsed.avg.per_second"];

/// A launch, or a row of a summary.
#[derive(Default)]
pub(super) struct Record<'a> {
    pub line: u64,
    pub name: &'a str,
    pub fields: Vec<Field<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub line: u64,
    pub name: &'a str,
    pub unit: &'a str,
    pub value: &'a str,
}

impl<'a> Record<'a> {
    /// The cells of `row`, under the titles in `heading`.
    pub(super) fn of_row(heading: &'a Row, units: Option<&'a Row>, row: &'a Row) -> Self {
        let field = |(column, title): (usize, &'a String)| {
            Field::new(row.line, title, units.map_or("", |units| units.cell(column)), row.cell(column))
        };
        Self { line: row.line, name: "", fields: heading.cells.iter().enumerate().map(field).collect() }
    }

    /// The first field that has one of `names`, and a value.
    pub(super) fn field(&self, names: &[&str]) -> Option<&Field<'a>> {
        let has = |field: &&Field, name| field.name.eq_ignore_ascii_case(name) && field.is_present();
        names.iter().find_map(|name| self.fields.iter().find(|field| has(field, name)))
    }
}

impl<'a> Field<'a> {
    pub(super) fn new(line: u64, title: &'a str, unit: &'a str, value: &'a str) -> Self {
        let (name, unit_in_title) = split_title(title);
        Self { line, name, unit: if unit.is_empty() { unit_in_title } else { unit }, value }
    }

    /// Whether the profiler had a figure to give.
    pub(super) fn is_present(&self) -> bool {
        const ABSENT: [&str; 8] = ["", "-", "n/a", "(!) n/a", "nan", "none", "<overflow>", "<invalid>"];
        !ABSENT.iter().any(|absent| self.value.eq_ignore_ascii_case(absent))
    }

    /// The value of its last printed digit, in its own unit.
    pub(super) fn last_place(&self) -> f64 {
        let decimals = self.value.rsplit_once(['.', ',']).map_or(0, |(_, decimals)| decimals.len());
        if seconds_in(self.unit) == Some(1e-9) { 1.0 } else { 0.1_f64.powf(decimals as f64) }
    }
}

/// The name and the unit in a title such as `Duration (ns)` or `Duration [us]`. Nsight Compute can also put a metric's
/// name after its label, as in `Elapsed Cycles (gpc__cycles_elapsed.max)`.
pub(super) fn split_title(title: &str) -> (&str, &str) {
    match title.strip_suffix([')', ']']).and_then(|open| open.rsplit_once(['(', '['])) {
        Some((_, metric)) if metric.contains("__") => (metric, ""),
        Some((name, unit)) => (name.trim_end(), unit),
        None => (title, ""),
    }
}

/// Interprets the fields of one file.
pub(super) struct Reader<'a> {
    path: &'a Path,
    notation: Option<Notation>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(path: &'a Path, records: &[Record]) -> Self {
        // These are written with points in every language.
        let fields = records.iter().flat_map(|record| &record.fields);
        let figures = fields.filter(|field| !["CC", "Host Name"].contains(&field.name));
        Self { path, notation: Notation::of(figures.map(|field| field.value)) }
    }

    pub(super) fn measured(&self, record: &Record) -> Result<Measured> {
        let mut measured = Measured {
            line: record.line,
            name: record.name.to_owned(),
            grid: self.shape(record, "Grid", "Grd")?,
            block: self.shape(record, "Block", "Blk")?,
            launches: record.field(&LAUNCHES).map(|field| self.whole(field, field.value)).transpose()?,
            metrics: self.metrics(record)?,
            has_rounded_duration: false,
            clocks_mhz: CLOCKS.map(|name| self.megahertz(record.field(&[name])?)),
        };
        if let Some(field) = record.field(&DURATIONS).filter(|_| CYCLES.of(&measured.metrics).is_none()) {
            let seconds = self.seconds(field)?;
            ensure!(seconds > 0.0, self.error(field, "which is too coarse; export durations in nanoseconds"));
            // Nsight Systems prints four decimals, however large the unit is.
            measured.has_rounded_duration =
                seconds_in(field.unit) > Some(1e-6) && self.number(field, false)? < 99.5 * field.last_place();
            measured.metrics.insert(DURATIONS[0].to_owned(), seconds);
        }
        Ok(measured)
    }

    /// The counters that are compared. If a name appears twice, the first figure counts.
    pub(super) fn metrics(&self, record: &Record) -> Result<Metrics> {
        // Nsight Compute's `inst_executed`, unlike nvprof's, can be a list with a figure for each instruction.
        let is_list = |field: &Field| field.name == "inst_executed" && field.value.contains([';', '(']);
        let mut metrics = Metrics::new();
        for field in record.fields.iter().filter(|field| field.is_present() && !is_list(field)) {
            let is_new = |metric: &&str| !DURATIONS.contains(metric) && !metrics.contains_key(*metric);
            if let Some(metric) = compared_metric(field.name).filter(is_new) {
                metrics.insert(metric.to_owned(), self.value(field)?);
            }
        }
        Ok(metrics)
    }

    /// A plain count, or a rate.
    pub(super) fn value(&self, field: &Field) -> Result<f64> {
        let unknown = format!("in the unknown unit `{}`; profile with `--print-units base`", field.unit);
        let factor = unit_factor(field.unit).ok_or_else(|| self.error(field, &unknown))?;
        let metric = compared_metric(field.name).unwrap_or(field.name);
        let number = self.number(field, factor == 1.0 && !quantity::is_rate(metric))?;
        let is_whole = [".sum", ".max", "_cycles", "Elapsed Cycles"].iter().any(|end| metric.ends_with(end));
        ensure!(
            !(is_whole && factor == 1.0 && number.fract() != 0.0 && is_ambiguous(field.value)),
            self.error(field, "which is no whole count; save the file without thousands separators")
        );
        Ok(number * factor)
    }

    pub(super) fn seconds(&self, field: &Field) -> Result<f64> {
        let no_unit = || self.error(field, "without a unit of time; keep the profiler's row of units");
        let unit = seconds_in(field.unit).ok_or_else(no_unit)?;
        Ok(self.number(field, unit == 1e-9)? * unit)
    }

    /// No comparison needs a clock, so one that cannot be read counts as absent.
    fn megahertz(&self, field: &Field) -> Option<f64> {
        Some(self.number(field, false).ok()? * hertz_in(field.unit)? / 1e6)
    }

    /// If nothing else in the file tells how to read `1,234` or `1.234`, it is accepted only where the English reading
    /// is the natural one: grouped digits in a count, and decimals in anything else.
    fn number(&self, field: &Field, is_count: bool) -> Result<f64> {
        let text = field.value.trim_end_matches('%').trim_end();
        ensure!(
            self.notation.is_some() || !is_ambiguous(text) || text.contains(',') == is_count,
            self.error(field, "which could have thousands or decimals; save the file without thousands separators")
        );
        let number = self.notation.unwrap_or(Notation::Point).parse(text);
        // Larger numbers could overflow in the statistics.
        let number = number.filter(|&number| number <= u64::MAX as f64);
        number.ok_or_else(|| self.error(field, "which is not a number as the rest of the file writes them"))
    }

    /// The whole number `text`, which is all or part of the value of `field`.
    pub(super) fn whole(&self, field: &Field, text: &str) -> Result<u64> {
        let notations = self.notation.into_iter().chain([Notation::Point, Notation::Comma]);
        let mut readings = notations.filter_map(|notation| notation.parse(text.trim()));
        let whole = readings.find(|number| number.fract() == 0.0);
        whole.map(|number| number as u64).ok_or_else(|| self.error(field, "which is not a whole number"))
    }

    /// The size `of` the `Grid` or the `Block`, which Nsight Systems abbreviates to `short`.
    fn shape(&self, record: &Record, of: &str, short: &str) -> Result<Option<Shape>> {
        let find = |title: String| record.field(&[&title]);
        for prefix in [&format!("launch__{of}_dim_"), &format!("{of} "), short] {
            if let [Some(x), Some(y), Some(z)] = ['x', 'y', 'z'].map(|axis| find(format!("{prefix}{axis}"))) {
                let [x, y, z] = [x, y, z].map(|field| self.whole(field, field.value));
                return Ok(Some(Shape::Dimensions([x?, y?, z?])));
            }
        }
        let Some(field) = find(format!("{of} Size")).or_else(|| find(format!("launch__{of}_size"))) else {
            return Ok(None);
        };
        let bracketed = field.value.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let axes = bracketed.unwrap_or(field.value);
        let separator = if bracketed.is_some() && !axes.contains(", ") { "," } else { ", " };
        let size = |text| self.whole(field, text);
        Ok(Some(match axes.split(separator).collect::<Vec<_>>()[..] {
            [x, y, z] => Shape::Dimensions([size(x)?, size(y)?, size(z)?]),
            _ => Shape::Volume(size(field.value)?),
        }))
    }

    fn error(&self, field: &Field, cause: &str) -> anyhow::Error {
        error_at(self.path, field.line, format_args!("{} is `{}`, {cause}", field.name, field.value))
    }
}
