//! The products of the tensor cores. The layouts are those of the PTX manual.

use warpline_parser::vectors::with_wide_vectors;

use super::integer::Integer;
use super::rounding::{Format, Rounding};
use super::scales::Scales;
use super::{Decoded, Decoder, compute};
use crate::cpu::machine::{Lanes, Row, Step, each, transpose};

/// The type of a matrix element.
#[derive(Clone, Copy)]
enum Element {
    Float(Format),
    /// A number of 8 bits or fewer in a byte of its own. One of 4 bits is in the middle of the low 6.
    Byte(Format),
    Integer(Integer),
}

impl Element {
    /// The room that it takes in registers.
    #[inline(always)]
    fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.bits().next_power_of_two() as usize,
            Self::Byte(_) => 8,
            Self::Integer(kind) => kind.bits as usize,
        }
    }

    /// Element `index` of each lane's fragment.
    #[inline(always)]
    fn read(self, step: &Step<'_>, fragment: Row, index: usize) -> Lanes<f64> {
        self.read_rearranged(step, fragment, index, false)
    }

    /// The same, but if `by_column`, lane `8 * t + j` has its element at place `4 * j + t`.
    #[inline(always)]
    fn read_rearranged(self, step: &Step<'_>, fragment: Row, index: usize, by_column: bool) -> Lanes<f64> {
        let (row, shift) = (fragment.plus(index * self.bits() / 32), (index * self.bits() % 32) as u32);
        let words = rearranged(step.registers.row(row), by_column);
        match self {
            Self::Integer(kind) => each(|lane| kind.element(words[lane] >> shift, 0) as f64),
            Self::Float(Format::TF32) => Format::TF32.values(&words, 13),
            Self::Float(Format::F64) => {
                let upper = rearranged(step.registers.row(row.plus(1)), by_column);
                each(|lane| f64::from_bits(u64::from(upper[lane]) << 32 | u64::from(words[lane])))
            }
            Self::Byte(Format::E2M1) => Format::E2M1.values(&words, shift + 2),
            Self::Float(format) | Self::Byte(format) => format.values(&words, shift),
        }
    }

    /// Writes the elements of each lane's fragment. Tensor cores truncate sums in single precision.
    #[inline(always)]
    fn write(self, step: &mut Step<'_>, fragment: Row, elements: &[Lanes<f64>]) {
        for (index, values) in elements.iter().enumerate() {
            match self {
                Self::Integer(_) => step.write(fragment.plus(index), &each(|lane| values[lane] as i64 as u32)),
                Self::Float(Format::F32) => {
                    step.write(fragment.plus(index), &Format::F32.round_all(values, Rounding::Zero))
                }
                Self::Float(Format::F64) => {
                    step.write_wide(fragment.plus(2 * index), &each(|lane| values[lane].to_bits()))
                }
                _ if index % 2 == 0 => {}
                Self::Float(format) | Self::Byte(format) => {
                    let low = format.round_all(&elements[index - 1], Rounding::Nearest);
                    let high = format.round_all(values, Rounding::Nearest);
                    step.write(fragment.plus(index / 2), &each(|lane| high[lane] << 16 | low[lane]));
                }
            }
        }
    }
}

/// If `by_column`, moves the word of lane `8 * t + j` to place `4 * j + t`.
#[inline(always)]
fn rearranged(words: &Lanes, by_column: bool) -> Lanes {
    if by_column { zerocopy::transmute!(columns(words)) } else { *words }
}

/// The words of the even quads, and of the odd ones, each transposed.
#[inline(always)]
pub(super) fn columns(words: &Lanes) -> [[[u32; 4]; 4]; 2] {
    let quads = words.as_chunks().0;
    [transpose([quads[0], quads[2], quads[4], quads[6]]), transpose([quads[1], quads[3], quads[5], quads[7]])]
}

/// An input matrix, and whether it is marked `.COL`.
fn fragment(decoder: &mut Decoder<'_>) -> Decoded<(Row, bool)> {
    decoder.take(|_, operand| {
        let is_known = operand.suffixes.iter().all(|suffix| suffix == "ROW" || suffix == "COL") && !operand.negated;
        Some((Row::of(operand.register()?)?, operand.suffixes == ["COL"])).filter(|_| is_known)
    })
}

