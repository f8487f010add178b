//! `cublasLtMatmul` with its epilogues.

use super::descriptors::{LAYOUT, OPERATION, UNSET_TYPE};
use super::parameters::{Integer, apply, check_addresses, scalar};
use super::types::{Compute, element};
use crate::cpu::api::arguments::{Argument, Arguments};
use crate::cpu::api::headers::cublas::*;
use crate::cpu::api::table::Table;
use crate::cpu::context::{
    Answer, Current, Descriptor, Failure, Memset, Operation, Rows, Status, StreamHandle, require_that,
};
use crate::cpu::substitute::{Activation, Element, Epilogue, Matrix, Product, Scalar, Scales};

pub(super) fn add_calls(table: &mut Table) {
    table.add("cublasLtMatmul", matmul);
}

/// The descriptors of an operation and of A, B, C and D.
pub(super) struct Description {
    operation: u64,
    layouts: [u64; 4],
}

impl Argument for Description {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        Self { operation: arguments.take(), layouts: std::array::from_fn(|_| arguments.take()) }
    }
}

/// The parameters of `cublasLtMatmul` between its handle and its stream.
struct Matmul {
    description: Description,
    addresses: [u64; 4],
    alpha: u64,
    beta: u64,
}

impl Argument for Matmul {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        // The algorithm and the workspace have no effect.
        let [operation, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, _, _, _] =
            std::array::from_fn(|_| arguments.take());
        Self {
            description: Description { operation, layouts: [of_a, of_b, of_c, of_d] },
            addresses: [a, b, c, d],
            alpha,
            beta,
        }
    }
}

fn matmul(cuda: &mut Current, _handle: u64, call: Matmul, stream: StreamHandle) -> Answer {
    let (mut product, gradient) = call.description.product(cuda, call.addresses)?;
    let pointer_mode = OPERATION.find(cuda, call.description.operation)?.narrow(CUBLASLT_MATMUL_DESC_POINTER_MODE);
    if pointer_mode > CUBLAS_POINTER_MODE_DEVICE {
        return Err(Failure::unsupported("gives cublasLtMatmul a vector as its alpha"));
    }
    product.epilogue.alpha = Some(scalar(cuda, call.alpha, product.scale, pointer_mode)?);
    let beta = scalar(cuda, call.beta, product.scale, pointer_mode)?;
    // A program that knows its beta on the device to be zero may give no C.
    let addend = product.epilogue.addend.filter(|(_, c)| c.address != 0 || matches!(beta, Scalar::Value(_)));
    product.epilogue.addend = addend.map(|(_, c)| (beta, c));
    check_addresses(&product)?;
    let has_place = gradient.is_none_or(|gradient| gradient.d.address != 0);
    require_that(has_place, Status::InvalidValue, "the gradient of the bias has no address")?;
    if let Some(Scales { largest: Matrix { address: address @ 1.., .. }, .. }) = product.epilogue.scales {
        let clear = Memset { to: Rows::single(address), value: 0, element_bytes: 4, extent: [4, 1, 1] };
        cuda.run(stream, &Operation::Memset(clear))?;
    }
    cuda.multiply(stream, &[product].into_iter().chain(gradient).collect::<Vec<_>>())
}

