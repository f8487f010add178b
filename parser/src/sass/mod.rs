//! Compiled device code: fat binaries, cubins, and the listings that `nvdisasm` prints for them.
//!
//! [`Binary`] goes from a program on disk to the [`Code`](crate::Code) of one of its kernels. The steps are also there
//! one by one: [`images`] splits a fat binary, [`Cubin`] reads the ELF file in an image, [`Listings`] turns that
//! into a [`Listing`], and [`Listing::code`] gathers a kernel and the functions that it calls. [`Ptx`] and [`link`]
//! make a cubin where a fat binary has none that fits.

mod binary;
mod cache;
mod code;
mod compiler;
mod cubin;
mod disassembler;
mod fatbin;
mod info;
mod listing;
mod operand;
mod toolkit;

pub use binary::Binary;
pub use cache::CacheEntry;
pub use compiler::{Ptx, link};
pub use cubin::{CUBIN_HEADER_BYTES, CUBIN_MAGIC, Cubin, Relocation, Section, Symbol, cubin_bytes};
pub use disassembler::{Disassembler, Listings};
pub use fatbin::{
    FAT_BINARY_HEADER_BYTES, FAT_BINARY_MAGIC, IMAGE_HEADER_BYTES, Image, image_area, image_outline, images,
};
pub use info::{KernelInfo, Parameter};
pub use listing::{Function, Listing, Statement};
pub use operand::{Address, Operand, Value};
pub use toolkit::{find_cuda_tool, python_packages};

/// Bytes in an instruction, from Volta on.
pub const INSTRUCTION_BYTES: u32 = 16;

/// Why device code could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fat binary or a cubin is not what its headers say.
    #[error("the device code is damaged: {0}")]
    Damaged(String),
    /// There is no `nvdisasm` to run.
    #[error(
        "nvdisasm was not found. Put the CUDA toolkit's bin folder on PATH, or set NVDISASM to the program \
         (`pip install nvidia-cuda-nvdisasm` provides one for sm_75 and newer)"
    )]
    NoDisassembler,
    /// Every `nvdisasm` refused the cubin.
    #[error(
        "nvdisasm cannot read this sm_{architecture} code ({cause}). Set NVDISASM to that of the CUDA toolkit which \
         compiled it; CUDA 13 dropped sm_70"
    )]
    Refused {
        /// 90 for sm_90.
        architecture: u32,
        /// What the last one said.
        cause: String,
    },
    /// There is no `ptxas`, or no `nvlink`, to run.
    #[error(
        "{0} was not found. Put the CUDA toolkit's bin folder on PATH, or set {variable} to the program \
         (`pip install nvidia-cuda-nvcc` provides one for sm_75 and newer)",
        variable = .0.to_uppercase()
    )]
    NoCompiler(&'static str),
    /// The code may be sound, but no copy of the tool can handle it.
    #[error(
        "{} cannot take this code ({cause}). Set {} to that of the CUDA toolkit which compiled it; CUDA 13 \
         dropped sm_70",
        .program.display(),
        .tool.to_uppercase()
    )]
    UnfitCompiler {
        /// `ptxas` or `nvlink`.
        tool: &'static str,
        /// The last copy that was tried.
        program: std::path::PathBuf,
        /// What it said.
        cause: String,
    },
    /// The tool found a mistake in the code.
    #[error("{tool} rejects the device code: {log}")]
    Rejected {
        /// `ptxas` or `nvlink`.
        tool: &'static str,
        /// What it said.
        log: String,
    },
    /// `nvdisasm` printed something unexpected.
    #[error("line {line} of nvdisasm's listing cannot be read: {text}")]
    Listing {
        /// The line, counted from 1.
        line: usize,
        /// Its text.
        text: String,
    },
}

fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}
