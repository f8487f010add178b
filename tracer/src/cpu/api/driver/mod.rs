//! The CUDA driver API, with a file for each family of calls.
//!
//! Most of its calls do what one of the runtime does. Those with the same parameters are [`aliases`], and the others
//! translate their parameters and then call the [`Runtime`](runtime::Runtime). So the two APIs cannot drift apart.

mod aliases;
mod contexts;
mod copies;
mod device;
mod entry_points;
mod errors;
mod functions;
mod jit;
mod linking;
mod memory;
mod modules;
mod private_tables;
mod runtime;
mod tensor_maps;
mod textures;
mod virtual_memory;

pub(super) use errors::{error_name, status_for_driver};

use super::message::Call;
use super::table::{Needs, Table};
use crate::cpu::context::{Answer, Current, Failure, PRIMARY_CONTEXT, Status, require_that};

/// The runtime's calls must be in the table already.
pub(super) fn add_calls(table: &mut Table) {
    aliases::add_calls(table);
    contexts::add_calls(table);
    copies::add_calls(table);
    device::add_calls(table);
    entry_points::add_calls(table);
    functions::add_calls(table);
    linking::add_calls(table);
    memory::add_calls(table);
    modules::add_calls(table);
    private_tables::add_calls(table);
    tensor_maps::add_calls(table);
    textures::add_calls(table);
    virtual_memory::add_calls(table);

    // These find the device, and get rid of a context that a failed kernel has spoilt.
    table.exempt_from_sticky_errors(
        "cuInit cuGetProcAddress cuDeviceGet cuDeviceGetName cuDeviceGetUuid cuDeviceTotalMem cuDevicePrimaryCtxRetain \
         cuDevicePrimaryCtxRelease cuDevicePrimaryCtxReset cuDevicePrimaryCtxGetState cuCtxDestroy cuCtxPushCurrent \
         cuCtxPopCurrent cuCtxSetCurrent cuCtxGetCurrent cuCtxGetDevice",
    );
    table.set_needs(Needs::Nothing, "cuInit cuDriverGetVersion cuGetProcAddress cuGetExportTable");
    table.set_needs(Needs::Nothing, "cuLogsRegisterCallback cuLogsUnregisterCallback");
    table.set_needs(Needs::Driver, "cudaDriverGetVersion cudaRuntimeGetVersion");
    table.set_needs(Needs::Driver, "cudaGetDevice cudaGetDeviceCount cudaGetDeviceProperties cudaDeviceGetAttribute");
    table.set_needs(Needs::PrimaryContext, "cudaSetDevice");
    table.set_needs(
        Needs::Context,
        "cuArray3DCreate cuArrayCreate cuCtxGetCacheConfig cuCtxGetLimit cuCtxGetSharedMemConfig \
         cuCtxGetStreamPriorityRange cuCtxResetPersistingL2Cache cuCtxSetCacheConfig cuCtxSetLimit \
         cuCtxSetSharedMemConfig cuEventCreate cuKernelGetFunction cuLibraryGetGlobal cuLibraryGetModule cuLinkCreate \
         cuMemAlloc cuMemAllocHost cuMemAllocManaged cuMemAllocPitch cuMemGetInfo cuMemHostAlloc cuMemHostRegister \
         cuMipmappedArrayCreate cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary cuStreamCreate \
         cuStreamCreateWithPriority cuSurfObjectCreate cuTexObjectCreate",
    );
}

/// Sees to what a call `needs`. The runtime provides it for itself, while the driver refuses a call that lacks it.
pub(super) fn enter(cuda: &mut Current, call: &Call, needs: Needs) -> Answer {
    let contexts = &mut cuda.context.driver.contexts;
    contexts.set_thread(call.thread);
    if !call.is_of_driver() {
        contexts.is_initialized = true;
        if needs == Needs::PrimaryContext {
            contexts.set_current(PRIMARY_CONTEXT)?;
        }
        return if matches!(needs, Needs::Nothing | Needs::Driver) { Ok(()) } else { contexts.enter_runtime() };
    }
    if entry_points::is_obsolete(call) {
        return Err(Failure::unsupported(format_args!("calls the obsolete first revision of {}", call.name())));
    }
    let is_ready = needs == Needs::Nothing || contexts.is_initialized;
    require_that(is_ready, Status::InitializationError, "cuInit has not been called")?;
    if needs == Needs::Context { contexts.current().map(drop) } else { Ok(()) }
}

impl Call {
    pub(super) fn is_of_driver(&self) -> bool {
        self.cuda_major == 0
    }
}
