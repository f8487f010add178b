//! Comparisons, and the other instructions that work on predicates.

use warpline_parser::Register;

use super::bits::TruthTable;
use super::float::read_singles;
use super::{Decoded, Decoder, compute, compute_from};
use crate::cpu::machine::{Lanes, Predicate, Source, Step, each, has, lanes_where};

/// The outcomes of a comparison for which a condition holds, a bit each.
#[derive(Clone, Copy)]
pub(super) struct Condition(u8);

impl Condition {
    const LESS: u8 = 1;
    const EQUAL: u8 = 2;
    const GREATER: u8 = 4;
    const UNORDERED: u8 = 8;
    const ORDERED: u8 = Self::LESS | Self::EQUAL | Self::GREATER;
    const NAMES: [&str; 16] =
        ["F", "LT", "EQ", "LE", "GT", "NE", "GE", "NUM", "NAN", "LTU", "EQU", "LEU", "GTU", "NEU", "GEU", "T"];

    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        decoder.required(&std::array::from_fn::<_, 16, _>(|outcomes| (Self::NAMES[outcomes], Self(outcomes as u8))))
    }

    /// The lanes in which it holds.
    #[inline(always)]
    pub(super) fn holds<T: PartialOrd>(self, a: &Lanes<T>, b: &Lanes<T>) -> u32 {
        self.holds_in_order(a, b, false)
    }

    /// The same, with less work if the order `is_total`, as that of integers is.
    #[inline(always)]
    fn holds_in_order<T: PartialOrd>(self, a: &Lanes<T>, b: &Lanes<T>, is_total: bool) -> u32 {
        let (less, equal) = (lanes_where(|lane| a[lane] < b[lane]), lanes_where(|lane| a[lane] == b[lane]));
        let greater = if is_total { !(less | equal) } else { lanes_where(|lane| a[lane] > b[lane]) };
        let counted = |outcome: u8, lanes: u32| if self.0 & outcome == 0 { 0 } else { lanes };
        counted(Self::LESS, less)
            | counted(Self::EQUAL, equal)
            | counted(Self::GREATER, greater)
            | counted(Self::UNORDERED, !(less | equal | greater))
    }
}

/// A comparison that sets two predicates.
#[derive(Clone, Copy)]
struct Comparison {
    condition: Condition,
    sources: [Source; 2],
    join: Join,
    to: [Predicate; 2],
}

impl Comparison {
    /// Nearly every condition is one test of the host, or its opposite, with the sources in one order or the other.
    /// `outcomes` are those that can occur between two `number`s.
    fn as_one_test<T: PartialOrd>(
        self,
        outcomes: u8,
        number: impl Fn(u32) -> T + Send + Sync + 'static,
    ) -> Option<Decoded> {
        const LESS_OR_EQUAL: u8 = Condition::LESS | Condition::EQUAL;
        const GREATER_OR_EQUAL: u8 = Condition::GREATER | Condition::EQUAL;
        let ([a, b], holding) = (self.sources, self.condition.0 & outcomes);
        // The host's tests fail for numbers without an order, and none holds for both less and greater.
        let is_opposite = holding & Condition::UNORDERED != 0 || holding == outcomes & !Condition::EQUAL;
        let (tested, flip) = if is_opposite { (outcomes & !holding, !0) } else { (holding, 0) };
        let this = Self { sources: if tested & Condition::GREATER == 0 { [a, b] } else { [b, a] }, ..self };
        Some(match tested {
            Condition::EQUAL => this.with_test(flip, move |a, b| number(a) == number(b)),
            Condition::LESS | Condition::GREATER => this.with_test(flip, move |a, b| number(a) < number(b)),
            LESS_OR_EQUAL | GREATER_OR_EQUAL => this.with_test(flip, move |a, b| number(a) <= number(b)),
            _ => return None,
        })
    }

    fn with_test(self, flip: u32, test: impl Fn(u32, u32) -> bool + Send + Sync + 'static) -> Decoded {
        let Self { sources, join, to, .. } = self;
        compute_from(
            sources,
            #[inline(always)]
            move |step, [a, b]| {
                let lanes = lanes_where(|lane| test(a[lane], b[lane])) ^ flip;
                join.set(step, to, [lanes, !lanes]);
            },
        )
    }
}