/// The matrix that `operation` makes of the one at `address`, with its rows, its columns and the size of its batch.
fn read_layout(cuda: &mut Current, handle: u64, address: u64, operation: u32) -> Answer<(Matrix, [u32; 3])> {
    let layout = LAYOUT.find(cuda, handle)?;
    let signed = |attribute| layout.wide(attribute) as i64;
    let [rows, columns] =
        [CUBLASLT_MATRIX_LAYOUT_ROWS, CUBLASLT_MATRIX_LAYOUT_COLS].map(|size| Integer(signed(size)).size());
    let (rows, columns, step) = (rows?, columns?, signed(CUBLASLT_MATRIX_LAYOUT_LD));
    let batches = Integer((layout.narrow(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) as i32).into()).size()?;
    let by_columns = Matrix::new(address, element(layout.narrow(CUBLASLT_MATRIX_LAYOUT_TYPE))?, 1, step);
    let (mut matrix, line) = match layout.narrow(CUBLASLT_MATRIX_LAYOUT_ORDER) {
        _ if signed(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET) != 0 => {
            return Err(Failure::unsupported("gives cuBLASLt a planar matrix"));
        }
        CUBLASLT_ORDER_COL => (by_columns, rows),
        CUBLASLT_ORDER_ROW => (by_columns.transposed(), columns),
        order => return Err(Failure::unsupported(format_args!("gives cuBLASLt a matrix in the tiled order {order}"))),
    };
    let reason = format_args!("a leading dimension is {step}, and must be at least {line}");
    require_that(step >= line.into() || rows.min(columns) <= 1, Status::InvalidValue, reason)?;
    matrix.is_listed = layout.narrow(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) == CUBLASLT_BATCH_MODE_POINTER_ARRAY;
    if batches > 1 && !matrix.is_listed {
        matrix.batch_stride = signed(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    }
    Ok((
        apply(operation, matrix)?,
        if operation == CUBLAS_OP_N { [rows, columns, batches] } else { [columns, rows, batches] },
    ))
}

impl Description {
    /// Gives the product, still without alpha and beta, and the one for the gradient of the bias if that is asked for.
    pub(super) fn product(&self, cuda: &mut Current, addresses: [u64; 4]) -> Answer<(Product, Option<Product>)> {
        let operation = OPERATION.find(cuda, self.operation)?.clone();
        let mut read = |i: usize, transpose: Option<u32>| {
            // C is as D unless the program says otherwise.
            let layout = if i == 2 && self.layouts[i] == 0 { self.layouts[3] } else { self.layouts[i] };
            read_layout(
                cuda,
                layout,
                addresses[i],
                transpose.map_or(CUBLAS_OP_N, |attribute| operation.narrow(attribute)),
            )
        };
        let (a, of_a) = read(0, Some(CUBLASLT_MATMUL_DESC_TRANSA))?;
        let (b, of_b) = read(1, Some(CUBLASLT_MATMUL_DESC_TRANSB))?;
        let (c, of_c) = read(2, Some(CUBLASLT_MATMUL_DESC_TRANSC))?;
        let (d, [m, n, batches]) = read(3, None)?;
        let k = of_a[1];
        let fits =
            |[rows, columns, count]: [u32; 3], shape| [rows, columns] == shape && (count == batches || count == 1);
        let reason = format_args!(
            "the rows, columns and batches do not agree: {of_a:?} * {of_b:?} + {of_c:?} = {:?}",
            [m, n, batches]
        );
        require_that(fits(of_a, [m, k]) && fits(of_b, [k, n]) && fits(of_c, [m, n]), Status::InvalidValue, reason)?;
        let is_whole = operation.narrow(CUBLASLT_MATMUL_DESC_FILL_MODE) == CUBLAS_FILL_MODE_FULL;
        require_that(is_whole && !c.is_conjugated, Status::NotSupported, "C is triangular or conjugated")?;

        let compute = Compute::new(operation.narrow(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE))?;
        let scale = element(operation.narrow(CUBLASLT_MATMUL_DESC_SCALE_TYPE))?;
        let addend = Some((Scalar::Value([0; 16]), c));
        let scales = if a.element.is_fp8() { Some(read_scales(&operation, d.element)?) } else { None };
        let epilogue = Epilogue { addend, scales, ..Epilogue::default() };
        let mut product =
            Product { m, n, k, batches, a, b: b.transposed(), d, scale, allows_tf32: compute.allows_tf32(0), epilogue };
        compute.check(&product, cuda.context.device.properties.architecture)?;
        let gradient = add_epilogue(&mut product, &operation, c.element)?;
        Ok((product, gradient))
    }
}

fn read_scales(operation: &Descriptor, output: Element) -> Answer<Scales> {
    let single = |attribute| Matrix::new(operation.wide(attribute), Element::F32, 0, 0);
    let for_each_row = |attribute, mode| match operation.narrow(mode) {
        CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F => Ok(single(attribute)),
        CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F => Ok(Matrix { row_stride: 1, ..single(attribute) }),
        _ => Err(Failure::unsupported("gives cuBLASLt a scale for each block of a matrix")),
    };
    let d = single(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER);
    Ok(Scales {
        a: for_each_row(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, CUBLASLT_MATMUL_DESC_A_SCALE_MODE)?,
        b: for_each_row(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, CUBLASLT_MATMUL_DESC_B_SCALE_MODE)?.transposed(),
        c: single(CUBLASLT_MATMUL_DESC_C_SCALE_POINTER),
        d: if output.is_fp8() { d } else { Matrix { address: 0, ..d } },
        largest: single(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER),
    })
}

/// Gives `product` its bias and its activation. Returns the product that sums the gradient of the bias, if there is
/// one.
fn add_epilogue(product: &mut Product, operation: &Descriptor, addend: Element) -> Answer<Option<Product>> {
    let epilogue = operation.narrow(CUBLASLT_MATMUL_DESC_EPILOGUE);
    let (activation, has_auxiliary) = match epilogue {
        CUBLASLT_EPILOGUE_DEFAULT => return Ok(None),
        CUBLASLT_EPILOGUE_BIAS | CUBLASLT_EPILOGUE_BGRADA | CUBLASLT_EPILOGUE_BGRADB => (Activation::Identity, false),
        CUBLASLT_EPILOGUE_RELU | CUBLASLT_EPILOGUE_RELU_BIAS => (Activation::Relu, false),
        CUBLASLT_EPILOGUE_RELU_AUX | CUBLASLT_EPILOGUE_RELU_AUX_BIAS => (Activation::Relu, true),
        CUBLASLT_EPILOGUE_GELU | CUBLASLT_EPILOGUE_GELU_BIAS => (Activation::TanhGelu, false),
        CUBLASLT_EPILOGUE_GELU_AUX | CUBLASLT_EPILOGUE_GELU_AUX_BIAS => (Activation::TanhGelu, true),
        CUBLASLT_EPILOGUE_DRELU | CUBLASLT_EPILOGUE_DRELU_BGRAD => (Activation::ReluGradient, true),
        CUBLASLT_EPILOGUE_DGELU | CUBLASLT_EPILOGUE_DGELU_BGRAD => (Activation::GeluGradient, true),
        _ => return Err(Status::InvalidValue.because(format_args!("there is no epilogue {epilogue}"))),
    };
    let Product { m, n, k, batches, a, b, d, scale, .. } = *product;
    let usual = match d.element {
        Element::I8 => scale,
        Element::F32 if a.element.is_fp8() => Element::BF16,
        _ => addend,
    };
    let type_of =
        |attribute| Some(operation.narrow(attribute)).filter(|&set| set != UNSET_TYPE).map_or(Ok(usual), element);
    let (of_bias, of_auxiliary) =
        (type_of(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE)?, type_of(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE)?);
    let is_real = |element| matches!(element, Element::F16 | Element::BF16 | Element::F32 | Element::F64);
    require_that(
        [scale, of_bias, of_auxiliary].into_iter().all(is_real),
        Status::NotSupported,
        "these types have no epilogue",
    )?;
    let matrix = |element, [address, batch_stride]: [u32; 2], column_stride| Matrix {
        batch_stride: operation.wide(batch_stride) as i64,
        ..Matrix::new(operation.wide(address), element, 1, column_stride)
    };

    product.epilogue.activation = activation;
    if has_auxiliary {
        let is_mask = matches!(activation, Activation::Relu | Activation::ReluGradient);
        let step = operation.wide(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) as i64;
        let place = [CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE];
        let auxiliary = matrix(if is_mask { Element::Bit } else { of_auxiliary }, place, step);
        let fits = step >= m.into() && (!is_mask || (step | auxiliary.batch_stride) % 128 == 0);
        require_that(fits, Status::InvalidValue, "the auxiliary matrix has an unfit leading dimension or stride")?;
        product.epilogue.auxiliary = Some(auxiliary);
    }
    let bias = matrix(of_bias, [CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE], 0);
    product.epilogue.bias = (epilogue & CUBLASLT_EPILOGUE_BIAS != 0).then_some(bias);
    let summed = match epilogue {
        CUBLASLT_EPILOGUE_BGRADA => Some((a, [m, k])),
        CUBLASLT_EPILOGUE_BGRADB => Some((b, [n, k])),
        CUBLASLT_EPILOGUE_DRELU_BGRAD | CUBLASLT_EPILOGUE_DGELU_BGRAD => Some((d, [m, n])),
        _ => None,
    };
    if summed.is_some_and(|(matrix, _)| matrix.element.bytes() == 1) {
        return Err(Failure::unsupported("asks cuBLASLt for the gradient of a bias from a matrix of 8-bit elements"));
    }
    Ok(summed.map(|(matrix, shape)| Product::row_sums(matrix, shape, batches, bias)))
}
