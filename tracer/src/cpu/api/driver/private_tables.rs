//! `cuGetExportTable`, through which NVIDIA's own libraries reach the undocumented parts of the driver. We have no such
//! parts, so all that matters is who asks.

use crate::cpu::api::arguments::Pointer;
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Failure, Status, read_text};
use crate::error::Error;

const TABLE_OF_THE_RUNTIME: u128 = 0x6bd5fb6c_5bf4_e74a_8987_d93912fd9df9;

/// The libraries that cannot start without the tables, each after the start of its files' names.
const CLOSED_LIBRARIES: [(&str, &str); 15] = [
    ("libcublas", "cuBLAS"),
    ("libcudnn", "cuDNN"),
    ("libcudss", "cuDSS"),
    ("libcufft", "cuFFT"),
    ("libcufile", "cuFile"),
    ("libcupti", "the profiler CUPTI"),
    ("libcurand", "cuRAND"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparse", "cuSPARSE"),
    ("libcutensor", "cuTENSOR"),
    ("libnccl", "NCCL"),
    ("libnpp", "NPP"),
    ("libnvinfer", "TensorRT"),
    ("libnvjpeg", "nvJPEG"),
    ("libnvshmem", "NVSHMEM"),
];
/// These compile just as well without them.
const COMPILERS: [&str; 3] = ["libnvrtc", "libnvJitLink", "libnvvm"];

/// A function on the stack of the calling thread.
struct Caller {
    /// The name of its file, without the folder.
    file: String,
    /// Empty unless that file exports it.
    function: String,
}

pub(super) fn add_calls(table: &mut Table) {
    table.add("cuGetExportTable", get_export_table);
}

/// `stand_in/driver.c` adds the last two parameters.
fn get_export_table(cuda: &mut Current, _: u64, id: Pointer<[u8; 16]>, stack: Pointer<[u64; 2]>, depth: u32) -> Answer {
    let mut callers = Vec::new();
    for [path, function] in stack.read_array(cuda.host, depth as usize)? {
        let file = read_text(cuda.host, path)?.rsplit('/').next().unwrap_or_default().to_owned();
        callers.push(Caller { file, function: read_text(cuda.host, function)? });
    }
    Err(refusal(u128::from_be_bytes(id.read(cuda.host)?), &callers))
}

/// `callers` start with the innermost.
fn refusal(table: u128, callers: &[Caller]) -> Failure {
    if callers.first().is_some_and(|caller| COMPILERS.iter().any(|compiler| caller.file.starts_with(compiler))) {
        return Failure::Declined(Status::NotSupported);
    }
    if let Some(call) = callers.iter().rev().find_map(describe_closed_call) {
        let remedy = "Leave that step out, do it on the host, or trace the program with --device gpu";
        return Error::new(format!("the program calls {call}, a closed library that needs a real GPU. {remedy}"))
            .into();
    }
    // NVIDIA's runtime gets here only if we have failed to redirect it.
    if table == TABLE_OF_THE_RUNTIME {
        let file = callers.first().map_or("the program", |caller| &caller.file);
        return Error::new(format!(
            "{file} has the static CUDA runtime and is stripped, or its runtime is older than CUDA 12. Build it without \
             `strip` and `-s`, or with `nvcc -cudart shared`. If it is a closed library, trace it with --device gpu"
        ))
        .into();
    }
    Status::NotSupported.because("the driver's private tables are not documented")
}

fn describe_closed_call(Caller { file, function }: &Caller) -> Option<String> {
    let (_, library) = CLOSED_LIBRARIES.iter().find(|(start, _)| file.starts_with(start))?;
    Some(if function.is_empty() { format!("{library} ({file})") } else { format!("{function} of {library}") })
}
