//! Launching kernels, and what a program can ask or say about one. A `function` is the address of its host function.

use warpline_parser::Dim3;
use zerocopy::{FromZeros, IntoBytes};

use super::attributes::{LaunchAttributes, carveout, check_scheduling_policy};
use crate::cpu::api::arguments::{Caller, Pointer};
use crate::cpu::api::headers::{self, cudaFuncAttributes, cudaLaunchAttribute, cudaLaunchConfig_t};
use crate::cpu::api::table::{Table, WhileBusy};
use crate::cpu::context::{
    Answer, Configuration, Context, Current, EventHandle, Failure, Operation, Status, StreamHandle, require_that,
};
use crate::cpu::executor::Kernel;
use crate::names::brief_name;

/// Far more than there are kinds of launch attribute.
const MAX_LAUNCH_ATTRIBUTES: u32 = 1024;
/// The carve-out that each `cudaFuncCache` stands for.
pub(super) const CACHE_CONFIGS: [(u32, Option<u8>); 4] = [
    (headers::cudaFuncCachePreferNone, None),
    (headers::cudaFuncCachePreferShared, Some(100)),
    (headers::cudaFuncCachePreferL1, Some(0)),
    (headers::cudaFuncCachePreferEqual, Some(50)),
];

pub(super) fn add_calls(table: &mut Table) {
    let launch_kernel = |is_cooperative| {
        move |cuda: &mut Current, function, grid, block, arguments, dynamic_shared_bytes, stream| {
            let attributes = cuda.context.streams.get(stream)?.attributes;
            let configuration = Configuration { grid, block, dynamic_shared_bytes, is_cooperative, attributes };
            launch(cuda, function, configuration, arguments, stream)
        }
    };
    table.add_nonblocking("__cudaLaunchKernel cudaLaunchKernel", WhileBusy::IsQueuedLaunch, launch_kernel(false));
    table.add_nonblocking("cudaLaunchCooperativeKernel", WhileBusy::IsQueuedLaunch, launch_kernel(true));
    table.add("cudaLaunchKernelExC", launch_with_attributes);
    table.add("cudaFuncGetAttributes", get_attributes);
    table.add("cudaFuncSetAttribute", set_attribute);
    table.add("cudaFuncSetCacheConfig", set_cache_config);
    table.add("cudaFuncSetSharedMemConfig", |cuda: &mut Current, function, size| {
        cuda.kernel(function).and(check_bank_size(size))
    });
    table.add("cudaFuncGetParamCount", get_parameter_count);
    table.add("cudaFuncGetParamInfo", get_parameter);
    table.add("cudaOccupancyAvailableDynamicSMemPerBlock", available_shared_bytes);
    table.add(
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
        |cuda: &mut Current, result, function, threads, bytes| {
            max_active_blocks(cuda, result, function, threads, bytes, 0)
        },
    );
    table.add("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", max_active_blocks);
    let ask_about_clusters = |ask: fn(&Context, &Kernel, &Configuration) -> Answer<u32>| {
        move |cuda: &mut Current, caller, result: Pointer<u32>, function, config: Pointer<cudaLaunchConfig_t>| {
            let (kernel, config) = (cuda.kernel(function)?, config.read(cuda.host)?);
            let (configuration, _) = read_configuration(cuda, caller, config)?;
            result.write(cuda, ask(cuda.context, &kernel, &configuration)?)
        }
    };
    table.add("cudaOccupancyMaxActiveClusters", ask_about_clusters(Context::max_active_clusters));
    table.add("cudaOccupancyMaxPotentialClusterSize", ask_about_clusters(Context::max_cluster_size));
}

/// `arguments` is an array with the address of each argument.
fn launch(
    cuda: &mut Current,
    function: u64,
    configuration: Configuration,
    arguments: Pointer<u64>,
    stream: StreamHandle,
) -> Answer {
    let kernel = cuda.kernel(function)?;
    cuda.host.note_parameters(function, &kernel.info.parameters);
    let parameters = read_parameters(cuda, &kernel, arguments)?;
    let grid = cuda.context.configure(kernel, configuration, parameters)?;
    cuda.run(stream, &Operation::Launch(Box::new(grid)))
}

