//! Instructions that change which lanes run next, and where. The warp carries them out.

use warpline_parser::sass::Value;

use super::{Decoded, Decoder};
use crate::cpu::machine::{Predicate, Row, Source, WarpSync, WideSource};

/// Where a jump goes: `base`, plus a register if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) base: u64,
    pub(crate) register: Option<WideSource>,
}

/// What decides a branch that a warp takes as one.
#[derive(Clone, Copy)]
pub(crate) enum Agreement {
    /// The predicates hold in every active lane.
    All,
    Any,
    /// Whether they do and all of `lanes` are active is `converged`.
    Convergence {
        lanes: Source,
        converged: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum BarrierMode {
    Wait,
    /// Arrives without waiting.
    Arrive,
    /// Waits, and finds whether the predicate holds in every thread.
    All,
    /// Waits, and counts the threads in which it holds.
    Count,
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Control {
    /// A branch, a call or a return: return addresses are ordinary values in registers.
    Jump {
        target: Target,
        condition: Predicate,
    },
    /// A branch that all active lanes take, or none.
    JumpTogether {
        target: Target,
        condition: Predicate,
        agreement: Agreement,
    },
    Exit {
        condition: Predicate,
    },
    /// `BSSY`.
    OpenConvergence {
        barrier: u8,
        condition: Predicate,
    },
    /// `BSYNC`.
    Converge {
        barrier: u8,
        condition: Predicate,
    },
    /// `BREAK`.
    LeaveConvergence {
        barrier: u8,
        condition: Predicate,
    },
    /// `BMOV` to a register.
    SaveConvergence {
        barrier: u8,
        to: Row,
        clears: bool,
    },
    /// `BMOV` from one.
    RestoreConvergence {
        barrier: u8,
        from: Source,
    },
    SynchronizeWarp {
        lanes: Source,
        kind: WarpSync,
    },
    EndCollective,
    /// `BAR`. If `packed`, the count is in the upper half of its register.
    Barrier {
        mode: BarrierMode,
        number: Source,
        threads: Source,
        packed: bool,
        vote: Predicate,
    },
    /// `UCGABAR_ARV` and `UCGABAR_WAIT`, the two halves of the cluster's barrier.
    ArriveInCluster,
    WaitForCluster,
    Yield {
        condition: Predicate,
    },
    Sleep {
        nanoseconds: Source,
    },
    Trap,
}

impl Control {
    /// A predicate operand, which narrows the guard without showing in the trace's mask.
    pub(super) fn condition(&self) -> Predicate {
        match *self {
            Self::Jump { condition, .. }
            | Self::JumpTogether { condition, .. }
            | Self::Exit { condition }
            | Self::OpenConvergence { condition, .. }
            | Self::Converge { condition, .. }
            | Self::LeaveConvergence { condition, .. }
            | Self::Yield { condition } => condition,
            _ => Predicate::TRUE,
        }
    }
}

pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Control> {
    if matches!(decoder.mnemonic, "BSSY" | "BSYNC" | "BREAK") {
        decoder.hints(&["RECONVERGENT", "RELIABLE"]);
    }
    Ok(match decoder.mnemonic {
        "BRA" => branch(decoder)?,
        "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" | "CALL" | "RET" => {
            decoder.hints(&["NOINC", "NODEC", "REL", "ABS"]);
            Control::Jump { condition: decoder.optional_predicate(), target: target(decoder)? }
        }
        "EXIT" => {
            decoder.hints(&["KEEPREFCOUNT", "NO_ATEXIT"]);
            Control::Exit { condition: decoder.optional_predicate() }
        }
        "BSSY" => {
            let control =
                Control::OpenConvergence { condition: decoder.optional_predicate(), barrier: barrier(decoder)? };
            target(decoder)?;
            control
        }
        "BSYNC" => Control::Converge { condition: decoder.optional_predicate(), barrier: barrier(decoder)? },
        "BREAK" => Control::LeaveConvergence { condition: decoder.optional_predicate(), barrier: barrier(decoder)? },
        "BMOV" => move_barrier(decoder)?,
        "WARPSYNC" => synchronize_warp(decoder)?,
        "ENDCOLLECTIVE" => Control::EndCollective,
        "BAR" => block_barrier(decoder)?,
        "UCGABAR_ARV" => Control::ArriveInCluster,
        "UCGABAR_WAIT" => Control::WaitForCluster,
        "YIELD" => Control::Yield { condition: decoder.optional_predicate() },
        "NANOSLEEP" => {
            decoder.hints(&["WARP", "RAND", "SYNCS"]);
            Control::Sleep { nanoseconds: decoder.integer()? }
        }
        "BPT" => decoder.required(&[("TRAP", ())]).and_then(|()| decoder.number()).map(|_| Control::Trap)?,
        mnemonic => return Err(format!("the instruction {mnemonic} is unknown")),
    })
}

fn branch(decoder: &mut Decoder<'_>) -> Decoded<Control> {
    let condition = decoder.optional_predicate();
    let agreement = match decoder.choice(&[("DIV", false), ("CONV", true)]) {
        Some(converged) => {
            Agreement::Convergence { lanes: decoder.integer().unwrap_or(Source::immediate(!0)), converged }
        }
        None if decoder.flag("U") => decoder.choice(&[("ANY", Agreement::Any)]).unwrap_or(Agreement::All),
        None => return Ok(Control::Jump { condition, target: target(decoder)? }),
    };
    Ok(Control::JumpTogether { target: target(decoder)?, condition, agreement })
}

fn target(decoder: &mut Decoder<'_>) -> Decoded<Target> {
    let register = decoder.sized_integer(true).ok();
    if register.is_some() && decoder.remaining() == 0 {
        return Ok(Target { base: 0, register });
    }
    let is_absolute = decoder.mnemonic.starts_with('J') || decoder.statement.opcode.contains(".ABS");
    let base = decoder.take(|decoder, operand| match &operand.value {
        &Value::Target(offset) => Some(decoder.linkage.function_address + u64::from(offset)),
        Value::Symbol(name) => (decoder.linkage.address_of)(name),
        &Value::Integer(address) if is_absolute => Some(address as u64),
        &Value::Integer(offset) => Some(decoder.next_address().wrapping_add_signed(offset)),
        _ => None,
    })?;
    Ok(Target { base, register })
}

/// A convergence barrier, `B0` to `B15`.
fn barrier(decoder: &mut Decoder<'_>) -> Decoded<u8> {
    decoder.take(|_, operand| match &operand.value {
        Value::Name(name) => name.strip_prefix('B')?.parse().ok().filter(|&number| number < 16),
        _ => None,
    })
}

fn move_barrier(decoder: &mut Decoder<'_>) -> Decoded<Control> {
    decoder.required(&[("32", ())])?;
    Ok(match decoder.destination() {
        Ok(to) => Control::SaveConvergence { to, barrier: barrier(decoder)?, clears: decoder.flag("CLEAR") },
        Err(_) => Control::RestoreConvergence { barrier: barrier(decoder)?, from: decoder.integer()? },
    })
}

fn synchronize_warp(decoder: &mut Decoder<'_>) -> Decoded<Control> {
    let kind = decoder.choice(&[("EXCLUSIVE", WarpSync::Exclusive), ("COLLECTIVE", WarpSync::Collective)]);
    let lanes = if decoder.flag("ALL") { Source::immediate(!0) } else { decoder.integer()? };
    if kind == Some(WarpSync::Collective) {
        target(decoder)?;
    }
    Ok(Control::SynchronizeWarp { lanes, kind: kind.unwrap_or(WarpSync::Plain) })
}

fn block_barrier(decoder: &mut Decoder<'_>) -> Decoded<Control> {
    decoder.hints(&["DEFER_BLOCKING"]);
    let mode = match decoder.flag("RED") {
        true => {
            decoder.required(&[("AND", BarrierMode::All), ("OR", BarrierMode::Count), ("POPC", BarrierMode::Count)])?
        }
        false => decoder.required(&[("SYNC", BarrierMode::Wait), ("ARV", BarrierMode::Arrive)])?,
    };
    let (number, threads) = (decoder.integer()?, decoder.integer().unwrap_or(Source::ZERO));
    let packed = number == threads && number.constant().is_none();
    Ok(Control::Barrier { mode, number, threads, packed, vote: decoder.optional_predicate() })
}
