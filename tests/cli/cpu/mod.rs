//! The CPU back end, on programs compiled by CUDA 13.

mod accesses;
mod answers;
mod blackwell;
mod cublas;
mod driver;
mod endings;
mod failures;
mod graphs;
mod hopper;
mod host;
mod host_threads;
mod instructions;
mod programs;
mod ranges;
mod starting;
mod waits;
