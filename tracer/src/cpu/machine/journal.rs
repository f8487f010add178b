//! What blocks that run ahead of their turn do to global memory. Their writes are held back until the blocks before
//! them have finished, and their reads are noted, to see by then whether they have read anything too early.

use std::ops::Range;

use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, IntoBytes};

use super::{Datum, Landing, Lanes, Location, Memory, Span};

/// Does a write that was held back. It gets the bytes of the values of all lanes.
type Writer = fn(&Memory, &Span<'_>, Landing, &[u8]);

/// One access of a warp.
#[derive(Clone, Copy)]
struct Entry<'a> {
    span: Span<'a>,
    landing: Landing,
    /// In each lane.
    bytes: u32,
}

impl Entry<'_> {
    /// The line of 32 words that each lane touches, and a bit for each of its words there.
    fn words(&self) -> impl Iterator<Item = (Location, u32)> {
        let words = !0 >> (32 - self.bytes.div_ceil(4));
        self.landing
            .locations(self.span)
            .map(|(_, location)| location.line_and_word())
            .map(move |(line, word)| (line, words << word))
    }
}

/// For each allocation, the first and the last byte of some accesses. That is enough to tell most accesses apart.
#[derive(Default)]
struct Bounds(Vec<(Option<u64>, Range<Location>)>);

impl Bounds {
    #[inline]
    fn add(&mut self, allocation: Option<u64>, new: Range<Location>) {
        match self.0.iter_mut().find(|(known, _)| *known == allocation) {
            Some((_, old)) => *old = old.start.min(new.start)..old.end.max(new.end),
            None => self.0.push((allocation, new)),
        }
    }

    #[inline]
    fn overlap(&self, other: &Range<Location>) -> bool {
        self.0.iter().any(|(_, own)| own.start < other.end && other.start < own.end)
    }
}

/// Accesses in their order.
#[derive(Default)]
struct Log {
    /// Each says whether it has the next of the `offsets`, which most do not need.
    entries: Vec<(Entry<'static>, bool)>,
    offsets: Vec<Lanes>,
    bounds: Bounds,
}

impl Log {
    #[inline(always)]
    fn push(&mut self, Entry { span, landing, bytes }: Entry<'_>) {
        self.bounds.add(landing.allocation, landing.bounds(&span, bytes));
        self.offsets.extend(span.offsets);
        let Span { start, extent, lanes, stride, offsets } = span;
        let span = Span { start, extent, lanes, stride, offsets: None };
        self.entries.push((Entry { span, landing, bytes }, offsets.is_some()));
    }

    /// The accesses after the first so many entries and offsets.
    fn since(&self, [entries, offsets]: [usize; 2]) -> impl Iterator<Item = Entry<'_>> {
        let mut offsets = self.offsets[offsets..].iter();
        self.entries[entries..].iter().map(move |&(entry, is_listed)| Entry {
            span: Span { offsets: if is_listed { offsets.next() } else { None }, ..entry.span },
            ..entry
        })
    }

    fn end(&self) -> [usize; 2] {
        [self.entries.len(), self.offsets.len()]
    }

    fn clear(&mut self) {
        self.entries.clear();
        self.offsets.clear();
        self.bounds.0.clear();
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + size_of_val(&self.offsets[..])
    }
}

#[derive(Default)]
pub(crate) struct Journal {
    reads: Log,
    writes: Log,
    writers: Vec<Writer>,
    /// The values of all writes, one after another.
    values: Vec<u8>,
    /// The words of each line that the writes before `listed_writes` write. It is filled only if the bounds leave a doubt.
    written_words: FxHashMap<Location, u32>,
    listed_writes: [usize; 2],
    /// Whether the blocks have done something that they can only do in their turn.
    pub(crate) is_void: bool,
}

impl Journal {
    /// Empties it, keeping its memory.
    pub(crate) fn clear(&mut self) {
        self.reads.clear();
        self.writes.clear();
        self.writers.clear();
        self.values.clear();
        self.written_words.clear();
        (self.listed_writes, self.is_void) = ([0; 2], false);
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        let words = self.written_words.len() * size_of::<(Location, u32)>();
        self.reads.bytes() + self.writes.bytes() + self.values.len() + words
    }

