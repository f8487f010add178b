//! The operands of an instruction, as `nvdisasm` prints them.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::{char, hex_digit1, one_of, u8};
use nom::combinator::{all_consuming, opt, recognize, rest, value, verify};
use nom::multi::{many0, separated_list1};
use nom::number::complete::recognize_float;
use nom::sequence::{delimited, preceded};

use crate::Register;

type Parsed<'a, T> = nom::IResult<&'a str, T, ()>;

const RZ: Register = Register::General(255);

/// An operand with its decorations, such as `-|R2|.H0_H0`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operand {
    /// What it names.
    pub value: Value,
    /// Whether it has a `-`.
    pub negated: bool,
    /// Whether it stands between bars.
    pub absolute: bool,
    /// Whether it has a `~` or a `!`.
    pub inverted: bool,
    /// What follows it after dots, less `reuse`.
    pub suffixes: Vec<String>,
}

/// What an operand names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A register.
    Register(Register),
    /// An integer.
    Integer(i64),
    /// A floating-point number. Its exact bits are in [`Statement::immediate`](super::Statement::immediate).
    Float,
    /// `c[bank][address]`.
    Constant(u8, Address),
    /// `[address]`, with or without a descriptor.
    Memory(Address),
    /// `desc[register]` on its own: the cache policy of a TMA instruction.
    Policy(Register),
    /// `gdesc[register]`: the matrix descriptors of a warp-group product.
    Descriptors(Register),
    /// A place in the same function, in bytes from its start.
    Target(u32),
    /// A function elsewhere.
    Symbol(String),
    /// The low half of an address that the loader fills in.
    AddressLow,
    /// Its high half.
    AddressHigh,
    /// Anything else, such as `SR_TID.X`, `B0` or `PR`.
    Name(String),
}

/// `base * scale + uniform + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// The general register; `RZ` where there is none.
    pub base: Register,
    /// The width of `base` in bits, where it is spelled out.
    pub base_bits: Option<u8>,
    /// What `base` is multiplied by.
    pub scale: u8,
    /// The uniform register.
    pub uniform: Option<Register>,
    /// Bytes.
    pub offset: i64,
    /// The uniform register of `desc[...]`, the first of the two that hold the access's cache policy.
    pub descriptor: Option<Register>,
}

impl Operand {
    /// Reads one operand. What is not understood becomes a [`Value::Name`], so that new forms do no harm until run.
    pub(super) fn parse(text: &str) -> Self {
        let parsed = alt((all_consuming(literal).map(Self::plain), all_consuming(decorated))).parse(text);
        parsed.map_or_else(|_| Self::plain(Value::Name(text.to_owned())), |(_, operand)| operand)
    }

    fn plain(value: Value) -> Self {
        Self { value, negated: false, absolute: false, inverted: false, suffixes: Vec::new() }
    }

    /// The register, if that is all it is.
    pub fn register(&self) -> Option<Register> {
        if let Value::Register(register) = self.value { Some(register) } else { None }
    }

    /// Whether it is a predicate register.
    pub fn is_predicate(&self) -> bool {
        matches!(self.register(), Some(Register::Predicate(_) | Register::UniformPredicate(_)))
    }
}

fn literal(input: &str) -> Parsed<'_, Value> {
    let not_finite = recognize((one_of("+-"), alt((tag("INF"), tag("QNAN"), tag("SNAN")))));
    let symbol = preceded(tag("`("), rest.map_opt(|name: &str| name.strip_suffix(')')));
    alt((
        integer.map(Value::Integer),
        value(Value::AddressLow, (tag("32@lo("), rest)),
        value(Value::AddressHigh, (tag("32@hi("), rest)),
        value(Value::Float, alt((not_finite, recognize_float))),
        symbol.map(|name| Value::Symbol(name.to_owned())),
    ))
    .parse(input)
}

fn decorated(input: &str) -> Parsed<'_, Operand> {
    let (input, (sign, bar)) = (opt(one_of("-~!")), opt(char('|'))).parse(input)?;
    let (input, value) = alt((register.map(Value::Register), constant, memory, descriptor)).parse(input)?;
    let (input, (inner, _, outer)) = (suffixes, opt(char('|')), suffixes).parse(input)?;
    let suffixes = inner.into_iter().chain(outer).filter(|&suffix| suffix != "reuse").map(str::to_owned).collect();
    let (negated, inverted) = (sign == Some('-'), matches!(sign, Some('~' | '!')));
    Ok((input, Operand { value, negated, absolute: bar.is_some(), inverted, suffixes }))
}

fn suffixes(input: &str) -> Parsed<'_, Vec<&str>> {
    many0(preceded(char('.'), take_while1(|c: char| c.is_ascii_alphanumeric() || c == '_'))).parse(input)
}

