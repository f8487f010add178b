//! The loads, stores and moves that arrange matrices of 8 by 8 halves for the tensor cores.

use super::address::AddressSource;
use super::tensor::columns;
use super::{Decoded, Decoder, access, compute};
use crate::cpu::machine::{Access, Fault, Landing, Lanes, Listing, Location, Row, Span, Step, each};

/// Transposes an 8 by 8 matrix of halves, of which each quad holds a row.
#[inline(always)]
fn transposed(words: &Lanes) -> Lanes {
    let ([even, odd], mut quads) = (columns(words), [[0; 4]; 8]);
    for pair in 0..4 {
        for member in 0..4 {
            let (low, high) = (even[pair][member], odd[pair][member]);
            quads[2 * pair][member] = high << 16 | low & 0xffff;
            quads[2 * pair + 1][member] = high & 0xffff_0000 | low >> 16;
        }
    }
    zerocopy::transmute!(quads)
}

pub(super) fn transpose(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.required(&[("16", ())])?;
    decoder.required(&[("MT88", ())])?;
    let (to, from) = (decoder.destination()?, decoder.row()?);
    compute(move |step| step.write(to, &transposed(step.registers.row(from))))
}

/// The modifiers of `LDSM` and `STSM`. Each eight lanes give the addresses of the rows of one matrix.
#[derive(Clone, Copy)]
struct Matrices {
    count: usize,
    transposes: bool,
}

impl Matrices {
    fn decode(decoder: &mut Decoder<'_>) -> Decoded<Self> {
        decoder.required(&[("16", ())])?;
        let transposes = decoder.required(&[("M88", false), ("MT88", true)])?;
        Ok(Self { count: decoder.choice(&[("2", 2), ("4", 4)]).unwrap_or(1), transposes })
    }

    /// The lanes that give addresses.
    #[inline(always)]
    fn lanes(self) -> u32 {
        !0 >> (32 - 8 * self.count)
    }

    /// Records a load and checks it as a whole, or does neither.
    #[inline(always)]
    fn land<'a>(
        self,
        step: &mut Step<'_>,
        address: &AddressSource,
        listing: &'a mut Listing,
    ) -> Option<(Span<'a>, Landing)> {
        let (span, landing) = address.land(step, self.lanes(), (16, false), listing)?;
        address.record(step, &span, self.lanes());
        Some((span, landing))
    }

    #[inline(never)]
    fn locate(self, step: &mut Step<'_>, address: &AddressSource, writes: bool) -> Result<Lanes<Location>, Fault> {
        let addresses = address.read(step);
        step.record(&addresses);
        step.locate(Access { space: address.space, bytes: 16, writes }, self.lanes(), &addresses)
    }

    #[inline(never)]
    fn load_each(self, step: &mut Step<'_>, to: Row, address: &AddressSource) -> Result<(), Fault> {
        let rows = self.locate(step, address, false)?;
        for matrix in 0..self.count {
            let words = each(|lane| step.memory.load(rows[matrix * 8 + lane / 4].plus_words(lane % 4)));
            step.write(to.plus(matrix), &self.arrange(&words));
        }
        Ok(())
    }

    #[inline(always)]
    fn arrange(self, words: &Lanes) -> Lanes {
        if self.transposes { transposed(words) } else { *words }
    }
}

pub(super) fn load(decoder: &mut Decoder<'_>) -> Decoded {
    let (matrices, to, address) = (Matrices::decode(decoder)?, decoder.destination()?, AddressSource::decode(decoder)?);
    access(
        #[inline(always)]
        move |step| {
            let mut listing = Listing::uninit();
            let Some((span, landing)) = matrices.land(step, &address, &mut listing) else {
                return matrices.load_each(step, to, &address);
            };
            let rows = step.load::<[u32; 4]>(&span, landing);
            for matrix in 0..matrices.count.min(4) {
                let mut quads = [[0; 4]; 8];
                for (row, quad) in quads.iter_mut().enumerate() {
                    *quad = rows.get(8 * matrix + row);
                }
                let words: Lanes = zerocopy::transmute!(quads);
                step.write(to.plus(matrix), &matrices.arrange(&words));
            }
            Ok(())
        },
    )
}

pub(super) fn store(decoder: &mut Decoder<'_>) -> Decoded {
    let (matrices, address, from) = (Matrices::decode(decoder)?, AddressSource::decode(decoder)?, decoder.row()?);
    access(move |step| {
        let rows = matrices.locate(step, &address, true)?;
        for matrix in 0..matrices.count {
            for (lane, word) in matrices.arrange(step.registers.row(from.plus(matrix))).into_iter().enumerate() {
                step.activity.changed |= step.memory.store(rows[matrix * 8 + lane / 4].plus_words(lane % 4), word);
            }
        }
        Ok(())
    })
}