/// How a comparison's result is joined with a further predicate.
#[derive(Clone, Copy)]
pub(super) struct Join {
    /// Whether the result holds where both do, and where just one does: all bits or none.
    with_both: u32,
    with_one: u32,
    other: Predicate,
}

impl Join {
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        let (with_both, with_one) = decoder.required(&[("AND", (!0, 0)), ("OR", (!0, !0)), ("XOR", (0, !0))])?;
        Ok(Self { with_both, with_one, other: decoder.predicate()? })
    }

    #[inline(always)]
    pub(super) fn apply(self, step: &Step<'_>, lanes: u32) -> u32 {
        let other = step.test(self.other);
        lanes & other & self.with_both | (lanes ^ other) & self.with_one
    }

    /// Sets two predicates, either of which may also be the one joined.
    #[inline(always)]
    pub(super) fn set(self, step: &mut Step<'_>, to: [Predicate; 2], lanes: [u32; 2]) {
        if to[1] == Predicate::TRUE {
            return step.set(to[0], self.apply(step, lanes[0]));
        }
        let (first, second) = (self.apply(step, lanes[0]), self.apply(step, lanes[1]));
        step.set(to[0], first);
        step.set(to[1], second);
    }
}

pub(super) fn integers(decoder: &mut Decoder<'_>) -> Decoded {
    let (condition, bias) = (Condition::decode(decoder)?, if decoder.flag("U32") { 1 << 31 } else { 0 });
    let to = [decoder.predicate()?, decoder.predicate()?];
    let (a, b, join) = (decoder.integer()?, decoder.integer()?, Join::decode(decoder)?);
    // Of two wide integers with equal upper words, the lower ones decide.
    let lower = if decoder.flag("EX") { Some(decoder.predicate()?) } else { None };
    // With their top bits flipped, unsigned numbers are in the order of signed ones.
    let sources = [a, b].map(|source| Source { flip: source.flip ^ bias, ..source });
    let comparison = Comparison { condition, sources, join, to };
    if lower.is_none()
        && let Some(action) = comparison.as_one_test(Condition::ORDERED, |word| word as i32)
    {
        return action;
    }
    compute_from(
        sources,
        #[inline(always)]
        move |step, [a, b]| {
            let mut lanes = condition.holds_in_order(&each(|lane| a[lane] as i32), &each(|lane| b[lane] as i32), true);
            if let Some(lower) = lower {
                let equal = lanes_where(|lane| a[lane] == b[lane]);
                lanes = lanes & !equal | step.test(lower) & equal;
            }
            join.set(step, to, [lanes, !lanes]);
        },
    )
}

pub(super) fn singles(decoder: &mut Decoder<'_>) -> Decoded {
    let (condition, flushes, to) =
        (Condition::decode(decoder)?, decoder.flag("FTZ"), [decoder.predicate()?, decoder.predicate()?]);
    let (a, b, join) = (decoder.single()?, decoder.single()?, Join::decode(decoder)?);
    let (comparison, outcomes) =
        (Comparison { condition, sources: [a, b], join, to }, Condition::ORDERED | Condition::UNORDERED);
    if !flushes && let Some(action) = comparison.as_one_test(outcomes, f32::from_bits) {
        return action;
    }
    compute(
        #[inline(always)]
        move |step| {
            let lanes = condition.holds(&read_singles(step, a, flushes), &read_singles(step, b, flushes));
            join.set(step, to, [lanes, !lanes]);
        },
    )
}

pub(super) fn singles_to_register(decoder: &mut Decoder<'_>) -> Decoded {
    let (condition, flushes) = (Condition::decode(decoder)?, decoder.flag("FTZ"));
    let truth = if decoder.flag("BF") { 1_f32.to_bits() } else { !0 };
    let (to, a, b, join) = (decoder.destination()?, decoder.single()?, decoder.single()?, Join::decode(decoder)?);
    compute(
        #[inline(always)]
        move |step| {
            let lanes =
                join.apply(step, condition.holds(&read_singles(step, a, flushes), &read_singles(step, b, flushes)));
            step.write(to, &each(|lane| if has(lanes, lane) { truth } else { 0 }));
        },
    )
}

