//! The arguments of the kernels. `kernels/product.cuh` declares the same structures.

use zerocopy::{Immutable, IntoBytes};

use super::product::{Element, Matrix, Product, Scalar};
use super::tiling::{Family, Tiling};
use crate::cpu::machine::{TensorElement, TensorMap};

#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct MatrixArgument {
    address: u64,
    strides: [i64; 3],
    is_listed: u64,
    listed_offset: i64,
}

#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct ScalarArgument {
    address: u64,
    value: [u8; 16],
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct ProductArgument {
    sizes: [u32; 3],
    k_per_split: u32,
    /// A, B, C, D, the bias and the auxiliary matrix.
    matrices: [MatrixArgument; 6],
    scales: [MatrixArgument; 5],
    alpha_and_beta: [ScalarArgument; 2],
}

impl From<Matrix> for MatrixArgument {
    fn from(Matrix { address, row_stride, column_stride, batch_stride, is_listed, listed_offset, .. }: Matrix) -> Self {
        Self { address, strides: [row_stride, column_stride, batch_stride], is_listed: is_listed.into(), listed_offset }
    }
}

impl From<Scalar> for ScalarArgument {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Value(value) => Self { address: 0, value },
            Scalar::At(address) => Self { address, ..Self::default() },
        }
    }
}

/// The bytes of each argument.
pub(super) fn arguments(product: &Product, tiling: &Tiling, k_per_split: u32) -> Vec<Vec<u8>> {
    let Product { m, n, k, a, b, d, epilogue, .. } = *product;
    let (beta, c) = epilogue.addend.unzip();
    let argument = ProductArgument {
        sizes: [m, n, k],
        k_per_split,
        matrices: [Some(a), Some(b), c, Some(d), epilogue.bias, epilogue.auxiliary]
            .map(|matrix| matrix.map(Into::into).unwrap_or_default()),
        scales: epilogue.scales.map(|of| [of.a, of.b, of.c, of.d, of.largest].map(Into::into)).unwrap_or_default(),
        alpha_and_beta: [epilogue.alpha, beta].map(|scalar| scalar.map(Into::into).unwrap_or_default()),
    };
    let mut arguments = vec![argument.as_bytes().to_vec()];
    if tiling.family == Family::Wgmma {
        let maps = [(a, m, tiling.m), (b, n, tiling.n)]
            .map(|(matrix, rows, tile_rows)| tensor_map(&matrix, [k, rows, product.batches], [tiling.k, tile_rows]));
        arguments.extend(maps.map(|map| map.encode().as_bytes().to_vec()));
    }
    arguments
}

/// The map through which `kernels/wgmma.cu` loads the tiles of an operand, in boxes of up to 64 rows.
fn tensor_map(matrix: &Matrix, [depth, rows, batches]: [u32; 3], [tile_depth, tile_rows]: [u32; 2]) -> TensorMap {
    let (mut sizes, mut box_sizes) = ([depth, rows, batches, 1, 1], [tile_depth, tile_rows.min(64), 1, 1, 1]);
    let mut line_stride = matrix.row_stride;
    if !matrix.is_k_major() {
        sizes.swap(0, 1);
        box_sizes.swap(0, 1);
        line_stride = matrix.column_stride;
    }
    if matrix.batch_stride == 0 {
        sizes[2] = 1;
    }
    TensorMap {
        address: matrix.address,
        rank: 3,
        element: match matrix.element.bytes() {
            1 => TensorElement::U8,
            2 => TensorElement::U16,
            _ => TensorElement::F32,
        },
        is_tf32: matrix.element == Element::F32,
        interleave: 0,
        swizzle: 3,
        fills_with_nan: false,
        sizes: sizes.map(u64::from),
        strides: [line_stride, matrix.batch_stride, 0, 0]
            .map(|stride| stride as u64 * u64::from(matrix.element.bytes())),
        box_sizes: box_sizes.map(u64::from),
        steps: [1; 5],
        pixels: 0,
        lower_corner: [0; 3],
        upper_corner: [0; 3],
    }
}
