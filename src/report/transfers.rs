//! The sums of a run's copies and memsets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warpline_sim_core::{TransferKind, TransferResult};

use super::analysis::{Machine, SECTOR_BYTES};
use crate::io::number::{bytes, counted, scaled};

/// By [`TransferKind::name`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Transfers(BTreeMap<String, Sums>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Sums {
    count: u64,
    bytes: u64,
    /// The time that copy engines worked on them.
    cycles: u64,
}

impl Transfers {
    pub(super) fn add(&mut self, transfer: &TransferResult) {
        let sums = self.0.entry(transfer.kind.name().to_owned()).or_default();
        sums.count += 1;
        sums.bytes = sums.bytes.saturating_add(transfer.bytes);
        sums.cycles = sums.cycles.saturating_add(transfer.cycles);
    }

    /// The sectors that memsets and copies within the device read and write.
    pub(super) fn sectors_within_the_device(&self) -> u64 {
        let sectors = |kind: TransferKind| self.0.get(kind.name()).map_or(0, |sums| sums.bytes / SECTOR_BYTES);
        sectors(TransferKind::Memset) + 2 * sectors(TransferKind::DeviceToDevice)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A phrase for each kind that occurred.
    pub(super) fn phrases(&self, machine: &Machine) -> Vec<String> {
        let phrase = |kind: TransferKind| {
            let sums = self.0.get(kind.name())?;
            let time = scaled(machine.seconds(sums.cycles), "s");
            let (noun, place) = match kind {
                TransferKind::HostToDevice => ("transfer", " to the device"),
                TransferKind::DeviceToHost => ("transfer", " to the host"),
                TransferKind::DeviceToDevice => ("transfer", " within the device"),
                TransferKind::Memset => ("memset", ""),
            };
            Some(format!("{}{place} ({}, {time})", counted(sums.count, noun), bytes(sums.bytes)))
        };
        TransferKind::ALL.into_iter().filter_map(phrase).collect()
    }
}
