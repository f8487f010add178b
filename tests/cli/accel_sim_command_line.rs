//! `replay -trace ... -config ...` and `replay gpus --import`.

use crate::support::replay::{Folder, TextKernel, assert_has, items, load_and_use, streaming, total, utf16};

const COMMAND: &str = "-trace kernelslist.g -config gpgpusim.config -config trace.config";

const GPGPUSIM_CONFIG: &str = r#"
# A small GPU of no real make.
-gpgpu_compute_capability_major 9
-gpgpu_ptx_sim_mode 0
-gpgpu_kernel_launch_latency 1000
-gpgpu_n_clusters 4
-gpgpu_n_cores_per_cluster 2
-gpgpu_n_mem 4
-gpgpu_n_sub_partition_per_mchannel 2
-gpgpu_clock_domains 1000.0:1000.0:1000.0:500.0
-gpgpu_scheduler gto
-gpgpu_flush_l1_cache 1
-gpgpu_shmem_size 32768
-gpgpu_cache:dl1 S:16:128:8,L:T:m:L:L,A:64:8,16:0,32
-gpgpu_cache:dl2 S:32:128:8,L:B:m:L:P,A:64:4,32:0,32
-gpgpu_l2_rop_latency 120
-gpgpu_dram_buswidth 16   # bytes
-gpgpu_dram_timing_opt "nbk=8:RCD=7:
                        CL=7"
-gpgpu_pipeline_widths 4,4,4,4,4,4,4,4,4,4,8,4,4
"#;

fn folder() -> Folder {
    let folder =
        Folder::with(&[TextKernel::new("_Z3onev", 16, 4, streaming), TextKernel::new("two", 32, 4, streaming)]);
    folder.write("gpgpusim.config", GPGPUSIM_CONFIG);
    folder.write("trace.config", "-trace_opcode_latency_initiation_sp 8,2\r\n");
    folder
}

/// The value on each line of the statistic `name`.
pub fn values<'a>(output: &'a str, name: &str) -> Vec<&'a str> {
    output.lines().filter_map(|line| line.trim_start().strip_prefix(name)?.strip_prefix(" = ")).collect()
}

#[test]
fn statistics_accumulate_over_kernels_and_end_with_the_marker() {
    let output = folder().stdout(COMMAND);
    assert_eq!(values(&output, "kernel_name"), ["_Z3onev", "two"]);
    assert_eq!(values(&output, "gpgpu_n_tot_w_icount"), ["192", "576"]);
    assert_eq!(values(&output, "gpu_tot_sim_insn"), ["6144", "18432"]);
    assert_eq!(values(&output, "Total_core_cache_stats_breakdown[GLOBAL_ACC_R][TOTAL_ACCESS]"), ["256", "768"]);
    assert_eq!(values(&output, "L2_cache_stats_breakdown[GLOBAL_ACC_R][HIT]"), ["0", "256"]);
    assert_eq!(values(&output, "L1D_total_cache_accesses"), ["256", "768"]);
    assert_eq!(values(&output, "L2_total_cache_misses"), ["256", "512"]);
    assert!(output.ends_with("GPGPU-Sim: *** exit detected ***\n"), "{output}");
}

#[test]
fn a_scattered_load_conflicts_in_l1() {
    let folder = Folder::with(&[TextKernel::new("column", 1, 1, |_| load_and_use(0, 128))]);
    assert_eq!(values(&folder.stdout("-trace ."), "gpgpu_n_l1cache_bkconflict"), ["31"]);
}

#[test]
fn an_imported_description_replays_alike() {
    let folder = folder();
    let description = folder.stdout("gpus --import gpgpusim.config trace.config");
    assert_has(
        &description,
        &["count = 8 ", "size_kib = 256 ", "bandwidth_gb_per_s = 64.0 ", "fp32.latency_cycles = 8 "],
    );
    folder.write("imported.toml", description);
    let imported = folder.json(". --gpu imported.toml");
    assert_eq!(imported["kernels"], folder.json(COMMAND)["kernels"]);
    let cycles = total(items(&imported["kernels"]).into_iter().map(|kernel| &kernel["cycles"]));
    assert_eq!(values(&folder.stdout(COMMAND), "gpu_tot_sim_cycle")[1], cycles.to_string());
}

#[test]
fn a_configuration_may_be_saved_as_utf16() {
    let folder = folder();
    let expected = folder.json(COMMAND)["kernels"].clone();
    folder.write("gpgpusim.config", utf16(GPGPUSIM_CONFIG));
    assert_eq!(folder.json(COMMAND)["kernels"], expected);
}

