//! Keeps the records of launches until their turn. Kernels may run at once, but the file takes them one after another.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

use super::record::{Record, Tag};
use crate::error::{Context, Result};

/// Records are kept in memory up to this size, and beyond it in a temporary file.
const MEMORY_BYTES: usize = 32 << 20;

const ATTEMPT: &str = "cannot keep the records of kernels in a temporary file (TMPDIR chooses its folder)";

#[derive(Default)]
pub(super) struct Spool {
    launches: FxHashMap<Tag, Records>,
    bytes_in_memory: usize,
    file: Option<File>,
    file_bytes: u64,
}

#[derive(Default)]
struct Records {
    in_file: Vec<Range<u64>>,
    in_memory: Vec<u8>,
}

impl Spool {
    pub(super) fn push(&mut self, record: Record<'_>) -> Result<()> {
        let records = self.launches.entry(record.tag()).or_default();
        records.in_memory.extend(record.words().iter().flat_map(|word| word.to_le_bytes()));
        self.bytes_in_memory += size_of_val(record.words());
        if self.bytes_in_memory >= MEMORY_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().context(ATTEMPT)?),
        };
        for records in self.launches.values_mut().filter(|records| !records.in_memory.is_empty()) {
            let (start, bytes) = (self.file_bytes, std::mem::take(&mut records.in_memory));
            file.write_all(&bytes).context(ATTEMPT)?;
            self.file_bytes += bytes.len() as u64;
            records.in_file.push(start..self.file_bytes);
        }
        self.bytes_in_memory = 0;
        Ok(())
    }

    /// Removes the records of one launch, and calls `visit` with them in order, a chunk at a time.
    pub(super) fn take(&mut self, tag: Tag, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let records = self.launches.remove(&tag).unwrap_or_default();
        for (file, range) in self.file.iter().cycle().zip(records.in_file) {
            let mut chunk = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut chunk, range.start).context(ATTEMPT)?;
            visit(&chunk)?;
        }
        self.bytes_in_memory -= records.in_memory.len();
        if self.launches.is_empty() {
            *self = Self::default();
        }
        visit(&records.in_memory)
    }
}

#[cfg(test)]
mod tests {
    use super::super::record::Splitter;
    use super::*;

    #[test]
    fn each_launch_gets_its_records_in_order_across_spills() {
        let record = |tag: u32, block: u32| [0, block, tag << 5, !0, !0].map(u32::to_le_bytes).concat();
        let mut spool = Spool::default();
        for block in 0..10 {
            Splitter::default().split(&record(1 + block % 2, block), |record| spool.push(record)).unwrap();
            if block % 4 == 3 {
                spool.spill().unwrap();
            }
        }
        for (tag, blocks) in [(2, [1, 3, 5, 7, 9]), (1, [0, 2, 4, 6, 8])] {
            let mut bytes = Vec::new();
            let collect = |chunk: &[u8]| {
                bytes.extend_from_slice(chunk);
                Ok(())
            };
            spool.take(Tag(tag), collect).unwrap();
            assert_eq!(bytes, blocks.map(|block| record(tag, block)).concat());
        }
    }
}
