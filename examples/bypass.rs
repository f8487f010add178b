//! Bypassing L1 by PC (after Tian and others, "Adaptive GPU Cache Bypassing", GPGPU 2015).
//!
//! A load whose lines keep leaving L1 unused stops putting them there. Now and then it still does, so that it notices
//! if that changes.
//!
//! `cargo run --release --example bypass -- run.wtrace --set sm.mechanism=bypass`

use std::collections::HashMap;
use std::process::ExitCode;

use warpline::Mechanism;
use warpline::policy::{AccessKind, Count, L1Access, LookUp, Prefetches, Route, SmPolicy};

struct Bypass {
    threshold: u64,
    sample_interval: u64,
    /// For each load, its lines that were evicted unused less those that were used, from 0 to twice the threshold.
    waste: HashMap<u64, u64>,
    /// The lines in L1 that have not been used since they came, each with the load that brought it.
    unused: HashMap<u64, u64>,
    /// Counts the lines that were predicted to be wasted.
    predictions: u64,
    is_bypassing: bool,
    bypassed: Count,
}

impl SmPolicy for Bypass {
    fn route(&mut self, access: &L1Access) -> Route {
        let is_wasteful = self.waste.get(&access.pc).is_some_and(|&waste| waste >= self.threshold);
        self.predictions += u64::from(is_wasteful);
        self.is_bypassing = is_wasteful && !self.predictions.is_multiple_of(self.sample_interval);
        if self.is_bypassing { Route::NoAllocate } else { Route::Usual }
    }

    fn looked_up(&mut self, access: &L1Access, outcome: LookUp, _: &mut Prefetches) {
        match (access.kind, outcome) {
            (AccessKind::Load, LookUp::Miss) if self.is_bypassing => self.bypassed.add(1),
            (AccessKind::Load, LookUp::Miss) => _ = self.unused.insert(access.line, access.pc),
            (AccessKind::Load, LookUp::Hit | LookUp::Pending) => {
                if let Some(pc) = self.unused.remove(&access.line) {
                    self.waste.entry(pc).and_modify(|waste| *waste = waste.saturating_sub(1));
                }
            }
            _ => {}
        }
    }

    fn evicted(&mut self, line: u64, _: u64) {
        if let Some(pc) = self.unused.remove(&line) {
            let waste = self.waste.entry(pc).or_default();
            *waste = (*waste + 1).min(2 * self.threshold);
        }
    }

    fn emptied(&mut self, _: u64) {
        self.unused.clear();
    }
}

/// The mechanism, for `sm.mechanism=bypass`.
pub fn mechanism() -> Mechanism {
    Mechanism::new("bypass")
        .whole("threshold", 8, 1..=1024, "How many wasted lines make a load bypass L1.")
        .whole("sample_interval", 32, 1..=65536, "One in this many lines that would bypass L1 is kept after all.")
        .counter("lines", "Lines that missed and were not put into L1.")
        .sm(|setup| Bypass {
            threshold: setup.whole("bypass.threshold"),
            sample_interval: setup.whole("bypass.sample_interval"),
            waste: HashMap::new(),
            unused: HashMap::new(),
            predictions: 0,
            is_bypassing: false,
            bypassed: setup.counter("bypass.lines"),
        })
}

fn main() -> ExitCode {
    warpline::replay_with([mechanism()])
}
