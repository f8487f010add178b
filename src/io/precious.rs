//! Files that no output may replace. After a forgotten name, as in `--csv *.wtrace`, the shell supplies one of these.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use warpline_parser::files::decode_text;

/// The first line of a description that `replay calibrate` wrote.
pub(crate) const CALIBRATED_HEADING: &str = "# Written by `replay calibrate`.";
const WTRACE_START: &[u8] = b"\x89WTRACE\n";
/// How Accel-Sim's kernel files and kernel lists begin.
const TEXT_TRACE_STARTS: [&str; 3] = ["-kernel name", "kernel-", "Memcpy"];
const TRACE_EXTENSIONS: [&str; 5] = ["wtrace", "trace", "traceg", "tracez", "g"];
const DESCRIPTION_EXTENSIONS: [&str; 2] = ["toml", "config"];
const SCRIPT_EXTENSIONS: [&str; 3] = ["py", "sh", "rs"];
/// Those of C, C++ and CUDA.
const SOURCE_EXTENSIONS: [&str; 10] = ["cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hpp", "hxx", "inl"];

/// Whether `path` has the name of a C, C++ or CUDA file.
pub(crate) fn is_source(path: &Path) -> bool {
    has_extension(path, &SOURCE_EXTENSIONS)
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// What the existing file at `path` is, if a report must not replace it. Every report is text.
pub(super) fn kept_from_reports(path: &Path) -> io::Result<Option<&'static str>> {
    let start = first_bytes(path)?;
    let text = decode_text(&start);
    let begins_as_trace = TEXT_TRACE_STARTS.iter().any(|trace| text.trim_start().starts_with(trace));
    Ok(if start.is_empty() {
        None
    } else if start.starts_with(WTRACE_START) || begins_as_trace || has_extension(path, &TRACE_EXTENSIONS) {
        Some("a trace")
    } else if text.contains('\0') {
        Some("a binary file, such as a program or a compressed trace")
    } else if has_extension(path, &DESCRIPTION_EXTENSIONS) {
        Some("a configuration")
    } else {
        (is_source(path) || has_extension(path, &SCRIPT_EXTENSIONS) || text.starts_with("#!")).then_some("source code")
    })
}

/// The same for a plot as PDF, which may also replace an older PDF.
pub(super) fn kept_from_pdfs(path: &Path) -> io::Result<Option<&'static str>> {
    if first_bytes(path)?.starts_with(b"%PDF-") { Ok(None) } else { kept_from_reports(path) }
}

/// The same for a calibrated description, which may also replace an older one.
pub(super) fn kept_from_calibrations(path: &Path) -> io::Result<Option<&'static str>> {
    if first_bytes(path)?.starts_with(CALIBRATED_HEADING.as_bytes()) { Ok(None) } else { kept_from_reports(path) }
}

/// What the existing file at `path` is, if a new `.wtrace` must not replace it.
pub(super) fn kept_from_traces(path: &Path) -> io::Result<Option<&'static str>> {
    let start = first_bytes(path)?;
    let is_wtrace = start.is_empty() || start.starts_with(WTRACE_START) || has_extension(path, &["wtrace"]);
    Ok((!is_wtrace).then_some("not a .wtrace"))
}

fn first_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(1024).read_to_end(&mut start)?;
    Ok(start)
}
