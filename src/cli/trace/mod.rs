//! The `trace` command: its command line, and the dispatch to capture and to the subcommands.

mod capture;
mod compare;
mod convert;
mod doctor;
mod inspect;
mod profile;
mod program;
mod progress;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::cli;

const EXAMPLES: &str = "\
Examples:
  trace -- ./vecadd                          record into vecadd.wtrace
  trace --device cpu --gpu a100 -- ./sgemm   need no GPU, and let the program see an A100
  trace --list -- ./solver 512               list the launches without recording
  trace --kernels 40-45 -- ./solver 512      record only those launches
  trace inspect vecadd.wtrace                see what a trace holds
  trace doctor                               see what each back end lacks on this machine";

/// Records what every warp of a CUDA program executes, for `replay`.
#[derive(Parser)]
#[command(name = "trace", version, after_help = EXAMPLES, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Arguments {
    #[command(flatten)]
    capture: capture::Arguments,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    Convert(convert::Arguments),
    Inspect(inspect::Arguments),
    Compare(compare::Arguments),
    Doctor(doctor::Arguments),
    Profile(profile::Arguments),
    /// Print the completion script for a shell
    #[command(after_help = "Example:\n  trace completions bash > ~/.local/share/bash-completion/completions/trace")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

pub(super) fn run(words: Vec<OsString>) -> Result<ExitCode> {
    let arguments: Arguments = cli::parse(words);
    match arguments.action {
        None => capture::run(arguments.capture),
        Some(action) => act(action),
    }
}

fn act(action: Action) -> Result<ExitCode> {
    match action {
        Action::Convert(arguments) => convert::run(&arguments)?,
        Action::Inspect(arguments) => inspect::run(&arguments)?,
        Action::Compare(arguments) => return compare::run(&arguments),
        Action::Doctor(arguments) => return doctor::run(&arguments),
        Action::Profile(arguments) => return profile::run(&arguments),
        Action::Completions { shell } => cli::print_completions(shell, Arguments::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        Arguments::command().debug_assert();
    }
}
