//! The `replay` command: its command line, and the dispatch to a replay and to the subcommands.

mod accel_sim;
mod accel_sim_setup;
mod calibrate;
mod correlate;
mod diff;
mod gpus;
mod options;
mod single;
mod slurm_task;
mod suite;
mod sweep;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use warpline_sim_core::{Mechanisms, closest};

use crate::cli;

const EXAMPLES: &str = "\
Examples:
  replay run.wtrace                            say what limits each kernel
  replay run.wtrace --html report.html         the same as a page, with charts and annotated SASS
  replay run.wtrace --kernels 2 --detail       one launch, by source line and by instruction
  replay traces/kernelslist.g --gpu v100       replay a trace of Accel-Sim's
  replay run.wtrace --set l2.size_kib=8192     change the GPU; `replay gpus h100` shows every key
  replay run.wtrace --json - | jq '.kernels[].cycles'

Accel-Sim's own command line works too:
  replay -trace kernelslist.g -config gpgpusim.config -config trace.config";

/// Replays a trace of a CUDA program on a cycle-level model of a GPU, and explains the result.
#[derive(Parser)]
#[command(name = "replay", version, after_help = EXAMPLES, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[command(flatten)]
    single: single::Arguments,
    #[command(subcommand)]
    subcommand: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    Correlate(correlate::Arguments),
    Calibrate(calibrate::Arguments),
    Suite(suite::Arguments),
    Sweep(sweep::Arguments),
    Gpus(gpus::Arguments),
    Diff(diff::Arguments),
    AccelSimSetup(accel_sim_setup::Arguments),
    /// Print the completion script for a shell
    #[command(after_help = "Example:\n  replay completions bash > ~/.local/share/bash-completion/completions/replay")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    SlurmTask(slurm_task::Arguments),
}

pub(super) fn run(words: Vec<OsString>, mechanisms: &Mechanisms) -> Result<ExitCode> {
    if accel_sim::is_command_line(&words) {
        return accel_sim::run(words);
    }
    let arguments: Arguments = cli::parse(words);
    match arguments.subcommand {
        None => arguments.single.run(mechanisms),
        Some(subcommand) => dispatch(subcommand, mechanisms),
    }
}

fn dispatch(subcommand: Subcommand, mechanisms: &Mechanisms) -> Result<ExitCode> {
    match subcommand {
        Subcommand::Correlate(arguments) => arguments.run(mechanisms)?,
        Subcommand::Calibrate(arguments) => arguments.run(mechanisms)?,
        Subcommand::Suite(arguments) => return arguments.run(mechanisms),
        Subcommand::Sweep(arguments) => arguments.run(mechanisms)?,
        Subcommand::SlurmTask(arguments) => arguments.run(mechanisms)?,
        Subcommand::Gpus(arguments) => arguments.run(mechanisms)?,
        Subcommand::Diff(arguments) => arguments.run()?,
        Subcommand::AccelSimSetup(arguments) => arguments.run()?,
        Subcommand::Completions { shell } => cli::print_completions(shell, Arguments::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The subcommand that `word` is most likely a misspelling of.
fn closest_subcommand(word: &str) -> Option<String> {
    closest(word, Arguments::command().get_subcommands().map(clap::Command::get_name)).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        Arguments::command().debug_assert();
    }
}
