//! A [`Detail`] as bytes, in the form that a `.wtrace` stores too.

use crate::common::{limits, metadata};
use crate::{Detail, Mask, Transfers};

/// The stored form of [`Detail`], with each address of a transfer as its distance from the one before.
type StoredDetail = (Vec<Vec<u64>>, Option<(u64, u64, Option<u64>, u64, u64, Vec<i64>)>);
/// What follows it from format version 2 on, unless all of that is empty: waits, signals, pauses, the cache policy and
/// the repeats of a box.
type StoredTiming = (Vec<(u8, u32)>, u32, u64, u64, u32, Vec<(u32, i64)>);

pub fn encode_detail(detail: &Detail) -> Vec<u8> {
    let transfers = detail.transfers.as_ref().map(|all| {
        let mut previous = 0;
        let step = |&address: &u64| address.wrapping_sub(std::mem::replace(&mut previous, address)) as i64;
        let steps: Vec<_> = all.addresses.iter().map(step).collect();
        (all.bytes_each, all.mbarrier, all.multicast, all.bytes, all.out_of_bounds_bytes, steps)
    });
    let Detail { ref values, ref waits, signals, pause_nanoseconds, pause_cycles, cache_policy, .. } = *detail;
    let repeats = detail.transfers.as_ref().map_or(&[][..], |all| &all.repeats);
    let (stored, timing) =
        ((values, transfers), (&waits[..], signals.0, pause_nanoseconds, pause_cycles, cache_policy, repeats));
    if timing == Default::default() { metadata::encode(&stored) } else { metadata::encode(&(stored, timing)) }
}

pub fn decode_detail(encoded: &[u8]) -> Result<Detail, String> {
    let ((values, transfers), size): (StoredDetail, _) = metadata::decode_first(encoded)?;
    let (waits, signals, pause_nanoseconds, pause_cycles, cache_policy, repeats): StoredTiming =
        if size < encoded.len() { metadata::decode(&encoded[size..])? } else { StoredTiming::default() };
    let transfers = transfers.map(|(bytes_each, mbarrier, multicast, bytes, out_of_bounds_bytes, steps)| {
        let mut address = 0u64;
        let advance = |step| {
            address = address.wrapping_add_signed(step);
            address
        };
        let addresses = steps.into_iter().map(advance).collect();
        Transfers { bytes_each, mbarrier, multicast, bytes, out_of_bounds_bytes, addresses, repeats }
    });
    transfers.iter().try_for_each(|all| limits::TRANSFERS.check(all.count().try_into().unwrap_or(usize::MAX)))?;
    Ok(Detail { values, transfers, waits, signals: Mask(signals), pause_nanoseconds, pause_cycles, cache_policy })
}
