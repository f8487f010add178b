//! What goes to standard error: notes, warnings and progress, and the kinds of error that are told apart.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::text::printable;

/// A mistake on the command line that only shows after parsing. It ends the process with status 2.
#[derive(Debug)]
pub(crate) struct Usage(pub String);

impl Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Whether `error` only says that the reader of an output has gone.
pub(crate) fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| io_error_kind(cause) == Some(io::ErrorKind::BrokenPipe))
}

fn io_error_kind(cause: &(dyn std::error::Error + 'static)) -> Option<io::ErrorKind> {
    let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
    let kind = kind.or_else(|| cause.downcast_ref::<serde_json::Error>()?.io_error_kind());
    kind.or_else(|| match cause.downcast_ref::<csv::Error>()?.kind() {
        csv::ErrorKind::Io(error) => Some(error.kind()),
        _ => None,
    })
}

static WARNINGS_GO_TO_STDOUT: AtomicBool = AtomicBool::new(false);

/// From now on, [`warn`] and [`inform`] print to standard output. Errors stay on standard error.
pub(crate) fn send_warnings_to_stdout() {
    WARNINGS_GO_TO_STDOUT.store(true, Ordering::Relaxed);
}

/// Prints a warning, normally to standard error.
pub(crate) fn warn(message: impl Display) {
    inform(format_args!("warning: {message}"));
}

/// Prints a message where warnings go.
pub(crate) fn inform(message: impl Display) {
    if WARNINGS_GO_TO_STDOUT.load(Ordering::Relaxed) { write_lines(io::stdout(), message) } else { note(message) }
}

/// Prints a message to standard error. Unlike `eprintln!`, it survives a closed stream and disarms escape sequences.
pub(crate) fn note(message: impl Display) {
    write_lines(io::stderr(), message);
}

fn write_lines(mut stream: impl Write, message: impl Display) {
    let lines: String = message.to_string().lines().map(|line| format!("{}\n", printable(line))).collect();
    // Nowhere is left to report that the stream has failed.
    let _ = stream.write_all(lines.as_bytes());
}

/// A bar that counts up to `count` `things`, on standard error if that is a terminal.
pub(crate) fn progress_bar(count: usize, things: &str) -> ProgressBar {
    let template = format!("{{wide_bar}} {{human_pos}}/{{human_len}} {things}, {{elapsed}} {{msg}}");
    let style = ProgressStyle::with_template(&template).expect("the template is valid");
    let bar = ProgressBar::new(count as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_secs(1));
    bar
}
