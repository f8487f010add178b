//! What a block takes of an SM, and how many blocks fit. Capture and replay share this one rule.

use warpline_parser::Launch;

use super::parameters::Parameters;

/// How many blocks of a kernel fit on one SM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// Blocks.
    pub blocks: u32,
    /// Their warps.
    pub warps: u32,
    /// The resource that runs out first.
    pub limit: Resource,
    /// The part of L1 that is set aside as shared memory.
    pub carveout_bytes: u32,
}

/// What a block takes of an SM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// Warp slots.
    Warps,
    /// Block slots.
    Blocks,
    /// Registers.
    Registers,
    /// Shared memory.
    SharedMemory,
    /// Named barriers.
    Barriers,
}

/// What a kernel asks for each of its blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct BlockNeeds {
    /// Threads.
    pub threads: u64,
    /// Registers for each thread.
    pub registers: u32,
    /// Static and dynamic shared memory.
    pub shared_bytes: u32,
    /// The percentage of the largest shared memory that the kernel prefers.
    pub carveout_percent: Option<u8>,
    /// Named barriers.
    pub barriers: u32,
}

impl BlockNeeds {
    /// Those of a launch whose code has that many [named barriers](crate::named_barriers).
    pub fn of(launch: &Launch, barriers: u32) -> Self {
        let &Launch { registers, shared_bytes, carveout_percent, .. } = launch;
        Self { threads: launch.block.volume(), registers, shared_bytes, carveout_percent, barriers }
    }
}

/// Amounts of an SM's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub warps: u32,
    pub registers: u32,
    pub shared_bytes: u32,
}

fn warp_registers(registers: u32, gpu: &Parameters) -> u64 {
    (32 * u64::from(registers.max(1))).next_multiple_of(gpu.sm.allocation_unit_registers.into())
}

/// How many warps the register files of an SM hold, if each thread has `registers`.
pub(super) fn warps_by_registers(registers: u32, gpu: &Parameters) -> u64 {
    // A warp's registers lie within one sub-core, so what is left over in each is lost.
    u64::from(gpu.sm.registers / gpu.sm.sub_cores) / warp_registers(registers, gpu) * u64::from(gpu.sm.sub_cores)
}

pub(super) fn allocated_shared_bytes(bytes: u32, gpu: &Parameters) -> u64 {
    (u64::from(bytes) + u64::from(gpu.shared.reserved_bytes)).next_multiple_of(gpu.shared.allocation_unit_bytes.into())
}

/// The sizes in bytes that shared memory can have, smallest first.
fn carveouts(gpu: &Parameters) -> impl DoubleEndedIterator<Item = u64> {
    gpu.shared.carveouts_kib.iter().filter(|&&kib| kib <= gpu.l1.size_kib).map(|&kib| u64::from(kib) * 1024)
}

pub(super) fn largest_carveout(gpu: &Parameters) -> u64 {
    carveouts(gpu).next_back().unwrap_or(0)
}

/// The smallest size of shared memory that has `bytes`, or else the largest.
fn carveout_for(bytes: u64, gpu: &Parameters) -> u64 {
    carveouts(gpu).find(|&size| size >= bytes).unwrap_or(largest_carveout(gpu))
}

/// The size of shared memory for a kernel that prefers `percent` of the largest, and needs `least_bytes`.
fn preferred_carveout(percent: u8, least_bytes: u64, gpu: &Parameters) -> u64 {
    carveout_for((largest_carveout(gpu) * u64::from(percent) / 100).max(least_bytes), gpu)
}

/// The shared memory that each of `blocks` blocks on an SM can be allocated. A single one overrides the preference.
pub(super) fn shared_bytes_for_each(blocks: u32, carveout_percent: Option<u8>, gpu: &Parameters) -> u64 {
    let percent = carveout_percent.filter(|_| blocks > 1).unwrap_or(100);
    let unit = u64::from(gpu.shared.allocation_unit_bytes);
    preferred_carveout(percent, 1, gpu) / u64::from(blocks.max(1)) / unit * unit
}

