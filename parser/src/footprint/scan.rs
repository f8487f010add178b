//! Finds the lines of global memory in what warps execute.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Footprint, LINE_BYTES, Moment, sector_bit};
use crate::{Addresses, Batch, Blocks, Class, Code, Instruction, Launch, Mask, Opcode, Result, Space, WARP_SIZE};

/// What an instruction does with its addresses.
#[derive(Clone, Copy)]
struct Access {
    operands: u8,
    /// The space of the last operand, unless that never reaches L2.
    space: Option<Space>,
    writes: bool,
}

impl Access {
    fn of(instruction: &Instruction) -> Self {
        let (opcode, operands) = (Opcode::parse(&instruction.opcode), instruction.address_operands);
        let space = match opcode.class {
            Class::ConstantLoad | Class::Asynchronous => None,
            Class::Texture => Some(Space::Global),
            _ => opcode.space.filter(|space| matches!(space, Space::Global | Space::Generic)),
        };
        let writes = matches!(opcode.class, Class::Store | Class::Atomic | Class::Reduction)
            || matches!(opcode.mnemonic, "SUST" | "SUATOM" | "SURED" | "UTMASTG" | "UTMAREDG")
            || matches!(opcode.mnemonic, "UBLKCP" | "UBLKRED") && opcode.modifiers().next() == Some("G");
        Self { operands, space: space.filter(|_| operands > 0), writes }
    }
}

/// Finds the accesses to global memory in the batches of one launch.
pub(super) struct Accesses {
    instructions: Vec<Access>,
    /// Where shared and local memory lie among generic addresses, or 0, and how far they reach.
    windows: [(u64, u64); 2],
}

/// The use of one line.
pub(super) struct LineUse {
    /// Which of its batch's accesses this belongs to.
    pub access: u32,
    /// The index of the instruction in the code.
    pub instruction: usize,
    pub line: u64,
    /// A bit for each sector.
    pub sectors: u8,
    pub writes: bool,
}

impl Accesses {
    pub(super) fn of(launch: &Launch, code: &Code) -> Self {
        Self {
            instructions: code.instructions.iter().map(Access::of).collect(),
            windows: [
                (launch.shared_base, Launch::WINDOW_BYTES.saturating_mul(launch.blocks_per_cluster())),
                (launch.local_base, Launch::WINDOW_BYTES),
            ],
        }
    }

    /// Visits the lines that a batch uses, and gives the number of its accesses.
    pub(super) fn visit(&self, batch: &Batch, mut visit: impl FnMut(LineUse)) -> u32 {
        let (mut operands, mut access) = (0, 0);
        for (number, run) in batch.runs().iter().enumerate() {
            if let Some(transfers) = batch.detail(number).and_then(|detail| detail.transfers.as_ref()) {
                let instruction = (run.first + run.length).wrapping_sub(1) as usize;
                let writes = self.instructions.get(instruction).is_some_and(|last| last.writes);
                for (line, bytes) in transfers.lines() {
                    let sectors = bytes.step_by(16).fold(0, |sectors, offset| sectors | sector_bit(offset));
                    visit(LineUse { access, instruction, line, sectors, writes });
                }
                access += 1;
            }
            let executed = self.instructions.iter().enumerate().skip(run.first as usize).take(run.length as usize);
            for (instruction, &Access { operands: own, space, writes }) in executed.filter(|_| !run.mask.is_empty()) {
                operands += usize::from(own);
                let Some((space, addresses)) = space.and_then(|space| Some((space, batch.addresses(operands - 1)?)))
                else {
                    continue;
                };
                let windows = if space == Space::Generic { self.windows } else { [(0, 0); 2] };
                for_each_line(addresses, run.mask, windows, |line, sectors| {
                    visit(LineUse { access, instruction, line, sectors, writes });
                });
                access += 1;
            }
        }
        access
    }
}

/// Adds what the warps of one launch execute to a [`Footprint`].
pub struct LaunchScan<'a> {
    footprint: &'a mut Footprint,
    step: u32,
    code: Accesses,
    resident_blocks: u64,
    /// How many accesses each warp of each unfinished block has made.
    accesses: FxHashMap<u64, Vec<u32>>,
}

impl<'a> LaunchScan<'a> {
    pub(super) fn new(footprint: &'a mut Footprint, launch: &Launch, code: &Code, resident_blocks: u64) -> Self {
        Self {
            step: footprint.next_step(),
            footprint,
            code: Accesses::of(launch, code),
            resident_blocks: resident_blocks.max(1),
            accesses: FxHashMap::default(),
        }
    }

    /// Takes the next piece of a warp. Warps and blocks may interleave in any way.
    pub fn push(&mut self, block: u64, warp: u32, batch: &Batch) {
        let (wave, warp) = (self.wave_of(block), warp as usize);
        let counts = self.accesses.entry(block).or_default();
        counts.resize(counts.len().max(warp + 1), 0);
        let earlier = counts[warp];
        self.footprint.work += batch.warp_instructions();
        let accesses = self.code.visit(batch, |used| {
            let moment = Moment { step: self.step, wave, access: earlier.saturating_add(used.access) };
            self.footprint.touch(used.line, used.sectors, used.writes, moment);
        });
        counts[warp] = earlier.saturating_add(accesses);
    }

    /// Says that nothing more will come from a block.
    pub fn finish_block(&mut self, block: u64) {
        self.accesses.remove(&block);
    }

    /// Takes the recorded blocks with these `numbers` from the last on, until `has_enough` says so, which is told if a
    /// wave has ended.
    pub(crate) fn push_backwards(
        &mut self,
        blocks: &dyn Blocks,
        numbers: Range<u64>,
        has_enough: impl Fn(&Footprint, bool) -> bool,
    ) -> Result<()> {
        let (mut batch, mut wave) = (Batch::default(), None);
        for n in numbers.rev() {
            let block = blocks.open(n)?;
            let own_wave = self.wave_of(block.index);
            if has_enough(self.footprint, wave.replace(own_wave) != Some(own_wave)) {
                break;
            }
            // The warps take turns, since the frames of a long block hold a piece of each.
            let mut warps: Vec<_> = (0..).zip(block.warps).collect();
            while !warps.is_empty() {
                let mut unfinished = Vec::with_capacity(warps.len());
                for (warp, mut reader) in warps {
                    if reader.read_more(&mut batch)? {
                        self.push(block.index, warp, &batch);
                        unfinished.push((warp, reader));
                    }
                }
                warps = unfinished;
            }
            self.finish_block(block.index);
        }
        Ok(())
    }

    fn wave_of(&self, block: u64) -> u32 {
        (block / self.resident_blocks).try_into().unwrap_or(u32::MAX)
    }
}

/// Visits the lines of an access with their sectors, and leaves out those in `windows`.
fn for_each_line(addresses: Addresses<'_>, mask: Mask, windows: [(u64, u64); 2], mut visit: impl FnMut(u64, u8)) {
    let mut scratch = [0; WARP_SIZE];
    for lanes in addresses.decode(mask, &mut scratch).chunk_by(|a, b| a / LINE_BYTES == b / LINE_BYTES) {
        if !windows.iter().any(|&(base, bytes)| base != 0 && lanes[0].wrapping_sub(base) < bytes) {
            visit(lanes[0] / LINE_BYTES, lanes.iter().fold(0, |sectors, &address| sectors | sector_bit(address)));
        }
    }
}
