//! Reading device code and names from the process, whose sizes show only as they are read.

use std::ops::Range;

use warpline_parser::sass::{self, Image};

use crate::cpu::context::{Answer, Host, Status, require_that};

/// The most that is read of anything. It is the limit on a cubin in a fat binary too.
const MAX_BYTES: u64 = 1 << 30;
/// The smallest page of the process. Whatever follows a text in its last page can be read too.
const PAGE_BYTES: u64 = 4096;

/// Reads `length` bytes. A damaged header can give any length, so memory is taken only as they come.
pub(crate) fn read_bytes(host: &mut dyn Host, address: u64, length: u64) -> Answer<Vec<u8>> {
    const PIECE_BYTES: u64 = 1 << 20;
    require_that(length <= MAX_BYTES, Status::InvalidKernelImage, "the code is said to be larger than 1 GiB")?;
    let mut bytes = Vec::new();
    for start in (0..length).step_by(PIECE_BYTES as usize) {
        bytes.resize(length.min(start + PIECE_BYTES) as usize, 0);
        host.read(address.wrapping_add(start), &mut bytes[start as usize..])?;
    }
    Ok(bytes)
}

/// Reads a C string.
pub(crate) fn read_text(host: &mut dyn Host, address: u64) -> Answer<String> {
    let mut text = Vec::new();
    loop {
        let next = address.wrapping_add(text.len() as u64);
        let piece = read_bytes(host, next, PAGE_BYTES - next % PAGE_BYTES)?;
        let end = piece.iter().position(|&byte| byte == 0);
        text.extend(&piece[..end.unwrap_or(piece.len())]);
        if end.is_some() {
            return Ok(String::from_utf8_lossy(&text).into_owned());
        }
    }
}

fn read_image_area(host: &mut dyn Host, address: u64) -> Answer<Range<u64>> {
    let header = read_bytes(host, address, sass::FAT_BINARY_HEADER_BYTES)?;
    Ok(sass::image_area(&header).ok_or(Status::InvalidKernelImage)?)
}

pub(crate) fn read_fat_binary(host: &mut dyn Host, address: u64) -> Answer<Vec<u8>> {
    let end = read_image_area(host, address)?.end;
    read_bytes(host, address, end)
}

/// The images of a fat binary, without their code.
pub(super) fn read_outlines(host: &mut dyn Host, address: u64) -> Answer<Vec<Image<'static>>> {
    let (Range { start: mut next, end }, mut outlines) = (read_image_area(host, address)?, Vec::new());
    while next < end.min(MAX_BYTES) {
        let header = read_bytes(host, address.wrapping_add(next), sass::IMAGE_HEADER_BYTES.min(end - next))?;
        let (image, bytes) = sass::image_outline(&header).ok_or(Status::InvalidKernelImage)?;
        outlines.push(image);
        next = next.saturating_add(bytes);
    }
    Ok(outlines)
}

pub(crate) fn read_cubin(host: &mut dyn Host, address: u64) -> Answer<Vec<u8>> {
    let header = read_bytes(host, address, sass::CUBIN_HEADER_BYTES)?;
    read_bytes(host, address, sass::cubin_bytes(&header).ok_or(Status::InvalidKernelImage)?)
}
