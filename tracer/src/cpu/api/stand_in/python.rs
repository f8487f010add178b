//! What PyTorch and Triton need besides the libraries.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use warpline_parser::files::{self, StagedFile};

use super::{LIBRARIES, inherited, list};

/// A package that PyTorch starts as it is imported, as it does with those that add a kind of device.
const PACKAGE: [(&str, &str); 3] = [
    ("warpline_benchmarks.py", include_str!("warpline_benchmarks.py")),
    ("warpline_benchmarks-0.dist-info/METADATA", "Metadata-Version: 2.1\nName: warpline-benchmarks\nVersion: 0\n"),
    ("warpline_benchmarks-0.dist-info/entry_points.txt", "[torch.backends]\nwarpline = warpline_benchmarks:install\n"),
];

/// `folder` has the libraries.
pub(super) fn install(folder: &Path, program: &mut Command) -> io::Result<()> {
    let packages = folder.join("python");
    fs::create_dir_all(packages.join("warpline_benchmarks-0.dist-info"))?;
    PACKAGE.iter().try_for_each(|(name, text)| fs::write(packages.join(name), text))?;
    program.env("PYTHONPATH", list([inherited(program, "PYTHONPATH"), Some(packages.into())]));
    // `torch.compile` then times its candidates with the function that the package replaces.
    program.env("TORCHINDUCTOR_USE_EXPERIMENTAL_BENCHMARKER", "0");
    program.env("TRITON_LIBCUDA_PATH", lasting_driver_folder().unwrap_or_else(|| folder.to_owned()));
    Ok(())
}

/// Triton links its launcher with the driver, and builds it again whenever the driver's folder has changed. So it gets a
/// copy in our cache, which is never loaded.
fn lasting_driver_folder() -> Option<PathBuf> {
    let (name, bytes) = LIBRARIES.iter().find(|(name, _)| name.starts_with("libcuda.so"))?;
    let folder = files::cache_folder()?.join("driver");
    if !folder.join(name).exists() {
        fs::create_dir_all(&folder).ok()?;
        let mut copy = StagedFile::beside(&folder.join(name)).ok()?;
        copy.write_all(bytes).and_then(|()| copy.publish()).ok()?;
    }
    Some(folder)
}
