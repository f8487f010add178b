//! `trace profile`: runs Nsight Compute, and writes the file that `replay correlate` reads.

mod page;
mod settings;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, anyhow, bail, ensure};
use page::{DEVICE_NAME, Page};
use settings::Settings;
use warpline_parser::{files, sass};
use warpline_tracer::{LaunchRanges, run_program};

use super::program::Program;
use crate::io::signals::Interrupt;
use crate::io::{self, Output, number};

/// These have a run to themselves: one pass collects them, whereas many passes disturb a kernel's time.
const TIMES: [&str; 4] =
    ["gpc__cycles_elapsed.max", "gpc__cycles_elapsed.avg", "sm__cycles_active.max", "gpu__time_duration.sum"];
const COUNTERS: &str = include_str!("../metrics.txt");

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
    let default = if arguments.warm { "hardware-warm.csv" } else { "hardware.csv" };
    let path = arguments.output.clone().unwrap_or_else(|| default.into());
    let output = Output::new(&path, arguments.program.words())?;
    let settings = Settings::new(arguments)?;
    let further = || settings.further_metrics.iter().map(String::as_str);

    let times = TIMES.into_iter().chain([DEVICE_NAME]).chain(further().filter(|_| arguments.warm));
    let (mut page, status) = measure(arguments, &settings, times.collect(), !output.is_stdout())?;
    if !arguments.warm {
        // The chips of sm_120 have other names for DRAM's traffic.
        let dram = if page.major_capability() >= Some(12) { "dram__sectors_op_" } else { "dram__sectors_" };
        let counters = COUNTERS.replace("dram__sectors_", dram);
        page.join(measure(arguments, &settings, counters.lines().chain(further()).collect(), false)?.0)?;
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

/// Profiles the program. A metric that this GPU lacks has no values, or else is refused and left out of another run.
fn measure(
    arguments: &Arguments,
    settings: &Settings,
    mut metrics: Vec<&str>,
    shows_output: bool,
) -> Result<(Page, ExitStatus)> {
    let mut absent = Vec::new();
    loop {
        let (log, status) = run_profiler(arguments, settings, &metrics, shows_output)?;
        let errors = errors_in(&log);
        let (unknown, known): (Vec<&str>, Vec<_>) = metrics.iter().partition(|metric| is_unknown(metric, &errors));
        if !unknown.is_empty() && !known.is_empty() {
            absent.extend(unknown.into_iter().map(str::to_owned));
            metrics = known;
            continue;
        }
        check(&errors)?;
        // A driver that cannot be reached is the one complaint that goes to standard error.
        ensure!(
            log.contains("==PROF== Connected") || log.contains("\"ID\""),
            "Nsight Compute reached no process that uses CUDA, and ended with {status}. If the program does use CUDA, \
             see the message above, and try `nvidia-smi`"
        );
        let mut page = Page::parse(&log).with_context(|| format!("Nsight Compute ended with {status}"))?;
        absent.extend(page.remove_absent());
        if !absent.is_empty() {
            io::warn(format_args!("this GPU has no {}", absent.join(", ")));
        }
        return Ok((page, status));
    }
}

fn run_profiler(
    arguments: &Arguments,
    settings: &Settings,
    metrics: &[&str],
    shows_output: bool,
) -> Result<(String, ExitStatus)> {
    let folder = files::private_folder().context("cannot make a temporary folder")?;
    let [log, printed] = ["ncu.log", "output"].map(|name| folder.path().join(name));
    let mut command = Command::new(&settings.ncu);
    command.args(["--metrics", &metrics.join(",")]).arg("--log-file").arg(&log);
    command.args(&settings.options).args(arguments.program.words());
    if !shows_output {
        command.stdout(File::create(&printed).context("cannot make a temporary file")?);
    }
    let interrupt = Interrupt::catch();
    let status = run_program(&mut command, &|| interrupt.signal())?;
    interrupt.obey();
    let Ok(log) = fs::read(&log) else {
        // Until it has started the program, it complains on standard output.
        let mut complaints = Vec::new();
        _ = File::open(&printed).and_then(|file| file.take(4096).read_to_end(&mut complaints));
        check(&errors_in(&String::from_utf8_lossy(&complaints)))?;
        bail!("{} ended with {status} before it started the program; see its message above", settings.ncu.display());
    };
    Ok((String::from_utf8_lossy(&log).into_owned(), status))
}

fn errors_in(log: &str) -> Vec<&str> {
    log.lines().filter_map(|line| line.strip_prefix("==ERROR== ")).collect()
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
        Some(error) if error.contains("not supported on device") => {
            bail!(
                "Nsight Compute failed: {error} Recent releases have dropped Volta, for which --ncu must name an older one"
            )
        }
        Some(error) => bail!("Nsight Compute failed: {error}"),
        None => Ok(()),
    }
}
