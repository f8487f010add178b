//! Holds the presets' energies to the board power of RRZE-HPC's gpu-roofline, through `trace-samples/probes/power.cu`.
//! `cargo test --test extended every_row_of_gpu_roofline -- --ignored --nocapture` prints the table of docs/energy.md.

use std::fs;

use crate::support::cpu::Capture;
use crate::support::cuda::Toolkit::Cuda13;
use crate::support::replay::{Folder, items};
use crate::support::shared;

/// Each card's name in the table, its preset, its architecture, and the clock that it holds below its limit.
type Card = (&'static str, &'static str, u32, &'static str);
const CARDS: [Card; 4] = [
    ("A100 40GB", "a100", 80, "1410"),
    ("A40", "a40", 86, "1740"),
    ("L40", "l40", 89, "2505"),
    ("H200", "h200", 90, "1980"),
];

/// The energies were fitted to one row in this many, from the first on.
const FITTED: usize = 3;

/// The length of the chain and the watts, for each row in which the card held its clock.
fn published((name, _, _, clock): Card) -> Vec<(String, f64)> {
    let table = fs::read_to_string(shared("hardware/published/power-gpu-benches.tsv")).unwrap();
    let rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let length = |arguments: &str| arguments.split(['=', ' ']).nth(1).unwrap().to_owned();
    let held = rows.filter(|cells| cells[0] == name && cells[8] == clock);
    held.map(|cells| (length(cells[5]), cells[6].parse().unwrap())).collect()
}

/// The model's watts for each length, of which the last is the longest. They come from the difference of two
/// launches, which leaves out their starts.
fn model((_, preset, architecture, clock): Card, lengths: &[&str]) -> Vec<f64> {
    let longest = format!("-DLONGEST={}", lengths[lengths.len() - 1]);
    let program = Cuda13.compile("trace-samples/probes/power.cu", &[architecture], &[&longest]);
    let capture = Capture::new(Cuda13.trace().args(["--gpu", preset]), &program, lengths);
    assert_eq!(capture.status, Some(0), "{}", capture.stderr);
    let result = Folder::empty().json(&format!("{} --set sm.clock_mhz={clock}", capture.path().display()));
    let (kernels, hertz) = (items(&result["kernels"]), 1e6 * result["clock_mhz"].as_f64().unwrap());
    assert_eq!(kernels.len(), 2 * lengths.len());
    let watts = |pair: &[&serde_json::Value]| {
        let more = |key| pair[1][key].as_f64().unwrap() - pair[0][key].as_f64().unwrap();
        more("energy_joules") / more("cycles") * hertz
    };
    kernels.chunks(2).map(watts).collect()
}

fn mean_error(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let errors: Vec<_> = pairs.map(|(model, published)| 100.0 * (model / published - 1.0).abs()).collect();
    errors.iter().sum::<f64>() / errors.len() as f64
}

/// None of these rows was fitted to.
#[test]
fn the_energies_match_a_sample_of_gpu_roofline() {
    for card in CARDS {
        let rows = published(card);
        let rows = [&rows[2], &rows[14]];
        let model = model(card, &rows.map(|(length, _)| length.as_str()));
        let error = mean_error(model.iter().copied().zip(rows.map(|&(_, watts)| watts)));
        assert!(error < 10.0, "{card:?}: {model:?} for {rows:?}");
    }
}

#[test]
#[ignore = "takes several minutes"]
fn the_energies_match_every_row_of_gpu_roofline() {
    for card in CARDS {
        let rows = published(card);
        let model = model(card, &Vec::from_iter(rows.iter().map(|(length, _)| length.as_str())));
        let part = |is_fitted| {
            let numbers = (0..rows.len()).filter(|number| number.is_multiple_of(FITTED) == is_fitted);
            Vec::from_iter(numbers.map(|number| (model[number], rows[number].1)))
        };
        let (fitted, rest) = (part(true), part(false));
        let mut seen: Vec<_> = fitted.iter().map(|&(_, watts)| watts).collect();
        seen.sort_by(f64::total_cmp);
        let median = (seen[(seen.len() - 1) / 2] + seen[seen.len() / 2]) / 2.0;
        let guessed = mean_error(rest.iter().map(|&(_, watts)| (median, watts)));
        let [fitted, rest] = [fitted, rest].map(|pairs| mean_error(pairs.into_iter()));
        println!(
            "{:10} {} rows: fitted {fitted:.1}%, the rest {rest:.1}%, the median {guessed:.1}%",
            card.0,
            rows.len()
        );
        assert!(rest < 10.0 && rest < guessed);
    }
}
