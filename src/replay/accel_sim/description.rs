//! Turns Accel-Sim's options into a GPU description. `docs/from-accel-sim.md` has the table of what becomes what.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use warpline_sim_core::Gpu;

use super::options::Options;

/// A GPU, and the TOML that describes it.
pub(super) struct Description {
    pub gpu: Gpu,
    pub text: String,
}

/// A description in the making: a preset, and the keys that options change.
pub(super) struct Mapping<'a> {
    pub options: &'a mut Options,
    pub base: Gpu,
    changes: Vec<Change>,
}

struct Change {
    key: String,
    value: toml::Value,
    /// The options that it comes from.
    source: String,
}

/// The clocks of `-gpgpu_clock_domains`.
#[derive(Clone, Copy)]
pub(super) struct Clocks {
    pub sm_mhz: f64,
    pub crossbar_mhz: f64,
    pub dram_mhz: f64,
}

/// Describes the GPU of `options`. A key that they do not set comes from the preset for the architecture that they
/// name, or else from the preset for the trace.
pub(super) fn describe(options: &mut Options, preset_of_trace: &str) -> Result<Description> {
    let major = options.get("gpgpu_compute_capability_major", number::<u8>)?.map(u32::from);
    let minor = options.get("gpgpu_compute_capability_minor", number::<u8>)?.map_or(0, u32::from);
    let for_occupancy = options.get("gpgpu_occupancy_sm_number", number::<u32>)?;
    let architecture = major.map(|major| 10 * major + minor).or(for_occupancy.filter(|&number| number > 0));
    let base = Gpu::preset(architecture.map_or(preset_of_trace, |architecture| Gpu::preset_for(architecture)))?;
    let mut mapping = Mapping { options, base, changes: Vec::new() };
    if architecture.is_some_and(|architecture| architecture != mapping.base.architecture()) {
        mapping.set("energy.source", "", "gpgpu_compute_capability_major, since the base has another chip");
    }
    let clocks = mapping.clocks()?;
    mapping.sms()?;
    mapping.memory(clocks)?;
    mapping.address_map()?;
    mapping.finish()
}

