//! The messages of all traced processes, one at a time, in the order in which they arrive.
//!
//! No process is ever served alone, since its kernel may be waiting for one that another process has yet to launch.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use super::message::Message;
use crate::error::{Error, Result};
use crate::server::{Clients, Event, Socket};

/// Far above a chunk of the ring, and above the description of any real function.
const BODY_LIMIT: usize = 1 << 30;

pub(super) struct Inbox<'a> {
    pub(super) clients: Clients<'a>,
    /// The one that was served last is at the back, so that a busy one cannot starve the others.
    connections: Vec<Connection<'a>>,
    /// How many processes have connected.
    processes: u32,
    /// What each is told first. It is false when launches are only listed.
    records_kernels: bool,
    body: Vec<u8>,
}

struct Connection<'a> {
    socket: BufReader<Socket<'a>>,
    process: u32,
}

impl<'a> Inbox<'a> {
    pub(super) fn new(clients: Clients<'a>, records_kernels: bool) -> Self {
        Self { clients, connections: Vec::new(), processes: 0, records_kernels, body: Vec::new() }
    }

    pub(super) fn has_had_processes(&self) -> bool {
        self.processes > 0
    }

    /// Waits for a message, and lets `answer` handle it with the number of its process. Gives false once the capture is
    /// over, and every process has had its [`Message::Gone`].
    pub(super) fn serve_next(&mut self, answer: impl FnOnce(u32, Message<'_>) -> Result<Vec<u64>>) -> Result<bool> {
        let Some(index) = self.wait()? else { return Ok(false) };
        let mut connection = self.connections.remove(index);
        let Ok(kind) = connection.read(&mut self.body) else {
            return answer(connection.process, Message::Gone).map(|_| true);
        };
        let unreadable = || Error::new("the traced process sent a message that cannot be read");
        let message = kind.and_then(|kind| Message::parse(kind, &self.body)).ok_or_else(unreadable)?;
        connection.write(&answer(connection.process, message)?);
        self.connections.push(connection);
        Ok(true)
    }

    /// The position of a connection that can be read.
    fn wait(&mut self) -> Result<Option<usize>> {
        // Polling the socket would not show what has been read ahead.
        if let Some(index) = self.connections.iter().position(|connection| !connection.socket.buffer().is_empty()) {
            return Ok(Some(index));
        }
        loop {
            match self.clients.wait(&self.connections)? {
                Event::Input(index) => return Ok(Some(index)),
                Event::Over => return Ok(self.connections.first().map(|_| 0)),
                Event::Connected(socket) => {
                    let mut connection = Connection { socket: BufReader::new(socket), process: self.processes };
                    connection.write(&[self.records_kernels.into()]);
                    self.connections.push(connection);
                    self.processes += 1;
                }
            }
        }
    }
}

impl Connection<'_> {
    /// Gives the message's kind, unless its length is absurd. It fails once the process has ended, however it did.
    fn read(&mut self, body: &mut Vec<u8>) -> io::Result<Option<u32>> {
        let [mut kind, mut length] = [[0; 4]; 2];
        self.socket.read_exact(&mut kind)?;
        self.socket.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > BODY_LIMIT {
            return Ok(None);
        }
        body.resize(length, 0);
        self.socket.read_exact(body)?;
        Ok(Some(u32::from_le_bytes(kind)))
    }

    fn write(&mut self, numbers: &[u64]) {
        let bytes: Vec<_> = numbers.iter().copied().flat_map(u64::to_le_bytes).collect();
        // If the process has ended, the next read finds out.
        let _ = self.socket.get_mut().write_all(&bytes);
    }
}

impl AsFd for Connection<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.get_ref().as_fd()
    }
}
