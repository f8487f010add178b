//! The CUDA runtime API, with a file for each family of calls.
//!
//! To add a call, write a function that has its C parameters after the context, and name it in its file's `add_calls`.

mod advice;
mod attributes;
mod copies;
mod device;
mod extra;
mod graphs;
mod kernels;
mod memory;
mod pools;
mod streams;
mod textures;

pub(super) use self::copies::{fill, memcpy_2d};
pub(super) use self::extra::arguments_in_buffer;
use super::table::Table;
use crate::cpu::context::{Answer, Status, require_that};

pub(super) fn add_calls(table: &mut Table) {
    attributes::add_calls(table);
    copies::add_calls(table);
    device::add_calls(table);
    graphs::add_calls(table);
    advice::add_calls(table);
    kernels::add_calls(table);
    memory::add_calls(table);
    pools::add_calls(table);
    streams::add_calls(table);
    textures::add_calls(table);
}

/// Refuses flags that are not among the `known` ones.
fn check_flags(flags: impl Into<u64>, known: impl Into<u64>) -> Answer {
    let unknown = flags.into() & !known.into();
    require_that(unknown == 0, Status::InvalidValue, format_args!("the flags {unknown:#x} are not allowed here"))
}
