//! What the reports say: stalls, limiters, memory, and names that stay text.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::replay::{
    Body, Folder, TextKernel, arithmetic, assert_has, column, items, load_and_use, streaming, total,
};
use crate::support::repository;

fn by_reason<'a>(parts: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (reason, cycles) in parts.into_iter().flat_map(|part| part["stalls"].as_object().unwrap()) {
        *sums.entry(reason.clone()).or_default() += cycles.as_u64().unwrap();
    }
    sums
}

#[test]
fn stall_reasons_add_up_by_kernel_by_instruction_and_by_line() {
    for kernel in items(&Folder::empty().json("SAMPLE --detail")["kernels"]) {
        let reasons = by_reason([kernel]);
        assert_eq!(kernel["counters"]["sm__warps_active.sum"], reasons.values().sum::<u64>());
        assert_eq!(kernel["warp_instructions"], reasons["selected"]);
        assert_eq!(by_reason(items(&kernel["instructions"])), reasons);
        assert_eq!(by_reason(items(&kernel["lines"])), reasons);
    }
}

#[test]
fn the_summary_finds_the_bank_conflicts_that_padding_removes() {
    let summary = Folder::empty().stdout("SAMPLE");
    let kernels: Vec<_> = summary.split("\nkernel ").skip(1).collect();
    assert_has(kernels[0], &["transpose_naive", "limiter    uncoalesced accesses", "32.0 sectors, and ideally 4.0"]);
    assert_has(kernels[1], &["transpose_tiled<0>", "limiter    bank conflicts", "32.0 wavefronts, and ideally 1.0"]);
    assert!(!kernels[2].contains("conflict"), "{}", kernels[2]);
    for kernel in kernels {
        assert_eq!(kernel.lines().filter(|line| line.contains("%  0x") && line.contains("transpose.cu:")).count(), 3);
    }
}

#[test]
fn each_kind_of_kernel_gets_its_limiter() {
    fn repeated(instruction: &str) -> Vec<String> {
        (0..400).map(|n| format!("1 R{} {instruction} 0", 4 + 2 * (n % 6))).collect()
    }
    let cases: [(&str, u64, u64, Body); 7] = [
        ("contention on atomics", 8, 8, |_| vec!["0 RED.E.ADD.F32 2 R4 R2 4 1 0x700000000000 0".to_owned(); 4]),
        ("launch overhead", 1, 1, |_| Vec::new()),
        ("memory latency", 1, 1, |_| (0..20).flat_map(|n| load_and_use(4096 * n, 4)).collect()),
        ("DRAM bandwidth", 32, 32, |warp| (0..8).flat_map(|n| streaming(1024 * n + warp)).collect()),
        ("instruction latency", 1, 1, |_| vec!["1 R2 FADD 1 R2 0".to_owned(); 1000]),
        ("FP64 throughput", 1, 32, |_| repeated("DFMA 1 R2")),
        ("special functions", 1, 32, |_| repeated("MUFU.RCP 1 R2")),
    ];
    let folder = Folder::with(&cases.map(|(name, blocks, warps, body)| TextKernel::new(name, blocks, warps, body)));
    for kernel in items(&folder.json(". --cold --set dram.bandwidth_gb_per_s=200")["kernels"]) {
        assert_eq!(kernel["limiter"]["name"], kernel["name"], "{}", kernel["stalls"]);
    }
}

#[test]
fn copies_show_in_the_elapsed_time_of_every_output_and_not_in_the_cycles() {
    let folder = Folder::with(&[TextKernel::new("compute", 1, 1, arithmetic)]);
    let without = folder.json(".");
    folder.edit("kernelslist.g", "kernel-1", "MemcpyHtoD,0x100000,1200000\nkernel-1");
    // 3 µs to start, and 1.2 MB of pageable memory at 12 GB/s.
    let (with, microseconds) = (folder.json(". --timeline t.json"), |value: &Value| value.as_f64().unwrap() * 1e6);
    assert_eq!((&with["cycles"], &with["kernels"]), (&without["cycles"], &without["kernels"]));
    assert_eq!((microseconds(&with["elapsed_seconds"]) - microseconds(&with["seconds"])).round(), 103.0);
    assert_eq!(with["transfers"]["host_to_device"]["bytes"], 1_200_000);
    assert_has(&folder.stdout("."), &["µs elapsed, with 1 transfer to the device"]);

    let timeline: Value = serde_json::from_str(&folder.read("t.json")).unwrap();
    let slice =
        |category: &str| items(&timeline["traceEvents"]).into_iter().find(|event| event["cat"] == category).unwrap();
    assert_eq!((&slice("transfer")["ts"], &slice("transfer")["dur"]), (&json!(0.0), &slice("kernel")["ts"]));

    assert_has(&folder.stdout("sweep . --vary host.pageable_gb_per_s=12,6 --csv s.csv"), &["elapsed µs"]);
    let elapsed: Vec<f64> =
        column(&folder.read("s.csv"), "elapsed_microseconds").iter().map(|time| time.parse().unwrap()).collect();
    assert_eq!((elapsed[1] - elapsed[0]).round(), 100.0);
}

