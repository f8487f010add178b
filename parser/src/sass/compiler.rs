//! Compiling PTX with `ptxas` and linking with `nvlink`, which the driver does with copies of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::cache::CacheEntry;
use super::{Error, toolkit};
use crate::files;

/// The text of a PTX module, with the options that `ptxas` is to get.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ptx {
    /// The module, without a final zero.
    pub text: Vec<u8>,
    /// Such as `--generate-line-info`.
    pub options: Vec<String>,
}

impl Ptx {
    /// The option that makes code for [`link`].
    pub const RELOCATABLE: &str = "--compile-only";

    /// `text` ends at its first zero, if it has one.
    pub fn new(text: &[u8], options: Vec<String>) -> Self {
        Self { text: text.split(|&byte| byte == 0).next().unwrap_or_default().to_vec(), options }
    }

    /// What `.target` says: the architecture, and whether it is [specific](super::Image::is_specific).
    pub fn target(&self) -> Option<(u32, bool)> {
        let lines = self.text.split(|&byte| byte == b'\n').map(String::from_utf8_lossy);
        lines.into_iter().find_map(|line| {
            let (_, directive) = line.split("//").next()?.split_once(".target")?;
            let (_, name) = directive.split_once("sm_").or_else(|| directive.split_once("compute_"))?;
            let suffix = name.trim_start_matches(|letter: char| letter.is_ascii_digit());
            Some((name[..name.len() - suffix.len()].parse().ok()?, suffix.starts_with(['a', 'f'])))
        })
    }

    /// Gives the cubin for `architecture` (90 for sm_90).
    pub fn compile(&self, architecture: u32) -> Result<Vec<u8>, Error> {
        let suffix = if self.target() == Some((architecture, true)) { "a" } else { "" };
        let options = [&self.options[..], &[format!("-arch=sm_{architecture}{suffix}")]].concat();
        make("ptxas", &options, &[("ptx", &self.text)])
    }
}

/// Links relocatable code into one cubin. Each input is the contents of a file, after the extension that tells its
/// kind: `cubin`, `o` or `a`.
pub fn link(inputs: &[(&str, &[u8])], architecture: u32) -> Result<Vec<u8>, Error> {
    // Such a target takes the objects of the plain one as well.
    let suffix = if architecture >= 90 { "a" } else { "" };
    make("nvlink", &[format!("-arch=sm_{architecture}{suffix}")], inputs)
}

/// Gives what the first copy of `tool` that accepts the inputs makes of them.
fn make(tool: &'static str, options: &[String], inputs: &[(&str, &[u8])]) -> Result<Vec<u8>, Error> {
    let mut failure = None;
    for program in toolkit::chosen_copies(tool) {
        match make_with(tool, &program, options, inputs) {
            Ok(cubin) => return Ok(cubin),
            // What is wrong with the code says more than that some copy is too old for it.
            Err(error) if !matches!(failure, Some(Error::Rejected { .. })) => failure = Some(error),
            Err(_) => {}
        }
    }
    Err(failure.unwrap_or(Error::NoCompiler(tool)))
}

fn make_with(
    tool: &'static str,
    program: &Path,
    options: &[String],
    inputs: &[(&str, &[u8])],
) -> Result<Vec<u8>, Error> {
    let unfit = |cause: String| Error::UnfitCompiler { tool, program: PathBuf::from(program), cause };
    let version = Command::new(program).arg("--version").stdin(Stdio::null()).output();
    let mut key = Sha256::new().chain_update(version.map_err(|error| unfit(error.to_string()))?.stdout);
    key.update(format!("{options:?}"));
    inputs.iter().for_each(|(_, bytes)| key.update(Sha256::digest(bytes)));
    let entry = CacheEntry::new(key);
    if let Some(cubin) = entry.load() {
        return Ok(cubin);
    }
    let cubin = run(program, options, inputs).map_err(|error| unfit(error.to_string()))?.map_err(|log| {
        // These are about the tool's own version, and the driver of a real GPU might well take the code.
        let limits = ["Unsupported .version", "not defined for option", "Unknown option", "newer than toolkit"];
        match log.lines().find(|line| limits.iter().any(|limit| line.contains(limit))) {
            Some(line) => unfit(line.to_owned()),
            None => Error::Rejected { tool, log },
        }
    })?;
    entry.store(&cubin);
    Ok(cubin)
}

/// Gives the cubin, or else the tool's complaints.
fn run(program: &Path, options: &[String], inputs: &[(&str, &[u8])]) -> io::Result<Result<Vec<u8>, String>> {
    let folder = files::private_folder()?;
    let mut command = Command::new(program);
    // The tools put their arguments into the cubin, so the names must be the same in every run.
    command.current_dir(folder.path()).args(options).args(["-o", "output.cubin"]).stdin(Stdio::null());
    for (number, (extension, bytes)) in inputs.iter().enumerate() {
        let name = format!("input{number}.{extension}");
        fs::write(folder.path().join(&name), bytes)?;
        command.arg(name);
    }
    let output = command.output()?;
    match output.status.code() {
        Some(0) => fs::read(folder.path().join("output.cubin")).map(Ok),
        Some(_) => Ok(Err(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
        None => Err(io::Error::other(output.status.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_is_read_from_its_directive() {
        let target = |text: &str| Ptx::new(text.as_bytes(), Vec::new()).target();
        assert_eq!(target("// .target sm_50\n.version 8.0\n.target sm_90a, debug\n"), Some((90, true)));
        assert_eq!(target(".version 7.0 .target\tsm_80"), Some((80, false)));
        assert_eq!(target(".version 7.0\0.target sm_80"), None);
    }
}
