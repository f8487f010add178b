//! An address map that deals single lines to the slices, and permutes slices and banks with the higher bits of the
//! address (after Zhang, Zhu and Zhang, "A Permutation-based Page Interleaving Scheme", MICRO 2000).
//!
//! The built-in map keeps 512 bytes together on the H100, so a small table that all SMs use loads only a few slices.
//!
//! `cargo run --release --example interleave -- run.wtrace --set address_map.policy=interleave`

use std::process::ExitCode;

use warpline::Mechanism;
use warpline::policy::{AddressPolicy, Geometry, Location};

const LINE_BYTES: u64 = 128;

struct Interleave {
    lines: u64,
}

/// Takes the lowest digit off `number`, and turns it by the digits above it, so that strides reach every value.
fn take_digit(number: &mut u64, base: u64) -> u64 {
    let digit = *number % base;
    *number /= base;
    (digit + (*number ^ *number >> 5 ^ *number >> 11)) % base
}

impl AddressPolicy for Interleave {
    fn locate(&self, address: u64, usual: Location, geometry: &Geometry) -> Location {
        let mut rest = address / LINE_BYTES / self.lines;
        let stripe = take_digit(&mut rest, geometry.stripes);
        let slice = take_digit(&mut rest, geometry.slices);
        // What a stripe gets next fills a row, before another channel or bank is used.
        rest /= (geometry.row_bytes / LINE_BYTES / self.lines).max(1);
        let channel = take_digit(&mut rest, geometry.channels);
        let bank = take_digit(&mut rest, geometry.banks);
        Location { stripe, slice, channel, bank, row: rest, ..usual }
    }
}

/// The mechanism, for `address_map.policy=interleave`.
pub fn mechanism() -> Mechanism {
    Mechanism::new("interleave")
        .whole("lines", 1, 1..=512, "How many consecutive lines lie in one slice.")
        .address(|setup| Interleave { lines: setup.whole("interleave.lines") })
}

fn main() -> ExitCode {
    warpline::replay_with([mechanism()])
}
