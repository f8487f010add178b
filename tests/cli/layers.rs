//! NVTX ranges and substitutes, from a trace to every output.

use serde_json::{Value, json};

use crate::support::commands::trace;
use crate::support::replay::{Folder, TextKernel, arithmetic, assert_has, column, items, small_model, total};

const MEANING: &str = "Warpline's own kernel in place of cuBLAS's";

fn field(of: &Value, name: &str) -> Value {
    items(of).iter().map(|record| record[name].clone()).collect()
}

fn cycles(result: &Value, ids: &[usize]) -> u64 {
    total(ids.iter().map(|id| &result["kernels"][id - 1]["cycles"]))
}

#[test]
fn json_has_a_record_for_each_path() {
    let result = small_model().json(".");
    assert_eq!(result["kernels"][1]["ranges"], json!(["step", "mlp"]));
    assert_eq!(result["kernels"][4]["ranges"], json!([]));
    let ranges = &result["ranges"];
    assert_eq!(field(ranges, "path"), json!(["step", "step/norm", "step/mlp"]));
    assert_eq!(field(ranges, "depth"), json!([1, 2, 2]));
    assert_eq!(field(ranges, "instances"), json!([1, 1, 2]));
    assert_eq!(field(ranges, "launches"), json!([4, 1, 3]));
    let (mlp, all) = (cycles(&result, &[2, 3, 4]), cycles(&result, &[1, 2, 3, 4, 5]));
    assert_eq!(field(ranges, "own_cycles"), json!([0, cycles(&result, &[1]), mlp]));
    assert_eq!(ranges[0]["cycles"], cycles(&result, &[1, 2, 3, 4]));
    assert_eq!(json!([ranges[2]["costliest_kernel"], ranges[2]["costliest_kernel_id"]]), json!(["gemm", 2]));
    let gemm = cycles(&result, &[2]);
    let shares = [&ranges[2]["share"], &ranges[2]["substitute_share"], &result["substitute_share"]];
    for (share, (part, whole)) in shares.iter().zip([(mlp, all), (gemm, mlp), (gemm, all)]) {
        assert!((share.as_f64().unwrap() - part as f64 / whole as f64).abs() < 1e-12, "{share}");
    }
}

#[test]
fn a_substitute_is_marked_in_every_output() {
    let folder = small_model();
    assert_eq!(field(&folder.json(".")["kernels"], "substitute"), json!([false, true, false, false, false]));
    for line in [". --csv -", "sweep . --vary sm.count=2 --by-kernel --csv -"] {
        assert_eq!(column(&folder.stdout(line), "substitute"), ["false", "true", "false", "false", "false"]);
    }
    let share = &column(&folder.stdout("sweep . --vary sm.count=2 --csv -"), "substitute_share")[0];
    assert!(share.parse::<f64>().unwrap() > 0.2, "{share}");
    folder.stdout(". --json warm.json");
    folder.stdout(". --cold --set sm.count=1 --json cold.json");
    let rows = ["norm", "gemm", "add", "add", "copy"].map(|name| format!("{name},9000\n")).concat();
    folder.write("hardware.csv", format!("Kernel Name,gpc__cycles_elapsed.max\n{rows}"));
    for line in [".", "diff warm.json cold.json", "sweep . --vary sm.count=2", "correlate ."] {
        assert_has(&folder.stdout(line), &["substitute)", MEANING]);
    }
    assert_eq!(folder.json("correlate .")["runs"][0]["kernels"][1]["substitute"], true);
    assert_has(&folder.stdout(". --timeline -"), &["gemm (substitute)", "\"substitute\":true"]);
    assert_has(&folder.stdout(". --html -"), &["substitutes take "]);
    assert_has(&folder.stdout("-trace ."), &["warpline_substitute = 1", "warpline_tot_substitute_share = 0."]);
    assert_has(&trace(&[&"inspect", &folder.path()]).stdout, &["(substitute)  in step/mlp", MEANING]);

    folder.write("kernelslist.g", folder.read("kernelslist.g").repeat(3));
    assert!(folder.stdout(".").lines().any(|line| line.starts_with("gemm") && line.ends_with("(substitute)")));
}

#[test]
fn a_run_without_ranges_or_substitutes_says_nothing_of_them() {
    let folder = Folder::empty();
    for line in ["SAMPLE", "-trace SAMPLE", "sweep SAMPLE --vary sm.count=66"] {
        let text = folder.stdout(line);
        assert!(!text.contains("substitute") && !text.contains("range"), "{text}");
    }
    let result = folder.json("SAMPLE");
    assert_eq!(json!([result["ranges"], result["substitute_share"]]), json!([[], 0.0]));
}

