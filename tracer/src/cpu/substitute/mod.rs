//! The kernels that stand in for cuBLAS's. This turns a matrix product into launches; the context runs them.
//!
//! A [`Product`] says what to compute. [`tiling`] chooses a family of kernels and a tile for it, [`plan`] lists the
//! launches, and each names a [`Variant`] of a source file in `kernels/`, which [`Nvrtc`] compiles.

mod nvrtc;
mod parameters;
mod plan;
mod product;
mod tiling;
mod variant;

pub(super) use nvrtc::Nvrtc;
pub(super) use plan::Plan;
pub(super) use product::{Activation, Element, Epilogue, Matrix, Product, Scalar, Scales};
pub(super) use variant::Variant;
