//! The instruction set. Each opcode has one function that takes its modifiers and operands from a [`Decoder`] and
//! returns a closure that executes it for 32 lanes. Whatever that function leaves unread makes the instruction an error.

mod access;
mod address;
mod async_copy;
mod atomic;
mod bits;
mod boxes;
mod compare;
mod control;
mod convert;
mod decoder;
mod exchange;
mod float;
mod half;
#[cfg(target_arch = "x86_64")]
mod half_product;
mod integer;
mod matrices;
mod mbarrier;
mod rounding;
mod sampling;
mod scales;
mod special;
mod tensor;
mod texture;
mod tma;
mod transfer;
mod warpgroup;
mod wide;

use warpline_parser::sass::{Statement, Value};
use warpline_parser::{Class, Opcode};

pub(crate) use control::{Agreement, BarrierMode, Control, Target};
use decoder::Decoder;
pub(crate) use decoder::Linkage;
pub(crate) use mbarrier::{PhaseCheck, Phases};

use super::machine::{Fault, Lanes, PlainSource, PlainSources, Predicate, Row, Source, Step};

/// A decoded instruction.
pub(crate) struct Operation {
    pub(crate) guard: Predicate,
    pub(crate) action: Action,
    /// [`Control::condition`], ready at hand.
    pub(crate) condition: Predicate,
    /// The register with the upper half of an access's cache policy. It is [`Row::ZERO`] if there is none.
    pub(crate) cache_policy: Row,
    /// How many instructions from this one on only compute, in all lanes of their path. They can run as one.
    pub(crate) stretch: u32,
}

