//! NVTX ranges, from the list that `libwarpline-nvtx.so` gives in the traced process to what a trace holds.

use std::ffi::CStr;
use std::sync::LazyLock;

use regex_lite::Regex;
use warpline_parser::NvtxRange;

/// PyTorch's `emit_nvtx` numbers each call of an operator. With those numbers, no two ranges would have the same name.
static PYTORCH_NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r", (seq|op_id) = \d+|, input_op_ids = \[[-\d(), \[\]]*$").expect("the expression is valid")
});

/// Reads what `warpline_list_ranges` in `nvtx.h` wrote.
pub(crate) fn parse(mut list: &[u8]) -> Vec<NvtxRange> {
    let next = || {
        let (instance, rest) = list.split_first_chunk()?;
        let name = CStr::from_bytes_until_nul(rest).ok()?;
        list = &rest[name.count_bytes() + 1..];
        let name = PYTORCH_NUMBERS.replace_all(&name.to_string_lossy(), "").into_owned();
        Some(NvtxRange { name, instance: u64::from_ne_bytes(*instance) })
    };
    std::iter::from_fn(next).collect()
}

/// Cuts `ranges` to the limits of a trace. Gives a warning if that changes them.
pub(crate) fn cut(ranges: &mut Vec<NvtxRange>) -> Option<String> {
    let (depth, bytes) = (NvtxRange::MAX_DEPTH, NvtxRange::MAX_NAME_BYTES);
    let is_beyond = ranges.len() > depth || ranges.iter().any(|range| range.name.len() > bytes);
    ranges.truncate(depth);
    for NvtxRange { name, .. } in ranges {
        name.truncate((0..=bytes).rfind(|&end| name.is_char_boundary(end)).unwrap_or(0));
    }
    is_beyond.then(|| {
        format!("some NVTX ranges were cut: a launch keeps its outermost {depth}, and a name its first {bytes} bytes")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_of(text: &[u8]) -> String {
        parse(&[&7_u64.to_ne_bytes(), text, b"\0"].concat()).remove(0).name
    }

    #[test]
    fn pytorch_operators_lose_their_numbers_and_keep_their_sizes() {
        assert_eq!(name_of(b"aten::mm, seq = 12, op_id = 345"), "aten::mm");
        let with_shapes = b"aten::add, op_id = 3, sizes = [[4, 2], []], input_op_ids = [(1,0), (0,-1)]";
        assert_eq!(name_of(with_shapes), "aten::add, sizes = [[4, 2], []]");
        assert_eq!(name_of(b"step = 4, rate = 2"), "step = 4, rate = 2");
    }

    #[test]
    fn bytes_that_are_no_text_do_no_harm() {
        assert_eq!(name_of(b"a\xffb"), "a\u{fffd}b");
        assert_eq!(parse(b"12345678 no final zero"), []);
    }
}
