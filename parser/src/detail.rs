//! What a few instructions record besides their mask and addresses.

use std::ops::Range;

use crate::Mask;

/// The most transfers that one instruction can have.
pub(crate) const MAX_TRANSFERS: usize = 1 << 18;

/// What the model needs to know of one execution of an instruction, and cannot tell from its addresses.
///
/// Accel-Sim's tracer records the values and the transfers, from its release 2.0. The CPU back end records everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Detail {
    /// What each register held before the instruction ran, destinations first: one value if all lanes agree,
    /// and otherwise 32. The CPU back end lists only the last operand of an mbarrier instruction, and the id and the
    /// number of threads of a barrier that has either in a register.
    pub values: Vec<Vec<u64>>,
    /// What a TMA instruction moved.
    pub transfers: Option<Transfers>,
    /// What a read waited for, as pairs of a lane and a count: the word that this lane read had by then had that
    /// many of the writes that [`Detail::signals`] marks. A word is listed once, whatever the number of its lanes.
    /// For an mbarrier, the count is of the phases that it had completed since it was initialised.
    pub waits: Vec<(u8, u32)>,
    /// The lanes whose write changed a word that a warp may wait for. A word is marked once, as in `waits`.
    pub signals: Mask,
    /// How long the warp pauses after this instruction. With `waits`, it is the pause between two polls.
    pub pause_nanoseconds: u64,
    /// The same in cycles, for a loop that waits for the SM's clock.
    pub pause_cycles: u64,
    /// The upper half of the cache policy of an access (`createpolicy` in PTX), or 0 if it has none.
    pub cache_policy: u32,
}

impl Detail {
    /// The longest that `NANOSLEEP` sleeps, as the PTX manual says.
    pub const MAX_SLEEP_NANOSECONDS: u32 = 1_000_000;
}

/// The global side of one TMA instruction. It has nothing to do with lanes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfers {
    /// Bytes in each transfer.
    pub bytes_each: u64,
    /// The mbarrier that is told of completion; 0 unless the destination is shared memory. Bits 24 and up give the
    /// rank of its block in the cluster.
    pub mbarrier: u64,
    /// The blocks of the cluster that receive a multicast, a bit each.
    pub multicast: Option<u64>,
    /// Bytes in all.
    pub bytes: u64,
    /// Bytes that fell outside the tensor.
    pub out_of_bounds_bytes: u64,
    /// The address of each transfer that lies within it.
    pub addresses: Vec<u64>,
    /// The further dimensions of a box, innermost first, each as a count and a stride in bytes. Every address stands
    /// for a transfer at each position of the box.
    pub repeats: Vec<(u32, i64)>,
}

impl Transfers {
    /// How many lie within the tensor, saturating.
    pub fn count(&self) -> u64 {
        self.repeats.iter().fold(self.addresses.len() as u64, |count, &(times, _)| count.saturating_mul(times.into()))
    }

    /// The address of each of them, in order.
    pub fn each_address(&self) -> impl Iterator<Item = u64> {
        (0..self.count()).map(|mut number| {
            let mut offset = 0i64;
            for &(times, stride) in &self.repeats {
                offset = offset.wrapping_add(stride.wrapping_mul((number % u64::from(times)) as i64));
                number /= u64::from(times);
            }
            self.addresses[number as usize].wrapping_add_signed(offset)
        })
    }

    /// The part of each transfer in each 128-byte line, as the line's number and the offsets in it. No real
    /// instruction has more such parts than the limit on its transfers, and any beyond are left out.
    pub fn lines(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        const LINE: u64 = 128;
        let length = self.bytes_each.min(u32::MAX.into());
        let parts = self.each_address().take(if length == 0 { 0 } else { MAX_TRANSFERS }).flat_map(move |address| {
            let (first, end) = (address % LINE, address % LINE + length);
            (0..end.div_ceil(LINE))
                .map(move |n| (address / LINE + n, first.saturating_sub(n * LINE)..(end - n * LINE).min(LINE)))
        });
        parts.take(MAX_TRANSFERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_repeats_each_address_with_its_innermost_dimension_fastest() {
        let transfers =
            Transfers { addresses: vec![100, 500], repeats: vec![(2, 1), (2, -10)], ..Transfers::default() };
        assert_eq!(transfers.each_address().collect::<Vec<_>>(), [100, 101, 90, 91, 500, 501, 490, 491]);
    }
}
