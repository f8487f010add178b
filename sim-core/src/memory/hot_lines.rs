//! Finds the lines of a slice that atomics keep busiest, in constant space.
//!
//! Lines that share an entry take part in a majority vote (Boyer and Moore), weighted by time. A line that takes more
//! than half of its entry's time is sure to be found.

use crate::base::{Bytes, KernelSlot, Line, scatter};
use crate::results::HotAtomics;

const ENTRIES: u32 = 32;

#[derive(Clone, Copy, Default)]
struct Entry {
    line: Line,
    kernel: KernelSlot,
    votes: u64,
    /// Since the line last won the entry.
    bytes: Bytes,
    operations: u64,
    cycles: u64,
}

/// Empty until the slice has seen an atomic.
#[derive(Default)]
pub(super) struct HotLines(Vec<Entry>);

impl HotLines {
    #[inline]
    pub fn record(&mut self, (line, kernel): (Line, KernelSlot), bytes: Bytes, operations: u64, cycles: u64) {
        self.0.resize(ENTRIES as usize, Entry::default());
        let entry = &mut self.0[scatter(line.0, ENTRIES) as usize];
        if (entry.line, entry.kernel) == (line, kernel) {
            (entry.votes, entry.bytes) = (entry.votes + cycles, entry.bytes.with(bytes));
            (entry.operations, entry.cycles) = (entry.operations + operations, entry.cycles + cycles);
        } else if entry.votes > cycles {
            entry.votes -= cycles;
        } else {
            *entry = Entry { line, kernel, votes: cycles - entry.votes, bytes, operations, cycles };
        }
    }

    /// Moves the lines of a kernel into `found`.
    pub fn take(&mut self, kernel: KernelSlot, found: &mut Vec<HotAtomics>) {
        for entry in self.0.iter_mut().filter(|entry| entry.kernel == kernel && entry.operations > 0) {
            let Entry { line, bytes, operations, cycles, .. } = std::mem::take(entry);
            let span = bytes.span();
            found.push(HotAtomics {
                address: line.address() + span.start,
                bytes: span.end - span.start,
                operations,
                cycles,
            });
        }
        self.0.truncate(self.0.iter().rposition(|entry| entry.operations > 0).map_or(0, |last| last + 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_line_is_found_among_many_that_are_used_once() {
        let (mut lines, mut found) = (HotLines::default(), Vec::new());
        for n in 0..10_000 {
            let line = if n % 4 == 0 { Line(7) } else { Line(100 + n) };
            lines.record((line, KernelSlot(0)), Bytes([0xf0, 0, 0, 0]), 1, 2);
        }
        lines.take(KernelSlot(0), &mut found);
        let hottest = found.iter().max_by_key(|hot| hot.cycles).unwrap();
        assert_eq!((hottest.address, hottest.bytes, hottest.operations), (7 * 128 + 4, 4, 2500));
    }
}
