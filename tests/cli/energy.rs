//! Energy, against sums that are worked out by hand, and in every output.

use serde_json::Value;

use crate::support::replay::{
    Folder, TextKernel, arithmetic, assert_has, column, items, load_and_use, small_model, streaming,
};
use crate::support::repository;

/// Four SMs at 1 GHz, with round figures. At 500 MHz its voltage is 1 / 1.5 of that at 1 GHz.
const ROUND: &str = r#"
base = "v100"
architecture = 90
sm = { count = 4, clock_mhz = 1000 }
launch = { overhead_cycles = 0, block_latency_cycles = 1 }
[energy]
source = "drawing board"
at_clock_mhz = 1000
lowest_voltage_mhz = 500
voltage_step_percent = 10
board_watts = 20
idle_sm_watts = 1
active_sm_watts = 3
clocked_percent = 80
storage_watts_per_mib = 0
issue_pj = 100
register_pj = 1
fp32_pj = 5
l2_pj = 400
dram_pj = 2000
"#;

fn folder(kernels: &[TextKernel]) -> Folder {
    let folder = Folder::with(kernels);
    folder.write("round.toml", ROUND);
    folder
}

fn replay(folder: &Folder, options: &str) -> Value {
    folder.json(&format!(". --gpu round.toml {options}"))
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn joules(of: &Value, component: &str) -> f64 {
    of["energy_breakdown"][component].as_f64().unwrap_or(0.0)
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-9 * expected.abs(), "{actual} is not {expected}");
}

fn multiply_adds(_: u64) -> Vec<String> {
    vec!["1 R3 FFMA 3 R3 R2 R1 0".to_owned(); 500]
}

#[test]
fn components_add_up_to_a_kernel_and_kernels_to_the_run() {
    let run = Folder::empty().json("SAMPLE");
    let kernels = items(&run["kernels"]);
    for of in kernels.iter().chain([&&run]) {
        let (total, seconds) = (number(&of["energy_joules"]), number(&of["cycles"]) / number(&run["clock_mhz"]) / 1e6);
        assert_near(items(&of["energy_breakdown"]).into_iter().map(number).sum(), total);
        assert_near(number(&of["average_watts"]) * seconds, total);
    }
    assert_near(kernels.iter().map(|kernel| number(&kernel["energy_joules"])).sum(), number(&run["energy_joules"]));
    assert_eq!((&run["energy_source"], items(&run["caveats"]).len()), (&"H200".into(), 0));
}

#[test]
fn halving_the_clock_lowers_the_voltage_and_doubles_the_time() {
    let folder = folder(&[TextKernel::new("k", 4, 8, multiply_adds)]);
    let [fast, slow] = ["", "--set sm.clock_mhz=500"].map(|options| replay(&folder, options));
    // 32 warps have 500 FFMA each, of four registers, and an EXIT.
    let events = [("issue", 32.0 * 501.0 * 100e-12), ("fp32", 512e3 * 5e-12), ("registers", 512e3 * 4e-12)];
    let for_voltage = 1.0 / 1.5 / 1.5;
    for (component, expected) in events {
        assert_near(joules(&fast, component), expected);
        assert_near(joules(&slow, component), expected * for_voltage);
    }
    assert!((number(&slow["seconds"]) / number(&fast["seconds"]) - 2.0).abs() < 0.05);
    // A fifth of an SM's 3 W leaks, and the rest follows the clock.
    for (run, hertz, sm_watts) in [(&fast, 1e9, 3.0), (&slow, 5e8, 3.0 * (0.2 + 0.8 / 2.0) * for_voltage)] {
        let active_seconds = number(&run["kernels"][0]["counters"]["sm__cycles_active.sum"]) / hertz;
        assert_near(joules(run, "active_sms"), sm_watts * active_seconds);
        assert_near(joules(run, "board"), 20.0 * number(&run["seconds"]));
    }
}

#[test]
fn doubling_the_traffic_doubles_the_energy_of_dram_at_any_clock() {
    let twice = |warp| load_and_use(256 * warp, 8);
    let folder = folder(&[TextKernel::new("once", 32, 8, streaming), TextKernel::new("twice", 32, 8, twice)]);
    let [fast, slow] = ["--cold", "--cold --set sm.clock_mhz=500"].map(|options| replay(&folder, options));
    for run in [fast, slow] {
        // Each of 256 warps reads four more sectors. The two launches fetch the same code.
        let [once, twice] = [0, 1].map(|kernel| joules(&run["kernels"][kernel], "dram"));
        assert_near(twice - once, 1024.0 * 2000e-12);
        assert!((twice / once - 2.0).abs() < 0.1, "{once} {twice}");
    }
}

