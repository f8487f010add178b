//! The tag store of a sectored, set-associative cache.

use super::marks::Marks;
use super::priority::{Eviction, Priorities};
use crate::base::{Bytes, Divisor, HOST_LINE_BYTES, Line, Sectors, prefetch_bytes, spread};
use crate::policy::ReplacementPolicy;

/// A line with the state of its sectors, packed into a word. Zero is an empty way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry(u64);

impl Entry {
    const PARTLY_WRITTEN: u64 = 1 << 8;
    const PRESENT: u64 = 1 << 15;
    const TAG_SHIFT: u32 = 64 - Line::BITS;

    fn of(line: Line) -> Self {
        Self(line.0 << Self::TAG_SHIFT | Self::PRESENT)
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

    fn holds(word: u64, line: Line) -> bool {
        word >> 15 == line.0 << 1 | 1
    }

    pub fn dirty(self) -> Sectors {
        Sectors(self.0 as u8 >> 4)
    }
}

/// A line in the cache, open for change.
pub(crate) struct Way<'a> {
    word: &'a mut u64,
    /// Its number among the ways in use.
    number: usize,
    written: &'a mut Vec<Bytes>,
    priorities: &'a mut Priorities,
}

impl Way<'_> {
    pub fn entry(&self) -> Entry {
        Entry(*self.word)
    }

    /// The bytes that were written to sectors which were not valid.
    #[inline]
    pub fn written(&self) -> Bytes {
        if self.entry().is_partly_written() { self.written[self.number] } else { Bytes::default() }
    }

    /// Takes a write without fetching. A sector becomes valid once all its bytes have been written. Tells whether the
    /// line has just become partly written.
    #[inline]
    pub fn write(&mut self, bytes: Bytes) -> bool {
        let was_partly_written = self.entry().is_partly_written();
        self.validate(bytes.whole_sectors());
        if !bytes.sectors().without(self.entry().valid()).is_empty() {
            let written = self.written().with(bytes);
            if self.written.len() <= self.number {
                self.written.resize(self.number + 1, Bytes::default());
            }
            self.written[self.number] = written;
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

/// The number of a set.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Set(u32);

pub(crate) struct TagStore {
    /// Where each set starts in `words`, plus one; zero while it is empty. Only sets in use have words, so a large
    /// cache is cheap to make and to flush.
    starts: Vec<u32>,
    sets: Divisor,
    marks: Marks,
    used: Vec<Set>,
    /// For each set in use, its entries and then the policy's words.
    words: Vec<u64>,
    /// By way, for the lines that are partly written.
    written: Vec<Bytes>,
    ways: usize,
    policy: Box<dyn ReplacementPolicy>,
    priorities: Priorities,
}

impl TagStore {
    pub fn new(lines: u64, ways: u32, policy: Box<dyn ReplacementPolicy>) -> Self {
        let mut cache = Self {
            starts: Vec::new(),
            sets: Divisor::new(1),
            marks: Marks::new(ways as usize),
            used: Vec::new(),
            words: Vec::new(),
            written: Vec::new(),
            ways: ways as usize,
            policy,
            priorities: Priorities::new(),
        };
        cache.resize(lines);
        cache
    }

    /// Empties the cache and gives it room for `lines`, or for one set if that is more.
    pub fn resize(&mut self, lines: u64) {
        self.flush();
        self.starts.resize((lines as usize / self.ways).max(1), 0);
        self.sets = Divisor::new(self.starts.len() as u32);
        self.marks.resize(self.starts.len());
    }

    pub fn flush(&mut self) {
        for Set(set) in self.used.drain(..) {
            self.starts[set as usize] = 0;
            self.marks.clear(set as usize);
        }
        self.words.clear();
        self.priorities.clear();
    }

    /// Sets how many lines can persist. Those beyond it are evicted before ordinary lines.
    pub fn limit_persisting(&mut self, lines: u64) {
        self.priorities.max_persisting_lines = lines;
    }

    /// Makes every persisting line an ordinary one.
    pub fn reset_persisting(&mut self) {
        let padding = self.words.len() - 2 * self.ways * self.used.len();
        let tags = self.words[padding..].chunks_mut(self.ways).step_by(2).flatten();
        self.priorities.reset_persisting(tags);
    }

    /// The set of the `index`-th of the lines that this cache serves.
    #[inline]
    pub fn set_of(&self, index: u64) -> Set {
        Set(spread(index, self.sets).0)
    }

    #[inline]
    pub fn set_by_remainder(&self, line: Line) -> Set {
        Set(self.sets.divide(line.0).1)
    }

    /// Asks the host for what it takes to tell that a line is not in `set`.
    #[inline]
    pub fn prefetch_marks(&self, set: Set) {
        self.marks.prefetch(set.0 as usize);
    }

    /// Asks the host for all of `set`.
    #[inline]
    pub fn prefetch(&self, set: Set) {
        self.prefetch_marks(set);
        let start = (self.starts[set.0 as usize] as usize).wrapping_sub(1);
        prefetch_bytes(self.words.as_ptr().wrapping_add(start).cast(), 2 * self.ways * size_of::<u64>());
    }

    #[inline(always)]
    fn position(&self, Set(set): Set, line: Line) -> Option<(usize, usize)> {
        let start = || self.starts[set as usize] as usize - 1;
        let way = self.marks.find(set as usize, line, |way| Entry::holds(self.words[start() + way], line))?;
        Some((start(), way))
    }

    #[inline]
    fn way(&mut self, start: usize, way: usize) -> Way<'_> {
        Way {
            word: &mut self.words[start + way],
            number: start / 2 + way,
            written: &mut self.written,
            priorities: &mut self.priorities,
        }
    }

    /// Finds a line without counting that as a use.
    #[inline]
    pub fn peek(&mut self, set: Set, line: Line) -> Option<Way<'_>> {
        self.position(set, line).map(|(start, way)| self.way(start, way))
    }

    /// Finds a line and counts that as a use.
    #[inline]
    pub fn look_up(&mut self, set: Set, line: Line) -> Option<Way<'_>> {
        let (start, way) = self.position(set, line)?;
        self.policy.touch(&mut self.words[start + self.ways..][..self.ways], way);
        Some(self.way(start, way))
    }

    /// Finds a line or makes room for it. Unless it was present, also gives what its way held before.
    #[inline]
    pub fn allocate(&mut self, set: Set, line: Line) -> (Way<'_>, Option<Entry>) {
        if let Some((start, way)) = self.position(set, line) {
            self.policy.touch(&mut self.words[start + self.ways..][..self.ways], way);
            return (self.way(start, way), None);
        }
        let taken = self.marks.taken(set.0 as usize);
        if taken == 0 {
            self.open(set);
        }
        let start = self.starts[set.0 as usize] as usize - 1;
        let (entries, ranks) = self.words[start..start + 2 * self.ways].split_at_mut(self.ways);
        let way = match taken {
            empty if empty < self.ways => empty,
            _ if self.priorities.in_use => self.priorities.evict(entries, ranks, &mut *self.policy),
            _ => self.policy.victim(ranks),
        };
        self.policy.insert(ranks, way);
        self.marks.put(set.0 as usize, way, line);
        let evicted = Entry(std::mem::replace(&mut entries[way], Entry::of(line).0));
        (self.way(start, way), Some(evicted))
    }

    /// Gives an empty set its words.
    fn open(&mut self, set: Set) {
        if self.words.is_empty() {
            // With room for all sets the words never move, so each set can start a line of the host's cache.
            self.words.reserve(2 * self.ways * self.starts.len() + HOST_LINE_BYTES);
            let padding = self.words.as_ptr().addr().wrapping_neg() % HOST_LINE_BYTES;
            self.words.resize(padding / size_of::<u64>(), 0);
        }
        self.starts[set.0 as usize] = self.words.len() as u32 + 1;
        self.words.resize(self.words.len() + 2 * self.ways, 0);
        self.used.push(set);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy;

    /// The line that is evicted from a set of two ways, after lines 1 and 2 came and line 1 was used again.
    fn victim(policy: &str) -> Option<Line> {
        let mut tags = TagStore::new(2, 2, policy::REPLACEMENT.maker(policy)());
        for line in [1, 2, 1] {
            tags.allocate(Set(0), Line(line));
        }
        tags.allocate(Set(0), Line(3)).1.map(Entry::line)
    }

    #[test]
    fn a_full_set_evicts_the_line_that_its_policy_chooses() {
        assert_eq!((victim("lru"), victim("fifo")), (Some(Line(2)), Some(Line(1))));
    }

    #[test]
    fn a_sector_becomes_valid_once_all_its_bytes_are_written() {
        let mut tags = TagStore::new(2, 2, policy::REPLACEMENT.maker("lru")());
        let mut way = tags.allocate(Set(0), Line(1)).0;
        way.write(Bytes([0x0000_ffff, 0, 0, 0]));
        assert_eq!(way.entry().valid(), Sectors::NONE);
        way.write(Bytes([0xffff_0000, 0, 0, 0]));
        assert_eq!(way.entry().valid(), Sectors(1));
    }
}
