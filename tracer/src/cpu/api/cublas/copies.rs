//! Copies of vectors and matrices between the host and the device.

use super::parameters::Integer;
use crate::cpu::api::arguments::Order;
use crate::cpu::api::headers::cudaMemcpyDefault;
use crate::cpu::api::runtime::memcpy_2d;
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Rows, Status, require_that};

pub(super) fn add_calls(table: &mut Table) {
    for direction in ["Set", "Get"] {
        table.add_with_async(&format!("cublas{direction}Matrix"), copy);
        // A vector is a matrix of one row, whose leading dimension is the increment.
        let copy_vector = |cuda: &mut Current, length, bytes, from, from_step, to, to_step, order| {
            copy(cuda, Integer(1), length, bytes, from, from_step, to, to_step, order)
        };
        table.add_with_async(&format!("cublas{direction}Vector"), copy_vector);
    }
}

#[allow(clippy::too_many_arguments, reason = "these are the parameters of cuBLAS's function")]
fn copy(
    cuda: &mut Current,
    Integer(rows): Integer,
    Integer(columns): Integer,
    Integer(element_bytes): Integer,
    from: u64,
    Integer(from_step): Integer,
    to: u64,
    Integer(to_step): Integer,
    order: Order,
) -> Answer {
    let is_valid = rows.min(columns) >= 0 && element_bytes.min(from_step).min(to_step) > 0;
    require_that(is_valid, Status::InvalidValue, "a size or a step is out of range")?;
    let bytes = |elements: i64| elements.saturating_mul(element_bytes) as u64;
    let ([to, from], width, height) = if [from_step, to_step] == [rows; 2] {
        ([to, from].map(Rows::single), bytes(rows.saturating_mul(columns)), 1)
    } else {
        let side = |(address, step)| Rows { address, pitch: bytes(step), height: 0 };
        ([(to, to_step), (from, from_step)].map(side), bytes(rows), columns as u64)
    };
    memcpy_2d(cuda, to, from, width, height, cudaMemcpyDefault, order)
}
