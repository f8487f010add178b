//! The GPU back end without a GPU: the real tool, built by `trace` against the mock NVBit and driver in `mock/`.

mod kit;
mod ranks;
mod ring;
mod script;
mod sites;
mod tool;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;
use warpline_parser::sass::Cubin;
use warpline_parser::{Kernel, Trace};

use crate::support::cuda::Toolkit;
use crate::support::repository;

/// A ring of 64 KiB.
const SMALL_RING: [&str; 2] = ["-DWARPLINE_CHUNK_WORDS=4096", "-DWARPLINE_CHUNKS=4"];

/// A folder that serves as NVBit and holds `libcuda.so.1`, and for which the tool has been built.
static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let driver = mock_driver(&["-Xlinker=-soname=libcuda.so.1"]);
    let folder = driver.parent().unwrap().to_owned();
    // An earlier run may have made the link.
    let _ = symlink(&driver, folder.join("libcuda.so.1"));
    fs::copy(repository().join("tests/cli/gpu/mock/nvbit.h"), folder.join("nvbit.h")).unwrap();
    // NVBit brings its own, which is newer than that of an old toolkit.
    fs::copy(Toolkit::Cuda13.root().join("include/cuda.h"), folder.join("cuda.h")).unwrap();
    fs::write(folder.join("nvbit_tool.h"), "").unwrap();
    fs::write(folder.join("libnvbit.a"), "!<arch>\n").unwrap();
    let doctor = trace_with(&folder).arg("doctor").output().unwrap();
    let report = String::from_utf8(doctor.stdout).unwrap();
    assert!(report.contains("GPU back end: ready"), "{report}");
    folder
});

fn trace_with(mock: &Path) -> Command {
    let mut trace = Toolkit::Cuda13.trace();
    trace.env("LD_LIBRARY_PATH", mock).env("NVBIT_DIR", mock).env("NVCC_APPEND_FLAGS", SMALL_RING.join(" "));
    trace.env("PATH", format!("{}/bin:/usr/bin:/bin", Toolkit::Cuda13.root().display()));
    trace
}

fn mock_driver(options: &[&str]) -> PathBuf {
    let library = ["-shared", "-cudart=none", "-Xcompiler=-fPIC"];
    Toolkit::Cuda13.nvcc("tests/cli/gpu/mock/driver.cpp", &[&library, options, &SMALL_RING].concat())
}

/// Compiles a program for the mock driver in the file `driver`.
fn compile(name: &str, driver: &Path, options: &[&str]) -> PathBuf {
    let driver = format!("-Xlinker={}", driver.display());
    Toolkit::Cuda13.nvcc(&format!("tests/cli/gpu/mock/{name}"), &[options, &SMALL_RING, &[&driver]].concat())
}

fn mock_program() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| compile("program.cpp", &MOCK.join("libcuda.so.1"), &["-cudart=none"]));
    &PROGRAM
}

/// A capture on the mock GPU, in a folder of its own.
struct Capture {
    folder: TempDir,
    command: Command,
}

impl Capture {
    /// `trace --device gpu OPTIONS -o run.wtrace --`
    fn new(options: &[&str]) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), trace_with(&MOCK));
        command.current_dir(&folder).args(["--device", "gpu"]).args(options).args(["-o", "run.wtrace", "--"]);
        Self { folder, command }
    }

    /// Runs it, and gives its output with standard error as text.
    fn run(&mut self) -> (Output, String) {
        let output = self.command.output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr).into_owned();
        (output, messages)
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("run.wtrace")
    }

    fn trace(&self) -> Trace {
        Trace::open(self.path()).unwrap()
    }
}

/// The cubins in an executable or a library.
fn cubins(bytes: &[u8]) -> impl Iterator<Item = Cubin> {
    let starts = (0..bytes.len()).step_by(8).filter(|&at| bytes[at..].starts_with(b"\x7fELF\x02\x01\x01"));
    starts.filter_map(|at| Cubin::parse(bytes[at..].to_vec()).ok())
}

fn kernels(trace: Trace) -> Vec<Kernel> {
    let launch = |command| if let warpline_parser::Command::Launch(kernel) = command { Some(kernel) } else { None };
    trace.map(Result::unwrap).filter_map(launch).collect()
}
