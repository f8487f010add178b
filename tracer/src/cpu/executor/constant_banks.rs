//! The constant banks of one launch. Bank 0 holds what the driver tells a kernel, and then its parameters.

use warpline_parser::Dim3;

use super::{Device, Grid};
use crate::cpu::machine::{Constants, LOCAL_BASE, SHARED_BASE, STACK_TOP};

/// The bank of `__constant__` variables.
const USER_BANK: usize = 3;

/// Where in bank 0 compiled code looks for things.
struct Layout {
    /// The size of what comes before the parameters.
    least_bytes: usize,
    block_shape: usize,
    grid_shape: usize,
    /// The generic address of shared memory, and after it that of local memory.
    windows: usize,
    stack: usize,
    dynamic_shared_bytes: usize,
    grid_id: usize,
    sms: usize,
    /// The generic address of the parameters or, before sm_90, of the whole bank.
    bank_zero: usize,
    /// The generic address of bank 3.
    user_bank: usize,
    /// `%envreg1`, which with the next holds the address of the grid's barrier, upper word first.
    environment: usize,
    /// The size of the driver's part of shared memory, and where that ends. From sm_90 on, it comes first.
    reserved_bytes: usize,
    reserved_end: usize,
    cluster: Option<ClusterLayout>,
}

/// What a block is told of its cluster, from sm_90 on.
struct ClusterLayout {
    /// The shared memory of each block.
    allocated_bytes: usize,
    is_explicit: usize,
    shape: usize,
    /// Code divides by the shape with the help of these.
    reciprocals: usize,
    /// The shape of the grid, in clusters.
    grid_shape: usize,
    blocks: usize,
}

const BEFORE_HOPPER: Layout = Layout {
    least_bytes: 0x160,
    block_shape: 0,
    grid_shape: 0xc,
    windows: 0x18,
    stack: 0x28,
    dynamic_shared_bytes: 0x2c,
    grid_id: 0x30,
    sms: 0x10c,
    bank_zero: 0x40,
    user_bank: 0x50,
    environment: 0x8c,
    reserved_bytes: 0x114,
    reserved_end: 0x120,
    cluster: None,
};
const HOPPER: Layout = Layout {
    least_bytes: 0x210,
    bank_zero: 0x198,
    user_bank: 0xd0,
    environment: 0x44,
    reserved_end: 0x68,
    cluster: Some(ClusterLayout {
        allocated_bytes: 0x13c,
        is_explicit: 0x140,
        shape: 0x144,
        reciprocals: 0x150,
        grid_shape: 0x15c,
        blocks: 0x188,
    }),
    ..BEFORE_HOPPER
};
const BLACKWELL: Layout = Layout {
    least_bytes: 0x380,
    block_shape: 0x360,
    grid_shape: 0x370,
    windows: 0x2f0,
    stack: 0x37c,
    dynamic_shared_bytes: 0x2ac,
    grid_id: 0x140,
    sms: 0x2d0,
    bank_zero: 0x348,
    user_bank: 0x120,
    environment: 0x254,
    reserved_bytes: 0x16c,
    reserved_end: 0x278,
    cluster: Some(ClusterLayout {
        allocated_bytes: 0x2bc,
        is_explicit: 0x36c,
        shape: 0x2a0,
        reciprocals: 0x2b0,
        grid_shape: 0x2c0,
        blocks: 0x2cc,
    }),
};

pub(super) fn fill_banks(device: &mut Device, grid: &Grid) -> Constants {
    let (mut constants, mut user_bank) = (Constants::default(), 0);
    for (bank, addresses) in &grid.kernel.constant_banks {
        constants
            .fill(*bank, device.memory.bytes(addresses.start, addresses.end - addresses.start).unwrap_or_default());
        user_bank = if *bank == USER_BANK { addresses.start } else { user_bank };
    }
    let layout = match device.modules[grid.kernel.module].architecture() {
        ..90 => BEFORE_HOPPER,
        90..100 => HOPPER,
        _ => BLACKWELL,
    };
    let bank_zero = bank_zero(device, grid, &layout, user_bank);
    if let Some(copy) = device.memory.bytes(device.runtime.bank_zero, bank_zero.len() as u64) {
        copy.copy_from_slice(&bank_zero);
    }
    constants.fill(0, &bank_zero);
    constants
}

fn bank_zero(device: &Device, grid: &Grid, layout: &Layout, user_bank: u64) -> Vec<u8> {
    let mut bytes = vec![0; (grid.kernel.info.parameter_base as usize).max(layout.least_bytes)];
    let mut put = |at: usize, words: &[u32]| {
        bytes[at..].iter_mut().zip(words.iter().flat_map(|word| word.to_le_bytes())).for_each(|(to, byte)| *to = byte);
    };
    let wide = |value: u64| [value as u32, (value >> 32) as u32];
    let (launch, runtime) = (&grid.launch, &device.runtime);
    put(layout.block_shape, &[launch.block.x, launch.block.y, launch.block.z]);
    put(layout.grid_shape, &[launch.grid.x, launch.grid.y, launch.grid.z]);
    put(layout.windows, [wide(SHARED_BASE), wide(LOCAL_BASE)].as_flattened());
    put(layout.stack, &[STACK_TOP as u32]);
    put(layout.dynamic_shared_bytes, &[launch.shared_bytes - grid.kernel.static_shared_bytes]);
    put(layout.grid_id, &wide(launch.id));
    let skipped = if layout.cluster.is_some() { grid.kernel.info.parameter_base } else { 0 };
    put(layout.bank_zero, &wide(runtime.bank_zero + u64::from(skipped)));
    put(layout.user_bank, &wide(user_bank));
    put(layout.sms, &[device.properties.sms]);
    let reserved = device.properties.reserved_shared_bytes_per_block;
    let allocated = device.gpu.allocated_shared_bytes(launch.shared_bytes);
    put(layout.reserved_bytes, &[reserved]);
    put(layout.reserved_end, &[if layout.cluster.is_some() { reserved } else { allocated }]);
    if let Some(cluster) = &layout.cluster {
        // In a launch without clusters, each block is one.
        let Dim3 { x, y, z } = launch.cluster.unwrap_or(Dim3::new(1, 1, 1));
        put(cluster.allocated_bytes, &[allocated]);
        put(cluster.is_explicit, &[launch.cluster.is_some().into()]);
        put(cluster.shape, &[x, y, z]);
        put(cluster.reciprocals, &[x, y, z].map(|blocks| (blocks as f32).recip().to_bits()));
        put(cluster.grid_shape, &[launch.grid.x / x, launch.grid.y / y, launch.grid.z / z]);
        put(cluster.blocks, &[x * y * z]);
    }
    if grid.is_cooperative {
        put(layout.environment, &[(runtime.grid_barrier >> 32) as u32, runtime.grid_barrier as u32]);
    }
    bytes.extend(&grid.parameters);
    bytes
}
