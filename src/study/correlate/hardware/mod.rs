//! What was measured on a real GPU, as Nsight Compute, Nsight Systems, nvprof and spreadsheets write it.
//!
//! [`table`] and [`text`] cut a file into records whose figures are still text, and [`record`] interprets those.

mod number;
mod record;
mod table;
mod text;
mod timeline;
mod totals;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use warpline_parser::files::read_text;

use super::quantity::Metrics;
use record::Reader;
use table::{Layout, Table};
pub(super) use totals::{Total, Totals};

/// The kernels of one run. They are in launch order, unless the profile is a summary.
#[derive(Debug)]
pub(super) struct Profile {
    pub path: PathBuf,
    pub method: Method,
    pub kernels: Vec<Measured>,
}

/// How a profiler treated the program. A replay must treat the trace in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// It ran the kernels one at a time to read their counters, and may have emptied the caches before each.
    Counters,
    /// It only noted when kernels began and ended, so the caches stayed warm.
    Timestamps { kernels_may_overlap: bool },
}

/// One launch or, in a summary, the mean of several.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Measured {
    pub line: u64,
    /// Mangled or not, as the profiler was told.
    pub name: String,
    pub grid: Option<Shape>,
    pub block: Option<Shape>,
    /// How many launches the figures are the mean of. Only a summary has this.
    pub launches: Option<u64>,
    pub metrics: Metrics,
    /// Whether its only measure of time was printed with fewer than three digits.
    pub has_rounded_duration: bool,
    /// The clocks of the SMs and of L2 while it ran.
    pub clocks_mhz: [Option<f64>; 2],
}

/// The size of a grid or a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Dimensions([u64; 3]),
    /// Older profilers give only the product.
    Volume(u64),
}

impl Shape {
    pub(super) fn is(self, dimensions: [u64; 3]) -> bool {
        self == Self::Dimensions(dimensions)
            || self == Self::Volume(dimensions.into_iter().fold(1, u64::saturating_mul))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dimensions([x, y, z]) => write!(f, "({x}, {y}, {z})"),
            Self::Volume(volume) => write!(f, "size {volume}"),
        }
    }
}

impl Profile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let table = Table::find(path, text);
        let mut records = table.as_ref().map_or_else(|| text::records(path, text), Table::records)?;
        let reader = Reader::new(path, &records);
        let method = match table.as_ref().map(Table::layout) {
            Some(Layout::Timeline) => {
                Method::Timestamps { kernels_may_overlap: timeline::put_in_launch_order(&mut records, &reader)? }
            }
            Some(Layout::TimeSummary) => Method::Timestamps { kernels_may_overlap: true },
            _ => Method::Counters,
        };
        let kernels = records.iter().map(|record| reader.measured(record)).collect::<Result<Vec<_>>>()?;

        let shown = path.display();
        if kernels.iter().all(|kernel| kernel.metrics.is_empty()) {
            let complaint = text.lines().find(|line| line.starts_with("==ERROR==") || line.starts_with("==WARNING=="));
            let complaint = complaint.map_or(String::new(), |line| format!(" (it says `{line}`)"));
            bail!(
                "{shown} has no profiled kernels with cycles, durations or known counters{complaint}; \
                 `trace profile` writes such a file"
            );
        }
        let is_uniform = kernels.iter().all(|kernel| kernel.launches.is_some() == kernels[0].launches.is_some());
        ensure!(is_uniform, "{shown} has both a summary and single launches; keep only one of them");
        Ok(Self { path: path.to_owned(), method, kernels })
    }

    pub(super) fn is_summary(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.launches.is_some())
    }
}

#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(text: &str) {
    let _ = (Profile::parse(Path::new("fuzz"), text), Totals::parse(Path::new("fuzz"), text));
}

#[cfg(test)]
mod tests;
