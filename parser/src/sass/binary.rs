//! The kernels of a program, a library, a fat binary or a cubin on disk.

use std::io::Read;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};

use super::{Cubin, Listings, damaged, images};
use crate::common::input::Input;
use crate::{Code, Error, Result};

/// The device code in a file. A kernel is disassembled when it is asked for.
#[derive(Debug)]
pub struct Binary {
    path: PathBuf,
    cubins: Vec<(Cubin, Listings)>,
}

impl Binary {
    /// Reads an executable, a shared library, an object file, a fat binary or a cubin.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        let read = Input::open(path)?.read_to_end(&mut bytes);
        read.map_err(|error| error.downcast().unwrap_or_else(|error| Error::new(path, error)))?;
        let cubins = cubins(bytes).map_err(|error| Error::new(path, error))?;
        if cubins.is_empty() {
            let remedy = "compile it with `-gencode arch=compute_XX,code=sm_XX`";
            return Err(Error::new(path, format_args!("it holds no machine code for a GPU; {remedy}")));
        }
        Ok(Self {
            path: path.to_owned(),
            cubins: cubins.into_iter().map(|cubin| (cubin, Listings::default())).collect(),
        })
    }

    /// The file that it was read from.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The code of the kernel with this mangled name, unless the file lacks it. Of several builds it takes the one for
    /// `architecture` (90 for sm_90), or else the newest older one, or else the oldest.
    pub fn code(&mut self, kernel: &str, architecture: u32) -> Result<Option<Code>> {
        let builds =
            self.cubins.iter_mut().filter_map(|(cubin, listings)| Some((cubin.kernel(kernel)?, &*cubin, listings)));
        let distance = |built: u32| (built > architecture, built.abs_diff(architecture));
        let Some((symbol, cubin, listings)) = builds.min_by_key(|(_, cubin, _)| distance(cubin.architecture)) else {
            return Ok(None);
        };
        let listing = listings.of_kernel(cubin, symbol).map_err(|error| Error::new(&self.path, error))?;
        Ok(listing.code(cubin, kernel))
    }
}

fn cubins(bytes: Vec<u8>) -> std::result::Result<Vec<Cubin>, super::Error> {
    let fat_binaries = if bytes.starts_with(&object::elf::ELFMAG) {
        let file = object::File::parse(&*bytes).map_err(damaged)?;
        match file.section_by_name(".nv_fatbin") {
            Some(section) => section.data().map_err(damaged)?,
            None if file.section_by_name(".nv.info").is_some() => return Ok(vec![Cubin::parse(bytes)?]),
            None => &[],
        }
    } else {
        &bytes
    };
    images(fat_binaries)?.iter().filter(|image| image.is_cubin()).map(|image| image.cubin()).collect()
}
