//! Turns SASS instructions into [`Op`]s for one GPU.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use warpline_parser::{Class, Code, Control, Detail, Instruction, Opcode, Register, Space};

use super::dependences::{self, counter_bit};
use super::operands::{self, Operands};
use super::{
    Action, Asynchronous, Barrier, ConstantLine, Gate, Hints, Kind, Memory, Op, Program, RegisterId, Slots, Work,
    asynchronous, caveats, stalls,
};
use crate::base::LINE_BYTES;
use crate::gpu::limits::MAX_REGISTER_BANKS;
use crate::gpu::parameters::{Parameters, Pipe, Pipes};
use crate::results::Stall;

impl Program {
    pub fn decode(code: &Code, gpu: &Parameters, obey_control_bits: bool) -> Self {
        let instructions = &code.instructions;
        // A few without bits, such as a callee's that a table lacks, get a stall that is always safe.
        let with_bits = instructions.iter().filter(|instruction| instruction.control.is_some()).count();
        let controlled = obey_control_bits && 2 * with_bits > instructions.len();
        let mut decoder = Decoder {
            gpu,
            controlled,
            slower_than_compiled: slower_than_compiled(gpu),
            grouped_counter: counter_bit(dependences::grouped_counter(code).filter(|_| controlled)),
            function_starts: function_starts(code),
            by_place: instructions
                .iter()
                .map(|instruction| ((instruction.function, instruction.pc), instruction))
                .collect(),
            architecture: code.architecture,
            pc_step: if code.architecture < 70 { 8 } else { 16 },
            registers: Vec::new(),
            vague_barriers: false,
            uses_tensor_memory: false,
        };
        let (mut ops, work): (Vec<Op>, _) = instructions.iter().map(|instruction| decoder.op(instruction)).unzip();
        if controlled {
            stalls::shorten(code, &mut ops, &gpu.pipes);
        }
        for next in 1..ops.len() {
            let op = &ops[next - 1];
            let is_arithmetic = matches!(op.kind, Kind::Plain | Kind::Piped(_)) && op.address_operands == 0;
            ops[next - 1].is_simple = is_arithmetic && !op.closes_group && ops[next].follows(op);
        }
        Self {
            tracked_registers: tracked_registers(&ops, &decoder.registers),
            registers: decoder.registers,
            code_lines: ops.iter().map(|op| op.position / Op::PER_LINE + 1).max().unwrap_or(0),
            vague_barriers: decoder.vague_barriers,
            barriers: named_barriers(code),
            is_asynchronous: ops.iter().any(|op| matches!(op.kind, Kind::Asynchronous(_))),
            credits_bytes: ops.iter().any(|op| matches!(op.kind, Kind::Asynchronous(work) if work.credits_bytes())),
            uses_tensor_memory: decoder.uses_tensor_memory,
            caveats: caveats::find(code),
            ops,
            work,
        }
    }
}

/// How many named barriers a block of this code is given: every one up to the highest that it names.
pub fn named_barriers(code: &Code) -> u32 {
    let is_barrier = |instruction: &&Instruction| Opcode::parse(&instruction.opcode).class == Class::Barrier;
    let needed = |instruction| match barrier_operands(instruction) {
        (Barrier::UNKNOWN, _) => 1,
        (id, _) => u32::from(id) + 1,
    };
    code.instructions.iter().filter(is_barrier).map(needed).max().unwrap_or(0)
}

/// The number of the barrier, and how many threads it waits for, or 0 for all.
fn barrier_operands(instruction: &Instruction) -> (u8, i64) {
    match instruction.immediates[..] {
        [] => (0, 0),
        [id @ 0..16] => (id as u8, 0),
        [id @ 0..16, threads, ..] => (id as u8, threads),
        [threads, ..] => (Barrier::UNKNOWN, threads),
    }
}

fn tracked_registers(ops: &[Op], lists: &[RegisterId]) -> usize {
    let slots = ops.iter().flat_map(|op| [op.waits, op.writes]).filter(|slots| slots.has_registers());
    slots.flat_map(|slots| slots.registers(lists)).max().map_or(0, |last| usize::from(last.0) + 1)
}

