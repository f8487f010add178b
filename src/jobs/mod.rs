//! Many replays at once, on this machine's cores or on a cluster. Sweeps and correlations are both lists of these.
//!
//! Every result goes to a [`Store`] and is read from there, so that memory holds little more than a key for each job.

mod fingerprint;
mod job;
mod launches;
mod runner;
pub(crate) mod slurm;
mod source;
mod store;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::report::{KernelSummary, Totals};
pub(crate) use fingerprint::Fingerprint;
pub(crate) use job::{Job, Options, Selection};
pub(crate) use launches::{Launches, Overview};
pub(crate) use runner::{Results, Runner};
pub(crate) use source::Source;
pub(crate) use store::Store;

/// Where results are kept when they must be and `--store` names no folder.
pub(crate) const DEFAULT_STORE: &str = "warpline-store";

/// Whether a job's result is in the store, or the message that says why not.
pub(crate) type Stored = Result<(), String>;

/// A job's result, or the message that says why it has none.
pub(crate) type Finished = Result<Replayed, String>;

/// A whole replay, with every kernel.
#[derive(Clone, Debug)]
pub(crate) struct Replayed {
    pub totals: Totals,
    pub kernels: Vec<KernelSummary>,
}

/// `work(0)` to `work(count - 1)`, started in that order on up to `threads` threads.
pub(crate) fn in_parallel<T: Send>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(count).max(1)).build();
    let pool = pool.context("cannot start threads; ask for fewer with --jobs")?;
    let mut results: Vec<_> = pool.install(|| (0..count).par_bridge().map(|index| (index, work(index))).collect());
    results.sort_unstable_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
