//! Eviction priorities: they decide among which lines of a set the replacement policy chooses.

use super::replacement::Replacement;

/// How readily a cache gives up a line: the eviction priority that an access asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Eviction {
    /// No hint. A streaming line that is used in this way becomes an ordinary one, and a persisting line stays.
    #[default]
    Normal,
    /// Streaming data, which goes before all other lines of its set.
    First,
    /// Persisting data, which goes after them.
    Last,
    /// The access leaves the priority of the line as it is.
    Unchanged,
    /// The line becomes an ordinary one even if it was persisting, as `cudaAccessPropertyNormal` asks.
    Reset,
}

/// The bits of a tag that hold its line's priority.
const FIRST: u64 = 1 << 9;
const LAST: u64 = 1 << 10;

/// What a cache knows of the priorities of all its lines.
pub(super) struct Priorities {
    /// Whether any line has had one since the cache was emptied.
    pub in_use: bool,
    persisting_lines: u64,
    /// While there are more than this, persisting lines make room for others.
    pub max_persisting_lines: u64,
    /// The policy's words for the candidates. It is kept to spare allocations.
    ranks: Vec<u64>,
}

impl Priorities {
    pub fn new() -> Self {
        Self { in_use: false, persisting_lines: 0, max_persisting_lines: u64::MAX, ranks: Vec::new() }
    }

    /// Takes note that the cache is empty.
    pub fn clear(&mut self) {
        (self.in_use, self.persisting_lines) = (false, 0);
    }

    #[inline]
    pub fn apply(&mut self, tag: &mut u64, eviction: Eviction) {
        if eviction == Eviction::Normal { *tag &= !FIRST } else { self.apply_hint(tag, eviction) }
    }

    #[cold]
    fn apply_hint(&mut self, tag: &mut u64, eviction: Eviction) {
        let bits = match eviction {
            Eviction::Normal | Eviction::Unchanged => return,
            Eviction::First => FIRST,
            Eviction::Last => LAST,
            Eviction::Reset => 0,
        };
        self.in_use |= bits != 0;
        self.persisting_lines += u64::from(bits == LAST);
        self.persisting_lines -= u64::from(*tag & LAST != 0);
        *tag = *tag & !(FIRST | LAST) | bits;
    }

    pub fn reset_persisting<'a>(&mut self, tags: impl Iterator<Item = &'a mut u64>) {
        if std::mem::take(&mut self.persisting_lines) > 0 {
            tags.for_each(|tag| *tag &= !LAST);
        }
    }

    /// Chooses the way that a full set gives up. The policy sees only the lines whose turn it is.
    pub fn evict(&mut self, tags: &[u64], ranks: &mut [u64], replacement: &mut Replacement) -> usize {
        let is_crowded = self.persisting_lines > self.max_persisting_lines;
        let order = if is_crowded { [FIRST, LAST, 0] } else { [FIRST, 0, LAST] };
        let ways_with = |bits: u64| (0..tags.len()).filter(move |&way| tags[way] & (FIRST | LAST) == bits);
        let bits = order.into_iter().find(|&bits| ways_with(bits).next().is_some()).unwrap_or(0);
        self.ranks.clear();
        self.ranks.extend(ways_with(bits).map(|way| ranks[way]));
        let choice = replacement.victim(&mut self.ranks);
        ways_with(bits).zip(&self.ranks).for_each(|(way, &rank)| ranks[way] = rank);
        self.persisting_lines -= u64::from(bits == LAST);
        ways_with(bits).nth(choice).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::Eviction::*;
    use super::*;
    use crate::base::Line;
    use crate::cache::TagStore;

    /// The lines that three new ones evict from a set of three ways, after these accesses.
    fn victims(max_persisting_lines: u64, accesses: &[(u64, Eviction)]) -> [u64; 3] {
        let mut tags = TagStore::example(3, "lru");
        tags.limit_persisting(max_persisting_lines);
        let set = tags.set_of(Line(0), 0);
        accesses.iter().for_each(|&(line, eviction)| tags.allocate(set, Line(line)).unwrap().way.prioritize(eviction));
        [7, 8, 9].map(|line| tags.allocate(set, Line(line)).unwrap().evicted.line().0)
    }

    #[test]
    fn streaming_lines_go_first_and_persisting_lines_stay() {
        assert_eq!(victims(3, &[(1, Last), (2, Normal), (3, First)]), [3, 2, 7]);
        assert_eq!(victims(3, &[(1, Last), (2, Last), (3, Last)]), [1, 7, 8]);
    }

    #[test]
    fn persisting_lines_beyond_the_limit_go_oldest_first() {
        assert_eq!(victims(1, &[(1, Normal), (2, Last), (3, Last)]), [2, 1, 7]);
    }

    #[test]
    fn a_later_access_changes_a_priority_as_its_hint_says() {
        let after = |first, then| victims(3, &[(1, Normal), (2, first), (2, then), (3, Normal)]);
        assert_eq!([after(First, Normal), after(First, Unchanged)], [[1, 2, 3], [2, 1, 3]]);
        assert_eq!([after(Last, Normal), after(Last, Reset)], [[1, 3, 7], [1, 2, 3]]);
    }
}
