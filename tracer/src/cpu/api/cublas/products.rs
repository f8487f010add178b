//! `gemm`, `gemv` and `dot`, with their batched and `Ex` forms.

use super::handles::settings;
use super::parameters::{Batches, Integer, LISTED, Operand, SINGLE, STRIDED, Shape, check_addresses, scalar};
use super::types::{Compute, element};
use crate::cpu::api::arguments::{Argument, Arguments, Caller};
use crate::cpu::api::headers::cublas::*;
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Status, require_that};
use crate::cpu::substitute::{Epilogue, Matrix, Product};

/// What the letters in a call's name stand for: the types of the inputs and of the result, and the compute type.
type Types = (u32, u32, u32);
const S: Types = (CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F);
const D: Types = (CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F);
const C: Types = (CUDA_C_32F, CUDA_C_32F, CUBLAS_COMPUTE_32F);
const Z: Types = (CUDA_C_64F, CUDA_C_64F, CUBLAS_COMPUTE_64F);
const H: Types = (CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F);
const MIXED: [(&str, Types); 4] = [
    ("HSH", (CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F)),
    ("HSS", (CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F)),
    ("TST", (CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F)),
    ("TSS", (CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F)),
];

pub(super) fn add_calls(table: &mut Table) {
    let plain = [("S", S), ("D", D), ("C", C), ("Z", Z)];
    for (letter, types) in plain {
        add_gemm::<SINGLE, false>(table, &format!("cublas{letter}gemm_v2"), types);
        add_gemv::<SINGLE>(table, &format!("cublas{letter}gemv_v2"), types);
    }
    for (letter, types) in plain.into_iter().chain([("H", H)]) {
        add_gemm::<LISTED, false>(table, &format!("cublas{letter}gemmBatched"), types);
        add_gemm::<STRIDED, false>(table, &format!("cublas{letter}gemmStridedBatched"), types);
    }
    for (letters, types) in plain.into_iter().chain(MIXED) {
        add_gemv::<LISTED>(table, &format!("cublas{letters}gemvBatched"), types);
        add_gemv::<STRIDED>(table, &format!("cublas{letters}gemvStridedBatched"), types);
    }
    add_gemm::<SINGLE, false>(table, "cublasHgemm", H);
    add_gemm::<SINGLE, false>(table, "cublasCgemm3m", C);
    add_gemm::<SINGLE, false>(table, "cublasZgemm3m", Z);
    add_gemm::<SINGLE, true>(table, "cublasSgemmEx cublasCgemmEx", S);
    add_gemm_ex::<SINGLE>(table, "cublasGemmEx");
    add_gemm_ex::<LISTED>(table, "cublasGemmBatchedEx");
    add_gemm_ex::<STRIDED>(table, "cublasGemmStridedBatchedEx");

    for (name, (data_type, ..)) in [("Sdot", S), ("Ddot", D), ("Cdotu", C), ("Cdotc", C), ("Zdotu", Z), ("Zdotc", Z)] {
        table.add(&format!("cublas{name}_v2"), move |cuda: &mut Current, handle, length, x, y, result| {
            dot::<false>(cuda, handle, length, [x, y], (result, data_type), name.ends_with('c'))
        });
    }
    for (name, conjugates) in [("cublasDotEx", false), ("cublasDotcEx", true)] {
        table.add(name, move |cuda: &mut Current, handle, length, x, y, result, data_type| {
            dot::<true>(cuda, handle, length, [x, y], (result, data_type), conjugates)
        });
    }
}

/// A `cublasHandle_t`.
struct Handle(u64, Caller);

impl Argument for Handle {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        Self(arguments.take(), arguments.take())
    }
}

/// The parameters of `gemm` and `gemv` from alpha on.
struct Operands<const BATCH: u8, const IS_EX: bool> {
    alpha: u64,
    a: Operand<BATCH, IS_EX>,
    b: Operand<BATCH, IS_EX>,
    beta: u64,
    c: Operand<BATCH, IS_EX>,
    batches: Batches<BATCH>,
}

impl<const BATCH: u8, const IS_EX: bool> Argument for Operands<BATCH, IS_EX> {
    fn take(from: &mut Arguments<'_>) -> Self {
        Self {
            alpha: from.take(),
            a: from.take(),
            b: from.take(),
            beta: from.take(),
            c: from.take(),
            batches: from.take(),
        }
    }
}

fn add_gemm<const BATCH: u8, const IS_EX: bool>(table: &mut Table, names: &str, types: Types) {
    table.add(names, move |cuda: &mut Current, handle, shape, operands| {
        gemm::<BATCH, IS_EX>(cuda, handle, shape, operands, types)
    });
}