type Offer = Box<dyn Fn(&Step<'_>) -> Lanes<u64> + Send + Sync>;
type Take = Box<dyn Fn(&mut Step<'_>, &Offers) + Send + Sync>;
type Execute<R> = Box<dyn Fn(&mut Step<'_>) -> R + Send + Sync>;

/// What an instruction does. All but [`Action::Control`] go on to the next instruction.
#[repr(u8)]
pub(crate) enum Action {
    Compute(Execute<()>),
    Access(Execute<Result<(), Fault>>),
    Exchange(Exchange),
    CheckPhase(PhaseCheck),
    Control(Control),
    /// Why it cannot be executed. That matters only if a warp gets there.
    Unsupported(String),
}

/// An instruction in which lanes see each other's values. It has two halves because, from sm_90 on, lanes at different
/// PCs may take part in one exchange.
pub(crate) struct Exchange {
    pub(crate) offer: Offer,
    pub(crate) take: Take,
    /// Both halves, for lanes that are all at this instruction.
    pub(crate) whole: Execute<()>,
}

/// What the lanes in an exchange contribute.
#[derive(Clone)]
pub(crate) struct Offers {
    pub(crate) lanes: u32,
    pub(crate) values: Lanes<u64>,
}

/// The outcome of decoding: on failure, what was not understood.
type Decoded<T = Action> = Result<T, String>;

impl Operation {
    pub(crate) fn decode(statement: &Statement, linkage: &Linkage<'_>) -> Self {
        let mut decoder = Decoder::new(statement, linkage);
        let action = decode(&mut decoder).and_then(|action| decoder.finish().map(|()| action));
        let descriptor = statement.operands.iter().find_map(|operand| match operand.value {
            Value::Memory(address) => Row::of(address.descriptor?),
            Value::Policy(register) => Row::of(register),
            _ => None,
        });
        Self {
            guard: Predicate::guard(statement.guard),
            condition: if let Ok(Action::Control(control)) = &action { control.condition() } else { Predicate::TRUE },
            action: action.unwrap_or_else(Action::Unsupported),
            cache_policy: descriptor.unwrap_or(Row::ZERO).plus(1),
            stretch: 0,
        }
    }
}

/// An instruction of the uniform datapath shares the function of its twin; only its registers differ.
fn decode(decoder: &mut Decoder<'_>) -> Decoded {
    let is_wide = Opcode::parse(&decoder.statement.opcode).access_bytes() == 8;
    let mnemonic = decoder.mnemonic;
    match mnemonic {
        "IADD" | "IADD3" | "UIADD3" if decoder.flag("64") => wide::add(decoder),
        "MOV" | "UMOV" if decoder.flag("64") => wide::copy(decoder),
        "SEL" | "USEL" if decoder.flag("64") => wide::select(decoder),
        "ISETP" | "UISETP" if is_wide => wide::compare(decoder),
        "IMNMX" | "UIMNMX" if is_wide => wide::extremum(decoder),

        "IADD" | "IADD3" | "UIADD3" => integer::add(decoder),
        "VIADD" | "UVIADD" => integer::add_elements(decoder),
        "IMAD" | "UIMAD" => integer::multiply_add(decoder),
        "LEA" | "ULEA" => integer::shift_add(decoder),
        "IABS" | "UIABS" => integer::absolute(decoder),
        "IMNMX" | "VIMNMX" | "UVIMNMX" | "VIMNMX3" | "VIADDMNMX" => integer::extremum(decoder),
        "VABSDIFF" => integer::absolute_difference(decoder),
        "VABSDIFF4" => integer::absolute_differences(decoder),
        "IDP" => integer::dot_product(decoder),

        "MOV" | "UMOV" => bits::copy(decoder),
        "SEL" | "USEL" | "FSEL" | "UFSEL" => bits::select(decoder),
        "LOP3" | "ULOP3" => bits::logic(decoder),
        "SHF" | "USHF" => bits::funnel_shift(decoder),
        "PRMT" | "UPRMT" => bits::permute(decoder),
        "POPC" | "UPOPC" => bits::population(decoder),
        "FLO" | "UFLO" => bits::leading_one(decoder),
        "BREV" | "UBREV" => bits::reverse(decoder),
        "BMSK" | "UBMSK" => bits::mask(decoder),
        "SGXT" | "USGXT" => bits::extend(decoder),

        "ISETP" | "UISETP" => compare::integers(decoder),
        "FSETP" | "UFSETP" => compare::singles(decoder),
        "FSET" | "UFSET" => compare::singles_to_register(decoder),
        "DSETP" => compare::doubles(decoder),
        "PLOP3" | "UPLOP3" => compare::predicate_logic(decoder),
        "P2R" | "UP2UR" => compare::pack_predicates(decoder),
        "R2P" | "UR2UP" => compare::unpack_predicates(decoder),

        "FADD" | "FMUL" | "FFMA" | "UFADD" | "UFMUL" | "UFFMA" => float::single(decoder),
        "FHADD" | "FHFMA" | "UFHADD" | "UFHFMA" => float::mixed(decoder),
        "DADD" | "DMUL" | "DFMA" => float::double(decoder),
        "FMNMX" | "UFMNMX" => float::extremum(decoder),
        "MUFU" => float::transcendental(decoder),
        "FCHK" => float::check_division(decoder),

        "HADD2" | "HMUL2" | "HFMA2" => half::arithmetic(decoder),
        "HMNMX2" => half::extremum(decoder),
        "HSET2" => half::compare_to_register(decoder),
        "HSETP2" => half::compare(decoder),

        "F2F" | "FRND" | "UF2F" | "UFRND" => convert::float_to_float(decoder),
        "F2I" | "UF2I" => convert::float_to_integer(decoder),
        "I2F" | "I2FP" | "UI2F" | "UI2FP" => convert::integer_to_float(decoder),
        "F2FP" | "UF2FP" => convert::pack_floats(decoder),
        "I2I" | "UI2I" => convert::integer_to_integer(decoder),
        "I2IP" | "F2IP" | "UI2IP" | "UF2IP" => convert::pack_integers(decoder),

        "LD" | "LDG" | "LDS" | "LDL" => access::load(decoder),
        "ST" | "STG" | "STS" | "STL" => access::store(decoder),
        "LDC" | "ULDC" | "LDCU" => access::load_constant(decoder),
        "LDGSTS" => async_copy::copy_to_shared(decoder),
        "CCTL" if Opcode::parse(&decoder.statement.opcode).class == Class::Prefetch => access::prefetch(decoder),
        "QSPC" => access::query_space(decoder),
        "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => atomic::atomic(decoder),

        "SYNCS" => mbarrier::synchronize(decoder),
        "ARRIVES" => mbarrier::arrive_after_copies(decoder),
        "STAS" | "REDAS" => mbarrier::store_and_complete(decoder),

        "UBLKCP" | "UBLKRED" => tma::bulk(decoder),
        "UMEMSETS" => tma::clear(decoder),
        "UGETNEXTWORKID" => tma::refuse_work(decoder),
        "UBLKPF" => tma::prefetch_bulk(decoder),
        "UTMALDG" | "UTMASTG" | "UTMAREDG" | "UTMAPF" => tma::tensor(decoder),

        "TEX" | "TXD" | "TLD" | "TLD4" => texture::fetch(decoder),
        "SULD" | "SUST" => texture::surface(decoder),

        "SHFL" => exchange::shuffle(decoder),
        "VOTE" | "VOTEU" => exchange::vote(decoder),
        "MATCH" => exchange::match_values(decoder),
        "REDUX" => exchange::reduce(decoder),
        "R2UR" => exchange::to_uniform(decoder),
        "ELECT" => exchange::elect(decoder),

        "HMMA" | "IMMA" | "DMMA" | "QMMA" | "OMMA" => tensor::multiply(decoder),
        "LDSM" => matrices::load(decoder),
        "STSM" => matrices::store(decoder),
        "MOVM" => matrices::transpose(decoder),
        "HGMMA" | "QGMMA" | "IGMMA" => warpgroup::multiply(decoder),
        "USETMAXREG" => warpgroup::set_register_count(decoder),

        "S2R" | "S2UR" | "CS2R" | "CS2UR" => special::read(decoder),
        "RPCMOV" => special::move_rpc(decoder),
        "B2R" => special::barrier_result(decoder),
        "LEPC" | "ULEPC" => special::program_counter(decoder),
        "NOP" | "MEMBAR" | "ERRBAR" | "CGAERRBAR" | "CCTL" | "CCTLL" | "DEPBAR" | "LDGDEPBAR" | "FENCE" | "PMTRIG"
        | "PREEXIT" | "ACQBULK" | "WARPGROUP" | "UTMACCTL" | "UTMACMDFLUSH" => special::no_effect(decoder),

        _ => control::decode(decoder).map(Action::Control),
    }
}

fn compute(execute: impl Fn(&mut Step<'_>) + Send + Sync + 'static) -> Decoded {
    Ok(Action::Compute(vectorized(execute)))
}

/// The same for a common instruction, which gets the values of its `sources`. It is compiled only for the plain form of
/// source, and any other is first copied to a spare row.
fn compute_from<const N: usize>(
    sources: [Source; N],
    execute: impl Fn(&mut Step<'_>, [Lanes; N]) + Send + Sync + 'static,
) -> Decoded {
    const { assert!(N <= Row::SPARES) };
    let mut copies = Vec::new();
    let sources = sources.map(|source| {
        source.plain().unwrap_or_else(|| {
            let row = Row::SPARE.plus(copies.len());
            copies.push((row, source));
            PlainSource { row, flip: 0 }
        })
    });
    let sources = PlainSources::new(sources);
    let execute = vectorized(
        #[inline(always)]
        move |step| execute(step, step.registers.read(&sources)),
    );
    after_copies(copies, execute)
}

fn after_copies(copies: Vec<(Row, Source)>, execute: Execute<()>) -> Decoded {
    if copies.is_empty() {
        return Ok(Action::Compute(execute));
    }
    compute(
        #[inline(always)]
        move |step| {
            for &(row, source) in &copies {
                step.registers.set_row(row, !0, &step.read(source));
            }
            execute(step);
        },
    )
}

fn access(execute: impl Fn(&mut Step<'_>) -> Result<(), Fault> + Send + Sync + 'static) -> Decoded {
    Ok(Action::Access(vectorized(execute)))
}

/// Compiles `execute` with 256-bit vectors and fused multiply-adds too, and picks that where the processor has them.
/// Only what is inlined gains by it, so the closures of common instructions and all that they call are
/// `#[inline(always)]`.
fn vectorized<R>(execute: impl Fn(&mut Step<'_>) -> R + Send + Sync + 'static) -> Execute<R> {
    #[cfg(target_arch = "x86_64")]
    if warpline_parser::vectors::has_wide_vectors() {
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        #[allow(clippy::redundant_closure, reason = "the new closure has the features of this function")]
        fn with_avx2<R>(execute: impl Fn(&mut Step<'_>) -> R + Send + Sync + 'static) -> Execute<R> {
            Box::new(move |step| execute(step))
        }
        // SAFETY: the processor has just been found to have these features.
        return unsafe { with_avx2(execute) };
    }
    Box::new(execute)
}
