//! How the commands meet the outside: output files, messages, signals, and text and numbers fit for people.

mod messages;
pub(crate) mod names;
pub(crate) mod number;
mod output;
pub(crate) mod plot;
pub(crate) mod precious;
pub(crate) mod sheet;
pub(crate) mod signals;
mod spool;
mod table;
pub(crate) mod text;

pub(crate) use messages::{Usage, inform, is_broken_pipe, note, progress_bar, send_warnings_to_stdout, warn};
pub(crate) use output::{Output, Outputs, print, write_json};
pub(crate) use precious::CALIBRATED_HEADING;
pub(crate) use spool::Spool;
pub(crate) use table::Table;