/// With `.MIN` or `.MAX`, the results say whether to take the first operand, and whether both are NaN.
pub(super) fn doubles(decoder: &mut Decoder<'_>) -> Decoded {
    let extremum = decoder.choice(&[("MIN", std::cmp::Ordering::Less), ("MAX", std::cmp::Ordering::Greater)]);
    let condition = if extremum.is_some() { Condition(0) } else { Condition::decode(decoder)? };
    let to = [decoder.predicate()?, decoder.predicate()?];
    let (a, b, join) = (decoder.double()?, decoder.double()?, Join::decode(decoder)?);
    compute(move |step| {
        let [a, b] = [a, b].map(|source| step.read_wide(source).map(f64::from_bits));
        let Some(wanted) = extremum else {
            let lanes = condition.holds(&a, &b);
            return join.set(step, to, [lanes, !lanes]);
        };
        let [a_is_nan, b_is_nan] = [&a, &b].map(|values| lanes_where(|lane| values[lane].is_nan()));
        let first = lanes_where(|lane| a[lane].total_cmp(&b[lane]) == wanted);
        join.set(step, to, [(first | b_is_nan) & !a_is_nan, a_is_nan & b_is_nan]);
    })
}

pub(super) fn predicate_logic(decoder: &mut Decoder<'_>) -> Decoded {
    #[derive(Clone, Copy)]
    enum Input {
        Predicate(Predicate),
        Sign(Source),
    }
    let input = |decoder: &mut Decoder<'_>| {
        let sign = |decoder: &Decoder<'_>, at: &_| decoder.float_of(at, 0).filter(|_| at.suffixes == ["SIGN"]);
        decoder.predicate().map(Input::Predicate).or_else(|_| decoder.take(sign).map(Input::Sign))
    };
    decoder.required(&[("LUT", ())])?;
    let (to, inputs) =
        ([decoder.predicate()?, decoder.predicate()?], [input(decoder)?, input(decoder)?, input(decoder)?]);
    let tables = [TruthTable::decode(decoder)?, TruthTable::decode(decoder)?];
    compute(move |step| {
        let [a, b, c] = inputs.map(|input| match input {
            Input::Predicate(predicate) => step.test(predicate),
            Input::Sign(source) => {
                let values = step.read(source);
                lanes_where(|lane| (values[lane] as i32) < 0)
            }
        });
        step.set(to[0], tables[0].apply(a, b, c));
        step.set(to[1], tables[1].apply(a, b, c));
    })
}

/// Takes `PR` or `UPR`, which stand for all seven predicates.
fn predicate_file(decoder: &mut Decoder<'_>) -> Decoded<Vec<Predicate>> {
    let register = if decoder.name()? == "UPR" { Register::UniformPredicate } else { Register::Predicate };
    Ok((0..7).filter_map(|number| Predicate::of(register(number), false)).collect())
}

/// `P2R`: puts the predicates that a mask picks into one byte of a register.
pub(super) fn pack_predicates(decoder: &mut Decoder<'_>) -> Decoded {
    let shift = decoder.choice(&[("B0", 0), ("B1", 8), ("B2", 16), ("B3", 24)]).unwrap_or(0);
    let (to, predicates) = (decoder.destination()?, predicate_file(decoder)?);
    let (rest, picked) =
        if decoder.remaining() == 0 { (Source::ZERO, 0xff) } else { (decoder.integer()?, decoder.number()? as u32) };
    compute(move |step| {
        let mut words = step.read(rest).map(|word| word & !((picked & 0xff) << shift));
        for (bit, &predicate) in (0..).zip(&predicates).filter(|(bit, _)| picked >> bit & 1 == 1) {
            let lanes = step.test(predicate);
            words = each(|lane| words[lane] | u32::from(has(lanes, lane)) << (shift + bit));
        }
        step.write(to, &words);
    })
}

pub(super) fn unpack_predicates(decoder: &mut Decoder<'_>) -> Decoded {
    let (predicates, (source, shift)) = (predicate_file(decoder)?, decoder.integer_part()?);
    let picked = decoder.number().unwrap_or(0xff);
    compute(move |step| {
        let words = step.read(source);
        for (bit, &predicate) in (0..).zip(&predicates).filter(|(bit, _)| picked >> bit & 1 == 1) {
            step.set(predicate, lanes_where(|lane| words[lane] >> (shift + bit) & 1 == 1));
        }
    })
}