/// Whether any pipe takes longer than the compiler allows for in its stall counts. Then the scoreboard has to hold
/// back the readers of its results, as new stall counts would.
fn slower_than_compiled(Parameters { pipes, compiler, .. }: &Parameters) -> bool {
    let fp64_has_counters = pipes.fp64.interval_cycles > compiler.fp64_max_interval_cycles;
    let allowed = [
        (&pipes.fp32, compiler.fp32_cycles),
        (&pipes.imad, compiler.imad_cycles),
        (&pipes.imad_wide, compiler.imad_wide_cycles),
        (&pipes.alu, compiler.alu_cycles),
        (&pipes.fp16, compiler.fp16_cycles),
        (&pipes.fp64, if fp64_has_counters { u32::MAX } else { compiler.fp64_cycles }),
        (&pipes.tensor, compiler.tensor_cycles),
        (&pipes.uniform, compiler.uniform_cycles),
    ];
    allowed.iter().any(|&(pipe, cycles)| pipe.latency_cycles > cycles)
}

/// Lays the functions out one after another, each from the start of a line, and gives their offsets in bytes.
fn function_starts(code: &Code) -> BTreeMap<u32, u64> {
    let mut starts = BTreeMap::<u32, u64>::new();
    for instruction in &code.instructions {
        let size = starts.entry(instruction.function).or_default();
        *size = (*size).max((u64::from(instruction.pc) + 1).next_multiple_of(LINE_BYTES));
    }
    starts.values_mut().fold(0, |start, size| start + std::mem::replace(size, start));
    starts
}

struct Decoder<'a> {
    gpu: &'a Parameters,
    controlled: bool,
    slower_than_compiled: bool,
    grouped_counter: u32,
    function_starts: BTreeMap<u32, u64>,
    by_place: FxHashMap<(u32, u32), &'a Instruction>,
    architecture: u32,
    pc_step: u32,
    registers: Vec<RegisterId>,
    vague_barriers: bool,
    uses_tensor_memory: bool,
}

