//! Compiling CUDA programs for tests. Executables are kept under `target/`, and built again only when a source changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{FlockOperation, flock};
use sha2::{Digest, Sha256};

use super::repository;

/// The target for warp-group products, whose code runs on no later architecture.
pub const SM_90A: &str = "-gencode=arch=compute_90a,code=sm_90a";
/// The target for products of 6 and 4 bits.
pub const SM_120A: &str = "-gencode=arch=compute_120a,code=sm_120a";

/// A CUDA toolkit under `target/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toolkit {
    /// Installed by `.ci/cuda12.sh`, so only for extended tests.
    Cuda12,
    /// Installed by `scripts/install-cuda`.
    Cuda13,
}

impl Toolkit {
    pub fn root(self) -> PathBuf {
        let (folder, installer) = match self {
            Self::Cuda12 => ("target/cuda12", ".ci/cuda12.sh"),
            Self::Cuda13 => ("target/cuda13", "scripts/install-cuda"),
        };
        let root = repository().join(folder);
        assert!(root.join("bin/nvcc").is_file(), "{folder} has no CUDA compiler: run {installer}");
        root
    }

    /// The `trace` command, with this toolkit's `nvdisasm` and a cache of its own.
    pub fn trace(self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trace"));
        command.env("NVDISASM", self.root().join("bin/nvdisasm")).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// Compiles `source`, a path in the repository, with `-cudart shared` and machine code for each architecture.
    pub fn compile(self, source: &str, architectures: &[u32], options: &[&str]) -> PathBuf {
        let targets = architectures.iter().map(|number| format!("-gencode=arch=compute_{number},code=sm_{number}"));
        let options = options.iter().map(|&option| option.to_owned());
        self.nvcc(source, &["-cudart=shared".to_owned()].into_iter().chain(targets).chain(options).collect::<Vec<_>>())
    }

    /// Compiles `source` as plain `nvcc` does: with the static runtime, and with PTX for its default architecture.
    pub fn plain(self, source: &str) -> PathBuf {
        self.nvcc(source, &[] as &[&str])
    }

    /// Compiles `source` with just these options, beside `-O3 -std=c++17`.
    pub fn nvcc(self, source: &str, options: &[impl AsRef<str>]) -> PathBuf {
        let source = repository().join(source);
        let options: Vec<_> = options.iter().map(AsRef::as_ref).collect();
        let mut key = Sha256::new().chain_update(format!("{self:?} {options:?}"));
        hash_with_includes(&source, &mut key);
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cuda/{:.16x}", key.finalize()));
        let program = folder.join(source.file_stem().unwrap());
        fs::create_dir_all(&folder).unwrap();
        // Tests that share a program wait for one compilation of it.
        let lock = fs::File::create(folder.join("lock")).unwrap();
        flock(&lock, FlockOperation::LockExclusive).unwrap();
        if program.is_file() {
            return program;
        }
        // A test may be killed, so the program gets its name only when it is whole.
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        let output = Command::new(self.root().join("bin/nvcc"))
            .args(["-O3", "-std=c++17", "-L"])
            .args([self.root().join("lib"), source.clone(), "-o".into(), scratch.path().join("program")])
            .args(options)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}: {}", source.display(), String::from_utf8_lossy(&output.stderr));
        fs::rename(scratch.path().join("program"), &program).unwrap();
        program
    }
}

/// Compiles `trace-samples/apps/NAME.cu`, with the options that it needs.
pub fn workload(toolkit: Toolkit, name: &str, architectures: &[u32]) -> PathBuf {
    let source = format!("trace-samples/apps/{name}.cu");
    match name {
        "attention" | "fp8_gemm" | "hopper_gemm" => toolkit.compile(&source, &[], &[SM_90A]),
        _ => toolkit.compile(&source, architectures, workload_options(toolkit, name)),
    }
}

pub fn workload_options(toolkit: Toolkit, name: &str) -> &'static [&'static str] {
    match name {
        "child_launch" => &["-rdc=true", "-lcudadevrt"],
        // CUDA 12.2 lacks the option.
        "calls" if toolkit == Toolkit::Cuda13 => &["--jump-table-density=50"],
        _ => &[],
    }
}

fn hash_with_includes(source: &Path, key: &mut Sha256) {
    let text = fs::read_to_string(source).unwrap_or_else(|error| panic!("{}: {error}", source.display()));
    key.update(&text);
    let headers = text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    for header in headers.map(|header| source.with_file_name(header)).filter(|header| header.is_file()) {
        hash_with_includes(&header, key);
    }
}
