//! The elements that every plot is made of.

use std::fmt::{self, Formatter, Write};

use minijinja::HtmlEscape;

use crate::io::text::printable;

/// An `<svg>` element around what `draw` writes. It is shown `unit` wide for each step of its coordinates. The
/// background is opaque so that the plot reads the same on a dark page.
pub(super) fn canvas(
    f: &mut Formatter<'_>,
    [width, height]: [f64; 2],
    unit: &str,
    draw: impl Fn(&mut Formatter) -> fmt::Result,
) -> fmt::Result {
    write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" class="plot" width="{width}{unit}" "#)?;
    if !unit.is_empty() {
        write!(f, r#"height="{height}{unit}" "#)?;
    }
    write!(f, r#"viewBox="0 0 {width} {height}" "#)?;
    writeln!(f, r##"font-family="Noto Sans, Helvetica, Arial, sans-serif" font-size="11" fill="#222">"##)?;
    writeln!(f, r##"<rect width="{width}" height="{height}" fill="#fff"/>"##)?;
    draw(f)?;
    writeln!(f, "</svg>")
}

pub(super) fn text(f: &mut dyn Write, x: f64, y: f64, attributes: &str, words: &str) -> fmt::Result {
    writeln!(f, r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#, escaped(words))
}

/// Users' text as the contents of an element.
pub(super) fn escaped(words: &str) -> String {
    // XML has no way to write these two.
    HtmlEscape(&printable(words).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).to_string()
}
