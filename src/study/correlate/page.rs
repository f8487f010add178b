//! The HTML page and its scatter plots.

use anyhow::Result;

use super::comparison::{Comparison, Run};
use super::quantity::{CYCLES, Quantity};
use super::statistics::Pair;
use super::tables::{Width, signed};
use crate::io::number::{grouped, percent};
use crate::io::plot::{Axis, Plot, Point, Scale, Series, Style};
use crate::report::{marked, page_script, render_page};

pub(super) fn html(comparison: &Comparison) -> Result<String> {
    let counters = comparison.quantities.iter().filter(|of| of.name != CYCLES.key);
    let plots = counters.map(|of| scatter(comparison, of.quantity, of.mean_over_runs, false));
    let context = minijinja::context! {
        subject => comparison.subject(),
        headlines => comparison.headlines(),
        failures => comparison.failures,
        caveats => comparison.caveats,
        sections => comparison.sections(Width::Page),
        cycles => comparison.mean_error.map(|_| cycles_plot(comparison).to_string()),
        plots => plots.map(|plot| plot.to_string()).collect::<Vec<_>>(),
    };
    Ok(render_page(include_str!("page.html"), context)? + &page_script(&[include_str!("page.js")]))
}

pub(super) fn cycles_plot(comparison: &Comparison) -> Plot {
    scatter(comparison, &CYCLES, comparison.mean_error, true)
}

/// A point for each kernel, or for each run of which only the total is known.
fn scatter(comparison: &Comparison, quantity: &Quantity, error: Option<f64>, has_legend: bool) -> Plot {
    let mut series = Vec::<Series>::new();
    for run in &comparison.runs {
        // The sizes of one program, such as bfs-small and bfs-medium, share a colour.
        let program = run.name.split_once('-').map_or(run.name.as_str(), |(program, _)| program);
        match series.iter_mut().find(|series| series.name == program) {
            Some(series) => series.points.extend(points(run, quantity)),
            None => series.push(Series { name: program.to_owned(), points: points(run, quantity).collect() }),
        }
    }
    if !has_legend {
        series.iter_mut().for_each(|series| series.name.clear());
    }
    let values = series.iter().flat_map(|series| &series.points).flat_map(|point| [point.x, point.y]);
    let scale = if quantity.is_rate { Scale::linear([100.0]) } else { Scale::logarithmic_with_zero(values) };
    let unit = if quantity.is_rate { ", %" } else { "" };
    let axis = |side: &str, value: fn(&Point) -> f64| {
        let points = series.iter().flat_map(|series| &series.points);
        // Points at zero lie on top of each other, so their number is given too.
        let label = match points.clone().filter(|point| value(point) == 0.0).count() {
            0 => format!("{side}{unit}"),
            zeros => format!("{side}{unit} (zero for {zeros} of {})", points.count()),
        };
        Axis { label, scale: scale.clone() }
    };
    let title = format!("{} on {}: mean error over runs {}", quantity.title, comparison.gpu, percent(error));
    Plot {
        title: marked(title, comparison.mark()),
        x: axis("hardware", |point| point.x),
        y: axis("model", |point| point.y),
        style: Style::Parity,
        series,
    }
}

fn points<'a>(run: &'a Run, quantity: &'a Quantity) -> impl Iterator<Item = Point> + 'a {
    let kernels = run.kernels.iter().map(|kernel| {
        let caveats: Vec<_> = kernel.caveats.iter().chain(&run.own_caveats).collect();
        (kernel.label(run), &kernel.pairs, kernel.mark(run), caveats)
    });
    let total = run
        .kernels
        .is_empty()
        .then(|| (run.name.clone(), &run.total, run.mark().to_owned(), run.caveats.iter().collect()));
    let factor = if quantity.is_rate { 100.0 } else { 1.0 };
    kernels.chain(total).filter_map(move |(label, pairs, mark, caveats)| {
        let &Pair { hardware, model, error } = pairs.get(quantity.key)?;
        let figure = marked(format!("{label}: {}", signed(error)), &mark);
        let shown = |value: f64| if quantity.is_rate { percent(value) } else { grouped(value.round() as u64) };
        let figure = format!("{figure} | hardware {}, model {}", shown(hardware), shown(model));
        let tooltip = caveats.iter().fold(figure, |text, caveat| format!("{text} | {caveat}"));
        Some(Point { x: factor * hardware, y: factor * model, tooltip })
    })
}