#[test]
fn idle_sms_draw_their_own_lower_power() {
    let folder = folder(&[TextKernel::new("all", 4, 8, multiply_adds), TextKernel::new("half", 2, 8, multiply_adds)]);
    let run = replay(&folder, "--cold");
    for (kernel, active_watts, idle_watts) in [(0, 4.0 * 3.0, 0.0), (1, 2.0 * 3.0, 2.0 * 1.0)] {
        let kernel = &run["kernels"][kernel];
        let watts = |component| joules(kernel, component) / (number(&kernel["cycles"]) / 1e9);
        // The SMs are idle for a moment at the start and the end, too.
        let is_near = (watts("active_sms") - active_watts).abs() < 0.2 && (watts("idle_sms") - idle_watts).abs() < 0.1;
        assert!(is_near, "{}", kernel["energy_breakdown"]);
    }
    assert_near(joules(&run["kernels"][0], "fp32"), 2.0 * joules(&run["kernels"][1], "fp32"));
}

#[test]
fn a_larger_cache_costs_more_for_each_access_and_leaks_more() {
    let folder = folder(&[TextKernel::new("k", 32, 8, streaming)]);
    let [usual, larger] = ["", "--set l2.size_kib=4x"].map(|options| replay(&folder, options));
    assert_near(joules(&usual, "l2"), 1024.0 * 400e-12);
    assert_near(joules(&larger, "l2"), 1024.0 * 800e-12);
    let leaking = replay(&folder, "--set l2.size_kib=4x --set energy.storage_watts_per_mib=0.5");
    assert_near(joules(&leaking, "l2") - joules(&larger, "l2"), 24.0 * 0.5 * number(&larger["seconds"]));
}

#[test]
fn a_run_pays_for_its_time_once_and_for_its_memsets() {
    let kernel = |stream| TextKernel { stream, ..TextKernel::new("k", 4, 8, multiply_adds) };
    let folder = folder(&[kernel(1), kernel(2)]);
    let run = replay(&folder, "");
    let of_kernels = |component| items(&run["kernels"]).iter().map(|kernel| joules(kernel, component)).sum::<f64>();
    assert_near(joules(&run, "fp32"), of_kernels("fp32"));
    assert_near(joules(&run, "board"), 20.0 * number(&run["seconds"]));
    assert!(of_kernels("board") > 1.5 * joules(&run, "board"));
    assert!(joules(&run, "active_sms") <= 12.0 * number(&run["seconds"]) * (1.0 + 1e-9));

    // Neither kernel exceeds this limit, but together they do.
    let watts = [&run["kernels"][0], &run["kernels"][1], &run].map(|of| number(&of["average_watts"]));
    let limited = replay(&folder, &format!("--set energy.limit_watts={}", (watts[0].max(watts[1]) + watts[2]) / 2.0));
    assert!(limited["caveats"][0].as_str().unwrap().starts_with("it would draw more than the board's limit"));
    assert!(items(&limited["kernels"]).iter().all(|kernel| items(&kernel["caveats"]).is_empty()));

    let memset = r#"#warpline {"Host": {"Memset": {"destination": 4096, "bytes": 1048576, "stream": 0}}}"#;
    folder.write("kernelslist.g", folder.read("kernelslist.g") + memset + "\n");
    let with_memset = replay(&folder, "");
    assert_near(joules(&with_memset, "dram") - joules(&run, "dram"), 32768.0 * 2000e-12);
}

#[test]
fn the_limit_and_tensor_cores_give_caveats_only_where_there_is_a_figure() {
    let product = |_| vec!["1 R8 HMMA.16816.F32 3 R4 R2 R8 0".to_owned(); 4];
    let folder = Folder::with(&[TextKernel::new("plain", 1, 1, arithmetic), TextKernel::new("mma", 1, 1, product)]);
    let caveats = |options| {
        let run = folder.json(&format!(". {options}"));
        [&run["kernels"][0], &run["kernels"][1], &run].map(|of| of["caveats"].to_string())
    };
    let [plain, mma, _] = caveats("");
    assert!(plain == "[]" && mma.contains("values that its tensor cores multiply") && !mma.contains("limit"));
    let [plain, _, run] = caveats("--set energy.limit_watts=10");
    assert_has(&plain, &["more than the board's limit of 10 W"]);
    assert_eq!(run.matches("limit of").count(), 1, "{run}");
    assert_eq!(caveats("--set energy.limit_watts=10 --set energy.source="), ["[]"; 3]);
    let mma = &folder.json(". --set sm.clock_mhz=1980")["kernels"][1];
    assert_near(joules(mma, "tensor"), 4.0 * 2048.0 * 0.9e-12);
}

