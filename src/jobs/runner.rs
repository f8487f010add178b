//! Runs the jobs that the store lacks, here or on Slurm.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use warpline_sim_core::Mechanisms;

use super::{
    DEFAULT_STORE, Fingerprint, Finished, Job, Launches, Overview, Replayed, Source, Store, Stored, in_parallel, slurm,
};
use crate::io::number::counted;
use crate::io::{note, progress_bar, warn};

/// Jobs are checked, and given to Slurm, this many at a time. Each takes a few KiB meanwhile.
const BATCH_JOBS: usize = 20_000;

/// Where and how to run jobs.
pub(crate) struct Runner {
    /// How many replays may run at once.
    pub at_once: Option<NonZero<usize>>,
    pub store: Option<PathBuf>,
    /// Present if the jobs run on Slurm.
    pub slurm: Option<slurm::Options>,
    /// Those that the jobs' descriptions can name.
    pub mechanisms: Mechanisms,
}

/// Makes the job of a given number. It is called more than once, so that the jobs need not be kept.
pub(crate) type MakeJob<'a> = dyn Fn(usize) -> Result<Job> + Sync + 'a;

/// The little that is kept of a job.
struct Planned {
    key: Fingerprint,
    source: Arc<Source>,
}

/// What became of some jobs.
pub(crate) struct Results {
    store: Store,
    jobs: Vec<Planned>,
    failures: HashMap<Fingerprint, String>,
    /// The names of the mechanisms' counters that any of them has.
    pub mechanism_counters: BTreeSet<String>,
}

impl Runner {
    /// Runs `jobs`, and gives all their results in order.
    pub(crate) fn run(&self, jobs: &[Job], default_store: Option<&Path>) -> Result<Vec<Finished>> {
        let results = self.run_numbered(jobs.len(), &|index| Ok(jobs[index].clone()), default_store)?;
        (0..jobs.len()).map(|index| results.load(index)).collect()
    }

    /// Makes each of `count` jobs, and if all can be made, runs those that the store lacks, whatever becomes of the
    /// others. Without `--store`, `--slurm` or a `default_store`, nothing outlasts the results.
    pub(crate) fn run_numbered(&self, count: usize, make: &MakeJob, default_store: Option<&Path>) -> Result<Results> {
        let jobs = self.plan(count, make)?;
        let for_slurm = self.slurm.is_some().then_some(Path::new(DEFAULT_STORE));
        let store = self.store.as_deref().or(default_store).or(for_slurm).map_or_else(Store::temporary, Store::open)?;
        let missing = missing(&jobs, &store);
        let outcomes = match &self.slurm {
            Some(options) => self.run_on_slurm(options, &missing, make, &store)?,
            None => self.run_here(&missing, make, &store)?,
        };
        let failed = missing.into_iter().zip(outcomes).filter_map(|(index, stored)| Some((index, stored.err()?)));
        let failures = failed.map(|(index, message)| (jobs[index].key, message)).collect();
        let mut results = Results { store, jobs, failures, mechanism_counters: BTreeSet::new() };
        results.survey()?;
        Ok(results)
    }

    fn plan(&self, count: usize, make: &MakeJob) -> Result<Vec<Planned>> {
        let progress = progress_bar(count, "checked");
        let mut jobs = Vec::with_capacity(count);
        while jobs.len() < count {
            // Batches double in size, so a mistake that all jobs share is reported at once.
            let first = jobs.len();
            let batch = in_parallel(first.clamp(1, BATCH_JOBS).min(count - first), self.threads(), |offset| {
                let job = make(first + offset)?;
                progress.inc(1);
                anyhow::Ok(Planned { key: job.key()?, source: job.source })
            })?;
            jobs.extend(batch.into_iter().collect::<Result<Vec<_>>>()?);
        }
        Ok(jobs)
    }

