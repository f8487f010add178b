//! What is dynamic about a kernel: each warp's path, masks and addresses, read a piece at a time.

use std::sync::Arc;

use crate::{Addresses, Code, Detail, Instruction, Mask, Result, Touched};

/// The recorded blocks of one launch. Any of them opens without reading the rest, from any thread.
pub trait Blocks: Send + Sync {
    /// How many blocks were recorded. A damaged trace can have fewer than the grid.
    fn count(&self) -> u64;

    /// How many instructions their warps executed in all.
    fn warp_instructions(&self) -> u64;

    /// Opens the `n`-th recorded block, in ascending order of linear index. `n` is below [`Blocks::count`].
    fn open(&self, n: u64) -> Result<Block>;

    /// The linear index of the `n`-th recorded block.
    fn index(&self, n: u64) -> Result<u64> {
        Ok(self.open(n)?.index)
    }

    /// What blocks that are left out just before the `n`-th would leave in L2, oldest first.
    fn skipped_before(&self, _n: u64) -> &[Touched] {
        &[]
    }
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
    /// Deltas that many warps have. With one copy for all of them, they stay in the host's cache.
    shared_deltas: Option<Arc<[i64]>>,
    /// Each belongs to the last instruction of the run at that position.
    details: Vec<(usize, Detail)>,
}

/// [`Addresses`] without the borrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Operand {
    base: u64,
    steps: Steps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Steps {
    Stride(i32),
    /// A longer one, by its position in [`Batch::deltas`].
    LongStride(u32),
    /// That many of [`Batch::deltas`], from that position.
    Deltas(u8, u32),
    /// The same for [`Batch::shared_deltas`].
    #[cfg_attr(not(feature = "formats"), expect(dead_code))]
    SharedDeltas(u8, u32),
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

    /// How many instructions it holds.
    pub fn warp_instructions(&self) -> u64 {
        self.runs.iter().map(|run| u64::from(run.length)).sum()
    }

    /// Appends a run. Its instructions' addresses go to [`Batch::push_addresses`].
    #[inline]
    pub fn push_run(&mut self, run: Run) {
        self.runs.push(run);
    }

    /// Appends the next memory operand. Instructions with an empty mask have none.
    #[inline(always)]
    pub fn push_addresses(&mut self, addresses: Addresses<'_>) {
        let steps = match addresses {
            Addresses::Strided { stride, .. } => {
                i32::try_from(stride).map_or_else(|_| Steps::LongStride(self.keep(&[stride])), Steps::Stride)
            }
            Addresses::Deltas { deltas: [], .. } => Steps::Stride(0),
            Addresses::Deltas { deltas, .. } => Steps::Deltas(deltas.len() as u8, self.keep(deltas)),
        };
        self.operands.push(Operand { base: addresses.base(), steps });
    }

    /// Copies `deltas`, and gives their position.
    #[inline]
    fn keep(&mut self, deltas: &[i64]) -> u32 {
        self.deltas.extend_from_slice(deltas);
        (self.deltas.len() - deltas.len()) as u32
    }

    /// Appends an operand that has `count` deltas from position `start` of `shared`, which is the same for the whole batch.
    #[cfg(feature = "formats")]
    #[inline]
    pub(crate) fn push_shared(&mut self, base: u64, shared: &Arc<[i64]>, start: u32, count: u8) {
        if !self.shared_deltas.as_ref().is_some_and(|known| Arc::ptr_eq(known, shared)) {
            self.shared_deltas = Some(Arc::clone(shared));
        }
        self.operands.push(Operand { base, steps: Steps::SharedDeltas(count, start) });
    }

    /// Where its `run`-th run and its `operand`-th operand lie in memory, so that a reader can prefetch them.
    #[inline]
    pub fn upcoming(&self, run: usize, operand: usize) -> [*const u8; 2] {
        [self.runs.as_ptr().wrapping_add(run).cast(), self.operands.as_ptr().wrapping_add(operand).cast()]
    }

    /// Gives the last instruction so far its detail.
    pub fn push_detail(&mut self, detail: Detail) {
        self.details.push((self.runs.len().saturating_sub(1), detail));
    }

    /// Whether any of its instructions has a detail.
    #[inline]
    pub fn has_details(&self) -> bool {
        !self.details.is_empty()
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
        let &Operand { base, steps } = self.operands.get(n)?;
        let (all, count, start) = match steps {
            Steps::Stride(stride) => return Some(Addresses::Strided { base, stride: stride.into() }),
            Steps::LongStride(at) => return Some(Addresses::Strided { base, stride: self.deltas[at as usize] }),
            Steps::Deltas(count, start) => (&self.deltas[..], count, start),
            Steps::SharedDeltas(count, start) => (self.shared_deltas.as_deref()?, count, start),
        };
        Some(Addresses::Deltas { base, deltas: &all[start as usize..][..count.into()] })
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
