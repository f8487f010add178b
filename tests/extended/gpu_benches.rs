//! Holds the presets to the measurements of RRZE-HPC's gpu-benches, through `trace-samples/probes/hierarchy.cu`.
//! `cargo test --test extended every_row_of_gpu_benches -- --ignored --nocapture` prints the table of docs/accuracy.md.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use warpline_sim_core::Gpu;

use crate::support::cpu::Capture;
use crate::support::cuda::Toolkit::{Cuda12, Cuda13};
use crate::support::replay::{Folder, items};
use crate::support::shared;

/// A card, and the description that stands for it.
struct Card {
    /// As the table has it.
    name: &'static str,
    preset: &'static str,
    architecture: u32,
    /// How the measured card differs from the preset.
    changes: &'static str,
}

const CARDS: [Card; 8] = [
    Card { name: "V100", preset: "v100", architecture: 70, changes: "--set sm.clock_mhz=1380" },
    Card { name: "A100 40GB", preset: "a100", architecture: 80, changes: "" },
    Card { name: "A100 80GB", preset: "a100", architecture: 80, changes: "--set dram.bandwidth_gb_per_s=1935" },
    Card { name: "A40", preset: "a40", architecture: 86, changes: "" },
    Card { name: "L40", preset: "l40", architecture: 89, changes: "" },
    Card { name: "H100 PCIe", preset: "h100-pcie", architecture: 90, changes: "" },
    Card { name: "H200", preset: "h200", architecture: 90, changes: "" },
    Card { name: "GH200", preset: "h200", architecture: 90, changes: "--set dram.bandwidth_gb_per_s=4023" },
];

type Arguments<'a> = HashMap<&'a str, &'a str>;

/// A published figure, and our probe of the same mechanism.
struct Row {
    kind: &'static str,
    /// The argument of `hierarchy`.
    probe: String,
    /// The bytes that each SM moves in one unit of the probe's length. A latency has none.
    bytes: Option<u64>,
    published: f64,
}

fn number(arguments: &Arguments, name: &str) -> u64 {
    arguments[name].parse::<f64>().unwrap().round() as u64
}

/// The arguments and the value of each row that one benchmark has for a card.
fn published<'a>(table: &'a str, card: &Card, benchmark: &str) -> Vec<(Arguments<'a>, f64)> {
    let rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let rows = rows.filter(|cells| cells[0] == card.name && cells[3].split('/').next() == Some(benchmark));
    let arguments = |text: &'a str| text.split(' ').filter_map(|pair| pair.split_once('=')).collect();
    rows.map(|cells| (arguments(cells[5]), cells[6].parse().unwrap())).collect()
}

/// For each level, the row whose size is nearest to one that is typical of it.
fn levels(table: &str, card: &Card) -> Vec<Row> {
    let nearest = |benchmark, size, wanted_kib: u64| {
        let rows =
            published(table, card, benchmark).into_iter().map(|(arguments, value)| (number(&arguments, size), value));
        rows.min_by_key(|(kib, _)| kib.abs_diff(wanted_kib))
    };
    // Where L2 has two partitions, data of this size has no room for copies in the near one.
    let most_of_l2 = Gpu::preset(card.preset).unwrap().number("l2.size_kib").unwrap() as u64 * 3 / 4;
    let chases = [24, 2048, most_of_l2, 400_000].map(|wanted| {
        let (kib, published) = nearest("gpu-latency", "footprint_kib", wanted)?;
        Some(Row { kind: "latency", probe: format!("chase:{kib}"), bytes: None, published })
    });
    let sets = [64, 600].map(|wanted| {
        let (kib, published) = nearest("gpu-cache", "set_kib", wanted)?;
        let kib = kib.next_multiple_of(32);
        Some(Row { kind: "bandwidth", probe: format!("shared_set:{kib}"), bytes: Some(kib << 10), published })
    });
    // The benchmark's tiles have 512 KiB. Ours are as many, so that as many blocks share each, but smaller.
    let tiles = [11_000, 1_500_000].map(|wanted| {
        let (kib, published) = nearest("gpu-l2-cache", "total_kib", wanted)?;
        Some(Row { kind: "bandwidth", probe: format!("tiles:{}", kib / 512), bytes: Some(2 * (128 << 10)), published })
    });
    chases.into_iter().chain(sets).chain(tiles).flatten().collect()
}

