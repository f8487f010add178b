//! Special registers, and the instructions that do nothing but take time.

use std::sync::atomic::{Ordering, fence};

use warpline_parser::sass::Value;

use super::{Decoded, Decoder, compute};
use crate::cpu::machine::{LOCAL_BASE, Lanes, Row, SHARED_BASE, Step, each};

type Special = fn(&Step<'_>) -> Lanes;

fn special_register(name: &str) -> Option<Special> {
    Some(match name {
        "SR_TID.X" => |step| step.place.thread[0],
        "SR_TID.Y" => |step| step.place.thread[1],
        "SR_TID.Z" => |step| step.place.thread[2],
        "SR_CTAID.X" => |step| [step.place.block.x; 32],
        "SR_CTAID.Y" => |step| [step.place.block.y; 32],
        "SR_CTAID.Z" => |step| [step.place.block.z; 32],
        "SR_LANEID" => |_| each(|lane| lane as u32),
        "SR_EQMASK" => |_| each(|lane| 1 << lane),
        "SR_LTMASK" => |_| each(|lane| !(!0 << lane)),
        "SR_LEMASK" => |_| each(|lane| !(!1 << lane)),
        "SR_GTMASK" => |_| each(|lane| !1 << lane),
        "SR_GEMASK" => |_| each(|lane| !0 << lane),
        "SR_VIRTID" => |step| each(|lane| step.place.sm << 20 | step.place.slot << 8 | lane as u32),
        "SR_VIRTUALSMID" => |step| [step.place.sm; 32],
        "SR_VIRTCFG" => |step| [step.place.slots << 8; 32],
        "SR_SMEMSZ" => |step| [step.place.windows.shared_bytes as u32; 32],
        "SR_SWINHI" => |_| [(SHARED_BASE >> 32) as u32; 32],
        "SR_LWINHI" => |_| [(LOCAL_BASE >> 32) as u32; 32],
        "SR_LMEMHIOFF" => |step| [step.place.windows.stack_bottom() as u32; 32],
        "SR_CLOCKLO" => |step| [step.clock as u32; 32],
        "SR_CLOCKHI" => |step| [(step.clock >> 32) as u32; 32],
        "SR_GLOBALTIMERLO" => |step| [nanoseconds(step) as u32; 32],
        "SR_GLOBALTIMERHI" => |step| [(nanoseconds(step) >> 32) as u32; 32],
        "SR_CgaCtaId" => |step| [step.place.windows.rank; 32],
        "SRZ" => |_| [0; 32],
        // The performance counters count nothing unless a profiler has set them up.
        "SR_PM0" | "SR_PM1" | "SR_PM2" | "SR_PM3" | "SR_PM4" | "SR_PM5" | "SR_PM6" | "SR_PM7" => |_| [0; 32],
        _ => return None,
    })
}

fn nanoseconds(step: &Step<'_>) -> u64 {
    step.clock * 1000 / u64::from(step.clock_mhz)
}

pub(super) fn read(decoder: &mut Decoder<'_>) -> Decoded {
    let is_wide = decoder.mnemonic == "CS2R" && !decoder.flag("32");
    let (to, name) = (decoder.destination()?, decoder.name()?);
    let find = |name: &str| special_register(name).ok_or_else(|| format!("the special register {name} is unknown"));
    let upper_name = name.strip_suffix("LO").map_or(name.to_owned(), |stem| format!("{stem}HI"));
    let (low, high) = (find(name)?, is_wide.then(|| find(&upper_name)).transpose()?);
    compute(
        #[inline(always)]
        move |step| {
            step.write(to, &low(step));
            if let Some(high) = high {
                step.write(to.plus(1), &high(step));
            }
        },
    )
}

pub(super) fn barrier_result(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.required(&[("RESULT", ())])?;
    let (count, holds) = (decoder.destination()?, decoder.optional_predicate());
    compute(move |step| {
        step.write(count, &[step.barrier_result.count; 32]);
        step.set(holds, if step.barrier_result.holds { !0 } else { 0 });
    })
}

/// `RPCMOV`: to or from a half of `Rpc`.
pub(super) fn move_rpc(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.required(&[("32", ())])?;
    let half = |decoder: &mut Decoder<'_>| {
        decoder.take(|_, operand| match &operand.value {
            Value::Name(name) => ["Rpc.LO", "Rpc.HI"].iter().position(|half| half == name).map(|at| Row::RPC.plus(at)),
            _ => None,
        })
    };
    let to = decoder.destination().or_else(|_| half(decoder))?;
    let from = decoder.row().or_else(|_| half(decoder))?;
    compute(move |step| step.write(to, &step.registers.row(from).clone()))
}

/// `LEPC`: the address of this instruction or of a label.
pub(super) fn program_counter(decoder: &mut Decoder<'_>) -> Decoded {
    let to = decoder.destination()?;
    let label = decoder.take(|_, operand| if let Value::Target(offset) = operand.value { Some(offset) } else { None });
    let address = label.map_or(decoder.address(), |offset| decoder.linkage.function_address + u64::from(offset));
    compute(move |step| step.write_wide(to, &[address; 32]))
}

/// Fences, cache control and waits for dependences: every instruction here completes before the next begins, so
/// only the program's own threads could see accesses out of order.
pub(super) fn no_effect(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(match decoder.mnemonic {
        "MEMBAR" => &["SC", "ALL", "CTA", "SM", "GPU", "VC", "SYS", "MMIO"],
        "CCTL" | "CCTLL" => {
            &["E", "C", "I", "U", "PF1", "PF2", "WB", "IV", "IVALL", "IVALLP", "WBALL", "WBALLP", "RML2", "DML2"]
        }
        "DEPBAR" => &["LE"],
        "WARPGROUP" => &["ARRIVE", "DEPBAR", "LE"],
        "UTMACCTL" => &["PF", "IV", "IVALL"],
        "FENCE" => &["VIEW", "ASYNC", "S", "G"],
        _ => &[],
    });
    decoder.skip_operands();
    compute(|_| fence(Ordering::AcqRel))
}
