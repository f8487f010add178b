//! Builds the NVBit tool from the sources that this crate carries, and caches it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};
use warpline_parser::files::{self, StagedFolder};

use super::nvbit::Nvbit;
use super::toolkit::Toolkit;
use crate::error::{Context, Error, Result};

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("tool/", $name)))),*] };
}

const SOURCES: [(&str, &str); 15] = sources![
    "call.h",
    "check.cpp",
    "commands.h",
    "drain.h",
    "graphs.h",
    "instrument.h",
    "launch.h",
    "launcher.h",
    "link.h",
    "probe.cu",
    "ring.h",
    "scopes.h",
    "tool.cu",
    "transfers.h",
    "unrecorded.h"
];

/// The library that keeps a process's NVTX ranges, and its header.
const NVTX_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwarpline-nvtx.so"));
const NVTX_HEADER: &str = include_str!("../cpu/api/stand_in/nvtx.h");

const PRODUCTS: [&str; 3] = ["tool.so", "check", "libwarpline-nvtx.so"];

/// From this release on, `-astoolspatch` keeps a probe within the 24 registers that NVBit allows.
const FIRST_WITH_REGISTER_LIMIT: [u32; 2] = [12, 3];

/// The arguments of each run of nvcc. Where a step has alternatives, the first that works is taken.
fn steps(toolkit: &Toolkit) -> [Vec<String>; 5] {
    let limit = if toolkit.is_older_than(FIRST_WITH_REGISTER_LIMIT) { " -maxrregcount=24" } else { "" };
    let link = "-shared tool.o probe.o -Lnvbit -lnvbit -L. -Xlinker --no-as-needed -lcuda -o tool.so";
    [
        vec![format!("-c -Xptxas -astoolspatch --keep-device-functions probe.cu{limit}")],
        vec!["-dc -Xptxas -cloning=no tool.cu".into()],
        // An empty library with the driver's name stands in for it, so that the tool also builds where there is none.
        vec![
            "-shared -cudart none --no-device-link -x c++ /dev/null -Xlinker -soname=libcuda.so.1 -o libcuda.so".into(),
        ],
        // The program may have loaded an older libstdc++, as a conda Python does. Not every system has the static one.
        vec![format!("{link} -Xcompiler -static-libstdc++ -Xlinker --exclude-libs=libstdc++.a"), link.into()],
        vec!["-cudart none --no-device-link check.cpp -ldl -o check".into()],
    ]
}

/// A build of the tool, in the cache.
#[derive(Clone, Debug)]
pub(super) struct Tool {
    folder: PathBuf,
}

impl Tool {
    /// Takes the tool from the cache. If it is not there, calls `before_building` and builds it.
    pub(super) fn obtain(
        nvbit: &Nvbit,
        toolkit: &Toolkit,
        architectures: &[u32],
        before_building: impl FnOnce(),
    ) -> Result<Self> {
        let folder = cache()?.join(key(nvbit, toolkit, architectures)?);
        if !PRODUCTS.iter().all(|product| folder.join(product).is_file()) {
            before_building();
            let attempt = format!("cannot write in {} (XDG_CACHE_HOME chooses the cache)", folder.display());
            let build = fs::create_dir_all(&folder)
                .and_then(|()| StagedFolder::beside(&folder.join("build")))
                .context(&attempt)?;
            SOURCES.iter().try_for_each(|(name, text)| fs::write(build.path().join(name), text)).context(&attempt)?;
            fs::write(build.path().join("nvtx.h"), NVTX_HEADER).context(&attempt)?;
            fs::write(build.path().join(PRODUCTS[2]), NVTX_LIBRARY).context(&attempt)?;
            // nvcc passes paths through a shell and splits them at commas, so it sees only this link.
            std::os::unix::fs::symlink(&nvbit.core, build.path().join("nvbit")).context(&attempt)?;
            compile(build.path(), toolkit, architectures)
                .context(format_args!("the tool does not build against {nvbit} with {toolkit}"))?;
            // Renaming lets several processes build at once.
            let publish = |product: &&str| fs::rename(build.path().join(product), folder.join(product));
            PRODUCTS.iter().try_for_each(publish).context(&attempt)?;
        }
        Ok(Self { folder })
    }

    /// What the driver injects.
    pub(super) fn library(&self) -> PathBuf {
        self.folder.join(PRODUCTS[0])
    }

    /// The program of `check.cpp`.
    pub(super) fn check_program(&self) -> PathBuf {
        self.folder.join(PRODUCTS[1])
    }

    /// What NVTX opens.
    pub(super) fn nvtx_library(&self) -> PathBuf {
        self.folder.join(PRODUCTS[2])
    }

    /// The file whose presence says that this build has worked with `driver`.
    pub(super) fn trial_record(&self, driver: &str) -> PathBuf {
        self.folder.join(format!("checked-{}", digest([driver.as_bytes()])))
    }
}

fn compile(build: &Path, toolkit: &Toolkit, architectures: &[u32]) -> Result<()> {
    let run = |step: &str| {
        let mut nvcc = toolkit.nvcc();
        nvcc.current_dir(build).args(["-O3", "-std=c++17", "-Xcompiler", "-fPIC", "-Invbit"]).args(step.split(' '));
        nvcc.args(architectures.iter().map(|sm| format!("-gencode=arch=compute_{sm},code=sm_{sm}")));
        let output = nvcc.output().context("cannot run nvcc")?;
        let complaints = String::from_utf8_lossy(&output.stderr).lines().take(20).collect::<Vec<_>>().join("\n");
        if output.status.success() { Ok(()) } else { Err(Error::new(complaints)) }
    };
    steps(toolkit).iter().try_for_each(|alternatives| {
        alternatives[1..].iter().fold(run(&alternatives[0]), |outcome, step| outcome.or_else(|_| run(step)))
    })
}

fn cache() -> Result<PathBuf> {
    // NVBit puts the tool's path into a shell command, without quotes.
    let is_plain = |path: &PathBuf| {
        path.to_str().is_some_and(|path| path.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c)))
    };
    let unfit = "the tool needs a cache whose path has no spaces or punctuation: set XDG_CACHE_HOME to such a folder";
    Ok(files::cache_folder().filter(is_plain).ok_or_else(|| Error::new(unfit))?.join("nvbit"))
}

/// Names a build after everything that goes into it.
fn key(nvbit: &Nvbit, toolkit: &Toolkit, architectures: &[u32]) -> Result<String> {
    let read = |name| fs::read(nvbit.core.join(name)).context(nvbit);
    let (header, library) = (read("nvbit.h")?, read("libnvbit.a")?);
    let flags = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"].map(env::var_os);
    let settings = format!("{toolkit} {architectures:?} {:?} {flags:?}", steps(toolkit));
    let sources = SOURCES.iter().map(|(_, text)| text.as_bytes());
    Ok(digest(sources.chain([settings.as_bytes(), NVTX_HEADER.as_bytes(), NVTX_LIBRARY, &header, &library])))
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let hash = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    format!("{hash:.16x}")
}
