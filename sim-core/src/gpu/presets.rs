//! The built-in descriptions: the one table of GPUs, for both capture and replay.

use std::sync::OnceLock;

use super::Gpu;
use super::description::Fault;
use crate::base::unknown;

macro_rules! presets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../presets/", $name, ".toml")))),*] };
}

const ALL: &[(&str, &str)] = presets![
    "v100",
    "gv100",
    "rtx2060",
    "a100",
    "a40",
    "rtx-a6000",
    "rtx3070",
    "rtx3090",
    "l40",
    "rtx4090",
    "h100",
    "h100-pcie",
    "h200",
    "rtx5090"
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|&(name, _)| name)
}

fn position(name: &str) -> Result<usize, Fault> {
    let found = names().position(|known| known.eq_ignore_ascii_case(name));
    found.ok_or_else(|| Fault::new("base", unknown("GPU", name, names())))
}

pub(super) fn text(name: &str) -> Result<&'static str, Fault> {
    Ok(ALL[position(name)?].1)
}

/// Each preset is read only once, since most are built on a chain of others.
pub(super) fn read(name: &str) -> Result<&'static Gpu, Fault> {
    static READ: [OnceLock<Gpu>; ALL.len()] = [const { OnceLock::new() }; ALL.len()];
    let position = position(name)?;
    Ok(READ[position].get_or_init(|| Gpu::from_toml(ALL[position].1).expect("the presets are valid")))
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
