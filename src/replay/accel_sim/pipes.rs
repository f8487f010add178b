//! Accel-Sim's options for the execution units of an SM.

use anyhow::{Context, Result, ensure};

use super::description::{Mapping, number, numbers};

/// A kind of unit, and the pipes that stand for it.
struct Unit {
    /// The ending of its `-trace_opcode_latency_initiation_` option.
    in_traces: &'static str,
    /// The ending of its `-ptx_opcode_latency_` and `-ptx_opcode_initiation_` options.
    in_ptx: &'static str,
    /// The options that count such units. If the first says 0, the units of the second do the work.
    counts: &'static [&'static str],
    pipes: &'static [&'static str],
}

const SP_UNITS: &str = "gpgpu_num_sp_units";
const SFU_UNITS: &str = "gpgpu_num_sfu_units";
const UNITS: [Unit; 5] = [
    Unit {
        in_traces: "int",
        in_ptx: "int",
        counts: &["gpgpu_num_int_units", SP_UNITS],
        pipes: &["alu", "imad", "imad_wide"],
    },
    Unit { in_traces: "sp", in_ptx: "fp", counts: &[SP_UNITS], pipes: &["fp32", "fp16"] },
    Unit { in_traces: "dp", in_ptx: "dp", counts: &["gpgpu_num_dp_units", SFU_UNITS], pipes: &["fp64"] },
    Unit { in_traces: "sfu", in_ptx: "sfu", counts: &[SFU_UNITS], pipes: &["xu"] },
    Unit { in_traces: "tensor", in_ptx: "tensor", counts: &["gpgpu_num_tensor_core_units"], pipes: &["tensor"] },
];

/// The pipes that Accel-Sim's opcode tables send to `-specialized_unit_1` and onwards.
const SPECIALIZED_UNITS: [&str; 4] = ["branch", "texture", "tensor", "uniform"];

/// A number, with the option that it comes from.
type Sourced = (u32, String);

impl Mapping<'_> {
    pub(super) fn pipes(&mut self) -> Result<()> {
        for Unit { in_traces, in_ptx, counts, pipes } in UNITS {
            let mut units = None;
            for &name in counts {
                let count = self.whole(name)?;
                units = units.or(count.filter(|&count| count > 0).map(|count| (count, name.to_owned())));
                if count.is_none() {
                    break;
                }
            }
            let of_traces = self.pair(&format!("trace_opcode_latency_initiation_{in_traces}"))?;
            // Accel-Sim spells it so.
            let latencies = format!("ptx_opcode_latency_{}", in_ptx.replace("tensor", "tesnor"));
            let intervals = format!("ptx_opcode_initiation_{in_ptx}");
            for pipe in pipes {
                let of_ptx = [self.ptx_cycles(&latencies, pipe)?, self.ptx_cycles(&intervals, pipe)?];
                self.time_pipe(pipe, of_traces.clone().map_or(of_ptx, |pair| pair.map(Some)), units.clone());
            }
        }
        for (index, pipe) in (1..).zip(SPECIALIZED_UNITS) {
            let name = format!("specialized_unit_{index}");
            let count = |value: &str| number(value.split(',').nth(1).context("expected a unit such as 1,4,4,4,4,BRA")?);
            let units = self.options.get(&name, count)?.filter(|&count| count > 0).map(|count| (count, name));
            let timing = self.pair(&format!("trace_opcode_latency_initiation_spec_op_{index}"))?;
            self.time_pipe(pipe, timing.map_or([None, None], |pair| pair.map(Some)), units);
        }
        Ok(())
    }

    /// The latency and the interval that the option `name` gives.
    fn pair(&mut self, name: &str) -> Result<Option<[Sourced; 2]>> {
        self.options.get(name, |pair| Ok(numbers(pair, ',')?.map(|cycles| (cycles, name.to_owned()))))
    }

    /// The cycles for `pipe` in a list for `ADD,MAX,MUL,MAD,DIV`. A pipe takes the slowest of the operations that are
    /// most of its work. Machine code has no division.
    fn ptx_cycles(&mut self, name: &str, pipe: &str) -> Result<Option<Sourced>> {
        self.options.get(name, |list| {
            let list: Vec<u32> = list.split(',').map(number).collect::<Result<_>>()?;
            let places: &[usize] = match pipe {
                "alu" | "xu" | "tensor" => &[0],
                "imad" | "imad_wide" => &[2, 3],
                _ => &[0, 2, 3],
            };
            ensure!(places.iter().all(|&place| place < list.len()), "expected cycles for ADD,MAX,MUL,MAD,DIV");
            Ok((places.iter().fold(0, |most, &place| list[place].max(most)), name.to_owned()))
        })
    }

    /// Gives each sub-core one `pipe`, as fast as its share of the SM's `units`.
    fn time_pipe(&mut self, pipe: &str, [latency, interval]: [Option<Sourced>; 2], units: Option<Sourced>) {
        if let Some((cycles, source)) = latency {
            self.set(&format!("pipes.{pipe}.latency_cycles"), cycles, &source);
        }
        let (key, sub_cores) = (format!("pipes.{pipe}.interval_cycles"), self.sub_cores());
        let Some((_, source)) = interval.as_ref().or(units.as_ref()) else { return };
        let cycles = interval.as_ref().map_or(self.base.number(&key).unwrap_or(1.0) as u32, |&(cycles, _)| cycles);
        let count = units.as_ref().map_or(sub_cores, |&(count, _)| count);
        if interval.is_some() || count != sub_cores {
            self.set(&key, cycles.saturating_mul(sub_cores).div_ceil(count).max(1), source);
        }
        match pipe {
            "fp32" if interval.is_some() => self.set("pipes.fp32_count", 1, source),
            "tensor" if interval.is_some() => self.set("pipes.tensor_fp32_percent", 100, source),
            _ => {}
        }
    }
}
