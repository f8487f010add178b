//! The ways in which a call can end.

use std::fmt::Display;
use std::io;

use super::Context;
use crate::error::Error;

/// A `cudaError_t`. The driver's `CUresult` for the same error has the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Success = 0,
    InvalidValue = 1,
    MemoryAllocation = 2,
    InitializationError = 3,
    InvalidConfiguration = 9,
    InvalidPitchValue = 12,
    InvalidSymbol = 13,
    InvalidChannelDescriptor = 20,
    InvalidMemcpyDirection = 21,
    InvalidDeviceFunction = 98,
    InvalidDevice = 101,
    InvalidKernelImage = 200,
    DeviceUninitialized = 201,
    NoKernelImageForDevice = 209,
    UnsupportedLimit = 215,
    InvalidPtx = 218,
    FileNotFound = 301,
    InvalidResourceHandle = 400,
    IllegalState = 401,
    LossyQuery = 402,
    SymbolNotFound = 500,
    NotReady = 600,
    LaunchOutOfResources = 701,
    ContextIsDestroyed = 709,
    Assert = 710,
    HostMemoryAlreadyRegistered = 712,
    HostMemoryNotRegistered = 713,
    CooperativeLaunchTooLarge = 720,
    NotPermitted = 800,
    NotSupported = 801,
    StreamCaptureUnsupported = 900,
    StreamCaptureInvalidated = 901,
    StreamCaptureMerge = 902,
    StreamCaptureUnmatched = 903,
    StreamCaptureUnjoined = 904,
    StreamCaptureIsolation = 905,
    StreamCaptureImplicit = 906,
    CapturedEvent = 907,
    StreamCaptureWrongThread = 908,
    GraphExecUpdateFailure = 910,
    InvalidClusterSize = 912,
}

impl Status {
    /// A refusal whose warning says why, in a clause such as "the stream is being captured".
    pub(crate) fn because(self, reason: impl Display) -> Failure {
        Failure::Refused(self, Some(reason.to_string()))
    }
}

/// Why a call did not succeed.
pub(crate) enum Failure {
    /// CUDA would refuse it too, so the program gets the status and goes on. The user also gets the reason.
    Refused(Status, Option<String>),
    /// The program gets the status, and is known to do just as well without the call. So the user is not told.
    Declined(Status),
    /// The capture cannot go on.
    Fatal(Error),
    /// The program has gone.
    Disconnected,
}

pub(crate) type Answer<T = ()> = Result<T, Failure>;

impl Failure {
    /// The program needs something that only a real GPU has.
    pub(crate) fn unsupported(what: impl Display) -> Self {
        let remedy = "Trace it on a GPU, with --device gpu";
        Self::Fatal(Error::new(format!("the program {what}, which the CPU back end does not support. {remedy}")))
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Refused(status, None)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::Disconnected
    }
}

impl Context {
    /// Fails if a kernel has failed, which only a reset of the device mends.
    pub(crate) fn check_sticky_error(&self) -> Answer {
        self.sticky_error.map_or(Ok(()), |status| Err(status.because("an earlier kernel has failed")))
    }
}

/// Refuses a call unless `condition` holds.
pub(crate) fn require(condition: bool, status: Status) -> Answer {
    if condition { Ok(()) } else { Err(status.into()) }
}

/// Like [`require`], with the reason that the warning gives if `condition` does not hold.
pub(crate) fn require_that(condition: bool, status: Status, reason: impl Display) -> Answer {
    if condition { Ok(()) } else { Err(status.because(reason)) }
}
