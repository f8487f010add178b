//! The CPU back end against a real H100, and on the other architectures and CUDA 12.

mod architectures;
mod blackwell;
mod cublas;
mod h100;
