//! What the launches that are not timed leave in L2.

use std::collections::VecDeque;

use warpline_parser::{Command, Result, Touched, estimate_touched};
use warpline_sim_core::Gpu;
use warpline_tracer::sample::probes;

/// Arrays are gone through side by side, in pieces of about this size. It is far below what one wave moves.
const PIECE_BYTES: u64 = 64 << 10;
pub(super) const LINE_BYTES: u64 = 128;
const MOST_COMMANDS: usize = 1024;
/// A probe decodes the blocks that are stored with it too, which is at most about this many warp instructions.
const COST_OF_PROBES: u64 = 200_000;
/// The probes may decode this share of what was skipped, and at least those of two launches.
const ALLOWANCE: u64 = 4;

/// The size of L2, and what arrays take of it.
#[derive(Clone, Copy)]
pub(super) struct L2 {
    pub bytes: u64,
    partitions: f64,
}

impl L2 {
    pub(super) fn of(gpu: &Gpu) -> Self {
        let partitions = gpu.number("l2.partitions").unwrap_or(1.0);
        Self { bytes: u64::from(gpu.device_properties().l2_kib) << 10, partitions }
    }

    /// The least room that an array is sure to take. Each partition keeps a copy of what is read, less a margin for sets
    /// that fill unevenly.
    fn taken_by(self, array: &Touched) -> f64 {
        array.bytes as f64 * if array.written { 1.0 } else { (0.9 * self.partitions).max(1.0) }
    }
}

/// The commands since the first launch that was skipped.
#[derive(Default)]
pub(super) struct Skipped {
    commands: VecDeque<Command>,
    warp_instructions: u64,
}

impl Skipped {
    /// Takes a launch that is skipped, or a command that is replayed.
    pub(super) fn add(&mut self, command: &Command) {
        match command {
            Command::Launch(kernel) => {
                self.warp_instructions = self.warp_instructions.saturating_add(kernel.unsampled_warp_instructions());
            }
            Command::Copy { .. } | Command::Memset { .. } if !self.commands.is_empty() => {}
            _ => return,
        }
        if self.commands.len() == MOST_COMMANDS {
            self.commands.pop_front();
        }
        self.commands.push_back(command.clone());
    }

    /// Walks back through them until L2 would be full, and gives what they used, oldest first.
    pub(super) fn take(&mut self, l2: L2) -> Result<Vec<Touched>> {
        let Self { commands, warp_instructions } = std::mem::take(self);
        let mut allowance = (warp_instructions / ALLOWANCE).max(2 * COST_OF_PROBES);
        let (mut steps, mut room) = (Vec::<Vec<Touched>>::new(), l2.bytes);
        let mut shares = Vec::new();
        for command in commands.iter().rev() {
            if room == 0 || allowance == 0 {
                break;
            }
            let mut arrays = if let Command::Launch(kernel) = command {
                allowance = allowance.saturating_sub(kernel.blocks.warp_instructions().min(COST_OF_PROBES));
                estimate_touched(kernel, &probes(kernel.blocks.count()))?
            } else {
                command.transferred()
            };
            arrays.retain(|array| !steps.iter().flatten().any(|later| covers(later, array)));
            let taken: f64 = arrays.iter().map(|array| l2.taken_by(array)).sum();
            shares.push(room as f64 / taken);
            room = room.saturating_sub(taken as u64);
            steps.push(arrays);
        }
        Ok(steps.iter().zip(shares).rev().flat_map(|(arrays, share)| interleave(arrays, share, l2.bytes)).collect())
    }
}

/// Whether `later` leaves L2 the same whether or not `earlier` came before it.
fn covers(later: &Touched, earlier: &Touched) -> bool {
    let end = |array: &Touched| array.address.saturating_add(array.bytes);
    later.address <= earlier.address && end(earlier) <= end(later) && (later.written || !earlier.written)
}

/// The ends of arrays that are gone through side by side, about `share` of each, in the order of their use. Lines
/// that are read and lines that are written must alternate, or all that L2 evicted next would be clean.
pub(super) fn interleave(arrays: &[Touched], share: f64, l2_bytes: u64) -> Vec<Touched> {
    // A small array is likely to be a table that every block uses.
    let kept = |array: &Touched| array.bytes.min(((array.bytes as f64 * share) as u64).max(l2_bytes / 8));
    let mut pieces = Vec::new();
    for array in arrays {
        let (end, kept) = (array.address.saturating_add(array.bytes), kept(array).next_multiple_of(LINE_BYTES));
        let (start, count) = (end.saturating_sub(kept).max(array.address), kept.div_ceil(PIECE_BYTES));
        for (n, address) in (1..).zip((start..end).step_by(PIECE_BYTES as usize)) {
            let piece = Touched { address, bytes: PIECE_BYTES.min(end - address), ..*array };
            pieces.push((f64::from(n) / count as f64, piece));
        }
    }
    pieces.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    pieces.into_iter().map(|(_, piece)| piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_large_arrays_take_turns() {
        let array = |pieces: u64, written| Touched { address: pieces << 30, bytes: pieces * PIECE_BYTES, written };
        let order = interleave(&[array(100, false), array(50, true)], 0.04, 6 * PIECE_BYTES);
        let pieces: Vec<_> = order.iter().map(|piece| piece.address % (1 << 30) / PIECE_BYTES).collect();
        assert_eq!(pieces, [96, 97, 48, 98, 99, 49]);
    }
}
