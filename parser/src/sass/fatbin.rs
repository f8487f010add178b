//! Fat binaries: the containers in which `nvcc` puts a cubin or PTX for each architecture.

use std::ops::Range;

use nom::Parser;
use nom::bytes::complete::{tag, take};
use nom::number::complete::{le_u16, le_u32, le_u64};
use nom::sequence::preceded;

use super::{Cubin, Error, Ptx, damaged};
use crate::common::limits;

/// How a fat binary starts.
pub const FAT_BINARY_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// How much of its start [`image_area`] needs.
pub const FAT_BINARY_HEADER_BYTES: u64 = 16;
/// How much of the start of an image [`image_outline`] needs.
pub const IMAGE_HEADER_BYTES: u64 = 64;
const KIND_PTX: u16 = 1;
const KIND_CUBIN: u16 = 2;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// The flags of targets such as `sm_90a` and `sm_100f`.
const FLAG_SPECIFIC: u64 = 0x10_0000 | 0x20_0000;
/// No byte of LZ4 stands for more than this many.
const LZ4_RATIO: usize = 255;

type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

/// The code of one translation unit for one architecture.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// 90 for sm_90 or compute_90.
    pub architecture: u32,
    kind: u16,
    flags: u64,
    /// What `nvcc` would have told `ptxas`.
    options: &'a [u8],
    payload: &'a [u8],
    compressed_bytes: u32,
    expanded_bytes: u64,
}

impl Image<'_> {
    /// Whether it holds machine code, rather than PTX or another intermediate form.
    pub fn is_cubin(&self) -> bool {
        self.kind == KIND_CUBIN
    }

    /// Whether it holds PTX.
    pub fn is_ptx(&self) -> bool {
        self.kind == KIND_PTX
    }

    /// Whether no later family of GPUs can run it, as with that of `sm_90a` or `sm_100f`.
    pub fn is_specific(&self) -> bool {
        self.flags & FLAG_SPECIFIC != 0
    }

    /// Decompresses and reads the cubin.
    pub fn cubin(&self) -> Result<Cubin, Error> {
        Cubin::parse(self.contents()?)
    }

    /// Decompresses the PTX.
    pub fn ptx(&self) -> Result<Ptx, Error> {
        let options = String::from_utf8_lossy(self.options).split_whitespace().map(str::to_owned).collect();
        Ok(Ptx::new(&self.contents()?, options))
    }

    fn contents(&self) -> Result<Vec<u8>, Error> {
        if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(self.payload.to_vec());
        }
        limits::CUBIN_BYTES.check(self.expanded_bytes).map_err(damaged)?;
        let size = self.expanded_bytes as usize;
        let compressed =
            self.payload.get(..self.compressed_bytes as usize).ok_or_else(|| damaged("an image is cut short"))?;
        Ok(if self.flags & FLAG_ZSTD != 0 {
            let mut bytes = Vec::new();
            bytes
                .try_reserve_exact(size)
                .map_err(|error| damaged(format_args!("an image of {size} bytes: {error}")))?;
            zstd::zstd_safe::decompress(&mut bytes, compressed)
                .map_err(zstd::zstd_safe::get_error_name)
                .map_err(damaged)?;
            bytes
        } else {
            lz4_flex::block::decompress(compressed, size.min(compressed.len() * LZ4_RATIO)).map_err(damaged)?
        })
    }
}

/// The images of one fat binary, or of several in a row as in a program's `.nv_fatbin` section.
pub fn images(mut bytes: &[u8]) -> Result<Vec<Image<'_>>, Error> {
    let mut images = Vec::new();
    while let Some(padding) = bytes.iter().position(|&byte| byte != 0) {
        let mut entries;
        (bytes, entries) = container(&bytes[padding..]).map_err(|_| damaged("a fat binary has a bad header"))?;
        while !entries.is_empty() {
            let (rest, image) = image(entries).map_err(|_| damaged("an image of a fat binary has a bad header"))?;
            images.push(image);
            entries = rest;
        }
    }
    Ok(images)
}

/// Where the images are in the fat binary that starts with `header`. It ends where they do.
pub fn image_area(header: &[u8]) -> Option<Range<u64>> {
    let (_, (header_bytes, body_bytes)) = sizes(header).ok()?;
    Some(header_bytes.into()..body_bytes.checked_add(header_bytes.into())?)
}

