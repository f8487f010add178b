//! The text that `nvdisasm --print-code --print-instruction-encoding --print-line-info-inline` prints.

use std::sync::Arc;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::character::complete::{char, hex_digit1, space0, space1, u32};
use nom::combinator::{opt, rest};
use nom::sequence::{delimited, preceded, terminated};
use rustc_hash::FxHashMap;

use super::cubin::name_of_copy;
use super::operand::register;
use super::{Error, INSTRUCTION_BYTES, Operand, Value};
use crate::common::limits::MOST_INLINED_CALLS;
use crate::{Register, SourceLine};

type Parsed<'a, T> = nom::IResult<&'a str, T, ()>;

/// The machine code of a cubin.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// A function for each `.text` section. Callees that the compiler put in their caller's section are part of it.
    pub functions: Vec<Function>,
    /// The source files that [`SourceLine::file`] indexes.
    pub files: Vec<String>,
    /// The position of each name in `functions`.
    pub(super) positions: FxHashMap<String, usize>,
}

/// One `.text` section.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Function {
    /// Its mangled name.
    pub name: String,
    /// Its instructions, 16 bytes apart from PC 0.
    pub statements: Vec<Statement>,
}

/// One instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statement {
    /// Its offset in its function, in bytes.
    pub pc: u32,
    /// The predicate that guards it, and whether that is inverted.
    pub guard: Option<(Register, bool)>,
    /// The opcode with its modifiers.
    pub opcode: String,
    /// Its operands, destinations first.
    pub operands: Vec<Operand>,
    /// The whole text, with offsets in place of labels.
    pub text: String,
    /// Its encoding.
    pub word: u128,
    /// The source line that it was compiled from.
    pub line: Option<SourceLine>,
    /// The calls that were inlined to bring that line here, innermost first.
    pub inlined_at: Arc<[SourceLine]>,
}

impl Statement {
    /// The field of the encoding that holds a 32-bit immediate: a float, two halves, or the top of a double.
    pub fn immediate(&self) -> u32 {
        (self.word >> 32) as u32
    }
}

/// A file and a line of it.
type Place<'a> = (&'a str, u32);