fn streams(table: &str, card: &Card) -> Vec<Row> {
    let row = |(arguments, published): (Arguments, f64)| {
        let is_old = !arguments.contains_key("blocks_per_sm");
        let (threads, blocks) = match number(&arguments, "block") {
            threads if !is_old => (threads, number(&arguments, "blocks_per_sm")),
            // This card's rows give the threads of a whole SM.
            32 if card.name == "A100 40GB" => (32, 1),
            threads if card.name == "A100 40GB" => (threads / 2, 2),
            threads => (threads, 2),
        };
        let (kernel, arrays) = match arguments["kernel"] {
            "init" => ("write", 1),
            "read" => ("read", 1),
            "scale" => ("scale", 2),
            // In the old versions of the benchmark, one factor is a constant.
            "triad" if is_old => ("add", 3),
            "triad" => ("triad", 4),
            "3pt" => ("stencil3", 2),
            _ => ("stencil5", 2),
        };
        let (probe, bytes) = (format!("{kernel}:{threads}:{blocks}"), Some(8 * arrays * threads * blocks));
        Row { kind: "streams", probe, bytes, published }
    };
    let mut rows: Vec<_> = published(table, card, "gpu-stream").into_iter().map(row).collect();
    // L2 has to be prepared again for each kernel.
    rows.sort_by_key(|row| row.probe.split(':').next().map(String::from));
    rows
}

/// The model's figure for each row.
fn model(card: &Card, rows: &[Row]) -> Vec<f64> {
    let toolkit = if card.architecture < 75 { Cuda12 } else { Cuda13 };
    let program = toolkit.compile("trace-samples/probes/hierarchy.cu", &[card.architecture], &[]);
    let probes: Vec<_> = rows.iter().map(|row| row.probe.as_str()).collect();
    let capture = Capture::new(toolkit.trace().args(["--gpu", card.preset]), &program, &probes);
    assert_eq!(capture.status, Some(0), "{}", capture.stderr);
    let result = Folder::empty().json(&format!("{} {}", capture.path().display(), card.changes));
    let cycles = items(&result["kernels"]).into_iter().map(|kernel| kernel["cycles"].as_f64().unwrap());
    let launches = capture.stdout.lines().zip(cycles).filter(|(line, _)| !line.contains("prepare"));
    let points: Vec<(f64, f64)> =
        launches.map(|(line, cycles)| (line.rsplit('\t').next().unwrap().parse().unwrap(), cycles)).collect();
    assert_eq!(points.len(), 2 * rows.len());

    let sms = Gpu::preset(card.preset).unwrap().number("sm.count").unwrap();
    let clock_ghz = result["clock_mhz"].as_f64().unwrap() / 1000.0;
    let figure = |(row, pair): (&Row, &[(f64, f64)])| {
        let slope = (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0);
        row.bytes.map_or(slope, |bytes| bytes as f64 * sms * clock_ghz / slope)
    };
    rows.iter().zip(points.chunks(2)).map(figure).collect()
}

fn mean(errors: &[f64]) -> f64 {
    errors.iter().sum::<f64>() / errors.len() as f64
}

/// The absolute errors in percent, by card and kind of figure.
fn errors(is_wanted: impl Fn(usize, &Row) -> bool) -> BTreeMap<(&'static str, &'static str), Vec<f64>> {
    let table = fs::read_to_string(shared("hardware/published/gpu-benches.tsv")).unwrap();
    let mut errors = BTreeMap::<_, Vec<f64>>::new();
    for card in &CARDS {
        let rows = levels(&table, card).into_iter().chain(streams(&table, card)).enumerate();
        let rows: Vec<_> = rows.filter(|(index, row)| is_wanted(*index, row)).map(|(_, row)| row).collect();
        for (row, model) in rows.iter().zip(model(card, &rows)) {
            let error = 100.0 * (model / row.published - 1.0);
            println!("{:10} {:20} {:8.0} {model:8.0} {error:+6.1}%", card.name, row.probe, row.published);
            errors.entry((card.name, row.kind)).or_default().push(error.abs());
        }
    }
    for ((card, kind), errors) in &errors {
        let worst = errors.iter().copied().fold(0.0, f64::max);
        println!("{card:10} {kind:10} {:3} figures, mean {:4.1}%, worst {worst:4.1}%", errors.len(), mean(errors));
    }
    errors
}

/// Every level, and a few streams of each card. Those are too few for a mean of their own, so all cards share one.
#[test]
fn the_presets_match_a_sample_of_gpu_benches() {
    let mut streams = Vec::new();
    for ((card, kind), errors) in errors(|index, row| row.kind != "streams" || index.is_multiple_of(11)) {
        match kind {
            "streams" => streams.extend(errors),
            _ => assert!(mean(&errors) < 10.0, "{card}, {kind}"),
        }
    }
    assert!(mean(&streams) < 10.0);
}

#[test]
#[ignore = "takes several minutes"]
fn the_presets_match_every_row_of_gpu_benches() {
    assert!(errors(|_, _| true).values().all(|errors| mean(errors) < 10.0));
}
