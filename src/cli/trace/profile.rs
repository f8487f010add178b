//! `trace profile`: runs Nsight Compute, and writes the file that `replay correlate` reads.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::StringRecord;
use warpline_parser::{files, sass};
use warpline_tracer::{LaunchRanges, run_program};

use super::program::Program;
use crate::io::signals::Interrupt;
use crate::io::{self, Output, Usage, number, text};

/// These have a run to themselves: one pass collects them, whereas many passes disturb a kernel's time.
const TIMES: [&str; 4] =
    ["gpc__cycles_elapsed.max", "gpc__cycles_elapsed.avg", "sm__cycles_active.max", "gpu__time_duration.sum"];
/// Accel-Sim's `plot-correlation.py` needs this column, and takes the line after `END_OF_LOG` for the heading.
const DEVICE_NAME: &str = "device__attribute_display_name";
const END_OF_LOG: &str = "==PROF== Disconnected";
const COUNTERS: &str = include_str!("metrics.txt");

const SETTINGS: &str =
    "--clock-control none --target-processes all --print-units base --print-kernel-base mangled --csv --page raw";

const KERNEL_NAME: &str = "Kernel Name";
/// The columns by which the rows of two runs are matched.
const IDENTITY: [&str; 3] = [KERNEL_NAME, "Block Size", "Grid Size"];

const EXAMPLES: &str = "\
Examples:
  trace profile -o run/hardware.csv -- ./vecadd
  trace profile --warm -o run/hardware-warm.csv -- ./vecadd
  trace profile --kernels 40-45 -- ./solver 512";

/// Measure a program on a real GPU with Nsight Compute, for `replay correlate`
///
/// The program runs twice: once for its kernels' times, and once, silently, for the other counters.
/// The GPU's clocks are never changed.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The file to write [default: hardware.csv, or hardware-warm.csv with --warm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave the caches as earlier kernels left them, and measure only times, in one run
    #[arg(long)]
    warm: bool,
    /// Measure only these launches, counted from 1, such as 2,5-8,20-
    #[arg(long, value_name = "RANGES")]
    kernels: Option<LaunchRanges>,
    #[command(flatten)]
    profiler: Profiler,
    /// A further option for Nsight Compute, such as --profile-from-start=off; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    ncu_option: Vec<OsString>,
    #[command(flatten)]
    program: Program,
}

#[derive(clap::Args)]
pub(super) struct Profiler {
    /// Nsight Compute's command [default: ncu, on PATH or in the CUDA toolkit]
    #[arg(long, value_name = "FILE")]
    ncu: Option<PathBuf>,
}

