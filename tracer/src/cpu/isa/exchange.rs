//! Instructions in which the lanes of a warp see each other's values.

use warpline_parser::Mask;

use super::{Action, Decoded, Decoder, Exchange, Offers, compute, vectorized};
use crate::cpu::machine::{Lanes, Origin, Row, Source, Step, WideSource, each, has, lanes_where};

/// An exchange in which each lane offers the value of `source`.
fn exchange(source: WideSource, take: impl Fn(&mut Step<'_>, &Offers) + Copy + Send + Sync + 'static) -> Decoded {
    in_halves(
        #[inline(always)]
        move |step| step.read_wide(source),
        take,
    )
}

fn in_halves(
    offer: impl Fn(&Step<'_>) -> Lanes<u64> + Copy + Send + Sync + 'static,
    take: impl Fn(&mut Step<'_>, &Offers) + Copy + Send + Sync + 'static,
) -> Decoded {
    let whole = vectorized(
        #[inline(always)]
        move |step| {
            let offers = Offers { lanes: step.mask, values: offer(step) };
            take(step, &offers);
        },
    );
    Ok(Action::Exchange(Exchange { offer: Box::new(offer), take: Box::new(take), whole }))
}

#[derive(Clone, Copy)]
enum Shuffle {
    Index,
    Up,
    Down,
    Butterfly,
}

impl Shuffle {
    /// The lane whose value each lane gets, and the lanes for which the one that they ask for is in range.
    #[inline(always)]
    fn sources(self, operands: &Lanes, bounds: &Lanes) -> (Lanes, u32) {
        let (operands, segments) =
            (each(|lane| operands[lane] as i32 & 31), each(|lane| (bounds[lane] >> 8) as i32 & 31));
        let in_segment = |lane: usize, place: i32| lane as i32 & segments[lane] | place & !segments[lane];
        let sources = match self {
            Self::Index => each(|lane| in_segment(lane, operands[lane])),
            Self::Up => each(|lane| lane as i32 - operands[lane]),
            Self::Down => each(|lane| lane as i32 + operands[lane]),
            Self::Butterfly => each(|lane| lane as i32 ^ operands[lane]),
        };
        let limits = each(|lane| in_segment(lane, bounds[lane] as i32 & 31));
        let valid = match self {
            Self::Up => lanes_where(|lane| sources[lane] >= limits[lane]),
            _ => lanes_where(|lane| sources[lane] <= limits[lane]),
        };
        (each(|lane| if has(valid, lane) { sources[lane] as u32 % 32 } else { lane as u32 }), valid)
    }
}

pub(super) fn shuffle(decoder: &mut Decoder<'_>) -> Decoded {
    let modes = [("IDX", Shuffle::Index), ("UP", Shuffle::Up), ("DOWN", Shuffle::Down), ("BFLY", Shuffle::Butterfly)];
    let (mode, in_range, to) = (decoder.required(&modes)?, decoder.predicate()?, decoder.destination()?);
    let (from, operand, bounds) = (decoder.row()?, decoder.integer()?, decoder.integer()?);
    let mut action = exchange(
        WideSource { low: Source::new(Origin::Register(from)), high: Source::ZERO },
        #[inline(always)]
        move |step, offers| {
            let (sources, valid) = mode.sources(&step.read(operand), &step.read(bounds));
            step.set(in_range, valid);
            step.write(to, &each(|lane| offers.values[sources[lane] as usize % 32] as u32));
        },
    )?;
    // The shuffles of a reduction or a scan move the lanes in a way that the code fixes.
    if let (Action::Exchange(exchange), Some(operand), Some(bounds)) =
        (&mut action, operand.constant(), bounds.constant())
    {
        let (sources, valid) = mode.sources(&[operand; 32], &[bounds; 32]);
        let sources = sources.map(|source| source as u8);
        exchange.whole = vectorized(
            #[inline(always)]
            move |step| {
                step.set(in_range, valid);
                let values = step.registers.row(from);
                step.write(to, &each(|lane| values[usize::from(sources[lane] % 32)]));
            },
        );
    }
    Ok(action)
}

pub(super) fn vote(decoder: &mut Decoder<'_>) -> Decoded {
    type Verdict = fn(u32, u32) -> bool;
    let verdict = decoder.required::<Verdict>(&[
        ("ALL", |ayes, voters| ayes == voters),
        ("ANY", |ayes, _| ayes != 0),
        ("EQ", |ayes, voters| ayes == 0 || ayes == voters),
    ])?;
    let (ballot, to, aye) = (decoder.destination().unwrap_or(Row::SINK), decoder.predicate()?, decoder.predicate()?);
    let offer = move |step: &Step<'_>| {
        let ayes = step.test(aye);
        each(|lane| has(ayes, lane).into())
    };
    let take = move |step: &mut Step<'_>, offers: &Offers| {
        let ayes = offers.lanes & lanes_where(|lane| offers.values[lane] != 0);
        step.set(to, if verdict(ayes, offers.lanes) { !0 } else { 0 });
        step.write(ballot, &[ayes; 32]);
    };
    in_halves(offer, take)
}

pub(super) fn match_values(decoder: &mut Decoder<'_>) -> Decoded {
    let (needs_all, is_wide) = (decoder.required(&[("ALL", true), ("ANY", false)])?, decoder.flag("U64"));
    let (all_equal, to, value) =
        (decoder.optional_predicate(), decoder.destination()?, decoder.sized_integer(is_wide)?);
    exchange(value, move |step, offers| {
        let peers = each(|lane| offers.lanes & lanes_where(|other| offers.values[other] == offers.values[lane]));
        let unanimous = peers[step.first_lane()] == offers.lanes;
        step.set(all_equal, if unanimous { !0 } else { 0 });
        step.write(to, if needs_all && !unanimous { &[0; 32] } else { &peers });
    })
}

pub(super) fn reduce(decoder: &mut Decoder<'_>) -> Decoded {
    type Combine = fn(u32, u32) -> u32;
    let signed = decoder.flag("S32");
    let combine = decoder.choice::<Combine>(&[
        ("OR", |a, b| a | b),
        ("XOR", |a, b| a ^ b),
        ("SUM", u32::wrapping_add),
        ("MIN", if signed { |a, b| (a as i32).min(b as i32) as u32 } else { u32::min }),
        ("MAX", if signed { |a, b| (a as i32).max(b as i32) as u32 } else { u32::max }),
    ]);
    let combine = combine.unwrap_or(|a, b| a & b);
    let (to, value) = (decoder.destination()?, decoder.sized_integer(false)?);
    exchange(value, move |step, offers| {
        let values = Mask(offers.lanes).lanes().map(|lane| offers.values[lane] as u32);
        step.write(to, &[values.reduce(combine).unwrap_or(0); 32]);
    })
}

/// `R2UR`: the first lane's value. The predicate says whether any other lane's differs.
pub(super) fn to_uniform(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["BROADCAST"]);
    let accumulates = decoder.flag("OR");
    let (differs, to, from) = (decoder.optional_predicate(), decoder.destination()?, decoder.integer()?);
    compute(
        #[inline(always)]
        move |step| {
            let values = step.read(from);
            let first = values[step.first_lane()];
            step.set(
                differs,
                lanes_where(|lane| values[lane] != first) | if accumulates { step.test(differs) } else { 0 },
            );
            step.write(to, &[first; 32]);
        },
    )
}

pub(super) fn elect(decoder: &mut Decoder<'_>) -> Decoded {
    let (is_elected, to, candidates) = (decoder.predicate()?, decoder.destination()?, decoder.predicate()?);
    compute(move |step| {
        let leader = (step.mask & step.test(candidates)).trailing_zeros();
        step.set(is_elected, 1_u32.unbounded_shl(leader));
        step.write(to, &[leader; 32]);
    })
}