/// The footprint of one block and the occupancy that follows, or why not even one block fits.
pub(crate) fn of(needs: BlockNeeds, gpu: &Parameters) -> Result<(Footprint, Occupancy), String> {
    let (sm, warps) = (&gpu.sm, needs.threads.div_ceil(32));
    if warps == 0 {
        return Err("its blocks have no threads; check the trace's header".to_owned());
    }
    let warps_by_registers = warps_by_registers(needs.registers, gpu);
    let shared_bytes = allocated_shared_bytes(needs.shared_bytes, gpu);
    let largest = largest_carveout(gpu);
    let preferred = needs.carveout_percent.map(|percent| preferred_carveout(percent, shared_bytes, gpu));

    let by_barriers = sm.barriers.checked_div(needs.barriers).filter(|_| sm.barriers > 0);
    let limits = [
        (u64::from(sm.max_warps) / warps, Resource::Warps),
        (u64::from(sm.max_blocks), Resource::Blocks),
        (warps_by_registers / warps, Resource::Registers),
        (preferred.unwrap_or(largest).checked_div(shared_bytes).unwrap_or(u64::MAX), Resource::SharedMemory),
        (by_barriers.map_or(u64::MAX, u64::from), Resource::Barriers),
    ];
    let (blocks, limit) = limits.into_iter().min_by_key(|&(blocks, _)| blocks).unwrap_or(limits[0]);
    if blocks == 0 {
        let (wanted, has, key) = match limit {
            Resource::Registers => {
                let registers = warps * warp_registers(needs.registers, gpu);
                (format!("{registers} registers"), sm.registers.into(), "sm.registers")
            }
            Resource::SharedMemory => {
                (format!("{shared_bytes} bytes of shared memory"), largest, "shared.carveouts_kib")
            }
            Resource::Barriers => (format!("{} barriers", needs.barriers), sm.barriers.into(), "sm.barriers"),
            _ => (format!("{warps} warps"), sm.max_warps.into(), "sm.max_warps"),
        };
        return Err(format!(
            "a block needs {wanted}, but an SM of {} has {has}; choose another GPU or raise `{key}`",
            gpu.name
        ));
    }
    let registers = u64::from(sm.registers) / warps_by_registers * warps;
    // Left to itself, the driver makes room for more blocks than fit, as `launch__shared_mem_config_size` shows.
    let roomy = (2 * blocks).min(sm.max_blocks.into()) * shared_bytes;
    let roomy = roomy.min(u64::from(gpu.shared.roomy_carveout_kib) * 1024);
    let carveout_bytes = preferred.unwrap_or_else(|| carveout_for(roomy.max(blocks * shared_bytes), gpu)) as u32;
    let (mut blocks, mut limit, mut registers, mut shared_bytes) = (blocks, limit, registers, shared_bytes);
    if gpu.ideal.occupancy {
        (blocks, limit) = if limits[1].0 < limits[0].0 { limits[1] } else { limits[0] };
        (registers, shared_bytes) = (0, 0);
    }
    Ok((
        Footprint { warps: warps as u32, registers: registers as u32, shared_bytes: shared_bytes as u32 },
        Occupancy { blocks: blocks as u32, warps: (blocks * warps) as u32, limit, carveout_bytes },
    ))
}

#[cfg(test)]
mod tests {
    use super::BlockNeeds;
    use crate::gpu::Gpu;

    fn blocks_per_sm((threads, registers, shared_bytes, barriers): (u64, u32, u32, u32)) -> u32 {
        let needs = BlockNeeds { threads, registers, shared_bytes, carveout_percent: None, barriers };
        Gpu::preset("h100").unwrap().blocks_per_sm(needs)
    }

    #[test]
    fn each_resource_can_limit_occupancy() {
        let blocks = [(32, 16, 0, 0), (256, 32, 0, 1), (256, 65, 0, 1), (32, 16, 50 << 10, 1), (32, 16, 0, 3)];
        assert_eq!(blocks.map(blocks_per_sm), [32, 8, 3, 4, 21]);
    }

    #[test]
    fn a_block_that_cannot_be_launched_fits_nowhere() {
        let too_large = [(1025, 16, 0, 0), (1024, 72, 0, 0), (32, 16, 228 << 10, 0), (32, u32::MAX, u32::MAX, 0)];
        assert_eq!((blocks_per_sm((0, 16, 0, 0)), too_large.map(blocks_per_sm)), (0, [0; 4]));
        let h100 = Gpu::preset("h100").unwrap();
        assert_eq!([32, 72].map(|registers| h100.max_threads_per_block(registers)), [1024, 896]);
    }
}
