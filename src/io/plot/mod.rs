//! Plots as SVG, which stand alone, go inside a page or become a PDF.

mod bars;
mod font;
mod pdf;
mod points;
mod scale;
mod svg;

pub(crate) use bars::{Bar, Bars, Group};
pub(crate) use pdf::to_pdf;
pub(crate) use points::{Axis, Panels, Plot, Point, Series, Style};
pub(crate) use scale::Scale;
