//! Scatter and line plots.

use std::fmt::{self, Display, Formatter};

use super::Scale;
use super::svg::{canvas, escaped, text};
use crate::io::text::shorten;

const WIDTH: f64 = 520.0;
const LEFT: f64 = 68.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 36.0;
const BOTTOM: f64 = 380.0;
const LEGEND_TOP: f64 = BOTTOM + 58.0;
const LEGEND_ROW: f64 = 16.0;
const LEGEND_CHARACTER: f64 = 6.2;

/// Okabe and Ito's colours, which colour-blind readers can tell apart. The marker changes too, for print in grey.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"];
const MARKERS: [&str; 4] = [
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4.5l4 7.5h-8z",
    "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
];

/// One plot. Displaying it gives an `<svg>` element.
pub(crate) struct Plot {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub style: Style,
    pub series: Vec<Series>,
}

pub(crate) struct Axis {
    pub label: String,
    pub scale: Scale,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Points alone, with the line on which x equals y.
    Parity,
    /// Each series is joined in the order of its points.
    Lines,
}

pub(crate) struct Series {
    /// Its entry in the legend, if not empty.
    pub name: String,
    pub points: Vec<Point>,
}

pub(crate) struct Point {
    pub x: f64,
    pub y: f64,
    /// What a browser shows under the pointer.
    pub tooltip: String,
}

/// Several plots as one SVG, two to a row.
pub(crate) struct Panels(pub Vec<Plot>);

impl Plot {
    /// Where each named series goes in the legend, and the height of the whole plot.
    fn layout(&self) -> (Vec<(usize, f64, f64)>, f64) {
        let named = || self.series.iter().enumerate().filter(|(_, series)| !series.name.is_empty());
        let longest = named().map(|(_, series)| legend_text(series).chars().count()).max().unwrap_or(0);
        let pitch = 24.0 + LEGEND_CHARACTER * longest as f64;
        let columns = (((WIDTH - 32.0) / pitch) as usize).max(1);
        let place = |(n, (series, _))| {
            (series, 24.0 + pitch * (n % columns) as f64, LEGEND_TOP + LEGEND_ROW * (n / columns) as f64)
        };
        let legend: Vec<_> = named().enumerate().map(place).collect();
        let height = legend.last().map_or(LEGEND_TOP - 8.0, |&(_, _, y)| y + LEGEND_ROW);
        (legend, height)
    }

    fn draw(&self, f: &mut Formatter<'_>) -> fmt::Result {
        text(f, WIDTH / 2.0, 22.0, r#"text-anchor="middle" font-size="14" font-weight="600""#, &self.title)?;
        text(f, (LEFT + RIGHT) / 2.0, BOTTOM + 36.0, r#"text-anchor="middle""#, &self.x.label)?;
        text(f, -(TOP + BOTTOM) / 2.0, 16.0, r#"text-anchor="middle" transform="rotate(-90)""#, &self.y.label)?;
        self.draw_grid(f)?;
        for (index, series) in self.series.iter().enumerate() {
            self.draw_series(f, index, series)?;
        }
        for (index, x, y) in self.layout().0 {
            let (colour, marker) = look(index);
            writeln!(f, r#"<path d="M{x:.1} {:.1}{marker}" fill="{colour}"/>"#, y - 4.0)?;
            text(f, x + 9.0, y, "", &legend_text(&self.series[index]))?;
        }
        Ok(())
    }

    fn draw_grid(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (value, label) in self.x.scale.ticks() {
            let x = self.across(*value);
            writeln!(f, r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#e4e4e4"/>"##)?;
            text(f, x, BOTTOM + 16.0, r#"text-anchor="middle""#, label)?;
        }
        for (value, label) in self.y.scale.ticks() {
            let y = self.up(*value);
            writeln!(f, r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e4e4e4"/>"##)?;
            text(f, LEFT - 6.0, y + 4.0, r#"text-anchor="end""#, label)?;
        }
        if self.style == Style::Parity {
            writeln!(f, r##"<path d="M{LEFT} {BOTTOM}L{RIGHT} {TOP}" stroke="#888" stroke-dasharray="5 4"/>"##)?;
        }
        writeln!(f, r##"<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" stroke="#888" fill="none"/>"##)
    }

    fn draw_series(&self, f: &mut Formatter<'_>, index: usize, series: &Series) -> fmt::Result {
        let (colour, marker) = look(index);
        let shown = series.points.iter().filter(|point| self.x.scale.holds(point.x) && self.y.scale.holds(point.y));
        let position = |point: &Point| format!("{:.1} {:.1}", self.across(point.x), self.up(point.y));
        let opacity = if self.style == Style::Parity { r#" fill-opacity="0.75""# } else { "" };
        writeln!(f, r#"<g fill="{colour}"{opacity}>"#)?;
        if self.style == Style::Lines {
            let corners = shown.clone().map(position).collect::<Vec<_>>().join(" ");
            writeln!(f, r#"<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="1.5"/>"#)?;
        }
        for point in shown {
            writeln!(f, r#"<path d="M{}{marker}"><title>{}</title></path>"#, position(point), escaped(&point.tooltip))?;
        }
        writeln!(f, "</g>")
    }

    fn across(&self, x: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * self.x.scale.fraction(x)
    }

    fn up(&self, y: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * self.y.scale.fraction(y)
    }
}

impl Display for Plot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        canvas(f, [WIDTH, self.layout().1], "", |f| self.draw(f))
    }
}

impl Display for Panels {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let columns = self.0.len().clamp(1, 2);
        let height = self.0.iter().map(|plot| plot.layout().1).fold(0.0, f64::max);
        canvas(f, [WIDTH * columns as f64, height * self.0.len().div_ceil(columns) as f64], "", |f| {
            self.0.iter().enumerate().try_for_each(|(n, plot)| {
                let (x, y) = (WIDTH * (n % columns) as f64, height * (n / columns) as f64);
                writeln!(f, r#"<g transform="translate({x} {y})">"#)?;
                plot.draw(f)?;
                writeln!(f, "</g>")
            })
        })
    }
}

fn legend_text(series: &Series) -> String {
    shorten(&series.name, 72).into_owned()
}

fn look(series: usize) -> (&'static str, &'static str) {
    (COLOURS[series % COLOURS.len()], MARKERS[series % MARKERS.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parity(name: &str, points: &[(f64, f64)]) -> String {
        let axis = || Axis { label: name.into(), scale: Scale::logarithmic([10.0, 1000.0]) };
        let points = points.iter().map(|&(x, y)| Point { x, y, tooltip: name.into() }).collect();
        let series = vec![Series { name: name.into(), points }];
        Plot { title: name.into(), x: axis(), y: axis(), style: Style::Parity, series }.to_string()
    }

    #[test]
    fn a_point_lies_where_its_logarithms_say() {
        let middle = (LEFT + RIGHT) / 2.0;
        assert!(parity("a", &[(100.0, 1000.0)]).contains(&format!("M{middle:.1} {TOP:.1}m")));
    }

    #[test]
    fn a_zero_has_no_place_on_a_logarithmic_axis() {
        let svg = parity("a", &[(100.0, 0.0), (100.0, 100.0)]);
        assert_eq!(svg.matches("<title>").count(), 1);
        assert!(!svg.contains("inf") && !svg.contains("NaN"));
    }

    #[test]
    fn names_stay_text() {
        assert!(!parity("<script>", &[(100.0, 100.0)]).contains("<script>"));
    }
}
