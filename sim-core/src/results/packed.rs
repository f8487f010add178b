//! A kernel's result in little memory, for while it waits to be handed out.
//!
//! Results go out in the order of the launches, so those of all children wait for their parent's. Most counts of a
//! small kernel are zero, and only the others are kept.

use super::{Histogram, InstructionResult, Interval, KernelResult, Level, MemoryResult};

pub(crate) struct PackedResult {
    /// The result with its lists of counts emptied, and without its instructions, its activity and its latencies.
    rest: KernelResult,
    indices: Box<[u32]>,
    /// The intervals of its activity, the width and the sum of the latencies of each level, the length of each list, and
    /// then each count that is not zero, after the number of zeros before it. A number takes a byte for each seven bits.
    numbers: Box<[u8]>,
}

impl PackedResult {
    pub fn new(mut result: KernelResult) -> Self {
        let (mut numbers, mut zeros) = (Vec::new(), 0);
        put(result.activity.len() as u64, &mut numbers);
        std::mem::take(&mut result.activity).iter_mut().flat_map(fields).for_each(|field| put(*field, &mut numbers));
        for (_, latencies) in &mut result.memory.latencies {
            [latencies.bucket_width(), *latencies.sum_mut()].into_iter().for_each(|number| put(number, &mut numbers));
        }
        lists(&mut result.memory).for_each(|list| put(list.len() as u64, &mut numbers));
        for &mut count in counts(&mut result) {
            if count == 0 {
                zeros += 1;
            } else {
                put(std::mem::take(&mut zeros), &mut numbers);
                put(count, &mut numbers);
            }
        }
        result.memory.latencies = Vec::new();
        lists(&mut result.memory).for_each(|list| *list = Vec::new());
        let indices = std::mem::take(&mut result.instructions).iter().map(|row| row.index).collect();
        Self { rest: result, indices, numbers: numbers.into() }
    }

    pub fn unpack(self) -> KernelResult {
        let (mut result, mut numbers) = (self.rest, &self.numbers[..]);
        result.instructions =
            self.indices.iter().map(|&index| InstructionResult { index, ..Default::default() }).collect();
        result.activity = vec![Interval::default(); take(&mut numbers) as usize];
        result.activity.iter_mut().flat_map(fields).for_each(|field| *field = take(&mut numbers));
        let latencies = |&level: &Level| (level, Histogram::without_buckets(take(&mut numbers), take(&mut numbers)));
        result.memory.latencies = Level::ALL.iter().map(latencies).collect();
        lists(&mut result.memory).for_each(|list| *list = vec![0; take(&mut numbers) as usize]);
        {
            let mut counts = counts(&mut result);
            while !numbers.is_empty()
                && let Some(count) = counts.nth(take(&mut numbers) as usize)
            {
                *count = take(&mut numbers);
            }
        }
        result
    }
}

fn fields(
    Interval { cycles, warp_instructions, l2_sectors, dram_sectors, resident_warps }: &mut Interval,
) -> [&mut u64; 5] {
    [cycles, warp_instructions, l2_sectors, dram_sectors, resident_warps]
}

/// The histograms, and the other lists of counts.
pub(super) fn parts(memory: &mut MemoryResult) -> (impl Iterator<Item = &mut Histogram>, [&mut Vec<u64>; 2]) {
    let others =
        [&mut memory.sectors_per_request, &mut memory.wavefronts_per_request, &mut memory.dram_banks_per_request];
    let histograms = memory.latencies.iter_mut().map(|(_, histogram)| histogram).chain(others);
    (histograms, [&mut memory.channel_sectors, &mut memory.slice_atomic_cycles])
}

fn lists(memory: &mut MemoryResult) -> impl Iterator<Item = &mut Vec<u64>> {
    let (histograms, others) = parts(memory);
    histograms.map(Histogram::counts_mut).chain(others)
}

pub(super) fn counts(result: &mut KernelResult) -> impl Iterator<Item = &mut u64> {
    let of_instructions = result.instructions.iter_mut().flat_map(|row| {
        let InstructionResult {
            index: _,
            threads,
            stalls,
            requests,
            sectors,
            ideal_sectors,
            l1_hits,
            wavefronts,
            bank_conflicts,
        } = row;
        stalls.values_mut().chain([threads, requests, sectors, ideal_sectors, l1_hits, wavefronts, bank_conflicts])
    });
    of_instructions.chain(lists(&mut result.memory).flatten())
}

fn put(mut number: u64, bytes: &mut Vec<u8>) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|&byte| byte < 0x80).map_or(bytes.len(), |last| last + 1);
    let own = bytes.split_off(..length).unwrap_or_default();
    own.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}
