//! `--csv`.

use std::io::Write;

use anyhow::Result;
use warpline_parser::{Dim3, NvtxRange};
use warpline_sim_core::Counter;

use super::analysis::{Amounts, Energy, Rates};
use super::{Analysis, Ending, Fix, Report, Run, caveats_field};
use crate::io::Spool;
use crate::io::text::{csv_text, demangle};

/// A row for each kernel. An absent figure is an empty field.
pub(crate) struct Csv {
    /// Each row as a list in JSON, with the kernel's own caveats. Those of the run are known only at its end.
    rows: Spool,
}

type Field = fn(&Analysis) -> String;

/// The columns before the energy, the rates and the counters.
const COLUMNS: &[(&str, Field)] = &[
    ("id", |kernel| kernel.result.launch.id.to_string()),
    ("name", |kernel| csv_text(kernel.name()).into_owned()),
    ("demangled_name", |kernel| csv_text(&demangle(kernel.name())).into_owned()),
    ("stream", |kernel| kernel.result.launch.stream.0.to_string()),
    ("start_cycle", |kernel| kernel.result.start_cycle.to_string()),
    ("cycles", |kernel| kernel.result.cycles.to_string()),
    ("warp_instructions", |kernel| kernel.count(Counter::WarpInstructions).to_string()),
    ("thread_instructions", |kernel| kernel.count(Counter::ThreadInstructions).to_string()),
    ("partial", |kernel| kernel.result.partial.to_string()),
    ("launch_cycles", |kernel| kernel.result.launch_cycles.to_string()),
    ("seconds", |kernel| kernel.machine.seconds(kernel.result.cycles).to_string()),
    ("grid", |kernel| shape(kernel.result.launch.grid)),
    ("block", |kernel| shape(kernel.result.launch.block)),
    ("registers", |kernel| kernel.result.launch.registers.to_string()),
    ("shared_bytes", |kernel| kernel.result.launch.shared_bytes.to_string()),
    ("limiter", |kernel| kernel.limiter().name.to_owned()),
    ("substitute", |kernel| kernel.result.launch.is_substitute.to_string()),
    ("ranges", |kernel| csv_text(&NvtxRange::path(&kernel.result.launch.ranges)).into_owned()),
    ("cycles_low", |kernel| kernel.result.cycle_bounds.map(|[low, _]| low.to_string()).unwrap_or_default()),
    ("cycles_high", |kernel| kernel.result.cycle_bounds.map(|[_, high]| high.to_string()).unwrap_or_default()),
    ("notes", |kernel| csv_text(&kernel.findings().join(" | ")).into_owned()),
];

impl Csv {
    pub(crate) fn new() -> Self {
        Self { rows: Spool::new() }
    }
}

impl Report for Csv {
    fn kernel(&mut self, kernel: &Analysis) -> Result<()> {
        let facts = COLUMNS.iter().map(|(_, field)| field(kernel));
        let figures = Energy::columns(kernel.energy.as_ref()).chain(kernel.rates().named().map(|(_, rate)| rate));
        let figures = figures.map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default());
        let counts = kernel.result.named_counters().map(|(_, count)| count.to_string());
        let fields: Vec<_> = facts.chain(figures).chain(counts).collect();
        self.rows.append(serde_json::to_vec(&(kernel.result.launch.id, fields, &kernel.result.caveats))?)
    }

    fn write(&mut self, run: &Run, out: &mut dyn Write) -> Result<()> {
        let facts = COLUMNS.iter().map(|&(name, _)| name.to_owned());
        let rates = Rates::default().named().map(|(name, _)| name.to_owned());
        let heading = facts.chain(Energy::column_names()).chain(rates).chain(Amounts::count_names());
        let heading = heading.chain(run.gpu.mechanism_counters().into_iter().map(|counter| counter.name()));
        let fixes = if run.gains.is_some() { &Fix::ALL[..] } else { &[] };
        let heading = heading.chain(fixes.iter().map(|fix| format!("speedup_with_{}", fix.title().replace(' ', "_"))));
        let partial = COLUMNS.iter().position(|&(name, _)| name == "partial").expect("it is a column");

        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(heading.chain(["caveats".to_owned()]))?;
        for row in serde_json::Deserializer::from_reader(self.rows.reader()?).into_iter() {
            let (id, mut fields, caveats): (u64, Vec<String>, Vec<String>) = row?;
            // A table has no top, so each row says what is doubted about the whole run.
            if run.totals.ending == Ending::IncompleteTrace {
                fields[partial] = true.to_string();
            }
            let gain = |fix| run.gains.iter().flatten().find(|gain| (gain.id, gain.fix) == (id, fix));
            fields.extend(fixes.iter().map(|&fix| gain(fix).map(|gain| gain.speedup.to_string()).unwrap_or_default()));
            fields.push(caveats_field(caveats.iter().map(String::as_str).chain(run.totals.run_caveats())));
            csv.write_record(fields)?;
        }
        Ok(csv.flush()?)
    }
}

/// Not `(8,1,1)`, which a spreadsheet takes for a negative number.
fn shape(Dim3 { x, y, z }: Dim3) -> String {
    format!("{x}x{y}x{z}")
}
