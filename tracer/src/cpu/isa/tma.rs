//! The instructions of the Tensor Memory Accelerator (TMA): bulk copies, tensor copies, and their reductions and
//! prefetches. Each runs once for the warp, takes its operands from runs of uniform registers, and completes at once.

use std::array::from_fn;

use warpline_parser::sass::Value;
use warpline_parser::{Space, Transfers};

use super::address::AddressSource;
use super::atomic::{Element, Update};
use super::boxes::Rows;
use super::transfer::{Reduction, Tile, clear_shared};
use super::{Decoded, Decoder, access};
use crate::cpu::machine::{Access, Fault, Row, Step, TensorMap};

/// A run of uniform registers, written `[UR4]`.
#[derive(Clone, Copy)]
struct Operands(Row);

impl Operands {
    fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        decoder.take(|_, operand| match operand.value {
            Value::Memory(address) if address.offset == 0 => Row::of(address.uniform?).map(Self),
            _ => None,
        })
    }

    fn word(self, step: &Step<'_>, index: usize) -> u32 {
        step.registers.row(self.0.plus(index))[0]
    }

    fn address(self, step: &Step<'_>) -> u64 {
        u64::from(self.word(step, 1)) << 32 | u64::from(self.word(step, 0))
    }
}

/// The last operands: a register with two halves, of which the upper is the mask of a multicast, and a cache policy.
#[derive(Clone, Copy)]
struct Options {
    halves: Operands,
    multicasts: bool,
}

impl Options {
    fn decode(decoder: &mut Decoder<'_>) -> Self {
        let halves = Operands(decoder.row().unwrap_or(Row::ZERO));
        _ = decoder.take(|_, operand| matches!(operand.value, Value::Policy(_)).then_some(()));
        Self { halves, multicasts: decoder.flag("MULTICAST") }
    }

    fn lower_half(self, step: &Step<'_>) -> u32 {
        self.halves.word(step, 0) & 0xffff
    }

    fn multicast(self, step: &Step<'_>) -> Option<u32> {
        self.multicasts.then(|| self.halves.word(step, 0) >> 16)
    }
}

/// `UBLKCP` and `UBLKRED`, whose modifiers name the space of the destination and then that of the source.
pub(super) fn bulk(decoder: &mut Decoder<'_>) -> Decoded {
    let spaces = [("G", Space::Global), ("S", Space::Shared)];
    let spaces = (decoder.required(&spaces)?, decoder.required(&spaces)?);
    let update = (decoder.mnemonic == "UBLKRED").then(|| decoder.required(&Update::NAMES[..8])).transpose()?;
    let reduction = update.map(|update| Reduction { update, element: Element::decode(decoder) });
    let (to, from, options) = (Operands::decode(decoder)?, Operands::decode(decoder)?, Options::decode(decoder));
    access(move |step| {
        let bytes = 16 * options.lower_half(step);
        let tile = |operands: Operands| Tile::plain(operands.word(step, 0), bytes);
        let transfers = match spaces {
            (Space::Global, _) => tile(from).store(step, &Rows::plain(to.address(step), bytes), reduction),
            (_, Space::Global) => {
                let rows = Rows::plain(from.address(step), bytes);
                tile(to).load(step, &rows, to.word(step, 1), options.multicast(step))
            }
            _ => tile(from).send(step, to.word(step, 0), to.word(step, 1), reduction),
        };
        record(step, transfers?)
    })
}

/// `UBLKPF`. Like any prefetch it never faults, and only the trace shows it.
pub(super) fn prefetch_bulk(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.required(&[("L2", ())])?;
    let (from, options) = (Operands::decode(decoder)?, Options::decode(decoder));
    access(move |step| record(step, Rows::plain(from.address(step), 16 * options.lower_half(step)).transfers()))
}

/// `UMEMSETS`: clears a number of 64-bit words in shared memory.
pub(super) fn clear(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.required(&[("64", ())])?;
    let to = AddressSource::decode_in(decoder, Space::Shared)?;
    decoder.take(|_, value| value.register().filter(|register| register.is_constant()))?;
    let count = Operands(decoder.row()?);
    access(move |step| clear_shared(step, to.read_in_own_block(step)[0] as u32, count.word(step, 0).saturating_mul(8)))
}

