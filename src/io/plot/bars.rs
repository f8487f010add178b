//! Grouped bars at the size of a paper's column. Lengths are in points, and the plot is meant to be printed unscaled.
//!
//! Nothing shrinks to make room: groups that do not fit across go on in a further strip below, with the same scale.

use std::fmt::{self, Display, Formatter, Write};

use super::svg::{canvas, escaped, text};
use super::{Scale, font};
use crate::io::number::{decimal, scaled};
use crate::io::text::shorten;

/// A column of ACM's or IEEE's papers.
const WIDTH: f64 = 240.0;
const MARGIN: f64 = 2.0;
const STRIP_HEIGHT: f64 = 80.0;
const TEXT: f64 = 7.5;
const SMALL_TEXT: f64 = 6.5;
const LINE: f64 = 10.0;
/// The width of a line of small text that is turned upright.
const UPRIGHT: f64 = 7.0;
const WIDEST_BAR: f64 = 18.0;
/// The share of a group's room that its bars take.
const FILLED: f64 = 0.8;
const SWATCH: f64 = 7.0;
/// Ratios that all lie this near to 1 grow from 1, since bars from 0 would all look alike.
const NEAR_TO_ONE: f64 = 0.25;

/// These differ in lightness, so they also differ in grey. Further series use them again with hatching.
const FILLS: [&str; 4] = ["#0b3a66", "#f2b84b", "#3f8fc4", "#ffffff"];
/// How far a line of each hatching rises across a bar, as a share of the bar's width.
const HATCHINGS: [f64; 3] = [1.0, 0.0, -1.0];

/// Displaying it gives an `<svg>` element.
pub(crate) struct Bars {
    pub heading: String,
    pub y_label: String,
    /// Whether the values are ratios, which get a line at 1.
    pub are_ratios: bool,
    pub legend_title: String,
    pub series: Vec<String>,
    pub groups: Vec<Group>,
    /// A last group that is set apart, and that always has room for its values.
    pub mean: Option<Group>,
    pub footnotes: Vec<String>,
}

pub(crate) struct Group {
    pub label: String,
    /// One for each series. An absent bar is drawn as a cross.
    pub bars: Vec<Option<Bar>>,
}

pub(crate) struct Bar {
    pub value: f64,
    /// What a browser shows under the pointer.
    pub tooltip: String,
}

/// A group at its place in a strip.
struct Placed<'a> {
    group: &'a Group,
    left: f64,
    width: f64,
    is_mean: bool,
}

impl Placed<'_> {
    fn centre(&self) -> f64 {
        self.left + self.width / 2.0
    }

    fn bar_width(&self) -> f64 {
        (FILLED * self.width / self.group.bars.len() as f64).min(WIDEST_BAR)
    }
}

/// The vertical axis.
struct Heights {
    scale: Scale,
    /// The value from which bars grow.
    origin: f64,
    /// Where the plotting area starts, beside the axis's labels.
    left: f64,
}

