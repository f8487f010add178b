//! The traced process, as its context sees it.

use std::ops::Range;

use warpline_parser::sass::Parameter;

use super::Answer;

/// A function of the process, with its arguments. It ignores those that it does not take.
#[derive(Clone, Copy)]
pub(crate) struct HostFunction {
    pub(crate) address: u64,
    pub(crate) arguments: [u64; 3],
}

impl HostFunction {
    /// A `cudaHostFn_t`, which takes one pointer.
    pub(crate) fn new(address: u64, data: u64) -> Self {
        Self { address, arguments: [data, 0, 0] }
    }
}

pub(crate) trait Host {
    /// Reads the process's memory.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Answer;

    /// Writes the process's memory.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Answer;

    /// Writes to its standard output, after what it has itself printed.
    fn print(&mut self, text: &[u8]) -> Answer;

    /// Has it map the file at `path`, from `offset` on, to `addresses`.
    fn map(&mut self, addresses: Range<u64>, path: &str, offset: u64) -> Answer;

    /// Has it run a function to its end. CUDA's calls are refused meanwhile.
    fn call(&mut self, function: HostFunction) -> Answer;

    /// A number for the thread that makes the current call.
    fn thread(&self) -> u32;

    /// Its process ID.
    fn process(&self) -> u32;

    /// Lets the current call return with success. The methods above then wait for the next call.
    fn resume(&mut self) -> Answer;

    /// Tells it a kernel's parameters, so that it can queue later launches while another kernel runs.
    fn note_parameters(&mut self, function: u64, parameters: &[Parameter]);

    /// Gives its threads time to change mapped memory. Returns false if none of them can.
    fn wait(&mut self) -> bool;

    /// Whether the process has ended, or the capture has been told to stop.
    fn has_gone(&self) -> bool;
}
