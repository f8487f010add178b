//! Address maps.

use super::{Named, Setup, maker};
use crate::base::scatter;

/// Says where in L2 and DRAM a line lives. It has no state, since every unit must get the same answer.
pub trait AddressPolicy: Send + Sync {
    /// The location of the line at `address`, which is a multiple of 128. `usual` is where the built-in map puts it.
    fn locate(&self, address: u64, usual: Location, geometry: &Geometry) -> Location;

    /// Whether it always gives `usual`. It is then not asked, which makes a replay faster.
    fn is_usual(&self) -> bool {
        false
    }
}

/// The shape of the memory system. It is divided into *stripes*, each some slices with the DRAM channels behind them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Geometry {
    /// The number of stripes.
    pub stripes: u64,
    /// The number of L2's partitions.
    pub partitions: u64,
    /// The slices that a stripe has in each partition.
    pub slices: u64,
    /// The channels of a stripe.
    pub channels: u64,
    /// The banks of a channel.
    pub banks: u64,
    /// The size of a row.
    pub row_bytes: u64,
}

/// Where a line lives. Each number but the row's is below its count in the [`Geometry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// Its stripe.
    pub stripe: u64,
    /// The partition that is its home. The other may keep a copy.
    pub partition: u64,
    /// Its slice within that stripe and partition.
    pub slice: u64,
    /// Its channel within that stripe.
    pub channel: u64,
    /// Its bank within that channel.
    pub bank: u64,
    /// Its row within that bank.
    pub row: u64,
}

pub(super) fn built_in() -> [Named<dyn AddressPolicy>; 2] {
    [
        ("hashed", maker::<dyn AddressPolicy>(|_| Box::new(Hashed))),
        ("bits", maker::<dyn AddressPolicy>(|setup| Box::new(Bits::new(setup)))),
    ]
}

/// Keeps the model's own map, which is in `memory/address_map.rs`.
struct Hashed;

impl AddressPolicy for Hashed {
    fn locate(&self, _: u64, usual: Location, _: &Geometry) -> Location {
        usual
    }

    fn is_usual(&self) -> bool {
        true
    }
}

/// Takes the channel out of the address, and then bank and row from the bits of what is left.
struct Bits {
    channel_bit: u64,
    bank_bits: Vec<u64>,
    row_bits: Vec<u64>,
    scrambles_channels: bool,
}

impl Bits {
    fn new(setup: &Setup<'_>) -> Self {
        Self {
            channel_bit: setup.whole("address_map.channel_bit"),
            bank_bits: setup.list("address_map.bank_bits"),
            row_bits: setup.list("address_map.row_bits"),
            scrambles_channels: setup.flag("address_map.scrambles_channels"),
        }
    }
}

impl AddressPolicy for Bits {
    fn locate(&self, address: u64, usual: Location, geometry: &Geometry) -> Location {
        let (channels, chunk) = (geometry.stripes * geometry.channels, address >> self.channel_bit);
        let round = chunk / channels;
        let rest = (round << self.channel_bit) | (address % (1 << self.channel_bit));
        let gather = |bits: &[u64]| bits.iter().rev().fold(0, |number, bit| number << 1 | rest >> bit & 1);
        let bank = gather(&self.bank_bits);
        // As in the built-in map, each round starts at a place of its own.
        let first = if self.scrambles_channels { scatter(round, u32::MAX).into() } else { 0 };
        let channel = (chunk % channels + first) % channels;
        Location {
            stripe: channel % geometry.stripes,
            channel: channel / geometry.stripes,
            slice: bank.wrapping_add(first / channels) % geometry.slices,
            bank: bank % geometry.banks,
            row: gather(&self.row_bits),
            ..usual
        }
    }
}
