//! The model, tested one fact at a time on kernels that are built in memory.

mod accesses;
mod blackwell;
mod build;
mod caveats;
mod copies;
mod descriptions;
mod events;
mod explanations;
mod hopper;
mod l2;
mod launches;
mod mechanisms;
mod pipes;
mod responses;
mod timing;
mod variants;
mod waits;