pub(super) fn read_parameters(cuda: &mut Current, kernel: &Kernel, arguments: Pointer<u64>) -> Answer<Vec<u8>> {
    let (parameters, mut bytes) = (&kernel.info.parameters, vec![0; kernel.info.parameter_bytes() as usize]);
    for (parameter, address) in parameters.iter().zip(arguments.read_array(cuda.host, parameters.len())?) {
        cuda.host.read(address, &mut bytes[parameter.offset as usize..][..parameter.bytes as usize])?;
    }
    Ok(bytes)
}

fn launch_with_attributes(
    cuda: &mut Current,
    caller: Caller,
    config: Pointer<cudaLaunchConfig_t>,
    function: u64,
    arguments: Pointer<u64>,
) -> Answer {
    let config = config.read(cuda.host)?;
    let (stream, (configuration, events)) = (caller.stream(config.stream), read_configuration(cuda, caller, config)?);
    launch(cuda, function, configuration, arguments, stream)?;
    events.into_iter().try_for_each(|event| cuda.run(stream, &Operation::RecordEvent(event)))
}

/// Also gives the events that the launch is to record.
fn read_configuration(
    cuda: &mut Current,
    caller: Caller,
    config: cudaLaunchConfig_t,
) -> Answer<(Configuration, Vec<EventHandle>)> {
    let [grid, block] = [config.gridDim, config.blockDim].map(|[x, y, z]| Dim3::new(x, y, z));
    let mut chosen = LaunchAttributes::new(cuda.context.streams.get(caller.stream(config.stream))?.attributes);
    require_that(config.numAttrs <= MAX_LAUNCH_ATTRIBUTES, Status::InvalidValue, "there are too many attributes")?;
    for attribute in
        Pointer::<cudaLaunchAttribute>::new(config.attrs).read_array(cuda.host, config.numAttrs as usize)?
    {
        chosen.set(cuda, attribute.id, attribute.val.as_bytes())?;
    }
    let LaunchAttributes { attributes, is_cooperative, events } = chosen;
    let dynamic_shared_bytes = config.dynamicSmemBytes;
    Ok((Configuration { grid, block, dynamic_shared_bytes, is_cooperative, attributes }, events))
}

fn get_attributes(cuda: &mut Current, result: Pointer<cudaFuncAttributes>, function: u64) -> Answer {
    let kernel = cuda.kernel(function)?;
    let (device, info, settings) = (&cuda.context.device, &kernel.info, cuda.context.settings(&kernel));
    let module = &device.modules[kernel.module];
    let attributes = cudaFuncAttributes {
        sharedSizeBytes: kernel.static_shared_bytes.into(),
        constSizeBytes: module.constant_bytes(),
        localSizeBytes: info.stack_bytes.unwrap_or(0).into(),
        maxThreadsPerBlock: device.gpu.max_threads_per_block(info.registers).min(info.max_threads.unwrap_or(u32::MAX)),
        numRegs: info.registers,
        ptxVersion: module.virtual_architecture(),
        binaryVersion: module.architecture(),
        maxDynamicSharedSizeBytes: settings.max_dynamic_shared_bytes,
        preferredShmemCarveout: settings.carveout_percent.map_or(u32::MAX, u32::from),
        clusterDimMustBeSet: info.cluster.is_some().into(),
        requiredClusterWidth: settings.cluster[0],
        requiredClusterHeight: settings.cluster[1],
        requiredClusterDepth: settings.cluster[2],
        clusterSchedulingPolicyPreference: settings.cluster_scheduling_policy,
        nonPortableClusterSizeAllowed: settings.allows_large_clusters.into(),
        ..FromZeros::new_zeroed()
    };
    result.write(cuda, attributes)
}

/// An attribute that none of our GPUs has. Triton tries it, and raises the limit on shared memory if that fails.
const SHARED_MEMORY_MODE: u32 = 17;

