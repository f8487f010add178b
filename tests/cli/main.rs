//! Tests that run the real executables, and need nothing outside the repository but the CUDA compiler.

mod accel_sim_command_line;
mod accel_sim_memory;
mod accel_sim_setup;
mod calibrate;
mod caveats;
mod compare;
mod convert;
mod correlate;
mod cpu;
mod diff;
mod energy;
mod examples;
mod gpu;
mod layers;
mod limiters;
mod outputs;
mod profile;
mod replay;
mod reports;
mod sampling;
mod selection;
mod slurm;
mod speedups;
mod suite;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod tutorial;