    fn run_here(&self, numbers: &[usize], make: &MakeJob, store: &Store) -> Result<Vec<Stored>> {
        let threads_each = (self.threads() / numbers.len().max(1)).max(1);
        let progress = progress_bar(numbers.len(), "replays");
        in_parallel(numbers.len(), self.threads(), |turn| {
            let job = make(numbers[turn]).map_err(|error| format!("{error:#}"));
            let stored = job.and_then(|job| job.run(threads_each, &self.mechanisms, store));
            progress.inc(1);
            stored
        })
    }

    fn run_on_slurm(
        &self,
        options: &slurm::Options,
        numbers: &[usize],
        make: &MakeJob,
        store: &Store,
    ) -> Result<Vec<Stored>> {
        let mut outcomes = Vec::new();
        for batch in numbers.chunks(BATCH_JOBS) {
            let jobs = batch.iter().map(|&index| make(index)).collect::<Result<Vec<_>>>()?;
            let keys = jobs.iter().map(Job::key).collect::<Result<Vec<_>>>()?;
            outcomes.extend(slurm::run(options, self.at_once, store, &jobs.iter().zip(&keys).collect::<Vec<_>>())?);
        }
        Ok(outcomes)
    }

    /// How many of this machine's threads to use.
    pub(crate) fn threads(&self) -> usize {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        self.at_once.map_or(cores, |jobs| if self.slurm.is_some() { cores.min(jobs.get()) } else { jobs.get() })
    }
}

/// The numbers of the jobs to run, one for each key that the store lacks.
fn missing(jobs: &[Planned], store: &Store) -> Vec<usize> {
    let mut keys = HashSet::new();
    let mut missing: Vec<_> =
        (0..jobs.len()).filter(|&index| keys.insert(&jobs[index].key) && !store.has(&jobs[index].key)).collect();
    if missing.len() < keys.len() {
        let found = counted((keys.len() - missing.len()) as u64, "finished replay");
        note(format_args!("{found} found in {}; {} to run", store.folder().display(), missing.len()));
    }
    // The largest go first, so that none is left running alone at the end.
    missing.sort_by_key(|&index| std::cmp::Reverse(jobs[index].source.bytes));
    missing
}

impl Results {
    /// Why job number `index` has no result, if it has none.
    pub(crate) fn failure(&self, index: usize) -> Option<&str> {
        self.failures.get(&self.jobs[index].key).map(String::as_str)
    }

    /// The totals and the functions of a job that did not fail.
    pub(crate) fn overview(&self, index: usize) -> Result<Overview> {
        self.store.overview(&self.jobs[index].key)
    }

    /// Gives `take` each kernel of a job that did not fail.
    pub(crate) fn kernels(&self, index: usize, take: impl FnMut(Launches) -> Result<()>) -> Result<()> {
        self.store.kernels(&self.jobs[index].key, take)
    }

    fn load(&self, index: usize) -> Result<Finished> {
        if let Some(message) = self.failure(index) {
            return Ok(Err(message.to_owned()));
        }
        let mut kernels = Vec::new();
        self.kernels(index, |kernel| {
            kernels.push(kernel.summary);
            Ok(())
        })?;
        Ok(Ok(Replayed { totals: self.overview(index)?.totals, kernels }))
    }

    /// Finds the mechanisms' counters, and gives each trace's warnings once, whether its replays ran now or earlier.
    fn survey(&mut self) -> Result<()> {
        let mut warnings = BTreeSet::new();
        for job in self.jobs.iter().filter(|job| !self.failures.contains_key(&job.key)) {
            let totals = self.store.overview(&job.key)?.totals;
            warnings.extend(totals.warnings.into_iter().map(|text| (&job.source.path, text)));
            self.mechanism_counters.extend(totals.amounts.mechanism_counts.into_keys());
        }
        for (trace, text) in warnings {
            let trace = trace.to_string_lossy();
            warn(if text.contains(&*trace) { text } else { format!("{trace}: {text}") });
        }
        Ok(())
    }
}