#[test]
fn a_gpu_without_measurements_gives_no_figure() {
    let folder = Folder::with(&[TextKernel::new("k", 1, 1, arithmetic)]);
    let stored = repository().join("sim-core/tests/model/version-1.toml").display().to_string();
    for gpu in ["rtx2060", "rtx3070", "rtx5090", &stored] {
        for output in ["", "--json -", "--timeline -"] {
            let text = folder.stdout(&format!(". --gpu {gpu} {output}"));
            assert!(!text.contains("energ") && !text.contains("watts"), "{text}");
        }
        assert_eq!(column(&folder.stdout(&format!(". --gpu {gpu} --csv -")), "energy_joules"), [""]);
    }
    for (gpu, source) in [("gv100", "V100"), ("h100-pcie", "H200"), ("rtx3090", "A40"), ("rtx4090", "L40")] {
        assert_eq!(folder.json(&format!(". --gpu {gpu}"))["energy_source"], source);
    }
    let (_, refusal) = folder.run("sweep . --gpu rtx3070 --vary sm.count=1,2 --metric energy_joules", 2);
    assert_has(&refusal, &["no GPU of this sweep has measured energies"]);
}

#[test]
fn every_output_has_the_energy() {
    let folder = small_model();
    let run = folder.json(".");
    let gemm = &run["kernels"][1];
    let table = folder.stdout(". --csv -");
    assert_eq!(column(&table, "average_watts")[1].parse(), Ok(number(&gemm["average_watts"])));
    assert_eq!(column(&table, "dram_joules")[1].parse(), Ok(joules(gemm, "dram")));
    let in_step = items(&run["kernels"])[..4].iter().map(|kernel| number(&kernel["energy_joules"])).sum();
    assert_near(number(&run["ranges"][0]["energy_joules"]), in_step);

    assert_has(&folder.stdout(". --detail"), &["\n  energy  ", " W: board ", "DRAM rows", "energies of the H200"]);
    for output in ["--html -", "--timeline -"] {
        let text = folder.stdout(&format!(". {output}"));
        assert_has(&text, &[&gemm["energy_joules"].to_string(), &run["energy_joules"].to_string(), "energy_breakdown"]);
    }
    let watts = format!("warpline_tot_average_watts = {:.6e}", number(&run["average_watts"]));
    assert_has(
        &folder.stdout("-trace kernelslist.g"),
        &["warpline_energy_joules = ", "warpline_dram_joules = ", &watts],
    );

    folder.stdout(". --json before.json");
    folder.stdout(". --set energy.board_watts=2x --json after.json");
    let diff = folder.stdout("diff before.json after.json");
    assert_has(&diff, &["in energy", "average power"]);
    assert!(diff.lines().any(|line| line.starts_with("board") && line.ends_with("+100.0%")), "{diff}");
}

#[test]
fn a_sweep_plots_energy_and_its_product_with_the_delay() {
    let folder = folder(&[TextKernel::new("k", 4, 8, multiply_adds)]);
    let sweep = "sweep . --gpu round.toml --vary sm.clock_mhz=500,1000";
    assert_has(&folder.stdout(&format!("{sweep} --metric energy_joules")), &["energy", " µJ "]);
    assert_has(&folder.read("sweep.svg"), &[">energy_joules<"]);
    let products = ["--set sm.clock_mhz=500", ""].map(|options| {
        let run = replay(&folder, options);
        number(&run["energy_joules"]) * number(&run["seconds"])
    });
    for (field, expected) in column(&folder.read("sweep.csv"), "energy_delay_product").iter().zip(products) {
        assert_near(field.parse().unwrap(), expected);
    }
    folder.stdout(&format!("{sweep} --baseline sm.clock_mhz=1000 --metric energy_delay_product"));
    assert_has(&folder.read("sweep.svg"), &["energy_delay_product", &format!(">{:.2}<", products[0] / products[1])]);
}
