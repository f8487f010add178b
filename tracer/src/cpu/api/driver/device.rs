//! Starting the driver, and what a program can ask about its device. A `CUdevice` is the device's number.

use zerocopy::FromZeros;

use super::runtime::{Runtime, pointer_to, words};
use crate::cpu::api::arguments::Pointer;
use crate::cpu::api::headers::Cuda12Properties;
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Status, require, require_that};

pub(super) fn add_calls(table: &mut Table) {
    // `trace` itself says why it refuses a call, so the driver's log stays empty.
    table.add("cuLogsRegisterCallback", |cuda: &mut Current, _function: u64, _data: u64, handle: Pointer<u64>| {
        handle.write_unless_null(cuda, 1)
    });
    table.add("cuLogsUnregisterCallback", |_: &mut Current| Ok(()));
    table.add("cuInit", init);
    table.add("cuDeviceGet", |cuda: &mut Current, result: Pointer<u32>, number| {
        check_device(number).and_then(|()| result.write(cuda, number))
    });
    table.add("cuDeviceGetName", get_name);
    table.add("cuDeviceGetUuid", get_uuid);
    table.add("cuDeviceTotalMem", |cuda: &mut Current, result: Pointer<u64>, device| {
        check_device(device).and_then(|()| result.write(cuda, cuda.context.device.properties.memory_bytes))
    });
    table.add("cuDeviceComputeCapability", compute_capability);
}

pub(super) fn check_device(device: u32) -> Answer {
    require_that(device == 0, Status::InvalidDevice, "there is only device 0")
}

fn init(cuda: &mut Current, flags: u32) -> Answer {
    require_that(flags == 0, Status::InvalidValue, "the flags must be 0")?;
    cuda.context.driver.contexts.is_initialized = true;
    Ok(())
}

fn get_name(cuda: &mut Current, result: u64, room: u32, device: u32) -> Answer {
    check_device(device)?;
    require(room as i32 > 0, Status::InvalidValue)?;
    let name = cuda.context.device.properties.product_name.bytes().take(room as usize - 1);
    cuda.host.write(result, &name.chain([0]).collect::<Vec<_>>())
}

fn get_uuid(cuda: &mut Current, runtime: Runtime, result: u64, device: u32) -> Answer {
    let mut properties = Cuda12Properties::new_zeroed();
    runtime.call(cuda, "cudaGetDeviceProperties", words![pointer_to(&mut properties), device])?;
    cuda.host.write(result, &properties.uuid)
}

fn compute_capability(cuda: &mut Current, major: Pointer<u32>, minor: Pointer<u32>, device: u32) -> Answer {
    check_device(device)?;
    let architecture = cuda.context.device.gpu.architecture();
    major.write(cuda, architecture / 10)?;
    minor.write(cuda, architecture % 10)
}
