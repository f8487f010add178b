//! The summary on standard output, which fits a screen or two however many kernels there are.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;

use super::analysis::{Amounts, Rates};
use super::coverage::Coverage;
use super::source::Sources;
use super::terminal::Description;
use super::{Analysis, Report, Run, doubt_mark, gains, marked, range_table, substitute_mark, terminal};
use crate::io::Spool;
use crate::io::Table;
use crate::io::names::ShortNames;
use crate::io::number::{counted, decimal, grouped, percent, scaled};
use crate::io::text::printable;

/// Up to this many launches are described one by one. More are grouped by function.
const LAUNCHES_DESCRIBED: u64 = 10;
const FUNCTIONS_LISTED: usize = 20;
const FUNCTIONS_DESCRIBED: usize = 5;
/// The room for a name in a table, and in the heading of a launch.
const NAME_WIDTH: usize = 52;
const HEADING_NAME_WIDTH: usize = 72;

/// The default report.
pub(crate) struct Summary {
    /// Present with `--detail`, which describes every launch in full.
    sources: Option<Sources>,
    launches: u64,
    /// Each as JSON.
    descriptions: Spool,
    functions: HashMap<String, Function>,
}

/// All launches of one kernel function.
#[derive(Default)]
struct Function {
    launches: u64,
    cycles: u64,
    coverage: Coverage,
    amounts: Amounts,
    partial: bool,
    has_caveats: bool,
    is_substitute: bool,
    longest: Option<Longest>,
}

struct Longest {
    cycles: u64,
    limiter: &'static str,
    description: Description,
}

impl Summary {
    pub(crate) fn new(sources: Option<Sources>) -> Self {
        Self { sources, launches: 0, descriptions: Spool::new(), functions: HashMap::new() }
    }

    fn describes_each_launch(&self) -> bool {
        self.sources.is_some() || self.launches <= LAUNCHES_DESCRIBED
    }
}

impl Report for Summary {
    fn kernel(&mut self, kernel: &Analysis) -> Result<()> {
        self.launches += 1;
        self.functions.entry(kernel.name().to_owned()).or_default().add(kernel);
        if self.describes_each_launch() {
            let mut description = terminal::describe(kernel);
            description.text.extend(self.sources.as_mut().map(|sources| terminal::detail(kernel, sources)));
            self.descriptions.append(serde_json::to_vec(&description)?)?;
        }
        Ok(())
    }

    fn write(&mut self, run: &Run, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}", printable(&format!("{} on {} ({})", run.trace, run.gpu.name(), run.setting())))?;
        let names = |width| ShortNames::new(self.functions.keys().map(String::as_str), width);
        let (names, heading_names) = (names(NAME_WIDTH), names(HEADING_NAME_WIDTH));
        let caveats = if self.describes_each_launch() {
            for description in serde_json::Deserializer::from_reader(self.descriptions.reader()?).into_iter() {
                Description::write(&description?, &heading_names, out)?;
            }
            run.totals.run_caveats().map(String::from).collect()
        } else {
            write_functions(out, &self.functions, [&names, &heading_names], run)?;
            run.totals.caveats()
        };
        range_table::write(&run.ranges, &names, out)?;
        run.gains.iter().try_for_each(|gains| gains::write(gains, &names, out))?;
        write_totals(out, run)?;
        self.sources.iter().for_each(Sources::explain_absence);
        Ok(caveats.iter().try_for_each(|caveat| writeln!(out, "caveat: {}", printable(caveat)))?)
    }
}

impl Function {
    fn add(&mut self, kernel: &Analysis) {
        let cycles = kernel.result.cycles;
        self.launches += 1;
        self.cycles += cycles;
        self.coverage.add(kernel.result);
        self.amounts += &kernel.amounts;
        self.partial |= kernel.result.partial;
        self.has_caveats |= !kernel.result.caveats.is_empty();
        self.is_substitute |= kernel.result.launch.is_substitute;
        if self.longest.as_ref().is_none_or(|longest| cycles > longest.cycles) {
            self.longest =
                Some(Longest { cycles, limiter: kernel.limiter().name, description: terminal::describe(kernel) });
        }
    }
}

