//! Getting machine code for the GPU as the driver does: a cubin that it can run, or else PTX that is compiled for it.

use warpline_parser::sass::{self, Cubin, Image, Ptx, images};
use warpline_sim_core::Gpu;

use crate::cpu::context::Answer;
use crate::error::Error;

/// Why there is no machine code.
pub(super) enum Unfit {
    /// Nothing fits the GPU. These are the targets that there is code for, such as `compute_90`.
    Targets(Vec<String>),
    Code(sass::Error),
}

impl From<sass::Error> for Unfit {
    fn from(error: sass::Error) -> Self {
        Self::Code(error)
    }
}

impl Unfit {
    pub(super) fn describe(&self, gpu: &Gpu) -> String {
        let remedy = format!("Compile it with `-gencode arch=compute_{0},code=sm_{0}`", gpu.architecture());
        let name = gpu.name();
        match self {
            Self::Targets(targets) if targets.is_empty() => {
                format!("the program has neither machine code nor PTX for the {name}. {remedy}")
            }
            Self::Targets(targets) if targets.iter().all(|target| has_tensor_memory(target)) => format!(
                "the program has code only for {}. Warpline does not model those GPUs or their tensor memory \
                 (tcgen05). If the program can do without that, compile it for sm_90 or sm_120, or give \
                 `--gpu rtx5090` to run its PTX for compute_100",
                targets.join(", ")
            ),
            Self::Targets(targets) => format!(
                "the program has code only for {}, which the {name} cannot run (see --gpu). {remedy}",
                targets.join(", ")
            ),
            Self::Code(error @ (sass::Error::NoCompiler(_) | sass::Error::UnfitCompiler { .. })) => {
                format!("the program's device code must be compiled for the {name}, but {error}")
            }
            Self::Code(error) => error.to_string(),
        }
    }
}

/// Whether a target is one of Blackwell's for data centres, such as `sm_100a`.
fn has_tensor_memory(target: &str) -> bool {
    matches!(target.trim_matches(|letter: char| !letter.is_ascii_digit()).parse(), Ok(100..120))
}

/// The code of a fat binary that the program has registered. If `nvcc` linked it for other GPUs only, it is linked
/// again from the relocatable code that `read_parts` gives.
pub(super) fn of_program(
    fat_binary: &[u8],
    read_parts: impl FnOnce() -> Answer<Vec<Vec<u8>>>,
    gpu: &Gpu,
) -> Answer<Cubin> {
    let cubin = match of_fat_binary(fat_binary, &[], gpu) {
        Err(Unfit::Targets(targets)) => match read_parts()? {
            parts if parts.is_empty() => Err(Unfit::Targets(targets)),
            parts => link_parts(&parts, gpu),
        },
        other => other,
    };
    Ok(cubin.map_err(|unfit| Error::new(unfit.describe(gpu)))?)
}

pub(super) fn link_parts(fat_binaries: &[Vec<u8>], gpu: &Gpu) -> Result<Cubin, Unfit> {
    let objects = fat_binaries.iter().map(|part| of_fat_binary(part, &[], gpu)).collect::<Result<Vec<_>, _>>()?;
    let inputs: Vec<_> = objects.iter().map(|object| ("cubin", object.bytes())).collect();
    link(&inputs, gpu)
}

pub(super) fn link(inputs: &[(&str, &[u8])], gpu: &Gpu) -> Result<Cubin, Unfit> {
    Ok(Cubin::parse(sass::link(inputs, gpu.architecture())?)?)
}

/// The newest cubin that `gpu` can run, or else the newest PTX that it can take, compiled with further `options`.
pub(super) fn of_fat_binary(fat_binary: &[u8], options: &[String], gpu: &Gpu) -> Result<Cubin, Unfit> {
    let images = images(fat_binary)?;
    let fits = |image: &&Image<'_>| match image.is_cubin() {
        true => gpu.runs(image.architecture),
        false => image.is_ptx() && takes(gpu, (image.architecture, image.is_specific())),
    };
    let best = images.iter().filter(fits).max_by_key(|at| (at.is_cubin(), at.architecture, at.is_specific()));
    match best {
        Some(image) if image.is_cubin() => Ok(image.cubin()?),
        Some(image) => {
            let mut ptx = image.ptx()?;
            ptx.options.extend_from_slice(options);
            of_ptx(&ptx, gpu)
        }
        None => {
            let code = images.iter().filter(|image| image.is_cubin() || image.is_ptx());
            let targets = code.map(|image| target(image.is_cubin(), (image.architecture, image.is_specific())));
            Err(Unfit::Targets(targets.collect()))
        }
    }
}

pub(super) fn of_ptx(ptx: &Ptx, gpu: &Gpu) -> Result<Cubin, Unfit> {
    Ok(Cubin::parse(ptx.compile(gpu.architecture())?)?)
}

/// Whether PTX for an architecture can be compiled for `gpu`.
pub(super) fn takes(gpu: &Gpu, (architecture, is_specific): (u32, bool)) -> bool {
    architecture == gpu.architecture() || architecture < gpu.architecture() && !is_specific
}

pub(super) fn target(is_cubin: bool, (architecture, is_specific): (u32, bool)) -> String {
    format!("{}_{architecture}{}", if is_cubin { "sm" } else { "compute" }, if is_specific { "a" } else { "" })
}
