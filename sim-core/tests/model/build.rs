//! Builds small kernels, and replays them.

use std::sync::Arc;

use warpline_parser::{
    Addresses, Batch, Block, Blocks, Code, Command, Control, Detail, Dim3, Instruction, Kernel, Launch, Mask, Register,
    Result, Run, WarpReader,
};
use warpline_sim_core::{Gpu, KernelResult, Mechanism, Mechanisms, Simulator};

/// Where the kernels' data starts.
pub const DATA: u64 = 0x7f00_0000_0000;

/// An instruction, with the first address and the stride of its lanes if it has any.
#[derive(Clone, Debug)]
pub struct Step {
    pub instruction: Instruction,
    pub mask: Mask,
    pub access: Option<(u64, i64)>,
    pub detail: Detail,
    /// How far back in the code the next step lies from the one after this.
    pub goes_back: usize,
}

pub fn op(opcode: &str, destinations: &[u8], sources: &[u8]) -> Step {
    let mut instruction = Instruction::new(0, opcode);
    instruction.destinations = destinations.iter().copied().map(Register::General).collect();
    instruction.sources = sources.iter().copied().map(Register::General).collect();
    Step { instruction, mask: Mask::FULL, access: None, detail: Detail::default(), goes_back: 0 }
}

impl Step {
    pub fn at(mut self, base: u64, stride: i64) -> Self {
        self.instruction.address_operands = 1;
        Self { access: Some((base, stride)), ..self }
    }

    pub fn lanes(self, mask: u32) -> Self {
        Self { mask: Mask(mask), ..self }
    }

    /// Its first lane waits until its word has had `writes` writes.
    pub fn awaits(mut self, writes: u32) -> Self {
        self.detail.waits.push((0, writes));
        self
    }

    /// Its first lane makes one of those writes.
    pub fn signals(mut self) -> Self {
        self.detail.signals = Mask(1);
        self
    }

    pub fn immediates(mut self, immediates: &[i64]) -> Self {
        self.instruction.immediates = immediates.to_vec();
        self
    }

    pub fn control(mut self, stall: u8, write_counter: Option<u8>, wait_mask: u8) -> Self {
        self.instruction.control = Some(Control { stall, write_counter, wait_mask, ..Control::default() });
        self
    }
}

/// `count` steps.
pub fn times(count: u64, step: impl Fn(u64) -> Step) -> Vec<Step> {
    (0..count).map(step).collect()
}

/// A loop: `body(round)` for each round, at the same place in the code.
pub fn repeated(rounds: u64, body: impl Fn(u64) -> Vec<Step>) -> Vec<Step> {
    let round = |round| {
        let body = body(round);
        let branch = Step { goes_back: if round + 1 < rounds { body.len() + 1 } else { 0 }, ..op("BRA", &[], &[]) };
        body.into_iter().chain([branch])
    };
    (0..rounds).flat_map(round).collect()
}

struct Recorded(Vec<Vec<Batch>>);

impl Blocks for Recorded {
    fn count(&self) -> u64 {
        self.0.len() as u64
    }

    fn warp_instructions(&self) -> u64 {
        self.0.iter().flatten().map(|batch| batch.runs().len() as u64).sum()
    }

    fn open(&self, n: u64) -> Result<Block> {
        let warps = self.0[n as usize].iter().map(|batch| Box::new(Reader(batch.clone())) as Box<dyn WarpReader>);
        Ok(Block { index: n, warps: warps.collect() })
    }
}

struct Reader(Batch);

impl WarpReader for Reader {
    fn read(&mut self, batch: &mut Batch) -> Result<()> {
        *batch = std::mem::take(&mut self.0);
        Ok(())
    }
}