    /// Notes a load. Memory lacks the writes that are held back, so a load of one of those makes the journal void.
    #[inline(never)]
    pub(super) fn read(&mut self, span: Span<'_>, landing: Landing, bytes: u32) {
        let entry = Entry { span, landing, bytes };
        self.is_void |= self.writes_to(&entry);
        self.reads.push(entry);
    }

    /// Holds a store back.
    pub(super) fn store<T: Datum>(&mut self, span: Span<'_>, landing: Landing, values: &Lanes<T>) {
        self.hold_back(span, landing, values, |memory, span, landing, bytes| {
            memory.data(span, landing).store(&Self::values::<T>(bytes), &mut true);
        });
    }

    /// Holds back a write of any kind.
    #[inline(never)]
    pub(crate) fn hold_back<T: Datum>(&mut self, span: Span<'_>, landing: Landing, values: &Lanes<T>, write: Writer) {
        self.writes.push(Entry { span, landing, bytes: size_of::<T>() as u32 });
        self.writers.push(write);
        self.values.extend_from_slice(values.as_bytes());
    }

    /// The values that a write was held back with.
    #[inline]
    pub(crate) fn values<T: Datum>(bytes: &[u8]) -> Lanes<T> {
        Lanes::<T>::read_from_bytes(bytes).expect("a write gets the bytes of its own values")
    }

    /// Whether any of its reads is of a word that `earlier` writes.
    pub(crate) fn depends_on(&self, earlier: &mut Self) -> bool {
        self.reads.bounds.0.iter().any(|(_, bounds)| earlier.writes.bounds.overlap(bounds))
            && self.reads.since([0; 2]).any(|read| earlier.writes_to(&read))
    }

    #[inline]
    fn writes_to(&mut self, read: &Entry<'_>) -> bool {
        self.writes.bounds.overlap(&read.landing.bounds(&read.span, read.bytes)) && self.writes_words_of(read)
    }

    fn writes_words_of(&mut self, read: &Entry<'_>) -> bool {
        for write in self.writes.since(std::mem::replace(&mut self.listed_writes, self.writes.end())) {
            by_line(&write, |line, words| *self.written_words.entry(line).or_default() |= words);
        }
        let mut common = 0;
        by_line(read, |line, words| common |= self.written_words.get(&line).map_or(0, |written| written & words));
        common != 0
    }

    /// Does the writes, in their order.
    pub(crate) fn commit(&self, memory: &Memory) {
        let mut rest = &self.values[..];
        for (Entry { span, landing, bytes }, write) in self.writes.since([0; 2]).zip(&self.writers) {
            let values;
            (values, rest) = rest.split_at(32 * bytes as usize);
            write(memory, &span, landing, values);
        }
    }
}

/// Visits the words of an access, with those of neighbouring lanes in one line together.
fn by_line(entry: &Entry<'_>, mut visit: impl FnMut(Location, u32)) {
    let last = entry.words().reduce(|(line, words), next| {
        if next.0 == line {
            return (line, words | next.1);
        }
        visit(line, words);
        next
    });
    last.into_iter().for_each(|(line, words)| visit(line, words));
}

#[cfg(test)]
mod tests {
    use warpline_parser::Space;

    use super::super::{Access, Activity, Pool, Windows, each};
    use super::*;

    #[test]
    fn only_a_read_of_a_written_word_depends_on_the_write() {
        let mut memory = Memory::new(1 << 30).unwrap();
        let base = memory.allocate(Pool::Device, 1024).unwrap();
        let every_other_word = |first: u32| {
            let span = Span::strided(!0, &each(|lane| first + 8 * lane as u32), &[0; 32]).unwrap().plus(base);
            let access = Access { space: Space::Global, bytes: 4, writes: true };
            (span, memory.land(access, &Windows::default(), &span, &mut Activity::default()).unwrap())
        };
        let (mut earlier, (span, landing)) = (Journal::default(), every_other_word(0));
        earlier.store(span, landing, &[7_u32; 32]);
        for (first, depends) in [(4, false), (248, true), (256, false)] {
            let (mut later, (span, landing)) = (Journal::default(), every_other_word(first));
            later.read(span, landing, 4);
            assert_eq!(later.depends_on(&mut earlier), depends, "{first}");
        }
        assert_eq!(memory.load(Location::of(base + 8)), 0);
        earlier.commit(&memory);
        assert_eq!([4, 8].map(|offset| memory.load(Location::of(base + offset))), [0, 7]);
        earlier.read(span, landing, 4);
        assert!(earlier.is_void);
    }
}
