//! What a replay tells its user. Each form is a [`Report`], which sees a kernel once and keeps little of it.

pub(crate) mod analysis;
mod caveats;
mod coverage;
mod csv;
mod gains;
mod html;
mod json;
mod page;
mod range_table;
mod ranges;
mod record;
mod run;
mod source;
mod substitutes;
mod summary;
mod terminal;
mod timeline;
mod totals;
mod transfers;

use std::io::Write;

use anyhow::Result;

use self::analysis::Analysis;
pub(crate) use self::caveats::{KernelCaveats, caveats_field, doubt_mark, marked};
pub(crate) use self::csv::Csv;
pub(crate) use self::gains::{Fix, Gain};
pub(crate) use self::html::Html;
pub(crate) use self::json::Json;
pub(crate) use self::page::{page_script, render_page};
pub(crate) use self::ranges::Ranges;
pub(crate) use self::run::Run;
pub(crate) use self::source::Sources;
pub(crate) use self::substitutes::{SUBSTITUTE_MEANING, substitute_mark, substitute_note};
pub(crate) use self::summary::Summary;
pub(crate) use self::timeline::Timeline;
pub(crate) use self::totals::{Ending, KernelSummary, Totals};

/// One form of the results.
pub(crate) trait Report {
    /// Takes the next kernel, in launch order.
    fn kernel(&mut self, kernel: &Analysis) -> Result<()>;

    /// Whether taking a kernel prints something, for which the progress bar must make way.
    fn prints_as_it_goes(&self) -> bool {
        false
    }

    /// Writes the report, once the replay has ended.
    fn write(&mut self, run: &Run, out: &mut dyn Write) -> Result<()>;
}
