//! Cache-conscious wavefront scheduling (Rogers, O'Connor and Aamodt, MICRO 2012).
//!
//! A warp that misses a line which it had itself brought into L1 has lost locality, and its score rises. The scores of
//! all warps must fit under a cutoff. Those that do not fit may issue no loads, which leaves L1 to the others.
//!
//! `cargo run --release --example ccws -- run.wtrace --set sm.mechanism=ccws`

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::process::ExitCode;

use warpline::Mechanism;
use warpline::policy::{
    AccessKind, Candidates, Count, L1Access, LookUp, NextInstruction, Prefetches, SmPolicy, WarpState,
};

/// The score of a warp that has lost nothing.
const BASE_SCORE: u64 = 100;
/// How often the warps are ranked.
const RANKING_CYCLES: u64 = 32;

#[derive(Default)]
struct Warp {
    /// Its lines that L1 has evicted lately.
    victims: VecDeque<u64>,
    /// Its score falls by one in each cycle, and would reach zero in this one.
    score_ends: u64,
}

struct Ccws {
    victim_tags: usize,
    throttle: f64,
    warps: BTreeMap<usize, Warp>,
    /// The warp that brought each line into L1.
    owners: HashMap<u64, usize>,
    /// The warps that may issue no loads, until they are next ranked.
    throttled: Vec<usize>,
    next_ranking: u64,
    instructions: u64,
    victim_hits: u64,
    lost_locality: Count,
}

impl Ccws {
    fn cutoff(&self) -> u64 {
        self.warps.len() as u64 * BASE_SCORE
    }

    /// The warps that do not fit under the cutoff, when the highest scores are stacked first.
    fn rank(&self, cycle: u64) -> Vec<usize> {
        let score = |warp: &Warp| warp.score_ends.saturating_sub(cycle).max(BASE_SCORE);
        let mut scores: Vec<_> = self.warps.iter().map(|(&number, warp)| (Reverse(score(warp)), number)).collect();
        scores.sort_unstable();
        let mut below = 0;
        scores.retain(|&(Reverse(score), _)| {
            below += score;
            below - score >= self.cutoff()
        });
        scores.into_iter().map(|(_, number)| number).collect()
    }
}

impl SmPolicy for Ccws {
    fn warp_started(&mut self, warp: &WarpState<'_>) {
        self.warps.insert(warp.number, Warp::default());
    }

    fn warp_ended(&mut self, warp: &WarpState<'_>) {
        self.warps.remove(&warp.number);
    }

    fn select(&mut self, candidates: &mut Candidates<'_>) {
        if candidates.cycle() >= self.next_ranking {
            self.throttled = self.rank(candidates.cycle());
            self.next_ranking = candidates.cycle() + RANKING_CYCLES;
        }
        if !self.throttled.is_empty() {
            candidates.retain(|warp| warp.next != NextInstruction::Load || !self.throttled.contains(&warp.number));
        }
    }

    fn issued(&mut self, _: &WarpState<'_>) {
        self.instructions += 1;
    }

    fn looked_up(&mut self, access: &L1Access, outcome: LookUp, _: &mut Prefetches) {
        if access.kind != AccessKind::Load || outcome != LookUp::Miss {
            return;
        }
        self.owners.insert(access.line, access.warp);
        let cutoff = self.cutoff() as f64;
        let Some(warp) = self.warps.get_mut(&access.warp) else { return };
        if let Some(position) = warp.victims.iter().position(|&line| line == access.line) {
            warp.victims.remove(position);
            self.victim_hits += 1;
            self.lost_locality.add(1);
            let score = self.victim_hits as f64 / self.instructions as f64 * self.throttle * cutoff;
            warp.score_ends = warp.score_ends.max(access.cycle + score as u64);
        }
    }

    fn evicted(&mut self, line: u64, _: u64) {
        if let Some(warp) = self.owners.remove(&line).and_then(|owner| self.warps.get_mut(&owner)) {
            warp.victims.push_front(line);
            warp.victims.truncate(self.victim_tags);
        }
    }

    fn emptied(&mut self, _: u64) {
        self.owners.clear();
        (self.instructions, self.victim_hits) = (1, 0);
    }
}

/// The mechanism, for `sm.mechanism=ccws`.
pub fn mechanism() -> Mechanism {
    Mechanism::new("ccws")
        .whole("victim_tags", 16, 1..=1024, "How many of its evicted lines each warp remembers.")
        .number("throttle", 8.0, 0.0..=1000.0, "How steeply scores rise with the share of lost locality.")
        .counter("lost_locality", "Misses of lines that the same warp had lately had in L1.")
        .sm(|setup| Ccws {
            victim_tags: setup.whole("ccws.victim_tags") as usize,
            throttle: setup.number("ccws.throttle"),
            warps: BTreeMap::new(),
            owners: HashMap::new(),
            throttled: Vec::new(),
            next_ranking: 0,
            instructions: 1,
            victim_hits: 0,
            lost_locality: setup.counter("ccws.lost_locality"),
        })
}

fn main() -> ExitCode {
    warpline::replay_with([mechanism()])
}
