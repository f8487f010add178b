//! Why a replay fails.

/// Why a replay failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The trace could not be read.
    #[error(transparent)]
    Trace(#[from] warpline_parser::Error),
    /// A kernel cannot run on this GPU, or its trace contradicts itself.
    #[error("kernel {id} ({name}): {cause}")]
    Kernel {
        /// The launch's number.
        id: u64,
        /// The kernel's name.
        name: String,
        /// What is wrong.
        cause: String,
    },
    /// Warps wait for each other, and nothing else can happen.
    #[error("deadlock at cycle {cycle}:\n  {}", waiting.join("\n  "))]
    Deadlock {
        /// When the last thing happened.
        cycle: u64,
        /// A line for each of the first waiting warps, saying what it waits for.
        waiting: Vec<String>,
    },
    /// A mechanism made an impossible choice, or kept everything from going on.
    #[error("the mechanism `{name}` {cause}")]
    Mechanism {
        /// The name that it was registered under.
        name: String,
        /// What it did.
        cause: String,
    },
    /// The host could not start threads.
    #[error("cannot start threads: {0}; ask for fewer")]
    Threads(String),
}
