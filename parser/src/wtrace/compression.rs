//! Compresses sections with zstd, searching only as hard as pays.

use std::io::{self, Write};

use zstd::zstd_safe::{self, CCtx, CDict, CParameter, ResetDirective};

use super::columns::Contents;

/// A column of this size is worth entropy tables of its own.
const OWN_BLOCK_BYTES: usize = 512;
/// Frames that shrink to less than this part are regular. zstd is quick with them at any level.
const REGULAR_SHRINKAGE: usize = 32;
/// A quicker search will do if it leaves a frame larger by no more than this part.
const TOLERATED_GROWTH: usize = 25;
/// The frames from one trial of the quicker searches to the next.
const FRAMES_BETWEEN_TRIALS: u32 = 31;

/// How hard zstd searches: its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effort(i32);

impl Effort {
    /// For what a trace has little of, such as code.
    pub const UTMOST: Self = Self(9);
    const THOROUGH: Self = Self(6);
    /// The quickest first.
    const QUICKER: [Self; 3] = [Self(1), Self(4), Self(5)];
}

/// The contents of an earlier section, which zstd may refer to as if they came just before.
pub struct Prefix {
    /// Where that section starts in the file.
    pub offset: u64,
    pub contents: Vec<u8>,
}

/// Keeps zstd's tables from one section to the next. Making them takes longer than compressing a small frame.
#[derive(Default)]
pub struct Compressor {
    context: CCtx<'static>,
    /// The prefix that was used last, by its offset, as prepared for each effort.
    dictionaries: Vec<(u64, Effort, CDict<'static>)>,
}

impl Compressor {
    /// Gives one zstd frame.
    pub fn compress(&mut self, contents: &Contents, effort: Effort, prefix: Option<&Prefix>) -> io::Result<Vec<u8>> {
        let mut compressed = Vec::with_capacity(zstd_safe::compress_bound(contents.bytes.len()));
        if let Some(prefix) = prefix {
            self.dictionaries.retain(|&(offset, ..)| offset == prefix.offset);
            let position = self.dictionaries.iter().position(|&(_, known, _)| known == effort).unwrap_or_else(|| {
                self.dictionaries.push((prefix.offset, effort, CDict::create(&prefix.contents, effort.0)));
                self.dictionaries.len() - 1
            });
            let (.., dictionary) = &self.dictionaries[position];
            self.context.compress_using_cdict(&mut compressed, &contents.bytes, dictionary).map_err(zstd_error)?;
            return Ok(compressed);
        }
        self.context.reset(ResetDirective::SessionAndParameters).map_err(zstd_error)?;
        self.context.set_parameter(CParameter::CompressionLevel(effort.0)).map_err(zstd_error)?;
        let mut encoder = zstd::Encoder::with_context(compressed, &mut self.context);
        encoder.set_pledged_src_size(Some(contents.bytes.len() as u64))?;
        for part in contents.parts() {
            encoder.write_all(part)?;
            if part.len() >= OWN_BLOCK_BYTES {
                encoder.flush()?;
            }
        }
        encoder.finish()
    }
}

fn zstd_error(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}

/// Whether a frame of `bytes` that has shrunk to `compressed_bytes` consists of repeats.
pub fn is_regular(bytes: usize, compressed_bytes: usize) -> bool {
    compressed_bytes * REGULAR_SHRINKAGE < bytes
}

/// Chooses the effort for the frames of one function, by a trial now and then. In random addresses and masks there
/// is nothing for a search to find, and it would take longer than the rest of the capture.
#[derive(Default)]
pub struct EffortChoice {
    /// What the last trial has found, and for how many more frames that holds.
    chosen: Option<(Effort, u32)>,
}

impl EffortChoice {
    /// Gives what `compress` makes of the next frame, which has this many `bytes`.
    pub fn compress(
        &mut self,
        bytes: usize,
        mut compress: impl FnMut(Effort) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        if let Some((effort, frames @ 1..)) = &mut self.chosen {
            *frames -= 1;
            return compress(*effort);
        }
        let thorough = compress(Effort::THOROUGH)?;
        if !is_regular(bytes, thorough.len()) {
            self.chosen = Some((Effort::THOROUGH, FRAMES_BETWEEN_TRIALS));
            for effort in Effort::QUICKER {
                if compress(effort)?.len() <= thorough.len() + thorough.len() / TOLERATED_GROWTH {
                    self.chosen = Some((effort, FRAMES_BETWEEN_TRIALS));
                    break;
                }
            }
        }
        Ok(thorough)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The level for the second frame of 10,000 bytes, if the levels 1, 4, 5 and 6 leave so many bytes of each.
    fn second_level(sizes: [usize; 4]) -> i32 {
        let (mut choice, mut last) = (EffortChoice::default(), 0);
        for _ in 0..2 {
            let compress = |Effort(level)| {
                last = level;
                Ok(vec![0; sizes[(level - 3).max(0) as usize]])
            };
            choice.compress(10_000, compress).unwrap();
        }
        last
    }

    #[test]
    fn the_search_is_the_quickest_that_loses_next_to_nothing() {
        let sizes = [[5100, 5050, 5000, 5000], [6000, 5150, 5100, 5000], [6000, 5900, 5300, 5000], [100; 4]];
        assert_eq!(sizes.map(second_level), [1, 4, 6, 6]);
    }
}
