//! Atomic operations. Lanes take effect one after another, lowest first.

use super::access::HINTS;
use super::address::AddressSource;
use super::float::{bits_of, flush};
use super::rounding::{Format, Rounding, sum_to_odd};
use super::{Decoded, Decoder, access, mbarrier};
use crate::cpu::machine::{
    Fault, Journal, LaneData, Lanes, Listing, Predicate, Row, Source, Step, TensorElement, WideSource, each,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Update {
    Add,
    Minimum,
    Maximum,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
    /// Returns whether it stored, in place of the old value.
    CompareAndStore,
}

/// The type of the value in memory.
#[derive(Clone, Copy)]
pub(super) struct Element {
    bits: u32,
    signed: bool,
    /// The format of each number in it.
    format: Option<Format>,
    flushes: bool,
}

impl Element {
    pub(super) fn decode(decoder: &mut Decoder<'_>) -> Self {
        decoder.hints(&["RN"]);
        let types = [
            ("S32", (32, true, None)),
            ("64", (64, false, None)),
            ("U64", (64, false, None)),
            ("S64", (64, true, None)),
            ("128", (128, false, None)),
            ("F32", (32, false, Some(Format::F32))),
            ("F64", (64, false, Some(Format::F64))),
            // A bulk reduction has many halves, which are handled in pairs.
            ("F16", (32, false, Some(Format::F16))),
            ("BF16", (32, false, Some(Format::BF16))),
            ("F16x2", (32, false, Some(Format::F16))),
            ("BF16x2", (32, false, Some(Format::BF16))),
            ("F32x2", (64, false, Some(Format::F32))),
            ("F16x4", (64, false, Some(Format::F16))),
            ("BF16x4", (64, false, Some(Format::BF16))),
            ("F32x4", (128, false, Some(Format::F32))),
            ("F16x8", (128, false, Some(Format::F16))),
            ("BF16x8", (128, false, Some(Format::BF16))),
        ];
        let (bits, signed, format) = decoder.choice(&types).unwrap_or((32, false, None));
        Self { bits, signed, format, flushes: decoder.flag("FTZ") }
    }

    /// Integers of under 32 bits have no reductions.
    pub(super) fn of_tensor(element: TensorElement) -> Option<Self> {
        let format = match element {
            TensorElement::U8 | TensorElement::U16 => return None,
            TensorElement::F16 => Some(Format::F16),
            TensorElement::BF16 => Some(Format::BF16),
            TensorElement::F32 | TensorElement::F32Flushed => Some(Format::F32),
            TensorElement::F64 => Some(Format::F64),
            _ => None,
        };
        let (bits, signed) =
            (8 * element.bytes().max(4) as u32, matches!(element, TensorElement::S32 | TensorElement::S64));
        Some(Self { bits, signed, format, flushes: element == TensorElement::F32Flushed })
    }

    pub(super) fn is_wide(self) -> bool {
        self.bits >= 64
    }

    pub(super) fn allows(self, update: Update) -> bool {
        match self.format {
            Some(_) => matches!(update, Update::Add | Update::Minimum | Update::Maximum),
            None => {
                self.bits < 128 || matches!(update, Update::Exchange | Update::CompareAndSwap | Update::CompareAndStore)
            }
        }
    }

    fn extremum(self, a: u64, b: u64, is_maximum: bool) -> u64 {
        let Some(format) = self.format else {
            let bias = u64::from(self.signed) << (self.bits - 1);
            return if (a ^ bias < b ^ bias) == is_maximum { b } else { a };
        };
        self.each_number(format, a, b, if is_maximum { f64::max } else { f64::min })
    }

    fn add(self, a: u64, b: u64) -> u64 {
        match self.format {
            None => a.wrapping_add(b),
            Some(Format::F64) => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
            Some(format) => self.each_number(format, a, b, |a, b| sum_to_odd(a, b, Rounding::Nearest)),
        }
    }

    /// Combines the numbers that are packed in `a` and `b`, which hold 64 bits of the element at most.
    fn each_number(self, format: Format, a: u64, b: u64, combine: impl Fn(f64, f64) -> f64) -> u64 {
        let flush = |value| if self.flushes { format.flush(value) } else { value };
        let result = |at: u32| flush(combine(flush(format.value(a >> at)), flush(format.value(b >> at))));
        let numbers = (0..self.bits.min(64)).step_by(format.bits() as usize);
        numbers.fold(0, |packed, at| packed | format.round(result(at), Rounding::Nearest) << at)
    }
}

impl Update {
    /// The first eight need no result, and so can be reductions.
    pub(super) const NAMES: [(&str, Self); 11] = [
        ("ADD", Self::Add),
        ("MIN", Self::Minimum),
        ("MAX", Self::Maximum),
        ("INC", Self::Increment),
        ("DEC", Self::Decrement),
        ("AND", Self::And),
        ("OR", Self::Or),
        ("XOR", Self::Xor),
        ("EXCH", Self::Exchange),
        ("CAS", Self::CompareAndSwap),
        ("CAST", Self::CompareAndStore),
    ];

    /// The new value of 64 bits at most. For a comparison, `operand` is the replacement, and the comparison has held.
    #[inline]
    pub(super) fn apply(self, element: Element, old: u64, operand: u64) -> u64 {
        match self {
            Self::Add => element.add(old, operand),
            Self::Minimum | Self::Maximum => element.extremum(old, operand, self == Self::Maximum),
            Self::Increment if old >= operand => 0,
            Self::Increment => old + 1,
            Self::Decrement if old == 0 || old > operand => operand,
            Self::Decrement => old - 1,
            Self::And => old & operand,
            Self::Or => old | operand,
            Self::Xor => old ^ operand,
            Self::Exchange | Self::CompareAndSwap | Self::CompareAndStore => operand,
        }
    }
}

pub(super) fn atomic(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&HINTS);
    decoder.hints(&["SPIN"]);
    if decoder.flag("ARRIVE") {
        return mbarrier::arrive_before_hopper(decoder);
    }
    // `ATOMS.POPC.INC` adds one for each lane, and has no operand.
    let counts = decoder.flag("POPC") && decoder.flag("INC");
    let update = if counts { Update::Add } else { decoder.required(&Update::NAMES)? };
    let element = Element::decode(decoder);
    let compares = matches!(update, Update::CompareAndSwap | Update::CompareAndStore);
    if !element.allows(update) {
        return Err("this operation is unknown for this type".to_owned());
    }
    // An element of 128 bits is handled in two halves.
    let (is_wide, halves) = (element.is_wide(), element.bits.div_ceil(64) as usize);
    // The predicate says that the operation was done, where the hardware may leave it to a slower sequence.
    let (done, to) = (decoder.optional_predicate(), decoder.destination().ok());
    // From sm_100 on, `ATOMS.CAST` has no other result.
    let (tells_stores, to) = (update == Update::CompareAndStore && to.is_none(), to.unwrap_or(Row::SINK));
    let address = AddressSource::decode(decoder)?;
    let one = WideSource { low: Source::immediate(1), high: Source::ZERO };
    let first = if counts { one } else { decoder.sized_integer(is_wide)? };
    let operand = if compares { decoder.sized_integer(is_wide)? } else { first };
    let upper_half =
        |source: WideSource| WideSource { low: source.high.next_word(), high: source.high.next_word().next_word() };
    let [expected, operand] = [first, operand].map(|source| [source, upper_half(source)]);
    let addend = operand[0].low;
    let lane_by_lane = move |step: &mut Step<'_>| -> Result<(), Fault> {
        let locations = address.locate(step, element.bits / 8, true)?;
        let mut stores = step.mask;
        let [expected, operands] = [expected, operand].map(|sources| sources.map(|source| step.read_wide(source)));
        let mut olds = [[0; 32]; 2];
        for lane in step.lanes() {
            let half_at = |half: usize| locations[lane].plus_words(2 * half);
            let is_expected = |half| step.memory.update(half_at(half), is_wide, |same| same).0 == expected[half][lane];
            let holds = !compares || (0..halves).all(is_expected);
            for half in 0..halves {
                let apply = |old| if holds { update.apply(element, old, operands[half][lane]) } else { old };
                let (old, changed) = step.memory.update(half_at(half), is_wide, apply);
                olds[half][lane] = old;
                step.activity.changed |= changed;
            }
            stores &= !(u32::from(!holds) << lane);
        }
        step.set(done, if tells_stores { stores } else { !0 });
        if update == Update::CompareAndStore {
            olds = [each(|lane| (stores >> lane & 1).into()), [0; 32]];
        }
        (0..halves).for_each(|half| step.write_sized(to.plus(2 * half), is_wide, &olds[half]));
        Ok(())
    };
    match (update, element) {
        (Update::Add, Element { bits: 32, format: None, .. }) => {
            sum::<false>(address, addend, (done, to), lane_by_lane)
        }
        (Update::Add, Element { bits: 32, format: Some(Format::F32), flushes: true, .. }) => {
            sum::<true>(address, addend, (done, to), lane_by_lane)
        }
        _ => access(lane_by_lane),
    }
}

