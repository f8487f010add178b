//! Handles with their settings, and the library's version.

use crate::cpu::api::arguments::{Caller, Pointer};
use crate::cpu::api::headers::cublas::*;
use crate::cpu::api::table::{Needs, Table};
use crate::cpu::context::{Answer, BlasHandle, Current, Status, require_that};

pub(super) fn add_calls(table: &mut Table) {
    // A handle of cuBLAS also serves for cuBLASLt.
    table.add("cublasCreate_v2 cublasLtCreate", |cuda: &mut Current, result: Pointer<u64>| {
        let handle = cuda.context.blas.new_handle();
        cuda.context.blas.handles.insert(handle, BlasHandle::default());
        result.write(cuda, handle)
    });
    table.add("cublasDestroy_v2 cublasLtDestroy", |cuda: &mut Current, handle| {
        settings(cuda, handle)?;
        cuda.context.blas.handles.remove(&handle);
        Ok(())
    });
    table.add("cublasSetStream_v2", |cuda: &mut Current, handle, stream| {
        settings(cuda, handle).map(|settings| settings.stream = stream)
    });
    table.add("cublasGetStream_v2", |cuda: &mut Current, handle, result: Pointer<u64>| {
        let stream = settings(cuda, handle)?.stream;
        result.write(cuda, stream)
    });
    // Each stream has a workspace of ours instead.
    table.add("cublasSetWorkspace_v2", |cuda: &mut Current, handle, address: u64, _bytes: u64| {
        settings(cuda, handle)?;
        require_that(address.is_multiple_of(256), Status::InvalidValue, "the workspace is not aligned to 256 bytes")
    });
    add_setting(table, "PointerMode_v2", |settings| &mut settings.pointer_mode, CUBLAS_POINTER_MODE_DEVICE);
    add_setting(
        table,
        "MathMode",
        |settings| &mut settings.math_mode,
        2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION - 1,
    );
    add_setting(table, "AtomicsMode", |settings| &mut settings.atomics_mode, CUBLAS_ATOMICS_ALLOWED);
    add_setting(table, "SmCountTarget", |settings| &mut settings.sm_count_target, i32::MAX as u32);

    let get_version = |cuda: &mut Current, caller, result: Pointer<u32>| {
        let [major, minor, patch] = version(caller);
        result.write(cuda, major * 10000 + minor * 100 + patch)
    };
    table.add("cublasLtGetVersion", get_version);
    table.add("cublasGetVersion_v2", move |cuda: &mut Current, caller, _handle: u64, result| {
        get_version(cuda, caller, result)
    });
    table.add(
        "cublasGetProperty cublasLtGetProperty",
        |cuda: &mut Current, caller, property: u32, result: Pointer<u32>| {
            require_that(property <= PATCH_LEVEL, Status::InvalidValue, "the property is unknown")?;
            result.write(cuda, version(caller)[(property - MAJOR_VERSION) as usize])
        },
    );
    table.set_needs(Needs::Nothing, "cublasLtGetVersion cublasGetVersion_v2 cublasGetProperty cublasLtGetProperty");
    table.exempt_from_sticky_errors("cublasDestroy_v2 cublasLtDestroy cublasLtGetVersion");
}

/// The last release of CUDA 12, or the first of a later one. They have the same attributes.
fn version(caller: Caller) -> [u32; 3] {
    [caller.cuda_major, if caller.cuda_major == 12 { 9 } else { 0 }, 0]
}

pub(super) fn settings<'a>(cuda: &'a mut Current, handle: u64) -> Answer<&'a mut BlasHandle> {
    let unknown = || Status::InitializationError.because("the handle was never created, or has been destroyed");
    cuda.context.blas.handles.get_mut(&handle).ok_or_else(unknown)
}

/// Adds the calls that set and get a number from 0 to `most`.
fn add_setting(table: &mut Table, name: &str, field: fn(&mut BlasHandle) -> &mut u32, most: u32) {
    table.add(&format!("cublasSet{name}"), move |cuda: &mut Current, handle, value: u32| {
        let settings = settings(cuda, handle)?;
        require_that(value <= most, Status::InvalidValue, "the value is unknown").map(|()| *field(settings) = value)
    });
    table.add(&format!("cublasGet{name}"), move |cuda: &mut Current, handle, result: Pointer<u32>| {
        let value = *field(settings(cuda, handle)?);
        result.write(cuda, value)
    });
}