impl Mapping<'_> {
    /// Gives `key` a value that comes from the options named in `source`.
    pub(super) fn set(&mut self, key: &str, value: impl Into<toml::Value>, source: &str) {
        let value = match value.into() {
            toml::Value::Float(exact) => ((exact * 1e3).round() / 1e3).into(),
            other => other,
        };
        self.changes.retain(|change| change.key != key);
        self.changes.push(Change { key: key.to_owned(), value, source: format!("-{source}") });
    }

    /// The value that `key` has by now.
    pub(super) fn current(&self, key: &str) -> f64 {
        let changed = self.changes.iter().find(|change| change.key == key).map(|change| &change.value);
        let changed = changed.and_then(|value| value.as_float().or(value.as_integer().map(|whole| whole as f64)));
        changed.or_else(|| self.base.number(key)).expect("the key is a number")
    }

    /// The option `name` as a whole number.
    pub(super) fn whole(&mut self, name: &str) -> Result<Option<u32>> {
        self.options.get(name, number)
    }

    /// Whether the switch `name` is on, if it was given.
    pub(super) fn switch(&mut self, name: &str) -> Result<Option<bool>> {
        Ok(self.whole(name)?.map(|value| value != 0))
    }

    /// Gives `key` the value of the option `name`, if there is one.
    pub(super) fn copy(&mut self, key: &str, name: &str) -> Result<()> {
        self.derive(key, name, number::<u32>)
    }

    /// Gives `key` what `interpret` makes of the option `name`, if there is one.
    pub(super) fn derive<T: Into<toml::Value>>(
        &mut self,
        key: &str,
        name: &str,
        interpret: impl FnOnce(&str) -> Result<T>,
    ) -> Result<()> {
        if let Some(value) = self.options.get(name, interpret)? {
            self.set(key, value, name);
        }
        Ok(())
    }

    /// Gives `key` the policy that the option `name` chooses, if the model has it.
    pub(super) fn choose(&mut self, key: &str, name: &str, policies: &[(&str, &str)]) -> Result<()> {
        let find = |value: &str| Ok(policies.iter().find(|(theirs, _)| *theirs == value).map(|&(_, ours)| ours));
        match self.options.get(name, find)? {
            Some(Some(policy)) => self.set(key, policy, name),
            Some(None) => {
                let known: Vec<_> = policies.iter().map(|&(theirs, _)| theirs).collect();
                self.options.refuse(name, format!("the model has only {}", known.join(" and ")));
            }
            None => {}
        }
        Ok(())
    }

    fn clocks(&mut self) -> Result<Option<Clocks>> {
        let name = "gpgpu_clock_domains";
        let parse = |value: &str| {
            let clocks: Vec<f64> = value.split(':').map(number).collect::<Result<_>>()?;
            let are_clocks = clocks.len() >= 4 && clocks.iter().all(|mhz| (1.0..=1e6).contains(mhz));
            ensure!(are_clocks, "expected four clocks in MHz, with `:` between them");
            Ok(clocks)
        };
        let clocks = self.options.get(name, parse)?.unwrap_or_default();
        let [sm_mhz, crossbar_mhz, l2_mhz, dram_mhz, ref of_a_fork @ ..] = clocks[..] else { return Ok(None) };
        if !of_a_fork.is_empty() {
            self.options.leave_out(name, "the clocks after the fourth".into());
        }
        self.set("sm.clock_mhz", sm_mhz, name);
        self.set("l2.clock_mhz", l2_mhz, name);
        // A configuration's latencies hold at its own clocks.
        self.set("l2.latency_clock_ratio", 0, name);
        Ok(Some(Clocks { sm_mhz, crossbar_mhz, dram_mhz }))
    }

    fn finish(mut self) -> Result<Description> {
        let base = self.base.name();
        let mut text = format!(
            "# Imported from Accel-Sim's options. Each value names its own; the rest is as in the base.\n\
             base = \"{base}\"\nname = \"accel-sim\"\ntitle = \"Accel-Sim's configuration over {base}\"\n"
        );
        self.changes.sort_by(|a, b| a.key.cmp(&b.key));
        let mut section = "";
        for Change { key, value, source } in &self.changes {
            let (table, name) = key.split_once('.').expect("every key lies in a section");
            if std::mem::replace(&mut section, table) != table {
                text += &format!("\n[{table}]\n");
            }
            text += &format!("{:<40} # {source}\n", format!("{name} = {value}"));
        }
        let gpu = Gpu::from_toml(&text).map_err(|error| {
            let line = error.line().and_then(|line| text.lines().nth(line - 1));
            let source =
                line.and_then(|line| line.split_once("# ")).map_or("Accel-Sim's options", |(_, source)| source);
            anyhow!("{source}: {}", error.message())
        })?;
        Ok(Description { gpu, text })
    }
}

/// A number with nothing after it.
pub(super) fn number<T: FromStr>(text: &str) -> Result<T> {
    text.trim().parse().ok().with_context(|| format!("`{text}` is not a number that this option can have"))
}