#[test]
fn a_rate_over_nothing_is_absent_and_drags_no_average_down() {
    let read = TextKernel::new("read", 64, 4, |warp| [streaming(warp), streaming(warp)].concat());
    let both = Folder::with(&[read.clone(), TextKernel::new("compute", 64, 4, arithmetic)]);
    let (result, alone) = (both.json(". --cold"), Folder::with(&[read]).json(". --cold"));
    for rate in ["l1_hit_rate", "load_latency_cycles", "sectors_per_load", "l2_active_bytes_per_second"] {
        assert!(result["kernels"][1]["rates"].get(rate).is_none(), "{rate}");
        assert!(result["rates"][rate].is_number() && result["rates"][rate] == alone["rates"][rate], "{rate}");
    }
    assert_eq!(result["rates"]["l1_hit_rate"], 0.5);
    for line in
        [". --detail", ". --detail --json -", ". --csv -", ". --max-cycles 1 --detail --json -", ". --max-cycles 1"]
    {
        let text = both.stdout(line);
        let words: Vec<_> = text.split(|c: char| !c.is_alphabetic()).collect();
        assert!(!["NaN", "inf", "null"].iter().any(|word| words.contains(word)), "{text}");
    }
}

#[test]
fn the_histogram_of_dram_banks_has_room_for_all_of_them() {
    let folder = Folder::with(&[TextKernel::new("scatter", 1, 1, |_| load_and_use(0, 1152))]);
    let counts = |channels, banks| {
        let result = folder.json(&format!(
            ". --gpu v100 --set l2.slices={channels} --set dram.channels={channels} --set dram.banks={banks}"
        ));
        let memory = &result["kernels"][0]["memory"];
        assert_eq!(items(&memory["channel_sectors"]).len(), channels);
        memory["dram_banks_per_request"]["counts"].clone()
    };
    assert_eq!(counts(1, 1), json!([0, 1]));
    assert_eq!(counts(2, 2), json!([0, 0, 0, 0, 1]));
}

#[test]
fn memory_distributions_agree_with_the_counters() {
    let result = Folder::empty().json("SAMPLE --cold --detail");
    for kernel in items(&result["kernels"]) {
        let dram = total(["read", "write"].map(|way| &kernel["counters"][format!("dram__sectors_{way}.sum")]));
        assert_eq!(total(items(&kernel["memory"]["channel_sectors"])), dram);
        assert_eq!(total(items(&kernel["activity"]["dram_sectors"])), dram);
        assert_eq!(kernel["cycles"], total(items(&kernel["activity"]["cycles"])));
    }
    assert_eq!(result["kernels"][0]["rates"]["sectors_per_store"], 32.0);
    assert_eq!(result["kernels"][1]["rates"]["sectors_per_store"], 4.0);
}

#[test]
fn bandwidth_while_active_stays_below_the_peak() {
    let result = Folder::empty().json("SAMPLE --kernels 3 --cold --set dram.bandwidth_gb_per_s=1000");
    let rate = result["rates"]["dram_active_bytes_per_second"].as_f64().unwrap();
    assert!((500e9..=1000e9).contains(&rate), "{rate}");
}

#[test]
fn names_stay_text() {
    let names = ["</script><script>alert(1)</script>", "=cmd()", "a,\"b\"\x1b[2J"];
    let folder = Folder::with(&names.map(|name| TextKernel::new(name, 1, 1, arithmetic)));
    let summary = folder.stdout(". --csv out.csv --html out.html");
    assert!(!summary.contains('\x1b'));
    assert!(!folder.read("out.html").contains("<script>alert"));
    let table = folder.read("out.csv");
    let rows = csv::Reader::from_reader(table.as_bytes()).into_records();
    assert_eq!(
        rows.map(|row| row.unwrap()[1].to_owned()).collect::<Vec<_>>(),
        [names[0], "'=cmd()", "a,\"b\"\\u{1b}[2J"]
    );
}

#[test]
fn csv_agrees_with_json() {
    let folder = Folder::empty();
    let result = folder.json("SAMPLE --csv out.csv");
    let table = folder.read("out.csv");
    let rows: Vec<BTreeMap<String, String>> =
        csv::Reader::from_reader(table.as_bytes()).into_deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 3);
    for (row, kernel) in rows.iter().zip(items(&result["kernels"])) {
        assert_eq!(row["cycles"], kernel["cycles"].to_string());
        for (name, count) in kernel["counters"].as_object().unwrap() {
            assert_eq!(row[name], count.to_string(), "{name}");
        }
    }
    assert_eq!(rows[0]["bank_conflicts_per_request"], "");
}

