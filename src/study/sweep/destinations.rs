//! Where a sweep's table and plot go. A file that the user did not name is replaced only if a sweep wrote it.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::{Points, Sweep, table};
use crate::io::number::grouped;
use crate::io::plot::to_pdf;
use crate::io::precious::has_extension;
use crate::io::{Output, Usage, note, warn};
use crate::jobs::Fingerprint;

const DEFAULT_TABLE: &str = "sweep.csv";
/// More points than this make a plot that nobody can read, and that few programs can open.
const MOST_PLOTTED_POINTS: usize = 10_000;
/// Any other name gets SVG.
const OTHER_IMAGES: [&str; 8] = ["png", "jpg", "jpeg", "gif", "tif", "tiff", "eps", "ps"];

pub(super) struct Destinations {
    pub csv: Output,
    pub plot: Option<Output>,
    is_pdf: bool,
}

impl Destinations {
    pub(super) fn check(sweep: &Sweep, points: &Points) -> Result<Self> {
        let inputs = points.inputs();
        let table = sweep.csv.as_deref().unwrap_or(Path::new(DEFAULT_TABLE));
        ensure!(
            sweep.csv.is_some() || !table.exists() || is_our_table(table),
            "{DEFAULT_TABLE} is not the table of a sweep, and would be lost; name the table with --csv FILE"
        );
        let csv = Output::new(table, &inputs)?;

        let too_many = (points.count() > MOST_PLOTTED_POINTS)
            .then(|| format!("a plot has a limit of {} points", grouped(MOST_PLOTTED_POINTS as u64)));
        let beside = table.with_extension("svg");
        let is_pdf = sweep.plot.as_ref().is_some_and(|path| has_extension(path, &["pdf"]));
        let plot = match (&sweep.plot, too_many) {
            (Some(_), Some(limit)) => bail!(Usage(format!("{limit}; leave out --plot, or vary fewer"))),
            (Some(path), None) if has_extension(path, &OTHER_IMAGES) => {
                bail!(Usage(format!("{}: a plot is SVG or PDF; end its name in .svg or .pdf", path.display())))
            }
            (Some(path), None) if is_pdf => Some(Output::for_pdf(path, &inputs)?),
            (Some(path), None) => Some(Output::new(path, &inputs)?),
            (None, _) if !matches!(csv, Output::File(_)) => None,
            (None, Some(limit)) => {
                note(format_args!("no plot is drawn, since {limit}"));
                None
            }
            (None, None) if beside.symlink_metadata().is_ok() && !is_our_plot(&beside) => {
                warn(format_args!(
                    "no plot is drawn, since {} is not as a sweep left it; name the plot with --plot FILE",
                    beside.display()
                ));
                None
            }
            (None, None) => Some(Output::new(&beside, &inputs)?),
        };
        Output::check_distinct([&csv].into_iter().chain(&plot))?;
        Ok(Self { csv, plot, is_pdf })
    }

    /// The contents of the plot's file. An SVG ends with a line by which a later sweep can tell that nobody edited it.
    pub(super) fn plot_file(&self, drawing: &str) -> Result<Vec<u8>> {
        if self.is_pdf { to_pdf(drawing) } else { Ok([drawing, &signature(drawing)].concat().into()) }
    }

    pub(super) fn hold_older_results(&self) -> bool {
        [&self.csv].into_iter().chain(&self.plot).any(|output| matches!(output, Output::File(path) if path.exists()))
    }
}

fn is_our_table(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start));
    read.is_ok() && table::is_heading(String::from_utf8_lossy(&start).lines().next().unwrap_or_default())
}

fn signature(drawing: &str) -> String {
    let digest = Fingerprint::of(&drawing).expect("text always serialises");
    format!("<!-- drawn by replay sweep: {digest} -->\n")
}

fn is_our_plot(path: &Path) -> bool {
    let text = Some(path).filter(|path| path.is_file()).and_then(|path| fs::read_to_string(path).ok());
    text.is_some_and(|text| text.rfind("<!--").is_some_and(|end| text[end..] == signature(&text[..end])))
}
