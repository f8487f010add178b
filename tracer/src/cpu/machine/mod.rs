//! The state that instructions work on: registers, the paths of a warp, and the address spaces.

mod address_space;
mod constants;
mod fault;
mod free_ranges;
mod heap;
mod journal;
mod landing;
mod lanes;
mod mapping;
mod mbarriers;
mod memory;
mod paths;
mod registers;
mod span;
mod step;
mod tensor_map;
mod texture;

pub(super) use address_space::{Access, LOCAL_BASE, SHARED_BASE, STACK_TOP, WINDOW_BYTES, Windows, space_of};
pub(super) use constants::Constants;
pub(super) use fault::Fault;
pub(super) use heap::Heap;
pub(super) use journal::Journal;
pub(super) use landing::{Datum, Landing, LaneData, RecentAllocations};
pub(super) use lanes::{
    Lanes, blend, each, has, join_shuffled, lanes_where, masks_of, part_shuffled, transpose, union,
};
pub(super) use mapping::OutOfMemory;
pub(super) use mbarriers::{Arrival, Mbarrier, Mbarriers};
pub(super) use memory::{Location, Memory, Pool};
pub(super) use paths::{Path, Paths, Wait, WarpSync};
pub(super) use registers::{Origin, PlainSource, PlainSources, Predicate, Registers, Row, Source, WideSource};
pub(super) use span::{Listing, Span};
pub(super) use step::{Activity, BarrierResult, Place, Step};
pub(super) use tensor_map::{TensorElement, TensorMap, swizzled};
pub(super) use texture::{Addressing, Channels, Image, Sampler, Texture, Textures};
