//! Groups of parameters that cuBLAS's calls share, and their checks.

use crate::cpu::api::arguments::{Argument, Arguments};
use crate::cpu::api::headers::cublas::*;
use crate::cpu::context::{Answer, Current, Status, require_that};
use crate::cpu::substitute::{Element, Matrix, Product, Scalar};

/// How a call gives its batch: not at all, as arrays of addresses, or by strides.
pub(super) const SINGLE: u8 = 0;
pub(super) const LISTED: u8 = 1;
pub(super) const STRIDED: u8 = 2;

/// An `int`, or in a `_64` twin an `int64_t`.
#[derive(Clone, Copy)]
pub(super) struct Integer(pub(super) i64);

impl Argument for Integer {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        Self(match arguments.call.has_wide_integers() {
            true => arguments.take::<u64>() as i64,
            false => (arguments.take::<u32>() as i32).into(),
        })
    }
}

impl Integer {
    /// A size that is too large for the kernels stays so.
    pub(super) fn size(self) -> Answer<u32> {
        require_that(self.0 >= 0, Status::InvalidValue, "a size is negative")?;
        Ok(self.0.try_into().unwrap_or(u32::MAX))
    }
}

/// The transposes and then the sizes.
pub(super) struct Shape<const OPERATIONS: usize, const SIZES: usize> {
    pub(super) operations: [u32; OPERATIONS],
    pub(super) sizes: [Integer; SIZES],
}

impl<const OPERATIONS: usize, const SIZES: usize> Argument for Shape<OPERATIONS, SIZES> {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        Self { operations: std::array::from_fn(|_| arguments.take()), sizes: std::array::from_fn(|_| arguments.take()) }
    }
}

/// A matrix or a vector. Only an `Ex` call gives its type.
pub(super) struct Operand<const BATCH: u8, const IS_EX: bool> {
    address: u64,
    pub(super) data_type: Option<u32>,
    /// The leading dimension or the increment.
    step: i64,
    batch_stride: i64,
}

impl<const BATCH: u8, const IS_EX: bool> Argument for Operand<BATCH, IS_EX> {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        Self {
            address: arguments.take(),
            data_type: IS_EX.then(|| arguments.take()),
            step: arguments.take::<Integer>().0,
            batch_stride: if BATCH == STRIDED { arguments.take::<u64>() as i64 } else { 0 },
        }
    }
}

impl<const BATCH: u8, const IS_EX: bool> Operand<BATCH, IS_EX> {
    fn with_strides(&self, usual_type: u32, row_stride: i64, column_stride: i64) -> Answer<Matrix> {
        let element = super::types::element(self.data_type.unwrap_or(usual_type))?;
        let matrix = Matrix::new(self.address, element, row_stride, column_stride);
        Ok(Matrix { batch_stride: self.batch_stride, is_listed: BATCH == LISTED, ..matrix })
    }

    /// The matrix of `rows` by `columns` that `operation` makes of this one.
    pub(super) fn matrix(&self, usual_type: u32, operation: u32, [rows, columns]: [u32; 2]) -> Answer<Matrix> {
        let matrix = apply(operation, self.with_strides(usual_type, 1, self.step)?)?;
        let least = if operation == CUBLAS_OP_N { rows } else { columns }.max(1);
        let reason = format_args!("a leading dimension is {}, and must be at least {least}", self.step);
        require_that(self.step >= least.into(), Status::InvalidValue, reason).map(|()| matrix)
    }

    /// A matrix of one row. With a negative increment, its first element is the last in memory.
    pub(super) fn row(&self, usual_type: u32, length: u32) -> Answer<Matrix> {
        let first = self.step.min(0).wrapping_mul(1 - i64::from(length));
        Ok(self.with_strides(usual_type, 0, self.step)?.offset(first))
    }
}

/// The size of the batch, which a call for a single product does not give.
pub(super) struct Batches<const BATCH: u8>(pub(super) Integer);

impl<const BATCH: u8> Argument for Batches<BATCH> {
    fn take(arguments: &mut Arguments<'_>) -> Self {
        Self(if BATCH == SINGLE { Integer(1) } else { arguments.take() })
    }
}

/// Applies a `cublasOperation_t`.
pub(super) fn apply(operation: u32, matrix: Matrix) -> Answer<Matrix> {
    match operation {
        CUBLAS_OP_N => Ok(matrix),
        CUBLAS_OP_T => Ok(matrix.transposed()),
        CUBLAS_OP_C => Ok(Matrix { is_conjugated: matrix.element.is_complex(), ..matrix.transposed() }),
        _ => Err(Status::InvalidValue.because(format_args!("there is no operation {operation}"))),
    }
}

/// Reads alpha or beta now, if it is on the host.
pub(super) fn scalar(cuda: &mut Current, address: u64, element: Element, pointer_mode: u32) -> Answer<Scalar> {
    require_that(address != 0, Status::InvalidValue, "alpha or beta is null")?;
    if pointer_mode == CUBLAS_POINTER_MODE_DEVICE {
        return Ok(Scalar::At(address));
    }
    let is_on_device = cuda.context.kind_of(address) == Some(crate::cpu::context::MemoryKind::Device);
    require_that(
        !is_on_device,
        Status::InvalidValue,
        "alpha or beta is on the device, but the pointer mode says host",
    )?;
    let mut bytes = [0; 16];
    cuda.host.read(address, &mut bytes[..element.bytes() as usize]).map(|()| Scalar::Value(bytes))
}

/// Refuses a product that would use a null or misaligned address.
pub(super) fn check_addresses(product: &Product) -> Answer {
    let is_usable =
        |matrix: Matrix| matrix.address != 0 && matrix.address.is_multiple_of(matrix.element.bytes().into());
    require_that(product.used_matrices().all(is_usable), Status::InvalidValue, "a matrix is null or misaligned")
}