impl Decoder<'_> {
    fn op(&mut self, instruction: &Instruction) -> (Op, Work) {
        let opcode = Opcode::parse(&instruction.opcode);
        self.uses_tensor_memory |= opcode.class == Class::TensorMemory;
        let operands = operands::of(instruction, &opcode);
        let (kind, gate, pipe) = self.classify(instruction, &opcode);
        let offset = self.function_starts[&instruction.function] + u64::from(instruction.pc);
        // Accel-Sim's traces omit constant operands; most are parameters, which share a line or two.
        let loads_constant = matches!(opcode.mnemonic, "LDC" | "ULDC" | "LDCU");
        let constant = instruction.constant.map(|constant| (constant.bank, constant.offset));
        let guessed_offset = if instruction.pc == 0 { 0 } else { self.gpu.compiler.parameter_offset_bytes };
        let constant = constant.or(loads_constant.then_some((0, guessed_offset)));
        let line_bytes = self.gpu.fetch.constant_line_bytes;
        let commits_bulk = kind == Kind::Asynchronous(Asynchronous::BulkCommit);
        let mut op = Op {
            kind,
            gate,
            joins_group: opcode.class == Class::AsyncCopy || commits_bulk && !self.controlled,
            closes_group: kind == Kind::GroupCommit || opcode.mnemonic == "ARRIVES" || commits_bulk && !self.controlled,
            address_operands: instruction.address_operands,
            stall: 1,
            interval: pipe.interval_cycles.min(u16::MAX.into()) as u16,
            latency: pipe.latency_cycles,
            position: (offset / u64::from(self.pc_step)) as u32,
            bank_reads: self.bank_reads(instruction, &operands, gate),
            constant: constant.map(|(bank, offset)| ConstantLine { bank, line: (offset / line_bytes) as u16 }),
            ..Op::default()
        };
        if self.controlled {
            self.obey(instruction, &operands, &mut op);
        } else {
            self.track_registers(&operands, &mut op);
            op.stall = match op.kind {
                Kind::Branch { .. } | Kind::AbsoluteCall | Kind::Reconverge | Kind::Exit | Kind::Barrier(_) => {
                    self.gpu.pipes.branch.latency_cycles.clamp(1, 255) as u16
                }
                _ => 1,
            };
        }
        match op.kind {
            Kind::Memory(Memory { action: Action::Store | Action::Reduction, .. }) => {
                op.reads |= Slots::DRAIN;
                op.writes.counters |= Slots::STORES;
            }
            Kind::Memory(Memory { action: Action::Prefetch, .. }) => op.reads |= Slots::DRAIN,
            Kind::Memory(_) | Kind::Shuffle | Kind::ConstantLoad => op.writes.counters |= Slots::DRAIN,
            Kind::Piped(_)
                if op.writes.counters == 0 && !op.writes.has_registers() && op.reads == 0 && !op.joins_group =>
            {
                op.kind = Kind::Plain
            }
            _ => {}
        }
        if opcode.class == Class::WideMultiply {
            op.stall = (u32::from(op.stall) * self.gpu.pipes.imad_wide_stall_percent).div_ceil(100) as u16;
        }
        op.has_waits = op.waits.counters != 0 || op.waits.has_registers() || matches!(op.kind, Kind::GroupWait(_));
        op.needs_checks = op.has_waits || op.constant.is_some() || op.position.is_multiple_of(Op::PER_LINE);
        (op, Work::of(&opcode, &operands, &op))
    }

    fn obey(&mut self, instruction: &Instruction, operands: &Operands, op: &mut Op) {
        let Parameters { sm, compiler, .. } = self.gpu;
        let control =
            instruction.control.unwrap_or(Control { stall: compiler.default_stall_cycles as u8, ..Control::default() });
        op.stall = if control.stall == 0 && control.yields {
            sm.full_stall_cycles as u16
        } else {
            control.stall.max(1).into()
        };
        op.yields = control.yields;
        op.reads = counter_bit(control.read_counter);
        op.writes = Slots::counters(counter_bit(control.write_counter));
        op.waits = Slots::counters(u32::from(control.wait_mask & 0x3f));
        if op.kind == Kind::Asynchronous(Asynchronous::BulkCommit) {
            // It has no result, and its read counter stands for the stores that it commits.
            op.writes.counters |= std::mem::take(&mut op.reads);
        }
        if let Some(depbar) = instruction.depbar() {
            op.waits.counters |= u32::from(depbar.wait_mask) | counter_bit(depbar.compared) & !self.grouped_counter;
        }
        if op.waits.counters & self.grouped_counter != 0 {
            op.waits.counters |= Slots::GROUPS;
        }
        if op.writes.counters & self.grouped_counter != 0 {
            op.writes.counters = 0;
            (op.joins_group, op.closes_group) = (true, true);
        }
        if self.slower_than_compiled {
            let fixed_latency = matches!(op.kind, Kind::Piped(_)) && control.write_counter.is_none();
            let data =
                |operand: &&operands::Operand| matches!(operand.first, Register::General(_) | Register::Uniform(_));
            op.waits = op.waits.with_registers(operands.read.iter().filter(data), &mut self.registers);
            op.writes =
                op.writes.with_registers(operands.written.iter().filter(|_| fixed_latency), &mut self.registers);
        }
    }

    fn track_registers(&mut self, operands: &Operands, op: &mut Op) {
        let is_predicate = |operand: &&operands::Operand| {
            matches!(operand.first, Register::Predicate(_) | Register::UniformPredicate(_))
        };
        let overwritten = operands.written.iter().filter(|operand| !is_predicate(operand));
        op.waits = op.waits.with_registers(operands.read.iter().chain(overwritten), &mut self.registers);
        op.writes = op.writes.with_registers(operands.written.iter(), &mut self.registers);
    }

    fn classify(&mut self, instruction: &Instruction, opcode: &Opcode<'_>) -> (Kind, Gate, Pipe) {
        let Parameters { sm, pipes, .. } = self.gpu;
        let fixed = |gate, pipe: &Pipe| {
            let counted = instruction.control.is_some_and(|control| control.write_counter.is_some());
            (Kind::Piped(if counted { Stall::ShortScoreboard } else { Stall::Wait }), gate, pipe.clone())
        };
        let queued = |gate, pipe: &Pipe| (Kind::Piped(Stall::ShortScoreboard), gate, pipe.clone());
        let ungated = |kind, latency_cycles| (kind, Gate::Open, Pipe { interval_cycles: 0, latency_cycles });
        match opcode.class {
            Class::Fp32 => fixed(Gate::Fp32, &pipes.fp32),
            Class::IntegerMultiply => fixed(Gate::Imad, &pipes.imad),
            Class::WideMultiply => fixed(Gate::Imad, &pipes.imad_wide),
            Class::Fp16 if opcode.has("MMA") => fixed(Gate::Tensor, &pipes.fp16),
            Class::Fp16 => fixed(Gate::Fp16, &pipes.fp16),
            Class::Fp64 => fixed(Gate::Fp64, &pipes.fp64),
            Class::Tensor => fixed(Gate::Tensor, &tensor_pipe(opcode, pipes)),
            Class::Uniform if opcode.mnemonic == "ULDC" => {
                fixed(Gate::Open, &Pipe { interval_cycles: 0, ..pipes.uniform })
            }
            Class::Uniform => fixed(Gate::Uniform, &pipes.uniform),
            Class::Conversion if operands::conversion_is_wide(opcode) != (false, false) => {
                let is_fp64_slower = pipes.fp64.interval_cycles > pipes.xu.interval_cycles;
                if is_fp64_slower { queued(Gate::Fp64, &pipes.fp64) } else { queued(Gate::Xu, &pipes.xu) }
            }
            Class::Conversion | Class::Transcendental => queued(Gate::Xu, &pipes.xu),
            Class::SpecialRegister if opcode.mnemonic == "S2UR" => {
                let latency_cycles = pipes.special.latency_cycles + pipes.special_uniform_cycles;
                (Kind::SpecialRegister, Gate::Mio, Pipe { latency_cycles, ..pipes.special })
            }
            Class::SpecialRegister => (Kind::SpecialRegister, Gate::Mio, pipes.special.clone()),
            Class::Texture if operands::has_addresses(instruction) => {
                (self.memory(opcode).0, Gate::Texture, pipes.texture.clone())
            }
            Class::Texture => (Kind::Piped(Stall::LongScoreboard), Gate::Texture, pipes.texture.clone()),
            Class::ConstantLoad if opcode.mnemonic == "LDCU" => (
                Kind::ConstantLoad,
                Gate::Uniform,
                Pipe { interval_cycles: pipes.uniform.interval_cycles, ..pipes.constant },
            ),
            Class::ConstantLoad => (Kind::ConstantLoad, Gate::Mio, pipes.constant.clone()),
            Class::Shuffle => (Kind::Shuffle, Gate::Mio, pipes.shuffle.clone()),
            Class::Load | Class::Store | Class::Atomic | Class::Reduction | Class::AsyncCopy => self.memory(opcode),
            Class::Prefetch if operands::has_addresses(instruction) => self.memory(opcode),
            Class::Branch if opcode.mnemonic == "JCAL" || opcode.mnemonic == "CALL" && opcode.has("ABS") => {
                (Kind::AbsoluteCall, Gate::Branch, pipes.branch.clone())
            }
            Class::Branch => {
                let indirect = matches!(opcode.mnemonic, "RET" | "BRX" | "BRXU" | "JMX" | "JMXU");
                (Kind::Branch { indirect }, Gate::Branch, pipes.branch.clone())
            }
            Class::Exit => (Kind::Exit, Gate::Branch, pipes.branch.clone()),
            Class::Convergence if matches!(opcode.mnemonic, "BSYNC" | "WARPSYNC") => {
                (Kind::Reconverge, Gate::Branch, pipes.branch.clone())
            }
            Class::Convergence if opcode.mnemonic == "NANOSLEEP" => {
                let nanoseconds = instruction
                    .immediates
                    .last()
                    .map_or(0, |&time| time.clamp(0, Detail::MAX_SLEEP_NANOSECONDS.into()));
                ungated(Kind::Sleep, self.gpu.cycles(nanoseconds as f64) as u32)
            }
            // The card's `branch_resolving` stalls show that these take as long as a branch through a register.
            Class::Convergence if matches!(opcode.mnemonic, "YIELD" | "BMOV") => {
                (Kind::Branch { indirect: true }, Gate::Branch, pipes.branch.clone())
            }
            Class::Convergence => fixed(Gate::Open, &Pipe { interval_cycles: 0, ..pipes.branch }),
            Class::Barrier => ungated(Kind::Barrier(self.barrier(instruction, opcode)), sm.barrier_latency_cycles),
            Class::Fence if opcode.has("CTA") => ungated(Kind::Fence { acknowledged: false }, sm.block_fence_cycles),
            Class::Fence if opcode.has("SYS") => ungated(Kind::Fence { acknowledged: true }, sm.system_fence_cycles),
            Class::Fence => ungated(Kind::Fence { acknowledged: true }, self.gpu.in_l2_domain(sm.gpu_fence_cycles)),
            Class::CacheControl if opcode.has("IVALL") => ungated(Kind::InvalidateL1, 0),
            Class::DependenceWait => {
                ungated(Kind::GroupWait(instruction.immediates.first().map_or(0, |&n| n.clamp(0, 255) as u8)), 0)
            }
            Class::CopyCommit => ungated(Kind::GroupCommit, 0),
            Class::Prefetch | Class::CacheControl | Class::Nop => ungated(Kind::Plain, 0),
            // Before sm_90, an mbarrier is an ordinary word of shared memory.
            Class::Asynchronous if opcode.mnemonic == "ARRIVES" && self.architecture < 90 => {
                self.memory(&Opcode::parse("ATOMS.POPC.64"))
            }
            Class::Asynchronous => {
                // If the trace lacks their waits, warps may come to the named barriers in an order that cannot happen.
                self.vague_barriers |= !instruction.has_all_operands();
                asynchronous::classify(instruction, opcode, self.gpu)
            }
            Class::Alu if self.gpu.architecture >= 120 && is_light(opcode) => {
                fixed(Gate::Alu, &Pipe { interval_cycles: pipes.alu.interval_cycles.div_ceil(2), ..pipes.alu })
            }
            _ => fixed(Gate::Alu, &pipes.alu),
        }
    }

    fn memory(&self, opcode: &Opcode<'_>) -> (Kind, Gate, Pipe) {
        let action = match opcode.class {
            Class::Store => Action::Store,
            Class::Atomic if opcode.has("POPC") => Action::Count,
            Class::Atomic if ["CAS", "CAST", "EXCH"].iter().any(|modifier| opcode.has(modifier)) => Action::Swap,
            Class::Atomic => Action::Atomic,
            Class::Reduction => Action::Reduction,
            Class::AsyncCopy => Action::Copy,
            Class::Prefetch => Action::Prefetch,
            Class::Texture if opcode.mnemonic == "SUST" => Action::Store,
            Class::Texture if opcode.mnemonic == "SUATOM" => Action::Atomic,
            Class::Texture if opcode.mnemonic == "SURED" => Action::Reduction,
            _ => Action::Load,
        };
        let space = opcode.space.unwrap_or(Space::Global);
        let result_registers = if action == Action::Load { operands::data_width(opcode) } else { 1 };
        let (lane_bytes, matrices) = (opcode.access_bytes() as u8, operands::matrices(opcode));
        let memory = Memory { action, space, lane_bytes, matrices, result_registers, hints: Hints::of(opcode) };
        let lsu = &self.gpu.lsu;
        let interval_cycles = lsu.address_interval_cycles.max(u32::from(result_registers) * lsu.register_cycles());
        let pipe = Pipe { interval_cycles, latency_cycles: 0 };
        (Kind::Memory(memory), if space == Space::Shared { Gate::Mio } else { Gate::Lg }, pipe)
    }

    /// Before its version 6, Accel-Sim's tracer kept only the last immediate, and none keeps ids held in registers.
    fn barrier(&mut self, instruction: &Instruction, opcode: &Opcode<'_>) -> Barrier {
        let in_register = |register: &Register| matches!(register, Register::General(_));
        let by_register = instruction.sources.iter().chain(&instruction.destinations).any(in_register);
        let (id, threads) = barrier_operands(instruction);
        self.vague_barriers |= by_register || id == Barrier::UNKNOWN;
        Barrier { id, warps: (threads / 32).clamp(0, 255) as u8, waits: !opcode.has("ARV") }
    }

    fn bank_reads(&self, instruction: &Instruction, operands: &Operands, gate: Gate) -> [[u8; MAX_REGISTER_BANKS]; 2] {
        let mut reads = [[0; MAX_REGISTER_BANKS]; 2];
        // Only these read at issue. The tensor pipe, which reads over several cycles, is paced by its interval.
        if !matches!(gate, Gate::Fp32 | Gate::Imad | Gate::Alu | Gate::Fp16 | Gate::Fp64) {
            return reads;
        }
        let before =
            instruction.pc.checked_sub(self.pc_step).and_then(|pc| self.by_place.get(&(instruction.function, pc)));
        let mut seen = Vec::new();
        for operand in operands.read.iter().filter(|operand| matches!(operand.first, Register::General(_))) {
            let reused = before.is_some_and(|before| self.keeps_for_reuse(before, operand.first));
            for register in operand.registers().filter(|_| !seen.contains(&operand.first)) {
                let Register::General(number) = register else { continue };
                let bank = usize::from(number) % self.gpu.sm.register_banks as usize;
                reads[0][bank] = reads[0][bank].saturating_add(1u8);
                reads[1][bank] = reads[1][bank].saturating_add(u8::from(!reused));
            }
            seen.push(operand.first);
        }
        reads
    }

    /// Whether `instruction` leaves `register` in the reuse cache. Without control bits, it is assumed to.
    fn keeps_for_reuse(&self, instruction: &Instruction, register: Register) -> bool {
        let general = || instruction.sources.iter().filter(|source| matches!(source, Register::General(_)));
        let Some(position) = general().position(|&source| source == register) else { return false };
        let reuse = instruction.control.filter(|_| self.controlled).map_or(0xf, |control| control.reuse);
        // With fewer than three registers listed, an immediate or a constant may hold an earlier slot.
        let slots = if position > 0 && general().count() < 3 { 0b11 } else { 0b1 };
        reuse >> position.min(3) & slots != 0
    }
}