fn write_functions(
    out: &mut dyn Write,
    functions: &HashMap<String, Function>,
    [names, heading_names]: [&ShortNames; 2],
    run: &Run,
) -> Result<()> {
    let mut functions: Vec<_> = functions.iter().collect();
    functions.sort_by_key(|&(name, function)| (Reverse(function.coverage.cycles()), name));
    let mut headings = vec!["kernel", ">launches", ">cycles", ">share", ">IPC per SM", ">L1 hits", ">L2 hits"];
    headings.extend(run.machine.energy_model.is_some().then_some(">energy").into_iter().chain(["limiter", ""]));
    let mut table = Table::new(&headings);
    for (name, function) in functions.iter().take(FUNCTIONS_LISTED) {
        let rates = Rates::of(&function.amounts, &run.machine);
        let mut cells = vec![
            names.get(name).to_owned(),
            grouped(function.launches),
            grouped(function.cycles),
            percent(run.ranges.share(&function.coverage)),
            decimal(rates.ipc_per_sm, 2),
            percent(rates.l1_hit_rate),
            percent(rates.l2_hit_rate),
        ];
        cells.extend(run.machine.energy(&function.amounts, function.cycles).map(|energy| scaled(energy.joules(), "J")));
        cells.extend([
            function.longest.as_ref().map(|longest| longest.limiter).unwrap_or_default().to_owned(),
            marked(
                substitute_mark(function.is_substitute).to_owned(),
                doubt_mark(function.partial, function.has_caveats),
            ),
        ]);
        table.row(cells);
    }
    write!(out, "\n{table}")?;
    if functions.len() > FUNCTIONS_LISTED {
        writeln!(out, "and {} more", grouped((functions.len() - FUNCTIONS_LISTED) as u64))?;
    }
    run.ranges.overlap_note().iter().try_for_each(|note| writeln!(out, "{note}"))?;
    writeln!(out, "\nThe longest launch of each of the first follows. --csv, --html and --detail show every launch.")?;
    let mut longest = functions.iter().take(FUNCTIONS_DESCRIBED).filter_map(|(_, function)| function.longest.as_ref());
    Ok(longest.try_for_each(|launch| launch.description.write(heading_names, out))?)
}

fn write_totals(out: &mut dyn Write, run: &Run) -> Result<()> {
    let (instructions, host_seconds) = (run.warp_instructions(), run.host_time.as_secs_f64());
    writeln!(
        out,
        "\n{}, {} cycles ({}), {} warp instructions, replayed in {}",
        counted(run.totals.kernels, "kernel"),
        grouped(run.totals.cycles),
        scaled(run.machine.seconds(run.totals.cycles), "s"),
        grouped(instructions),
        if host_seconds < 60.0 {
            scaled(host_seconds, "s")
        } else {
            indicatif::HumanDuration(run.host_time).to_string()
        },
    )?;
    if !run.totals.transfers.is_empty() {
        let phrases = run.totals.transfers.phrases(&run.machine).join(", ");
        writeln!(out, "{} elapsed, with {phrases}", scaled(run.elapsed_seconds(), "s"))?;
    }
    if let Some((energy, source)) = run.energy().zip(run.gpu.energy_source()) {
        writeln!(out, "{}; from the energies of the {}", terminal::energy(&energy), printable(source))?;
    }
    terminal::mechanism_counts(&run.totals.amounts).try_for_each(|line| writeln!(out, "{line}"))?;
    if run.totals.max_total_param_size > 0 {
        writeln!(
            out,
            "max_total_param_size: {} of pending child kernels",
            counted(run.totals.max_total_param_size, "byte")
        )?;
    }
    Ok(run.totals.substitute_note().iter().try_for_each(|note| writeln!(out, "{note}"))?)
}
