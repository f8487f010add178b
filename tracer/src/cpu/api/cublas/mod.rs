//! The matrix products of cuBLAS and cuBLASLt. Each call becomes a [`Product`](crate::cpu::substitute::Product), which
//! kernels of ours compute. A call and its `_64` twin have one function.

mod algorithms;
mod copies;
mod descriptors;
mod handles;
mod matmul;
mod parameters;
mod products;
mod types;

use super::headers::cublas::*;
use super::table::Table;
use crate::cpu::context::Status;

pub(super) fn add_calls(table: &mut Table) {
    algorithms::add_calls(table);
    copies::add_calls(table);
    descriptors::add_calls(table);
    handles::add_calls(table);
    matmul::add_calls(table);
    products::add_calls(table);
}

/// The number and the name of the `cublasStatus_t` that stands for one of CUDA's errors.
pub(super) fn status_for_cublas(status: Status) -> (u32, &'static str) {
    match status {
        Status::Success => (CUBLAS_STATUS_SUCCESS, "SUCCESS"),
        Status::InitializationError => (CUBLAS_STATUS_NOT_INITIALIZED, "NOT_INITIALIZED"),
        Status::MemoryAllocation => (CUBLAS_STATUS_ALLOC_FAILED, "ALLOC_FAILED"),
        Status::InvalidValue | Status::InvalidPitchValue => (CUBLAS_STATUS_INVALID_VALUE, "INVALID_VALUE"),
        Status::NotSupported => (CUBLAS_STATUS_NOT_SUPPORTED, "NOT_SUPPORTED"),
        _ => (CUBLAS_STATUS_EXECUTION_FAILED, "EXECUTION_FAILED"),
    }
}