/// Whether sm_120 does it at twice the rate of the rest of the ALU, as the compiler's stall counts show.
fn is_light(opcode: &Opcode<'_>) -> bool {
    matches!(opcode.mnemonic, "MOV" | "SEL" | "FSEL" | "IADD" | "ISETP" | "FSETP" | "VIMNMX" | "FMNMX")
        && !operands::is_wide_integer(opcode)
}

/// The description gives the tensor pipe's timing for `HMMA.16816`. Other shapes take time by their work.
fn tensor_pipe(opcode: &Opcode<'_>, pipes: &Pipes) -> Pipe {
    let has_fp32_sums = opcode.has("F32");
    let sixteenths = match opcode.modifiers().next().unwrap_or_default() {
        _ if opcode.mnemonic == "DMMA" => {
            return Pipe { interval_cycles: pipes.dmma_intervals * pipes.fp64.interval_cycles, ..pipes.tensor };
        }
        "884" if has_fp32_sums => 1,
        // With FP16 sums, a product has half as many steps, and each does twice the work.
        "884" => 2,
        "8816" => 4,
        "1688" if !opcode.has("TF32") => 8,
        "1684" => 8,
        "16816" if matches!(opcode.mnemonic, "IMMA" | "QMMA") => 8,
        _ => 16,
    };
    let at_full_rate = (pipes.tensor.interval_cycles * sixteenths).div_ceil(16);
    let percent = if has_fp32_sums && !opcode.has("SF") { pipes.tensor_fp32_percent } else { 100 };
    let interval_cycles = (at_full_rate * percent).div_ceil(100);
    let saved = pipes.tensor.interval_cycles.saturating_sub(interval_cycles);
    Pipe { interval_cycles, latency_cycles: pipes.tensor.latency_cycles.saturating_sub(saved).max(interval_cycles) }
}