#[test]
fn both_conversions_keep_ranges_and_substitutes() {
    let folder = small_model();
    let [native, text] = ["run.wtrace", "text"].map(|name| folder.path().join(name));
    trace(&[&"convert", &folder.path(), &native]).expect(0, "wrote");
    trace(&[&"convert", &native, &text, &"--to=accel-sim"]).expect(0, "Accel-Sim ignores NVTX ranges");
    let original = folder.json(".");
    for copy in ["run.wtrace", "text"].map(|name| folder.json(name)) {
        assert!(copy["kernels"] == original["kernels"] && copy["ranges"] == original["ranges"]);
    }
}

#[test]
fn replay_selects_by_range() {
    let folder = small_model();
    trace(&[&"convert", &folder.path(), &folder.path().join("run.wtrace")]).expect(0, "wrote");
    for name in [".", "run.wtrace"] {
        let ids = |options: &str| field(&folder.json(&format!("{name} {options}"))["kernels"], "id");
        assert_eq!(ids("--nvtx-range ^step/mlp$"), json!([2, 3, 4]));
        assert_eq!(ids("--nvtx-range step --kernels 4-"), json!([4]));
    }
    assert_has(&folder.run(". --nvtx-range absent", 0).1, &["--nvtx-range takes no launch"]);
    assert_has(&folder.run(". --nvtx-range (", 2).1, &["not a regular expression"]);
}

#[test]
fn the_timeline_has_a_slice_for_each_instance_around_its_kernels() {
    let timeline: Value = serde_json::from_str(&small_model().stdout(". --timeline -")).unwrap();
    let slices = |category: &str| -> Vec<_> {
        let nanoseconds = |time: &Value| (time.as_f64().unwrap() * 1e3).round() as u64;
        let events = items(&timeline["traceEvents"]).into_iter().filter(|event| event["cat"] == category);
        let slice = |event: &Value| {
            let start = nanoseconds(&event["ts"]);
            (event["name"].as_str().unwrap().to_owned(), start, start + nanoseconds(&event["dur"]))
        };
        events.map(slice).collect()
    };
    let kernels = slices("kernel");
    let around = |(name, first, last): (&str, usize, usize)| (name.to_owned(), kernels[first].1, kernels[last].2);
    assert_eq!(slices("range"), [("step", 0, 3), ("norm", 0, 0), ("mlp", 1, 2), ("mlp", 3, 3)].map(around));
}

/// The lines from the heading of the table of ranges to the sentence below it.
fn tree(summary: &str) -> Vec<&str> {
    let lines = summary.lines().skip_while(|line| !line.starts_with("range  "));
    lines.take_while(|line| !line.is_empty()).collect()
}

#[test]
fn the_summary_of_a_large_model_is_short_and_leads_to_the_costliest_layer() {
    let layer = |n: u64| {
        let (block, name) = (format!("h.{}", n / 4), format!("h.{}.part{}", n / 4, n % 4));
        let kernel = TextKernel::new("k", if n == 131 { 4 } else { 1 }, if n == 131 { 32 } else { 1 }, arithmetic);
        kernel.within(&[("forward", 1), ("model", 2), (&block, 1000 + n / 4), (&name, 2000 + n)])
    };
    let summary = Folder::with(&Vec::from_iter((0..200).map(layer))).stdout(".");
    let tree = tree(&summary);
    let labels: Vec<_> = tree[1..4].iter().map(|line| line[..16].trim_end()).collect();
    assert_eq!((tree.len(), labels), (23, vec!["forward/model", "  h.32", "    h.32.part3"]), "{summary}");
    assert_has(&tree[21..].concat(), &["and 231 more ranges", "own kernels: forward/model/h.32/h.32.part3 ("]);
}

#[test]
fn the_name_of_a_range_stays_text() {
    let name = "=1+1\x1b[2J\n</script>";
    let folder = Folder::with(&[TextKernel::new("k", 1, 1, arithmetic).within(&[(name, 1)])]);
    assert_eq!(folder.json(".")["ranges"][0]["path"], name);
    assert_eq!(column(&folder.stdout(". --csv -"), "ranges"), ["'=1+1\\u{1b}[2J\\n</script>"]);
    let outputs = [".", ". --json -", ". --timeline -", ". --html -"].map(|line| folder.stdout(line));
    for output in outputs.iter().chain([&trace(&[&"inspect", &folder.path()]).stdout]) {
        assert!(output.contains("[2J\\n") && !output.contains('\x1b'), "{output}");
    }
    assert!(!outputs[3].contains("\\n</script>"));
}

#[test]
fn a_trace_with_ranges_beyond_the_limits_is_refused() {
    let (longest, longer) = ("n".repeat(1024), "n".repeat(1025));
    let with = |ranges: &[(&str, u64)]| Folder::with(&[TextKernel::new("k", 1, 1, arithmetic).within(ranges)]);
    assert_eq!(items(&with(&[(&*longest, 1); 64]).json(".")["ranges"]).len(), 64);
    assert_has(&with(&[("n", 1); 65]).run(".", 1).1, &["limit of 64 NVTX ranges"]);
    assert_has(&with(&[(&longer, 1)]).run(".", 1).1, &["limit of 1024 bytes in the name"]);
}
