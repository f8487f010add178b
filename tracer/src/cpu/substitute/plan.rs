//! The launches that compute a product.

use warpline_parser::Dim3;
use warpline_sim_core::DeviceProperties;

use super::parameters::arguments;
use super::product::{Epilogue, Matrix, Product};
use super::tiling::{self, Tiling};
use super::variant::Variant;

/// The batch lies along a grid's z.
const MAX_BATCHES: u32 = 65535;

pub(crate) struct Plan {
    product: Product,
    tiling: Tiling,
    /// Into how many parts the depth is split. With several, each gives a partial result, and a second kernel adds
    /// them.
    splits: u32,
}

pub(crate) struct Step {
    pub(crate) variant: Variant,
    pub(crate) grid: Dim3,
    pub(crate) threads: u32,
    /// The blocks in a cluster.
    pub(crate) cluster: u32,
    pub(crate) shared_bytes: u32,
    pub(crate) arguments: Vec<Vec<u8>>,
}

impl Plan {
    /// None of m, n and the size of the batch is zero.
    pub(crate) fn new(product: Product, gpu: &DeviceProperties) -> Self {
        let product = product.normalized();
        let (tiling, splits) =
            if product.k == 0 { (Tiling::of_reduction(&product), 1) } else { tiling::choose(&product, gpu) };
        Self { product, tiling, splits }
    }

    /// The room that the partial results need.
    pub(crate) fn workspace_bytes(&self) -> u64 {
        let Product { m, n, batches, .. } = self.product;
        let factors = [m, n, batches.min(MAX_BATCHES), self.splits, self.product.sum().bytes()];
        if self.splits == 1 { 0 } else { factors.into_iter().map(u64::from).product() }
    }

    /// `workspace` is the address of that room.
    pub(crate) fn steps(&self, workspace: u64) -> Vec<Step> {
        let firsts = (0..self.product.batches).step_by(MAX_BATCHES as usize);
        firsts.flat_map(|first| self.steps_of(self.product.part_of_batch(first, MAX_BATCHES), workspace)).collect()
    }

    fn steps_of(&self, product: Product, workspace: u64) -> Vec<Step> {
        let (m, n, sum) = (i64::from(product.m), i64::from(product.n), product.sum());
        let partial = Matrix { batch_stride: m * n, ..Matrix::new(workspace, sum, 1, m) };
        let reduction = |k| {
            let product = Product { a: partial, b: partial, k, ..product };
            Step::new(&product, Tiling::of_reduction(&product), 1)
        };
        if product.k == 0 {
            vec![reduction(0)]
        } else if self.splits == 1 {
            vec![Step::new(&product, self.tiling, 1)]
        } else {
            let first = Product { d: partial, scale: sum, epilogue: Epilogue::default(), ..product };
            vec![Step::new(&first, self.tiling, self.splits), reduction(self.splits)]
        }
    }
}

impl Step {
    fn new(product: &Product, tiling: Tiling, splits: u32) -> Self {
        // More tiles than a grid can have make the launch fail.
        let tiles = product.m.div_ceil(tiling.m).saturating_mul(product.n.div_ceil(tiling.n));
        Self {
            variant: Variant::new(product, tiling),
            grid: Dim3::new(tiles, splits, product.batches),
            threads: tiling.threads,
            cluster: tiling.cluster,
            shared_bytes: tiling.shared_bytes,
            arguments: arguments(product, &tiling, tiling.depth_of_split(product.k, splits)),
        }
    }
}
