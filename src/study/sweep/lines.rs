//! A sweep that has no baseline, as line plots.

use std::ops::Range;

use anyhow::Result;

use super::rows::TIME;
use super::{Grain, Swept, axis};
use crate::io::number::{decimal, grouped};
use crate::io::plot::{self, Panels, Plot, Scale, Series, Style};
use crate::report::{doubt_mark, marked};

/// A panel for each trace, with the first key across and a line for each combination of the others. It shows
/// the column `metric`, or else time.
pub(super) fn draw(swept: &Swept, metric: Option<&str>) -> Result<Panels> {
    swept.points.by_trace().map(|numbers| panel(swept, numbers, metric)).collect::<Result<_>>().map(Panels)
}

fn panel(swept: &Swept, numbers: Range<usize>, metric: Option<&str>) -> Result<Plot> {
    let (first_axis, first) = (&swept.points.axes[0], swept.points.get(numbers.start)?);
    let (places, across) = places(&first_axis.values);
    let lines = numbers.len() / places.len();
    // Cycles of different clocks do not compare.
    let clocks = numbers.clone().map(|index| Ok(swept.points.get(index)?.clock_mhz())).collect::<Result<Vec<_>>>()?;
    let metric = metric.unwrap_or(if clocks.iter().any(|&clock| clock != clocks[0]) { TIME } else { "cycles" });

    let (mut series, mut is_partial, mut has_caveats) = (Vec::new(), false, false);
    for (nth, index) in numbers.enumerate() {
        let settings = axis::combination(swept.points.axes, index);
        if nth < lines {
            series.push(Series { name: axis::describe(&settings[1..]), points: Vec::new() });
        }
        let Some(row) = swept.list(index, Grain::Trace)?.pop() else { continue };
        is_partial |= row.launches.summary.partial;
        has_caveats |= !row.launches.summary.caveats.is_empty();
        let Some(y) = row.figure(metric) else { continue };
        let (cycles, time) = (grouped(row.launches.summary.cycles), decimal(row.microseconds(), 2));
        let tooltip = row.tooltip(format!("{}: {cycles} cycles, {time} µs", axis::describe(&settings)));
        series[nth % lines].points.push(plot::Point { x: places[nth / lines], y, tooltip });
    }
    series.iter_mut().for_each(|line| line.points.sort_by(|a, b| a.x.total_cmp(&b.x)));
    let up = Scale::linear(series.iter().flat_map(|line| &line.points).map(|point| point.y));
    Ok(Plot {
        title: marked(first.trace().to_string(), doubt_mark(is_partial, has_caveats)),
        x: plot::Axis { label: first_axis.key.clone(), scale: across },
        y: plot::Axis { label: metric.into(), scale: up },
        style: Style::Lines,
        series,
    })
}

/// Where each value lies across the plot. Numbers are to scale, on a logarithmic axis if they spread widely.
fn places(values: &[String]) -> (Vec<f64>, Scale) {
    const WIDE_SPREAD: f64 = 16.0;
    let absolute =
        |value: &String| axis::number(value).filter(|&(_, is_relative)| !is_relative).map(|(number, _)| number);
    let Some(numbers) = values.iter().map(absolute).collect::<Option<Vec<_>>>() else {
        return ((0..values.len()).map(|n| n as f64).collect(), Scale::categories(values));
    };
    let (least, most) = numbers.iter().fold((f64::INFINITY, 0.0), |(least, most), &n| (n.min(least), n.max(most)));
    let scale = if least > 0.0 && most >= WIDE_SPREAD * least {
        Scale::logarithmic([least, most])
    } else {
        Scale::linear([most])
    };
    (numbers, scale)
}
