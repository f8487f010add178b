//! The input of `script` in `mock/program.cpp`: kernels, and what their warps execute in what order.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use warpline_parser::sass::{Statement, Value};
use warpline_parser::{Addresses, Batch, Code, Detail, Instruction, Kernel, Launch, Mask, Register, Run, WarpReader};

use super::{Capture, cubins, mock_program};

pub struct Script {
    pub capture: Capture,
    file: BufWriter<File>,
}

/// Instructions that a warp executes with one mask. Only the first can have a guard, addresses or a detail.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Piece {
    pub run: Run,
    /// For each operand: whether it is strided, the stride, the base, and any deltas.
    pub operands: Vec<Vec<u64>>,
    pub detail: Option<Box<Detail>>,
}

impl Piece {
    pub fn addresses(&self, operand: usize) -> Vec<u64> {
        let [is_strided, stride, base, ref deltas @ ..] = self.operands[operand][..] else { unreachable!() };
        let step = |rank: usize| if is_strided == 1 { stride } else { deltas.get(rank).copied().unwrap_or(0) };
        let advance = |address: &mut u64, rank| Some(std::mem::replace(address, address.wrapping_add(step(rank))));
        (0..self.run.mask.count()).scan(base, advance).collect()
    }
}

pub fn pieces(reader: &mut dyn WarpReader, code: &Code) -> Vec<Piece> {
    let (mut pieces, mut batch) = (Vec::<Piece>::new(), Batch::default());
    while reader.read_more(&mut batch).unwrap() {
        for step in batch.instructions(code) {
            let Instruction { guard, address_operands, pc, .. } = step.instruction;
            let is_plain = guard.is_none() && *address_operands == 0 && *pc > 0 && step.detail.is_none();
            if let Some(Piece { run, .. }) = pieces.last_mut()
                && is_plain
                && (run.first + run.length, run.mask) == (step.index, step.mask)
                && code.instructions[run.first as usize].guard.is_none()
            {
                run.length += 1;
                continue;
            }
            let encode = |operand| match operand {
                Addresses::Strided { base, stride } => vec![1, stride as u64, base],
                Addresses::Deltas { base, deltas } => {
                    [0, 0, base].into_iter().chain(deltas.iter().map(|&delta| delta as u64)).collect()
                }
            };
            let (run, detail) = (Run { first: step.index, length: 1, mask: step.mask }, step.detail.cloned());
            pieces.push(Piece { run, operands: step.addresses().map(encode).collect(), detail: detail.map(Box::new) });
        }
    }
    pieces
}

impl Script {
    pub fn new() -> Self {
        let capture = Capture::new(&[]);
        let file = BufWriter::new(File::create(capture.folder.path().join("script")).unwrap());
        Self { capture, file }
    }

    /// Has the mock execute it, and gives the messages of `trace`.
    pub fn run(&mut self) -> String {
        self.file.flush().unwrap();
        let script = File::open(self.capture.folder.path().join("script")).unwrap();
        self.capture.command.arg(mock_program()).arg("script").stdin(script);
        let (output, messages) = self.capture.run();
        assert!(output.status.success() && !messages.contains("may be incomplete"), "{messages}");
        messages
    }

    fn numbers(&mut self, numbers: &[u64]) {
        numbers.iter().for_each(|number| self.file.write_all(&number.to_le_bytes()).unwrap());
    }

    fn text(&mut self, text: &str) {
        self.numbers(&[text.len() as u64]);
        self.file.write_all(text.as_bytes()).unwrap();
    }

    pub fn begin_kernel(&mut self, launch: &Launch, code: &Code, cubin: &Path) {
        let functions: Vec<_> = code.instructions.chunk_by(|a, b| a.function == b.function).collect();
        self.numbers(&[launch.grid.volume(), launch.block.volume(), launch.blocks_per_cluster()]);
        self.numbers(&[code.architecture.into(), functions.len() as u64]);
        for function in functions {
            self.text(if function[0].function == 0 { &code.name } else { "callee" });
            self.text(cubin.to_str().unwrap());
            self.numbers(&[function.len() as u64]);
            function.iter().for_each(|instruction| self.text(&instruction.to_string()));
        }
    }

    pub fn piece(&mut self, [block, warp]: [u64; 2], piece: &Piece, active: Mask, code: &Code) {
        let (Piece { run, operands, .. }, first) = (piece, &code.instructions[piece.run.first as usize]);
        self.numbers(&[run.length.into(), first.function.into(), (first.pc / 16).into(), block, warp]);
        self.numbers(&[active.0.into(), run.mask.0.into(), operands.len() as u64]);
        operands.iter().for_each(|operand| self.numbers(operand));
        let registers = registers(piece, first);
        self.numbers(&[registers.len() as u64]);
        for (register, values) in registers {
            self.text(&register.to_string());
            self.numbers(&values);
        }
    }

    pub fn end_kernel(&mut self) {
        self.numbers(&[0]);
    }

