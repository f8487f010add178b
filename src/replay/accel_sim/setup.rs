//! `replay accel-sim-setup`: the files that Accel-Sim's launcher takes for a build of the simulator.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use warpline_parser::files::StagedFile;

use crate::io::{note, print, warn};

/// Accel-Sim keeps each kind of build, such as `release`, in folders of its own. Ours therefore replaces none.
const KIND_OF_BUILD: &str = "warpline";

/// The launcher insists on `nvcc`, but only asks for its version, after which it names the folder of the runs.
const NVCC: &str = r#"#!/bin/sh
# Stands in for nvcc, whose version Accel-Sim's scripts ask for. It compiles nothing.
[ "$1" = --version ] && echo "No CUDA toolkit, release 0.0" && exit
echo "$0 only stands in for nvcc; install the CUDA toolkit" >&2
exit 1
"#;

/// Writes into `folder`, which is a checkout of Accel-Sim or its `gpu-simulator`, and prints the variables to set.
/// `build` is a digest of this executable.
pub(crate) fn setup(folder: &Path, gpgpu_sim: Option<&Path>, build: &str) -> Result<()> {
    let inner = folder.join("gpu-simulator");
    let accel_sim = std::path::absolute(if inner.is_dir() { &inner } else { folder })?;
    let gpgpu_sim = gpgpu_sim.map_or_else(|| Ok(accel_sim.join("gpgpu-sim")), std::path::absolute)?;
    let programs = accel_sim.join("bin").join(KIND_OF_BUILD);
    // The scripts take a build's name to end at a dot.
    let build = format!("warpline-{}", &build[..12]);

    // The launcher copies only `accel-sim.out`. This copy keeps a rebuild from changing jobs that are in the queue.
    let (original, copy) = (std::env::current_exe()?, programs.join(format!("replay-{build}")));
    let (original_word, copy_word) = (quoted(&original)?, quoted(&copy)?);
    let launcher = format!(
        "#!/bin/sh\n\
         # Written by `replay accel-sim-setup`. The launcher names the build after the word on the next line.\n\
         # accelsim-commit-{build}\n\
         original={original_word} copy={copy_word}\n\
         if [ -e \"$original\" ] && ! cmp -s \"$original\" \"$copy\"; then\n    \
             echo \"warning: this is an older build than $original; run its accel-sim-setup to use the new one\"\n\
         fi\n\
         exec \"$copy\" \"$@\"\n"
    );
    let mut variables = format!(
        "export ACCELSIM_ROOT={}\nexport ACCELSIM_CONFIG={KIND_OF_BUILD}\nexport ACCELSIM_SETUP_ENVIRONMENT_WAS_RUN=1\n\
         export GPGPUSIM_ROOT={}\nexport GPGPUSIM_CONFIG={KIND_OF_BUILD}\nexport GPGPUSIM_SETUP_ENVIRONMENT_WAS_RUN=1\n",
        quoted(&accel_sim)?,
        quoted(&gpgpu_sim)?
    );

    write(&copy, &fs::read("/proc/self/exe").context("cannot read this executable")?)?;
    write(&programs.join("accel-sim.out"), launcher.as_bytes())?;
    // The launcher reads only this word of the library.
    let library = gpgpu_sim.join("lib").join(KIND_OF_BUILD).join("libcudart.so");
    write(&library, b"gpgpu-sim_git-commit-warpline\n")?;
    if which::which("nvcc").is_err() {
        write(&programs.join("nvcc"), NVCC.as_bytes())?;
        variables += &format!("export PATH=\"$PATH\":{}\n", quoted(&programs)?);
    }
    for (root, project) in [(&accel_sim, "accel-sim-framework's gpu-simulator"), (&gpgpu_sim, "gpgpu-sim_distribution")]
    {
        if !root.join("configs").is_dir() {
            warn(format_args!("the launcher will need {}/configs; copy it from {project}", root.display()));
        }
    }
    note(format_args!("wrote {}; set these variables in place of sourcing setup_environment.sh", programs.display()));
    print(variables)
}

/// `path` as one word of a shell.
fn quoted(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    Ok(shlex::try_quote(text.with_context(|| format!("{} is not plain UTF-8 text; rename it", path.display()))?)?
        .into())
}

/// Writes an executable file, whole or not at all.
fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().expect("it lies in a folder"))?;
        let mut file = StagedFile::beside(path)?;
        file.write_all(contents)?;
        file.file().set_permissions(Permissions::from_mode(0o755))?;
        file.publish()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
