//! What a site records besides its masks, and what that means in the trace.
//!
//! An item is 64 bits for each lane: the address that NVBit works out for a memory operand, or the contents of two
//! registers. Registers give the addresses that NVBit does not know, and the values that the model needs.

use warpline_parser::sass::{Address, Operand, Statement, Value};
use warpline_parser::{
    Addresses, Class, Detail, Instruction, KernelWriter, Launch, Mask, Opcode, Register, Run, WARP_SIZE,
};

use super::message::InstructionDescription;
use crate::error::Result;

/// `LDGSTS` has two addresses and a cache policy.
pub(super) const MAX_ITEMS: usize = 3;

/// Where bank 0 has the descriptor of an access without a cache policy: on Ampere and Ada, Hopper, and Blackwell.
const PLAIN_DESCRIPTORS: [u32; 3] = [0x118, 0x208, 0x358];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub source: Source,
    meaning: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// A memory operand, counted from 0.
    Operand(u8),
    /// The low word and the high one. A word without a register is 0.
    Registers(Option<Register>, Option<Register>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Meaning {
    Address,
    /// The low word times `scale`, plus the high word and `offset`, is an address in `window`.
    Offset {
        scale: u8,
        offset: i64,
        window: Window,
    },
    /// The last operand of an instruction for mbarriers.
    Value,
    /// The id and the number of threads of a barrier are these, plus the low word and the high one. If they are
    /// `packed` into one register, the number is in its upper half.
    Barrier {
        id: u32,
        threads: u32,
        packed: bool,
    },
    Sleep,
    CachePolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Window {
    ConstantBank,
    /// The trace gives the block's rank with such an address, whether or not the registers do.
    OwnSharedMemory,
    SharedMemoryOfCluster,
}

/// A run of one warp, with all that the trace has of it.
#[derive(Debug)]
pub(super) struct Step {
    pub run: Run,
    /// The lanes that came to it, with those that its guard turned off.
    pub active: Mask,
    /// For each memory operand, the address of each executing lane.
    pub addresses: Vec<Vec<u64>>,
    pub detail: Detail,
}

impl Step {
    pub(super) fn new(run: Run, active: Mask) -> Self {
        Self { run, active, addresses: Vec::new(), detail: Detail::default() }
    }

    pub(super) fn write(&self, warp: (u64, u32), writer: &mut KernelWriter<'_>) -> Result<()> {
        let mut scratch = [[0; WARP_SIZE - 1]; 2];
        let encoded = self.addresses.iter().zip(&mut scratch).map(|(each, scratch)| Addresses::encode(each, scratch));
        let addresses: Vec<_> = encoded.collect();
        if self.detail == Detail::default() {
            return Ok(writer.push(warp.0, warp.1, self.run, &addresses)?);
        }
        Ok(writer.push_with_detail(warp, self.run, &addresses, &self.detail)?)
    }
}

impl Item {
    pub(super) const FIRST_ADDRESS: Self = Self { source: Source::Operand(0), meaning: Meaning::Address };

    fn of_registers(low: Option<Register>, high: Option<Register>, meaning: Meaning) -> Self {
        Self { source: Source::Registers(low, high), meaning }
    }

    fn of_address(address: Address, window: Window) -> Self {
        let meaning = Meaning::Offset { scale: address.scale, offset: address.offset, window };
        Self::of_registers(Some(address.base), address.uniform, meaning)
    }

    /// Adds what its probe found in each lane to `step`, which is of the block with this `rank` in its cluster.
    pub(super) fn apply(&self, found: &[u64; WARP_SIZE], rank: u32, step: &mut Step) {
        let mask = step.run.mask;
        let each = || mask.lanes().map(|lane| found[lane]);
        let (first, detail) = (each().next().unwrap_or(0), &mut step.detail);
        match self.meaning {
            Meaning::Address => step.addresses.push(each().collect()),
            Meaning::Offset { scale, offset, window } => {
                let address = |words: u64| {
                    let sum = (words as u32).wrapping_mul(scale.into()).wrapping_add((words >> 32) as u32);
                    let sum = u64::from(sum.wrapping_add(offset as u32));
                    match window {
                        Window::ConstantBank => sum % (1 << 16),
                        Window::OwnSharedMemory => u64::from(rank) * Launch::WINDOW_BYTES + sum % Launch::WINDOW_BYTES,
                        Window::SharedMemoryOfCluster => sum,
                    }
                };
                step.addresses.push(each().map(address).collect());
            }
            Meaning::Value if each().all(|value| value == first) => detail.values.push(vec![first]),
            Meaning::Value => {
                detail.values.push((0..WARP_SIZE).map(|lane| found[lane] * u64::from(mask.0 >> lane & 1)).collect());
            }
            Meaning::Barrier { id, threads, packed } => {
                let (id, threads) = (first as u32 | id, (first >> 32) as u32 | threads);
                let threads = if packed { threads >> 16 } else { threads };
                detail.values = vec![vec![(id % 16).into()], vec![(threads % 4096).into()]];
            }
            Meaning::Sleep => {
                detail.pause_nanoseconds = each().max().unwrap_or(0).min(Detail::MAX_SLEEP_NANOSECONDS.into())
            }
            Meaning::CachePolicy => detail.cache_policy = first as u32,
        }
    }
}

/// The items of each instruction of a function. It lowers their `address_operands` to those that can be had.
pub(super) fn choose(function: &mut [Instruction], described: &[InstructionDescription]) -> Vec<Vec<Item>> {
    let lands_bytes_by_tma = function.iter().any(|instruction| {
        ["UTMALDG", "UBLKCP.S", "UBLKRED.S"].iter().any(|opcode| instruction.opcode.starts_with(opcode))
    });
    // The registers that hold the plain descriptor, as far as the order of the code shows.
    let mut plain_descriptors = Vec::new();
    let choose = |(instruction, described): (&mut Instruction, &InstructionDescription)| {
        let operands = Statement::parse(0, &described.text).map_or_else(Vec::new, |statement| statement.operands);
        let opcode = Opcode::parse(&instruction.opcode);
        let mut items = of_registers(&opcode, &operands, lands_bytes_by_tma).unwrap_or_else(|| {
            // What stands in the brackets of a texture instruction is a coordinate.
            let known = if opcode.class == Class::Texture { 0 } else { described.memory_operands.min(2) };
            let address = |operand| Item { source: Source::Operand(operand), meaning: Meaning::Address };
            (0..instruction.address_operands.min(known)).map(address).collect()
        });
        let is_address = |item: &&Item| matches!(item.meaning, Meaning::Address | Meaning::Offset { .. });
        instruction.address_operands = items.iter().filter(is_address).count() as u8;

        let descriptor = operands.iter().filter_map(memory).find_map(|address| address.descriptor);
        if let Some(policy) = descriptor.filter(|register| !items.is_empty() && !plain_descriptors.contains(register)) {
            items.push(Item::of_registers(Some(policy.plus(1)), None, Meaning::CachePolicy));
        }
        let loads_plain = instruction.constant.is_some_and(|at| at.bank == 0 && PLAIN_DESCRIPTORS.contains(&at.offset));
        let copies_plain = matches!(opcode.mnemonic, "R2UR" | "MOV" | "UMOV")
            && instruction.sources.iter().any(|source| plain_descriptors.contains(source));
        plain_descriptors.retain(|register| !instruction.destinations.contains(register));
        if loads_plain || copies_plain {
            plain_descriptors.extend(&instruction.destinations);
        }
        items
    };
    function.iter_mut().zip(described).map(choose).collect()
}

/// The items of an instruction for which NVBit's addresses are not enough.
fn of_registers(opcode: &Opcode<'_>, operands: &[Operand], lands_bytes_by_tma: bool) -> Option<Vec<Item>> {
    let address = operands.iter().find_map(memory);
    let variable = |operand: &Operand| operand.register().filter(|at| !at.is_constant() && !operand.is_predicate());
    Some(match opcode.mnemonic {
        "LDC" => {
            let Value::Constant(_, address) = operands.last()?.value else { return None };
            let is_indexed = !address.base.is_constant() || address.uniform.is_some();
            Vec::from_iter(is_indexed.then(|| Item::of_address(address, Window::ConstantBank)))
        }
        "SYNCS" => {
            let window = if opcode.has("RED") { Window::SharedMemoryOfCluster } else { Window::OwnSharedMemory };
            let value = variable(operands.last()?);
            // TMA's transfers are not in the trace, so a phase that counted their bytes would never end.
            let counts_bytes = opcode.has("ARRIVE") && !opcode.has("ART0");
            let is_wanted = opcode.has("PHASECHK") || value.is_some() && !(counts_bytes && lands_bytes_by_tma);
            let high = value.filter(|_| opcode.has("EXCH")).map(|low| low.plus(1));
            let value = is_wanted.then(|| Item::of_registers(value, high, Meaning::Value));
            [Item::of_address(address?, window)].into_iter().chain(value).collect()
        }
        "ARRIVES" => vec![Item::of_address(address?, Window::OwnSharedMemory)],
        // The pair of registers holds the destination and the mbarrier.
        "STAS" | "REDAS" => {
            let (address, window) = (address?, Window::SharedMemoryOfCluster);
            let second = Meaning::Offset { scale: 1, offset: 0, window };
            let (base, uniform) = (address.base.plus(1), address.uniform.map(|register| register.plus(1)));
            let mbarrier = Item::of_registers(Some(base), uniform, second);
            vec![Item::of_address(address, window), mbarrier]
        }
        "BAR" => {
            let [low, high] = [0, 1].map(|position| operands.get(position).and_then(variable));
            let [id, threads] = [0, 1].map(|position| match operands.get(position).map(|operand| &operand.value) {
                Some(&Value::Integer(number)) => number as u32,
                _ => 0,
            });
            low.or(high)?;
            vec![Item::of_registers(low, high, Meaning::Barrier { id, threads, packed: low == high })]
        }
        "NANOSLEEP" => vec![Item::of_registers(Some(variable(operands.last()?)?), None, Meaning::Sleep)],
        _ => return None,
    })
}

fn memory(operand: &Operand) -> Option<Address> {
    if let Value::Memory(address) = operand.value { Some(address) } else { None }
}
