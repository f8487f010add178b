//! What the `cli` and `extended` tests share. Each includes it with `#[path = "../support/mod.rs"] mod support;`.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod commands;
pub mod cpu;
pub mod cublas;
pub mod cuda;
pub mod processes;
pub mod replay;
pub mod warps;

use std::path::{Path, PathBuf};

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A path in the folder of real traces and measurements, which only extended tests may read.
pub fn shared(name: &str) -> PathBuf {
    repository().join("../shared").join(name)
}
