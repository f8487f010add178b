//! Small numbers for the driver's handles, in order of first use over all processes.

use rustc_hash::FxHashMap;
use warpline_parser::{Command, EventId, StreamId};

#[derive(Default)]
pub(super) struct Numbering {
    contexts: FxHashMap<Key, u64>,
    streams: FxHashMap<Key, u64>,
    events: FxHashMap<Key, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// A process and its handle.
    Handle(u32, u64),
    /// A stream or an event that only the trace has: that of a branch or a step of the graphs in this stream.
    OfGraphs(StreamId, usize),
}

fn number(numbers: &mut FxHashMap<Key, u64>, key: Key) -> u64 {
    let next = numbers.len() as u64;
    *numbers.entry(key).or_insert(next)
}

impl Numbering {
    pub(super) fn context(&mut self, process: u32, handle: u64) -> u32 {
        number(&mut self.contexts, Key::Handle(process, handle)) as u32
    }

    pub(super) fn stream(&mut self, process: u32, handle: StreamId) -> StreamId {
        if handle.0 == 0 { handle } else { StreamId(1 + number(&mut self.streams, Key::Handle(process, handle.0))) }
    }

    pub(super) fn event(&mut self, process: u32, handle: u64) -> EventId {
        EventId(1 + number(&mut self.events, Key::Handle(process, handle)))
    }

    /// The stream for a branch of the graphs in `stream`, and whether this is its first use.
    pub(super) fn branch(&mut self, stream: StreamId, branch: usize) -> (StreamId, bool) {
        let known = self.streams.len() as u64;
        let number = number(&mut self.streams, Key::OfGraphs(stream, branch));
        (StreamId(1 + number), number == known)
    }

    /// The event for the end of a step of the graphs in `stream`.
    pub(super) fn step(&mut self, stream: StreamId, step: usize) -> EventId {
        EventId(1 + number(&mut self.events, Key::OfGraphs(stream, step)))
    }

    /// Replaces the handles in a command. That of a graph's node gets the stream of its `branch`.
    pub(super) fn command(&mut self, process: u32, mut command: Command, branch: Option<StreamId>) -> Command {
        if let Command::RecordEvent { event, .. }
        | Command::WaitEvent { event, .. }
        | Command::SynchronizeEvent(event) = &mut command
        {
            *event = self.event(process, event.0);
        }
        if let Command::Copy { stream, .. }
        | Command::Memset { stream, .. }
        | Command::CreateStream { stream, .. }
        | Command::RecordEvent { stream, .. }
        | Command::WaitEvent { stream, .. }
        | Command::SynchronizeStream(stream) = &mut command
        {
            *stream = branch.unwrap_or_else(|| self.stream(process, *stream));
        }
        command
    }
}