/// `D = A * B + C`, where `A` is `rows` by `depth` and `B` is `depth` by 8.
pub(super) fn multiply(decoder: &mut Decoder<'_>) -> Decoded {
    let shapes = [("884", (8, 4)), ("8x8x4", (8, 4)), ("8816", (8, 16)), ("8832", (8, 32)), ("1684", (16, 4))];
    let larger = [("1688", (16, 8)), ("16816", (16, 16)), ("16832", (16, 32)), ("16864", (16, 64))];
    let (rows, depth) = decoder.required(&[&shapes[..], &larger].concat())?;
    let (left, right, sum) = match decoder.mnemonic {
        "DMMA" => (Element::Float(Format::F64), Element::Float(Format::F64), Element::Float(Format::F64)),
        "IMMA" => {
            let types =
                [&Integer::NAMES[..2], &[("U4", Integer::new(4, false)), ("S4", Integer::new(4, true))]].concat();
            (
                Element::Integer(decoder.required(&types)?),
                Element::Integer(decoder.required(&types)?),
                Element::Integer(Integer::S32),
            )
        }
        "QMMA" | "OMMA" => {
            let sum = decoder.required(&[("F16", Format::F16), ("F32", Format::F32)])?;
            let input = if decoder.mnemonic == "QMMA" { Element::Byte } else { Element::Float };
            let left = input(decoder.required(&Format::NARROW_NAMES)?);
            (left, input(decoder.required(&Format::NARROW_NAMES)?), Element::Float(sum))
        }
        _ if rows == 8 => return multiply_in_quad_pairs(decoder),
        _ => {
            let sum = decoder.required(&[("F16", Format::F16), ("F32", Format::F32)])?;
            let input = Element::Float(
                decoder.choice(&[("BF16", Format::BF16), ("TF32", Format::TF32)]).unwrap_or(Format::F16),
            );
            (input, input, Element::Float(sum))
        }
    };
    let limit = if decoder.flag("SAT") { -f64::from(i32::MIN) } else { f64::INFINITY };
    let (to, (a, _), (b, _), c) = (decoder.destination()?, fragment(decoder)?, fragment(decoder)?, decoder.row()?);
    let scales = decoder.flag("SF").then(|| Scales::decode(decoder)).transpose()?;
    let (product, registers) = (Product { rows, depth, left, right, sum, limit, scales }, [to, a, b, c]);
    #[cfg(target_arch = "x86_64")]
    if warpline_parser::vectors::has_wide_vectors() {
        match (rows, depth, left, sum) {
            (16, 16, Element::Float(Format::F16), Element::Float(Format::F32)) => {
                return of_halves::<false>(product, registers);
            }
            (16, 16, Element::Float(Format::BF16), Element::Float(Format::F32)) => {
                return of_halves::<true>(product, registers);
            }
            _ => {}
        }
    }
    compute(move |step| product.execute(step, registers))
}

/// The common products, for a processor that has wide vectors.
#[cfg(target_arch = "x86_64")]
fn of_halves<const IS_BF16: bool>(product: Product, registers @ [to, a, b, c]: [Row; 4]) -> Decoded {
    assert!(warpline_parser::vectors::has_wide_vectors());
    compute(
        #[inline(always)]
        move |step| {
            let (row, mut results) = (|first: Row, word| step.registers.row(first.plus(word)), [[0; 32]; 4]);
            let (a, b, c) = (
                [row(a, 0), row(a, 1), row(a, 2), row(a, 3)],
                [row(b, 0), row(b, 1)],
                [row(c, 0), row(c, 1), row(c, 2), row(c, 3)],
            );
            // SAFETY: the processor has been found to have these instructions.
            if !unsafe { super::half_product::multiply::<IS_BF16>(a, b, c, &mut results) } {
                return product.execute(step, registers);
            }
            for (word, values) in results.iter().enumerate() {
                step.write(to.plus(word), values);
            }
        },
    )
}

/// The shape and the types of a product.
#[derive(Clone, Copy)]
struct Product {
    rows: usize,
    depth: usize,
    left: Element,
    right: Element,
    sum: Element,
    /// Sums saturate at this magnitude.
    limit: f64,
    scales: Option<Scales>,
}

impl Product {
    fn execute(self, step: &mut Step<'_>, registers: [Row; 4]) {
        with_wide_vectors(
            #[inline(always)]
            || self.multiply(step, registers),
        );
    }