enum Line<'a> {
    Section(&'a str),
    Label(&'a str),
    Alias { alias: &'a str, name: &'a str },
    Source { place: Place<'a>, inlined_at: Option<Place<'a>> },
    Instruction { pc: u64, text: &'a str, low_word: u64 },
    HighWord(u64),
    Other,
}

impl Listing {
    /// Reads a listing.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut listing = Self::default();
        let mut labels: Vec<FxHashMap<&str, u32>> = Vec::new();
        let mut source = Source::default();
        // nvdisasm makes up a name for each function whose own is taken.
        let (mut copies, mut aliases) = (FxHashMap::default(), FxHashMap::default());
        for (index, text) in text.lines().enumerate() {
            let unreadable = || Error::Listing { line: index + 1, text: text.trim().to_owned() };
            let statements = listing.functions.last_mut().map(|function| &mut function.statements);
            let next_pc = statements.as_ref().map_or(0, |statements| statements.len() as u32 * INSTRUCTION_BYTES);
            match line(text) {
                Line::Section(name) => {
                    listing.positions.entry(name.to_owned()).or_insert(listing.functions.len());
                    listing.functions.push(Function { name: name.to_owned(), statements: Vec::new() });
                    labels.push(FxHashMap::default());
                    source = Source::default();
                }
                Line::Label(name) => drop(labels.last_mut().map(|labels| labels.insert(name, next_pc))),
                Line::Alias { alias, name } => {
                    let position = listing.functions.len().saturating_sub(1);
                    let Some(function) = listing.functions.last_mut() else { continue };
                    if let Some(name) = name.strip_prefix(".text.") {
                        function.name = name_of_copy(name, *copies.entry(name).and_modify(|n| *n += 1).or_insert(1));
                        listing.positions.insert(function.name.clone(), position);
                    } else if copies.get(name).is_some_and(|&copy| function.name == name_of_copy(name, copy)) {
                        aliases.insert(alias, function.name.clone());
                    }
                }
                Line::Source { place, inlined_at } => {
                    source.add(listing.source_line(place), inlined_at.map(|call| listing.source_line(call)));
                }
                Line::Instruction { pc, text, low_word } if pc == u64::from(next_pc) => {
                    let statement = statement(next_pc, text, low_word).ok_or_else(unreadable)?;
                    statements.ok_or_else(unreadable)?.push(source.apply_to(statement));
                }
                Line::Instruction { .. } => return Err(unreadable()),
                Line::HighWord(word) => {
                    statements.and_then(|all| all.last_mut()).ok_or_else(unreadable)?.word |= u128::from(word) << 64;
                }
                Line::Other => {}
            }
        }
        for (function, labels) in listing.functions.iter_mut().zip(&labels) {
            function.statements.iter_mut().for_each(|statement| resolve_names(statement, labels, &aliases));
        }
        Ok(listing)
    }

    fn source_line(&mut self, (name, line): Place<'_>) -> SourceLine {
        let index = self.files.iter().position(|file| file == name).unwrap_or_else(|| {
            self.files.push(name.to_owned());
            self.files.len() - 1
        });
        SourceLine { file: Some(index as u32), line }
    }
}

/// Where the next instructions come from. The listing has a remark for that line, and then one for each call around it.
#[derive(Default)]
struct Source {
    line: Option<SourceLine>,
    inlined_at: Arc<[SourceLine]>,
    /// Whether the next remark is about the last of those calls.
    is_open: bool,
}

impl Source {
    fn add(&mut self, line: SourceLine, call: Option<SourceLine>) {
        if !self.is_open {
            (self.line, self.inlined_at) = (Some(line), Arc::default());
        }
        if let Some(call) = call {
            // Of more calls than a trace can hold, the outermost are nearest to the user's code.
            let excess = (self.inlined_at.len() + 1).saturating_sub(MOST_INLINED_CALLS);
            self.inlined_at = self.inlined_at[excess..].iter().copied().chain([call]).collect();
        }
        self.is_open = call.is_some();
    }

    fn apply_to(&mut self, statement: Statement) -> Statement {
        self.is_open = false;
        Statement { line: self.line, inlined_at: Arc::clone(&self.inlined_at), ..statement }
    }
}

fn line(text: &str) -> Line<'_> {
    let section = preceded((tag(".section"), space1, tag(".text.")), take_until(",")).map(Line::Section);
    let source = (preceded(tag("//## File "), place), opt(preceded(tag(" inlined at "), place)));
    let instruction =
        (delimited(tag("/*"), hex, tag("*/")), terminated(take_until(";"), (char(';'), space0)), encoding);
    let alias = (preceded((tag(".map_symbolname"), space1), take_until(" ")), preceded(space1, rest));
    let label = rest.map_opt(|text: &str| text.strip_suffix(':')).map(Line::Label);
    let parsed = alt((
        instruction.map(|(pc, text, low_word)| Line::Instruction { pc, text, low_word }),
        encoding.map(Line::HighWord),
        section,
        alias.map(|(alias, name)| Line::Alias { alias, name }),
        source.map(|(place, inlined_at)| Line::Source { place, inlined_at }),
        label,
    ))
    .parse(text.trim());
    parsed.map_or(Line::Other, |(_, line)| line)
}

fn place(input: &str) -> Parsed<'_, Place<'_>> {
    (delimited(char('"'), take_until("\", line "), tag("\", line ")), u32).parse(input)
}

fn hex(input: &str) -> Parsed<'_, u64> {
    hex_digit1.map_res(|digits| u64::from_str_radix(digits, 16)).parse(input)
}

fn encoding(input: &str) -> Parsed<'_, u64> {
    delimited(tag("/* 0x"), hex, tag(" */")).parse(input)
}