#[test]
fn a_trailing_option_wins() {
    let folder = folder();
    let cycles = |line: &str| values(&folder.stdout(line), "gpu_sim_cycle")[0].parse::<u64>().unwrap();
    assert_eq!(cycles(&format!("{COMMAND} -gpgpu_kernel_launch_latency 1500")), cycles(COMMAND) + 500);
}

#[test]
fn warnings_leave_standard_error_empty_unless_a_report_needs_standard_output() {
    let folder = folder();
    let (output, errors) = folder.run(COMMAND, 0);
    assert_eq!(errors, "");
    assert!(output.starts_with("Accel-Sim statistics"), "{output}");
    assert_has(&output, &["either: -gpgpu_ptx_sim_mode", "warning: the model has its own ways"]);
    assert_has(&folder.run(&format!("{COMMAND} --json -"), 0).1, &["warning: the model has its own ways"]);
}

#[test]
fn an_option_that_cannot_be_honoured_is_an_error_on_the_command_line_and_a_caveat_in_a_file() {
    let folder = folder();
    for option in [
        "-gpgpu_scheduler rrr",
        "-gpgpu_pipeline_widths 2,2,2,2,2,2,2,2,2,2,4,2,2",
        "-gpgpu_sub_core_model 0",
        "-gpgpu_dram_partition_queues 2:2:2:2",
        "-my_forks_prefetcher 1",
    ] {
        let (output, error) = folder.run(&format!("{COMMAND} {option}"), 1);
        assert_eq!(output, "");
        assert_has(&error, &["the command line", option.split(' ').next().unwrap()]);
        folder.write("variant.config", option);
        let line = format!("{COMMAND} -config variant.config");
        assert_has(&folder.json(&line)["caveats"].to_string(), &[option]);
        assert_has(&folder.stdout("gpus --import variant.config"), &["# Caveat: ", option]);
    }
}

#[test]
fn an_option_that_changes_nothing_gives_no_caveat() {
    let folder = folder();
    let options = "-gpgpu_sub_core_model 1 -gpgpu_runtime_stat 500 -icnt_in_buffer_limit 64 -gpgpu_coalesce_arch 86 \
                   -gpgpu_perfect_mem 0 -visualizer_enabled 0 -gpgpu_max_cta 0";
    folder.write("quiet.config", options);
    for line in [format!("-trace . {options}"), "-trace . -config quiet.config".into()] {
        let result = folder.json(&line);
        assert!(
            items(&result["caveats"]).is_empty() && result["cycles"] == folder.json("-trace .")["cycles"],
            "{line}"
        );
    }
}

#[test]
fn a_misspelt_option_is_an_error_even_in_a_file() {
    let folder = folder();
    for (slip, meant) in
        [("-gpgpu_n_cluster", "-gpgpu_n_clusters?"), ("-gpgpu_sub_core_modle", "-gpgpu_sub_core_model?")]
    {
        folder.write("slip.config", format!("\n{slip} 1"));
        assert_has(&folder.run(&format!("{COMMAND} -config slip.config"), 1).1, &["slip.config:2", meant]);
        assert_has(&folder.run(&format!("{COMMAND} {slip} 1"), 1).1, &[meant]);
    }
}

#[test]
fn a_limit_on_blocks_stops_within_a_kernel() {
    let output = folder().stdout(&format!("{COMMAND} -gpgpu_max_cta 20"));
    assert_eq!(values(&output, "gpu_tot_issued_cta"), ["16", "20"]);
    assert_eq!(values(&output, "gpgpu_n_tot_w_icount"), ["192", "240"]);
}

#[test]
fn a_limit_prints_the_marker_for_it() {
    for limit in ["-gpgpu_max_cycle 1200", "-gpgpu_max_insn 100", "-gpgpu_max_cta 3", "-gpgpu_max_completed_cta 3"] {
        let output = folder().stdout(&format!("{COMMAND} {limit}"));
        assert_eq!(values(&output, "kernel_name"), ["_Z3onev"]);
        assert_has(&output, &["GPGPU-Sim: ** break due to reaching the maximum cycles", "*** exit detected ***"]);
    }
}

#[test]
fn a_failure_names_its_place_and_prints_no_marker() {
    let folder = folder();
    folder.write("trace.config", "\n-trace_opcode_latency_initiation_sp junk\n");
    let (output, error) = folder.run(COMMAND, 1);
    assert_eq!(output, "");
    assert_has(&error, &["trace.config:2", "junk"]);
}
