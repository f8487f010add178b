//! The command lines of `trace` and `replay`, and their exit status. No other folder knows `clap`.

mod replay;
mod trace;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use warpline_sim_core::{Mechanism, Mechanisms};

use crate::io::{self, Output, Usage, signals};

/// Runs the `replay` command. The first of `words` is its name.
pub fn replay_from(words: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    replay_from_with(words, [])
}

/// Is the `replay` command, with `mechanisms` beside the built-in ones. Return its status from your `main`.
///
/// Sweeps, the store and Slurm all use the executable that is running, so they have the mechanisms too.
pub fn replay_with(mechanisms: impl IntoIterator<Item = Mechanism>) -> ExitCode {
    replay_from_with(std::env::args_os(), mechanisms)
}

/// Like [`replay_with`], but takes the command line's words. The first is the command's name.
pub fn replay_from_with(
    words: impl IntoIterator<Item = impl Into<OsString>>,
    mechanisms: impl IntoIterator<Item = Mechanism>,
) -> ExitCode {
    run(|words| replay::run(words, &Mechanisms::new(mechanisms)?), words.into_iter().map(Into::into).collect())
}

/// Runs the `trace` command. The first of `words` is its name.
pub fn trace_from(words: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    run(trace::run, words.into_iter().map(Into::into).collect())
}

fn run(command: impl FnOnce(Vec<OsString>) -> Result<ExitCode>, words: Vec<OsString>) -> ExitCode {
    exit_status(signals::watch().context("cannot watch for signals").and_then(|()| command(words)))
}

/// Reads a command line. Asking for help, or a mistake, ends the process.
fn parse<Arguments: Parser>(words: Vec<OsString>) -> Arguments {
    Arguments::try_parse_from(words).unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        // The message quotes the command line, on which the shell may have put any file's name.
        io::note(error.render());
        std::process::exit(error.exit_code())
    })
}

/// Prints a command's error with its causes, and gives the status to exit with.
fn exit_status(outcome: Result<ExitCode>) -> ExitCode {
    match outcome {
        Ok(status) => status,
        // `replay ... | head` has all that it asked for.
        Err(error) if io::is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            io::note(format_args!("error: {error:#}"));
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

/// Prints the script that makes `shell` complete the arguments of `command`.
fn print_completions(shell: clap_complete::Shell, mut command: clap::Command) -> Result<()> {
    // The generator panics when a write fails, so it gets a buffer.
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    Output::Stdout.write(|out| Ok(out.write_all(&script)?))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn the_status_follows_the_kind_of_error() {
        let broken = Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe)).context("writing");
        assert_eq!(exit_status(broken), ExitCode::SUCCESS);
        assert_eq!(exit_status(Err(anyhow!("bad input"))), ExitCode::from(1));
        assert_eq!(exit_status(Err(Usage("wrong".into())).context("parsing")), ExitCode::from(2));
    }
}
