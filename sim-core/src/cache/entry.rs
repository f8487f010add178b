//! The state of one line in a cache.

use super::priority::{Eviction, Priorities};
use crate::base::{Bytes, Line, Sectors};

/// A line with the state of its sectors, packed into a word. Zero is an empty way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry(pub(super) u64);

impl Entry {
    const PARTLY_WRITTEN: u64 = 1 << 8;
    const PRESENT: u64 = 1 << 15;
    const TAG_SHIFT: u32 = 64 - Line::BITS;

    pub(super) fn of(line: Line) -> Self {
        Self(line.0 << Self::TAG_SHIFT | Self::PRESENT)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn line(self) -> Line {
        Line(self.0 >> Self::TAG_SHIFT)
    }

    pub fn valid(self) -> Sectors {
        Sectors(self.0 as u8 & 0xf)
    }

    pub fn is_partly_written(self) -> bool {
        self.0 & Self::PARTLY_WRITTEN != 0
    }

    /// The sectors that are dirty only in part.
    pub fn incomplete(self) -> Sectors {
        self.dirty().without(self.valid())
    }

    /// The sectors that are dirty and have all their bytes.
    pub fn wholly_dirty(self) -> Sectors {
        self.dirty().among(self.valid())
    }

    #[inline]
    pub(super) fn holds(word: u64, line: Line) -> bool {
        word >> 15 == line.0 << 1 | 1
    }

    pub fn dirty(self) -> Sectors {
        Sectors(self.0 as u8 >> 4)
    }
}

/// Which bytes have been written, for the lines that are partly written. Only sets that have had such a line take room.
pub(super) struct Written {
    ways: usize,
    /// Where each set starts in `bytes`, plus one, or zero.
    starts: Vec<u32>,
    bytes: Vec<Bytes>,
}

impl Written {
    pub fn new(ways: usize) -> Self {
        Self { ways, starts: Vec::new(), bytes: Vec::new() }
    }

    #[inline]
    fn get(&self, (set, way): (usize, usize)) -> Bytes {
        self.bytes[self.starts[set] as usize - 1 + way]
    }

    #[inline]
    fn put(&mut self, (set, way): (usize, usize), bytes: Bytes) {
        if self.starts.get(set).is_none_or(|&start| start == 0) {
            self.starts.resize(self.starts.len().max(set + 1), 0);
            self.starts[set] = self.bytes.len() as u32 + 1;
            self.bytes.resize(self.bytes.len() + self.ways, Bytes::default());
        }
        self.bytes[self.starts[set] as usize - 1 + way] = bytes;
    }

    /// Gives a set's room back. It must be done for all sets that have any.
    pub fn clear(&mut self, set: usize) {
        self.starts.get_mut(set).into_iter().for_each(|start| *start = 0);
        self.bytes.clear();
    }
}

/// A line in the cache, open for change.
pub(crate) struct Way<'a> {
    pub(super) word: &'a mut u64,
    /// Its set, and its way in that.
    pub(super) place: (usize, usize),
    pub(super) written: &'a mut Written,
    pub(super) priorities: &'a mut Priorities,
}

impl Way<'_> {
    pub fn entry(&self) -> Entry {
        Entry(*self.word)
    }

    /// The bytes that were written to sectors which were not valid.
    #[inline]
    pub fn written(&self) -> Bytes {
        if self.entry().is_partly_written() { self.written.get(self.place) } else { Bytes::default() }
    }

    /// Takes a write without fetching. A sector becomes valid once all its bytes have been written. Tells whether the
    /// line has just become partly written.
    #[inline]
    pub fn write(&mut self, bytes: Bytes) -> bool {
        if self.entry().valid() == Sectors::ALL {
            return false;
        }
        let was_partly_written = self.entry().is_partly_written();
        self.validate(bytes.whole_sectors());
        if !bytes.sectors().without(self.entry().valid()).is_empty() {
            let written = self.written().with(bytes);
            self.written.put(self.place, written);
            *self.word |= Entry::PARTLY_WRITTEN;
            self.validate(written.whole_sectors());
        }
        self.entry().is_partly_written() && !was_partly_written
    }

    /// Gives the line the eviction priority that an access to it asks for.
    #[inline]
    pub fn prioritize(&mut self, eviction: Eviction) {
        self.priorities.apply(self.word, eviction);
    }

    pub fn validate(&mut self, sectors: Sectors) {
        *self.word |= u64::from(sectors.0);
    }

    pub fn invalidate(&mut self, sectors: Sectors) {
        *self.word &= !(u64::from(sectors.0) | Entry::PARTLY_WRITTEN);
    }

    pub fn mark_dirty(&mut self, sectors: Sectors) {
        *self.word |= u64::from(sectors.0) << 4;
    }

    /// Takes note that the dirty sectors have been made whole, and gives those that were not.
    pub fn complete(&mut self) -> Sectors {
        let incomplete = self.entry().incomplete();
        *self.word &= !Entry::PARTLY_WRITTEN;
        self.validate(incomplete);
        incomplete
    }

    pub fn clean(&mut self) {
        self.complete();
        *self.word &= !0xf0;
    }
}
