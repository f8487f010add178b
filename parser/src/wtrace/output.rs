//! The file that a `.wtrace` is written to: its sections, its index, and when it takes its name.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use super::columns::{Column, Contents, Cursor};
use super::compression::{Compressor, Effort, EffortChoice, Prefix};
use super::file::SectionFile;
use super::index::Index;
use super::reader::Reader;
use super::section::{self, FRAME, INDEX};
use super::written::{Bookmark, Written};
use crate::common::input::Input;
use crate::common::schema::Summary;
use crate::common::{limits, metadata};
use crate::files::StagedFile;
use crate::{Error, Result};

pub struct Output {
    path: PathBuf,
    file: BufWriter<File>,
    /// Absent for a device, such as `/dev/null`, which is written to as it is.
    staged: Option<StagedFile>,
    /// Where the next section will start.
    pub offset: u64,
    /// The index: each entry's distance from the one before.
    entries: Column,
    last_entry: u64,
    compressor: Compressor,
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let opened = if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            File::options().write(true).open(path).map(|device| (device, None))
        } else {
            StagedFile::beside(path).and_then(|staged| Ok((staged.file().try_clone()?, Some(staged))))
        };
        let (file, staged) = opened.map_err(|error| Error::cannot_write(path, &error))?;
        let (file, entries, compressor) = (BufWriter::new(file), Column::default(), Compressor::default());
        let mut output = Self { path: path.to_owned(), file, staged, offset: 0, entries, last_entry: 0, compressor };
        output.append(&section::file_header(0))?;
        output.flush()?;
        Ok(output)
    }

    /// Where a large kernel's temporary file goes: beside the trace, since that disk was chosen to have room.
    pub fn spill_folder(&self) -> PathBuf {
        self.staged.as_ref().and_then(|staged| staged.target().parent()).map_or_else(std::env::temp_dir, Path::to_owned)
    }

    /// Appends a section, and returns its offset.
    pub fn section(&mut self, tag: u8, columns: &[Column]) -> Result<u64> {
        let contents = Contents::new(columns);
        self.check_size(&contents)?;
        let compressed = self.compressor.compress(&contents, Effort::UTMOST, None);
        self.append(&section::encode(tag, 0, &compressed.map_err(|error| self.error(&error))?))
    }

    /// The same for a frame.
    pub fn frame(&mut self, contents: &Contents, prefix: Option<&Prefix>, choice: &mut EffortChoice) -> Result<u64> {
        self.check_size(contents)?;
        let compressed =
            choice.compress(contents.bytes.len(), |effort| self.compressor.compress(contents, effort, prefix));
        let distance = prefix.map_or(0, |prefix| self.offset - prefix.offset);
        self.append(&section::encode(FRAME, distance, &compressed.map_err(|error| self.error(&error))?))
    }

    fn check_size(&self, contents: &Contents) -> Result<()> {
        limits::SECTION_BYTES.check(contents.bytes.len()).map_err(|cause| self.error(&io::Error::other(cause)))
    }

    /// Appends a section that the index lists.
    pub fn entry(&mut self, tag: u8, columns: &[Column]) -> Result<()> {
        let offset = self.section(tag, columns)?;
        self.entries.unsigned(offset - std::mem::replace(&mut self.last_entry, offset));
        Ok(())
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark { index_bytes: self.entries.0.len(), last_entry: self.last_entry }
    }

    /// Opens the entries that have been appended since `start`.
    pub fn read_since(&mut self, start: Bookmark) -> Result<Written> {
        self.flush()?;
        let (mut distances, mut offset) =
            (Cursor(self.entries.0.get(start.index_bytes..).unwrap_or_default()), start.last_entry);
        let next_entry = || {
            offset += distances.unsigned().ok()?;
            Some(offset)
        };
        let index = Index { entries: std::iter::from_fn(next_entry).collect(), ..Index::default() };
        let file = SectionFile::new(Input::of_growing(&self.path, self.file.get_ref())?);
        Ok(Written(Reader::new(&self.path, file, index)))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.flush().map_err(|error| self.error(&error))
    }

    /// Gives the file its name, with all that has been appended.
    pub fn publish(&mut self) -> Result<()> {
        self.flush()?;
        self.staged.as_mut().map_or(Ok(()), StagedFile::publish).map_err(|error| self.error(&error))
    }

    /// Appends the index, and points the file's header at it.
    pub fn finish(mut self, summary: &Summary) -> Result<()> {
        let columns = [Column(metadata::encode(summary)), std::mem::take(&mut self.entries)];
        let index = self.section(INDEX, &columns)?;
        self.file.rewind().map_err(|error| self.error(&error))?;
        self.append(&section::file_header(index))?;
        self.flush()?;
        // A network file system may report a full disk only now.
        match self.file.get_ref().sync_data() {
            Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(self.error(&error)),
            _ => self.publish(),
        }
    }

    /// An error about a kernel that the caller asked to have written.
    pub fn refusal(&self, cause: String) -> Error {
        Error::new(&self.path, format!("cannot record this kernel: {cause}"))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        self.file.write_all(bytes).map_err(|error| self.error(&error))?;
        self.offset += bytes.len() as u64;
        Ok(self.offset - bytes.len() as u64)
    }

    fn error(&self, error: &io::Error) -> Error {
        Error::cannot_write(&self.path, error)
    }
}
