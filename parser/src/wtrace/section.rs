//! The container: a header, then tagged and checksummed sections, each of which holds one zstd frame.

use std::cell::RefCell;

use nom::bytes::complete::tag;
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser};
use zstd::zstd_safe::{self, DCtx};

use super::columns::{Column, Cursor, Decoded};
use crate::common::{limits, metadata};

pub const MAGIC: &[u8] = b"\x89WTRACE\n";
/// The version that is written. All earlier ones are read.
const FORMAT_VERSION: u32 = 2;
pub const FILE_HEADER_BYTES: usize = 24;
pub const SECTION_HEADER_BYTES: usize = 12;

/// Tags. A reader must understand those in upper case, and may skip the others.
pub const CODE: u8 = b'C';
pub const FRAME: u8 = b'F';
pub const LAUNCH: u8 = b'L';
pub const HOST: u8 = b'H';
pub const INDEX: u8 = b'I';
pub const RUN: u8 = b'R';
pub const CAVEAT: u8 = b'w';
/// The version of each of them.
pub const SECTION_VERSION: u8 = 1;

/// The file's header. `index` is 0 until the file is finished.
pub fn file_header(index: u64) -> Vec<u8> {
    header_of_version(FORMAT_VERSION, index)
}

fn header_of_version(version: u32, index: u64) -> Vec<u8> {
    let mut header = [MAGIC, &version.to_le_bytes(), &index.to_le_bytes()].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

/// The offset of the index, if the file was finished.
pub fn read_file_header(file: &[u8]) -> Decoded<Option<u64>> {
    let parsed: IResult<_, _, ()> = (tag(MAGIC), le_u32, le_u64, le_u32).parse(file);
    match parsed {
        Ok((_, (_, version @ 1..=FORMAT_VERSION, index, _)))
            if file.starts_with(&header_of_version(version, index)) =>
        {
            Ok((index > 0).then_some(index))
        }
        Ok((_, (_, 1..=FORMAT_VERSION, ..))) => Err("the header's checksum is wrong; the file is damaged".to_owned()),
        Ok((_, (_, version, ..))) => Err(format!(
            "this is format version {version}, and this program reads 1 to {FORMAT_VERSION}; it is damaged, or needs a newer Warpline"
        )),
        Err(_) if file.starts_with(MAGIC) || MAGIC.starts_with(file) => {
            Err("the file is cut short in its header".to_owned())
        }
        Err(_) => Err("this is not a .wtrace, or its first bytes are damaged".to_owned()),
    }
}

/// A whole section. Its prefix starts `prefix_distance` bytes before it, or is absent if that is 0.
pub fn encode(tag: u8, prefix_distance: u64, compressed: &[u8]) -> Vec<u8> {
    let mut section = Column(vec![0; SECTION_HEADER_BYTES]);
    section.unsigned(prefix_distance);
    let mut section = [&section.0, compressed].concat();
    let (header, payload) = section.split_at_mut(SECTION_HEADER_BYTES);
    header[..2].copy_from_slice(&[tag, SECTION_VERSION]);
    header[2..6].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    header[6..10].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    let check = header_check(header);
    header[10..].copy_from_slice(&check.to_le_bytes());
    section
}

fn header_check(header: &[u8]) -> u16 {
    crc32fast::hash(&header[..SECTION_HEADER_BYTES - 2]) as u16
}

/// What stands before a section's payload.
#[derive(Clone, Copy)]
pub struct Header {
    pub tag: u8,
    pub version: u8,
    /// Of the payload.
    pub checksum: u32,
    /// The size of the whole section in the file.
    pub size: u64,
}

impl Header {
    /// The header that `bytes` start with, unless they end before it does.
    pub fn parse(bytes: &[u8]) -> Decoded<Option<Self>> {
        let parsed: IResult<_, _, ()> = (le_u8, le_u8, le_u32, le_u32, le_u16).parse(bytes);
        let Ok((_, (tag, version, length, checksum, check))) = parsed else { return Ok(None) };
        if check != header_check(bytes) {
            return Err("a section's header has a wrong checksum; the file is damaged".to_owned());
        }
        if length as usize > 1 + zstd_safe::compress_bound(limits::SECTION_BYTES.most) {
            return Err(limits::SECTION_BYTES.refusal());
        }
        Ok(Some(Self { tag, version, checksum, size: SECTION_HEADER_BYTES as u64 + u64::from(length) }))
    }
}

/// A section that has been read, and has the right checksum.
pub struct Section {
    pub offset: u64,
    pub header: Header,
    /// All of it, with the header.
    bytes: Vec<u8>,
}

impl Section {
    pub fn new(offset: u64, header: Header, bytes: Vec<u8>) -> Decoded<Self> {
        if crc32fast::hash(&bytes[SECTION_HEADER_BYTES..]) != header.checksum {
            return Err("a section has a wrong checksum; the file is damaged".to_owned());
        }
        Ok(Self { offset, header, bytes })
    }

    /// The distance back to the prefix, and the zstd frame of a section that must have this tag.
    pub fn payload(&self, tag: u8) -> Decoded<(u64, &[u8])> {
        let (expected, Header { version, .. }) = (char::from(tag), self.header);
        if self.header.tag != tag {
            return Err(format!("expected section {expected}, found {}", self.header.tag.escape_ascii()));
        }
        if version != SECTION_VERSION {
            return Err(format!("version {version} of section {expected} needs a newer Warpline"));
        }
        let mut payload = Cursor(&self.bytes[SECTION_HEADER_BYTES..]);
        Ok((payload.unsigned()?, payload.0))
    }
}

/// The metadata in the first column of a section's contents.
pub fn first_column<T: serde::de::DeserializeOwned>(contents: &[u8]) -> Decoded<T> {
    let [column] = Cursor::split(contents)?;
    metadata::decode(column.0)
}

pub fn decompress(frame: &[u8], prefix: &[u8]) -> Decoded<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<DCtx<'static>> = RefCell::default());
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten().ok_or("a zstd frame does not give its size")?;
    limits::SECTION_BYTES.check(size)?;
    let mut contents = Vec::with_capacity(size as usize);
    let done = CONTEXT.with_borrow_mut(|context| context.decompress_using_dict(&mut contents, frame, prefix));
    done.map_err(|code| format!("a zstd frame is malformed: {}", zstd_safe::get_error_name(code)))?;
    Ok(contents)
}
