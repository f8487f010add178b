//! Turns the addresses of a warp's lanes into the lines and bytes that they touch.

use warpline_parser::{Addresses, Mask, WARP_SIZE};

use crate::base::{Bytes, LINE_BYTES, Line, SECTOR_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LineAccess {
    pub line: Line,
    pub bytes: Bytes,
    /// For an atomic, the sector-sized operations that L2 performs.
    pub operations: u8,
}

/// The lines that `count` bytes from `address` lie in, each with its share of them.
#[inline]
pub(super) fn pieces(mut address: u64, mut count: u64) -> impl Iterator<Item = (Line, Bytes)> {
    std::iter::from_fn(move || {
        let (line, offset) = (Line::containing(address), address % LINE_BYTES);
        let here = count.min(LINE_BYTES - offset);
        (address, count) = (address.wrapping_add(here), count - here);
        (here > 0).then(|| (line, Bytes::between(offset, offset + here)))
    })
}

/// Gathers ranges of bytes into lines, in the order in which each line is first touched.
struct Gatherer<'a> {
    lines: &'a mut Vec<LineAccess>,
    /// By a hash of each line so far, its position plus one. Only lines that share a hash need a search.
    positions: [u8; 256],
}

impl<'a> Gatherer<'a> {
    fn new(lines: &'a mut Vec<LineAccess>) -> Self {
        Self { lines, positions: [0; 256] }
    }

