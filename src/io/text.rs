//! Users' text, such as kernel names and paths, made readable and harmless.

use std::borrow::Cow;

pub(crate) use warpline_tracer::names::{demangle, short_name};

/// Whether `c` can move a terminal's cursor, recolour it, or change the direction in which a line reads.
fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn spell_out(text: &str, is_harmful: fn(char) -> bool, spelling: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return text.into();
    }
    text.chars().map(|c| if is_harmful(c) { spelling(c) } else { c.to_string() }).collect()
}

/// `text` with control characters spelt out, so that a terminal shows them instead of obeying them.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    spell_out(text, is_control, |c| c.escape_default().to_string())
}

/// A JSON or TOML `document` with `\uXXXX` for the control characters that those formats let stand in a string.
pub(crate) fn escape_for_strings(document: &str) -> Cow<'_, str> {
    // Documents are long, and a test of every byte without an early exit becomes vector instructions.
    if document.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~' | b'\n')) {
        return document.into();
    }
    spell_out(document, |c| c != '\n' && is_control(c), |c| format!("\\u{:04x}", u32::from(c)))
}

/// `text` as a CSV field that neither a spreadsheet nor a terminal will obey. Quoting is left to the CSV writer.
pub(crate) fn csv_text(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}").into() } else { text }
}

/// `text` cut to at most `width` characters, with an ellipsis where it was cut.
pub(crate) fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    if text.chars().count() <= width {
        return text.into();
    }
    text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// `text` without brackets of these kinds and what they enclose.
pub(crate) fn outside(text: &str, opening: &str, closing: &str) -> String {
    let mut depth = 0;
    let is_outside = |c: &char| {
        let was_outside = depth == 0;
        depth += i64::from(opening.contains(*c)) - i64::from(closing.contains(*c));
        was_outside && depth == 0
    };
    text.chars().filter(is_outside).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_spelt_out() {
        assert_eq!(printable("a\x1b[2Jb\n"), "a\\u{1b}[2Jb\\n");
        assert_eq!(printable("\u{9b}2J\u{202e}"), "\\u{9b}2J\\u{202e}");
        assert_eq!(printable("größe"), "größe");
    }

    #[test]
    fn escaped_json_reads_back_the_same() {
        let name = "\x1b\x7f\u{9b}\u{202e}\u{2066}\\µ";
        let document = serde_json::to_string_pretty(&[name]).unwrap();
        let escaped = escape_for_strings(&document);
        assert!(escaped.chars().all(|c| c == '\n' || !is_control(c)), "{escaped}");
        assert_eq!(serde_json::from_str::<[String; 1]>(&escaped).unwrap(), [name]);
    }

    #[test]
    fn formulas_stay_text() {
        for formula in ["=cmd()", "+1", "-1", "@SUM(A1)", " =1"] {
            assert_eq!(csv_text(formula), format!("'{formula}"));
        }
        assert_eq!([csv_text("a=b"), csv_text("\t=1")], ["a=b", "\\t=1"]);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(shorten("größer", 4), "grö…");
        assert_eq!(shorten("grün", 4), "grün");
    }
}
