//! The tag store of a sectored, set-associative cache.

use super::entry::{Entry, Way, Written};
use super::marks::Marks;
use super::priority::Priorities;
use super::replacement::{Replacement, Requester};
use crate::base::{Bytes, Divisor, HOST_LINE_BYTES, Line, prefetch_bytes};
use crate::gpu::parameters::Stores;
use crate::policy::{Instance, ReplacementPolicy};

/// The number of a set.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Set(u32);

impl Set {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A line that has been found, or given room.
pub(crate) struct Allocation<'a> {
    pub way: Way<'a>,
    pub was_present: bool,
    /// The line that had to go for it. Empty if there was none.
    pub evicted: Entry,
}

/// A set with at most this many ways fits in a line of the host's cache, and is searched without marks.
const FEW_WAYS: usize = 4;

pub(crate) struct TagStore {
    sets: Divisor,
    marks: Marks,
    /// The sets that are not empty. Only their memory is ever touched, so a large cache is cheap to make and to flush.
    used: Vec<Set>,
    /// From `first_word` on, each set's entries and then the policy's words.
    words: Vec<u64>,
    first_word: usize,
    written: Written,
    ways: usize,
    replacement: Replacement,
    priorities: Priorities,
}

impl TagStore {
    pub fn new(lines: u64, ways: u32, policy: Instance<dyn ReplacementPolicy>) -> Self {
        let mut cache = Self {
            sets: Divisor::new(1),
            marks: Marks::new(ways as usize),
            used: Vec::new(),
            words: Vec::new(),
            first_word: 0,
            written: Written::new(ways as usize),
            ways: ways as usize,
            replacement: Replacement::new(policy),
            priorities: Priorities::new(),
        };
        cache.resize(lines);
        cache
    }

    /// Empties the cache and gives it room for `lines`, or for one set if that is more.
    pub fn resize(&mut self, lines: u64) {
        self.flush();
        let sets = (lines as usize / self.ways).max(1);
        self.sets = Divisor::new(sets as u32);
        self.marks.resize(sets);
        let words = 2 * self.ways * sets + HOST_LINE_BYTES / size_of::<u64>();
        if self.words.len() < words {
            self.words = vec![0; words];
            self.first_word = self.words.as_ptr().addr().wrapping_neg() % HOST_LINE_BYTES / size_of::<u64>();
        }
    }

    /// Where a set starts in `words`.
    #[inline(always)]
    fn start(&self, set: Set) -> usize {
        self.first_word + 2 * self.ways * set.index()
    }

    /// Says for whom the next look-ups are, and whether they bring what missed. Only some policies want to know.
    #[inline]
    pub fn serve(&mut self, is_fill: bool, requester: impl FnOnce() -> Requester) {
        if self.replacement.listens {
            (self.replacement.requester, self.replacement.is_fill) = (requester(), is_fill);
        }
    }

    /// Says that the next look-ups only finish the access before, as a fill does.
    #[inline]
    pub fn serve_again(&mut self) {
        self.replacement.is_fill = true;
    }

    pub fn flush(&mut self) {
        while let Some(set) = self.used.pop() {
            let start = self.start(set);
            self.words[start..][..2 * self.ways].fill(0);
            self.marks.clear(set.index());
            self.written.clear(set.index());
        }
        self.priorities.clear();
    }

    /// Sets how many lines can persist. Those beyond it are evicted before ordinary lines.
    pub fn limit_persisting(&mut self, lines: u64) {
        self.priorities.max_persisting_lines = lines;
    }

    /// Makes every persisting line an ordinary one.
    pub fn reset_persisting(&mut self) {
        let tags = self.words[self.first_word..].chunks_mut(self.ways).step_by(2).flatten();
        self.priorities.reset_persisting(tags);
    }

    /// Makes every dirty line clean, and shows `write_back` how it was.
    pub fn clean_all(&mut self, mut write_back: impl FnMut(Entry)) {
        for position in 0..self.used.len() * self.ways {
            let mut way = self.way(self.used[position / self.ways], position % self.ways);
            if !way.entry().dirty().is_empty() {
                write_back(way.entry());
                way.clean();
            }
        }
    }

    /// The set of `line`, which is the `usual` one unless the policy moves it.
    #[inline(always)]
    pub fn set_of(&self, line: Line, usual: u32) -> Set {
        match self.replacement.listens {
            true => Set(self.replacement.set_of(line, usual as usize, self.sets.get() as usize) as u32),
            false => Set(usual),
        }
    }

    /// The same for a cache that deals numbers to its sets in turn.
    #[inline(always)]
    pub fn set_by_remainder(&self, line: Line, number: u64) -> Set {
        self.set_of(line, self.sets.divide(number).1)
    }

    /// Asks the host for what it takes to tell that a line is not in a large `set`.
    #[inline]
    pub fn prefetch_marks(&self, set: Set) {
        self.marks.prefetch(set.0 as usize);
    }

    /// Asks the host for `set`.
    #[inline(always)]
    pub fn prefetch(&self, set: Set) {
        let words = self.words.as_ptr().wrapping_add(self.start(set)).cast();
        if self.ways <= FEW_WAYS {
            return prefetch_bytes(words, HOST_LINE_BYTES);
        }
        // A fixed size needs no loop. This one covers the 16 ways of real slices.
        prefetch_bytes(words, 4 * HOST_LINE_BYTES);
        self.prefetch_marks(set);
    }

