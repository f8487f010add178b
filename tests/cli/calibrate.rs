//! `replay calibrate`, on probes whose measurements come from the model itself.

use std::fmt::Write;

use warpline_sim_core::Gpu;

use crate::support::replay::{Folder, TextKernel, assert_has, items};

/// A chain of `length` instructions, each of which needs the result of the one before.
fn chain(opcode: &str, length: usize) -> Vec<String> {
    vec![format!("1 R4 {opcode} 1 R4 0"); length]
}

/// A run with the latency probes of two pipes, as a card with these changes to the H100 would measure it.
fn measured(changes: &str) -> Folder {
    let folder = Folder::with(&[
        TextKernel::new("fp64", 1, 1, |_| chain("DADD", 100)),
        TextKernel::new("fp64", 1, 1, |_| chain("DADD", 200)),
        TextKernel::new("xu", 1, 1, |_| chain("MUFU.EX2", 100)),
        TextKernel::new("xu", 1, 1, |_| chain("MUFU.EX2", 200)),
    ]);
    let probes = ["dfma_latency", "dfma_latency", "mufu_latency", "mufu_latency"];
    let mut listing = String::new();
    let mut profile =
        "ID,Kernel Name,gpc__cycles_elapsed.max,gpc__cycles_elapsed.avg.per_second\n,,cycle,Ghz\n".to_owned();
    for (index, kernel) in items(&folder.json(&format!(". --cold --gpu h100 {changes}"))["kernels"]).iter().enumerate()
    {
        writeln!(listing, "{index}\t{}\twarps=1\t{}", probes[index], 100 << (index % 2)).unwrap();
        writeln!(profile, "{index},{},{},1.5", kernel["name"], kernel["cycles"]).unwrap();
    }
    folder.write("stdout.txt", listing);
    folder.write("hardware.csv", profile);
    folder
}

#[test]
fn it_finds_what_was_measured_and_says_what_it_kept() {
    let folder = measured("--set pipes.fp64.latency_cycles=31 --set pipes.xu.latency_cycles=12");
    let summary = folder.stdout("calibrate . --gpu h100 --set sm.count=100 -o card.toml");
    assert_has(&summary, &["dfma_latency", "the folder lacks l2_latency", "The mean error of 2 probes is 0.0%"]);
    let text = folder.read("card.toml");
    assert_has(&text, &["# measured: dfma_latency", "# kept from h100"]);
    let gpu = Gpu::from_toml(&text).unwrap();
    let keys =
        ["pipes.fp64.latency_cycles", "pipes.xu.latency_cycles", "sm.clock_mhz", "sm.count", "l1.latency_cycles"];
    assert_eq!(keys.map(|key| gpu.number(key).unwrap()), [31.0, 12.0, 1500.0, 100.0, 30.0]);
    assert_eq!(folder.json(". --gpu card.toml")["gpu"], "card");
}

#[test]
fn it_replaces_only_a_description_of_its_own() {
    let folder = measured("");
    folder.write("mine.toml", "base = \"h100\"\n");
    for (output, cause) in [("mine.toml", "a configuration"), ("hardware.csv", "an input")] {
        assert_has(&folder.run(&format!("calibrate . --gpu h100 -o {output}"), 1).1, &[cause]);
    }
    for _ in 0..2 {
        folder.stdout("calibrate . --gpu h100 -o card.toml");
    }
}

#[test]
fn a_folder_that_is_not_one_of_probes_says_what_it_lacks() {
    let folder = measured("");
    let refusal = || folder.run("calibrate . --gpu h100 -o card.toml", 1).1;
    folder.edit("stdout.txt", "3\tmufu_latency", "mufu_latency");
    assert_has(&refusal(), &["stdout.txt does not name every launch"]);
    folder.write("stdout.txt", "vecadd ok\n");
    assert_has(&refusal(), &["has no probes"]);
    assert!(!folder.path().join("card.toml").exists());
}
