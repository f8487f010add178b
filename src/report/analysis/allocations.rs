//! Which allocation an address lay in when a kernel was launched.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};

use serde::Serialize;
use warpline_parser::{Command, Trace};

/// One call of `cudaMalloc` or the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Allocation {
    /// Its place among the run's allocations, counted from 1.
    pub number: u64,
    pub address: u64,
    pub bytes: u64,
}

enum Event {
    Allocate { address: u64, bytes: u64 },
    Free { address: u64 },
    Launch { id: u64 },
}

/// The allocations that were alive at one launch. The model reads ahead of its results, so later events wait here.
pub(crate) struct Allocations {
    events: Receiver<Event>,
    launch: u64,
    count: u64,
    alive: BTreeMap<u64, Allocation>,
}

impl Allocations {
    /// Follows the commands of `trace` as they are read.
    pub(crate) fn of(trace: &mut Trace) -> Self {
        let (sender, events) = mpsc::channel();
        trace.watch(move |command| {
            // Nobody listens once the replay has ended.
            let _ = sender.send(match *command {
                Command::Allocate { address, bytes } | Command::AllocateHost { address, bytes } => {
                    Event::Allocate { address, bytes }
                }
                Command::Free { address } => Event::Free { address },
                Command::Launch(ref kernel) => Event::Launch { id: kernel.launch.id },
                _ => return,
            });
        });
        Self { events, launch: 0, count: 0, alive: BTreeMap::new() }
    }

    /// Moves on to the launch with this id.
    pub(crate) fn advance_to(&mut self, launch: u64) {
        while self.launch < launch
            && let Ok(event) = self.events.try_recv()
        {
            match event {
                Event::Allocate { address, bytes } => {
                    self.count += 1;
                    self.alive.insert(address, Allocation { number: self.count, address, bytes });
                }
                Event::Free { address } => drop(self.alive.remove(&address)),
                Event::Launch { id } => self.launch = id,
            }
        }
    }

    pub(super) fn holding(&self, address: u64) -> Option<Allocation> {
        let (_, &nearest) = self.alive.range(..=address).next_back()?;
        (address - nearest.address < nearest.bytes).then_some(nearest)
    }
}