impl Bars {
    fn all_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().chain(&self.mean)
    }

    fn heights(&self) -> Heights {
        let values = || self.all_groups().flat_map(|group| &group.bars).flatten().map(|bar| bar.value);
        let grows_from_one = self.are_ratios && values().all(|value| (value - 1.0).abs() <= NEAR_TO_ONE);
        let (scale, origin) = match grows_from_one {
            true => (Scale::around_one(values()), 1.0),
            false => (Scale::linear(values().chain(self.are_ratios.then_some(1.0))), 0.0),
        };
        let widest_tick = scale.ticks().iter().map(|(_, label)| font::width(label, SMALL_TEXT)).fold(0.0, f64::max);
        Heights { scale, origin, left: LINE + MARGIN + widest_tick + MARGIN }
    }

    /// Deals the groups to as few strips as leave every bar and label legible, and fills the strips evenly.
    fn strips(&self, left: f64) -> Vec<Vec<Placed<'_>>> {
        let (room, series) = (WIDTH - MARGIN - left, self.series.len() as f64);
        let thinnest_bar = if self.series.len() > FILLS.len() { 3.5 } else { 1.8 };
        let least = (series * thinnest_bar / FILLED).clamp(UPRIGHT, room);
        let least_for_mean = if self.mean.is_some() { (series * SMALL_TEXT / FILLED).min(room) } else { 0.0 };
        let (count, total) = (self.groups.len() as f64, self.groups.len() as f64 * least + least_for_mean);
        let pitch = if total <= room {
            let even = room / self.all_groups().count() as f64;
            if even >= least_for_mean { even } else { (room - least_for_mean) / count }
        } else {
            let in_a_strip = (total / least / (total / room).ceil()).ceil();
            (room / in_a_strip).max(least)
        };

        let (mut strips, mut used) = (vec![Vec::new()], 0.0);
        for (index, group) in self.all_groups().enumerate() {
            let is_mean = index == self.groups.len();
            let width = if is_mean { pitch.max(least_for_mean) } else { pitch };
            if used + width > room + 0.01 {
                strips.push(Vec::new());
                used = 0.0;
            }
            strips.last_mut().expect("there is one").push(Placed { group, left: left + used, width, is_mean });
            used += width;
        }
        strips
    }

    /// Draws everything, and gives the height that it took.
    fn draw(&self, f: &mut String) -> Result<f64, fmt::Error> {
        let mut y = draw_paragraph(f, 0.0, TEXT, &self.heading)?;
        y = self.draw_legend(f, y)?;
        let heights = self.heights();
        for strip in self.strips(heights.left) {
            y = self.draw_strip(f, &heights, &strip, y)?;
        }
        for footnote in &self.footnotes {
            y = draw_paragraph(f, y, SMALL_TEXT, footnote)?;
        }
        Ok((y + MARGIN).ceil())
    }

    /// This and the other parts start at `top`, and give where they end.
    fn draw_legend(&self, f: &mut String, top: f64) -> Result<f64, fmt::Error> {
        let (mut x, mut y) = (MARGIN, top + LINE);
        let series = self.series.iter().enumerate().map(|(index, name)| (Some(index), name));
        for (index, name) in [(None, &self.legend_title)].into_iter().chain(series) {
            let (name, indent) = (shorten(name, 52), if index.is_some() { SWATCH + MARGIN } else { 0.0 });
            let width = indent + font::width(&name, TEXT);
            if x > MARGIN && x + width > WIDTH - MARGIN {
                (x, y) = (MARGIN, y + LINE);
            }
            if let Some(index) = index {
                draw_bar(f, index, [x, y - SWATCH + 1.0, SWATCH, SWATCH], &name)?;
            }
            text(f, x + indent, y, &format!(r#"font-size="{TEXT}""#), &name)?;
            x += width + SWATCH;
        }
        Ok(y + MARGIN)
    }

    fn draw_strip(&self, f: &mut String, heights: &Heights, strip: &[Placed], top: f64) -> Result<f64, fmt::Error> {
        let Heights { scale, origin, left } = heights;
        let values = || strip.iter().flat_map(|placed| self.values(placed, heights));
        let reach = |value: &Value| value.height() - STRIP_HEIGHT * (1.0 - scale.fraction(value.at.max(*origin)));
        let bottom = top + values().map(|value| reach(&value) + MARGIN).fold(5.0, f64::max) + STRIP_HEIGHT;
        let up = |value: f64| bottom - STRIP_HEIGHT * scale.fraction(value);
        let right = strip.last().map_or(*left, |last| last.left + last.width);
        let rule = |f: &mut String, value: f64, look: &str| {
            writeln!(f, r#"<path d="M{left:.1} {:.1}H{right:.1}" {look}/>"#, up(value))
        };

        turned_text(f, [TEXT, bottom - STRIP_HEIGHT / 2.0], 90.0, TEXT, "middle", &self.y_label)?;
        for (value, label) in scale.ticks() {
            rule(f, *value, r##"stroke="#d8d8d8" stroke-width="0.4""##)?;
            turned_text(f, [left - MARGIN, up(*value) + 2.3], 0.0, SMALL_TEXT, "end", label)?;
        }
        for placed in strip {
            if placed.is_mean {
                let line = format!("M{:.1} {bottom:.1}v-{STRIP_HEIGHT}", placed.left);
                writeln!(f, r##"<path d="{line}" stroke="#222" stroke-width="0.4" stroke-dasharray="1.5 1.5"/>"##)?;
            }
            for (series, (x, bar)) in bars_across(placed).enumerate() {
                let width = placed.bar_width();
                match bar {
                    Some(Bar { value, tooltip }) => {
                        let (from, to) = (up(value.max(*origin)), up(value.min(*origin)));
                        draw_bar(f, series, [x - width / 2.0, from, width, to - from], tooltip)?;
                    }
                    None => turned_text(f, [x, up(*origin) - 1.0], 0.0, SMALL_TEXT, "middle", "×")?,
                }
            }
        }
        rule(f, *origin, r##"stroke="#222" stroke-width="0.6""##)?;
        if self.are_ratios && *origin != 1.0 {
            rule(f, 1.0, r##"stroke="#222" stroke-width="0.6" stroke-dasharray="3 1.5""##)?;
        }
        for Value { x, at, digits, is_upright } in values() {
            let y = up(at.max(*origin)) - 1.5;
            match is_upright {
                true => turned_text(f, [x + 2.3, y], 90.0, SMALL_TEXT, "start", &digits)?,
                false => turned_text(f, [x, y], 0.0, SMALL_TEXT, "middle", &digits)?,
            }
        }
        draw_labels(f, strip, bottom)
    }

    /// The values that stand above a group's bars, if those are wide enough.
    fn values(&self, placed: &Placed, heights: &Heights) -> Vec<Value> {
        let decimals = if heights.scale.holds(0.9) || heights.scale.holds(1.1) { 2 } else { 3 };
        let digits = |value| if self.are_ratios { decimal(value, decimals) } else { plain(value) };
        let widest = placed.group.bars.iter().flatten().map(|bar| font::width(&digits(bar.value), SMALL_TEXT));
        let is_upright = widest.fold(0.0, f64::max) + 1.0 > placed.bar_width();
        // The line at 1 must not run through a number.
        let is_crossed = |value| heights.scale.fraction(1.0) - heights.scale.fraction(value) < 0.2;
        let clear_of_one = |value: f64| if self.are_ratios && is_crossed(value) { value.max(1.0) } else { value };
        let value = |(x, bar): (f64, &Option<Bar>)| {
            bar.as_ref().map(|bar| Value { x, at: clear_of_one(bar.value), digits: digits(bar.value), is_upright })
        };
        bars_across(placed).filter(|_| placed.bar_width() > SMALL_TEXT - 0.01).filter_map(value).collect()
    }
}

impl Display for Bars {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut drawing = String::new();
        let height = self.draw(&mut drawing)?;
        canvas(f, [WIDTH, height], "pt", |f| f.write_str(&drawing))
    }
}

/// The number above a bar.
struct Value {
    x: f64,
    at: f64,
    digits: String,
    is_upright: bool,
}

impl Value {
    fn height(&self) -> f64 {
        if self.is_upright { font::width(&self.digits, SMALL_TEXT) } else { SMALL_TEXT }
    }
}

/// `36`, `0.25` or `1.20M`.
fn plain(value: f64) -> String {
    match value {
        ..1000.0 if value.fract() == 0.0 => decimal(value, 0),
        ..1.0 => decimal(value, 2),
        _ => scaled(value, "").replace(' ', ""),
    }
}

/// Each bar of a group, with its centre.
fn bars_across<'a>(placed: &Placed<'a>) -> impl Iterator<Item = (f64, &'a Option<Bar>)> {
    let (bars, width) = (&placed.group.bars, placed.bar_width());
    let first = placed.centre() - width * (bars.len() as f64 - 1.0) / 2.0;
    (0..).map(move |index| first + width * f64::from(index)).zip(bars)
}

fn draw_bar(f: &mut String, series: usize, [x, y, width, height]: [f64; 4], tooltip: &str) -> fmt::Result {
    let fill = series % FILLS.len();
    write!(f, r#"<rect x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{:.2}" "#, height.max(0.01))?;
    writeln!(
        f,
        r##"fill="{}" stroke="#222" stroke-width="0.3"><title>{}</title></rect>"##,
        FILLS[fill],
        escaped(tooltip)
    )?;
    let Some(hatching) = (series / FILLS.len()).checked_sub(1) else { return Ok(()) };
    const SPACING: f64 = 2.2;
    let rise = HATCHINGS[hatching % HATCHINGS.len()] * width;
    // Each line is cut to the part of it that lies within the bar, from 0 at its left end to 1 at its right.
    let starts = (0..).map(|n| f64::from(n) * SPACING - width).take_while(|&start| start < height + width);
    let mut path = String::new();
    for start in starts {
        let [a, b] = match rise {
            0.0 if (0.0..height).contains(&start) => [0.0, 1.0],
            0.0 => continue,
            _ => [start / rise, (start - height) / rise].map(|part| part.clamp(0.0, 1.0)),
        };
        if a != b {
            let [from, to] = [a, b].map(|part| format!("{:.2} {:.2}", x + part * width, y + start - part * rise));
            path += &format!("M{from}L{to}");
        }
    }
    let stroke = if fill == 0 { "#fff" } else { "#222" };
    writeln!(f, r#"<path d="{path}" stroke="{stroke}" stroke-width="0.45" pointer-events="none"/>"#)
}

/// The labels lie flat if they fit, or else slant, or else stand upright.
fn draw_labels(f: &mut String, strip: &[Placed], top: f64) -> Result<f64, fmt::Error> {
    let length = |placed: &Placed| font::width(&placed.group.label, SMALL_TEXT);
    let can_slant = |placed: &Placed| placed.width >= 1.5 * UPRIGHT && 0.71 * length(placed) <= placed.centre();
    let degrees = match () {
        () if strip.iter().all(|placed| length(placed) + MARGIN <= placed.width) => 0.0,
        () if strip.iter().all(can_slant) => 45.0,
        () => 90.0_f64,
    };
    let (sine, cosine) = degrees.to_radians().sin_cos();
    for placed in strip {
        let at = [placed.centre() + 2.3 * sine, top + MARGIN + SMALL_TEXT * cosine.powi(2)];
        turned_text(f, at, degrees, SMALL_TEXT, if degrees == 0.0 { "middle" } else { "end" }, &placed.group.label)?;
    }
    Ok(top + 2.0 * MARGIN + SMALL_TEXT * cosine + sine * strip.iter().map(length).fold(0.0, f64::max))
}

fn draw_paragraph(f: &mut String, top: f64, size: f64, words: &str) -> Result<f64, fmt::Error> {
    let mut y = top;
    for line in font::wrap(words, size, WIDTH - 2.0 * MARGIN) {
        y += 1.25 * size;
        turned_text(f, [MARGIN, y], 0.0, size, "start", &line)?;
    }
    Ok(y)
}

/// Text that is turned anticlockwise about its anchor.
fn turned_text(f: &mut String, [x, y]: [f64; 2], degrees: f64, size: f64, anchor: &str, words: &str) -> fmt::Result {
    let turn = if degrees == 0.0 { String::new() } else { format!(r#" transform="rotate(-{degrees} {x:.1} {y:.1})""#) };
    text(f, x, y, &format!(r#"font-size="{size}" text-anchor="{anchor}"{turn}"#), words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bars(groups: usize, series: usize, value: f64) -> Bars {
        let bar = |_| Some(Bar { value, tooltip: "<script>".into() });
        let group = |_| Group { label: "<script>".into(), bars: (0..series).map(bar).collect() };
        Bars {
            heading: "<script>".into(),
            y_label: "speed-up".into(),
            are_ratios: true,
            legend_title: "<script>".into(),
            series: vec!["<script>".into(); series],
            groups: (0..groups).map(group).collect(),
            mean: Some(group(0)),
            footnotes: vec!["<script>".into()],
        }
    }

    #[test]
    fn every_group_has_a_legible_place_within_the_column() {
        for (groups, series) in (1..60).flat_map(|groups| (1..12).map(move |series| (groups, series))) {
            let bars = bars(groups, series, 2.0);
            let strips = bars.strips(25.0);
            assert_eq!(strips.iter().flatten().count(), groups + 1);
            for placed in strips.iter().flatten() {
                let is_legible = placed.width >= UPRIGHT && placed.bar_width() > 1.79;
                assert!(is_legible && placed.left + placed.width <= WIDTH, "{groups} groups of {series}");
                assert!(
                    !placed.is_mean || bars.values(placed, &bars.heights()).len() == series,
                    "{groups} groups of {series}"
                );
            }
        }
    }

    #[test]
    fn only_small_changes_grow_from_one() {
        assert_eq!(
            [0.5, 0.9, 1.0, 1.2, 3.0].map(|value| bars(2, 2, value).heights().origin),
            [0.0, 1.0, 1.0, 1.0, 0.0]
        );
    }

    #[test]
    fn names_stay_text() {
        assert!(!bars(2, 9, 2.0).to_string().contains("<script>"));
    }
}
