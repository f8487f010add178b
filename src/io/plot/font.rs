//! The font of the plots. It is built in, so that a PDF is the same on every machine, and text can be measured.

use std::sync::LazyLock;

use ttf_parser::Face;

use crate::io::text::printable;

pub(super) const FILE: &[u8] = ttf_noto_sans::REGULAR;

static FACE: LazyLock<Face> = LazyLock::new(|| Face::parse(FILE, 0).expect("the built-in font is valid"));

/// How wide `text` is at a font size of `size`. A character that the font lacks is taken to be square.
pub(super) fn width(text: &str, size: f64) -> f64 {
    let square = FACE.units_per_em();
    let advance = |c| FACE.glyph_index(c).and_then(|glyph| FACE.glyph_hor_advance(glyph)).unwrap_or(square);
    printable(text).chars().map(|c| f64::from(advance(c))).sum::<f64>() * size / f64::from(square)
}

/// `text` as lines no wider than `room`. It is broken at spaces, and within a word only if that is too long by itself.
pub(super) fn wrap(text: &str, size: f64, room: f64) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for c in text.chars() {
        line.push(c);
        if width(&line, size) > room {
            let cut = line.rfind(' ').map_or(line.len() - c.len_utf8(), |space| space + 1);
            let rest = line.split_off(cut);
            lines.push(std::mem::replace(&mut line, rest).trim_end().to_owned());
        }
    }
    lines.extend((!line.is_empty()).then_some(line));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_fit_and_lose_nothing() {
        let room = width("speed-up over", 7.0) + 0.1;
        assert_eq!(wrap("speed-up over lrr", 7.0, room), ["speed-up over", "lrr"]);
        let word = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
        let lines = wrap(word, 7.0, room);
        assert!(lines.concat() == word && lines.iter().all(|line| width(line, 7.0) <= room), "{lines:?}");
    }
}
