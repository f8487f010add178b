//! The forms of moves, sums and comparisons that work on 64-bit integers in pairs of registers. Most came with sm_120.

use super::compare::{Condition, Join};
use super::{Decoded, Decoder, compute, compute_from};
use crate::cpu::machine::{Lanes, Predicate, Source, Step, WideSource, blend, each, has, lanes_where};

const ZERO: WideSource = WideSource { low: Source::ZERO, high: Source::ZERO };

pub(super) fn copy(decoder: &mut Decoder<'_>) -> Decoded {
    let (to, from) = (decoder.destination()?, operand(decoder)?);
    compute_from(
        [from.low, from.high],
        #[inline(always)]
        move |step, [low, high]| {
            step.write(to, &low);
            step.write(to.plus(1), &high);
        },
    )
}

pub(super) fn select(decoder: &mut Decoder<'_>) -> Decoded {
    let (to, a, b, first) = (decoder.destination()?, operand(decoder)?, operand(decoder)?, decoder.predicate()?);
    compute_from(
        [a.low, a.high, b.low, b.high],
        #[inline(always)]
        move |step, [a_low, a_high, b_low, b_high]| {
            let first = step.test(first);
            step.write(to, &blend(first, &a_low, &b_low));
            step.write(to.plus(1), &blend(first, &a_high, &b_high));
        },
    )
}

/// `IADD` has two terms and one carry each way, and `UIADD3` has three and two.
pub(super) fn add(decoder: &mut Decoder<'_>) -> Decoded {
    let (is_extended, has_three) = (decoder.flag("X"), decoder.mnemonic.ends_with('3'));
    let (to, outs) = (decoder.destination()?, [decoder.optional_predicate(), decoder.optional_predicate()]);
    let terms =
        [decoder.wide_integer()?, decoder.wide_integer()?, if has_three { decoder.wide_integer()? } else { (ZERO, 0) }];
    let mut carry_in = |is_there| if is_there { decoder.predicate() } else { Ok(Predicate::FALSE) };
    let ins = [carry_in(is_extended)?, carry_in(is_extended && has_three)?];
    let (increment, [a, b, c]) = (terms.iter().map(|&(_, one)| one).sum::<u32>(), terms.map(|(term, _)| term));
    // Nearly every address is made by this form.
    if !is_extended
        && increment == 0
        && outs == [Predicate::TRUE; 2]
        && [c.low, c.high].map(Source::constant) == [Some(0); 2]
    {
        return compute_from(
            [a.low, a.high, b.low, b.high],
            #[inline(always)]
            move |step, [a_low, a_high, b_low, b_high]| {
                let low = each(|lane| a_low[lane].wrapping_add(b_low[lane]));
                let carried = each(|lane| a_high[lane].wrapping_add((low[lane] < a_low[lane]).into()));
                step.write(to, &low);
                step.write(to.plus(1), &each(|lane| carried[lane].wrapping_add(b_high[lane])));
            },
        );
    }
    compute(move |step| {
        let (terms, ins) = ([a, b, c].map(|term| step.read_wide(term)), ins.map(|carry| step.test(carry)));
        let ones = |lane| increment + u32::from(has(ins[0], lane)) + u32::from(has(ins[1], lane));
        let sums = each(|lane| terms.iter().fold(u128::from(ones(lane)), |sum, term| sum + u128::from(term[lane])));
        for (carries, out) in (1..).zip(outs) {
            step.set(out, lanes_where(|lane| sums[lane] >> 64 >= carries));
        }
        step.write_wide(to, &each(|lane| sums[lane] as u64));
    })
}

pub(super) fn compare(decoder: &mut Decoder<'_>) -> Decoded {
    let (condition, order) = (Condition::decode(decoder)?, Order::decode(decoder)?);
    let to = [decoder.predicate()?, decoder.predicate()?];
    let (a, b, join) = (operand(decoder)?, operand(decoder)?, Join::decode(decoder)?);
    compute(
        #[inline(always)]
        move |step| {
            let lanes = condition.holds(&order.keys(step, a), &order.keys(step, b));
            join.set(step, to, [lanes, !lanes]);
        },
    )
}

/// `IMNMX`. The compiler leaves its two results among the predicates, and its last operand, unused.
pub(super) fn extremum(decoder: &mut Decoder<'_>) -> Decoded {
    let (order, outs) = (Order::decode(decoder)?, [decoder.predicate()?, decoder.predicate()?]);
    let (to, a, b, minimum) = (decoder.destination()?, operand(decoder)?, operand(decoder)?, decoder.predicate()?);
    if (outs, decoder.predicate()?) != ([Predicate::TRUE; 2], Predicate::FALSE) {
        return Err("this use of its predicates is unknown".to_owned());
    }
    compute(move |step| {
        let (a, b, minimum) = (order.keys(step, a), order.keys(step, b), step.test(minimum));
        let pick = |lane| if has(minimum, lane) { i64::min(a[lane], b[lane]) } else { i64::max(a[lane], b[lane]) };
        step.write_wide(to, &each(|lane| pick(lane) as u64 ^ order.bias));
    })
}

/// An operand that is not a term of a sum, and so has no sign.
fn operand(decoder: &mut Decoder<'_>) -> Decoded<WideSource> {
    match decoder.wide_integer()? {
        (source, 0) => Ok(source),
        _ => Err("a negated operand is unknown here".to_owned()),
    }
}

/// Signed or unsigned. With their top bits flipped, unsigned numbers are in the order of signed ones.
#[derive(Clone, Copy)]
struct Order {
    bias: u64,
}

impl Order {
    fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        decoder.required(&[("S64", Self { bias: 0 }), ("U64", Self { bias: 1 << 63 })])
    }

    #[inline(always)]
    fn keys(self, step: &Step<'_>, source: WideSource) -> Lanes<i64> {
        let values = step.read_wide(source);
        each(|lane| (values[lane] ^ self.bias) as i64)
    }
}
