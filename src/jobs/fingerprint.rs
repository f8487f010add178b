//! Digests, which name a stored result by everything that it depends on.

use std::fmt;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A SHA-256. It is displayed in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(crate) fn of(value: &impl Serialize) -> Result<Self> {
        Ok(Self(Sha256::digest(serde_json::to_vec(value)?).into()))
    }

    /// Of their contents alone, so that moving or touching a file loses no result and changing one reuses none.
    pub(crate) fn of_files(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let digest = |path: &Path| {
            let mut hasher = Sha256::new();
            let copied = File::open(path).and_then(|mut file| io::copy(&mut file, &mut hasher));
            copied.with_context(|| format!("cannot read {}", path.display()))?;
            Ok(Self(hasher.finalize().into()))
        };
        Self::of(&paths.iter().map(|path| digest(path.as_ref())).collect::<Result<Vec<_>>>()?)
    }

    /// Tells one build from another: the version number stays the same while a researcher edits the model.
    pub(crate) fn of_this_executable() -> Result<Self> {
        static KNOWN: OnceLock<Fingerprint> = OnceLock::new();
        // This name leads to the code that is running, even after a rebuild has replaced its file.
        let read = || Self::of_files(&["/proc/self/exe"]).map(|read| *KNOWN.get_or_init(|| read));
        KNOWN.get().copied().map_or_else(read, Ok)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