    /// The way of `set` that has `line`.
    #[inline(always)]
    fn position(&self, set: Set, line: Line) -> Option<usize> {
        let start = self.start(set);
        match self.few_ways(start, |word| Entry::holds(word, line)) {
            Some(matching) => (matching != 0).then(|| matching.trailing_zeros() as usize),
            None => self.marks.find(set.index(), line, |way| Entry::holds(self.words[start + way], line)),
        }
    }

    /// A bit for each way that passes `test`, if the set at `start` is small enough to do that without a branch.
    #[inline(always)]
    fn few_ways(&self, start: usize, test: impl Fn(u64) -> bool) -> Option<u32> {
        (self.ways <= FEW_WAYS).then(|| {
            let words = &self.words[start..][..FEW_WAYS];
            (0..FEW_WAYS).map(|way| u32::from(test(words[way])) << way).sum::<u32>() & ((1 << self.ways) - 1)
        })
    }

    #[inline]
    fn way(&mut self, set: Set, way: usize) -> Way<'_> {
        let position = self.start(set) + way;
        Way {
            word: &mut self.words[position],
            place: (set.index(), way),
            written: &mut self.written,
            priorities: &mut self.priorities,
        }
    }

    /// Finds a line without counting that as a use.
    #[inline(always)]
    pub fn peek(&mut self, set: Set, line: Line) -> Option<Way<'_>> {
        self.position(set, line).map(|way| self.way(set, way))
    }

    /// Finds a line and counts that as a use.
    #[inline(always)]
    fn touch(&mut self, set: Set, line: Line) -> Option<usize> {
        let position = self.position(set, line);
        if self.replacement.listens {
            self.replacement.announce(line, set, self.sets.get() as usize, position.is_some());
        }
        let (start, way) = (self.start(set), position?);
        self.replacement.touch(&mut self.words[start + self.ways..][..self.ways], way);
        position
    }

    /// Finds a line for an access.
    #[inline(always)]
    pub fn look_up(&mut self, set: Set, line: Line) -> Option<Way<'_>> {
        self.touch(set, line).map(|way| self.way(set, way))
    }

    /// Finds a line for an access, or makes room for it unless the policy does not admit it.
    #[inline(always)]
    pub fn allocate(&mut self, set: Set, line: Line) -> Option<Allocation<'_>> {
        if let Some(way) = self.touch(set, line) {
            return Some(Allocation { way: self.way(set, way), was_present: true, evicted: Entry::default() });
        }
        let start = self.start(set);
        // Ways fill in order.
        let taken = self.few_ways(start, |word| word != 0).map(|taken| taken.trailing_ones() as usize);
        let (taken, replacement) = (taken.unwrap_or_else(|| self.marks.taken(set.index())), &mut self.replacement);
        let (entries, ranks) = self.words[start..start + 2 * self.ways].split_at_mut(self.ways);
        if replacement.listens && !replacement.policy().admits(ranks) {
            return None;
        }
        if taken == 0 {
            self.used.push(set);
        }
        let way = match taken {
            empty if empty < self.ways => empty,
            _ if self.priorities.in_use => self.priorities.evict(entries, ranks, replacement),
            _ => replacement.victim(ranks),
        };
        let evicted = Entry(std::mem::replace(&mut entries[way], Entry::of(line).0));
        if replacement.listens && !evicted.is_empty() {
            replacement.policy().evicted(evicted.line().address(), ranks[way]);
        }
        replacement.insert(ranks, way);
        if self.ways > FEW_WAYS {
            self.marks.put(set.index(), way, line);
        }
        Some(Allocation { way: self.way(set, way), was_present: false, evicted })
    }

    /// The line that is to take a store of `bytes`, if the cache keeps it.
    #[inline(always)]
    pub fn for_store(&mut self, set: Set, line: Line, bytes: Bytes, stores: Stores) -> Option<Allocation<'_>> {
        if stores == Stores::Allocate {
            return self.allocate(set, line);
        }
        let mut way = self.look_up(set, line)?;
        if stores == Stores::Evict {
            way.invalidate(bytes.sectors());
            return None;
        }
        Some(Allocation { way, was_present: true, evicted: Entry::default() })
    }
}

#[cfg(test)]
impl TagStore {
    /// A single set with a built-in policy.
    pub fn example(ways: u32, policy: &str) -> Self {
        let policies = crate::gpu::Parameters::h100(&[("l1.replacement", policy)]).policies();
        Self::new(ways.into(), ways, policies.make(&policies.l1, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Sectors;

    /// The line that is evicted from a set of two ways, after lines 1 and 2 came and line 1 was used again.
    fn victim(policy: &str) -> Option<Line> {
        let mut tags = TagStore::example(2, policy);
        for line in [1, 2, 1] {
            tags.allocate(Set(0), Line(line));
        }
        tags.allocate(Set(0), Line(3)).map(|allocation| allocation.evicted.line())
    }

    #[test]
    fn a_full_set_evicts_the_line_that_its_policy_chooses() {
        assert_eq!((victim("lru"), victim("fifo")), (Some(Line(2)), Some(Line(1))));
    }

    #[test]
    fn a_sector_becomes_valid_once_all_its_bytes_are_written() {
        let mut tags = TagStore::example(2, "lru");
        let mut way = tags.allocate(Set(0), Line(1)).unwrap().way;
        way.write(Bytes([0x0000_ffff, 0, 0, 0]));
        assert_eq!(way.entry().valid(), Sectors::NONE);
        way.write(Bytes([0xffff_0000, 0, 0, 0]));
        assert_eq!(way.entry().valid(), Sectors(1));
    }
}
