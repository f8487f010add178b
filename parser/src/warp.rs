//! What is dynamic about a kernel: each warp's path, masks and addresses, read a piece at a time.

use crate::{Addresses, Code, Detail, Instruction, Mask, Result};

/// The recorded blocks of one launch. Any of them opens without reading the rest, from any thread.
pub trait Blocks: Send + Sync {
    /// How many blocks were recorded. A damaged trace can have fewer than the grid.
    fn count(&self) -> u64;

    /// How many instructions their warps executed in all.
    fn warp_instructions(&self) -> u64;

    /// Opens the `n`-th recorded block, in ascending order of linear index. `n` is below [`Blocks::count`].
    fn open(&self, n: u64) -> Result<Block>;
}

/// An open block.
pub struct Block {
    /// Its linear index in the grid, x fastest.
    pub index: u64,
    /// A reader for each of its warps, those that executed nothing included.
    pub warps: Vec<Box<dyn WarpReader>>,
}

/// Reads one warp's instructions in order.
pub trait WarpReader: Send {
    /// Replaces the contents of `batch` with the next piece of the warp, of a few kilobytes at most, and leaves it
    /// empty at the end.
    ///
    /// A piece is consistent with the kernel's [`Code`]: its runs are not empty and lie within the code, each
    /// instruction with a lane set has its [`Instruction::address_operands`], and n lanes have n - 1 deltas.
    fn read(&mut self, batch: &mut Batch) -> Result<()>;

    /// [`WarpReader::read`] for a `while` loop: says whether there was a piece.
    fn read_more(&mut self, batch: &mut Batch) -> Result<bool> {
        self.read(batch)?;
        Ok(!batch.is_empty())
    }
}

/// Consecutive instructions of the [`Code`] that a warp executed with one mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// The index of the first.
    pub first: u32,
    /// How many.
    pub length: u32,
    /// The executing lanes.
    pub mask: Mask,
}

/// A piece of one warp's execution. Reusing it spares allocations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    runs: Vec<Run>,
    operands: Vec<Operand>,
    deltas: Vec<i64>,
    /// Each belongs to the last instruction of the run at that position.
    details: Vec<(usize, Detail)>,
}

/// [`Addresses`] without the borrow. With deltas, `step` is their position in [`Batch::deltas`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Operand {
    base: u64,
    step: i64,
    delta_count: u8,
}

impl Batch {
    /// Empties it, keeping its memory.
    #[inline]
    pub fn clear(&mut self) {
        self.runs.clear();
        self.operands.clear();
        self.deltas.clear();
        self.details.clear();
    }

    /// Whether it holds no instruction.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Appends a run. Its instructions' addresses go to [`Batch::push_addresses`].
    #[inline]
    pub fn push_run(&mut self, run: Run) {
        self.runs.push(run);
    }

    /// Appends the next memory operand. Instructions with an empty mask have none.
    #[inline]
    pub fn push_addresses(&mut self, addresses: Addresses<'_>) {
        let operand = match addresses {
            Addresses::Strided { base, stride } => Operand { base, step: stride, delta_count: 0 },
            Addresses::Deltas { base, deltas: [] } => Operand { base, step: 0, delta_count: 0 },
            Addresses::Deltas { base, deltas } => {
                Operand { base, step: self.keep(deltas) as i64, delta_count: deltas.len() as u8 }
            }
        };
        self.operands.push(operand);
    }

    /// Where `deltas` are kept. A warp repeats a few patterns, and sharing them keeps batches in the host's cache.
    #[inline]
    fn keep(&mut self, deltas: &[i64]) -> usize {
        let recent =
            self.operands.iter().rev().take(4).filter(|earlier| usize::from(earlier.delta_count) == deltas.len());
        let same = |&start: &usize| self.deltas[start] == deltas[0] && self.deltas[start..][..deltas.len()] == *deltas;
        recent.map(|earlier| earlier.step as usize).find(same).unwrap_or_else(|| {
            self.deltas.extend_from_slice(deltas);
            self.deltas.len() - deltas.len()
        })
    }

    /// Gives the last instruction so far its detail.
    pub fn push_detail(&mut self, detail: Detail) {
        self.details.push((self.runs.len().saturating_sub(1), detail));
    }

    /// The detail of the last instruction of the `n`-th run. An instruction that has one always ends its run.
    #[inline]
    pub fn detail(&self, n: usize) -> Option<&Detail> {
        let position = self.details.binary_search_by_key(&n, |&(run, _)| run).ok()?;
        Some(&self.details[position].1)
    }

    /// The path through the code.
    #[inline]
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The `n`-th memory operand of the batch, in order of execution.
    #[inline]
    pub fn addresses(&self, n: usize) -> Option<Addresses<'_>> {
        let &Operand { base, step, delta_count } = self.operands.get(n)?;
        Some(match delta_count {
            0 => Addresses::Strided { base, stride: step },
            count => Addresses::Deltas { base, deltas: &self.deltas[step as usize..][..count.into()] },
        })
    }

    /// The instructions one by one. `code` is that of the kernel which the batch was read from.
    pub fn instructions<'a>(&'a self, code: &'a Code) -> impl Iterator<Item = WarpInstruction<'a>> {
        let mut next_operand = 0;
        let steps = self.runs.iter().enumerate().flat_map(|(n, run)| (0..run.length).map(move |step| (n, run, step)));
        steps.map_while(move |(n, run, step)| {
            let (index, mask) = (run.first + step, run.mask);
            let detail = if step + 1 == run.length { self.detail(n) } else { None };
            let instruction = code.instructions.get(index as usize)?;
            let operand_count = if mask.is_empty() { 0 } else { instruction.address_operands.into() };
            let operands = [0, 1].map(|n| (n < operand_count).then(|| self.addresses(next_operand + n)).flatten());
            next_operand += operand_count;
            Some(WarpInstruction { index, instruction, mask, detail, operands })
        })
    }
}

/// One instruction as one warp executed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WarpInstruction<'a> {
    /// Its index in [`Code::instructions`].
    pub index: u32,
    /// The instruction.
    pub instruction: &'a Instruction,
    /// The executing lanes. An instruction with none is still issued.
    pub mask: Mask,
    /// What else the trace says of it, such as what it waited for.
    pub detail: Option<&'a Detail>,
    operands: [Option<Addresses<'a>>; 2],
}

impl<'a> WarpInstruction<'a> {
    /// The addresses of each memory operand.
    pub fn addresses(&self) -> impl Iterator<Item = Addresses<'a>> + use<'a> {
        self.operands.into_iter().flatten()
    }
}