/// `UGETNEXTWORKID`: a block asks to take over one that has not started. A GPU may always refuse that, and we do.
pub(super) fn refuse_work(decoder: &mut Decoder<'_>) -> Decoded {
    const ANSWER_BYTES: u32 = 16;
    decoder.required(&[("SELFCAST", ())])?;
    let (answer, mbarrier) = (Operands::decode(decoder)?, Operands::decode(decoder)?);
    access(move |step| {
        step.activity.asked_for_work = true;
        let answer = Tile::plain(answer.word(step, 0), ANSWER_BYTES);
        let transfers = answer.receive(step, &[0; 4], mbarrier.word(step, 0), None)?;
        record(step, transfers)
    })
}

/// `UTMALDG`, `UTMASTG`, `UTMAREDG` and `UTMAPF`.
pub(super) fn tensor(decoder: &mut Decoder<'_>) -> Decoded {
    let rank = decoder.required(&[("1D", 1), ("2D", 2), ("3D", 3), ("4D", 4), ("5D", 5)])?;
    let (is_im2col, loads) = (decoder.flag("IM2COL"), decoder.mnemonic == "UTMALDG");
    let prefetches = decoder.mnemonic == "UTMAPF" && decoder.flag("L2");
    let update = (decoder.mnemonic == "UTMAREDG").then(|| decoder.required(&Update::NAMES[..8])).transpose()?;
    let (operands, map, options) = (Operands::decode(decoder)?, Operands::decode(decoder)?, Options::decode(decoder));
    // The coordinates follow the address in shared memory and the mbarrier, where there are such.
    let first = usize::from(!prefetches) + usize::from(loads);
    // The offsets of im2col share 16 bits.
    let offset_bits = 16 / (rank.max(3) - 2);
    access(move |step| {
        let lane = step.first_lane();
        let map = read_map(step, map.address(step), rank, is_im2col)?;
        let corner = from_fn(|at| if at < rank { i64::from(operands.word(step, first + at) as i32) } else { 0 });
        let offsets = if is_im2col { i64::from(options.lower_half(step)) } else { 0 };
        let offsets = from_fn(|at| offsets >> (at * offset_bits) & ((1 << offset_bits) - 1));
        let rows = Rows::of_tensor(&map, corner, offsets).map_err(|cause| Fault::new(lane, cause))?;
        let tile = Tile::of_tensor(operands.word(step, 0), rows.bytes(), &map);
        let transfers = if prefetches {
            rows.transfers()
        } else if loads {
            tile.load(step, &rows, operands.word(step, 1), options.multicast(step))?
        } else if !is_im2col && corner.iter().any(|&index| index < 0) {
            return Err(Fault::new(
                lane,
                format_args!("stores a box at {:?}, but only loads may start below 0", &corner[..rank]),
            ));
        } else {
            let refusal = || Fault::new(lane, format_args!("has no such reduction for {:?} elements", map.element));
            let reduction = update.map(|update| Reduction::of_tensor(update, map.element).ok_or_else(refusal));
            tile.store(step, &rows, reduction.transpose()?)?
        };
        record(step, transfers)
    })
}

/// Reads the map anew for each copy, so that a kernel's edits need no invalidation.
fn read_map(step: &mut Step<'_>, address: u64, rank: usize, is_im2col: bool) -> Result<TensorMap, Fault> {
    let access = Access { space: Space::Global, bytes: TensorMap::BYTES, writes: false };
    let location = step.locate_run(access, address, TensorMap::ALIGNMENT).map_err(|fault| {
        Fault::new(
            fault.lane,
            format_args!("needs a tensor map in global memory or a __grid_constant__, and {}", fault.cause),
        )
    })?;
    let cause = match TensorMap::decode(&from_fn(|word| step.memory.load(location.plus_words(word)))) {
        None | Some(TensorMap { address: 0, .. }) => "is not valid. cuTensorMapEncodeTiled makes one".to_owned(),
        Some(map) if map.rank != rank => format!("has {} dimensions and not {rank}", map.rank),
        Some(map) if (map.pixels > 0) != is_im2col => format!("is {}for im2col", if is_im2col { "not " } else { "" }),
        Some(map) if map.interleave != 0 => "is interleaved. The CPU back end cannot run that".to_owned(),
        Some(map) => return Ok(map),
    };
    Err(Fault::new(step.first_lane(), format_args!("uses the tensor map at {address:#x}, which {cause}")))
}

fn record(step: &mut Step<'_>, transfers: Transfers) -> Result<(), Fault> {
    step.detail.transfers = Some(transfers);
    Ok(())
}
