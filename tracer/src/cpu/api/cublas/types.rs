//! cuBLAS's numbers for types, and the combinations of them that it multiplies.

use crate::cpu::api::headers::cublas::*;
use crate::cpu::context::{Answer, Status, require_that};
use crate::cpu::substitute::Element::{self, *};
use crate::cpu::substitute::Product;

/// The element that a `cudaDataType` stands for.
pub(super) fn element(data_type: u32) -> Answer<Element> {
    Ok(match data_type {
        CUDA_R_8F_E4M3 => E4M3,
        CUDA_R_8F_E5M2 => E5M2,
        CUDA_R_8I => I8,
        CUDA_R_16F => F16,
        CUDA_R_16BF => BF16,
        CUDA_R_32I => I32,
        CUDA_R_32F => F32,
        CUDA_R_64F => F64,
        CUDA_C_32F => C32,
        CUDA_C_64F => C64,
        _ => return Err(Status::NotSupported.because(format_args!("no substitute takes cudaDataType {data_type}"))),
    })
}

/// What a `cublasComputeType_t` asks for.
#[derive(Clone, Copy)]
pub(super) struct Compute {
    /// The least precision of the sums.
    precision: Element,
    /// Whether it allows less precise inputs, unless it leaves that to the math mode.
    is_fast: Option<bool>,
}

impl Compute {
    /// Programs from before CUDA 11 give a `cudaDataType`.
    pub(super) fn new(compute_type: u32) -> Answer<Self> {
        let (precision, is_fast) = match compute_type {
            CUBLAS_COMPUTE_16F | CUBLAS_COMPUTE_16F_PEDANTIC | CUDA_R_16F => (F16, None),
            CUBLAS_COMPUTE_32F | CUDA_R_32F | CUDA_C_32F => (F32, None),
            CUBLAS_COMPUTE_32F_PEDANTIC | CUBLAS_COMPUTE_32F_EMULATED_16BFX9 => (F32, Some(false)),
            CUBLAS_COMPUTE_32F_FAST_16F | CUBLAS_COMPUTE_32F_FAST_16BF | CUBLAS_COMPUTE_32F_FAST_TF32 => {
                (F32, Some(true))
            }
            CUBLAS_COMPUTE_64F | CUBLAS_COMPUTE_64F_PEDANTIC | CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT => (F64, None),
            CUDA_R_64F | CUDA_C_64F => (F64, None),
            CUBLAS_COMPUTE_32I | CUBLAS_COMPUTE_32I_PEDANTIC | CUDA_R_32I => (I32, None),
            _ => return Err(Status::InvalidValue.because(format_args!("there is no compute type {compute_type}"))),
        };
        Ok(Self { precision, is_fast })
    }

    pub(super) fn allows_tf32(self, math_mode: u32) -> bool {
        let mode = math_mode & !CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        self.is_fast.unwrap_or(matches!(mode, CUBLAS_TF32_TENSOR_OP_MATH | CUBLAS_TENSOR_OP_MATH))
    }

    /// The type of alpha and beta in a call that does not name it.
    pub(super) fn scale(self, input: Element) -> Element {
        if input.is_complex() { input } else { self.precision }
    }

    pub(super) fn check(self, product: &Product, architecture: u32) -> Answer {
        let (a, b, d, scale) = (product.a.element, product.b.element, product.d.element, product.scale);
        let c = product.epilogue.addend.map_or(d, |(_, c)| c.element);
        let is_known = if a.is_fp8() {
            let are_results = matches!((c, d), (F16 | BF16, E4M3 | E5M2)) || c == d && matches!(d, F16 | BF16 | F32);
            b.is_fp8() && (self.precision, scale) == (F32, F32) && are_results && architecture >= 89
        } else {
            let is_listed = matches!(
                (self.precision, scale, a, d),
                (F16, F16, F16, F16)
                    | (F32, F32, F16, F16)
                    | (F32, F32, BF16, BF16)
                    | (F32, F32, I8 | F16 | BF16 | F32, F32)
                    | (F32, C32, C32, C32)
                    | (F64, F64, F64, F64)
                    | (F64, C64, C64, C64)
                    | (I32, I32, I8, I32)
                    | (I32, F32, I8, I8)
            );
            is_listed && a == b && c == d
        };
        let types = format_args!("A of {a:?}, B of {b:?}, C of {c:?}, D of {d:?} and alpha of {scale:?}");
        let precision = self.precision;
        require_that(
            is_known,
            Status::NotSupported,
            format_args!("sm_{architecture} has no product in {precision:?} with {types}"),
        )
    }
}