impl Profiler {
    pub(super) fn find(&self) -> Result<PathBuf> {
        let missing = || anyhow!("ncu was not found: install Nsight Compute, and put it on PATH or name it by --ncu");
        match &self.ncu {
            Some(given) => fs::metadata(given).and(std::path::absolute(given)).context(given.display().to_string()),
            None => sass::find_cuda_tool("ncu").ok_or_else(missing),
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<ExitCode> {
    // Nsight Compute accepts any unambiguous prefix of an option.
    if arguments.ncu_option.iter().any(|option| option.as_encoded_bytes().starts_with(b"--cl")) {
        bail!(Usage("trace profile never changes the GPU's clocks, so --clock-control is not passed on".into()));
    }
    let default = if arguments.warm { "hardware-warm.csv" } else { "hardware.csv" };
    let path = arguments.output.clone().unwrap_or_else(|| default.into());
    let output = Output::new(&path, arguments.program.words())?;

    let (mut page, status) = measure(arguments, [&TIMES[..], &[DEVICE_NAME]].concat(), !output.is_stdout())?;
    if !arguments.warm {
        page.join(measure(arguments, COUNTERS.lines().collect(), false)?.0)?;
    }
    if let Some(ranges) = &arguments.kernels {
        let mut launches = ranges.span();
        page.kernels.retain(|_| launches.next().is_some_and(|launch| ranges.contains(launch)));
    }
    output.write(|out| page.write(out))?;
    io::note(format_args!("profiled {} into {}", number::counted(page.kernels.len() as u64, "kernel"), path.display()));
    if !status.success() {
        io::warn(format_args!("the program ended with {status}, so the profile may lack kernels"));
    }
    Ok(arguments.program.pass_on(status))
}

/// Profiles the program, and again without any of the metrics that this GPU turns out to lack.
fn measure(arguments: &Arguments, mut metrics: Vec<&str>, shows_output: bool) -> Result<(Page, ExitStatus)> {
    loop {
        let (log, status) = run_profiler(arguments, &metrics, shows_output)?;
        let errors: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("==ERROR== ")).collect();
        let (unknown, known): (Vec<_>, Vec<_>) = metrics.iter().partition(|metric| is_unknown(metric, &errors));
        if unknown.is_empty() || known.is_empty() {
            check(&errors)?;
            let page = Page::parse(&log).with_context(|| format!("Nsight Compute ended with {status}"))?;
            return Ok((page, status));
        }
        io::warn(format_args!("this GPU has no {}", unknown.join(", ")));
        metrics = known;
    }
}

fn run_profiler(arguments: &Arguments, metrics: &[&str], shows_output: bool) -> Result<(String, ExitStatus)> {
    let (ncu, folder) =
        (arguments.profiler.find()?, files::private_folder().context("cannot make a temporary folder")?);
    let log = folder.path().join("ncu.log");
    let mut command = Command::new(&ncu);
    command.args(SETTINGS.split(' ')).args(["--cache-control", if arguments.warm { "none" } else { "all" }]);
    command.args(["--metrics", &metrics.join(",")]).arg("--log-file").arg(&log);
    if let Some((first, last)) = arguments.kernels.as_ref().map(|ranges| ranges.span().into_inner()) {
        command.args(["--launch-skip", &(first - 1).to_string()]);
        if last < u64::MAX {
            command.args(["--launch-count", &(last - first + 1).to_string()]);
        }
    }
    command.args(&arguments.ncu_option).args(arguments.program.words());
    if !shows_output {
        command.stdout(Stdio::null());
    }
    let interrupt = Interrupt::catch();
    let status = run_program(&mut command, &|| interrupt.signal())?;
    interrupt.obey();
    let log = fs::read(&log).with_context(|| format!("{} ended with {status} and left no log", ncu.display()))?;
    Ok((String::from_utf8_lossy(&log).into_owned(), status))
}

/// The complaint quotes the metric as a regular expression, without its suffix.
fn is_unknown(metric: &str, errors: &[&str]) -> bool {
    let complaints = errors.iter().filter(|error| error.starts_with("Failed to find metric"));
    let mut words = complaints.flat_map(|error| error.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.any(|word| Some(word) == metric.split('.').next())
}

/// Fails on any complaint but the program's own exit status, since the table may then lack kernels.
fn check(errors: &[&str]) -> Result<()> {
    match errors.iter().find(|error| !error.starts_with("The application returned an error code")) {
        Some(error) if error.contains("ERR_NVGPUCTRPERM") => bail!(
            "you may not read the GPU's counters: run as root, or have the nvidia module loaded with \
             NVreg_RestrictProfilingToAdminUsers=0"
        ),
        Some(error) => bail!("Nsight Compute failed: {error}"),
        None => Ok(()),
    }
}

/// Nsight Compute's raw page.
struct Page {
    heading: StringRecord,
    units: StringRecord,
    kernels: Vec<StringRecord>,
}

impl Page {
    fn parse(log: &str) -> Result<Self> {
        let lines = log.lines().skip_while(|line| !line.starts_with("\"ID\"")).filter(|line| !line.starts_with("=="));
        let table = lines.collect::<Vec<_>>().join("\n");
        let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes());
        let mut rows = reader.into_records().collect::<Result<Vec<_>, _>>().context("its table is damaged")?;
        ensure!(rows.len() > 2, "it profiled no kernel");
        let kernels = rows.split_off(2);
        Ok(Self { units: rows.remove(1), heading: rows.remove(0), kernels })
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.heading.iter().position(|title| title == name)
    }

    fn identities(&self) -> impl Iterator<Item = [Option<&str>; 3]> {
        let columns = IDENTITY.map(|name| self.column(name));
        self.kernels.iter().map(move |row| columns.map(|column| row.get(column?)))
    }

    /// Adds the columns that only `other`, a second run of the program, has.
    fn join(&mut self, other: Self) -> Result<()> {
        if !self.identities().eq(other.identities()) {
            let launch = 1 + self.identities().zip(other.identities()).take_while(|(ours, its)| ours == its).count();
            bail!("the program's two runs differ at launch {launch}; give it a fixed input and seed, or use --warm");
        }
        let new: Vec<_> = (0..other.heading.len()).filter(|&at| self.column(&other.heading[at]).is_none()).collect();
        let ours = [&mut self.heading, &mut self.units].into_iter().chain(&mut self.kernels);
        for (row, its) in ours.zip([&other.heading, &other.units].into_iter().chain(&other.kernels)) {
            row.extend(new.iter().map(|&column| &its[column]));
        }
        Ok(())
    }

    fn write(&self, out: &mut dyn std::io::Write) -> Result<()> {
        writeln!(out, "{END_OF_LOG}")?;
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out);
        let names = [KERNEL_NAME, "Process Name", DEVICE_NAME].map(|title| self.column(title));
        for row in [&self.heading, &self.units].into_iter().chain(&self.kernels) {
            let safe = |(column, cell)| {
                if names.contains(&Some(column)) { text::csv_text(cell) } else { text::printable(cell) }
            };
            writer.write_record(row.iter().enumerate().map(safe).map(|cell| cell.into_owned()))?;
        }
        Ok(writer.flush()?)
    }
}