/// The most common atomics add one word: an integer or, if `SINGLE`, a number that is flushed. `lane_by_lane` does the
/// same where the access cannot be checked as a whole.
fn sum<const SINGLE: bool>(
    address: AddressSource,
    addend: Source,
    (done, to): (Predicate, Row),
    lane_by_lane: impl Fn(&mut Step<'_>) -> Result<(), Fault> + Send + Sync + 'static,
) -> Decoded {
    access(
        #[inline(always)]
        move |step| {
            let mut listing = Listing::uninit();
            let Some((span, landing)) = address.land(step, step.mask, (4, true), &mut listing) else {
                return lane_by_lane(step);
            };
            step.record_span(&span);
            let addends = step.read(addend);
            if let Some(journal) = step.journal_for(landing) {
                // The old values are not known yet.
                journal.is_void |= to != Row::SINK;
                journal.hold_back(span, landing, &addends, |memory, span, landing, bytes| {
                    add_words::<SINGLE>(&memory.data(span, landing), &Journal::values(bytes), &mut true);
                });
            } else {
                let olds = add_words::<SINGLE>(&step.memory.data(&span, landing), &addends, &mut step.activity.changed);
                if to != Row::SINK {
                    step.write(to, &olds);
                }
            }
            step.set(done, !0);
            Ok(())
        },
    )
}

/// Gives the old words, and sets `changed` if any is another now.
#[inline(always)]
fn add_words<const SINGLE: bool>(words: &LaneData<'_, u32>, addends: &Lanes, changed: &mut bool) -> Lanes {
    let (single, mut olds, mut differences) = (|word: u32| flush(f32::from_bits(word)), [0; 32], 0);
    words.for_each_lane(
        #[inline(always)]
        |lane| {
            let (old, addend) = (words.get(lane), addends[lane]);
            let new = if SINGLE { bits_of(flush(single(old) + single(addend))) } else { old.wrapping_add(addend) };
            words.set(lane, new);
            (olds[lane], differences) = (old, differences | old ^ new);
        },
    );
    *changed |= differences != 0;
    olds
}
