//! Every parameter of a GPU description: its meaning, range, unit and default, declared once.
//!
//! To add one, declare it here with a default, so that stored descriptions still open, and give it a line with its
//! source in `presets/h100.toml`. `UPDATE_MANUAL=1 cargo test -p warpline-sim-core` then renews `docs/gpus.md`.
//! The ranges lie well beyond every real GPU. Rules that involve several parameters are in `relations.rs`.

use toml::Value;

use super::keys::{Field, Key, Kind, choice, sections};
use super::limits::*;
use crate::base::LINE_BYTES;

choice! {
    /// Some of the address spaces that go through L1.
    Spaces { All = "all", Local = "local", Nothing = "nothing", }
}

choice! {
    /// What a store does to a cache.
    Stores { Allocate = "allocate", Update = "update", Evict = "evict", }
}

sections! {
    /// A whole description.
    Parameters {
        /// The version of this file format.
        format_version: u32 [1, 1, ""],
        /// The short name that reports show.
        name: String,
        /// The product that it describes.
        title: String,
        /// The hardware measurements that it was checked against, and its error on them; empty if there were none.
        checked_against: String,
        /// The compute capability: 90 for sm_90.
        architecture: u32 [10, 999, ""],
        /// What the CPU back end tells a program about the device. These keys have no effect on timing.
        device: Device,
        /// Launches and the block scheduler.
        launch: Launch,
        /// The SMs.
        sm: Sm,
        /// The execution pipes of one sub-core. Each pipe is a table with the two keys of `[pipes.NAME]`.
        pipes: Pipes,
        /// What the compiler assumed when it set the control bits. If a pipe is slower than this, a scoreboard holds
        /// back the instructions that read its results.
        compiler: Compiler,
        /// The caches for instructions and constants.
        fetch: Fetch,
        /// The load-store unit.
        lsu: Lsu,
        /// Shared memory.
        shared: Shared,
        /// The L1 data cache.
        l1: L1,
        /// Warp-group products (`wgmma`), which code for sm_90a has.
        products: Products,
        /// The tensor memory accelerator of an SM.
        tma: Tma,
        /// The unit that keeps the counts of an SM's mbarriers.
        mbarrier: Mbarrier,
        /// The network between the SMs of a cluster.
        cluster: Cluster,
        /// The crossbar between the SMs and L2.
        crossbar: Crossbar,
        /// The L2 cache.
        l2: L2,
        /// DRAM.
        dram: Dram,
        /// How addresses are spread over L2's slices and DRAM's channels and banks.
        address_map: AddressMap,
        /// The copy engines, which run copies and memsets.
        copy: CopyEngines,
        /// The host, and the PCIe link to it.
        host: Host,
        /// What [energy](energy.md) is estimated from. These keys have no effect on timing.
        energy: Energy,
        /// Switches that each take away one cost, to show how much it matters. No real GPU is like that.
        ideal: Ideal,
    }

    Device {
        /// The name that CUDA reports. If it is empty, `title` is used.
        product_name: String = "",
        /// The size of device memory.
        memory_gib: u32 [1, 4096, "GiB"] = 80,
        /// The memory clock that CUDA reports.
        memory_clock_mhz: u32 [1, 1e6, "MHz"] = 2619,
        /// The width of the memory bus.
        memory_bus_bits: u32 [1, 65536, "bits"] = 5120,
        /// The largest block that a program may launch.
        max_block_threads: u32 [32, 8192, "threads"] = 1024,
        /// The shared memory that a block may have without asking for more.
        default_shared_kib: u32 [0, 16384, "KiB"] = 48,
    }

    Launch {
        /// The time from a launch by the host until the block scheduler starts on it.
        overhead_cycles: u32 [0, 1e6, "cycles"],
        /// The same for a launch by the device.
        child_overhead_cycles: u32 [0, 1e6, "cycles"],
        /// The least time from the end of a kernel's last block to its own. Its last stores reach L2 meanwhile.
        finish_cycles: u32 [0, 1e6, "cycles"] = 0,
        /// How long the first read or atomic of each SM waits in a program's first kernel, whose TLBs are empty.
        page_walk_cycles: u32 [0, 1e6, "cycles"] = 0,
        /// The same if caches are cold, so that the page tables come from DRAM.
        cold_page_walk_cycles: u32 [0, 1e6, "cycles"] = 0,
        /// The time from the block scheduler's decision until the block starts. A small value makes replay slower.
        block_latency_cycles: u32 [1, 1e6, "cycles"],
        /// The least time between two blocks that start anywhere on the chip, and between two that are seen to end.
        block_interval_cycles: f64 [0, 1e6, "cycles"],
        /// The least time between two warps that start on one SM.
        warp_interval_cycles: f64 [0, 1e6, "cycles"],
        /// How many kernels may run at once.
        max_concurrent_kernels: u32 [1, 256, "kernels"],
        /// The block scheduler: `in-order`, or a [mechanism](extending.md) of your own.
        scheduler: String = "in-order",
        /// What a launch reads from memory in addition to its code.
        descriptor_bytes: u32 [0, 1e6, "bytes"],
    }

    Sm {
        /// The number of SMs.
        count: u32 [1, 2048, "SMs"],
        /// The number of GPCs. The SMs are dealt to them in turn.
        gpcs: u32 [1, 64, "GPCs"],
        /// The size of each GPC, or an empty list for sizes that are as even as possible. A GPC that is full is passed
        /// over while SMs are dealt. If `count` is more than all sizes together, the rest are dealt evenly. Changing
        /// `gpcs` alone empties the list.
        gpc_sizes: Vec<u32> [1, 2048, "SMs"] = [],
        /// The clock of the SMs.
        clock_mhz: f64 [1, 1e6, "MHz"],
        /// The sub-cores of an SM, each with one warp scheduler.
        sub_cores: u32 [1, MAX_SUB_CORES, "sub-cores"],
        /// The warps that an SM can hold.
        max_warps: u32 [1, MAX_WARPS, "warps"],
        /// The blocks that an SM can hold.
        max_blocks: u32 [1, MAX_BLOCKS, "blocks"],
        /// The named barriers that the blocks of an SM share, or 0 if they never run out.
        barriers: u32 [0, 4096, "barriers"] = 0,
        /// The size of an SM's register files together.
        registers: u32 [1024, 16777216, "registers"],
        /// The registers of a warp are rounded up to a multiple of this.
        allocation_unit_registers: u32 [1, 65536, "registers"],
        /// The register banks of a sub-core. Each is read once a cycle.
        register_banks: u32 [1, MAX_REGISTER_BANKS, "banks"],
        /// The time that an instruction has to read its registers. If it needs longer, it holds up the next one.
        register_read_cycles: u32 [1, 64, "cycles"] = 3,
        /// The warp scheduler: `hardware`, `lrr` (loose round robin) or `gto` (greedy, then oldest).
        scheduler: String,
        /// A [mechanism](extending.md) of your own that steers each SM, several joined by `+`, or `none`.
        mechanism: String = "none",
        /// The time that a warp is held by an instruction which yields and has a stall count of 0.
        full_stall_cycles: u32 [1, 4096, "cycles"] = 45,
        /// The time to resolve a branch that any lane takes.
        branch_cycles: u32 [0, 1e6, "cycles"],
        /// The time to fetch again after a jump backwards.
        refetch_cycles: u32 [0, 1e6, "cycles"],
        /// The share of that time which a jump forwards takes.
        forward_refetch_percent: u32 [0, 1000, "percent"] = 50,
        /// The time to resolve a return, or a jump through a register.
        indirect_branch_cycles: u32 [0, 1e6, "cycles"],
        /// The time of a warp's first switch between divergent paths.
        first_switch_cycles: u32 [0, 1e6, "cycles"],
        /// The time of each further switch before the warp reconverges.
        further_switch_cycles: u32 [0, 1e6, "cycles"],
        /// The time to pass a `BSYNC`, a `WARPSYNC` or an `EXIT` that only some lanes take.
        reconverge_cycles: u32 [0, 1e6, "cycles"],
        /// The time from a comparison to a branch on its result, where control bits are not used.
        predicate_latency_cycles: u32 [0, 1e6, "cycles"],
        /// The time from the last arrival at a barrier until its warps go on.
        barrier_latency_cycles: u32 [0, 1e6, "cycles"],
        /// The least time between two barrier arrivals, `S2R` or `LDC` in an SM, which share its address divergence
        /// unit.
        adu_interval_cycles: u32 [0, 64, "cycles"],
        /// The time to free a warp's slot after it has ended.
        exit_cycles: u32 [0, 1e6, "cycles"],
        /// The least time of `__threadfence_block()`.
        block_fence_cycles: u32 [0, 1e6, "cycles"],
        /// The least time of `__threadfence()`. It follows L2's clock.
        gpu_fence_cycles: u32 [0, 1e6, "cycles"],
        /// The least time of `__threadfence_system()`.
        system_fence_cycles: u32 [0, 1e6, "cycles"],
        /// How much of those two a fence saves if its warp has stored nothing since the last.
        fence_store_cycles: u32 [0, 1e6, "cycles"] = 0,
        /// The least time of a call into the driver, such as `malloc`, whose code is in no trace.
        driver_call_cycles: u32 [0, 1e6, "cycles"] = 15000,
        /// The time that each thread of such a call takes. The driver serves the threads of the whole chip in turn.
        driver_thread_cycles: u32 [0, 1e6, "cycles"] = 1300,
    }

    Pipes {
        /// The number of FP32 pipes. Integer multiplies use only the first.
        fp32_count: u32 [1, 2, "pipes"],
        /// How long a wide multiply holds its warp, as a share of its stall count.
        imad_wide_stall_percent: u32 [100, 1000, "percent"],
        /// How long a `DMMA` holds the tensor pipe, as a multiple of the `fp64` pipe's interval.
        dmma_intervals: u32 [1, 64, "intervals"] = 4,
        /// How long a product with FP32 sums holds the tensor pipe, as a share of its interval. Block-scaled ones are
        /// not slowed.
        tensor_fp32_percent: u32 [100, 1000, "percent"] = 100,
        /// What `S2UR` adds to the latency of the `special` pipe, on its way to a uniform register.
        special_uniform_cycles: u32 [0, 4096, "cycles"] = 0,
        /// The pipe for `FADD`, `FMUL` and `FFMA`.
        fp32: Pipe,
        /// The timing of integer multiplies, which run on the first FP32 pipe.
        imad: Pipe,
        /// The same for multiplies that need the upper half of the product.
        imad_wide: Pipe,
        /// The pipe for integer addition, logic, comparisons, moves, fast conversions and unknown opcodes.
        alu: Pipe,
        /// The pipe for half precision.
        fp16: Pipe,
        /// The pipe for double precision. If it is slower than `xu`, it also converts to and from 64 bits.
        fp64: Pipe,
        /// The pipe for `MUFU`, other conversions and bit counts. It has a queue in front of it.
        xu: Pipe,
        /// The tensor core, as timed for `HMMA.16816`. Other shapes take time in proportion to their work. Volta has
        /// only `HMMA.884`, and there the interval is that of the steps of one 16x16x16 product.
        tensor: Pipe,
        /// The uniform datapath.
        uniform: Pipe,
        /// The pipe for branches, calls, returns and reconvergence.
        branch: Pipe,
        /// The timing of `S2R` and other reads of special registers.
        special: Pipe,
        /// The timing of `SHFL`, `MATCH` and `REDUX`, which pass through the load-store unit.
        shuffle: Pipe,
        /// The timing of an `LDC` that hits in the constant cache.
        constant: Pipe,
        /// The pipe for texture and surface operations, whose latency is that of a hit in L1. It has a queue in front
        /// of it.
        texture: Pipe,
    }

    Pipe {
        /// The least time between two instructions of one sub-core.
        interval_cycles: u32 [1, 4096, "cycles"],
        /// The time until the result can be used.
        latency_cycles: u32 [0, 1e6, "cycles"],
    }

    Compiler {
        /// The latency that stall counts allow for the `fp32` pipe.
        fp32_cycles: u32 [0, 1e6, "cycles"] = 4,
        /// The same for `imad`.
        imad_cycles: u32 [0, 1e6, "cycles"] = 4,
        /// The same for `imad_wide`.
        imad_wide_cycles: u32 [0, 1e6, "cycles"] = 5,
        /// The same for `alu`.
        alu_cycles: u32 [0, 1e6, "cycles"] = 4,
        /// The same for `fp16`.
        fp16_cycles: u32 [0, 1e6, "cycles"] = 6,
        /// The same for `fp64`.
        fp64_cycles: u32 [0, 1e6, "cycles"] = 8,
        /// The same for `tensor`.
        tensor_cycles: u32 [0, 1e6, "cycles"] = 33,
        /// The same for `uniform`.
        uniform_cycles: u32 [0, 1e6, "cycles"] = 4,
        /// If the `fp64` pipe has a longer interval than this, the compiler guards its results with dependence counters
        /// instead of stall counts.
        fp64_max_interval_cycles: u32 [0, 4096, "cycles"] = 8,
        /// The stall count of an instruction that lacks control bits, in a kernel that mostly has them.
        default_stall_cycles: u32 [1, 15, "cycles"] = 4,
        /// Where a kernel's parameters start in constant bank 0. A constant load is taken to read there if the trace
        /// does not give its operand.
        parameter_offset_bytes: u32 [0, 65535, "bytes"] = 528,
    }

    Fetch {
        /// The instruction cache of an SM.
        instruction_kib: u32 [1, 4096, "KiB"],
        /// Each of the two constant caches of an SM: one for operands and one for `LDC`.
        constant_kib: u32 [1, 64, "KiB"],
        /// A line of those constant caches. It is a power of two.
        constant_line_bytes: u32 [4, 128, "bytes"] = 64,
        /// What each further address among the lanes of an `LDC` adds to its latency.
        constant_replay_cycles: u32 [0, 4096, "cycles"] = 11,
        /// The cache behind them, which holds both code and constants. A GPC shares it on the card, but the model gives
        /// each SM a copy.
        gpc_kib: u32 [1, 4096, "KiB"],
        /// The time to fetch a line of code from that cache.
        gpc_latency_cycles: u32 [0, 1e6, "cycles"],
        /// The same for a line of constants.
        constant_miss_cycles: u32 [0, 1e6, "cycles"] = 42,
        /// The least time between two lines of code that come from that cache.
        line_interval_cycles: u32 [0, 1e6, "cycles"],
        /// How far the instruction cache fetches ahead of a warp.
        prefetch_lines: u32 [0, 64, "lines"],
        /// How much of its code a launch brings into L2 and the GPC's cache.
        preload_kib: u32 [0, 16384, "KiB"],
        /// The extra wait for a kernel's first line of code, if caches are cold.
        launch_cycles: u32 [0, 1e6, "cycles"],
    }

    Lsu {
        /// The depth of each of a sub-core's queues.
        queue_instructions: u32 [1, 64, "instructions"],
        /// The least time between two memory instructions of an SM.
        interval_cycles: u32 [1, 4096, "cycles"],
        /// The least time between two memory instructions of one sub-core.
        address_interval_cycles: u32 [1, 4096, "cycles"],
        /// The time until an instruction's source registers may be overwritten.
        source_read_cycles: u32 [0, 1e6, "cycles"],
        /// The width of the path on which results return to a sub-core.
        result_bytes_per_cycle: u32 [1, 1e6, "bytes per cycle"],
    }

    Shared {
        /// The sizes that shared memory can have, in ascending order. Those above `l1.size_kib` are not used.
        carveouts_kib: Vec<u32> [0, 16384, "KiB"],
        /// Unless the program chooses, shared memory has room for twice the blocks that fit, but only up to this size.
        roomy_carveout_kib: u32 [0, 16384, "KiB"] = 0,
        /// The shared memory that the driver adds to each block.
        reserved_bytes: u32 [0, 65536, "bytes"],
        /// The shared memory of a block is rounded up to a multiple of this.
        allocation_unit_bytes: u32 [1, 65536, "bytes"],
        /// The number of four-byte banks. It is a power of two.
        banks: u32 [1, MAX_SHARED_BANKS, "banks"],
        /// The latency of a load without bank conflicts.
        latency_cycles: u32 [0, 1e6, "cycles"],
    }

    L1 {
        /// The size of L1 and shared memory together.
        size_kib: u32 [1, 16384, "KiB"],
        /// The part of that which serves as neither.
        reserved_kib: u32 [0, 16384, "KiB"],
        /// The associativity.
        ways: u32 [1, 1024, "ways"],
        /// The replacement policy: `lru` or `fifo`.
        replacement: String,
        /// What it caches: `all`, only `local` memory, or `nothing`. All else goes straight to L2.
        holds: Spaces = "all",
        /// The stores that stay in L1 until their line is evicted or their SM is empty: `all`, `local` or `nothing`.
        writes_back: Spaces = "nothing",
        /// What any other store does on its way to L2: `allocate` its line, `update` it if it is there, or `evict` it.
        stores: Stores = "allocate",
        /// What a miss fetches. It is a power of two.
        fill_bytes: u32 [32, 128, "bytes"] = 32,
        /// Whether it keeps its lines for the next kernel, if that has as much shared memory.
        outlasts_kernels: bool = false,
        /// The latency of a hit.
        latency_cycles: u32 [0, 1e6, "cycles"],
        /// The banks of tags, each of which looks up one line in a cycle.
        tags_per_cycle: u32 [1, MAX_L1_TAGS_PER_CYCLE, "lines"],
        /// The reads that an SM can have on their way to L2.
        max_read_requests: u32 [1, MAX_IN_FLIGHT, "requests"],
        /// The data of stores and atomics that an SM can have on its way to L2.
        max_write_sectors: u32 [1, MAX_IN_FLIGHT, "sectors"],
        /// The size of the write-combining buffer.
        combining_lines: u32 [0, 256, "lines"],
        /// How long a store waits in that buffer for others to join it.
        combining_cycles: u32 [0, 1e6, "cycles"],
    }

    Products {
        /// The rate of an SM's tensor cores on 16-bit inputs. Inputs of 8 bits are twice as fast, and TF32 half as fast.
        multiply_adds_per_cycle: u32 [8, 1e6, "multiply-adds per cycle"] = 2048,
        /// The least time between two products whose A is in registers.
        register_interval_cycles: u32 [0, 4096, "cycles"] = 13,
        /// The time from the end of a product until a warp that waits for it goes on.
        latency_cycles: u32 [0, 1e6, "cycles"] = 36,
        /// The least time between two instructions of a sub-core while a product uses its register banks.
        issue_interval_cycles: u32 [1, 16, "cycles"] = 2,
        /// The products that an SM can have queued or running. A warp group waits for room.
        queue_products: u32 [1, 256, "products"] = 6,
        /// The same for a product whose A is in registers.
        register_queue_products: u32 [1, 256, "products"] = 5,
        /// How far the clock of the slowest GPC falls below that of the fastest while products run.
        clock_spread_percent: f64 [0, 100, "percent"] = 0,
    }

    Tma {
        /// The least time between two instructions.
        interval_cycles: u32 [0, 4096, "cycles"] = 13,
        /// The time until an instruction has read its registers.
        issue_latency_cycles: u32 [0, 4096, "cycles"] = 20,
        /// The instructions that can wait for their turn. A warp waits for room.
        queue_instructions: u32 [1, 4096, "instructions"] = 48,
        /// The time from an instruction until its first request.
        start_cycles: u32 [0, 1e6, "cycles"] = 10,
        /// The time for each request, which covers the part of one row of a box that lies in one line.
        request_cycles: f64 [0.01, 4096, "cycles"] = 1.1,
    }

    Mbarrier {
        /// The time for each mbarrier that an instruction names.
        interval_cycles: u32 [0, 4096, "cycles"] = 2,
        /// The time until an instruction that does not have to wait has its result.
        latency_cycles: u32 [0, 1e6, "cycles"] = 31,
        /// The time from the end of a phase until a warp that waits for it has its result.
        wake_cycles: u32 [0, 1e6, "cycles"] = 40,
    }

    Cluster {
        /// The latency in one direction. A small value makes the replay of clusters slower.
        latency_cycles: u32 [1, 1e6, "cycles"] = 85,
        /// The width of an SM's port in each direction.
        bytes_per_cycle: f64 [1, 1e6, "bytes per cycle"] = 19,
        /// What a change to an mbarrier of another block takes in addition.
        mbarrier_cycles: u32 [0, 1e6, "cycles"] = 120,
    }

    Crossbar {
        /// The latency in one direction. The way to L2 follows the SM's clock, and the way back follows L2's. A small
        /// value makes replay slower.
        latency_cycles: u32 [1, 1e6, "cycles"],
        /// The width of an SM's port towards L2.
        request_bytes_per_cycle: f64 [1, 1e6, "bytes per cycle"],
        /// A write holds that port for at least as long as this many sectors would.
        min_write_sectors: u32 [1, 4, "sectors"] = 1,
        /// The width of an SM's port from L2.
        response_bytes_per_cycle: f64 [1, 1e6, "bytes per cycle"],
    }

    L2 {
        /// The size of all slices together.
        size_kib: u32 [1, 2097152, "KiB"],
        /// The clock of L2.
        clock_mhz: f64 [1, 1e6, "MHz"],
        /// The ratio of `sm.clock_mhz` to `l2.clock_mhz` at which `latency_cycles`, `link_latency_cycles` and the
        /// crossbar's way back take the cycles given. They follow L2's clock from there. 0 stands for the ratio of the
        /// clocks that are given with it.
        latency_clock_ratio: f64 [0, 1e6, ""] = 0,
        /// The number of partitions.
        partitions: u32 [1, 2, "partitions"],
        /// The number of slices in all partitions together.
        slices: u32 [1, 2048, "slices"],
        /// The associativity.
        ways: u32 [1, 1024, "ways"],
        /// The replacement policy: `lru` or `fifo`.
        replacement: String,
        /// Whether it keeps any data. If not, every access goes through its slice to DRAM.
        enabled: bool = true,
        /// What a store does: `allocate` its line, `update` it if it is there and else go to DRAM, or `evict` it and go to
        /// DRAM. For writing through, set `dirty_percent` to 0.
        stores: Stores = "allocate",
        /// Whether copies and memsets leave their data in it.
        keeps_copies: bool = true,
        /// How many consecutive bytes lie in one slice. It is a power of two.
        interleave_bytes: u32 [128, 65536, "bytes"],
        /// How many consecutive bytes have their home in one partition. It is a power of two.
        home_page_bytes: u32 [128, 1073741824, "bytes"] = 4096,
        /// What a miss fetches. It is a power of two.
        fill_bytes: u32 [32, 128, "bytes"],
        /// How many reads of one line from one GPC can share a look-up.
        max_merged_reads: u32 [1, 64, "reads"],
        /// The time within which those reads must arrive.
        merge_cycles: u32 [0, 1e6, "cycles"],
        /// How many recent reads a slice remembers for merging. It is a power of two.
        merge_entries: u32 [1, 1024, "reads"] = 64,
        /// The share of lines that may be dirty. Beyond it, the oldest is written back.
        dirty_percent: u32 [0, 100, "percent"],
        /// The most that can be set aside for persisting lines.
        max_persisting_percent: f64 [0, 100, "percent"] = 62.5,
        /// The lines of a slice that may be partly written. Beyond that, the oldest is completed from DRAM.
        slice_partial_lines: u32 [0, 1e6, "lines"],
        /// A slice's part in the latency of a hit. The whole adds the latency of L1, and that of the crossbar twice.
        latency_cycles: u32 [0, 1e6, "cycles"],
        /// The bandwidth of a slice.
        slice_bytes_per_l2_cycle: f64 [1, 1e6, "bytes per L2 cycle"],
        /// The time for which a write holds a slice, for each sector that it covers only in part.
        write_l2_cycles: f64 [0, 1e6, "L2 cycles"],
        /// The time for which each sector of an atomic holds a slice.
        atomic_l2_cycles: f64 [0, 1e6, "L2 cycles"],
        /// The least time between two atomic operations on one address, since each needs the result of the one before.
        same_address_l2_cycles: f64 [0, 1e6, "L2 cycles"] = 0,
        /// The lowest clock at which L2 keeps up with DRAM. Below it, DRAM's bandwidth falls in proportion.
        full_dram_clock_mhz: f64 [1, 1e6, "MHz"] = 1,
        /// The latency between the partitions, in one direction.
        link_latency_cycles: u32 [0, 1e6, "cycles"],
        /// The bandwidth from one slice to the other partition.
        link_bytes_per_l2_cycle: f64 [1, 1e6, "bytes per L2 cycle"],
    }

    Dram {
        /// The peak bandwidth of all channels together.
        bandwidth_gb_per_s: f64 [1, 1e6, "GB/s"],
        /// The number of channels, or of pseudo-channels for HBM.
        channels: u32 [1, 16384, "channels"],
        /// The banks of one channel.
        banks: u32 [1, 1024, "banks"],
        /// The size of a row. It is a power of two.
        row_bytes: u32 [128, 65536, "bytes"],
        /// The scheduler: `fr-fcfs` (row hits first, then the oldest) or `fcfs` (the oldest).
        scheduler: String,
        /// How many requests the scheduler of a channel chooses among.
        queue_requests: u32 [1, 256, "requests"],
        /// The fixed time that the memory controller adds to each read.
        controller_ns: f64 [0, 1e6, "ns"],
        /// CL: the time from a read or write command until its data.
        cl_ns: f64 [0, 1e6, "ns"],
        /// tRCD: the time from opening a row until it can be read or written.
        rcd_ns: f64 [0, 1e6, "ns"],
        /// tRP: the time to close a row.
        rp_ns: f64 [0, 1e6, "ns"],
        /// tRAS: the least time for which a row stays open.
        ras_ns: f64 [0, 1e6, "ns"],
        /// tWR: the time from the end of a write until its row can be closed.
        wr_ns: f64 [0, 1e6, "ns"],
        /// tRRD: the least time between opening two rows of one channel.
        rrd_ns: f64 [0, 1e6, "ns"],
        /// The time that the bus needs to change between reading and writing.
        turnaround_ns: f64 [0, 1e6, "ns"],
        /// The time from one refresh to the next.
        refresh_interval_ns: f64 [100, 1e9, "ns"],
        /// How long a refresh takes. It closes the rows of all banks.
        refresh_ns: f64 [0, 1e6, "ns"],
    }

    AddressMap {
        /// `hashed`, which follows `l2.interleave_bytes` and `dram.row_bytes`; `bits`, which follows the keys below; or a
        /// [mechanism](extending.md) of your own.
        policy: String = "hashed",
        /// The bit from which addresses are dealt to the channels. The channel is then divided out of the address.
        channel_bit: u32 [7, 40, ""] = 8,
        /// The bits of what is left that give the bank, lowest first. Where a channel has several slices, so do they.
        bank_bits: Vec<u32> [0, 63, ""] = [8, 12, 13, 14],
        /// Those that give the row.
        row_bits: Vec<u32> [0, 63, ""] = [15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
        /// Whether the higher bits are hashed into the choice of channel and slice.
        scrambles_channels: bool = false,
    }

    Ideal {
        /// Shared memory has no bank conflicts.
        shared_banks: bool = false,
        /// The lanes of a global load or store use neighbouring bytes, within the lines that they really touch.
        coalescing: bool = false,
        /// Every global or local access, atomics included, hits in L1 and ends there.
        l1: bool = false,
        /// Every access that reaches L2 hits there.
        l2: bool = false,
        /// Registers and shared memory do not limit how many blocks an SM holds.
        occupancy: bool = false,
    }

    CopyEngines {
        /// The engines for copies over the host link. With two, both directions run at once. A further engine runs
        /// memsets and copies within the device.
        link_engines: u32 [1, 2, "engines"] = 2,
        /// The fixed time of a copy or a memset. A copy over the host link adds the link's latency.
        overhead_ns: f64 [0, 1e6, "ns"] = 2000,
        /// The share of DRAM's peak bandwidth that a copy or a memset reaches.
        dram_percent: f64 [1, 100, "percent"] = 90,
    }

    Host {
        /// The bandwidth of the link in each direction, as a large copy of pinned memory finds it.
        link_gb_per_s: f64 [0.1, 1e6, "GB/s"] = 55,
        /// The time from a request for the host's memory until its data is back.
        link_latency_ns: f64 [0, 1e6, "ns"] = 1000,
        /// What each packet carries besides its data. A kernel that asks for less than whole lines gets less bandwidth.
        packet_header_bytes: u32 [0, 4096, "bytes"] = 24,
        /// The bandwidth of a copy of pageable memory, which the driver moves through a pinned buffer.
        pageable_gb_per_s: f64 [0.1, 1e6, "GB/s"] = 12,
    }

    Energy {
        /// The card whose measured power these values come from. If it is empty, no energy is reported.
        source: String = "",
        /// The power above which the real card lowers its clock, or 0 if there is no limit.
        limit_watts: f64 [0, 1e6, "W"] = 0,
        /// The SM clock at which the values below hold. Here and in the next three keys, 0 stands for the value that
        /// the description itself has.
        at_clock_mhz: f64 [0, 1e6, "MHz"] = 0,
        /// The `sm.registers` for which `register_pj` holds.
        at_registers: u32 [0, 16777216, "registers"] = 0,
        /// The `l1.size_kib` for which `l1_pj` and `shared_pj` hold.
        at_l1_kib: u32 [0, 16384, "KiB"] = 0,
        /// The `l2.size_kib` for which `l2_pj` holds.
        at_l2_kib: u32 [0, 2097152, "KiB"] = 0,
        /// The energy of an access to one of those three grows with its size to this power.
        size_exponent: f64 [0, 2, ""] = 0.5,
        /// The clock up to which the chip runs at its lowest voltage.
        lowest_voltage_mhz: f64 [0, 1e6, "MHz"] = 0,
        /// What each further 100 MHz adds to that voltage.
        voltage_step_percent: f64 [0, 100, "percent"] = 0,
        /// The power of the board, with its regulators and idle DRAM. It does not depend on the clock.
        board_watts: f64 [0, 1e6, "W"] = 0,
        /// The power of an SM that holds no block, with its share of the rest of the chip.
        idle_sm_watts: f64 [0, 1e6, "W"] = 0,
        /// The same for one that holds a block, before any instruction is counted.
        active_sm_watts: f64 [0, 1e6, "W"] = 0,
        /// The share of those two that clock signals take. The rest leaks, whatever the clock.
        clocked_percent: f64 [0, 100, "percent"] = 0,
        /// What registers, L1 and L2 leak in addition.
        storage_watts_per_mib: f64 [0, 1e6, "W per MiB"] = 0,
        /// To fetch, decode and issue a warp instruction.
        issue_pj: f64 [0, 1e9, "pJ"] = 0,
        /// To read or write one lane's register.
        register_pj: f64 [0, 1e9, "pJ"] = 0,
        /// One lane's single-precision operation.
        fp32_pj: f64 [0, 1e9, "pJ"] = 0,
        /// The same in double precision.
        fp64_pj: f64 [0, 1e9, "pJ"] = 0,
        /// The same on two values of half precision.
        fp16_pj: f64 [0, 1e9, "pJ"] = 0,
        /// One lane's integer multiplication.
        imad_pj: f64 [0, 1e9, "pJ"] = 0,
        /// One lane's integer addition, logic, comparison or move.
        alu_pj: f64 [0, 1e9, "pJ"] = 0,
        /// One lane's special function or slow conversion.
        xu_pj: f64 [0, 1e9, "pJ"] = 0,
        /// One lane's texture operation, without its accesses to L1.
        texture_pj: f64 [0, 1e9, "pJ"] = 0,
        /// A tensor core's multiply-add on 16-bit inputs.
        tensor_pj: f64 [0, 1e9, "pJ"] = 0,
        /// A wavefront of shared memory.
        shared_pj: f64 [0, 1e9, "pJ"] = 0,
        /// A sector that is looked up in L1.
        l1_pj: f64 [0, 1e9, "pJ"] = 0,
        /// A sector that passes between an SM and L2, between two partitions, or between two SMs.
        crossbar_pj: f64 [0, 1e9, "pJ"] = 0,
        /// A sector that is looked up in L2.
        l2_pj: f64 [0, 1e9, "pJ"] = 0,
        /// A sector that DRAM reads or writes, with the memory controller.
        dram_pj: f64 [0, 1e9, "pJ"] = 0,
        /// To open a row of DRAM and close it again.
        dram_row_pj: f64 [0, 1e9, "pJ"] = 0,
    }
}

impl Parameters {
    /// Ties energies that name no clock or size to the present ones, so that a later change of these moves them.
    pub(super) fn anchor_energies(&mut self) {
        let Self { energy, sm, l1, l2, .. } = self;
        if energy.at_clock_mhz == 0.0 {
            energy.at_clock_mhz = sm.clock_mhz;
        }
        let sizes = [
            (&mut energy.at_registers, sm.registers),
            (&mut energy.at_l1_kib, l1.size_kib),
            (&mut energy.at_l2_kib, l2.size_kib),
        ];
        sizes.into_iter().filter(|(at, _)| **at == 0).for_each(|(at, size)| *at = size);
    }
}

impl Spaces {
    #[inline]
    pub fn include(self, is_local: bool) -> bool {
        self == Self::All || self == Self::Local && is_local
    }
}

impl L2 {
    /// How many lines a slice holds.
    pub fn slice_lines(&self) -> u64 {
        u64::from(self.size_kib) * 1024 / LINE_BYTES / u64::from(self.slices)
    }
}

impl Lsu {
    /// How long one register of a warp takes to return to its sub-core.
    pub fn register_cycles(&self) -> u32 {
        128u32.div_ceil(self.result_bytes_per_cycle)
    }
}

impl Sm {
    /// The GPC of each SM.
    pub fn gpc_of_each(&self) -> Vec<u8> {
        let rounds = self.gpc_sizes.iter().copied().max().unwrap_or(0);
        let with_room = |round| (0..).zip(&self.gpc_sizes).filter(move |&(_, &size)| size > round).map(|(gpc, _)| gpc);
        (0..rounds).flat_map(with_room).chain((0..self.gpcs as u8).cycle()).take(self.count as usize).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sms_are_dealt_to_the_gpcs_that_have_room() {
        let dealt =
            |count, sizes: &[u32]| Sm { count, gpcs: 3, gpc_sizes: sizes.to_vec(), ..Sm::default() }.gpc_of_each();
        assert_eq!(dealt(5, &[]), [0, 1, 2, 0, 1]);
        assert_eq!(dealt(6, &[1, 3, 2]), [0, 1, 2, 1, 2, 1]);
        assert_eq!(dealt(4, &[1, 3, 2]), [0, 1, 2, 1]);
        assert_eq!(dealt(8, &[1, 3, 2]), [0, 1, 2, 1, 2, 1, 0, 1]);
    }
}
