//! Finished replays on disk, under keys that name everything they depend on.
//!
//! An entry has a line of JSON for each kernel, an empty line, a line for its overview, and a SHA-256 of its key and all
//! those lines. So it is written and read a kernel at a time, and one that is damaged or misplaced is never served.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sha2::{Digest, Sha256};
use warpline_parser::files::{self, StagedFile, Temporary};

use super::{Fingerprint, Launches, Overview};
use crate::io::Spool;

/// A folder with a file for each finished replay. Any number of processes may share it.
pub(crate) struct Store {
    folder: PathBuf,
    /// Removes the folder, if the results are wanted only while this command runs.
    _temporary: Option<Temporary>,
}

/// An entry that is being written.
pub(super) struct Entry {
    key: Fingerprint,
    lines: Spool,
    checksum: Sha256,
}

impl Entry {
    pub(super) fn new(key: Fingerprint) -> Self {
        Self { key, lines: Spool::new(), checksum: Sha256::new_with_prefix(key.to_string()) }
    }

    pub(super) fn add(&mut self, value: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(value)?;
        self.checksum.update(&line);
        self.lines.append(line + "\n")
    }
}

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let store = Self { folder: folder.to_owned(), _temporary: None };
        let writable = fs::create_dir_all(store.results()).and_then(|()| tempfile::tempfile_in(store.results()));
        writable.with_context(|| store.remedy())?;
        Ok(store)
    }

    /// A store that lasts as long as this value.
    pub(super) fn temporary() -> Result<Self> {
        let folder = files::private_folder().context("cannot make a temporary folder; set TMPDIR")?;
        let store = Self::open(folder.path())?;
        Ok(Self { _temporary: Some(folder), ..store })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// An entry that cannot be read back as it was written, as after a power cut, counts as missing.
    pub(crate) fn has(&self, key: &Fingerprint) -> bool {
        self.overview(key).is_ok()
    }

    /// Checks the whole entry, and gives its overview.
    pub(super) fn overview(&self, key: &Fingerprint) -> Result<Overview> {
        self.read(key, |_| Ok(()))
    }

    /// Gives each kernel to `take`. An error means that none of them can be trusted.
    pub(super) fn kernels(&self, key: &Fingerprint, mut take: impl FnMut(Launches) -> Result<()>) -> Result<()> {
        self.read(key, |line| take(serde_json::from_str(line).with_context(|| self.damage(key))?)).map(drop)
    }

    fn read(&self, key: &Fingerprint, mut take_kernel: impl FnMut(&str) -> Result<()>) -> Result<Overview> {
        let mut lines = BufReader::new(File::open(self.path(key)).with_context(|| self.damage(key))?).lines();
        let mut next = || lines.next().and_then(Result::ok).with_context(|| self.damage(key));
        let mut checksum = Sha256::new_with_prefix(key.to_string());
        while let Some(kernel) = Some(next()?).filter(|line| !line.is_empty()) {
            checksum.update(&kernel);
            take_kernel(&kernel)?;
        }
        let overview = next()?;
        ensure!(next()? == format!("\"{:x}\"", checksum.chain_update(&overview).finalize()), self.damage(key));
        Ok(serde_json::from_str(&overview)?)
    }

    pub(super) fn save(&self, mut entry: Entry, overview: &Overview) -> Result<()> {
        entry.lines.append("\n")?;
        entry.add(overview)?;
        entry.lines.append(format!("\"{:x}\"\n", entry.checksum.finalize()))?;
        let mut write = || {
            let mut file = StagedFile::beside(&self.path(&entry.key))?;
            entry.lines.copy_to(&mut file as &mut dyn Write)?;
            anyhow::Ok(file.publish()?)
        };
        write().with_context(|| self.remedy())
    }

    fn results(&self) -> PathBuf {
        self.folder.join("results")
    }

    fn path(&self, key: &Fingerprint) -> PathBuf {
        self.results().join(format!("{key}.json"))
    }

    fn remedy(&self) -> String {
        format!("cannot keep results in {}; give `--store FOLDER`", self.folder.display())
    }

    fn damage(&self, key: &Fingerprint) -> String {
        format!("{} is missing or damaged; run the command again to replace it", self.path(key).display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_cut_or_misplaced_entry_is_served() {
        let store = Store::temporary().unwrap();
        let [key, other] = [1, 2].map(|number| Fingerprint::of(&number).unwrap());
        let mut entry = Entry::new(key);
        let mut kernel = Launches::default();
        kernel.summary.cycles = 77;
        entry.add(&kernel).unwrap();
        store.save(entry, &Overview::default()).unwrap();
        let mut cycles = Vec::new();
        let keep = |kernel: Launches| {
            cycles.push(kernel.summary.cycles);
            Ok(())
        };
        store.kernels(&key, keep).unwrap();
        assert_eq!(cycles, [77]);

        let whole = fs::read(store.path(&key)).unwrap();
        fs::write(store.path(&other), &whole).unwrap();
        assert!(!store.has(&other));
        for at in 0..whole.len() - 1 {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &whole[..at]] {
                fs::write(store.path(&key), damaged).unwrap();
                assert!(!store.has(&key), "byte {at}");
            }
        }
    }
}
