//! How a call of the driver has the runtime's function do its work.

use std::ops::Range;
use std::rc::Rc;

use warpline_parser::sass::Parameter;
use zerocopy::{FromBytes, IntoBytes};

use crate::cpu::api::arguments::{Argument, Arguments};
use crate::cpu::api::message::Call;
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Host, HostFunction, Status};

/// Our own values seem to be at addresses from here on, which no process can have.
const OVERLAY_BASE: u64 = 0x7000 << 48;
const OVERLAY_BYTES: u64 = 1 << 32;

/// The runtime, as the thread of the current call sees it. This parameter is not CUDA's, and takes no word.
pub(super) struct Runtime {
    table: Rc<Table>,
    call: Call,
    is_async: bool,
}

/// An argument for the runtime.
pub(super) enum Word<'a> {
    Value(u64),
    /// A pointer to bytes of ours, which the function reads and writes as if they were the process's.
    Pointer(&'a mut [u8]),
}

pub(super) fn pointer_to<T: FromBytes + IntoBytes + ?Sized>(value: &mut T) -> Word<'_> {
    Word::Pointer(value.as_mut_bytes())
}

impl From<u64> for Word<'_> {
    fn from(value: u64) -> Self {
        Self::Value(value)
    }
}

impl From<u32> for Word<'_> {
    fn from(value: u32) -> Self {
        Self::Value(value.into())
    }
}

/// The arguments for [`Runtime::call`], from integers and from what [`pointer_to`] gives.
macro_rules! words {
    ($($word:expr),*) => { &mut [$(super::runtime::Word::from($word)),*] };
}
pub(super) use words;

impl Argument for Runtime {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        Self { table: Rc::clone(arguments.table), call: arguments.call.clone(), is_async: arguments.is_async }
    }
}

impl Runtime {
    /// Calls the function `name` or, if the current call is an `Async` twin, the twin of `name`.
    pub(super) fn call(&self, cuda: &mut Current, name: &str, words: &mut [Word<'_>]) -> Answer {
        let mut call = self.call.clone();
        call.words.fill(0);
        for ((place, word), number) in call.words.iter_mut().zip(&*words).zip(0..) {
            *place = if let Word::Value(value) = word { *value } else { OVERLAY_BASE + number * OVERLAY_BYTES };
        }
        let Current { context, registry, host, recorder } = cuda;
        let mut cuda = Current { context, registry, host: &mut Overlay { host: *host, words }, recorder };
        let suffix = if self.is_async { "Async" } else { "" };
        self.table.answer_as(&mut cuda, &format!("{name}{suffix}"), &call)
    }
}

/// The process, with our values for one call added to its memory.
struct Overlay<'a, 'w> {
    host: &'a mut dyn Host,
    words: &'a mut [Word<'w>],
}

impl Overlay<'_, '_> {
    /// Our bytes at `address`, if it is not the process's.
    fn ours(&mut self, address: u64, length: usize) -> Option<Answer<&mut [u8]>> {
        let offset = address.checked_sub(OVERLAY_BASE)?;
        let Word::Pointer(bytes) = self.words.get_mut((offset / OVERLAY_BYTES) as usize)? else { return None };
        let start = (offset % OVERLAY_BYTES) as usize;
        Some(bytes.get_mut(start..start + length).ok_or(Status::InvalidValue.into()))
    }
}

impl Host for Overlay<'_, '_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Answer {
        match self.ours(address, bytes.len()) {
            Some(ours) => ours.map(|ours| bytes.copy_from_slice(ours)),
            None => self.host.read(address, bytes),
        }
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Answer {
        match self.ours(address, bytes.len()) {
            Some(ours) => ours.map(|ours| ours.copy_from_slice(bytes)),
            None => self.host.write(address, bytes),
        }
    }

    fn print(&mut self, text: &[u8]) -> Answer {
        self.host.print(text)
    }

    fn map(&mut self, addresses: Range<u64>, path: &str, offset: u64) -> Answer {
        self.host.map(addresses, path, offset)
    }

    fn call(&mut self, function: HostFunction) -> Answer {
        self.host.call(function)
    }

    fn thread(&self) -> u32 {
        self.host.thread()
    }

    fn process(&self) -> u32 {
        self.host.process()
    }

    fn resume(&mut self) -> Answer {
        self.host.resume()
    }

    fn note_parameters(&mut self, function: u64, parameters: &[Parameter]) {
        self.host.note_parameters(function, parameters);
    }

    fn wait(&mut self) -> bool {
        self.host.wait()
    }

    fn has_gone(&self) -> bool {
        self.host.has_gone()
    }
}
