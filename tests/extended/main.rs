//! Tests that read `../shared`, or need more than the CUDA compiler. They fail, and never skip, where that is absent.

mod accuracy;
mod browser;
mod chromium;
mod cpu;
mod gpu_benches;
mod hopper_probes;
mod power;
mod profiles;
mod slurm;
#[path = "../support/mod.rs"]
mod support;
mod trace_limits;
mod traces;
