//! The programs of the CUDA toolkit that the GPU back end needs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fmt};

use warpline_parser::sass::find_cuda_tool;

use crate::error::{Context, Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Toolkit {
    nvcc: PathBuf,
    /// Such as `13.0.88`.
    version: String,
    /// `nvdisasm` and `cuobjdump`, which NVBit runs inside the traced process.
    helpers: [PathBuf; 2],
}

impl Toolkit {
    pub(super) fn find() -> Result<Self> {
        let nvcc = find_program("nvcc")?;
        let banner =
            Command::new(&nvcc).arg("--version").output().context(format_args!("cannot run {}", nvcc.display()))?;
        let banner = String::from_utf8_lossy(&banner.stdout);
        let version =
            banner.split_whitespace().find_map(|word| word.strip_prefix('V')).unwrap_or("of an unknown version");
        Ok(Self { nvcc, version: version.to_owned(), helpers: [find_program("nvdisasm")?, find_program("cuobjdump")?] })
    }

    pub(super) fn is_older_than(&self, release: [u32; 2]) -> bool {
        self.version.split('.').map_while(|part| part.parse::<u32>().ok()).lt(release)
    }

    /// `nvcc`, able to link wherever the toolkit keeps its libraries.
    pub(super) fn nvcc(&self) -> Command {
        let mut nvcc = Command::new(&self.nvcc);
        // NVIDIA's Python wheels have `lib` where nvcc expects `lib64`.
        nvcc.stdin(Stdio::null()).arg("-L").arg(self.nvcc.with_file_name("../lib"));
        nvcc
    }

    /// The user's `PATH`, followed by the folders of the programs that NVBit runs.
    pub(super) fn search_path(&self) -> OsString {
        let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        for folder in self.helpers.iter().filter_map(|helper| helper.parent()) {
            path.extend([":".as_ref(), folder.as_os_str()]);
        }
        path
    }
}

impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nvcc {} at {}", self.version, self.nvcc.display())
    }
}

fn find_program(name: &str) -> Result<PathBuf> {
    let remedy = "install the CUDA toolkit, and put its bin folder on PATH or set CUDA_HOME";
    find_cuda_tool(name).ok_or_else(|| Error::new(format!("{name} was not found: {remedy}")))
}
