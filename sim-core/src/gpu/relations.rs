//! The rules of a description that a range cannot express.

use super::description::Fault;
use super::limits::MAX_WARPS_PER_SUB_CORE;
use super::parameters::Parameters;

/// Gives the first rule that `gpu` breaks.
pub(super) fn check(gpu: &Parameters) -> Result<(), Fault> {
    let Parameters { sm, fetch, shared, l1, l2, dram, .. } = gpu;
    let require = |holds: bool, key: &str, rule: &str| match holds {
        true => Ok(()),
        false => Err(Fault::new(key, format!("`{key}` {rule}"))),
    };
    let warps_fit = sm.max_warps <= MAX_WARPS_PER_SUB_CORE as u32 * sm.sub_cores;
    require(warps_fit, "sm.max_warps", &format!("must be at most {MAX_WARPS_PER_SUB_CORE} times `sm.sub_cores`"))?;
    let sizes_match = sm.gpc_sizes.is_empty() || sm.gpc_sizes.len() == sm.gpcs as usize;
    require(sizes_match, "sm.gpc_sizes", "must list one size for each of `sm.gpcs`, or be `[]`")?;
    require(!shared.carveouts_kib.is_empty(), "shared.carveouts_kib", "must list at least one size")?;
    require(shared.carveouts_kib.is_sorted(), "shared.carveouts_kib", "must be in ascending order")?;
    let smallest_fits = shared.carveouts_kib[0] <= l1.size_kib;
    require(smallest_fits, "l1.size_kib", "includes shared memory, so it must hold one of `shared.carveouts_kib`")?;
    require(l2.slices.is_multiple_of(l2.partitions), "l2.slices", "must be a multiple of `l2.partitions`")?;
    let has_a_set = l2.slice_lines() >= l2.ways.into();
    require(has_a_set, "l2.size_kib", "must give each of `l2.slices` a set of `l2.ways` lines")?;
    for (key, number) in [
        ("fetch.constant_line_bytes", fetch.constant_line_bytes),
        ("shared.banks", shared.banks),
        ("l1.fill_bytes", l1.fill_bytes),
        ("l2.fill_bytes", l2.fill_bytes),
        ("l2.interleave_bytes", l2.interleave_bytes),
        ("l2.home_page_bytes", l2.home_page_bytes),
        ("l2.merge_entries", l2.merge_entries),
        ("dram.row_bytes", dram.row_bytes),
    ] {
        require(number.is_power_of_two(), key, "must be a power of two")?;
    }
    let refresh_leaves_time = dram.refresh_ns <= dram.refresh_interval_ns / 2.0;
    require(refresh_leaves_time, "dram.refresh_ns", "must be at most half of `dram.refresh_interval_ns`")
}
