//! Choosing the family of kernels, the tile and the splits of the depth, by a rough estimate of the time that each
//! choice takes. Like a library, this knows the GPU's architecture and sizes, and not the model's parameters.

use warpline_sim_core::DeviceProperties;

use super::product::{Element, Matrix, Product};

/// Each has a file of its name in `kernels/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Family {
    Simt,
    Mma,
    Wgmma,
    Gemv,
    Reduce,
}

/// How a kernel divides its work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub(super) family: Family,
    /// A block's rows and columns of D, and the depth of one step of its loop.
    pub(super) m: u32,
    pub(super) n: u32,
    pub(super) k: u32,
    /// The rows and columns of a thread in [`Family::Simt`], and of a warp in [`Family::Mma`].
    pub(super) part: [u32; 2],
    pub(super) threads: u32,
    /// The buffers in the ring of tiles.
    pub(super) stages: u32,
    pub(super) cluster: u32,
    /// How many blocks an SM is meant to hold, which limits their registers.
    pub(super) blocks_per_sm: u32,
    pub(super) shared_bytes: u32,
}

/// A block's rows and columns, the same for one part of it, its threads, and the most blocks for an SM. Of shapes that
/// seem equally fast, the first is taken.
type Shape = ([u32; 2], [u32; 2], u32, u32);

const SIMT_SHAPES: [Shape; 10] = [
    ([256, 128], [16, 8], 256, 1),
    ([128, 128], [16, 8], 128, 2),
    ([128, 64], [8, 8], 128, 3),
    ([64, 64], [8, 8], 128, 3),
    ([128, 32], [8, 8], 128, 3),
    ([32, 128], [8, 8], 128, 3),
    ([128, 16], [8, 8], 128, 3),
    ([16, 128], [8, 8], 128, 3),
    ([32, 32], [4, 4], 128, 4),
    ([128, 4], [4, 4], 128, 4),
];
const MMA_SHAPES: [Shape; 9] = [
    ([256, 128], [64, 64], 256, 1),
    ([128, 128], [64, 64], 128, 2),
    ([128, 128], [64, 32], 256, 1),
    ([128, 64], [64, 32], 128, 2),
    ([64, 128], [32, 64], 128, 2),
    ([64, 64], [32, 32], 128, 3),
    ([64, 32], [16, 32], 128, 3),
    ([64, 16], [16, 16], 128, 3),
    ([16, 64], [16, 16], 128, 3),
];
/// Each has a warp group for 64 rows, and one more warp. A block that has its SM to itself gets a longer ring.
const WGMMA_SHAPES: [Shape; 9] = [
    ([128, 256], [64, 256], 288, 1),
    ([128, 128], [64, 128], 288, 1),
    ([128, 128], [64, 128], 288, 2),
    ([128, 64], [64, 64], 288, 2),
    ([64, 128], [64, 128], 160, 1),
    ([64, 128], [64, 128], 160, 2),
    ([64, 64], [64, 64], 160, 2),
    ([64, 32], [64, 32], 160, 2),
    ([64, 16], [64, 16], 160, 2),
];

const SPLITS: [u32; 12] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];

// The estimate's figures, which are about right for all the GPUs.
const L2_BYTES_PER_SM_CYCLE: f64 = 32.0;
const DRAM_BYTES_PER_SM_CYCLE: f64 = 11.0;
const MEMORY_LATENCY_CYCLES: f64 = 800.0;
const LAUNCH_CYCLES: f64 = 4000.0;
const RESULTS_PER_SM_CYCLE: f64 = 8.0;

/// Gives the tiling and the number of splits. The product is normalised, and has some depth.
pub(super) fn choose(product: &Product, gpu: &DeviceProperties) -> (Tiling, u32) {
    let tilings = if product.n == 1 {
        vec![Tiling::of_vector_product(product, gpu)]
    } else {
        let (family, shapes): (_, &[Shape]) = match family(product, gpu.architecture) {
            Family::Wgmma => (Family::Wgmma, &WGMMA_SHAPES),
            Family::Mma => (Family::Mma, &MMA_SHAPES),
            _ => (Family::Simt, &SIMT_SHAPES),
        };
        shapes.iter().filter_map(|&shape| Tiling::new(family, shape, product, gpu)).collect()
    };
    // No split may be empty.
    let choices = tilings
        .into_iter()
        .flat_map(|tiling| SPLITS.map(|splits| (tiling, product.k.div_ceil(tiling.depth_of_split(product.k, splits)))));
    let timed = choices.map(|(tiling, splits)| (tiling.cycles(product, splits, gpu), (tiling, splits)));
    timed.min_by(|(a, _), (b, _)| a.total_cmp(b)).expect("the smallest tiles fit every GPU").1
}

