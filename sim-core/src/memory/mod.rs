//! L2, DRAM and the host link, and the messages with which SMs reach them.
//!
//! The memory system is divided into *stripes*. A stripe is a slice in each L2 partition, their share of the link
//! between the partitions, and the DRAM channels behind them. (Where slices have to share channels, a stripe has several
//! such columns.) Every address belongs to one stripe and stripes never talk to each other, so each can run on any
//! host thread.

mod address_map;
mod dram;
mod host_link;
mod hot_lines;
mod messages;
mod regions;
mod request_coalescer;
mod slice;
mod stripe;

pub(crate) use self::address_map::{AddressMap, BankMarks, Spot};
pub(crate) use self::host_link::{Direction, HostLink};
pub(crate) use self::messages::{Purpose, Request, Response, Ticket};
pub(crate) use self::regions::Regions;
pub(crate) use self::stripe::{Output, Readers, Side, Stripe, Touch, response_cycles};
pub(crate) use crate::cache::{Eviction, Requester};
