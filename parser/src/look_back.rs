//! Puts a [`Command::Skipped`] in place of the launches that are not read, or that the trace lacks.
//!
//! What they touched is found only when a wanted launch follows, by walking backwards from it until L2 would be full.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use crate::common::format_reader::{FormatReader, Item, Unread};
use crate::{Command, Footprint, Kernel, Result};

/// The walk gives up when its work, in instructions and lines, exceeds the sum of these three: a fixed allowance, one
/// for each line that it has found, and one for each instruction of the wanted launch, whose replay costs far more.
const FIXED_WORK: u64 = 1 << 22;
const WORK_PER_LINE: u64 = 128;
const WORK_PER_INSTRUCTION: u64 = 8;
/// What it counts to open a launch or to look at a command.
const WORK_PER_STEP: u64 = 512;
/// The most steps that are remembered.
const MOST_STEPS: usize = 1 << 16;

/// How many blocks of a launch the GPU holds at once.
pub type ResidentBlocks = dyn Fn(&Kernel) -> u64 + Send;

/// Something that changed L2.
enum Step {
    Launch(Unread),
    /// A copy or the like. It is replayed too, but before the launches that it follows are made up for.
    Command(Box<Command>),
    /// Launches that the trace does not hold.
    Missing,
}

/// Why a walk ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// Nothing older matters.
    Complete,
    GaveUp,
    Missing,
}

pub struct LookBack {
    l2_bytes: u64,
    resident_blocks: Box<ResidentBlocks>,
    /// From the first launch that was left out since the last one that was not.
    steps: VecDeque<Step>,
    has_forgotten_steps: bool,
    /// The id that the next launch has if the trace lacks none; `None` if the trace has made up for those it lacks.
    next_id: Option<u64>,
    /// The last wanted launch from the host, and its wanted descendants.
    family: FxHashSet<u64>,
    /// What a walk had found when it gave up. Older launches matter only to one that reads something else.
    partial: Option<Footprint>,
    ready: VecDeque<Command>,
}

impl LookBack {
    pub fn new(l2_bytes: u64, resident_blocks: Box<ResidentBlocks>) -> Self {
        let (steps, family, ready) = Default::default();
        let (has_forgotten_steps, next_id, partial) = (false, Some(1), None);
        Self { l2_bytes, resident_blocks, steps, has_forgotten_steps, next_id, family, partial, ready }
    }

    /// The next command that has come of the items so far.
    pub fn pop(&mut self) -> Option<Command> {
        self.ready.pop_front()
    }

    /// Takes the next item that `reader` has given.
    pub fn push(&mut self, item: Item, reader: &mut dyn FormatReader) -> Result<()> {
        match item {
            Item::Unread(launch) => {
                self.count(launch.id);
                self.remember(Step::Launch(launch));
            }
            Item::Command(Command::Launch(kernel)) => {
                self.count(kernel.launch.id);
                // Nothing may come between a parent and its children.
                if !kernel.launch.parent.is_some_and(|parent| self.family.contains(&parent.launch)) {
                    self.family.clear();
                    self.make_up_for_steps(&kernel, reader)?;
                }
                self.family.insert(kernel.launch.id);
                self.ready.push_back(Command::Launch(kernel));
            }
            Item::Command(Command::Skipped { touched: None, .. }) => self.remember(Step::Missing),
            Item::Command(command) => {
                let is_skip = matches!(command, Command::Skipped { .. });
                self.next_id = self.next_id.filter(|_| !is_skip);
                if !self.steps.is_empty()
                    && (is_skip || matches!(command, Command::Copy { .. } | Command::Memset { .. }))
                {
                    self.remember(Step::Command(Box::new(command.clone())));
                }
                self.partial.iter_mut().for_each(|partial| partial.add_command(&command));
                self.ready.push_back(command);
            }
        }
        Ok(())
    }

    /// Notices a gap in the numbers of the launches.
    fn count(&mut self, id: u64) {
        if self.next_id.is_some_and(|expected| id > expected) {
            self.remember(Step::Missing);
        }
        self.next_id = self.next_id.max(Some(id.saturating_add(1)));
    }

    fn remember(&mut self, step: Step) {
        if self.steps.len() == MOST_STEPS {
            self.has_forgotten_steps = self.steps.pop_front().is_some();
        }
        self.steps.push_back(step);
    }

    fn make_up_for_steps(&mut self, wanted: &Kernel, reader: &mut dyn FormatReader) -> Result<()> {
        let (stream, mut is_unknown) = (wanted.launch.stream, false);
        if !self.steps.is_empty() {
            let mut footprint = Footprint::new(self.l2_bytes);
            let end = self.walk(&mut footprint, wanted, reader);
            // Lines persist however much has come since, so the walk may not have reached such a launch.
            footprint.has_persisting =
                self.steps.drain(..).any(|step| matches!(step, Step::Launch(launch) if launch.makes_lines_persist));
            self.ready.extend(footprint.commands(stream));
            (is_unknown, self.has_forgotten_steps) = (end == End::Missing, false);
            if end == End::GaveUp || footprint.is_full() {
                footprint.step = u32::MAX;
                self.partial = (end == End::GaveUp).then_some(footprint);
            }
        }
        self.partial.take_if(|partial| partial.is_full());
        if let Some(partial) = &mut self.partial {
            partial.has_read_new_line = false;
            let mut scan = partial.add_launch(&wanted.launch, &wanted.code, 1);
            scan.push_backwards(&*wanted.blocks, 0..wanted.blocks.count(), |footprint, _| footprint.has_read_new_line)?;
            is_unknown |= partial.has_read_new_line;
        }
        if is_unknown {
            self.partial = None;
            self.ready.push_back(Command::Skipped { stream, touched: None });
        }
        Ok(())
    }

    fn walk(&self, footprint: &mut Footprint, wanted: &Kernel, reader: &mut dyn FormatReader) -> End {
        let allowance =
            wanted.blocks.warp_instructions().saturating_mul(WORK_PER_INSTRUCTION).saturating_add(FIXED_WORK);
        let is_spent =
            |footprint: &Footprint| footprint.work > allowance.saturating_add(WORK_PER_LINE * footprint.line_count());
        for (place, step) in self.steps.iter().enumerate().rev() {
            footprint.step = place as u32;
            footprint.work += WORK_PER_STEP;
            match step {
                Step::Missing => return End::Missing,
                Step::Command(command) => footprint.add_command(command),
                Step::Launch(launch) => {
                    // Damage to a launch that is not wanted does not stop a replay.
                    let Ok(kernel) = reader.read_unread(launch) else { return End::Missing };
                    let mut scan = footprint.add_launch(&kernel.launch, &kernel.code, (self.resident_blocks)(&kernel));
                    let has_enough =
                        |footprint: &Footprint, ends_wave| is_spent(footprint) || ends_wave && footprint.is_full();
                    let all = 0..kernel.blocks.count();
                    if scan.push_backwards(&*kernel.blocks, all, has_enough).is_err() || kernel.is_partial() {
                        return End::Missing;
                    }
                }
            }
            if footprint.is_full() {
                return End::Complete;
            } else if is_spent(footprint) {
                return End::GaveUp;
            }
        }
        if self.has_forgotten_steps { End::GaveUp } else { End::Complete }
    }
}
