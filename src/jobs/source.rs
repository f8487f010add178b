//! A trace that many jobs replay, and that must stay the same trace while they do.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use warpline_parser::Trace;

use super::Fingerprint;
use crate::replay::Recorded;

/// A trace as it was when it was first opened. Only its path goes to another process, which must open it again.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Source {
    pub path: PathBuf,
    #[serde(skip)]
    pub recorded: Recorded,
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    /// Their size, as a guess at how long it takes to replay.
    #[serde(skip)]
    pub bytes: u64,
    #[serde(skip)]
    versions: Vec<Option<Version>>,
    #[serde(skip)]
    fingerprint: OnceLock<Result<Fingerprint, String>>,
}

/// What changes whenever a file is written or replaced. Unlike the time of modification, a copy cannot keep it.
#[derive(Debug, PartialEq, Eq)]
struct Version {
    inode: u64,
    bytes: u64,
    changed: (i64, i64),
}

impl Version {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self { inode: file.ino(), bytes: file.len(), changed: (file.ctime(), file.ctime_nsec()) })
    }
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let trace = Trace::open(path)?;
        let files = trace.files().to_vec();
        let versions: Vec<_> = files.iter().map(|file| Version::of(file)).collect();
        let bytes = versions.iter().flatten().map(|version| version.bytes).sum();
        Ok(Self {
            path: path.to_owned(),
            recorded: Recorded::of(&trace),
            files,
            bytes,
            versions,
            fingerprint: OnceLock::new(),
        })
    }

    /// The digest of its files, which are read only once however many jobs ask.
    pub(super) fn fingerprint(&self) -> Result<Fingerprint> {
        let read = || Fingerprint::of_files(&self.files).and_then(|read| self.check_unchanged().map(|()| read));
        let known = self.fingerprint.get_or_init(|| read().map_err(|error| format!("{error:#}")));
        known.clone().map_err(|message| anyhow!(message))
    }

    /// Gives the trace to `read`, whose result counts only if it came from the files that were first opened.
    pub(crate) fn read<T>(&self, read: impl FnOnce(Trace) -> Result<T>) -> Result<T> {
        self.check_unchanged()?;
        let trace = Trace::open(&self.path)?;
        ensure!(trace.files() == self.files, self.change());
        let outcome = read(trace);
        self.check_unchanged().and(outcome)
    }

    fn check_unchanged(&self) -> Result<()> {
        ensure!(self.files.iter().zip(&self.versions).all(|(file, then)| Version::of(file) == *then), self.change());
        Ok(())
    }

    fn change(&self) -> String {
        format!("{} has changed since this command began; run the command again", self.path.display())
    }
}
