//! From the records of one launch back to every instruction that its warps executed.

use rustc_hash::FxHashMap;
use warpline_parser::{Addresses, KernelWriter, Launch, Mask, Run, WARP_SIZE};

use super::doubts::Doubts;
use super::functions::{Linked, Probe, Site};
use super::items::{Item, MAX_ITEMS, Step};
use super::record::Record;
use super::waits::Waits;
use crate::error::{Error, Result};
use crate::recorder::{Caveat, KernelEnd};

pub(super) struct Expander<'a, 'w> {
    writer: &'a mut KernelWriter<'w>,
    launch: &'a Launch,
    kernel: &'a Linked,
    /// Present if the kernel's warps may wait for each other. All steps then pass through it.
    waits: Option<Waits<'a>>,
    /// The threads of each open block that have exited. Closing blocks as they end keeps memory flat.
    exited: FxHashMap<u64, u64>,
    /// Which blocks have ended. A kernel in a graph's loop runs them again, and only the first time is recorded.
    ended: Vec<bool>,
    /// The items of each warp that is between the probes of one site. They are kept by lane, since the lanes may regroup.
    unfinished: FxHashMap<(u64, u32), Unfinished>,
    /// The kernel's doubtful instructions that have not been executed yet, and the caveats of those that have.
    unreached: Doubts,
    caveats: Vec<Caveat>,
    /// Blocks all of whose threads were seen to exit.
    finished_blocks: u64,
    has_records: bool,
    /// Whether a record came from a function or a block that is not the launch's, or from a block that had ended.
    pub(super) has_foreign_records: bool,
}

#[derive(Default)]
struct Unfinished {
    items: [[u64; WARP_SIZE]; MAX_ITEMS],
    waiting: Mask,
}

impl<'a, 'w> Expander<'a, 'w> {
    pub(super) fn new(writer: &'a mut KernelWriter<'w>, launch: &'a Launch, kernel: &'a Linked) -> Self {
        Self {
            writer,
            launch,
            kernel,
            waits: kernel.roles.as_ref().map(|roles| Waits::new(launch, &kernel.code, roles)),
            exited: FxHashMap::default(),
            ended: Vec::new(),
            unfinished: FxHashMap::default(),
            unreached: kernel.doubts.clone(),
            caveats: Vec::new(),
            finished_blocks: 0,
            has_records: false,
            has_foreign_records: false,
        }
    }

    pub(super) fn expand(&mut self, record: Record<'_>) -> Result<()> {
        let Some((Probe { site, item }, first)) = self.locate(record) else {
            self.has_foreign_records = true;
            return Ok(());
        };
        self.has_records = true;
        let (warp, active, mut executing) = ((record.block(), record.warp()), record.active(), record.executing());
        let mut scratch = [0; WARP_SIZE - 1];
        let addresses = record.addresses(&mut scratch);
        if addresses.is_some() == (site.items.is_empty() || executing.is_empty()) || executing.0 & !active.0 != 0 {
            return Err(Error::new(format!("a record of launch {} is damaged", self.launch.id)));
        }
        if site.is_inverted() {
            executing.0 ^= active.0;
        }
        let is_plain = matches!(&site.items[..], [] | [Item::FIRST_ADDRESS]) && self.waits.is_none();
        if let Some(values) = addresses.filter(|_| !is_plain) {
            self.keep(warp, *item, executing, values);
        }
        if item + 1 < site.items.len() {
            return Ok(());
        }

        // The site's guard and its detail say nothing about the instructions after it.
        let together = if executing == active && (is_plain || site.items.is_empty()) { site.length } else { 1 };
        let run = Run { first, length: together, mask: executing };
        self.note_doubts(run);
        if is_plain {
            self.writer.push(warp.0, warp.1, run, addresses.as_slice())?;
        } else {
            let step = self.take_step(warp, site, run, active);
            self.push(warp, step)?;
        }
        if together < site.length {
            let rest = Run { first: first + 1, length: site.length - 1, mask: active };
            self.note_doubts(rest);
            self.push(warp, Step::new(rest, active))?;
        }
        if site.exits {
            self.count_exits(warp.0, if site.length == 1 { executing } else { active })?;
        }
        Ok(())
    }