/// The image that starts with `header`, without its code, and the distance to the next one.
pub fn image_outline(header: &[u8]) -> Option<(Image<'static>, u64)> {
    let (_, (image, layout)) = image_header(header).ok()?;
    Some((image, layout.payload_bytes.checked_add(layout.header_bytes.into())?))
}

/// The sizes of the header and of the rest.
fn sizes(input: &[u8]) -> Parsed<'_, (u16, u64)> {
    let fields = (tag(&FAT_BINARY_MAGIC[..]), le_u16, le_u16, le_u64);
    fields.map(|(_, _version, header, body)| (header.max(FAT_BINARY_HEADER_BYTES as u16), body)).parse(input)
}

fn container(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (_, (header_bytes, body_bytes)) = sizes(input)?;
    preceded(take(header_bytes), take(body_bytes as usize)).parse(input)
}

/// Where the parts of an image are.
struct Layout {
    header_bytes: u32,
    payload_bytes: u64,
    /// The place in the header that leads to the options, or 0.
    options_at: u32,
}

fn image_header(input: &[u8]) -> Parsed<'_, (Image<'static>, Layout)> {
    let (rest, (kind, _version, header_bytes, payload_bytes)) = (le_u16, le_u16, le_u32, le_u64).parse(input)?;
    let (rest, (compressed_bytes, options_at, _, architecture)) = (le_u32, le_u32, le_u32, le_u32).parse(rest)?;
    let (rest, (_name, flags, _, expanded_bytes)) = (take(8_usize), le_u64, le_u64, le_u64).parse(rest)?;
    let image = Image { architecture, kind, flags, options: &[], payload: &[], compressed_bytes, expanded_bytes };
    Ok((rest, (image, Layout { header_bytes: header_bytes.max(IMAGE_HEADER_BYTES as u32), payload_bytes, options_at })))
}

fn image(input: &[u8]) -> Parsed<'_, Image<'_>> {
    let (_, (image, Layout { header_bytes, payload_bytes, options_at })) = image_header(input)?;
    let (rest, (header, payload)) = (take(header_bytes), take(payload_bytes as usize)).parse(input)?;
    let options = if image.is_ptx() && options_at != 0 { options(header, options_at)?.1 } else { &[] };
    Ok((rest, Image { options, payload, ..image }))
}

/// At `place` in the header of an image are the offset and the length of its options.
fn options(header: &[u8], place: u32) -> Parsed<'_, &[u8]> {
    let (_, (_, offset, length)) = (take(place), le_u32, le_u32).parse(header)?;
    preceded(take(offset), take(length)).parse(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fat_binary(kind: u16, architecture: u32) -> Vec<u8> {
        let mut bytes = vec![0; 16 + 64 + 8];
        let mut put = |at: usize, field: &[u8]| bytes[at..at + field.len()].copy_from_slice(field);
        put(0, &FAT_BINARY_MAGIC);
        put(6, &[16, 0, 72]);
        put(16, &kind.to_le_bytes());
        put(20, &[64, 0, 0, 0, 8]);
        put(44, &architecture.to_le_bytes());
        bytes
    }

    #[test]
    fn containers_follow_one_another_with_padding() {
        let section = [fat_binary(KIND_CUBIN, 80), vec![0; 8], fat_binary(1, 90)].concat();
        let found: Vec<_> = images(&section).unwrap().iter().map(|at| (at.is_cubin(), at.architecture)).collect();
        assert_eq!(found, [(true, 80), (false, 90)]);
    }

    #[test]
    fn a_cubin_that_would_expand_beyond_the_limit_is_refused() {
        let bytes = fat_binary(KIND_CUBIN, 80);
        for flags in [FLAG_LZ4, FLAG_ZSTD] {
            let image = Image { flags, expanded_bytes: (1 << 30) + 1, ..images(&bytes).unwrap()[0] };
            let error = image.cubin().err().unwrap().to_string();
            assert!(error.contains("the limit of 1073741824 "), "{error}");
        }
    }

    #[test]
    fn a_cut_fat_binary_is_an_error() {
        let bytes = fat_binary(KIND_CUBIN, 80);
        assert!((1..bytes.len()).all(|length| images(&bytes[..length]).is_err()));
    }
}
