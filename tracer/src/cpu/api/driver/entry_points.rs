//! Finding the driver's functions by name. A function has a symbol for each revision of its parameters, such as
//! `cuCtxCreate_v3`, and may have twins whose default stream is the thread's.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::cpu::api::arguments::Pointer;
use crate::cpu::api::headers::driver as cu;
use crate::cpu::api::message::{Call, c_text};
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Status, read_text, require_that};

/// The version of CUDA that widened sizes and device addresses to 64 bits.
const WIDENING_VERSION: u32 = 3020;

/// The symbols of each function, oldest first, each after the version of CUDA that brought it.
static SYMBOLS: LazyLock<FxHashMap<&str, Vec<(u32, &str)>>> = LazyLock::new(|| {
    let (mut symbols, mut version) = (FxHashMap::<_, Vec<_>>::default(), 0);
    let lines = include_str!("../stand_in/driver_calls.txt").lines().filter(|line| !line.starts_with('#'));
    for word in lines.flat_map(str::split_whitespace) {
        match word.strip_suffix(':') {
            Some(number) => version = number.parse().expect("a version is a number"),
            None => symbols.entry(word.split('_').next().unwrap_or(word)).or_default().push((version, word)),
        }
    }
    symbols
});

pub(super) fn add_calls(table: &mut Table) {
    table.add("cuGetProcAddress", get_symbol);
}

/// Whether the call is of a first revision whose parameters are not those that we take.
pub(super) fn is_obsolete(call: &Call) -> bool {
    let was_widened = |symbols: &Vec<(u32, &str)>| {
        symbols.iter().any(|&(version, symbol)| version == WIDENING_VERSION && symbol.ends_with("_v2"))
    };
    let has_changed = matches!(call.name(), "cuStreamBeginCapture" | "cuGraphExecUpdate");
    call.revision() == 1 && (has_changed || SYMBOLS.get(call.name()).is_some_and(was_widened))
}

/// The symbol that `name` stands for in a version of CUDA, or else a `CUdriverProcAddressQueryResult`.
fn symbol(name: &str, version: u32, is_per_thread: bool) -> Result<&'static str, u32> {
    let symbols = SYMBOLS.get(name).ok_or(cu::CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND)?;
    let newest = |is_per_thread| {
        symbols.iter().rfind(|(since, symbol)| *since <= version && symbol.contains("_pt") == is_per_thread)
    };
    Ok(newest(is_per_thread).or(newest(false)).ok_or(cu::CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT)?.1)
}

/// `stand_in/driver.c` gives room for the symbol in place of its address, and then looks the symbol up.
fn get_symbol(
    cuda: &mut Current,
    name: u64,
    result: Pointer<[u8; 64]>,
    version: u32,
    flags: u64,
    outcome: Pointer<u32>,
) -> Answer {
    require_that(
        flags <= cu::CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
        Status::InvalidValue,
        "a flag is unknown",
    )?;
    let name = read_text(cuda.host, name)?;
    let found = symbol(&name, version, flags == cu::CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    result.write(cuda, c_text(found.unwrap_or_default()))?;
    outcome.write_unless_null(cuda, found.err().unwrap_or(cu::CU_GET_PROC_ADDRESS_SUCCESS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_and_the_default_stream_choose_the_symbol() {
        let create = [3020, 11080, 13000].map(|version| symbol("cuCtxCreate", version, true));
        assert_eq!(create, [Ok("cuCtxCreate_v2"), Ok("cuCtxCreate_v3"), Ok("cuCtxCreate_v4")]);
        let copy = [(12000, false), (12000, true), (6000, true)].map(|(at, own)| symbol("cuMemcpyHtoD", at, own));
        assert_eq!(copy, [Ok("cuMemcpyHtoD_v2"), Ok("cuMemcpyHtoD_v2_ptds"), Ok("cuMemcpyHtoD_v2")]);
        assert_eq!(symbol("cuLibraryUnload", 11080, false), Err(cu::CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT));
        assert_eq!(symbol("cuCtxCreate_v2", 13000, false), Err(cu::CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));
    }

    #[test]
    fn every_function_of_the_header_has_a_symbol() {
        let header = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/cuda13/include/cuda.h");
        let header = std::fs::read_to_string(header).unwrap();
        let declared = header.split("CUresult CUDAAPI ").skip(1).filter_map(|rest| rest.split(['(', ' ']).next());
        let listed: Vec<_> = SYMBOLS.values().flatten().map(|&(_, symbol)| symbol).collect();
        let (present, missing): (Vec<_>, Vec<_>) = declared.partition(|name| listed.contains(name));
        assert!(present.len() > 400 && missing.is_empty(), "{missing:?}");
    }
}
