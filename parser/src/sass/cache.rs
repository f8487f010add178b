//! What the toolkit's programs have made before. Each takes most of a second even for a small input.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::files::{self, StagedFile};

/// The place of one result in `$XDG_CACHE_HOME/warpline/sass`.
pub struct CacheEntry(Option<PathBuf>);

impl CacheEntry {
    /// `key` has been fed all that the result depends on.
    pub fn new(key: Sha256) -> Self {
        Self(files::cache_folder().map(|cache| cache.join(format!("sass/{:x}.zst", key.finalize()))))
    }

    /// The result, if it has been stored.
    pub fn load(&self) -> Option<Vec<u8>> {
        zstd::decode_all(fs::File::open(self.0.as_ref()?).ok()?).ok().filter(|bytes| !bytes.is_empty())
    }

    /// A cache that cannot be written costs only time, so that is no error.
    pub fn store(&self, bytes: &[u8]) {
        let write = |entry: &PathBuf| -> io::Result<()> {
            fs::create_dir_all(entry.parent().unwrap_or(entry))?;
            let mut encoder = zstd::Encoder::new(StagedFile::beside(entry)?, 1)?;
            encoder.include_checksum(true)?;
            encoder.write_all(bytes)?;
            encoder.finish()?.publish()
        };
        let _ = self.0.as_ref().map(write);
    }
}
