//! Where the programs of the CUDA toolkit are.

use std::env;
use std::path::{Path, PathBuf};

/// Where NVIDIA's wheels and Triton's keep the toolkit's programs.
const TOOLKITS_IN_PACKAGES: [&str; 2] = ["nvidia/cu13", "triton/backends/nvidia"];

/// Finds a program of the CUDA toolkit: on `PATH`, under `$CUDA_HOME`, `$CUDA_PATH` or `/usr/local/cuda`, or in the
/// packages of a Python environment.
pub fn find_cuda_tool(name: &str) -> Option<PathBuf> {
    copies(name).next()
}

/// The copies of a program to try. A variable with its name in capitals, such as `$PTXAS`, chooses one. Whoever has set
/// `$NVDISASM` has also said where the toolkit is.
pub(super) fn chosen_copies(name: &str) -> Vec<PathBuf> {
    let chosen = |name: &str| env::var_os(name.to_uppercase()).filter(|program| !program.is_empty());
    if let Some(program) = chosen(name) {
        return which::which(program).into_iter().flat_map(std::path::absolute).collect();
    }
    let beside = chosen("nvdisasm").and_then(|other| which::which(Path::new(&other).with_file_name(name)).ok());
    beside.into_iter().flat_map(std::path::absolute).chain(copies(name)).collect()
}

/// Every copy of a program, in the order in which [`find_cuda_tool`] looks.
fn copies(name: &str) -> impl Iterator<Item = PathBuf> {
    let toolkits = [env::var_os("CUDA_HOME"), env::var_os("CUDA_PATH"), Some("/usr/local/cuda".into())];
    let toolkits = toolkits.into_iter().flatten().filter(|root| !root.is_empty()).map(PathBuf::from);
    let in_packages = python_packages().flat_map(|packages| TOOLKITS_IN_PACKAGES.map(|root| packages.join(root)));
    let in_toolkits = toolkits.chain(in_packages).flat_map(move |root| which::which(root.join("bin").join(name)));
    which::which_all(name).into_iter().flatten().chain(in_toolkits).flat_map(std::path::absolute)
}

/// The folders of packages in the Python environment that this executable is installed in, and in the active one.
pub fn python_packages() -> impl Iterator<Item = PathBuf> {
    let members = env::current_exe().into_iter().chain(which::which("python3"));
    let libraries = members.filter_map(|member| Some(member.parent()?.with_file_name("lib")));
    let folders = libraries.flat_map(|library| library.read_dir().into_iter().flatten().flatten());
    let versions = folders.filter(|folder| folder.file_name().as_encoded_bytes().starts_with(b"python3"));
    versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.path().join(name)))
}
