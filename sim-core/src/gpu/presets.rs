//! The built-in descriptions: the one table of GPUs, for both capture and replay.

use super::description::Fault;
use crate::base::unknown;

macro_rules! presets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../presets/", $name, ".toml")))),*] };
}

const ALL: &[(&str, &str)] =
    presets!["v100", "gv100", "rtx2060", "a100", "rtx3070", "rtx4090", "h100", "h100-pcie", "h200", "rtx5090"];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|&(name, _)| name)
}

pub(super) fn text(name: &str) -> Result<&'static str, Fault> {
    let found = ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|&(_, text)| text).ok_or_else(|| Fault::new("base", unknown("GPU", name, names())))
}

pub(super) fn nearest(architecture: u32) -> &'static str {
    match architecture {
        1..=72 => "v100",
        73..=79 => "rtx2060",
        80..=85 => "a100",
        86..=88 => "rtx3070",
        89 => "rtx4090",
        120..=129 => "rtx5090",
        _ => "h100",
    }
}
