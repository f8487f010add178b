//! `--html`: one self-contained page. It holds the results as JSON and draws only the kernel that is chosen, so it
//! stays quick however many there are.

mod paths;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::Result;
use minijinja::context;
use serde::Serialize;
use serde_json::json;
use warpline_sim_core::{Counter, Stall, TransferResult};

use self::paths::{FileNames, without_folders};
use super::analysis::{Component, SECTOR_BYTES, Unit};
use super::record::{Detail, KernelRecord};
use super::source::Sources;
use super::{Analysis, Gain, Report, Run, SUBSTITUTE_MEANING, page_script, render_page};
use crate::io::Spool;
use crate::io::names::ShortNames;
use crate::io::number::{bytes, grouped, scaled};
use crate::io::text::{demangle, escape_for_strings};

/// Once the page is this large, only a launch that is its function's longest so far keeps its SASS and its activity.
const PAGE_BYTES: u64 = 48 << 20;
const NAME_WIDTH: usize = 64;

const SCRIPTS: [&str; 10] = [
    include_str!("setting.js"),
    include_str!("charts.js"),
    include_str!("code.js"),
    include_str!("roofline.js"),
    include_str!("energy.js"),
    include_str!("kernel.js"),
    include_str!("ranges.js"),
    include_str!("functions.js"),
    include_str!("timeline.js"),
    include_str!("page.js"),
];

/// The page.
pub(crate) struct Html {
    data: Spool,
    /// The cycles of each function's longest launch.
    longest: HashMap<String, u64>,
    sources: Sources,
    file_names: FileNames,
    /// The text of the source lines that ran, by the name of their file on the page and by number.
    lines: BTreeMap<String, BTreeMap<u32, String>>,
}

#[derive(Serialize)]
struct Kernel<'a> {
    #[serde(flatten)]
    record: KernelRecord<'a>,
    elapsed_start_cycle: u64,
    ceilings: BTreeMap<Unit, f64>,
    /// The bytes that L2 and DRAM moved, unless they were little more than the kernel's code.
    data_bytes: BTreeMap<Unit, u64>,
}

impl Html {
    pub(crate) fn new(sources: Sources) -> Self {
        let (longest, file_names, lines) = Default::default();
        Self { data: Spool::new(), longest, sources, file_names, lines }
    }

    fn keep_detail(&mut self, kernel: &Analysis) -> Result<()> {
        for place in kernel.lines().iter().map(|cost| kernel.place(cost.line)) {
            let Some(name) = place.file.map(|path| self.file_names.add(path)) else { continue };
            if let Some(text) = self.sources.text(place) {
                self.lines.entry(name.to_owned()).or_default().insert(place.line, text.to_owned());
            }
        }
        let detail = Detail::new(kernel).with_file_names(|path| self.file_names.get(path));
        self.data.append(data_block("detail", &detail)?)
    }

    /// What the scripts need besides the kernels.
    fn setting(&self, run: &Run) -> serde_json::Value {
        let peaks = run.machine.peaks;
        let stalls: BTreeMap<_, _> = Stall::ALL.iter().map(|stall| (stall.name(), stall.description())).collect();
        let built_in = Counter::ALL.iter().map(|counter| (counter.name().to_owned(), counter.description()));
        let of_mechanisms = run.gpu.mechanism_counters().into_iter().map(|own| (own.name(), own.description()));
        let counters: BTreeMap<_, _> = built_in.chain(of_mechanisms).collect();
        let names = ShortNames::new(self.longest.keys().map(String::as_str), NAME_WIDTH);
        let spellings = |name| (name, json!({"short_name": names.get(name), "full_name": demangle(name)}));
        let transfer = |span: &TransferResult| {
            json!([span.kind.name(), span.stream.0, span.elapsed_start_cycle, span.cycles, span.bytes])
        };
        let gain = |gain: &Gain| {
            let Gain { id, cycles, cycles_with_fix, speedup, saved_share, .. } = gain;
            let caveats: Vec<_> = gain.caveats.iter().map(|caveat| without_folders(caveat)).collect();
            json!([gain.fix.title(), id, cycles, cycles_with_fix, speedup, saved_share, caveats])
        };
        json!({
            "hertz": peaks.clock_mhz * 1e6,
            "peaks": {
                "l2_bytes": peaks.l2_bytes,
                "dram_bytes": peaks.dram_bytes,
            },
            "stalls": stalls,
            "counters": counters,
            "components": Component::ALL.iter().map(|part| (part.name(), part.title())).collect::<BTreeMap<_, _>>(),
            "energy": run.energy(),
            "energy_source": run.gpu.energy_source(),
            "names": self.longest.keys().map(String::as_str).map(spellings).collect::<BTreeMap<_, _>>(),
            "transfers": run.totals.transfer_spans.iter().map(transfer).collect::<Vec<_>>(),
            "gains": run.gains.as_ref().map(|gains| gains.iter().map(gain).collect::<Vec<_>>()),
            "sources": self.lines,
            "ranges": run.ranges.records(&run.machine),
            "substitute_meaning": SUBSTITUTE_MEANING,
        })
    }
}

