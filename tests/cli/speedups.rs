//! `replay sweep --baseline`, its plots, and the options that choose what a sweep times.

use std::fs;

use crate::support::replay::{Folder, TextKernel, arithmetic, assert_has, column, items, streaming, total};

const SCALE: &str = "_ZN4blas5scaleILi2EEEvPf";

/// Two launches of one function, and one of another between them.
fn folder() -> Folder {
    let scale = |blocks| TextKernel::new(SCALE, blocks, 4, streaming);
    Folder::with(&[scale(8), TextKernel::new("mul", 4, 32, arithmetic), scale(16)])
}

fn numbers(table: &str, title: &str) -> Vec<f64> {
    column(table, title).iter().map(|field| field.parse().unwrap()).collect()
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64]) {
    let is_near =
        actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-9);
    assert!(is_near, "{actual:?} is not {expected:?}");
}

#[test]
fn speedups_compare_times_within_each_trace_and_have_a_geometric_mean() {
    let folder = folder();
    let traces = "kernel-1.traceg kernel-2.traceg --set sm.count=2";
    let summary = folder.stdout(&format!("sweep {traces} --vary sm.clock_mhz=500,1000 --baseline sm.clock_mhz=1000"));
    let table = folder.read("sweep.csv");
    let cycles = numbers(&table, "cycles");
    let [first, second] = [0, 2].map(|row| cycles[row + 1] / cycles[row] / 2.0);
    let mean = (first * second).sqrt();
    assert_near(&numbers(&table, "speedup"), &[first, 1.0, second, 1.0]);
    assert_near(&numbers(&table, "speedup_geomean"), &[mean, 1.0, mean, 1.0]);
    assert_eq!(column(&table, "demangled_name"), ["blas::scale<2>", "blas::scale<2>", "mul", "mul"]);
    assert_has(summary.lines().find(|line| line.starts_with("geometric mean")).unwrap(), &[&format!("{mean:.3}")]);
    assert_has(&folder.read("sweep.svg"), &[">kernel-1<", ">kernel-2*<", ">geomean<", &format!(">{mean:.2}<")]);
}

#[test]
fn functions_and_launches_have_their_own_speedups_and_limiters() {
    let folder = folder();
    let sweep = |by| folder.stdout(&format!("sweep . --vary sm.count=4 --baseline sm.count=1 --by-{by} --csv -"));
    let [slow, fast] = [1, 4].map(|sms| folder.json(&format!(". --set sm.count={sms}"))["kernels"].clone());
    let speedup = |launches: &[usize]| {
        let [slow, fast] = [&slow, &fast].map(|run| total(launches.iter().map(|&launch| &run[launch]["cycles"])));
        slow as f64 / fast as f64
    };
    let functions = sweep("function");
    assert_eq!(column(&functions, "kernel"), [SCALE, "mul", SCALE, "mul"]);
    assert_eq!(column(&functions, "kernels"), ["2", "1", "2", "1"]);
    assert_near(&numbers(&functions, "speedup"), &[1.0, 1.0, speedup(&[0, 2]), speedup(&[1])]);

    let kernels = sweep("kernel");
    assert_near(&numbers(&kernels, "speedup")[3..], &[speedup(&[0]), speedup(&[1]), speedup(&[2])]);
    let limiters = [items(&slow), items(&fast)].concat().into_iter().map(|kernel| &kernel["limiter"]["name"]);
    assert!(limiters.eq(column(&kernels, "limiter").iter()), "{kernels}");
}

#[test]
fn relative_values_multiply_what_the_gpu_has() {
    let folder = folder();
    let table = folder.stdout("sweep . --set sm.count=3 --vary sm.count=0.5x,2x,6 --vary sm.clock_mhz=0.5x --csv -");
    assert_eq!(column(&table, "sm.count_absolute"), ["2", "6", "6"]);
    assert_eq!(column(&table, "cycles")[1], column(&table, "cycles")[2]);
    assert_eq!(2.0 * numbers(&table, "sm.clock_mhz_absolute")[0], folder.json(".")["clock_mhz"]);
    for value in ["sm.scheduler=2x", "sm.count=0x", "sm.count=-1x", "sm.count=infx"] {
        assert_has(&folder.run(&format!("sweep . --vary {value}"), 1).1, &["is invalid"]);
    }
}