/// A kernel in which warp `w` of block `b` runs `steps(b, w)`, and then exits.
pub fn kernel(blocks: u32, warps: u32, steps: impl Fn(u64, u64) -> Vec<Step>) -> Kernel {
    let mut instructions: Vec<Instruction> = Vec::new();
    let mut at_position: Vec<Vec<u32>> = Vec::new();
    let mut record = |mut steps: Vec<Step>| {
        let mut exit = op("EXIT", &[], &[]);
        exit.instruction.control =
            steps.first().and_then(|first| first.instruction.control).map(|_| Control::default());
        steps.push(exit);
        at_position.resize(at_position.len().max(steps.len()), Vec::new());
        let mut batch = Batch::default();
        let mut position = 0;
        for mut step in steps {
            let known = &mut at_position[position];
            (step.instruction.pc, position) = (16 * position as u32, position + 1 - step.goes_back);
            let first = known.iter().copied().find(|&index| instructions[index as usize] == step.instruction);
            let first = first.unwrap_or_else(|| {
                known.push(instructions.len() as u32);
                instructions.push(step.instruction);
                instructions.len() as u32 - 1
            });
            batch.push_run(Run { first, length: 1, mask: step.mask });
            if let Some((base, stride)) = step.access {
                batch.push_addresses(Addresses::Strided { base, stride });
            }
            if step.detail != Detail::default() {
                batch.push_detail(step.detail);
            }
        }
        batch
    };
    let recorded = (0..blocks.into()).map(|b| (0..warps.into()).map(|w| record(steps(b, w))).collect()).collect();
    let mut launch = Launch::new(1, Dim3::new(blocks, 1, 1), Dim3::new(32 * warps, 1, 1));
    launch.registers = 32;
    Kernel { launch, code: Arc::new(Code::new("test", 90, instructions)), blocks: Arc::new(Recorded(recorded)) }
}

/// The H100, changed so that fetching code takes no time, since these kernels have no loops to warm the cache. Nor do
/// a kernel's end and the first walk of the page tables.
pub fn gpu(changes: &[(&str, &str)]) -> Gpu {
    gpu_with([], changes)
}

/// The same with mechanisms for it to name.
pub fn gpu_with(mechanisms: impl IntoIterator<Item = Mechanism>, changes: &[(&str, &str)]) -> Gpu {
    let instant = [
        "fetch.gpc_latency_cycles",
        "fetch.line_interval_cycles",
        "fetch.launch_cycles",
        "launch.finish_cycles",
        "launch.page_walk_cycles",
        "launch.cold_page_walk_cycles",
    ]
    .map(|key| (key, "0"));
    Mechanisms::new(mechanisms).unwrap().preset("h100").unwrap().with(instant.iter().chain(changes).copied()).unwrap()
}

pub fn number(gpu: &Gpu, key: &str) -> u64 {
    gpu.number(key).unwrap() as u64
}

pub fn replay_all(simulator: &Simulator, commands: impl IntoIterator<Item = Command>) -> Vec<KernelResult> {
    let mut results = Vec::new();
    simulator.run(commands.into_iter().map(Ok), &mut results).unwrap();
    results
}

pub fn replay(gpu: &Gpu, kernel: &Kernel) -> KernelResult {
    replay_all(&Simulator::new(gpu.clone()), [Command::Launch(kernel.clone())]).remove(0)
}

/// The cycles that each further unit of length adds, which leaves out the launch and every other fixed cost.
pub fn slope(gpu: &Gpu, length: u64, kernel: impl Fn(u64) -> Kernel) -> f64 {
    (replay(gpu, &kernel(2 * length)).cycles - replay(gpu, &kernel(length)).cycles) as f64 / length as f64
}

/// Every warp reads 4 KiB of its own with independent loads.
pub fn stream(blocks: u64) -> Kernel {
    kernel(blocks as u32, 4, |block, warp| {
        times(8, |n| op("LDG.E.128", &[8 + 4 * n as u8], &[2]).at(DATA + ((block * 4 + warp) * 8 + n) * 512, 16))
    })
}

/// Every warp runs a chain of 200 dependent multiply-adds.
pub fn arithmetic(blocks: u32, warps: u32) -> Kernel {
    kernel(blocks, warps, |_, _| times(200, |_| op("FFMA", &[4], &[4, 1])))
}

/// One lane follows `steps` pointers round a ring of `lines` lines.
pub fn chase(opcode: &str, lines: u64, steps: u64) -> Kernel {
    kernel(1, 1, |_, _| times(steps, |n| op(opcode, &[2], &[2]).lanes(1).at(DATA + n % lines * 128, 0)))
}