#[test]
fn the_timeline_has_every_kernel_and_block_on_rows_without_overlap() {
    let kernels = [3, 3, 5].map(|stream| TextKernel { stream, ..TextKernel::new("read", 100, 8, streaming) });
    let text = Folder::with(&kernels).stdout(". --set sm.count=2 --timeline -");
    let timeline: Value = serde_json::from_str(&text).unwrap();
    let events = items(&timeline["traceEvents"]);
    let count = |category: &str| events.iter().filter(|event| event["cat"] == category).count();
    assert_eq!((count("kernel"), count("block")), (3, 300));
    assert_has(&text, &["\"stream 3\"", "\"stream 5\"", "\"SM 000\"", "\"SM 001\""]);
    let places = events.iter().filter(|event| event["name"] == "process_sort_index");
    assert_eq!(places.map(|event| event["args"]["sort_index"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 2, 3]);
    let nanoseconds = |time: &Value| (time.as_f64().unwrap() * 1e3).round() as u64;
    let slices = events.iter().filter(|event| event["ph"] == "X");
    let mut slices: Vec<_> =
        slices.map(|it| (it["tid"].as_u64(), nanoseconds(&it["ts"]), nanoseconds(&it["dur"]))).collect();
    slices.sort();
    assert!(
        slices.is_sorted_by(|(row, start, length), (next_row, next, _)| row != next_row || start + length <= *next)
    );
}

#[test]
fn a_thousand_kernels_are_grouped_by_function() {
    let kernels: Vec<_> = (0..1000).map(|n| TextKernel::new(&format!("step{}", n % 25), 1, 1, arithmetic)).collect();
    let summary = Folder::with(&kernels).stdout(".");
    assert_has(&summary, &["1,000 kernels", "and 5 more", "costliest"]);
    assert!(summary.lines().count() < 100, "{summary}");
}

#[test]
fn a_share_counts_an_overlap_once() {
    let short = TextKernel { stream: 1, ..TextKernel::new("short", 1, 1, arithmetic) };
    let long = TextKernel::new("long", 1, 1, |_| (0..200).flat_map(|n| load_and_use(4096 * n, 4)).collect());
    let mut kernels = vec![TextKernel { stream: 2, ..long }.within(&[("whole", 1)])];
    kernels.extend(vec![short; 10]);
    let folder = Folder::with(&kernels);
    let summary = folder.stdout(".");
    assert_has(summary.lines().find(|line| line.starts_with("long")).unwrap(), &["100.0%"]);
    assert_has(&summary, &["Kernels overlap"]);
    assert_eq!(folder.json(".")["ranges"][0]["share"], 1.0);
}

#[test]
fn functions_are_named_by_what_tells_them_apart() {
    let policy = format!("120{}", "policy".repeat(20));
    let kernel = |work| TextKernel::new(&format!("_ZN3lib6kernelI{policy}7{work}EEvPi"), 1, 1, arithmetic);
    for repeats in [1, 6] {
        let folder = Folder::with(&vec![[kernel("Produce"), kernel("Consume")]; repeats].concat());
        assert_has(&folder.stdout("."), &["kernel<Produce…>", "kernel<Consume…>"]);
    }
}

#[test]
fn the_launch_has_no_warps_and_its_code_is_not_the_kernels_traffic() {
    let folder = Folder::with(&[TextKernel::new("compute", 8, 8, arithmetic)]);
    let kernel = &folder.json(". --cold --detail")["kernels"][0];
    let first = |column: &str| &kernel["activity"][column][0];
    assert_eq!((first("cycles"), first("resident_warps")), (&kernel["launch_cycles"], &json!(0)));
    assert!(total(items(&kernel["activity"]["dram_sectors"])) > 0 && !folder.stdout(". --cold").contains("DRAM"));
}

#[test]
fn detail_lists_source_lines_and_every_instruction() {
    let text = Folder::with(&[TextKernel::new("read", 1, 1, streaming)]).stdout(". --detail");
    assert_has(&text, &["long_scoreboard", "line 1", "line 2", "LDG.E", "4.0 sectors", "EXIT"]);
}

#[test]
fn source_that_was_compiled_elsewhere_is_found_in_the_working_folder() {
    let folder = Folder::empty();
    let command = || folder.command("SAMPLE --kernels 2 --detail");
    let text = |command: &mut Command| String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert_has(&text(command().current_dir(repository())), &["__syncthreads();"]);
    assert!(!text(&mut command()).contains("__syncthreads();"));
}
