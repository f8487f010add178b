//! Copies from global to shared memory that pass through no register.

use warpline_parser::{Mask, Space};

use super::access::{HINTS, Width};
use super::address::AddressSource;
use super::{Decoded, Decoder, access};
use crate::cpu::machine::{Access, Datum, Fault, Lanes, Listing, Predicate, Step, each, has};

/// `LDGSTS`, which completes at once. With `.ZFILL`, the low bits of the source say how many trailing bytes are zeros.
pub(super) fn copy_to_shared(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&HINTS);
    let (width, fills) = (Width::decode(decoder), decoder.flag("ZFILL"));
    let (to, from) = (AddressSource::decode_in(decoder, Space::Shared)?, AddressSource::decode(decoder)?);
    let copy = AsyncCopy { width, fills, to, from, reads: decoder.optional_predicate() };
    match width.bytes {
        16 => copy.of::<[u32; 4]>(),
        8 => copy.of::<[u32; 2]>(),
        _ => copy.of::<[u32; 1]>(),
    }
}

#[derive(Clone, Copy)]
struct AsyncCopy {
    width: Width,
    fills: bool,
    to: AddressSource,
    from: AddressSource,
    /// The other lanes store zeros.
    reads: Predicate,
}

impl AsyncCopy {
    fn of<T: Datum + 'static>(self) -> Decoded {
        access(
            #[inline(always)]
            move |step| if self.copy_whole::<T>(step).is_some() { Ok(()) } else { self.copy_each(step) },
        )
    }

    /// Does nothing unless both sides can be checked as a whole.
    #[inline(always)]
    fn copy_whole<T: Datum>(&self, step: &mut Step<'_>) -> Option<()> {
        let (bytes, reading) = (size_of::<T>() as u32, step.mask & step.test(self.reads));
        let (mut of_targets, mut of_sources) = (Listing::uninit(), Listing::uninit());
        let (targets, landing) = self.to.land(step, step.mask, (bytes, true), &mut of_targets)?;
        if reading == step.mask {
            let (sources, origin) = self.from.land(step, reading, (bytes, false), &mut of_sources)?;
            step.record_span(&targets);
            step.record_span(&sources);
            let data = step.load::<T>(&sources, origin);
            step.memory.data(&targets, landing).store_each(|lane| data.get(lane), &mut step.activity.changed);
        } else {
            let mut values = [T::new_zeroed(); 32];
            let source = if reading == 0 {
                None
            } else {
                Some(self.from.land(step, reading, (bytes, false), &mut of_sources)?)
            };
            step.record_span(&targets);
            step.record(&self.sources(step).0);
            if let Some((sources, origin)) = source {
                let loaded = step.load(&sources, origin);
                Mask(reading).lanes().for_each(|lane| values[lane] = loaded.get(lane));
            }
            step.store(&targets, landing, &values);
        }
        Some(())
    }

    /// The address that each lane reads, and how many of the last bytes are zeros instead.
    #[inline(never)]
    fn sources(&self, step: &Step<'_>) -> (Lanes<u64>, Lanes) {
        let sources = self.from.read(step);
        let zeros = each(|lane| if self.fills { sources[lane] as u32 & (self.width.bytes - 1) } else { 0 });
        (each(|lane| sources[lane] - u64::from(zeros[lane])), zeros)
    }

    #[inline(never)]
    fn copy_each(&self, step: &mut Step<'_>) -> Result<(), Fault> {
        let Self { width, to, from, reads, .. } = *self;
        let targets = to.locate(step, width.bytes, true)?;
        let ((sources, zeros), reading) = (self.sources(step), step.mask & step.test(reads));
        step.record(&sources);
        let sources =
            step.locate(Access { space: from.space, bytes: width.bytes, writes: false }, reading, &sources)?;
        for lane in step.lanes() {
            let copied_bytes = if has(reading, lane) { width.bytes - zeros[lane] } else { 0 };
            for word in 0..width.words() {
                let kept_bits = 8 * copied_bytes.saturating_sub(4 * word as u32).min(4);
                let value = step.memory.load(sources[lane].plus_words(word)) & ((1_u64 << kept_bits) - 1) as u32;
                step.activity.changed |= step.memory.store(targets[lane].plus_words(word), value);
            }
        }
        Ok(())
    }
}