pub(super) fn register(input: &str) -> Parsed<'_, Register> {
    let number = |constant: char, limit: u8| {
        alt((value(limit, char(constant)), u8.map_opt(move |number| (number < limit).then_some(number))))
    };
    alt((
        preceded(tag("R"), number('Z', 255)).map(Register::General),
        value(Register::Uniform(63), tag("URZ")),
        preceded(tag("UR"), verify(u8, |&number| number < Register::UNIFORM_COUNT)).map(Register::uniform),
        preceded(tag("P"), number('T', 7)).map(Register::Predicate),
        preceded(tag("UP"), number('T', 7)).map(Register::UniformPredicate),
    ))
    .parse(input)
}

fn integer(input: &str) -> Parsed<'_, i64> {
    let magnitude = preceded(tag("0x"), hex_digit1.map_opt(|digits| u64::from_str_radix(digits, 16).ok()));
    let signed = |(minus, magnitude): (Option<char>, u64)| match minus {
        Some(_) => (magnitude as i64).wrapping_neg(),
        None => magnitude as i64,
    };
    (opt(char('-')), magnitude).map(signed).parse(input)
}

fn constant(input: &str) -> Parsed<'_, Value> {
    let bank = delimited(tag("c["), integer.map_res(u8::try_from), char(']'));
    (bank, address).map(|(bank, address)| Value::Constant(bank, address)).parse(input)
}

fn memory(input: &str) -> Parsed<'_, Value> {
    let descriptor = opt(delimited(tag("desc["), register, char(']')));
    (descriptor, address).map(|(descriptor, address)| Value::Memory(Address { descriptor, ..address })).parse(input)
}

fn descriptor(input: &str) -> Parsed<'_, Value> {
    let after = |name| delimited(tag(name), register, char(']'));
    alt((after("desc[").map(Value::Policy), after("gdesc[").map(Value::Descriptors))).parse(input)
}

fn address(input: &str) -> Parsed<'_, Address> {
    enum Term<'a> {
        Register(Register, Vec<&'a str>),
        Offset(i64),
    }
    let term =
        alt(((register, suffixes).map(|(at, suffixes)| Term::Register(at, suffixes)), integer.map(Term::Offset)));
    let sum = |terms: Vec<Term<'_>>| {
        let mut address = Address { base: RZ, base_bits: None, scale: 1, uniform: None, offset: 0, descriptor: None };
        for term in terms {
            match term {
                Term::Offset(offset) => address.offset = offset,
                Term::Register(uniform @ Register::Uniform(_), _) => address.uniform = Some(uniform),
                Term::Register(base, suffixes) => {
                    address.base = base;
                    for suffix in suffixes {
                        match suffix {
                            "64" => address.base_bits = Some(64),
                            "U32" => address.base_bits = Some(32),
                            "reuse" => {}
                            _ => address.scale = suffix.strip_prefix('X')?.parse().ok()?,
                        }
                    }
                }
            }
        }
        Some(address)
    };
    delimited(char('['), separated_list1(char('+'), term), char(']')).map_opt(sum).parse(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decorations_come_off_a_register() {
        let operand = Operand::parse("-|R2|.reuse.H0_H0");
        assert_eq!(operand.register(), Some(Register::General(2)));
        assert!(operand.negated && operand.absolute && !operand.inverted);
        assert_eq!(operand.suffixes, ["H0_H0"]);
    }

    #[test]
    fn an_address_is_a_sum() {
        let (base, uniform) = (Register::General(4), Some(Register::Uniform(6)));
        let scaled = Address { base, base_bits: None, scale: 4, uniform, offset: -16, descriptor: None };
        assert_eq!(Operand::parse("[R4.X4+UR6+-0x10]").value, Value::Memory(scaled));
        let wide = Address {
            base,
            base_bits: Some(64),
            scale: 1,
            uniform: None,
            offset: 8,
            descriptor: Some(Register::Uniform(4)),
        };
        assert_eq!(Operand::parse("desc[UR4][R4.64+0x8]").value, Value::Memory(wide));
    }

    #[test]
    fn numbers_and_names_are_told_apart() {
        for float in ["1", "-0.5", "1.5e-08", "+INF", "-QNAN"] {
            assert_eq!(Operand::parse(float).value, Value::Float, "{float}");
        }
        assert_eq!(Operand::parse("32@lo(table)").value, Value::AddressLow);
        assert_eq!(Operand::parse("-0x1").value, Value::Integer(-1));
        for name in ["2D", "PR", "SR_TID.X", "gsb0"] {
            assert_eq!(Operand::parse(name).value, Value::Name(name.to_owned()));
        }
    }
}