/// The fastest family that can take the product's types and layout.
fn family(product: &Product, architecture: u32) -> Family {
    let Product { a, b, .. } = product;
    let are_k_major = a.is_k_major() && b.is_k_major();
    let (has_wgmma, has_mma) = match a.element {
        Element::F16 => (true, architecture >= 75),
        Element::BF16 => (true, architecture >= 80),
        Element::F32 if product.allows_tf32 => (are_k_major, architecture >= 80),
        Element::I8 => (are_k_major, are_k_major && architecture >= 80),
        Element::E4M3 | Element::E5M2 => (are_k_major, false),
        _ => (false, false),
    };
    if has_wgmma && architecture == 90 && suits_tma(a) && suits_tma(b) {
        Family::Wgmma
    } else if has_mma {
        Family::Mma
    } else {
        Family::Simt
    }
}

fn suits_tma(matrix: &Matrix) -> bool {
    let line_stride = if matrix.is_k_major() { matrix.row_stride } else { matrix.column_stride };
    let fits = |stride: i64| {
        let bytes = stride.saturating_mul(matrix.element.bytes().into());
        (0..1 << 40).contains(&bytes) && bytes % 16 == 0
    };
    !matrix.is_listed && matrix.address.is_multiple_of(16) && fits(line_stride) && fits(matrix.batch_stride)
}

/// The size of a `Tile` of `kernels/pipeline.cuh`.
fn padded_tile_bytes(matrix: &Matrix, rows: u32, depth: u32) -> u32 {
    let bytes = matrix.element.bytes();
    let padding = if matrix.is_k_major() || bytes != 4 { 16 } else { 32 };
    let (lines, length) = if matrix.is_k_major() { (rows, depth) } else { (depth, rows) };
    (lines * (length * bytes + padding)).next_multiple_of(16)
}

impl Tiling {
    /// A kernel that has no ring of tiles.
    fn plain(family: Family, [m, n, k]: [u32; 3], threads: u32, blocks_per_sm: u32, shared_bytes: u32) -> Self {
        Self { family, m, n, k, part: [1, 1], threads, stages: 2, cluster: 1, blocks_per_sm, shared_bytes }
    }

    /// Takes as many blocks for an SM as leave each a long enough ring. There is none if the shape does not suit the
    /// product or the GPU.
    fn new(family: Family, shape: Shape, product: &Product, gpu: &DeviceProperties) -> Option<Self> {
        let ([m, n], part, threads, mut most_blocks) = shape;
        let (Product { a, b, .. }, sum_bytes) = (product, product.sum().bytes());
        let (line, mut slices, mut cluster) = (128 / a.element.bytes(), 1, 1);
        let is_unaligned = a.chunk(product.m, product.k).min(b.chunk(product.n, product.k)) == 1;
        // The depths to try, of which the first suits the banks best, and the most stages that are of use.
        let (depths, most_stages) = match family {
            Family::Simt => {
                // The sums must fit in registers.
                (part[0] * part[1] * sum_bytes <= 512).then_some(())?;
                most_blocks = (most_blocks * 4 / sum_bytes).max(1);
                slices = threads / (m / part[0] * (n / part[1]));
                (vec![16.max(8 * slices)], if gpu.architecture < 80 { 2 } else { 3 })
            }
            Family::Wgmma => {
                (b.is_k_major() || n >= 64).then_some(())?;
                cluster = if n >= 128 && product.m.div_ceil(m).is_multiple_of(2) { 2 } else { 1 };
                (vec![line], 8)
            }
            // These tiles go through registers.
            _ if gpu.architecture < 80 || is_unaligned && a.element.bytes() < 4 => (vec![line / 2], 2),
            _ => (vec![line, line / 2], 6),
        };
        let fit = |blocks_per_sm: u32, k, least_stages: u32| {
            let (stage_bytes, other_bytes) = match family {
                Family::Wgmma => ((m + n) * 128 + 16, 1024),
                _ => (padded_tile_bytes(a, m, k) + padded_tile_bytes(b, n, k), 0),
            };
            let room = gpu.shared_bytes_per_sm / blocks_per_sm - gpu.reserved_shared_bytes_per_block;
            let stages = ((room - other_bytes) / stage_bytes).min(most_stages);
            let shared_bytes = (stages * stage_bytes + other_bytes).max(slices * n * (m + 4) * sum_bytes);
            let tiling = Self { family, m, n, k, part, threads, stages, cluster, blocks_per_sm, shared_bytes };
            (stages >= least_stages.min(most_stages) && shared_bytes <= room).then_some(tiling)
        };
        let mut fitting =
            depths.iter().flat_map(|&k| (1..=most_blocks).rev().filter_map(move |blocks| fit(blocks, k, 3)));
        fitting.next().or_else(|| fit(1, depths[0], 2))
    }

