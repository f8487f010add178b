//! Compiles the libraries that stand in for CUDA's under the CPU back end. `trace` carries them inside it.

use std::path::{Path, PathBuf};
use std::{env, fs};

include!("src/cpu/api/stand_in/braces.rs");

const SOURCES: &str = "src/cpu/api/stand_in";
/// The library that holds a process's one connection to `trace`. All the others use it.
const CHANNEL: &str = "libwarpline-channel.so";
/// The library that keeps a process's NVTX ranges.
const NVTX: &str = "libwarpline-nvtx.so";

fn main() {
    println!("cargo::rerun-if-changed={SOURCES}");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let write = |name: &str, text: String| {
        fs::write(output.join(name), text).expect("OUT_DIR is writable");
        output.join(name).display().to_string()
    };
    let forwarders = |list: &str| {
        let calls = fs::read_to_string(format!("{SOURCES}/{list}.txt")).expect("the lists of calls are in the package");
        let calls = calls.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
        // A word that ends in a colon is a version of CUDA.
        let calls = calls.filter(|word| !word.ends_with(':'));
        let forwarders: String = calls.flat_map(expand).map(|call| format!("FORWARD({call})\n")).collect();
        write(&format!("{list}.inc"), forwarders);
        write(&format!("{list}.c"), format!("#include \"channel.h\"\n#include \"{list}.inc\"\n"))
    };
    link(&output, NVTX, "nvtx", &[]);
    link(&output, CHANNEL, "channel", &[&output.join(NVTX).display().to_string(), "-ldl"]);
    let channel = output.join(CHANNEL).display().to_string();
    link(&output, "libcuda.so.1", "driver", &[&forwarders("driver_calls"), &channel, "-ldl"]);

    let (of_cublas, of_cublas_lt) = (forwarders("cublas_calls"), forwarders("cublas_lt_calls"));
    let forwarders = forwarders("calls");
    link(&output, "libwarpline-loader.so", "loader", &["-ldl"]);
    for major in [12, 13] {
        let link_versioned = |library: &str, prefix: &str, arguments: &[&str]| {
            // Programs ask for each symbol in a version that is named after the library.
            let name = format!("{library}.so.{major}");
            let versions =
                format!("-Wl,--version-script={}", write("versions.map", format!("{name} {{ global: *; }};")));
            link(
                &output,
                &name,
                prefix,
                &[arguments, &[&format!("-DCUDA_MAJOR={major}"), &versions, &channel, "-ldl"]].concat(),
            );
            output.join(name).display().to_string()
        };
        link_versioned("libcudart", "runtime", &[&forwarders]);
        let cublas_lt = link_versioned("libcublasLt", "cublas", &[&of_cublas_lt, "-DIS_LT"]);
        // As with NVIDIA's, whoever loads cuBLAS also has cuBLASLt.
        link_versioned("libcublas", "cublas", &[&of_cublas, "-Wl,--no-as-needed", &cublas_lt]);
    }
}

/// Builds the shared library `name` from the C files whose names start with `prefix`.
fn link(output: &Path, name: &str, prefix: &str, arguments: &[&str]) {
    let files = fs::read_dir(SOURCES).expect("the sources are in the package").flatten();
    let files = files.filter_map(|file| file.file_name().into_string().ok());
    let mut sources: Vec<_> = files.filter(|file| file.starts_with(prefix) && file.ends_with(".c")).collect();
    sources.sort();
    let mut compiler = cc::Build::new().opt_level(1).debug(false).pic(true).get_compiler().to_command();
    compiler.args(["-shared", "-pthread", "-s", "-fvisibility=hidden", "-Wl,-Bsymbolic", "-I", SOURCES]);
    // A library is never unloaded, since it holds the connection and has functions that run at exit.
    compiler.arg("-I").arg(output).arg(format!("-Wl,-soname,{name},-rpath,$ORIGIN,-z,nodelete"));
    compiler.args(sources.iter().map(|file| Path::new(SOURCES).join(file))).args(arguments);
    let status = compiler.arg("-o").arg(output.join(name)).status().expect("a C compiler is installed");
    assert!(status.success(), "cannot compile {name}");
}
