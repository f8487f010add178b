//! CUDA's C interface. The libraries in [`stand_in`] forward each call to this process, where the [`table`] finds its
//! function. That function has the call's own typed parameters, and acts on the process's context.

mod arguments;
mod connection;
mod cublas;
mod driver;
mod headers;
mod images;
mod message;
mod process;
mod properties;
mod runtime;
pub(super) mod stand_in;
mod table;

pub(super) use process::Api;
