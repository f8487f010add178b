//! Reads a `.wtrace` back while the same process is still writing it.

use super::reader::Reader;
use crate::common::format_reader::{FormatReader, Item, Selection};
use crate::{Command, Result};

/// A place among the commands of a [`crate::Writer`]. The default is their start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bookmark {
    /// How long the index was.
    pub(super) index_bytes: usize,
    /// The offset of its last entry.
    pub(super) last_entry: u64,
}

/// The commands between two places, which any thread may read while the writer goes on.
pub struct Written(pub(super) Reader);

impl Written {
    /// Goes on to `later` commands of the same writer. Launches of one function still share their code.
    pub fn continue_with(&mut self, later: Self) {
        self.0.codes = std::mem::replace(&mut self.0, later.0).codes;
    }
}

impl Iterator for Written {
    type Item = Result<Command>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next(&Selection::default()).map(|item| item.and_then(Item::into_command)).transpose()
    }
}