    #[inline(always)]
    fn multiply(self, step: &mut Step<'_>, [to, a, b, c]: [Row; 4]) {
        let Self { rows, depth, left, right, sum, limit, scales } = self;
        let (mut of_a, mut of_b, mut sums) = ([[0.0_f64; 32]; 32], [[0.0; 32]; 16], [[0.0; 32]; 4]);
        for (index, values) in of_a.iter_mut().enumerate().take(rows * depth / 32) {
            *values = left.read(step, a, index);
        }
        for (index, values) in of_b.iter_mut().enumerate().take(depth / 4) {
            *values = right.read_rearranged(step, b, index, true);
        }
        for (index, values) in sums.iter_mut().enumerate().take(rows / 4) {
            *values = sum.read(step, c, index);
        }
        // A quad holds a row of A and of the sums, and another row eight further down. Each of its lanes has `packed`
        // neighbouring elements of A in a register. Two quads at a time are as many sums as the host has registers for.
        let (packed, halves) = ((32 / left.bits()).max(1), rows / 8);
        if let Some(scales) = scales {
            // A register never holds elements of two blocks.
            let k = |register: usize, lane: usize| (4 * register + lane % 4) * packed;
            for lane in 0..32 {
                for (number, elements) in of_a[..rows * depth / 32].chunks_mut(packed).enumerate() {
                    let scale = scales.of_a(step, number % 2 * 8 + lane / 4, k(number / 2, lane));
                    elements.iter_mut().for_each(|values| values[lane] *= scale);
                }
                for (number, elements) in of_b[..depth / 4].chunks_mut(packed).enumerate() {
                    let scale = scales.of_b(step, lane / 4, k(number, lane));
                    elements.iter_mut().for_each(|values| values[lane % 8 * 4 + lane / 8] *= scale);
                }
            }
        }
        for first in (0..4).map(|pair| 8 * pair) {
            let mut part = [[0.0; 8]; 4];
            for index in 0..4 {
                part[index].copy_from_slice(&sums[index][first..][..8]);
            }
            for register in 0..depth / (4 * packed) {
                let (of_a, of_b) =
                    (&of_a[register * halves * packed..][..2 * packed], &of_b[register * packed..][..packed]);
                for member in 0..4 {
                    for element in 0..packed {
                        for (index, part) in part.iter_mut().enumerate() {
                            for (lane, sum) in part.iter_mut().enumerate() {
                                let a = of_a[index / 2 * packed + element][first + lane / 4 * 4 + member];
                                let b = of_b[element][index % 2 * 16 + member * 4 + lane % 4];
                                *sum += a * b;
                            }
                        }
                    }
                }
            }
            for index in 0..4 {
                sums[index][first..][..8].copy_from_slice(&part[index]);
            }
        }
        if limit.is_finite() {
            sums.as_flattened_mut().iter_mut().for_each(|sum| *sum = sum.clamp(-limit, limit - 1.0));
        }
        sum.write(step, to, &sums[..rows / 4]);
    }
}

/// Volta's `HMMA.884`: each pair of quads has a product of its own, and each step makes two registers of it.
fn multiply_in_quad_pairs(decoder: &mut Decoder<'_>) -> Decoded {
    let formats = [("F16", Format::F16), ("F32", Format::F32)];
    let (format, part) =
        (decoder.required(&formats)?, decoder.required(&[("STEP0", 0), ("STEP1", 1), ("STEP2", 2), ("STEP3", 3)])?);
    if decoder.required(&formats)? != format {
        return Err("its two accumulators differ in type".to_owned());
    }
    let (to, (a, a_by_columns), (b, b_by_columns), c) =
        (decoder.destination()?, fragment(decoder)?, fragment(decoder)?, decoder.row()?);
    let (sum, count) = (Element::Float(format), 64 / format.bits() as usize);
    compute(move |step| {
        let [a, b] =
            [a, b].map(|fragment| [0, 1, 2, 3].map(|index| Element::Float(Format::F16).read(step, fragment, index)));
        let c: Vec<_> = (0..count).map(|index| sum.read(step, c, index)).collect();
        let result = |lane: usize, index: usize| {
            let (whole, upper) = (part * count + index, lane / 16 * 4);
            let (row, column) = match format {
                Format::F16 => (upper + lane % 4, whole),
                _ => (upper + (lane & 1) + (whole & 2), (whole & 4) + (lane & 2) + (whole & 1)),
            };
            // Element `k` of a row of A or of a column of B, which lies in one lane or across a quad.
            let element = |matrix: &[Lanes<f64>; 4], line: usize, k: usize, in_one_lane: bool| {
                let quad = (lane & 0xc) + line / 4 * 16;
                if in_one_lane { matrix[k][quad + line % 4] } else { matrix[line % 4][quad + k] }
            };
            let products = (0..4).map(|k| element(&a, row, k, !a_by_columns) * element(&b, column, k, b_by_columns));
            c[index][lane] + products.sum::<f64>()
        };
        let results: Vec<_> = (0..count).map(|index| each(|lane| result(lane, index))).collect();
        sum.write(step, to, &results);
    })
}
