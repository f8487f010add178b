//! A stride prefetcher with an entry for each load and warp (as in Lee and others, "Many-Thread Aware Prefetching",
//! MICRO 2010).
//!
//! Once a warp's load has moved by the same distance twice, what it will want some rounds later is fetched.
//!
//! `cargo run --release --example stride -- run.wtrace --set sm.mechanism=stride`

use std::collections::HashMap;
use std::process::ExitCode;

use warpline::Mechanism;
use warpline::policy::{AccessKind, Count, L1Access, LookUp, Prefetches, SmPolicy, WarpState};

#[derive(Default)]
struct Entry {
    address: u64,
    stride: u64,
    is_steady: bool,
}

struct Stride {
    distance: u64,
    into_l1: bool,
    /// By warp and PC.
    table: HashMap<usize, HashMap<u64, Entry>>,
    prefetches: Count,
}

impl SmPolicy for Stride {
    fn warp_ended(&mut self, warp: &WarpState<'_>) {
        self.table.remove(&warp.number);
    }

    fn looked_up(&mut self, access: &L1Access, _: LookUp, prefetches: &mut Prefetches) {
        if access.kind != AccessKind::Load {
            return;
        }
        let entry = self.table.entry(access.warp).or_default().entry(access.pc).or_default();
        // The first line of an instruction trains the entry, and its other lines are taken to move with it.
        if access.position == 0 {
            let stride = access.address.wrapping_sub(entry.address);
            *entry = Entry { address: access.address, stride, is_steady: stride == entry.stride && stride != 0 };
        }
        if entry.is_steady {
            let start = access.address.wrapping_add(entry.stride.wrapping_mul(self.distance));
            let addresses = start..start.saturating_add(access.bytes);
            if self.into_l1 {
                prefetches.to_l1(addresses)
            } else {
                prefetches.to_l2(addresses)
            }
            self.prefetches.add(1);
        }
    }
}

/// The mechanism, for `sm.mechanism=stride`.
pub fn mechanism() -> Mechanism {
    Mechanism::new("stride")
        .whole("distance", 4, 1..=64, "How many strides ahead to fetch.")
        .choice("into", &["l1", "l2"], "The cache to fetch into.")
        .counter("prefetches", "Lines that it asked for.")
        // A guess at the table's look-up. The caches and DRAM count what they do for a prefetch themselves.
        .energy("prefetches", 20.0)
        .sm(|setup| Stride {
            distance: setup.whole("stride.distance"),
            into_l1: setup.text("stride.into") == "l1",
            table: HashMap::new(),
            prefetches: setup.counter("stride.prefetches"),
        })
}

fn main() -> ExitCode {
    warpline::replay_with([mechanism()])
}
