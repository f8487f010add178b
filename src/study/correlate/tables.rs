//! A comparison in words and tables, for the terminal and for the page alike.

use std::fmt;

use serde::Serialize;

use super::comparison::{Comparison, Kernel, LONG_KERNEL_CYCLES, QuantityErrors, kernels_of};
use super::quantity::CYCLES;
use super::statistics::{Errors, Pair};
use crate::io::Table;
use crate::io::number::{ABSENT, counted, decimal, grouped, percent};
use crate::io::text::printable;
use crate::report::marked;

const WORST_KERNELS: usize = 10;

/// A page has room to name the worst case of every quantity.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Width {
    Terminal,
    Page,
}

#[derive(Serialize)]
pub(super) struct Section {
    pub title: String,
    /// As [`Table`] takes them: `>` marks a column of numbers.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Section {
    fn new(title: impl Into<String>, headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        Self {
            title: title.into(),
            headings: headings.iter().map(|&heading| heading.into()).collect(),
            rows: rows.collect(),
        }
    }
}

impl Comparison {
    /// What was compared with what.
    pub(super) fn subject(&self) -> String {
        let runs = counted(self.runs.len() as u64, "run");
        let control_bits = if self.control_bits { "" } else { ", control bits ignored" };
        format!("{runs} on {}, caches {}{control_bits}", self.gpu, self.caches)
    }

    /// The figures to quote, each after its title.
    pub(super) fn headlines(&self) -> Vec<(String, String)> {
        let mean = self.mean_error.map_or("no cycles were measured".to_owned(), percent);
        let mut lines = vec![("Mean error of cycles over runs".to_owned(), marked(mean, self.mark()))];
        let worst =
            self.worst_run().map(|(run, error)| marked(format!("{} ({})", percent(error), run.name), run.mark()));
        lines.extend(worst.map(|worst| ("Worst run".into(), worst)));
        let long = format!("Kernels of over {} cycles", grouped(LONG_KERNEL_CYCLES));
        lines.extend(self.long_kernel_error.map(|error| (long, percent(error))));
        let stall = &self.largest_stall;
        if stall.long_kernels > 0 {
            let share = format!("{} of {}", stall.agreeing, counted(stall.long_kernels as u64, "long kernel"));
            lines.push(("Largest stall reason agrees in".into(), share));
        }
        let mean_and_worst = |errors: &Errors| {
            let worst = errors.worst_name.as_deref().unwrap_or(ABSENT);
            format!("{}, worst {} ({worst})", percent(errors.mean_absolute_error), signed(errors.worst))
        };
        if !self.probe_slopes.is_empty() {
            lines.push(("Mean error of probe slopes".into(), mean_and_worst(&self.probe_slopes)));
        }
        let others = self.other_simulators.iter();
        lines.extend(others.map(|(name, errors)| (format!("Mean error of {name}"), mean_and_worst(errors))));
        for (what, runs) in [("Failed", self.failures.len()), ("Left out", self.left_out.len())] {
            if runs > 0 {
                lines.push((format!("{what}, and not in these figures"), counted(runs as u64, "run")));
            }
        }
        lines
    }

    /// The tables that have rows.
    pub(super) fn sections(&self, width: Width) -> Vec<Section> {
        let long = format!("By kernel, those of over {} cycles alone", grouped(LONG_KERNEL_CYCLES));
        let sections = [
            self.runs(),
            self.kernels(width),
            self.errors("By kernel", width, |errors| &errors.by_kernel),
            self.errors(long, width, |errors| &errors.by_long_kernel),
            self.errors("By application, from the totals of its kernels", width, |errors| &errors.by_application),
            self.slopes(),
        ];
        sections.into_iter().filter(|section| !section.rows.is_empty()).collect()
    }

    fn runs(&self) -> Section {
        let others: Vec<_> = self.other_simulators.keys().map(|name| format!(">{name}")).collect();
        let mut headings = vec!["run", ">hardware", ">model", ">total"];
        let has_kernels = kernels_of(&self.runs).next().is_some();
        headings.extend([">kernels", ">error", ">long kernels"].iter().filter(|_| has_kernels));
        headings.extend(others.iter().map(String::as_str).chain([""]));
        let rows = self.runs.iter().map(|run| {
            let mut row = vec![run.name.clone()];
            row.extend(cycles(run.total.get(CYCLES.key)));
            if has_kernels {
                row.extend([grouped(run.kernels.len() as u64), percent(run.error), percent(run.long_kernel_error)]);
            }
            let other = |name| signed(run.other_simulators.get(name).and_then(|pair| pair.error));
            row.extend(self.other_simulators.keys().map(other).chain([run.mark().to_owned()]));
            row
        });
        Section::new("Cycles of each run", &headings, rows)
    }

