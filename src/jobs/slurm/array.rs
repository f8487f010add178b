//! The folder of one job array, and what each of its tasks does on its node.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpline_sim_core::Mechanisms;

use super::client::{JobId, SCRIPT};
use crate::io::Output;
use crate::jobs::{Fingerprint, Job, Source, Store};

const PLAN: &str = "plan.json";
/// Present from submission until the results have been collected.
const JOB_ID: &str = "job.json";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Task {
    pub key: Fingerprint,
    pub job: Job,
}

/// Everything that tasks need to know. Users' text is here and never in the script.
#[derive(Serialize, Deserialize)]
pub(super) struct Array {
    folder: PathBuf,
    /// What the paths of the traces and of the store are relative to.
    working_folder: PathBuf,
    store: PathBuf,
    pub tasks: Vec<Task>,
}

impl Array {
    /// Writes the plan and the script to a new folder in the store.
    pub(super) fn prepare(store: &Store, tasks: Vec<Task>) -> Result<Self> {
        let parent = std::path::absolute(arrays_in(store))?;
        fs::create_dir_all(&parent).with_context(|| format!("cannot create {}", parent.display()))?;
        let array = Self {
            folder: tempfile::Builder::new().prefix("array-").tempdir_in(&parent)?.keep(),
            working_folder: std::env::current_dir()?,
            store: store.folder().to_owned(),
            tasks,
        };
        Output::File(array.folder.join(PLAN)).write_json(&array)?;
        let script = script(&std::env::current_exe()?, &array.folder)?;
        Output::File(array.folder.join(SCRIPT)).write(|out| Ok(out.write_all(&script)?))?;
        Ok(array)
    }

    /// The arrays in `store` that were submitted and not collected.
    pub(super) fn unfinished(store: &Store) -> Vec<(Self, JobId)> {
        let folders = fs::read_dir(arrays_in(store)).into_iter().flatten().flatten().map(|entry| entry.path());
        let open = |folder: PathBuf| {
            let id = read_json(&folder.join(JOB_ID)).ok()?;
            Some((read_json(&folder.join(PLAN)).ok()?, id))
        };
        folders.filter_map(open).collect()
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn record(&self, id: &JobId) -> Result<()> {
        Output::File(self.folder.join(JOB_ID)).write_json(id)
    }

    pub(super) fn log(&self, task: usize) -> PathBuf {
        self.folder.join(format!("{task}.log"))
    }

    /// Why the replay of `task` failed, if it got as far as that.
    pub(super) fn failure(&self, task: usize) -> Option<String> {
        fs::read_to_string(self.failure_file(task)).ok()
    }

    /// Whether `task` has left a result or a failure. Only Slurm knows of one that was killed.
    pub(super) fn has_reported(&self, task: usize, store: &Store) -> bool {
        self.failure_file(task).exists() || store.has(&self.tasks[task].key)
    }

    fn failure_file(&self, task: usize) -> PathBuf {
        self.log(task).with_extension("error")
    }

    /// Removes the folder if every task has its result, and otherwise leaves its logs. Leftovers do no harm.
    pub(super) fn close(&self, store: &Store) {
        let _ = fs::remove_file(self.folder.join(JOB_ID));
        if self.tasks.iter().all(|task| store.has(&task.key)) {
            self.remove();
        }
    }

    pub(super) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn arrays_in(store: &Store) -> PathBuf {
    store.folder().join("slurm")
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn script(replay: &Path, folder: &Path) -> Result<Vec<u8>> {
    let words = [replay.as_os_str().as_bytes(), b"slurm-task", folder.as_os_str().as_bytes()];
    Ok([&b"#!/bin/sh\nexec "[..], &shlex::bytes::try_join(words)?, b"\n"].concat())
}

/// Runs task number `task` of the array in `folder`, on the node that Slurm gave it.
pub(crate) fn run_task(folder: &Path, task: usize, threads: usize, mechanisms: &Mechanisms) -> Result<()> {
    let array: Array = read_json(&folder.join(PLAN))?;
    replay(&array, task, threads, mechanisms).inspect_err(|error| {
        // The log has the message too.
        let _ = fs::write(array.failure_file(task), format!("{error:#}"));
    })
}

fn replay(array: &Array, task: usize, threads: usize, mechanisms: &Mechanisms) -> Result<()> {
    let Task { key, job } = array.tasks.get(task).context("the array has no such task")?;
    let entered = std::env::set_current_dir(&array.working_folder);
    entered.with_context(|| format!("the node cannot enter {}", array.working_folder.display()))?;
    let store = Store::open(&array.store)?;
    // Slurm may requeue a task that had just finished.
    if store.has(key) {
        return Ok(());
    }
    // A job can wait for hours, and its key must still describe what runs.
    let job = Job { source: Source::open(&job.source.path)?.into(), ..job.clone() };
    let is_unchanged = job.key()? == *key;
    ensure!(is_unchanged, "the trace or `replay` has changed since the job was submitted; run the command again");
    job.run(threads, mechanisms, &store).map_err(|message| anyhow!(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_words_in_the_script() {
        let folder = "/shared/a b/$(reboot)/it's";
        let script = String::from_utf8(script(Path::new("/bin/replay"), Path::new(folder)).unwrap()).unwrap();
        let words = shlex::split(script.strip_prefix("#!/bin/sh\n").unwrap()).unwrap();
        assert_eq!(words, ["exec", "/bin/replay", "slurm-task", folder]);
    }
}
