//! The native format, which `docs/wtrace.md` specifies. Each encoder lies beside its decoder.

mod blocks;
mod code;
mod columns;
mod compression;
mod deltas;
mod directory;
mod file;
mod frame;
mod function;
mod index;
mod kernel_writer;
mod operand;
mod operand_encoder;
mod output;
mod path;
mod reader;
mod section;
mod shared_deltas;
mod site;
mod writer;
mod written;

use std::io::Read;
use std::path::Path;

pub use self::kernel_writer::KernelWriter;
pub(crate) use self::reader::Reader;
pub use self::writer::Writer;
pub use self::written::{Bookmark, Written};

/// Whether `path` is a file that is named as a `.wtrace`, or starts as one.
pub(crate) fn is_wtrace(path: &Path) -> bool {
    let has_magic = || {
        let mut start = [0; section::MAGIC.len()];
        std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == section::MAGIC
    };
    path.is_file() && (path.extension().is_some_and(|extension| extension == "wtrace") || has_magic())
}
