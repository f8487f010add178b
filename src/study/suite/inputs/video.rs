//! An uncompressed grey AVI file, in which bright spots drift over noise.

use std::io::{self, Write};

use super::random::Random;

/// The radius of the cells that leukocyte looks for, in pixels.
const SPOT_RADIUS: u32 = 10;
const FRAMES_PER_SECOND: u32 = 30;

#[derive(Clone, Copy)]
pub(super) struct Video {
    pub(super) width: u32,
    pub(super) height: u32,
    pub(super) frames: u32,
}

impl Video {
    /// Each spot moves one pixel to the right in every frame.
    pub(super) fn write(self, spots: u16, random: &mut Random, out: &mut dyn Write) -> io::Result<()> {
        let Self { width, height, frames } = self;
        let mut place = |size: u32| random.integer(0..=size.into()) as u32;
        let spots: Vec<_> = (0..spots).map(|_| (place(width), place(height))).collect();
        let (header, frame_bytes) = (self.header(), 8 + (width * height).next_multiple_of(2));
        let frames_bytes = 4 + frames * frame_bytes;
        let file_bytes = 4 + header.len() as u32 + 8 + frames_bytes;
        out.write_all(&[&b"RIFF"[..], &words(&[file_bytes]), b"AVI ", &header].concat())?;
        out.write_all(&[&b"LIST"[..], &words(&[frames_bytes]), b"movi"].concat())?;
        (0..frames).try_for_each(|frame| {
            let mut pixels: Vec<_> = (0..width * height).map(|_| random.integer(96..=104) as u8).collect();
            for &(x, y) in &spots {
                self.draw_spot(&mut pixels, x + frame, y);
            }
            out.write_all(&chunk(b"00db", &pixels))
        })
    }

    fn draw_spot(self, pixels: &mut [u8], x: u32, y: u32) {
        let around =
            |centre: u32, size: u32| centre.saturating_sub(2 * SPOT_RADIUS)..size.min(centre + 2 * SPOT_RADIUS);
        for (row, column) in around(y, self.height).flat_map(|row| around(x, self.width).map(move |at| (row, at))) {
            // The edge is six pixels wide, so that it has a gradient.
            let distance = f64::from(row.abs_diff(y).pow(2) + column.abs_diff(x).pow(2)).sqrt();
            let brightness = (0.5 + (f64::from(SPOT_RADIUS) - distance) / 6.0).clamp(0.0, 1.0);
            let pixel = &mut pixels[(row * self.width + column) as usize];
            *pixel = pixel.saturating_add((120.0 * brightness) as u8);
        }
    }

    /// The `hdrl` list: the file's header, that of its one stream, and a bitmap's header with a palette of greys.
    fn header(self) -> Vec<u8> {
        let Self { width, height, frames } = self;
        let (bytes, one_plane_of_8_bits) = (width * height, 1 | 8 << 16);
        let file = words(&[1_000_000 / FRAMES_PER_SECOND, 0, 0, 0, frames, 0, 1, bytes, width, height, 0, 0, 0, 0]);
        let stream =
            [&b"vidsDIB "[..], &words(&[0, 0, 0, 1, FRAMES_PER_SECOND, 0, frames, bytes, !0, 0, 0, 0])].concat();
        let palette: Vec<_> = (0..256).map(|grey| grey * 0x01_0101).collect();
        let bitmap = words(&[&[40, width, height, one_plane_of_8_bits, 0, bytes, 0, 0, 256, 0], &palette[..]].concat());
        let streams = chunk(b"LIST", &[&b"strl"[..], &chunk(b"strh", &stream), &chunk(b"strf", &bitmap)].concat());
        chunk(b"LIST", &[&b"hdrl"[..], &chunk(b"avih", &file), &streams].concat())
    }
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn chunk(name: &[u8; 4], contents: &[u8]) -> Vec<u8> {
    [name, &words(&[contents.len() as u32])[..], contents, &[0][..contents.len() % 2]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chunks_fill_the_file_and_every_frame_shows_a_spot() {
        let mut bytes = Vec::new();
        Video { width: 9, height: 7, frames: 3 }.write(1, &mut Random::new(1, "video"), &mut bytes).unwrap();
        let word = |at: usize| u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
        let movie = 20 + word(16);
        assert_eq!((word(4) + 8, movie + 8 + word(movie + 4)), (bytes.len(), bytes.len()));
        let frames: Vec<_> = bytes[movie + 12..].chunks(8 + 64).collect();
        assert_eq!(frames.len(), 3);
        assert!(
            frames.iter().all(|frame| frame.starts_with(b"00db\x3f\0\0\0") && frame.iter().any(|&grey| grey > 200))
        );
    }
}
