//! Why a capture failed.

use std::fmt;

/// The result of a capture, or of a step in one.
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a capture failed and, where that is known, what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl From<warpline_parser::Error> for Error {
    fn from(error: warpline_parser::Error) -> Self {
        Self::new(error)
    }
}

/// Says what was being attempted when an operation failed.
pub(crate) trait Context<T> {
    /// Puts `attempt`, such as "cannot open x", before the cause.
    fn context(self, attempt: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for std::result::Result<T, E> {
    fn context(self, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error(format!("{attempt}: {cause}")))
    }
}
