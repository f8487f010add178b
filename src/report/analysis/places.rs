//! The source line to which an instruction's cost is charged: the user's own, even if the code came from a header.

use std::fmt;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Serialize;
use warpline_parser::{Instruction, SourceLine};

use super::Analysis;

/// A source line as the trace names it.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Place<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<&'a str>,
    pub line: u32,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file.and_then(|path| path.rsplit(['/', '\\']).next()) {
            Some(name) => write!(f, "{name}:{}", self.line),
            None => write!(f, "line {}", self.line),
        }
    }
}

/// Who wrote a source file, from the nearest to the user to the farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Author {
    User,
    /// A library of templates, whose kernels have no line of the user's at all.
    Library,
    /// The toolkit or the host's compiler.
    Toolkit,
}

impl Author {
    fn of(path: &str) -> Self {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let library = r"/(include|cccl)/+(cub|thrust|cutlass|cute|alpaka|ATen|c10)/|/(site|dist)-packages/";
            let toolkit = concat!(
                r"/bin/\.\./|/targets/[^/]+/include/|^/usr/(include|lib)/|/nvidia/[^/]+/include/",
                r"|/(include|cccl)/+(crt|cuda|cooperative_groups|c\+\+)/",
                r"|/include/+(sm_\d+_\w+|device_\w*functions|cuda_(fp\d+|bf16|pipeline\w*)|cooperative_groups)\.h"
            );
            [library, toolkit].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
        });
        let ([library, toolkit], path) = (&*PATTERNS, path.replace('\\', "/"));
        // The toolkit has libraries in it, and a Python package may hold the toolkit.
        match (library.find_iter(&path).last(), toolkit.find_iter(&path).last()) {
            (Some(library), Some(toolkit)) if toolkit.end() > library.end() => Self::Toolkit,
            (Some(_), _) => Self::Library,
            (None, Some(_)) => Self::Toolkit,
            (None, None) => Self::User,
        }
    }
}

impl<'a> Analysis<'a> {
    pub(crate) fn place(&self, line: SourceLine) -> Place<'a> {
        let file = line.file.and_then(|file| self.result.code.files.get(file as usize));
        Place { file: file.map(String::as_str), line: line.line }
    }

    /// Of an instruction's line and the inlined calls around it, the innermost of those that are nearest to the user.
    pub(crate) fn own_line(&self, instruction: &Instruction) -> Option<SourceLine> {
        if instruction.inlined_at.is_empty() {
            return instruction.line;
        }
        let authors = self.authors.get_or_init(|| self.result.code.files.iter().map(|path| Author::of(path)).collect());
        let lines = instruction.line.iter().chain(&*instruction.inlined_at);
        lines.copied().min_by_key(|line| line.file.and_then(|file| authors.get(file as usize)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_told_from_the_users_files_wherever_they_are_installed() {
        for (path, author) in [
            ("/home/a/solver/include/solver/cuda_kernels.cuh", Author::User),
            ("/home/a/cuda/reduce.cu", Author::User),
            ("/usr/local/cuda/bin/../targets/x86_64-linux/include/cccl/cub/agent/agent_scan.cuh", Author::Library),
            ("/home/a/cutlass/include/cute/arch/mma_sm80.hpp", Author::Library),
            ("/opt/cuda/bin/..//include/device_atomic_functions.hpp", Author::Toolkit),
            ("/opt/cuda/include/sm_30_intrinsics.hpp", Author::Toolkit),
            ("/opt/cuda/include/cccl/cuda/std/atomic", Author::Toolkit),
            ("/venv/lib/site-packages/nvidia/cu13/include/cuda_fp16.hpp", Author::Toolkit),
            ("/usr/include/c++/12/cmath", Author::Toolkit),
        ] {
            assert_eq!(Author::of(path), author, "{path}");
        }
    }
}