/// Exactly `N` numbers.
pub(super) fn numbers<T: FromStr, const N: usize>(text: &str, separator: char) -> Result<[T; N]> {
    let all: Vec<T> = text.split(separator).map(number).collect::<Result<_>>()?;
    all.try_into().map_err(|_| anyhow!("expected {N} numbers with `{separator}` between them"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(line: &str) -> Result<Gpu> {
        let words: Vec<_> = line.split_whitespace().map(String::from).collect();
        Ok(describe(&mut Options::from_arguments(&words)?, "v100")?.gpu)
    }

    #[test]
    fn sizes_and_rates_are_products_of_several_options() {
        let gpu = described(
            "-gpgpu_n_clusters 10 -gpgpu_n_cores_per_cluster 2 -gpgpu_clock_domains 1000:500:800:2000 \
             -gpgpu_n_mem 4 -gpgpu_n_sub_partition_per_mchannel 2 -gpgpu_cache:dl2 S:64:128:8,F:B:m:L:P,A:96:4,32:0,64 \
             -gpgpu_dram_buswidth 8 -dram_data_command_freq_ratio 4 -gpgpu_dram_timing_opt nbk=8:RCD=30:CL=20 \
             -dram_latency 90 -icnt_flit_size 40 -gpgpu_shader_core_pipeline 1536:32",
        );
        let expected = [
            ("sm.count", 20.0),
            ("sm.max_warps", 48.0),
            ("l2.slices", 8.0),
            ("l2.size_kib", 512.0),
            ("l2.slice_bytes_per_l2_cycle", 64.0),
            ("crossbar.response_bytes_per_cycle", 16.0),
            ("dram.bandwidth_gb_per_s", 256.0),
            ("dram.banks", 8.0),
            ("dram.rcd_ns", 15.0),
            ("dram.controller_ns", 90.0),
        ];
        let gpu = gpu.unwrap();
        assert_eq!(expected.map(|(key, _)| (key, gpu.number(key).unwrap())), expected);
    }

    #[test]
    fn an_option_acts_without_those_that_usually_go_with_it() {
        for (line, key, factor) in [
            ("-gpgpu_n_cores_per_cluster 2", "sm.count", 2.0),
            ("-gpgpu_n_mem 32", "dram.bandwidth_gb_per_s", 0.5),
            ("-gpgpu_n_mem_per_ctrlr 2", "dram.bandwidth_gb_per_s", 2.0),
            ("-gpgpu_clock_domains 1000:500:1000:877", "crossbar.response_bytes_per_cycle", 0.5),
            ("-gpgpu_n_chiplet_partition 2", "l2.partitions", 2.0),
            ("-gpgpu_dram_timing_opt nbk=32", "dram.banks", 2.0),
            ("-gpgpu_num_dp_units 1", "pipes.fp64.interval_cycles", 4.0),
            ("-specialized_unit_2 1,2,200,4,4,TEX", "pipes.texture.interval_cycles", 2.0),
            ("-gpgpu_cache:dl1 S:160:128:8,L:T:m:L:L,A:64:8,16", "l1.size_kib", 2.0),
            ("-dram_elimnate_rw_turnaround", "dram.turnaround_ns", 0.0),
        ] {
            let [before, after] = ["", line].map(|line| described(line).unwrap().number(key).unwrap());
            assert_eq!(after, factor * before, "{line}");
        }
    }

    #[test]
    fn latencies_for_ptx_count_only_without_those_for_traces() {
        let ptx =
            "-ptx_opcode_latency_int 3,13,7,9,145 -ptx_opcode_latency_tesnor 50 -ptx_opcode_latency_fp 5,13,4,4,39";
        let gpu = described(&format!("{ptx} -trace_opcode_latency_initiation_sp 2,2")).unwrap();
        let latency = |pipe| gpu.number(&format!("pipes.{pipe}.latency_cycles")).unwrap();
        assert_eq!(["alu", "imad", "tensor", "fp32"].map(latency), [3.0, 9.0, 50.0, 2.0]);
    }

    #[test]
    fn a_bad_value_names_its_option() {
        for (line, cause) in [
            ("-gpgpu_n_clusters 20x", "-gpgpu_n_clusters 20x: `20x` is not a number"),
            ("-gpgpu_n_clusters 0", "-gpgpu_n_clusters"),
            ("-gpgpu_l1_latency -5", "-gpgpu_l1_latency -5"),
            ("-trace_opcode_latency_initiation_sp 4", "expected 2 numbers"),
            ("-gpgpu_cache:dl1 S:4:128", "expected a cache"),
            ("-gpgpu_num_sched_per_core 0 -gpgpu_num_reg_banks 8", "-gpgpu_num_sched_per_core"),
        ] {
            let message = format!("{:#}", described(line).unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
    }
}