fn set_attribute(cuda: &mut Current, function: u64, attribute: u32, value: u32) -> Answer {
    let kernel = cuda.kernel(function)?;
    let room = cuda.context.device.properties.max_shared_bytes_per_block.saturating_sub(kernel.static_shared_bytes);
    let settings = cuda.context.settings_mut(&kernel);
    match attribute {
        headers::cudaFuncAttributeMaxDynamicSharedMemorySize => {
            let name = brief_name(&kernel.name);
            require_that(value <= room, Status::InvalidValue, format_args!("{name} can have at most {room} bytes"))?;
            settings.max_dynamic_shared_bytes = value;
        }
        headers::cudaFuncAttributePreferredSharedMemoryCarveout => settings.carveout_percent = carveout(value)?,
        headers::cudaFuncAttributeRequiredClusterWidth
        | headers::cudaFuncAttributeRequiredClusterHeight
        | headers::cudaFuncAttributeRequiredClusterDepth => {
            require_that(kernel.info.cluster.is_none(), Status::NotPermitted, "the size was set at compile time")?;
            require_that(value as i32 >= 0, Status::InvalidValue, "the size is negative")?;
            settings.cluster[(attribute - headers::cudaFuncAttributeRequiredClusterWidth) as usize] = value;
        }
        headers::cudaFuncAttributeNonPortableClusterSizeAllowed => {
            require_that(value <= 1, Status::InvalidValue, "the value is neither 0 nor 1")?;
            settings.allows_large_clusters = value == 1;
        }
        headers::cudaFuncAttributeClusterSchedulingPolicyPreference => {
            check_scheduling_policy(value)?;
            settings.cluster_scheduling_policy = value;
        }
        SHARED_MEMORY_MODE => return Err(Failure::Declined(Status::InvalidValue)),
        _ => return Err(Status::InvalidValue.because(format_args!("a kernel has no attribute {attribute} to set"))),
    }
    Ok(())
}

pub(super) fn carveout_of_cache_config(config: u32) -> Answer<Option<u8>> {
    let unknown = || Status::InvalidValue.because(format_args!("there is no cache configuration {config}"));
    Ok(CACHE_CONFIGS.iter().find(|(known, _)| *known == config).ok_or_else(unknown)?.1)
}

fn set_cache_config(cuda: &mut Current, function: u64, config: u32) -> Answer {
    let carveout_percent = carveout_of_cache_config(config)?;
    let kernel = cuda.kernel(function)?;
    cuda.context.settings_mut(&kernel).cache_carveout_percent = carveout_percent;
    Ok(())
}

/// The banks of shared memory have had a fixed width since sm_50, so a valid size has no effect on the card either.
pub(super) fn check_bank_size(size: u32) -> Answer {
    require_that(size <= headers::cudaSharedMemBankSizeEightByte, Status::InvalidValue, "the size of a bank is unknown")
}

fn get_parameter_count(cuda: &mut Current, function: u64, result: Pointer<u64>) -> Answer {
    let count = cuda.kernel(function)?.info.parameters.len();
    result.write(cuda, count as u64)
}

fn get_parameter(cuda: &mut Current, function: u64, index: u64, offset: Pointer<u64>, bytes: Pointer<u64>) -> Answer {
    let kernel = cuda.kernel(function)?;
    let parameters = &kernel.info.parameters;
    let beyond = || Status::InvalidValue.because(format_args!("the kernel has {} parameters", parameters.len()));
    let parameter = parameters.get(index as usize).ok_or_else(beyond)?;
    offset.write(cuda, parameter.offset.into())?;
    if bytes.is_null() { Ok(()) } else { bytes.write(cuda, parameter.bytes.into()) }
}

fn max_active_blocks(
    cuda: &mut Current,
    result: Pointer<u32>,
    function: u64,
    threads: u32,
    dynamic_shared_bytes: u64,
    flags: u32,
) -> Answer {
    let kernel = cuda.kernel(function)?;
    require_that(flags <= headers::cudaOccupancyDisableCachingOverride, Status::InvalidValue, "a flag is unknown")?;
    require_that(threads as i32 > 0, Status::InvalidValue, "the block has no threads")?;
    result.write(cuda, cuda.context.blocks_per_sm(&kernel, threads, dynamic_shared_bytes))
}

/// Like `cuda_occupancy.h`, this does not take off the shared memory that the driver reserves.
fn available_shared_bytes(
    cuda: &mut Current,
    result: Pointer<u64>,
    function: u64,
    blocks: u32,
    threads: u32,
) -> Answer {
    let (kernel, context) = (cuda.kernel(function)?, &cuda.context);
    let most = context.blocks_per_sm(&kernel, threads, 0);
    require_that((1..=most).contains(&blocks), Status::InvalidValue, format_args!("an SM holds {most} such blocks"))?;
    let each = context.device.gpu.shared_bytes_for_each(blocks, context.carveout_percent(&kernel));
    let bytes = each.saturating_sub(kernel.static_shared_bytes).min(context.settings(&kernel).max_dynamic_shared_bytes);
    result.write(cuda, bytes.into())
}