/// The last parameter, which chooses among NVIDIA's algorithms, has no effect.
fn add_gemm_ex<const BATCH: u8>(table: &mut Table, name: &str) {
    table.add(name, |cuda: &mut Current, handle, shape, operands, compute_type| {
        gemm::<BATCH, true>(cuda, handle, shape, operands, (S.0, S.1, compute_type))
    });
}

fn gemm<const BATCH: u8, const IS_EX: bool>(
    cuda: &mut Current,
    handle: Handle,
    Shape { operations: [of_a, of_b], sizes: [m, n, k] }: Shape<2, 3>,
    operands: Operands<BATCH, IS_EX>,
    (input, output, compute_type): Types,
) -> Answer {
    let [m, n, k] = [m.size()?, n.size()?, k.size()?];
    let a = operands.a.matrix(input, of_a, [m, k])?;
    let b = operands.b.matrix(input, of_b, [k, n])?.transposed();
    let c = operands.c.matrix(output, CUBLAS_OP_N, [m, n])?;
    operands.multiply(cuda, handle, [m, n, k], [a, b, c], compute_type)
}

fn add_gemv<const BATCH: u8>(table: &mut Table, name: &str, (input, output, compute_type): Types) {
    table.add(name, move |cuda: &mut Current, handle, shape: Shape<1, 2>, operands: Operands<BATCH, false>| {
        let Shape { operations: [operation], sizes: [rows, columns] } = shape;
        let [m, k] =
            if operation == CUBLAS_OP_N { [rows.size()?, columns.size()?] } else { [columns.size()?, rows.size()?] };
        let a = operands.a.matrix(input, operation, [m, k])?;
        let (x, y) = (operands.b.row(input, k)?, operands.c.row(output, m)?);
        require_that(x.column_stride != 0 && y.column_stride != 0, Status::InvalidValue, "an increment is 0")?;
        // Unlike `gemm`, this leaves y as it is if the matrix is empty.
        operands.multiply(cuda, handle, [if k == 0 { 0 } else { m }, 1, k], [a, x, y.transposed()], compute_type)
    });
}

impl<const BATCH: u8, const IS_EX: bool> Operands<BATCH, IS_EX> {
    fn multiply(
        &self,
        cuda: &mut Current,
        Handle(handle, caller): Handle,
        [m, n, k]: [u32; 3],
        [a, b, c]: [Matrix; 3],
        compute_type: u32,
    ) -> Answer {
        let (settings, compute, batches) =
            (*settings(cuda, handle)?, Compute::new(compute_type)?, self.batches.0.size()?);
        if [m, n, batches].contains(&0) {
            return Ok(());
        }
        let (scale, allows_tf32) = (compute.scale(a.element), compute.allows_tf32(settings.math_mode));
        let alpha = scalar(cuda, self.alpha, scale, settings.pointer_mode)?;
        let beta = scalar(cuda, self.beta, scale, settings.pointer_mode)?;
        let epilogue = Epilogue { alpha: Some(alpha), addend: Some((beta, c)), ..Epilogue::default() };
        let product = Product { m, n, k, batches, a, b, d: c, scale, allows_tf32, epilogue };
        compute.check(&product, cuda.context.device.properties.architecture)?;
        check_addresses(&product)?;
        cuda.multiply(caller.stream(settings.stream), &[product])
    }
}

fn dot<const IS_EX: bool>(
    cuda: &mut Current,
    Handle(handle, caller): Handle,
    length: Integer,
    [x, y]: [Operand<SINGLE, IS_EX>; 2],
    (result, data_type): (u64, u32),
    conjugates: bool,
) -> Answer {
    let (settings, k) = (*settings(cuda, handle)?, Integer(length.0.max(0)).size()?);
    let (x, b, d) = (x.row(data_type, k)?, y.row(data_type, k)?, Matrix::new(result, element(data_type)?, 0, 0));
    let is_known = [x.element, b.element] == [d.element; 2] && d.element.bytes() > 1;
    require_that(is_known, Status::NotSupported, "the vectors and the result need the same floating-point type")?;
    let a = Matrix { is_conjugated: conjugates && x.element.is_complex(), ..x };
    let product = Product { b, ..Product::row_sums(a, [1, k], 1, d) };
    check_addresses(&product)?;
    match settings.pointer_mode {
        CUBLAS_POINTER_MODE_HOST => cuda.multiply_for_host(caller.stream(settings.stream), product, result),
        _ => cuda.multiply(caller.stream(settings.stream), &[product]),
    }
}
