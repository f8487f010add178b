//! The built-in GPUs as a table, and any description written out in full.

use std::path::Path;

use anyhow::Result;
use warpline_sim_core::{Gpu, Mechanisms};

use super::gpu;
use crate::io::Table;
use crate::io::number::{ABSENT, bytes, decimal};

/// A description with every key. A preset that is written out in full keeps the comments that name its sources.
pub(crate) fn full_text(name: &Path, mechanisms: &Mechanisms) -> Result<String> {
    let resolved = gpu::load(name, mechanisms)?.to_toml();
    let Some(preset) = gpu::preset_name(name) else { return Ok(resolved) };
    let text = Gpu::preset_text(preset)?;
    if !text.lines().any(|line| line.starts_with("base")) {
        return Ok(text.to_owned() + &mechanisms.parameters_as_toml());
    }
    let sources: String = text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
    Ok(format!("{resolved}\n# Where these values come from:\n#\n{sources}"))
}

/// A row for each preset.
pub(crate) fn list() -> Result<Table> {
    let mut table =
        Table::new(&["name", "GPU", "arch", ">SMs", ">MHz", ">L2", ">GB/s", "energies of", "error against hardware"]);
    for name in Gpu::preset_names() {
        let gpu = Gpu::preset(name)?;
        let number = |key| decimal(gpu.number(key), 0);
        table.row([
            name,
            gpu.title(),
            &format!("sm_{}", gpu.architecture()),
            &number("sm.count"),
            &number("sm.clock_mhz"),
            &gpu.number("l2.size_kib").map(|kib| bytes(kib as u64 * 1024).replace(".00", "")).unwrap_or_default(),
            &number("dram.bandwidth_gb_per_s"),
            gpu.energy_source().unwrap_or(ABSENT),
            gpu.checked_against().unwrap_or("not measured"),
        ]);
    }
    Ok(table)
}
