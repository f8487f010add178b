//! Our end of the channel to one process. `stand_in/channel.c` is the other: it sends a call, and then reads and
//! writes the process's memory for us until we give the result.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use warpline_parser::sass::Parameter;
use zerocopy::IntoBytes;

use super::message::{Call, FilePart, MESSAGE_BYTES, Message, Request, RequestKind, c_text};
use super::table::{Table, WhileBusy};
use crate::cpu::context::{Answer, Host, HostFunction, Status, require};
use crate::cpu::machine::Pool;
use crate::server::Socket;

/// How long a kernel that waits for the host sleeps between looks.
const NAP: Duration = Duration::from_millis(1);
/// A read of this size is worth taking straight from the process.
const LARGE_READ_BYTES: usize = 64 << 10;
/// Which word of a launch points to its arguments. The function and two `dim3`s come before it.
const ARGUMENTS_WORD: usize = 5;

/// What the process's memory held when a queued call returned, by address.
type Snapshot = FxHashMap<u64, Vec<u8>>;

pub(super) struct Connection<'a> {
    pub(super) socket: Socket<'a>,
    table: Rc<Table>,
    /// Messages that came while a kernel ran. Those whose threads have had the result have a snapshot.
    backlog: VecDeque<(Message, Option<Snapshot>)>,
    /// That of the current message.
    snapshot: Snapshot,
    /// The parameters of each function that has been launched.
    parameters: FxHashMap<u64, Vec<Parameter>>,
    /// Whether the thread of the current message has had the result.
    is_answered: bool,
    /// The thread of the current call.
    thread: u32,
}