#[test]
fn a_sweep_times_what_replay_would() {
    let folder = folder();
    let free = "--set launch.overhead_cycles=0 --set launch.child_overhead_cycles=0 --set launch.finish_cycles=0";
    let same = ["SAMPLE --kernels 2", "SAMPLE --kernels 2 --no-control-bits", "SAMPLE --kernels 2 --sample"];
    let free = (". --no-launch-overhead", &*format!(". {free}"));
    let cycles = same.map(|line| (line, line)).into_iter().chain([free]).map(|(swept, alone)| {
        let table = folder.stdout(&format!("sweep {swept} --vary sm.count=2 --csv -"));
        let result = folder.json(&format!("{alone} --set sm.count=2"));
        assert_eq!(numbers(&table, "cycles"), [result["cycles"].as_f64().unwrap()], "{swept}");
        assert!(
            !swept.contains("--sample") || numbers(&table, "cycles_low") == [result["cycles_low"].as_f64().unwrap()]
        );
        result["cycles"].to_string()
    });
    let cycles: Vec<_> = cycles.collect();
    assert_ne!(cycles[0], cycles[1]);
}

#[test]
fn a_failed_point_has_no_speedup_and_spoils_its_mean() {
    let folder = folder();
    let line = "sweep kernel-1.traceg kernel-2.traceg --vary sm.max_warps=16 --baseline sm.max_warps=64";
    assert_has(&folder.run(line, 1).0, &["a mean is left out"]);
    let is_empty = |title| column(&folder.read("sweep.csv"), title).iter().map(String::is_empty).collect::<Vec<_>>();
    assert_eq!(is_empty("speedup"), [false, false, false, true]);
    assert_eq!(is_empty("speedup_geomean"), [false, true, false, true]);
    assert_has(&folder.read("sweep.svg"), &["× has no figure"]);
}

#[test]
fn a_speedup_has_the_caveats_of_its_baseline() {
    let folder = folder();
    folder.stdout("sweep kernel-1.traceg --vary gpu=h100 --baseline gpu=v100");
    assert_has(&column(&folder.read("sweep.csv"), "caveats")[1], &["at the baseline", "sm_90"]);
    assert_has(&folder.read("sweep.svg"), &[">kernel-1*<", "* has caveats"]);
}

#[test]
fn any_counter_or_rate_can_be_plotted() {
    let folder = folder();
    let plot = |options| folder.stdout(&format!("sweep . --vary sm.count=2,4 --plot - {options}"));
    let relative = plot("--baseline sm.count=2 --metric smsp__inst_executed.sum");
    assert_has(&relative, &["smsp__inst_executed.sum, relative to sm.count=2", ">1.000<"]);
    assert_has(&plot("--baseline sm.count=2 --metric sectors_per_load"), &[r#""middle">4<"#]);
    assert_has(&plot("--metric l2_hit_rate"), &[">l2_hit_rate<", "<polyline"]);
}

#[test]
fn a_pdf_embeds_its_font_and_is_the_same_each_time() {
    let folder = folder();
    for options in ["--baseline sm.count=1 --by-function", ""] {
        let [first, second] = [(); 2].map(|()| {
            folder.stdout(&format!("sweep . --vary sm.count=1,2,3,4,5,6 --plot figure.PDF {options}"));
            fs::read(folder.path().join("figure.PDF")).unwrap()
        });
        assert!(first == second && first.starts_with(b"%PDF-"));
        assert_has(&String::from_utf8_lossy(&first), &["/FontFile2", "/ToUnicode"]);
    }
}

#[test]
fn slips_are_refused_before_anything_runs() {
    let folder = folder();
    for (options, remedy) in [
        ("--baseline sm.cuont=1", "did you mean `sm.count`?"),
        ("--metric l2_hitrate", "did you mean `l2_hit_rate`?"),
        ("--metric speedup", "needs --baseline"),
        ("--plot figure.png", ".svg or .pdf"),
        ("--kernels 0", "counted from 1"),
        ("--no-launch-overhead --vary launch.overhead_cycles=1,2", "only one of the two"),
    ] {
        assert_has(&folder.run(&format!("sweep . --vary sm.count=1,2 {options}"), 2).1, &[remedy]);
    }
    assert!(!folder.path().join("warpline-store").exists());
}
