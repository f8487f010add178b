//! The calls that choose and configure an algorithm for `cublasLtMatmul`. There is only one, whose settings are read
//! back but have no effect.

use zerocopy::FromZeros;

use super::descriptors::PREFERENCE;
use super::matmul::Description;
use crate::cpu::api::arguments::Pointer;
use crate::cpu::api::headers::cublas::*;
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Status, require_that};

type Algorithm = cublasLtMatmulHeuristicResult_t;
/// A `cublasLtMatmulAlgo_t`, as a word for each attribute.
type Settings = [u32; 16];

pub(super) fn add_calls(table: &mut Table) {
    table.add("cublasLtMatmulAlgoGetHeuristic", suggest);
    table.add("cublasLtMatmulAlgoCheck", |cuda: &mut Current, _handle: u64, of, _algorithm: u64, result| {
        check(cuda, of, result)
    });
    table.add("cublasLtMatmulAlgoInit", initialize);
    table.add("cublasLtMatmulAlgoConfigSetAttribute", |cuda: &mut Current, algorithm, attribute, from, size: u64| {
        let (address, bytes) = place(algorithm, attribute, size)?;
        let value = Pointer::<u8>::new(from).read_array(cuda.host, bytes)?;
        cuda.host.write(address, &value)
    });
    table.add("cublasLtMatmulAlgoConfigGetAttribute", get);
}

fn suggest(
    cuda: &mut Current,
    _handle: u64,
    description: Description,
    preference: u64,
    room: u32,
    results: Pointer<Algorithm>,
    count: Pointer<u32>,
) -> Answer {
    count.write(cuda, 0)?;
    PREFERENCE.find(cuda, preference)?;
    require_that(room as i32 > 0, Status::InvalidValue, "there is no room for an algorithm")?;
    check(cuda, description, results).and_then(|()| count.write(cuda, 1))
}

/// Our algorithm needs none of the program's workspace.
fn check(cuda: &mut Current, description: Description, result: Pointer<Algorithm>) -> Answer {
    description.product(cuda, [0; 4])?;
    result.write(cuda, Algorithm { wavesCount: 1.0, ..Algorithm::new_zeroed() })
}

/// The six integers are types.
fn initialize(
    cuda: &mut Current,
    _handle: u64,
    _: [u32; 3],
    _: [u32; 3],
    id: u32,
    result: Pointer<Settings>,
) -> Answer {
    let mut settings = Settings::default();
    settings[CUBLASLT_ALGO_CONFIG_ID as usize] = id;
    result.write(cuda, settings)
}

fn bytes_of(attribute: u32) -> usize {
    if attribute < CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID { 4 } else { 2 }
}

/// The address and the bytes of an attribute, which the program takes to have `size` bytes.
fn place(algorithm: u64, attribute: u32, size: u64) -> Answer<(u64, usize)> {
    let is_valid =
        algorithm != 0 && attribute <= CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID && size == bytes_of(attribute) as u64;
    require_that(is_valid, Status::InvalidValue, "the algorithm has no such attribute of this size")?;
    Ok((algorithm.wrapping_add(4 * u64::from(attribute)), bytes_of(attribute)))
}

/// Without room, the program asks only for the size.
fn get(cuda: &mut Current, algorithm: u64, attribute: u32, to: u64, room: u64, written: Pointer<u64>) -> Answer {
    if room == 0 {
        return written.write(cuda, bytes_of(attribute) as u64);
    }
    let (address, bytes) = place(algorithm, attribute, room)?;
    let value = Pointer::<u8>::new(address).read_array(cuda.host, bytes)?;
    cuda.host.write(to, &value).and_then(|()| written.write_unless_null(cuda, room))
}