    fn errors(&self, title: impl Into<String>, width: Width, level: fn(&QuantityErrors) -> &Errors) -> Section {
        let mut headings = vec!["", ">count", ">mean", ">90%", ">worst", ">bias", ">correlation", ">zero in hardware"];
        headings.extend((width == Width::Page).then_some("worst in"));
        let rows = self.quantities.iter().filter(|of| !level(of).is_empty()).map(|of| {
            let errors = level(of);
            let zeros = match (errors.zero_in_hardware, errors.zero_in_hardware_only) {
                (0, _) => String::new(),
                (all, 0) => all.to_string(),
                (all, only) => format!("{all} ({only} not in model)"),
            };
            let mut row = vec![
                format!("{}{}", of.quantity.title, if of.quantity.is_rate { " (points)" } else { "" }),
                grouped(errors.count as u64),
                percent(errors.mean_absolute_error),
                percent(errors.percentile_90),
                signed(errors.worst),
                signed(errors.bias),
                decimal(errors.correlation, 3),
                zeros,
            ];
            row.extend(errors.worst_name.clone().filter(|_| width == Width::Page));
            row
        });
        Section::new(marked(title.into(), self.mark()), &headings, rows)
    }

    /// The worst first. A page has all of them, so that each point of a plot has its row.
    fn kernels(&self, width: Width) -> Section {
        let error = |kernel: &Kernel| kernel.pairs.get(CYCLES.key).and_then(|pair| pair.error).map(f64::abs);
        let mut kernels: Vec<_> = kernels_of(&self.runs).collect();
        kernels.sort_by(|a, b| error(b.1).unwrap_or(-1.0).total_cmp(&error(a.1).unwrap_or(-1.0)));
        if width == Width::Terminal {
            kernels.retain(|(_, kernel)| error(kernel).is_some());
            kernels.truncate(WORST_KERNELS);
        }
        let rows = kernels.into_iter().map(|(run, kernel)| {
            let mut row = vec![kernel.label(run)];
            row.extend(cycles(kernel.pairs.get(CYCLES.key)));
            let stalls = kernel.largest_stall.as_ref().map(|stall| [stall.hardware.clone(), stall.model.clone()]);
            row.extend(stalls.unwrap_or_default().into_iter().chain([kernel.mark(run)]));
            row
        });
        let headings = ["kernel", ">hardware", ">model", ">error", "hardware's stall", "model's stall", ""];
        Section::new(if width == Width::Page { "Kernels, the worst first" } else { "Worst kernels" }, &headings, rows)
    }

    fn slopes(&self) -> Section {
        let rows = self.runs.iter().flat_map(|run| {
            run.slopes.iter().map(|slope| {
                let Pair { hardware, model, error } = slope.cycles;
                let names = [&run.name, &slope.probe, &slope.parameter].map(String::clone);
                names
                    .into_iter()
                    .chain([decimal(hardware, 2), decimal(model, 2), signed(error), run.mark().into()])
                    .collect()
            })
        });
        let headings = ["run", "probe", "parameter", ">hardware", ">model", ">error", ""];
        Section::new("Probe slopes, in cycles for each unit of length", &headings, rows)
    }
}

fn cycles(pair: Option<&Pair>) -> [String; 3] {
    let Some(pair) = pair else { return [ABSENT; 3].map(String::from) };
    [grouped(pair.hardware.round() as u64), grouped(pair.model.round() as u64), signed(pair.error)]
}

/// A fraction as `+12.3%`.
pub(super) fn signed(fraction: Option<f64>) -> String {
    fraction.map_or(ABSENT.into(), |fraction| format!("{:+.1}%", 100.0 * fraction))
}

/// The headlines come last, where a terminal leaves them in view.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Section { title, headings, rows } in self.sections(Width::Terminal) {
            let mut table = Table::new(&headings.iter().map(String::as_str).collect::<Vec<_>>());
            rows.iter().for_each(|row| table.row(row));
            writeln!(f, "{title}\n{table}")?;
        }
        if !self.caveats.is_empty() {
            self.caveats.iter().try_for_each(|caveat| writeln!(f, "caveat: {}", printable(caveat)))?;
            writeln!(f)?;
        }
        let mut headlines = Table::new(&["", ""]);
        self.headlines().iter().for_each(|(title, figure)| headlines.row([title, figure]));
        write!(f, "{}\n{headlines}", printable(&self.subject()))
    }
}
