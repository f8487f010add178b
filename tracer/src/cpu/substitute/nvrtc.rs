//! Finding NVRTC, and compiling kernels with it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::{env, fs, ptr};

use libloading::Library;
use sha2::{Digest, Sha256};
use warpline_parser::sass::{CacheEntry, Disassembler, find_cuda_tool, python_packages};

use super::Variant;
use crate::error::{Error, Result};

const NAMES: [&str; 2] = ["libnvrtc.so.13", "libnvrtc.so.12"];
/// Where the libraries are in a toolkit, and in Python's `site-packages`.
const IN_TOOLKIT: [&str; 4] = ["lib64", "lib", "targets/x86_64-linux/lib", "lib/x86_64-linux-gnu"];
const IN_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// A copy of NVRTC. It is loaded only when the cache lacks a kernel.
pub(crate) struct Nvrtc {
    path: PathBuf,
    library: OnceCell<Result<Library>>,
}

type Program = *mut c_void;
type Texts = *const *const c_char;

impl Nvrtc {
    /// Takes `$NVRTC`, or else the first copy that can compile for `architecture`: near the libraries of `process`, in
    /// a toolkit, or on the loader's path.
    pub(crate) fn find(process: Option<u32>, architecture: u32) -> Result<Self> {
        // CUDA 13 dropped sm_70.
        let (names, wheel) = if architecture < 75 { (&NAMES[1..], "-cu12") } else { (&NAMES[..], "") };
        let path = match env::var_os("NVRTC").filter(|path| !path.is_empty()) {
            Some(chosen) => fs::canonicalize(chosen).ok(),
            None => {
                let folders = process.map(folders_of_process).unwrap_or_default().into_iter().chain(usual_folders());
                let mut paths = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
                paths.find_map(|path| fs::canonicalize(path).ok())
            }
        };
        let missing = format!(
            "NVRTC was not found, and the kernels that stand in for cuBLAS's are compiled with it. Set NVRTC to the \
             path of {} (`pip install nvidia-cuda-nvrtc{wheel}` provides one), or CUDA_HOME to a toolkit",
            names.join(" or ")
        );
        Ok(Self { path: path.ok_or_else(|| Error::new(missing))?, library: OnceCell::new() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the cubin.
    pub(crate) fn compile(&self, variant: &Variant, architecture: u32) -> Result<Vec<u8>> {
        let options = ["-std=c++17", "-default-device", "-w", &format!("-arch={}", variant.target(architecture))];
        let sources = variant.sources();
        // The size tells versions apart, without the time that it takes to load one.
        let size = fs::metadata(&self.path).map(|file| file.len()).ok();
        let entry = CacheEntry::new(Sha256::new().chain_update(format!("NVRTC {size:?} {options:?} {sources:?}")));
        if let Some(cubin) = entry.load() {
            return Ok(cubin);
        }
        let library = self.library.get_or_init(|| load(&self.path).map_err(|error| Error::new(with_source(&error))));
        let cubin = library
            .as_ref()
            .map_err(Error::to_string)
            .and_then(|library| run(library, &sources, &options).map_err(|error| with_source(&error))?);
        let (path, name) = (self.path.display(), &variant.name);
        let remedy = "Set NVRTC to the libnvrtc.so of another toolkit";
        let cubin = cubin.map_err(|cause| Error::new(format!("{path} cannot compile {name} ({cause}). {remedy}")))?;
        entry.store(&cubin);
        Ok(cubin)
    }
}

fn with_source(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// The folders of the libraries that a process has loaded, and those of NVIDIA's wheels in its Python environment.
fn folders_of_process(process: u32) -> Vec<PathBuf> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap_or_default();
    let folders: BTreeSet<_> = maps.lines().filter_map(|line| Path::new(&line[line.find('/')?..]).parent()).collect();
    let is_of_packages = |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let packages: BTreeSet<_> = folders.iter().filter_map(|folder| folder.ancestors().find(is_of_packages)).collect();
    let wheels = packages.into_iter().flat_map(|packages| IN_PACKAGES.map(|folder| packages.join(folder)));
    wheels.chain(folders.iter().map(PathBuf::from)).collect()
}

/// The folders of the toolkits whose programs are at hand, those of our own Python environment, and the loader's.
fn usual_folders() -> Vec<PathBuf> {
    let programs = [Disassembler::find().ok().map(|found| found.program().to_owned()), find_cuda_tool("nvcc")];
    let of_programs = programs
        .into_iter()
        .flatten()
        .filter_map(|program| Some(fs::canonicalize(program).ok()?.parent()?.parent()?.to_owned()));
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let toolkits = of_programs.chain(named).chain(["/usr/local/cuda", "/usr"].map(PathBuf::from));
    let of_loader = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = toolkits.flat_map(|toolkit| IN_TOOLKIT.map(|folder| toolkit.join(folder)));
    let wheels = python_packages().flat_map(|packages| IN_PACKAGES.map(|folder| packages.join(folder)));
    folders.chain(wheels).chain(env::split_paths(&of_loader)).filter(|folder| folder.is_absolute()).collect()
}

fn load(path: &Path) -> Result<Library, libloading::Error> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: these are NVIDIA's libraries, and the function has the type that nvrtc.h gives it.
    unsafe {
        let library = Library::new(path)?;
        library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(&mut major, &mut minor);
        // NVRTC asks the loader for this by name, and gets the loaded copy even if its folder is on no path.
        std::mem::forget(Library::new(path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"))));
        Ok(library)
    }
}

/// Gives the cubin, or else NVRTC's complaints.
fn run(
    library: &Library,
    sources: &[(&str, &str)],
    options: &[&str],
) -> Result<Result<Vec<u8>, String>, libloading::Error> {
    let in_c = |texts: Vec<&str>| -> Vec<_> {
        texts.into_iter().map(|text| CString::new(text).expect("our sources have no zero byte")).collect()
    };
    let (names, texts) = sources.iter().copied().unzip();
    let lists = [in_c(names), in_c(texts), in_c(options.to_vec())];
    let [names, texts, options] =
        lists.each_ref().map(|list| list.iter().map(|text| text.as_ptr()).collect::<Vec<_>>());
    // SAFETY: the functions have the types that nvrtc.h gives them. The texts outlive the program, and each buffer has
    // the size that NVRTC asks for.
    unsafe {
        type Create = unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
        let create = library.get::<Create>("nvrtcCreateProgram")?;
        let compile = library.get::<unsafe extern "C" fn(Program, c_int, Texts) -> c_int>("nvrtcCompileProgram")?;
        let destroy = library.get::<unsafe extern "C" fn(*mut Program) -> c_int>("nvrtcDestroyProgram")?;
        let mut program = ptr::null_mut();
        create(&mut program, texts[0], names[0], names.len() as c_int - 1, texts[1..].as_ptr(), names[1..].as_ptr());
        let status = compile(program, options.len() as c_int, options.as_ptr());
        let getter = if status == 0 { "nvrtcGetCUBIN" } else { "nvrtcGetProgramLog" };
        let mut size = 0;
        library.get::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(format!("{getter}Size"))?(program, &mut size);
        let mut bytes = vec![0; size];
        library.get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(getter)?(program, bytes.as_mut_ptr());
        destroy(&mut program);
        let log = |bytes| format!("error {status}: {}", String::from_utf8_lossy(bytes).trim_end_matches(['\0', '\n']));
        Ok(if status == 0 { Ok(bytes) } else { Err(log(&bytes)) })
    }
}
