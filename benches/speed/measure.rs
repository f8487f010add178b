//! The time and the memory of whole processes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Arguments;

/// A longer run is steady enough to time once.
const LONGEST_REPEATED_SECONDS: f64 = 10.0;

#[derive(Clone, Copy)]
pub struct Usage {
    pub wall_seconds: f64,
    /// User and system time, of all threads and children.
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

impl Usage {
    fn median(timings: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> f64| {
            let mut figures: Vec<_> = timings.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        Self {
            wall_seconds: median(|usage| usage.wall_seconds),
            cpu_seconds: median(|usage| usage.cpu_seconds),
            peak_megabytes: median(|usage| usage.peak_megabytes),
        }
    }
}

pub struct Bench<'a> {
    pub arguments: &'a Arguments,
    scratch: TempDir,
}

impl<'a> Bench<'a> {
    pub fn new(arguments: &'a Arguments) -> Result<Self> {
        arguments.cache.iter().try_for_each(fs::create_dir_all)?;
        Ok(Self { arguments, scratch: tempfile::tempdir()? })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The generated trace called `name`, after `make` has written it if it is not there.
    pub fn trace(&self, name: &str, make: impl FnOnce(&Path) -> Command) -> Result<PathBuf> {
        let path = self.arguments.cache.as_deref().unwrap_or(self.scratch()).join(format!("{name}.wtrace"));
        if !path.exists() {
            self.time(&mut make(&path))?;
        }
        Ok(path)
    }

    /// The command with which a build replays `trace`.
    pub fn command(&self, build: &Path, trace: &Path, threads: usize) -> Command {
        let mut replay = Command::new(build);
        replay.arg(trace).args(["--gpu", &self.arguments.gpu, "--threads", &threads.to_string()]);
        replay
    }

    /// The median of several replays.
    pub fn replay(&self, trace: &Path, threads: usize, options: &[&OsStr]) -> Result<Usage> {
        let mut replay = self.command(&self.arguments.replay, trace, threads);
        replay.args(options);
        self.in_turn([replay]).map(|[usage]| usage)
    }

    /// The median of several runs of each command. They take turns, so that a change in the machine's load hits all alike.
    pub fn in_turn<const N: usize>(&self, mut commands: [Command; N]) -> Result<[Usage; N]> {
        let mut timings = [(); N].map(|()| Vec::new());
        for _ in 0..self.arguments.repeat.get() {
            for (command, timings) in commands.iter_mut().zip(&mut timings) {
                timings.push(self.time(command)?);
            }
            if timings.iter().any(|timings| timings[0].wall_seconds >= LONGEST_REPEATED_SECONDS) {
                break;
            }
        }
        Ok(timings.map(|timings| Usage::median(&timings)))
    }

    /// Runs `command` once. What it prints goes to [`Bench::log`].
    pub fn time(&self, command: &mut Command) -> Result<Usage> {
        let log = File::create(self.log())?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let start = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let (succeeded, usage) = wait(child.id())?;
        let wall_seconds = start.elapsed().as_secs_f64();
        ensure!(succeeded, "{command:?} failed: {}", fs::read_to_string(self.log())?.lines().last().unwrap_or(""));
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        let cpu_seconds = seconds(usage.ru_utime) + seconds(usage.ru_stime);
        Ok(Usage { wall_seconds, cpu_seconds, peak_megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6 })
    }

    pub fn log(&self) -> PathBuf {
        self.scratch().join("output.txt")
    }
}

/// The standard library's wait does not tell what a child used.
fn wait(child: u32) -> io::Result<(bool, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals, and nothing else waits for this child.
    if unsafe { libc::wait4(child as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((status == 0, usage))
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Does `measure` while every core has a thread that only spins.
pub fn on_busy_cores<T>(measure: impl FnOnce() -> T) -> T {
    // The threads stop when `measuring` is dropped, even by a panic.
    let measuring = Arc::new(());
    for measuring in std::iter::repeat_n(Arc::downgrade(&measuring), cores()) {
        std::thread::spawn(move || {
            while measuring.strong_count() > 0 {
                std::hint::spin_loop();
            }
        });
    }
    measure()
}

pub fn warp_instructions(trace: &Path) -> Result<u64> {
    warpline_parser::Trace::open(trace)?.warp_instructions().context("the trace does not give its length")
}
