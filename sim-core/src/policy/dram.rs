//! DRAM schedulers.

use super::{Named, maker};
use crate::base::{KernelSlot, Line, Sectors, Ticks};

/// Chooses the request that a DRAM channel serves next.
pub trait DramPolicy: Send {
    /// Gives a position in `queue`. It is asked only when two or more requests wait.
    fn pick(&mut self, queue: &DramQueue<'_>) -> usize;
}

/// A waiting request, as a scheduler sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DramRequest {
    /// The address of its line.
    pub address: u64,
    /// How many sectors it moves.
    pub sectors: u32,
    /// Its bank.
    pub bank: u32,
    /// Its row.
    pub row: u64,
    /// Whether it writes.
    pub write: bool,
    /// Whether its row is open.
    pub row_hit: bool,
    /// Whether its bank is free to open another row.
    pub bank_idle: bool,
}

/// A waiting request, as the channel keeps it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Queued {
    pub row: u64,
    pub line: Line,
    pub bank: u16,
    pub kernel: KernelSlot,
    pub sectors: Sectors,
    pub write: bool,
    /// Whether a slice waits for the data.
    pub fills: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bank {
    pub open_row: Option<u64>,
    /// When the open row can be read or written.
    pub column_at: Ticks,
    /// When it can be closed.
    pub precharge_at: Ticks,
}

/// The requests that wait for one channel.
#[derive(Clone, Copy, Debug)]
pub struct DramQueue<'a> {
    pub(crate) requests: &'a [Queued],
    pub(crate) banks: &'a [Bank],
    pub(crate) now: Ticks,
    pub(crate) writing: bool,
}

impl DramQueue<'_> {
    /// The requests, oldest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = DramRequest> + '_ {
        self.requests.iter().map(|&Queued { bank, row, write, line, sectors, .. }| {
            let state = &self.banks[usize::from(bank)];
            let (row_hit, bank_idle) = (state.open_row == Some(row), state.precharge_at <= self.now);
            DramRequest {
                address: line.address(),
                sectors: sectors.count(),
                bank: bank.into(),
                row,
                write,
                row_hit,
                bank_idle,
            }
        })
    }

    /// Whether the last request wrote. Turning the bus around costs time.
    #[inline]
    pub fn writing(&self) -> bool {
        self.writing
    }
}

pub(super) fn built_in() -> [Named<dyn DramPolicy>; 2] {
    [
        ("fr-fcfs", maker::<dyn DramPolicy>(|_| Box::new(FirstReady))),
        ("fcfs", maker::<dyn DramPolicy>(|_| Box::new(FirstCome))),
    ]
}

/// The oldest row hit, else the oldest request whose bank is idle. Either way it avoids turning the bus around.
struct FirstReady;

impl DramPolicy for FirstReady {
    fn pick(&mut self, queue: &DramQueue<'_>) -> usize {
        let (mut best, mut least_cost) = (0, u8::MAX);
        for (position, request) in queue.iter().enumerate() {
            let turn = u8::from(request.write != queue.writing());
            let cost = match (request.row_hit, request.bank_idle) {
                (true, _) => 2 * turn,
                (false, true) => 1 + 2 * turn,
                (false, false) => 4 + turn,
            };
            if cost == 0 {
                return position;
            } else if cost < least_cost {
                (best, least_cost) = (position, cost);
            }
        }
        best
    }
}

struct FirstCome;

impl DramPolicy for FirstCome {
    fn pick(&mut self, _: &DramQueue<'_>) -> usize {
        0
    }
}
