//! What a fix would gain, as `--what-if` has measured it.

use std::io::{self, Write};

use serde::Serialize;

use crate::io::Table;
use crate::io::names::ShortNames;
use crate::io::number::{counted, grouped, percent};
use crate::io::text::printable;

/// The speed-up from which a fix is worth a row in the summary.
const NOTABLE_SPEEDUP: f64 = 1.02;

/// Something that a kernel's author could change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fix {
    NoBankConflicts,
    CoalescedAccesses,
    PerfectCaches,
    MoreOccupancy,
}

impl Fix {
    pub(crate) const ALL: [Self; 4] =
        [Self::NoBankConflicts, Self::CoalescedAccesses, Self::PerfectCaches, Self::MoreOccupancy];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::NoBankConflicts => "no bank conflicts",
            Self::CoalescedAccesses => "coalesced accesses",
            Self::PerfectCaches => "perfect caches",
            Self::MoreOccupancy => "more occupancy",
        }
    }
}

/// One launch, replayed by itself with and without one fix.
#[derive(Serialize)]
pub(crate) struct Gain {
    pub id: u64,
    pub name: String,
    pub fix: Fix,
    pub cycles: u64,
    pub cycles_with_fix: u64,
    pub speedup: f64,
    /// The share of all kernels' cycles that it saves, if the function's other launches gain in proportion.
    pub saved_share: f64,
    /// Those that either replay had.
    pub caveats: Vec<String>,
}

/// Writes `gains`, which are ranked, as a table for the terminal.
pub(super) fn write(gains: &[Gain], names: &ShortNames, out: &mut dyn Write) -> io::Result<()> {
    let notable: Vec<_> = gains.iter().filter(|gain| gain.speedup >= NOTABLE_SPEEDUP).collect();
    let mut table = Table::new(&[">saves", "fix", ">id", "kernel", ">cycles", ">with fix", ">speed-up", ""]);
    for gain in &notable {
        let [cycles, with_fix] = [gain.cycles, gain.cycles_with_fix].map(grouped);
        let (saves, speedup) = (percent(gain.saved_share), format!("{:.2}x", gain.speedup));
        let (id, mark) = (gain.id.to_string(), super::doubt_mark(false, !gain.caveats.is_empty()));
        table.row([&saves, gain.fix.title(), &id, names.get(&gain.name), &cycles, &with_fix, &speedup, mark]);
    }
    if gains.is_empty() {
        return writeln!(out, "\n--what-if has found no whole launch to try a fix on.");
    } else if notable.is_empty() {
        return writeln!(out, "\nNone of the fixes that --what-if tries would make a costly kernel 2% faster.");
    }
    write!(out, "\nWhat a fix would gain, and the share of all kernels' cycles that it saves\n{table}")?;
    if let rest @ 1.. = gains.len() - notable.len() {
        writeln!(out, "{} gained under 2%", counted(rest as u64, "further experiment"))?;
    }
    let mut caveats = super::KernelCaveats::default();
    let is_first = |&(place, gain): &(usize, &&Gain)| notable[..place].iter().all(|other| other.id != gain.id);
    notable.iter().enumerate().filter(is_first).for_each(|(_, gain)| caveats.add(gain.id, &gain.caveats));
    caveats.sentences().try_for_each(|caveat| writeln!(out, "caveat, {}", printable(&caveat)))
}
