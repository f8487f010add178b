//! Finding and running `nvdisasm`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::cache::CacheEntry;
use super::{Cubin, Error, Listing, Symbol, toolkit};
use crate::files;

const OPTIONS: [&str; 3] = ["--print-code", "--print-instruction-encoding", "--print-line-info-inline"];
/// `nvdisasm` needs about as long to start as to disassemble this much code.
const BYTES_WORTH_A_START: u64 = 512 << 10;

/// The copies of `nvdisasm` on this machine.
#[derive(Clone, Debug)]
pub struct Disassembler {
    programs: Vec<PathBuf>,
}

impl Disassembler {
    /// Takes `$NVDISASM` if it is set, and otherwise looks where [`find_cuda_tool`](super::find_cuda_tool) does.
    /// Listings are cached in `$XDG_CACHE_HOME/warpline/sass`.
    pub fn find() -> Result<Self, Error> {
        let programs = toolkit::chosen_copies("nvdisasm");
        if programs.is_empty() {
            return Err(Error::NoDisassembler);
        }
        Ok(Self { programs })
    }

    /// The copy that is tried first.
    pub fn program(&self) -> &Path {
        &self.programs[0]
    }

    /// Disassembles `part` of a cubin with the first copy that accepts it.
    fn disassemble(&self, cubin: &Cubin, part: Part) -> Result<Listing, Error> {
        let options = part.options(cubin);
        let entry = CacheEntry::new(Sha256::new().chain_update(options.concat()).chain_update(cubin.bytes()));
        if let Some(text) = entry.load() {
            return Listing::parse(&String::from_utf8_lossy(&text));
        }
        let mut cause = String::new();
        for program in &self.programs {
            match run(program, &options, cubin) {
                Ok(text) => {
                    let listing = Listing::parse(&String::from_utf8_lossy(&text))?;
                    entry.store(&text);
                    return Ok(listing);
                }
                Err(error) => cause = format!("{}: {error}", program.display()),
            }
        }
        Err(Error::Refused { architecture: cubin.architecture, cause })
    }
}

/// The listings of one cubin, which are made as its kernels are asked for.
#[derive(Debug, Default)]
pub struct Listings(Option<(Part, Listing)>);

impl Listings {
    /// A listing with the kernel whose symbol has index `kernel`, and all that it may call.
    pub fn of_kernel(&mut self, cubin: &Cubin, kernel: usize) -> Result<&Listing, Error> {
        let part = Part::for_kernel(cubin, kernel);
        let kept = match self.0.take().filter(|(last, _)| *last == part) {
            Some(kept) => kept,
            None => (part, Disassembler::find()?.disassemble(cubin, part)?),
        };
        Ok(&self.0.insert(kept).1)
    }
}

/// How much of a cubin to disassemble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    /// All of it.
    Whole,
    /// The kernel whose symbol has this index, and the functions that are no kernels.
    Kernel(usize),
}

impl Part {
    /// What to disassemble for the kernel whose symbol has index `kernel`. A library's cubin can hold thousands of
    /// kernels, of which a run launches one or two. A small cubin is quicker to do once than kernel by kernel.
    fn for_kernel(cubin: &Cubin, kernel: usize) -> Self {
        let bytes_of = |kernels: bool| -> u64 {
            let functions = functions(cubin).filter(|(_, symbol)| symbol.is_kernel == kernels);
            functions.fold(0, |sum, (_, symbol)| symbol.size.saturating_add(sum))
        };
        if bytes_of(true) > bytes_of(false).max(BYTES_WORTH_A_START) { Self::Kernel(kernel) } else { Self::Whole }
    }

    fn options(self, cubin: &Cubin) -> Vec<String> {
        let mut options = OPTIONS.map(str::to_owned).to_vec();
        if let Self::Kernel(kernel) = self {
            let wanted = functions(cubin).filter(|&(index, symbol)| index == kernel || !symbol.is_kernel);
            let indices: Vec<_> = wanted.map(|(index, _)| index.to_string()).collect();
            options.extend(["--cuda-function-index".to_owned(), indices.join(",")]);
        }
        options
    }
}

/// The functions that have a section of their own, each after the index of its symbol.
fn functions(cubin: &Cubin) -> impl Iterator<Item = (usize, &Symbol)> {
    let symbols = cubin.symbols.iter().enumerate();
    symbols.filter(|(_, symbol)| symbol.is_function && symbol.section.is_some() && symbol.offset == 0)
}

fn run(program: &Path, options: &[String], cubin: &Cubin) -> io::Result<Vec<u8>> {
    let folder = files::private_folder()?;
    let file = folder.path().join("code.cubin");
    fs::write(&file, cubin.bytes())?;
    let output = Command::new(program).args(options).arg(file).stdin(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(complaint.lines().last().map_or_else(|| output.status.to_string(), str::to_owned)))
}