impl<'a> Connection<'a> {
    pub(super) fn new(socket: Socket<'a>, table: Rc<Table>) -> Self {
        let (backlog, snapshot, parameters) = Default::default();
        Self { socket, table, backlog, snapshot, parameters, is_answered: false, thread: 0 }
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// The call that a thread is in, if that came while a kernel ran and could not be queued.
    pub(super) fn waiting_call(&self) -> Option<&Call> {
        if let (Message::Call(call, _), None) = self.backlog.back()? { Some(call) } else { None }
    }

    pub(super) fn next_message(&mut self) -> io::Result<Message> {
        let (message, snapshot) = match self.backlog.pop_front() {
            Some(earlier) => earlier,
            None => (self.receive()?, None),
        };
        (self.is_answered, self.snapshot) = (snapshot.is_some(), snapshot.unwrap_or_default());
        if let Message::Call(call, _) = &message {
            self.thread = call.thread;
        }
        Ok(message)
    }

    fn receive(&mut self) -> io::Result<Message> {
        let mut bytes = [0; MESSAGE_BYTES];
        self.socket.read_exact(&mut bytes)?;
        let mut message = Message::parse(&bytes).ok_or(io::ErrorKind::InvalidData)?;
        if let Message::Call(_, ranges) = &mut message {
            self.socket.read_exact(ranges)?;
        }
        Ok(message)
    }

    /// Whether a thread of the process is in a call, and so serves requests.
    fn is_listening(&self) -> bool {
        !self.is_answered || self.backlog.back().is_some_and(|(_, snapshot)| snapshot.is_none())
    }

    /// If the current call has returned already, this waits for the next one to serve the request.
    fn request(&mut self, kind: RequestKind, address: u64, length: u64) -> io::Result<()> {
        if !self.is_listening() {
            let message = self.receive()?;
            self.backlog.push_back((message, None));
        }
        self.socket.write_all(Request { kind, address, length }.as_bytes())
    }

    fn send_status(&mut self, status: u32) -> io::Result<()> {
        self.socket.write_all(Request { kind: RequestKind::Return, address: status.into(), length: 0 }.as_bytes())
    }

    /// Lets the calling thread go on, unless it already has.
    pub(super) fn answer(&mut self, status: u32) -> io::Result<()> {
        if std::mem::replace(&mut self.is_answered, true) { Ok(()) } else { self.send_status(status) }
    }

    /// Deals with a message that comes while a kernel waits for the host.
    fn receive_while_busy(&mut self) -> io::Result<()> {
        let message = self.receive()?;
        let snapshot = match &message {
            Message::Call(call, _) => match self.table.while_busy(call) {
                WhileBusy::Waits => None,
                WhileBusy::IsNotReady => return self.send_status(Status::NotReady as u32),
                WhileBusy::IsQueued => Some(Snapshot::default()),
                WhileBusy::IsQueuedCopy => {
                    call.words[..2].iter().all(|&address| Pool::of(address).is_some()).then(Snapshot::default)
                }
                WhileBusy::IsQueuedLaunch => self.save_arguments(call),
            },
            _ => None,
        };
        if snapshot.is_some() {
            self.send_status(Status::Success as u32)?;
        }
        self.backlog.push_back((message, snapshot));
        Ok(())
    }

    /// Reads the arguments of a launch whose thread is waiting, since that may change them once it has returned.
    fn save_arguments(&mut self, call: &Call) -> Option<Snapshot> {
        let (parameters, mut snapshot) = (self.parameters.get(&call.words[0])?, Snapshot::default());
        let mut save = |address: u64, length: u64| {
            let mut bytes = vec![0; length as usize];
            (address != 0).then_some(())?;
            self.socket.write_all(Request { kind: RequestKind::Read, address, length }.as_bytes()).ok()?;
            self.socket.read_exact(&mut bytes).ok()?;
            snapshot.insert(address, bytes.clone());
            Some(bytes)
        };
        let addresses = save(call.words[ARGUMENTS_WORD], 8 * parameters.len() as u64)?;
        for (address, parameter) in addresses.as_chunks().0.iter().zip(parameters) {
            save(u64::from_le_bytes(*address), parameter.bytes.into())?;
        }
        Some(snapshot)
    }

    /// Reads the process's memory without the socket, in one copy instead of two. Says how many bytes it got, which may
    /// be none: the system can forbid this, and a bad address is for the process itself to report.
    fn read_directly(&self, address: u64, bytes: &mut [u8]) -> usize {
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the call writes only to `bytes`, and the system checks the other process's addresses.
        let count =
            unsafe { libc::process_vm_readv(self.socket.process.as_raw_nonzero().get(), &local, 1, &remote, 1, 0) };
        count.try_into().unwrap_or(0)
    }

    fn has_other_threads(&self) -> bool {
        std::fs::read_dir(format!("/proc/{}/task", self.socket.process)).is_ok_and(|threads| threads.count() > 1)
    }
}

impl Host for Connection<'_> {
    fn read(&mut self, mut address: u64, mut bytes: &mut [u8]) -> Answer {
        require(address != 0, Status::InvalidValue)?;
        if let Some(saved) = self.snapshot.get(&address).and_then(|saved| saved.get(..bytes.len())) {
            bytes.copy_from_slice(saved);
            return Ok(());
        }
        // One call reads 2 GiB at most.
        while bytes.len() >= LARGE_READ_BYTES
            && !self.is_answered
            && let count @ 1.. = self.read_directly(address, bytes)
        {
            (address, bytes) = (address + count as u64, &mut bytes[count..]);
            if bytes.is_empty() {
                return Ok(());
            }
        }
        self.request(RequestKind::Read, address, bytes.len() as u64)?;
        Ok(self.socket.read_exact(bytes)?)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Answer {
        require(address != 0, Status::InvalidValue)?;
        self.request(RequestKind::Write, address, bytes.len() as u64)?;
        Ok(self.socket.write_all(bytes)?)
    }

    fn print(&mut self, text: &[u8]) -> Answer {
        self.request(RequestKind::Print, 0, text.len() as u64)?;
        Ok(self.socket.write_all(text)?)
    }

    fn map(&mut self, addresses: Range<u64>, path: &str, offset: u64) -> Answer {
        self.request(RequestKind::Map, addresses.start, addresses.end - addresses.start)?;
        Ok(self.socket.write_all(FilePart { path: c_text(path), offset }.as_bytes())?)
    }

    fn call(&mut self, function: HostFunction) -> Answer {
        self.request(RequestKind::CallBack, function.address, 0)?;
        self.socket.write_all(function.arguments.as_bytes())?;
        Ok(self.socket.read_exact(&mut [0])?)
    }

    fn thread(&self) -> u32 {
        self.thread
    }

    fn process(&self) -> u32 {
        self.socket.process.as_raw_pid() as u32
    }

    fn resume(&mut self) -> Answer {
        Ok(self.answer(Status::Success as u32)?)
    }

    fn note_parameters(&mut self, function: u64, parameters: &[Parameter]) {
        self.parameters.insert(function, parameters.to_vec());
    }

    fn wait(&mut self) -> bool {
        // The thread that launched the kernel may be the one that it waits for.
        if self.resume().is_err() {
            return false;
        }
        // The kernel has had a look at memory since the last thread blocked, so it has seen all that it ever will.
        if self.is_listening() && !self.has_other_threads() {
            return false;
        }
        !self.socket.has_input(NAP) || self.receive_while_busy().is_ok()
    }

    fn has_gone(&self) -> bool {
        self.socket.is_closed()
    }
}