pub(super) fn statement(pc: u32, text: &str, low_word: u64) -> Option<Statement> {
    // A remark such as (*"BRANCH_TARGETS .L_x_1"*) may follow the operands.
    let text = text.split("(*\"").next()?.trim();
    let (body, guard) = opt(delimited(char('@'), (opt(char('!')), register), space1)).parse(text).ok()?;
    let (opcode, operands) = body.split_once(' ').unwrap_or((body, ""));
    opcode.starts_with(|c: char| c.is_ascii_uppercase()).then(|| Statement {
        pc,
        guard: guard.map(|(not, predicate)| (predicate, not.is_some())),
        opcode: opcode.to_owned(),
        operands: parse_operands(operands),
        text: text.to_owned(),
        word: low_word.into(),
        line: None,
        inlined_at: Arc::default(),
    })
}

/// Splits at commas and spaces outside brackets: `RET R20 0x0` has no comma.
fn parse_operands(text: &str) -> Vec<Operand> {
    let mut depth = 0_i32;
    let is_separator = move |c: char| {
        depth += i32::from(matches!(c, '(' | '[' | '{')) - i32::from(matches!(c, ')' | ']' | '}'));
        depth == 0 && (c == ',' || c == ' ')
    };
    // Some versions print a space inside `c[0x0] [0x160]` and before the suffix of `c[0x0][0x160] .H0_H0`.
    let joined = text.replace("] [", "][").replace(" .H", ".H");
    joined.split(is_separator).filter(|piece| !piece.is_empty()).map(Operand::parse).collect()
}

fn resolve_names(statement: &mut Statement, labels: &FxHashMap<&str, u32>, aliases: &FxHashMap<&str, String>) {
    for operand in &mut statement.operands {
        let Value::Symbol(name) = &mut operand.value else { continue };
        if let Some(&offset) = labels.get(name.as_str()) {
            statement.text = statement.text.replace(&format!("`({name})"), &format!("{offset:#x}"));
            operand.value = Value::Target(offset);
        } else if let Some(function) = aliases.get(name.as_str()) {
            name.clone_from(function);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = r#"
	.section	.text.spin,"ax",@progbits
spin:
	//## File "a b.cu", line 7
        /*0000*/              @!P0 BRA `(.L_x_0) ;                 /* 0x0000000000008947 */
                                                                   /* 0x000fea0003800000 */
.L_x_0:
	//## File "atomics.h", line 112 inlined at "add.h", line 2
	//## File "add.h", line 2 inlined at "a b.cu", line 8
	//## File "a b.cu", line 8
        /*0010*/                   BRX R6 -0x20 (*"BRANCH_TARGETS .L_x_0"*);  /* 0xffffffe006007949 */
                                                                   /* 0x000fea000383ffff */
"#;

    #[test]
    fn labels_lines_and_encodings_are_attached() {
        let listing = Listing::parse(LISTING).unwrap();
        let [branch, indirect] = &listing.functions[0].statements[..] else { panic!("{listing:?}") };
        assert_eq!((branch.text.as_str(), branch.guard), ("@!P0 BRA 0x10", Some((Register::Predicate(0), true))));
        assert_eq!(branch.operands[0].value, Value::Target(16));
        assert_eq!(branch.word, 0x000fea0003800000_0000000000008947);
        assert_eq!((listing.files[0].as_str(), branch.line.map(|at| at.line)), ("a b.cu", Some(7)));
        assert_eq!(indirect.operands[1].value, Value::Integer(-32));
        let at = |file, line| SourceLine { file: Some(file), line };
        assert_eq!((indirect.line, &indirect.inlined_at[..]), (Some(at(1, 112)), &[at(2, 2), at(0, 8)][..]));
        assert!(branch.inlined_at.is_empty());
    }

    #[test]
    fn a_gap_between_instructions_is_an_error() {
        let error = Listing::parse(&LISTING.replace("/*0010*/", "/*0020*/")).unwrap_err();
        assert!(matches!(error, Error::Listing { line: 11, .. }), "{error}");
    }
}
