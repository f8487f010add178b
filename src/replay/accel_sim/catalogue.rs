//! Accel-Sim's options that become no key of a description, and the names that options had in older versions.
//! The names and the defaults are those that Accel-Sim and GPGPU-Sim register.

/// What an option does in Accel-Sim's trace mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Nothing that shows in the statistics.
    Nothing,
    /// Unless it is 0, it asks for a further output, which Warpline does not write.
    Output,
    /// It changes the timing, unless it has this default.
    Timing(&'static str),
    /// It changes the timing, and the model always works as with this value.
    Fixed(&'static str),
    /// The same, for any number from this one upwards.
    FixedFrom(u32),
}

use Effect::*;

/// Names are separated by white space, and a `*` at the end of one stands for any ending.
const OPTIONS: &[(Effect, &str)] = &[
    (
        Nothing,
        "accelwattch_hybrid_perfsim_* accelwattch_xml_file aggregate_power_stats cdp_latency checkpoint_CTA
         checkpoint_CTA_t checkpoint_insn_Y checkpoint_kernel dvfs_enabled enable_ptx_file_line_stats
         gpgpu_cache:dl1PrefL1 gpgpu_cache:dl1PrefShared gpgpu_cdp_enabled gpgpu_cflog_interval gpgpu_clock_gated_lanes
         gpgpu_clock_gated_reg_file gpgpu_deadlock_detect gpgpu_experimental_lib_support gpgpu_heap_size_limit
         gpgpu_mem_addr_test gpgpu_memlatency_stat gpgpu_num_cta_barriers gpgpu_num_mem_units gpgpu_ptx_*
         gpgpu_registers_per_block gpgpu_runtime_pending_launch_count_limit gpgpu_runtime_stat
         gpgpu_runtime_sync_depth_limit gpgpu_shmem_per_block gpgpu_shmem_size_PrefL1 gpgpu_shmem_size_PrefShared
         gpgpu_simd_model gpgpu_stack_size_limit gpgpu_tensor_core_avail gpgpu_tex_cache:l1 gpgpu_warp_issue_shader
         gpgpu_warpdistro_shader gpuwattch_xml_file hw_perf_bench_name hw_perf_file_name icnt_verbose keep
         liveness_message_freq n_regfile_gating_group power_per_cycle_dump power_simulation_mode power_trace_zlevel
         ptx_line_stats_filename resume_CTA resume_kernel save_embedded_ptx steady_power_levels_enabled
         steady_state_definition trace_components trace_sampling_core trace_sampling_memory_partition
         visualizer_outputfile visualizer_zlevel",
    ),
    // No opcode goes to these units.
    (Nothing, "specialized_unit_5 specialized_unit_6 specialized_unit_7 specialized_unit_8"),
    (Nothing, "trace_opcode_latency_initiation_spec_op_5 trace_opcode_latency_initiation_spec_op_6"),
    (Nothing, "trace_opcode_latency_initiation_spec_op_7 trace_opcode_latency_initiation_spec_op_8"),
    (Output, "checkpoint_option power_simulation_enabled power_trace_enabled trace_enabled visualizer_enabled"),
    (Fixed("0"), "gpgpu_shmem_limited_broadcast gpgpu_simple_dram_model"),
    (Fixed("1"), "gpgpu_local_mem_map gpgpu_max_insn_issue_per_warp gpgpu_shmem_warp_parts gpgpu_sub_core_model"),
    (Fixed("2"), "icnt_subnets network_mode"),
    (FixedFrom(40), "gpgpu_coalesce_arch"),
    (
        Timing("0"),
        "dram_bnk_indexing_policy dram_bnkgrp_indexing_policy dram_dual_bus_interface dram_seperate_write_queue_enable
         gpgpu_chiplet_interleave gpgpu_dram_return_queue_size gpgpu_ignore_resources_limitation
         gpgpu_l1_banks_hashing_function gpgpu_l1_cache_write_ratio gpgpu_mem_address_mask gpgpu_opndcoll_model
         gpgpu_reg_bank_use_warp_id resume_option",
    ),
    (
        Timing("1"),
        "gpgpu_dual_issue_diff_exec_units gpgpu_enable_specialized_operand_collector gpgpu_inst_fetch_throughput
         gpgpu_mem_unit_ports gpgpu_reg_file_port_throughput gpgpu_simple_dram_clock_multiplier
         gpgpu_simt_core_sim_order icnt_arbiter_algo icnt_grant_cycles",
    ),
    (Timing("0"), "gpgpu_operand_collector_num_units_dp gpgpu_operand_collector_num_units_gen"),
    (Timing("0"), "gpgpu_operand_collector_num_units_int"),
    (Timing("2"), "gpgpu_operand_collector_num_units_mem gpgpu_n_ldst_response_buffer_size"),
    (Timing("4"), "gpgpu_operand_collector_num_units_sfu gpgpu_operand_collector_num_units_sp"),
    (Timing("4"), "gpgpu_operand_collector_num_units_tensor_core gpgpu_dram_burst_length"),
    (Timing("0"), "gpgpu_operand_collector_num_in_ports_dp gpgpu_operand_collector_num_out_ports_dp"),
    (Timing("0"), "gpgpu_operand_collector_num_in_ports_gen gpgpu_operand_collector_num_out_ports_gen"),
    (Timing("0"), "gpgpu_operand_collector_num_in_ports_int gpgpu_operand_collector_num_out_ports_int"),
    (Timing("1"), "gpgpu_operand_collector_num_in_ports_mem gpgpu_operand_collector_num_out_ports_mem"),
    (Timing("1"), "gpgpu_operand_collector_num_in_ports_sfu gpgpu_operand_collector_num_out_ports_sfu"),
    (Timing("1"), "gpgpu_operand_collector_num_in_ports_sp gpgpu_operand_collector_num_out_ports_sp"),
    (Timing("1"), "gpgpu_operand_collector_num_in_ports_tensor_core gpgpu_operand_collector_num_out_ports_tensor_core"),
    (Timing("8"), "gpgpu_n_cluster_ejection_buffer_size"),
    (Timing("32"), "gpgpu_l1_banks_byte_interleaving"),
    (Timing("64"), "icnt_in_buffer_limit icnt_out_buffer_limit"),
    (Timing("8:8:8:8"), "gpgpu_dram_partition_queues"),
    (Timing("32:28:16"), "dram_write_queue_size"),
    (Timing("1,1,1,1,1,1,1,1,1,1,1,1,1"), "gpgpu_pipeline_widths"),
    (Timing("mesh"), "inter_config_file"),
    // Its default is not known.
    (Timing(""), "inter_chiplet_queue_size"),
];

/// Older names, and what they are now. Accel-Sim's own list of variants, such as `L1OFF`, still has some of them.
const RENAMED: [(&str, &str); 19] = [
    ("Elimnate_rw_turnaround", "dram_elimnate_rw_turnaround"),
    ("Seperate_Write_Queue_Enable", "dram_seperate_write_queue_enable"),
    ("Write_Queue_Size", "dram_write_queue_size"),
    ("adaptive_cache_config", "gpgpu_adaptive_cache_config"),
    ("adaptive_volta_cache_config", "gpgpu_adaptive_cache_config"),
    ("dual_bus_interface", "dram_dual_bus_interface"),
    ("enable_specialized_operand_collector", "gpgpu_enable_specialized_operand_collector"),
    ("gmem_skip_L1D", "gpgpu_gmem_skip_L1D"),
    ("gpgpu_cache:dl1PreShared", "gpgpu_cache:dl1PrefShared"),
    ("inct_in_buffer_limit", "icnt_in_buffer_limit"),
    ("inct_out_buffer_limit", "icnt_out_buffer_limit"),
    ("inct_subnets", "icnt_subnets"),
    ("l1_latency", "gpgpu_l1_latency"),
    ("mem_unit_ports", "gpgpu_mem_unit_ports"),
    ("memory_partition_indexing", "gpgpu_memory_partition_indexing"),
    ("perf_sim_memcpy", "gpgpu_perf_sim_memcpy"),
    ("rop_latency", "gpgpu_l2_rop_latency"),
    ("smem_latency", "gpgpu_smem_latency"),
    ("sub_core_model", "gpgpu_sub_core_model"),
];

fn entries() -> impl Iterator<Item = (&'static str, Effect)> {
    OPTIONS.iter().flat_map(|&(effect, names)| names.split_whitespace().map(move |name| (name, effect)))
}

/// What the option `name` does, if it is listed here.
pub(super) fn effect(name: &str) -> Option<Effect> {
    let is_it = |known: &str| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start));
    entries().find(|&(known, _)| is_it(known)).map(|(_, effect)| effect)
}

/// Every name that is listed here, old ones included.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    entries().map(|(name, _)| name).filter(|name| !name.ends_with('*')).chain(RENAMED.map(|(old, _)| old))
}

/// Today's name of the option `name`.
pub(super) fn current_name(name: &str) -> &str {
    RENAMED.iter().find(|&&(old, _)| old == name).map_or(name, |&(_, new)| new)
}