impl Report for Html {
    fn kernel(&mut self, kernel: &Analysis) -> Result<()> {
        let caveats: Vec<_> = kernel.result.caveats.iter().map(|caveat| without_folders(caveat)).collect();
        let l2_bytes = kernel.count(Counter::L2Sectors) * SECTOR_BYTES;
        let traffic = [(Unit::L2, l2_bytes), (Unit::Dram, kernel.amounts.dram_bytes())];
        let summary = Kernel {
            record: KernelRecord::new(kernel, false).with_caveats(&caveats),
            elapsed_start_cycle: kernel.result.elapsed_start_cycle,
            ceilings: kernel.ceilings().collect(),
            data_bytes: traffic.into_iter().filter(|&(_, bytes)| kernel.is_mostly_data(bytes)).collect(),
        };
        self.data.append(data_block("kernel", &summary)?)?;
        let longest = self.longest.entry(kernel.name().to_owned()).or_default();
        if kernel.result.cycles > *longest || self.data.bytes() < PAGE_BYTES {
            *longest = kernel.result.cycles.max(*longest);
            self.keep_detail(kernel)?;
        }
        Ok(())
    }

    fn write(&mut self, run: &Run, out: &mut dyn Write) -> Result<()> {
        self.sources.explain_absence();
        let shown = |texts: &[String]| texts.iter().map(|text| without_folders(text)).collect::<Vec<_>>();
        let caveats = run.totals.caveats();
        let mut warnings = run.totals.warnings.clone();
        warnings.retain(|warning| !caveats.contains(warning));
        let frame = render_page(
            include_str!("report.html"),
            context! {
                trace => without_folders(&run.trace),
                gpu => run.gpu.name(),
                setting => run.setting(),
                caveats => shown(&caveats),
                substitutes => run.totals.substitute_note(),
                overlap => run.ranges.overlap_note(),
                warnings => shown(&warnings),
                style => minijinja::Value::from_safe_string(include_str!("report.css").to_owned()),
                facts => facts(run),
            },
        )?;
        let setting = data_block("setting", &self.setting(run))?;
        write!(out, "{frame}\n{setting}")?;
        self.data.copy_to(out)?;
        Ok(out.write_all(page_script(&SCRIPTS).as_bytes())?)
    }
}

/// The figures at the top of the page.
fn facts(run: &Run) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("Kernels", grouped(run.totals.kernels)),
        ("Cycles", grouped(run.totals.cycles)),
        ("Time", scaled(run.machine.seconds(run.totals.cycles), "s")),
        ("Elapsed, with the host link", scaled(run.elapsed_seconds(), "s")),
        ("Warp instructions", grouped(run.warp_instructions())),
        ("DRAM traffic", bytes(run.totals.amounts.dram_bytes())),
    ];
    if let Some(energy) = run.energy() {
        facts.extend([("Energy", scaled(energy.joules(), "J")), ("Average power", scaled(energy.watts(), "W"))]);
    }
    facts
}

/// `value` in an element that the browser neither runs nor shows. Without a `<`, no name in it can end the element.
fn data_block(class: &str, value: &impl Serialize) -> Result<String> {
    let json = escape_for_strings(&serde_json::to_string(value)?).replace('<', "\\u003c");
    Ok(format!("<script type=\"application/json\" class=\"{class}\">{json}</script>\n"))
}
