//! Questions that take more than one replay to answer.

pub(crate) mod calibrate;
pub(crate) mod correlate;
pub(crate) mod diff;
pub(crate) mod suite;
pub(crate) mod sweep;