    #[inline(always)]
    fn bytes_of(&mut self, line: Line) -> &mut Bytes {
        let known = &mut self.positions[(line.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
        let found = match usize::from(*known).checked_sub(1) {
            None => None,
            Some(position) if self.lines[position].line == line => Some(position),
            Some(_) => self.lines.iter().rposition(|access| access.line == line),
        };
        let position = found.unwrap_or(self.lines.len());
        if found.is_none() {
            self.lines.push(LineAccess { line, bytes: Bytes::default(), operations: 0 });
        }
        *known = (position + 1).min(u8::MAX.into()) as u8;
        &mut self.lines[position].bytes
    }

    /// `count` is not zero.
    #[inline(always)]
    fn add(&mut self, address: u64, count: u64) {
        let offset = address % LINE_BYTES;
        if offset + count <= LINE_BYTES {
            let bytes = self.bytes_of(Line::containing(address));
            *bytes = bytes.with(Bytes::between(offset, offset + count));
        } else {
            self.add_across_lines(address, count);
        }
    }

    #[inline(never)]
    fn add_across_lines(&mut self, address: u64, count: u64) {
        for (line, more) in pieces(address, count) {
            let bytes = self.bytes_of(line);
            *bytes = bytes.with(more);
        }
    }
}

/// Adds to `lines` those of a global access by at least one lane.
#[inline]
pub(super) fn global(addresses: Addresses<'_>, mask: Mask, lane_bytes: u8, lines: &mut Vec<LineAccess>) {
    let size = u64::from(lane_bytes);
    let mut add_stretch = |address, count| {
        for (line, bytes) in pieces(address, count) {
            lines.push(LineAccess { line, bytes, operations: 0 });
        }
    };
    match addresses {
        Addresses::Strided { base, stride: 0 } => add_stretch(base, size),
        Addresses::Strided { base, stride } if stride == size as i64 => add_stretch(base, size * mask.count() as u64),
        // No two lanes can then share a line.
        Addresses::Strided { base, stride } if (LINE_BYTES + size..1 << 32).contains(&stride.unsigned_abs()) => {
            (0..mask.count() as i64).for_each(|lane| add_stretch(base.wrapping_add_signed(lane * stride), size));
        }
        Addresses::Strided { base, stride } if repeats_in_each_line(base, stride as u64, size) => {
            let all = pieces(base, stride as u64 * (mask.count() as u64 - 1) + size);
            let pattern = gaps(base & (stride as u64 - 1), stride as u64, size);
            lines.extend(all.map(|(line, bytes)| LineAccess { line, bytes: bytes.without(pattern), operations: 0 }));
        }
        Addresses::Strided { base, stride } => gather(base, &[stride; WARP_SIZE][1..mask.count()], size, lines),
        Addresses::Deltas { base, deltas } => gather(base, deltas, size, lines),
    }
}

/// Adds to `lines` those of lanes that each access `size` bytes anywhere.
#[inline(never)]
fn gather(base: u64, deltas: &[i64], size: u64, lines: &mut Vec<LineAccess>) {
    let mut lines = Gatherer::new(lines);
    // Neighbouring lanes that leave no gap are added as one stretch.
    let (mut start, mut last) = (base, base);
    for &delta in deltas {
        if delta as u64 > size {
            lines.add(start, last.wrapping_sub(start) + size);
            start = last.wrapping_add_signed(delta);
        }
        last = last.wrapping_add_signed(delta);
    }
    lines.add(start, last.wrapping_sub(start) + size);
}

/// Whether the lanes of a strided access use the same bytes of each line that they pass, as those on one field of a small
/// structure do.
#[inline]
fn repeats_in_each_line(base: u64, stride: u64, size: u64) -> bool {
    stride.is_power_of_two() && stride <= LINE_BYTES && (base & (stride - 1)) + size <= stride
}

/// The bytes of a line that such an access leaves out, if the first that it uses is at `offset`.
#[inline]
fn gaps(offset: u64, stride: u64, size: u64) -> Bytes {
    let doubled = |used: u128, bits: u32| used | used << (1 << bits);
    let used = (stride.ilog2()..LINE_BYTES.ilog2()).fold(Bytes::between(offset, offset + size).bits(), doubled);
    Bytes(std::array::from_fn(|sector| !(used >> (32 * sector)) as u32))
}

/// Moves the bytes of an access together, as a better layout of the data would.
///
/// Think of its lines as laid end to end. Warps whose lanes start at the next word of each line, as those of a
/// transposition or those that read the next field of a structure, get the next stretch of that. So between them they
/// still use as many bytes as they did.
pub(super) fn pack(lines: &mut Vec<LineAccess>, lane_bytes: u8) {
    let sum = |count: fn(Bytes) -> u32| lines.iter().map(|access| u64::from(count(access.bytes))).sum::<u64>();
    let bytes = sum(|bytes| bytes.bits().count_ones()).next_multiple_of(SECTOR_BYTES);
    if sum(|bytes| bytes.sectors().count()) * SECTOR_BYTES == bytes && lines.len() as u64 == bytes.div_ceil(LINE_BYTES)
    {
        return;
    }
    let touched = std::mem::take(lines);
    let start = touched[0].bytes.span().start / u64::from(lane_bytes) * bytes;
    let mut packed = Gatherer::new(lines);
    for offset in (start..start + bytes).step_by(SECTOR_BYTES as usize) {
        let line = touched[(offset / LINE_BYTES) as usize % touched.len()].line;
        packed.add(line.address() + offset % LINE_BYTES, SECTOR_BYTES);
    }
}

/// Adds to `lines` those of a texture fetch, given the first and the last texel of each lane.
pub(super) fn texels(corners: [Addresses<'_>; 2], mask: Mask, lane_bytes: u8, lines: &mut Vec<LineAccess>) {
    let mut lines = Gatherer::new(lines);
    for corner in corners {
        corner.decode(mask, &mut [0; WARP_SIZE]).iter().for_each(|&address| lines.add(address, lane_bytes.into()));
    }
}

/// Counts the operations of an atomic on `lines`: a sector takes as many as lanes share its busiest address. They stay
/// at zero, which stands for one in each sector, if no two lanes share an address.
pub(super) fn count_operations(addresses: Addresses<'_>, (mask, lane_bytes): (Mask, u8), lines: &mut [LineAccess]) {
    let bytes = || lines.iter().map(|access| access.bytes.bits().count_ones() as usize).sum::<usize>();
    if bytes() == mask.count() * usize::from(lane_bytes) {
        return;
    }
    let mut sorted = [0; WARP_SIZE];
    let count = addresses.decode(mask, &mut sorted).len();
    sorted[..count].sort_unstable();
    for sector in sorted[..count].chunk_by(|a, b| a / SECTOR_BYTES == b / SECTOR_BYTES) {
        let busiest = sector.chunk_by(|a, b| a == b).map(<[u64]>::len).max().unwrap_or(1);
        if let Some(access) = lines.iter_mut().find(|access| access.line == Line::containing(sector[0])) {
            access.operations += busiest as u8;
        }
    }
}

/// Adds to `lines` those of an access to local memory, where the lanes' words are interleaved: a word at one offset fills a line.
pub(super) fn local(addresses: Addresses<'_>, mask: Mask, lane_bytes: u8, warp: u64, lines: &mut Vec<LineAccess>) {
    /// A thread has at most 512 KiB.
    const WORDS_PER_THREAD: u64 = 512 * 1024 / 4;
    let (size, mut lines) = (u64::from(lane_bytes), Gatherer::new(lines));
    let start = |offset: u64, word: u64| {
        (Line::LOCAL_MEMORY.0 + warp * WORDS_PER_THREAD + (offset / 4 + word) % WORDS_PER_THREAD) * LINE_BYTES
    };
    for word in 0..size.div_ceil(4) {
        match addresses {
            Addresses::Strided { base, stride: 0 } if mask == Mask::FULL && size >= 4 => {
                lines.add(start(base, word), LINE_BYTES)
            }
            _ => {
                for (lane, &offset) in mask.lanes().zip(addresses.decode(mask, &mut [0; WARP_SIZE])) {
                    lines.add(start(offset, word) + 4 * lane as u64 + offset % 4, size.min(4 - offset % 4));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sectors(addresses: Addresses<'_>, mask: Mask, lane_bytes: u8) -> Vec<(u64, u8)> {
        let mut lines = Vec::new();
        global(addresses, mask, lane_bytes, &mut lines);
        lines.iter().map(|access| (access.line.0, access.bytes.sectors().0)).collect()
    }

    #[test]
    fn a_misaligned_run_spills_into_the_next_line() {
        assert_eq!(sectors(Addresses::Strided { base: 0x104, stride: 4 }, Mask::FULL, 4), [(2, 0b1111), (3, 0b0001)]);
    }

    #[test]
    fn a_stride_gives_the_same_lines_as_its_deltas() {
        for (stride, size, lanes) in (1..=160).flat_map(|stride| [(stride, 1, 32), (stride, 4, 32), (stride, 16, 5)]) {
            for base in [0x1000, 0x1030, 0x107c] {
                let (mask, deltas) = (Mask(u32::MAX >> (32 - lanes)), &[stride; 31][..lanes - 1]);
                let [strided, listed] =
                    [Addresses::Strided { base, stride }, Addresses::Deltas { base, deltas }].map(|form| {
                        let mut lines = Vec::new();
                        global(form, mask, size, &mut lines);
                        lines
                    });
                assert_eq!(strided, listed, "{base:#x} {stride} {size}");
            }
        }
    }

    #[test]
    fn lanes_that_return_to_a_line_share_its_entry() {
        let addresses = Addresses::Deltas { base: 0x100, deltas: &[0x1000, -0xfc0] };
        assert_eq!(sectors(addresses, Mask(0b111), 4), [(2, 0b0101), (0x22, 0b0001)]);
    }

    #[test]
    fn an_access_across_a_sector_boundary_touches_both() {
        assert_eq!(sectors(Addresses::Strided { base: 0x7c, stride: 0x100 }, Mask(1), 8), [(0, 0b1000), (1, 0b0001)]);
    }

    #[test]
    fn packed_columns_of_a_matrix_each_fill_another_of_its_rows() {
        for column in 0..32 {
            let mut lines = Vec::new();
            global(Addresses::Strided { base: 4 * column, stride: 4096 }, Mask::FULL, 4, &mut lines);
            pack(&mut lines, 4);
            assert_eq!(lines, [LineAccess { line: Line(32 * column), bytes: Bytes([u32::MAX; 4]), operations: 0 }]);
        }
    }

    #[test]
    fn lanes_on_one_address_each_take_an_atomic_operation() {
        let (addresses, mut lines) = (Addresses::Deltas { base: 0, deltas: &[0, 0, 4, 60] }, Vec::new());
        global(addresses, Mask(0b11111), 4, &mut lines);
        count_operations(addresses, (Mask(0b11111), 4), &mut lines);
        assert_eq!(lines[0].operations, 3 + 1);
    }
}