    fn of_vector_product(product: &Product, gpu: &DeviceProperties) -> Self {
        let (Product { a, b, .. }, chunk) = (product, product.a.chunk(product.m, product.k));
        let fills_gpu = |rows| product.m.div_ceil(rows).saturating_mul(product.batches) >= gpu.sms * 7 / 8;
        // The rows of a block, and the depth that it covers with one load in each thread.
        let (threads, m, depth) = if a.is_k_major() {
            let lanes = match product.k / chunk {
                ..=32 => 8,
                512.. if !fills_gpu(16) => 256,
                _ => 32,
            };
            (256, 256 / lanes, lanes * chunk)
        } else {
            // A block reads at least two sectors of each column.
            let least_lanes = (64 / (chunk * a.element.bytes())).min(32);
            let lanes = [32, 16, 8].into_iter().find(|&lanes| lanes <= least_lanes || fills_gpu(lanes * chunk));
            let lanes = lanes.unwrap_or(4);
            (512, lanes * chunk, 512 / lanes)
        };
        // The loads that a thread has in flight. A vector that comes an element at a time takes more registers.
        let has_room = !a.is_k_major() || b.chunk(1, product.k) >= chunk;
        let loads = if has_room && product.k >= 8 * depth { 8 } else { 4 };
        let shared_bytes = threads / 32 * (m + 4) * product.sum().bytes();
        Self::plain(Family::Gemv, [m, 1, depth * loads], threads, 1024 / threads, shared_bytes)
    }

    pub(super) fn of_reduction(product: &Product) -> Self {
        let (threads, columns) = (128, if product.n == 1 { 1 } else { 4 });
        Self::plain(Family::Reduce, [threads / columns * product.width(), columns, 1], threads, 1, 0)
    }

    /// Each split but the last takes whole steps.
    pub(super) fn depth_of_split(&self, k: u32, splits: u32) -> u32 {
        k.div_ceil(splits).next_multiple_of(self.k)
    }

    /// The multiply-adds that an SM does in a cycle. Small parts spend more of their time on loading operands.
    fn rate(&self, element: Element, architecture: u32) -> f64 {
        let [rows, columns] = self.part.map(f64::from);
        let (reuse, bytes) = (rows * columns / (rows + columns), f64::from(element.bytes()));
        let is_for_data_centres = matches!(architecture, 70 | 80 | 90);
        match self.family {
            Family::Wgmma => 4096.0 / bytes * (reuse / 32.0).min(1.0),
            Family::Mma => (if is_for_data_centres { 2048.0 } else { 1024.0 }) / bytes * reuse / (reuse + 6.0),
            _ => {
                let lanes = match element {
                    Element::F64 | Element::C64 if !is_for_data_centres => 2.0,
                    Element::F64 | Element::C64 => 32.0,
                    _ => 64.0,
                };
                let peak = if architecture > 80 { 2.0 * lanes } else { lanes };
                peak / if element.is_complex() { 4.0 } else { 1.0 } * reuse / (reuse + 1.0)
            }
        }
    }

    fn cycles(&self, product: &Product, splits: u32, gpu: &DeviceProperties) -> f64 {
        let [m, n, k, batches, sms] = [product.m, product.n, product.k, product.batches, gpu.sms].map(f64::from);
        let [rows, columns, depth] = [self.m, self.n, self.depth_of_split(product.k, splits)].map(f64::from);
        let (splits, bytes) = (f64::from(splits), f64::from(product.a.element.bytes()));
        let blocks_of_sm = ((m / rows).ceil() * (n / columns).ceil() * batches * splits / sms).ceil();
        let waves = (blocks_of_sm / f64::from(self.blocks_per_sm)).ceil();

        let arithmetic = rows * columns / self.rate(product.a.element, gpu.architecture);
        let loads = (rows.min(m) + columns.min(n) / f64::from(self.cluster)) * bytes / L2_BYTES_PER_SM_CYCLE;
        // Copies also take turns with the reads of shared memory, and a sub-core with one warp cannot hide its stalls.
        let is_lonely = self.family != Family::Wgmma && self.blocks_per_sm * self.threads < 256;
        let throughput =
            blocks_of_sm * depth * (arithmetic.max(loads) + loads / 4.0) * if is_lonely { 1.2 } else { 1.0 };
        // Warp-group products hold a buffer for one more step.
        let in_flight = (self.stages - if self.family == Family::Wgmma { 2 } else { 1 }).max(1);
        let latency = waves * depth / f64::from(self.k * in_flight) * MEMORY_LATENCY_CYCLES;
        let dram = (m + n) * k * batches * bytes / (sms * DRAM_BYTES_PER_SM_CYCLE);
        // The start and the end of a block overlap with the work of the others on its SM.
        let ends = waves * (MEMORY_LATENCY_CYCLES + rows * columns / RESULTS_PER_SM_CYCLE);
        let partial_bytes = m * n * batches * splits * f64::from(product.sum().bytes());
        // Partial results are written and read again with no arithmetic to hide that, at about the speed of DRAM.
        let reduction = LAUNCH_CYCLES + splits * 40.0 + 2.0 * partial_bytes / (sms * DRAM_BYTES_PER_SM_CYCLE);
        throughput.max(latency).max(dram) + ends + if splits > 1.0 { reduction } else { 0.0 }
    }
}
