//! What a calibration found, as a description and as a summary.

use std::fmt::{self, Write};

use anyhow::Result;
use toml::{Table as Section, Value};
use warpline_sim_core::Gpu;

use crate::io::number::percent;
use crate::io::text::{escape_for_strings, printable};
use crate::io::{CALIBRATED_HEADING, Table};

/// A probe that is further off than this is listed.
const NOTABLE_ERROR: f64 = 0.1;

/// Where the value of a key that the probes can measure comes from.
pub(super) enum Origin {
    /// It was measured, by what is named.
    Measured(String),
    /// It is the base's, for this reason.
    Kept(String),
}

/// The model's error on each probe, as a fraction.
pub(super) struct Errors(pub Vec<(String, f64)>);

impl Errors {
    pub(super) fn mean(&self) -> f64 {
        self.0.iter().map(|(_, error)| error.abs()).sum::<f64>() / self.0.len().max(1) as f64
    }

    fn notable(&self) -> Vec<&(String, f64)> {
        let mut notable: Vec<_> = self.0.iter().filter(|(_, error)| error.abs() > NOTABLE_ERROR).collect();
        notable.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        notable
    }
}

pub(super) struct Outcome {
    pub base: Gpu,
    pub gpu: Gpu,
    pub origins: Vec<(&'static str, Origin)>,
    pub before: Errors,
    pub after: Errors,
}

impl Outcome {
    /// Every key with its source. It names no base, because its values must not change when a preset does.
    pub(super) fn description(&self) -> Result<String> {
        let mut text = format!("{CALIBRATED_HEADING}\n");
        self.remaining_error().lines().try_for_each(|line| writeln!(text, "{}", format!("# {line}").trim_end()))?;
        self.write_section(&mut text, "", &self.gpu.to_toml().parse()?)?;
        Ok(escape_for_strings(&text).into_owned())
    }

    fn write_section(&self, text: &mut String, prefix: &str, section: &Section) -> fmt::Result {
        for (name, value) in section.iter().filter(|(_, value)| !value.is_table()) {
            let origin = self.origins.iter().find(|(key, _)| key.strip_prefix(prefix) == Some(name));
            let source = match origin {
                _ if prefix.is_empty() => String::new(),
                _ if (prefix, name.as_str()) == ("energy.", "source") => {
                    format!("# to get energies, name the card; they are those of {}", printable(self.base.name()))
                }
                Some((_, Origin::Measured(by))) => format!("# measured: {by}"),
                _ => format!("# kept from {}", printable(self.base.name())),
            };
            writeln!(text, "{}", format!("{:31} {source}", format!("{name} = {value}")).trim_end())?;
        }
        for (name, value) in section {
            if let Value::Table(inner) = value {
                writeln!(text, "\n[{prefix}{name}]")?;
                self.write_section(text, &format!("{prefix}{name}."), inner)?;
            }
        }
        Ok(())
    }

    fn remaining_error(&self) -> String {
        let (notable, count) = (self.after.notable(), self.after.0.len());
        let mut table = Table::new(&["", ">"]);
        notable.iter().for_each(|(probe, error)| table.row([format!("  {probe}"), format!("{:+.0}%", 100.0 * error)]));
        format!(
            "The mean error of {count} probes is {}. With {} it was {}.\n\
             Probes that are still more than {:.0}% off: {}\n{table}",
            percent(self.after.mean()),
            printable(self.base.name()),
            percent(self.before.mean()),
            100.0 * NOTABLE_ERROR,
            notable.len(),
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut measured = Table::new(&["measured", ">base", ">now", "by"]);
        let mut kept = Table::new(&["kept from the base", ">value", "because"]);
        for (key, origin) in &self.origins {
            let [base, now] = [&self.base, &self.gpu].map(|gpu| gpu.number(key).unwrap_or_default().to_string());
            match origin {
                Origin::Measured(by) => measured.row([key, base.as_str(), &now, by]),
                Origin::Kept(reason) => kept.row([key, base.as_str(), reason]),
            }
        }
        writeln!(f, "{measured}\n{kept}No probe measures the other keys, which are kept too.\n")?;
        write!(f, "{}", self.remaining_error())
    }
}
