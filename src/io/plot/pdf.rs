//! A plot as PDF, with its text as text and its font embedded.

use anyhow::{Result, anyhow};
use svg2pdf::{ConversionOptions, PageOptions, usvg};

use super::font;

/// The pixels in an inch of SVG.
const DPI: f32 = 96.0;

/// Converts a drawing. The bytes are the same each time unless it has patterns or transparency, which `svg2pdf` lists
/// in the order of a hash table. So the plots that become PDFs use neither.
pub(crate) fn to_pdf(svg: &str) -> Result<Vec<u8>> {
    let mut options = usvg::Options { dpi: DPI, ..usvg::Options::default() };
    options.fontdb_mut().load_font_data(font::FILE.to_vec());
    let tree = usvg::Tree::from_str(svg, &options)?;
    svg2pdf::to_pdf(&tree, ConversionOptions::default(), PageOptions { dpi: DPI }).map_err(|error| anyhow!("{error}"))
}
