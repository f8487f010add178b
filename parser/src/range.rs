//! NVTX ranges, by which a program names its parts, such as the layers of a model.

/// A range that was open when a kernel was launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NvtxRange {
    /// What the program called it.
    pub name: String,
    /// Tells it from the other ranges of its [`crate::Launch::context`], even those of the same name.
    pub instance: u64,
}

impl NvtxRange {
    /// A trace holds at most this many ranges for a launch.
    pub const MAX_DEPTH: usize = 64;
    /// A trace holds no longer name.
    pub const MAX_NAME_BYTES: usize = 1024;
    /// What stands between the names in a path.
    pub const SEPARATOR: &str = "/";

    /// The names of `ranges`, in their order.
    pub fn names(ranges: &[Self]) -> Vec<&str> {
        ranges.iter().map(|range| range.name.as_str()).collect()
    }

    /// The names of `ranges` as one text, such as `forward/block 2/attention`.
    pub fn path(ranges: &[Self]) -> String {
        Self::names(ranges).join(Self::SEPARATOR)
    }
}