    /// A kernel of `program` as the CPU back end has recorded it. Each warp runs until it has to wait for a write.
    pub fn kernel(&mut self, Kernel { launch, code, blocks }: &Kernel, program: &Path) {
        let cubin = self.capture.folder.path().join("cubin");
        if !cubin.exists() {
            let own = cubins(&fs::read(program).unwrap()).find(|cubin| cubin.kernel(&code.name).is_some());
            fs::write(&cubin, own.unwrap().bytes()).unwrap();
        }
        self.begin_kernel(launch, code, &cubin);
        let (mut waiting, mut writes) = (VecDeque::new(), BTreeMap::new());
        for block in (0..blocks.count()).map(|n| blocks.open(n).unwrap()) {
            for (warp, mut reader) in (0..).zip(block.warps) {
                let mut rest = VecDeque::from(pieces(&mut *reader, code));
                self.advance([block.index, warp], &mut rest, &mut writes, code);
                waiting.extend((!rest.is_empty()).then_some(([block.index, warp], rest)));
            }
        }
        while let Some((warp, mut rest)) = waiting.pop_front() {
            self.advance(warp, &mut rest, &mut writes, code);
            waiting.extend((!rest.is_empty()).then_some((warp, rest)));
        }
        self.end_kernel();
    }

    fn advance(&mut self, warp: [u64; 2], rest: &mut VecDeque<Piece>, writes: &mut BTreeMap<u64, u32>, code: &Code) {
        while let Some(piece) = rest.front() {
            let first = &code.instructions[piece.run.first as usize];
            if let Some(detail) = piece.detail.as_ref().filter(|_| !first.opcode.starts_with("SYNCS")) {
                // The word of a lane. An offset in shared memory is told apart by its block.
                let word = |lane: usize| {
                    let address = piece.addresses(0)[Mask(piece.run.mask.0 & ((1 << lane) - 1)).count()] & !3;
                    if address < Launch::WINDOW_BYTES { address | warp[0] << 48 } else { address }
                };
                if detail.waits.iter().any(|&(lane, count)| writes.get(&word(lane.into())) < Some(&count)) {
                    return;
                }
                detail.signals.lanes().for_each(|lane| *writes.entry(word(lane)).or_default() += 1);
            }
            // A trace lacks the lanes that a guard turned off. They show in the instruction after it.
            let next = rest.get(1).filter(|next| first.guard.is_some() && next.run.first == piece.run.first + 1);
            self.piece(warp, piece, Mask(piece.run.mask.0 | next.map_or(0, |next| next.run.mask.0)), code);
            rest.pop_front();
        }
    }
}

/// What the registers of an instruction must have held, by lane, for it to have these addresses and this detail.
fn registers(piece: &Piece, instruction: &Instruction) -> Vec<(Register, [u64; 32])> {
    let mnemonic = instruction.opcode.split('.').next().unwrap();
    let has_own_addresses = ["LDC", "SYNCS", "ARRIVES", "STAS", "REDAS"].contains(&mnemonic);
    if piece.run.mask.is_empty() || piece.detail.is_none() && (!has_own_addresses || piece.operands.is_empty()) {
        return Vec::new();
    }
    let operands = Statement::parse(0, &instruction.to_string()).unwrap().operands;
    let (detail, mut registers) = (piece.detail.clone().unwrap_or_default(), Vec::new());
    let plus = |register, more: usize| match register {
        Register::General(number) => Register::General(number.saturating_add(more as u8)),
        Register::Uniform(number) => Register::Uniform(number + more as u8),
        predicate => predicate,
    };
    for operand in &operands {
        let (Value::Memory(address) | Value::Constant(_, address)) = operand.value else { continue };
        registers.extend(address.descriptor.map(|low| (plus(low, 1), [detail.cache_policy.into(); 32])));
        for n in (0..piece.operands.len()).filter(|_| has_own_addresses) {
            let (mut sums, offset) = ([0; 32], if n == 0 { address.offset as u64 } else { 0 });
            piece.run.mask.lanes().zip(piece.addresses(n)).for_each(|(lane, at)| sums[lane] = at.wrapping_sub(offset));
            match address.uniform.filter(|uniform| !uniform.is_constant()).map(|uniform| plus(uniform, n)) {
                Some(uniform) if address.base.is_constant() => registers.push((uniform, sums)),
                Some(uniform) => {
                    registers
                        .extend([(uniform, [8; 32]), (plus(address.base, n), sums.map(|sum| sum.wrapping_sub(8)))]);
                }
                None => registers.push((plus(address.base, n), sums)),
            }
        }
    }
    let value = |n: usize| {
        let values = detail.values.get(n).map_or(&[0][..], Vec::as_slice);
        std::array::from_fn::<u64, 32, _>(|lane| values[lane % values.len()])
    };
    let (register, last) = (|n: usize| operands.get(n)?.register(), operands.len().saturating_sub(1));
    let mut set = |register: Option<Register>, values| registers.extend(register.map(|register| (register, values)));
    match mnemonic {
        "SYNCS" if instruction.opcode.contains("PHASECHK") && detail.values.is_empty() => {
            let phases = detail.waits.first().map_or(0, |&(_, phases)| u64::from(phases));
            set(register(last), [(1 - phases % 2) << 31; 32]);
        }
        "SYNCS" => {
            set(register(last), value(0));
            let high = register(last).filter(|_| instruction.opcode.contains("EXCH")).map(|low| plus(low, 1));
            set(high, value(0).map(|value| value >> 32));
        }
        "BAR" if register(0) == register(1) => set(register(0), [value(1)[0] << 16 | value(0)[0]; 32]),
        "BAR" => [0, 1].into_iter().for_each(|n| set(register(n), value(n))),
        "NANOSLEEP" => set(register(last), [detail.pause_nanoseconds; 32]),
        _ => {}
    }
    registers
}
