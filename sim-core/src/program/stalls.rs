//! Shortens the compiler's stall counts where a pipe is faster than the one that the code was compiled for.
//!
//! The compiler stalls a warp until the results that its next instruction reads are there, and until that instruction's
//! pipe is free. So a stall that ends just then is taken to be for that reason, and shrinks with it. All other
//! distances between dependent instructions are kept, and so is the order of the instructions.

use rustc_hash::FxHashMap;
use warpline_parser::{Class, Code, Opcode};

use super::{Gate, Op, RegisterId, operands};
use crate::gpu::Gpu;
use crate::gpu::parameters::{Pipe, Pipes};

/// What the compiler adds to a latency at most, when a result goes to another pipe.
const FORWARDING_CYCLES: u32 = 2;

/// The pipe of an instruction whose result the stall counts protect.
fn pipe_of<'a>(opcode: &Opcode<'_>, pipes: &'a Pipes) -> Option<&'a Pipe> {
    Some(match opcode.class {
        Class::Fp32 => &pipes.fp32,
        Class::IntegerMultiply => &pipes.imad,
        Class::WideMultiply => &pipes.imad_wide,
        Class::Alu => &pipes.alu,
        Class::Fp16 => &pipes.fp16,
        Class::Fp64 => &pipes.fp64,
        Class::Tensor => &pipes.tensor,
        Class::Uniform => &pipes.uniform,
        _ => return None,
    })
}

/// The pipes of the first GPU that ran code of this architecture, for which the compiler set its stall counts.
fn compiled_for(architecture: u32) -> Option<Pipes> {
    Gpu::preset(Gpu::preset_for(architecture)).ok().map(|gpu| gpu.parameters.pipes)
}

/// When an instruction issues, as compiled and with the new stall counts, and what a later one has to allow for it.
#[derive(Clone, Copy)]
struct Issue {
    compiled: u64,
    shortened: u64,
    /// The distance that the compiler had to keep, and by how much that has shrunk.
    distance: u32,
    gain: u32,
}

pub(super) fn shorten(code: &Code, ops: &mut [Op], pipes: &Pipes) {
    let Some(compiled_pipes) = compiled_for(code.architecture).filter(|compiled| compiled != pipes) else { return };
    let mut in_order: Vec<usize> = (0..ops.len()).collect();
    in_order.sort_by_key(|&index| ops[index].position);
    let (mut results, mut last_in_pipe) = (FxHashMap::<u16, Issue>::default(), [None; Gate::COUNT]);
    let (mut compiled, mut shortened, mut before) = (0, 0, None::<usize>);
    for index in in_order {
        let (instruction, op) = (&code.instructions[index], ops[index]);
        let opcode = Opcode::parse(&instruction.opcode);
        let operands = operands::of(instruction, &opcode);
        let places = |operands: &[operands::Operand]| -> Vec<u16> {
            operands.iter().flat_map(|operand| operand.registers()).map(|register| RegisterId::of(register).0).collect()
        };
        if let Some(before) = before.map(|before| &mut ops[before]) {
            compiled += u64::from(before.stall);
            let causes = places(&operands.read).into_iter().filter_map(|place| results.get(&place).copied());
            let (mut earliest, mut has_gained) = (shortened + 1, false);
            for cause in causes.chain(last_in_pipe[op.gate as usize]) {
                let distance = compiled - cause.compiled;
                let needed = distance.min(cause.distance.into());
                earliest = earliest.max(cause.shortened + needed.saturating_sub(cause.gain.into()));
                has_gained |= cause.gain > 0 && distance == needed;
            }
            // A stall for any other reason stays.
            if has_gained && op.follows(before) && before.gate != Gate::Branch {
                before.stall = before.stall.min((earliest - shortened) as u16);
            } else if op.follows(before) {
                before.stall = before.stall.max((earliest - shortened) as u16);
            }
            shortened += u64::from(before.stall);
        }
        let issue =
            |distance, now: u32, then: u32| Issue { compiled, shortened, distance, gain: then.saturating_sub(now) };
        let timings = pipe_of(&opcode, pipes).zip(pipe_of(&opcode, &compiled_pipes));
        let result = timings
            .map(|(now, then)| issue(then.latency_cycles + FORWARDING_CYCLES, now.latency_cycles, then.latency_cycles));
        for place in places(&operands.written) {
            match result {
                Some(result) => results.insert(place, result),
                None => results.remove(&place),
            };
        }
        last_in_pipe[op.gate as usize] = timings
            .filter(|_| op.gate != Gate::Fp32)
            .map(|(now, then)| issue(then.interval_cycles, now.interval_cycles, then.interval_cycles));
        before = Some(index);
    }
}
