//! Making a program load our libraries in place of CUDA's. `build.rs` compiles them from the C files here.
//!
//! One of them is an auditor for the dynamic loader. It sees each request for a library, and each file before its code
//! runs. So neither a search path nor the static runtime can keep a process from using the others.

mod python;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::error::{Context, Result};

macro_rules! library {
    ($name:literal) => {
        ($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

/// With an auditor, the loader lays out thread-local storage before it has seen the program's libraries. Some of them,
/// such as jemalloc, need more than it leaves free by default. The reserve comes out of every thread's stack, so it is small.
const THREAD_LOCAL_RESERVE: &str = "glibc.rtld.optional_static_tls=8192";

/// The auditor comes first, and then the library that NVTX opens.
const LIBRARIES: [(&str, &[u8]); 10] = [
    library!("libwarpline-loader.so"),
    library!("libwarpline-nvtx.so"),
    library!("libwarpline-channel.so"),
    library!("libcudart.so.12"),
    library!("libcudart.so.13"),
    library!("libcuda.so.1"),
    library!("libcublas.so.12"),
    library!("libcublas.so.13"),
    library!("libcublasLt.so.12"),
    library!("libcublasLt.so.13"),
];

/// Writes the libraries into `folder`, and makes `program` find them and the socket there.
pub(crate) fn install(folder: &Path, program: &mut Command) -> Result<()> {
    let attempt =
        format!("cannot put the stand-in CUDA runtime in {} (set TMPDIR to another folder)", folder.display());
    LIBRARIES.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes)).context(&attempt)?;
    program.env("WARPLINE_CPU_FOLDER", folder);
    program.env("NVTX_INJECTION64_PATH", folder.join(LIBRARIES[1].0));
    python::install(folder, program).context(&attempt)?;
    let auditor = env::join_paths([folder.join(LIBRARIES[0].0)]).context(&attempt)?;
    let (auditors, tunables) = (inherited(program, "LD_AUDIT"), inherited(program, "GLIBC_TUNABLES"));
    program.env("LD_AUDIT", list([auditors, Some(auditor)]));
    program.env("GLIBC_TUNABLES", list([Some(THREAD_LOCAL_RESERVE.into()), tunables]));
    Ok(())
}

/// The value that the program would otherwise see.
fn inherited(program: &Command, variable: &str) -> Option<OsString> {
    let set = program.get_envs().find(|(name, _)| *name == variable).map(|(_, value)| value.map(OsString::from));
    set.unwrap_or_else(|| env::var_os(variable)).filter(|value| !value.is_empty())
}

fn list(parts: [Option<OsString>; 2]) -> OsString {
    parts.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(":"))
}
