//! A binary file that states a size beyond a limit is refused for that, before the memory is taken.
//!
//! `.ci/run` also runs these tests in 1 GB of address space.

use std::fs;

use warpline_parser::{NvtxRange, Result};

use crate::damage::{read_bytes, unfinished, with_section};
use crate::support::{Contents, data, folder, read};

#[track_caller]
fn assert_beyond<T>(outcome: Result<T>, limit: u32) {
    let error = outcome.err().unwrap().to_string();
    assert!(error.contains(&format!("the limit of {limit} ")), "{error}");
}

/// The start of a zstd frame that claims to hold `size` bytes.
fn frame_header(size: u32) -> Vec<u8> {
    [&b"\x28\xb5\x2f\xfd\xa0"[..], &size.to_le_bytes()].concat()
}

fn leb128(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], leb128(number >> 7)].concat() }
}

/// A `.wtrace` that is put together as `docs/wtrace.md` describes, since the writer keeps within the limits.
struct Wtrace(Vec<u8>);

impl Wtrace {
    fn new() -> Self {
        Self(unfinished()[..24].to_vec())
    }

    /// Adds a section, and returns its offset.
    fn section(&mut self, tag: u8, columns: &[&[u8]]) -> usize {
        let sizes = columns.iter().flat_map(|column| leb128(column.len()));
        let contents: Vec<_> = [columns.len() as u8].into_iter().chain(sizes).chain(columns.concat()).collect();
        let (offset, frame) = (self.0.len(), zstd::bulk::compress(&contents, 1).unwrap());
        self.0 = with_section(std::mem::take(&mut self.0), tag, &[vec![0], frame].concat());
        offset
    }

    /// Adds the code of a kernel `k`: an `EXIT` at `pc`, after the code of the section that it `extends`.
    fn code(&mut self, pc: usize, extends: Option<usize>) -> usize {
        let extends = extends.map_or(vec![0], |offset| [&[1, 251][..], &(offset as u16).to_le_bytes()].concat());
        let header = [&[1, b'k', 90, 0][..], &extends, &[1]].concat();
        self.section(b'C', &[&header, &[leb128(2 * pc), vec![0]].concat(), &[0], b"\x04EXIT\0\0\0\0"])
    }

    /// Adds a launch of one warp that executes the first instruction of `code`, with `details` as its frame's last column.
    fn read_with_launch(self, code: usize, details: &[u8]) -> Result<Contents> {
        self.read_with_origin(code, details, &[])
    }

    /// The same with `origin` as the column of the launch that has its NVTX ranges.
    fn read_with_origin(mut self, code: usize, details: &[u8], origin: &[u8]) -> Result<Contents> {
        let frame = self.section(b'F', &[&[1], &[0x81], &[1], &[], &[], &[], &[], &[], &[], details]);
        let shape = [1, 0, 0, 1, 1, 1, 32, 1, 1, 0, 16, 0, 0, 0, 0, 0, 0, 0];
        let launch = [&shape[..], &[251], &(code as u16).to_le_bytes(), &[1]].concat();
        self.section(b'L', &[&launch, &[0, 1], &[1, 1], &leb128(self.0.len() - frame), &[], origin]);
        read_bytes(&self.0)
    }
}

#[test]
fn the_sections_of_a_function() {
    let read_in = |sections: usize| {
        let mut file = Wtrace::new();
        let last = (0..sections).fold(None, |before, n| Some(file.code(16 * n, before)));
        file.read_with_launch(last.unwrap(), &[])
    };
    assert_eq!(read_in(16).unwrap().kernels[0].code.instructions.len(), 16);
    assert_beyond(read_in(17), 16);
}

#[test]
fn the_values_and_transfers_of_an_instruction() {
    let read_with = |bytes: usize| {
        let mut file = Wtrace::new();
        let code = file.code(0, None);
        file.read_with_launch(code, &[vec![1], leb128(bytes), vec![0; bytes]].concat())
    };
    assert!(read_with(4 << 20).unwrap().first_warp()[0].detail.is_some());
    assert_beyond(read_with((4 << 20) + 1), 4 << 20);
}

#[test]
fn the_ranges_of_a_launch() {
    let read_with = |count: u32| {
        let mut file = Wtrace::new();
        let origin = [&[0, 252][..], &count.to_le_bytes(), &b"\x01n\x07".repeat(count as usize)].concat();
        let code = file.code(0, None);
        file.read_with_origin(code, &[], &origin)
    };
    assert_eq!(read_with(64).unwrap().kernels[0].launch.ranges[63], NvtxRange { name: "n".into(), instance: 7 });
    assert_beyond(read_with(65), 64);
    assert_beyond(read_with(1 << 20), 1 << 20);
}

#[test]
fn a_section_of_a_wtrace() {
    assert_beyond(read_bytes(&with_section(unfinished(), b'H', &[vec![0], frame_header(u32::MAX)].concat())), 64 << 20);

    // One column of 2 MiB, in which each 7 is a wait for the device.
    let mut file = Wtrace::new();
    file.section(b'H', &[&vec![7; 2 << 20]]);
    assert_beyond(read_bytes(&file.0), 1 << 20);
}

#[test]
fn the_dictionary_and_the_chunks_of_a_tracez() {
    let original = fs::read(data("dialects/v6-imm2-cluster.tracez")).unwrap();
    let read_with = |at: usize, field: &[u8]| {
        let mut bytes = original.clone();
        bytes[at..][..field.len()].copy_from_slice(field);
        read(&folder(&[("kernel-1.tracez", bytes)]).path().join("kernel-1.tracez"))
    };
    let after_header = original.iter().position(|&byte| byte == 0).unwrap() + 1;
    assert_beyond(read_with(after_header, &u32::MAX.to_le_bytes()), 1 << 20);
    let first_chunk = original.windows(4).position(|start| *start == frame_header(0)[..4]).unwrap();
    assert_beyond(read_with(first_chunk, &frame_header(u32::MAX)), 64 << 20);
}

#[test]
fn the_memory_of_the_xz_decoder() {
    let mut bytes = fs::read(data("dialects/v5-imm-core-raw.trace.xz")).unwrap();
    // The first block's header follows the stream's. It gives the dictionary's size after the filter's two bytes.
    let size = 4 * usize::from(bytes[12]);
    let (header, rest) = bytes[12..].split_at_mut(size);
    let filter = header.windows(2).position(|filter| filter == [0x21, 1]).unwrap();
    header[filter + 2] = 38;
    rest[..4].copy_from_slice(&crc32fast::hash(header).to_le_bytes());
    assert_beyond(read(&folder(&[("kernel-1.trace.xz", bytes)]).path().join("kernel-1.trace.xz")), 1 << 30);
}
