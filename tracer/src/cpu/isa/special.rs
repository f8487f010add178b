//! Special registers, and the instructions that do nothing but take time.

use std::sync::atomic::{Ordering, fence};

use warpline_parser::sass::Value;

use super::{Decoded, Decoder, compute};
use crate::cpu::machine::{LOCAL_BASE, Lanes, Row, SHARED_BASE, Step, each};

#[derive(Clone, Copy)]
enum Special {
    /// A coordinate of `threadIdx`.
    Thread(usize),
    /// The same for all lanes.
    OfWarp(fn(&Step<'_>) -> u32),
    OfLane(fn(&Step<'_>) -> Lanes),
}

impl Special {
    fn named(name: &str) -> Option<Self> {
        use Special::{OfLane, OfWarp, Thread};
        Some(match name {
            "SR_TID.X" => Thread(0),
            "SR_TID.Y" => Thread(1),
            "SR_TID.Z" => Thread(2),
            "SR_CTAID.X" => OfWarp(|step| step.place.block.x),
            "SR_CTAID.Y" => OfWarp(|step| step.place.block.y),
            "SR_CTAID.Z" => OfWarp(|step| step.place.block.z),
            "SR_LANEID" => OfLane(|_| each(|lane| lane as u32)),
            "SR_EQMASK" => OfLane(|_| each(|lane| 1 << lane)),
            "SR_LTMASK" => OfLane(|_| each(|lane| !(!0 << lane))),
            "SR_LEMASK" => OfLane(|_| each(|lane| !(!1 << lane))),
            "SR_GTMASK" => OfLane(|_| each(|lane| !1 << lane)),
            "SR_GEMASK" => OfLane(|_| each(|lane| !0 << lane)),
            "SR_VIRTID" => OfLane(|step| each(|lane| step.place.sm << 20 | step.place.slot << 8 | lane as u32)),
            "SR_VIRTUALSMID" => OfWarp(|step| step.place.sm),
            "SR_VIRTCFG" => OfWarp(|step| step.place.slots << 8),
            "SR_SMEMSZ" => OfWarp(|step| step.place.windows.shared_bytes as u32),
            "SR_SWINHI" => OfWarp(|_| (SHARED_BASE >> 32) as u32),
            "SR_LWINHI" => OfWarp(|_| (LOCAL_BASE >> 32) as u32),
            "SR_LMEMHIOFF" => OfWarp(|step| step.place.windows.stack_bottom() as u32),
            "SR_CLOCKLO" => OfWarp(|step| step.clock as u32),
            "SR_CLOCKHI" => OfWarp(|step| (step.clock >> 32) as u32),
            "SR_GLOBALTIMERLO" => OfWarp(|step| nanoseconds(step) as u32),
            "SR_GLOBALTIMERHI" => OfWarp(|step| (nanoseconds(step) >> 32) as u32),
            "SR_CgaCtaId" => OfWarp(|step| step.place.windows.rank),
            // It picks the constants of the preferred shape of clusters, and no launch gets that here.
            "SR_CgaSize" => OfWarp(|_| 0),
            "SRZ" => OfWarp(|_| 0),
            // The performance counters count nothing unless a profiler has set them up.
            "SR_PM0" | "SR_PM1" | "SR_PM2" | "SR_PM3" | "SR_PM4" | "SR_PM5" | "SR_PM6" | "SR_PM7" => OfWarp(|_| 0),
            _ => return None,
        })
    }

    #[inline(always)]
    fn copy(self, step: &mut Step<'_>, to: Row) {
        match self {
            Self::Thread(axis) => step.write(to, &step.place.thread[axis]),
            Self::OfWarp(value) => step.write(to, &[value(step); 32]),
            Self::OfLane(values) => step.write(to, &values(step)),
        }
    }
}

fn nanoseconds(step: &Step<'_>) -> u64 {
    step.clock * 1000 / u64::from(step.clock_mhz)
}

pub(super) fn read(decoder: &mut Decoder<'_>) -> Decoded {
    let is_wide = decoder.mnemonic.starts_with("CS2") && !decoder.flag("32");
    let (to, name) = (decoder.destination()?, decoder.name()?);
    let find = |name: &str| Special::named(name).ok_or_else(|| format!("the special register {name} is unknown"));
    let upper_name = name.strip_suffix("LO").map_or(name.to_owned(), |stem| format!("{stem}HI"));
    let (low, high) = (find(name)?, is_wide.then(|| find(&upper_name)).transpose()?);
    compute(
        #[inline(always)]
        move |step| {
            low.copy(step, to);
            if let Some(high) = high {
                high.copy(step, to.plus(1));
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
        "CCTL" | "CCTLL" => &[
            "E", "C", "I", "U", "PF1", "PF2", "WB", "IV", "IVALL", "IVALLP", "WBALL", "WBALLP", "RML2", "DML2", "LDCU",
            "DEEP",
        ],
        "DEPBAR" => &["LE"],
        "WARPGROUP" => &["ARRIVE", "DEPBAR", "LE"],
        "UTMACCTL" => &["PF", "IV", "IVALL"],
        "FENCE" => &["VIEW", "ASYNC", "S", "G"],
        _ => &[],
    });
    decoder.skip_operands();
    compute(|_| fence(Ordering::AcqRel))
}
