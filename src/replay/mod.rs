//! One replay of one trace: the choice of its GPU, the replay itself, and a session in which someone watches it.

pub(crate) mod accel_sim;
mod gpu;
pub(crate) mod gpus;
mod huge_pages;
mod progress;
mod run;
mod sampling;
mod session;
mod what_if;

pub(crate) use gpu::{ChosenGpu, GpuChoice, Recorded};
pub(crate) use run::{Listener, keep_l2_warm, replay};
pub(crate) use sampling::Sample;
pub(crate) use session::{Limits, Session, SessionOptions};
