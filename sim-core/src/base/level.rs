//! The levels of the memory system.

/// The farthest place that a load had to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Shared memory.
    Shared,
    /// L1.
    L1,
    /// The L2 partition nearest to the SM.
    L2,
    /// The other L2 partition.
    FarL2,
    /// DRAM.
    Dram,
    /// Pinned memory of the host.
    Host,
}

impl Level {
    /// All of them, nearest first.
    pub const ALL: &[Self] = &[Self::Shared, Self::L1, Self::L2, Self::FarL2, Self::Dram, Self::Host];

    /// A name for output fields.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::L1 => "l1",
            Self::L2 => "l2",
            Self::FarL2 => "far_l2",
            Self::Dram => "dram",
            Self::Host => "host",
        }
    }
}