    /// The record's probe and its instruction's index in the kernel's code, if the record can be this launch's.
    fn locate(&self, record: Record<'_>) -> Option<(&'a Probe, u32)> {
        let is_ours = record.block() < self.launch.grid.volume()
            && self.ended.get(record.block() as usize) != Some(&true)
            && u64::from(record.warp()) < self.launch.warps_per_block();
        self.kernel.probe(record.probe()).filter(|_| is_ours)
    }

    fn keep(&mut self, warp: (u64, u32), item: usize, lanes: Mask, values: Addresses<'_>) {
        let kept = self.unfinished.entry(warp).or_default();
        for (lane, &value) in lanes.lanes().zip(values.decode(lanes, &mut [0; WARP_SIZE])) {
            kept.items[item][lane] = value;
        }
        kept.waiting.0 |= lanes.0;
    }

    /// The step of lanes that have passed all probes of `site`.
    fn take_step(&mut self, warp: (u64, u32), site: &Site, run: Run, active: Mask) -> Step {
        let mut step = Step::new(run, active);
        let Some(kept) = self.unfinished.get_mut(&warp).filter(|_| !run.mask.is_empty() && !site.items.is_empty())
        else {
            return step;
        };
        let rank = self.launch.cluster.map_or(0, |_| self.launch.place_in_cluster(warp.0).1);
        site.items.iter().zip(&kept.items).for_each(|(item, values)| item.apply(values, rank, &mut step));
        kept.waiting.0 &= !run.mask.0;
        if kept.waiting.is_empty() {
            self.unfinished.remove(&warp);
        }
        step
    }

    fn push(&mut self, warp: (u64, u32), step: Step) -> Result<()> {
        match &mut self.waits {
            Some(waits) => waits.push(warp, step, &mut |step| step.write(warp, self.writer)),
            None => step.write(warp, self.writer),
        }
    }

    fn count_exits(&mut self, block: u64, lanes: Mask) -> Result<()> {
        let exited = self.exited.entry(block).or_default();
        *exited += lanes.count() as u64;
        if *exited == self.launch.block.volume() {
            self.exited.remove(&block);
            self.ended.resize(self.ended.len().max(block as usize + 1), false);
            self.ended[block as usize] = true;
            self.finished_blocks += 1;
            self.waits.iter_mut().for_each(|waits| waits.finish_block(block));
            self.writer.finish_block(block)?;
        }
        Ok(())
    }

    /// Takes on the caveats of the instructions in `run`.
    fn note_doubts(&mut self, run: Run) {
        while let Some((&index, _)) =
            self.unreached.range(run.first..run.first + run.length).next().filter(|_| !run.mask.is_empty())
        {
            self.caveats.extend(self.unreached.remove(&index).unwrap_or_default());
        }
    }

    /// How the launch ends, once all records have come. Every thread exits once, which checks that none is missing.
    pub(super) fn finish(mut self) -> KernelEnd {
        if !self.has_records {
            return KernelEnd::Lost("no record came from its probes".to_owned());
        }
        self.caveats.extend(self.waits.and_then(|waits| waits.caveat()));
        let (name, blocks, finished) = (&self.kernel.code.name, self.launch.grid.volume(), self.finished_blocks);
        if finished != blocks {
            let message = format!("{name} may be incomplete: {finished} of its {blocks} blocks were seen to exit");
            self.caveats.push(Caveat::new(Launch::PARTIAL, message));
        }
        if self.has_foreign_records {
            let message = format!("more ran with {name} than its own functions and blocks, and is not in the trace");
            self.caveats.push(Caveat::new("foreign records", message));
        }
        KernelEnd::Whole(self.caveats)
    }
}
