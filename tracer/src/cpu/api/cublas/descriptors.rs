//! The descriptors of cuBLASLt. Each is a set of numbered attributes.

use crate::cpu::api::arguments::Pointer;
use crate::cpu::api::headers::cublas::*;
use crate::cpu::api::table::Table;
use crate::cpu::context::{Answer, Current, Descriptor, Failure, Status, require_that};

/// An attribute's number, its bytes and its default.
type Attribute = (u32, usize, u64);

/// A kind of descriptor.
pub(super) struct Kind {
    /// What the names of its calls have after `cublasLt`.
    name: &'static str,
    /// The parameters of its `Create` call give the first `given` of these.
    attributes: &'static [Attribute],
    given: usize,
}

/// The default of an attribute for a type that follows from the other types.
pub(super) const UNSET_TYPE: u32 = u32::MAX;

pub(super) const LAYOUT: Kind = Kind {
    name: "MatrixLayout",
    attributes: &[
        (CUBLASLT_MATRIX_LAYOUT_TYPE, 4, 0),
        (CUBLASLT_MATRIX_LAYOUT_ROWS, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_COLS, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_LD, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_ORDER, 4, 0),
        (CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 4, 1),
        (CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, 4, 0),
    ],
    given: 4,
};

pub(super) const OPERATION: Kind = Kind {
    name: "MatmulDesc",
    attributes: &[
        (CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, 4, 0),
        (CUBLASLT_MATMUL_DESC_SCALE_TYPE, 4, 0),
        (CUBLASLT_MATMUL_DESC_POINTER_MODE, 4, 0),
        (CUBLASLT_MATMUL_DESC_TRANSA, 4, 0),
        (CUBLASLT_MATMUL_DESC_TRANSB, 4, 0),
        (CUBLASLT_MATMUL_DESC_TRANSC, 4, 0),
        (CUBLASLT_MATMUL_DESC_FILL_MODE, 4, CUBLAS_FILL_MODE_FULL as u64),
        (CUBLASLT_MATMUL_DESC_EPILOGUE, 4, CUBLASLT_EPILOGUE_DEFAULT as u64),
        (CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, 8, 0),
        (CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, 4, UNSET_TYPE as u64),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 8, 0),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, 8, 0),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, 4, UNSET_TYPE as u64),
        (CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_A_SCALE_MODE, 4, 0),
        (CUBLASLT_MATMUL_DESC_B_SCALE_MODE, 4, 0),
        // These two are hints, which our kernels do not take.
        (CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 4, 0),
        (CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1, 0),
    ],
    given: 2,
};

/// These narrow the search among NVIDIA's algorithms, so they are only read back.
pub(super) const PREFERENCE: Kind = Kind {
    name: "MatmulPreference",
    attributes: &[
        (CUBLASLT_MATMUL_PREF_SEARCH_MODE, 4, 0),
        (CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 8, 0),
        (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 4, 7),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT, 4, 0),
        (CUBLASLT_MATMUL_PREF_IMPL_MASK, 8, u64::MAX),
    ],
    given: 0,
};

pub(super) fn add_calls(table: &mut Table) {
    for kind in [&LAYOUT, &OPERATION, &PREFERENCE] {
        let name = |verb| format!("cublasLt{}{verb}", kind.name);
        table.add(&name("Create"), |cuda: &mut Current, result: Pointer<u64>, first, second, third, fourth| {
            let handle = cuda.context.blas.new_handle();
            result.write(cuda, handle).and_then(|()| kind.make(cuda, handle, [first, second, third, fourth]))
        });
        table.add(&name("Init_internal"), |cuda: &mut Current, room, _bytes: u64, first, second, third, fourth| {
            kind.make(cuda, room, [first, second, third, fourth])
        });
        table.add(&name("Destroy"), |cuda: &mut Current, handle: u64| {
            cuda.context.blas.descriptors.remove(&handle);
            Ok(())
        });
        table.add(&name("SetAttribute"), |cuda: &mut Current, handle, number, from, bytes| {
            kind.set(cuda, handle, number, from, bytes)
        });
        table.add(&name("GetAttribute"), |cuda: &mut Current, handle, number, to, room, written| {
            kind.get(cuda, handle, number, (to, room), written)
        });
        table.exempt_from_sticky_errors(&name("Destroy"));
    }
}

impl Descriptor {
    /// The value of an attribute that its kind has.
    pub(super) fn wide(&self, attribute: u32) -> u64 {
        self.attributes[&attribute]
    }

    pub(super) fn narrow(&self, attribute: u32) -> u32 {
        self.wide(attribute) as u32
    }
}

impl Kind {
    pub(super) fn find<'a>(&self, cuda: &'a mut Current, handle: u64) -> Answer<&'a mut Descriptor> {
        let found = cuda.context.blas.descriptors.get_mut(&handle).filter(|descriptor| descriptor.kind == self.name);
        found.ok_or_else(|| {
            Status::InvalidValue.because(format_args!("a {} was never made, or is destroyed", self.name))
        })
    }

    fn make(&self, cuda: &mut Current, handle: u64, arguments: [u64; 4]) -> Answer {
        require_that(handle != 0, Status::InvalidValue, "there is no room for the descriptor")?;
        let values = self.attributes.iter().enumerate().map(|(place, &(number, _, default))| {
            (number, if place < self.given { arguments[place] } else { default })
        });
        cuda.context.blas.descriptors.insert(handle, Descriptor { kind: self.name, attributes: values.collect() });
        Ok(())
    }

    fn bytes_of(&self, number: u32) -> Answer<usize> {
        let found = self.attributes.iter().find(|attribute| attribute.0 == number);
        let lack = || Failure::unsupported(format_args!("uses attribute {number} of a cublasLt{}_t", self.name));
        found.map(|attribute| attribute.1).ok_or_else(lack)
    }

    fn set(&self, cuda: &mut Current, handle: u64, number: u32, from: u64, size: u64) -> Answer {
        let mut value = [0; 8];
        // An attribute that we lack does no harm while it is zero, as it is by default.
        if self.bytes_of(number).is_err() && size <= 8 {
            cuda.host.read(from, &mut value[..size as usize])?;
            if value == [0; 8] {
                return self.find(cuda, handle).map(drop);
            }
        }
        let bytes = self.bytes_of(number)?;
        require_that(size == bytes as u64, Status::InvalidValue, format_args!("the attribute has {bytes} bytes"))?;
        cuda.host.read(from, &mut value[..bytes])?;
        self.find(cuda, handle)?.attributes.insert(number, u64::from_le_bytes(value));
        Ok(())
    }

    /// Without room, the program asks only for the size.
    fn get(
        &self,
        cuda: &mut Current,
        handle: u64,
        number: u32,
        (to, room): (u64, u64),
        written: Pointer<u64>,
    ) -> Answer {
        let (bytes, value) = (self.bytes_of(number)?, self.find(cuda, handle)?.wide(number));
        if room == 0 {
            return written.write(cuda, bytes as u64);
        }
        require_that(room == bytes as u64, Status::InvalidValue, format_args!("the attribute has {bytes} bytes"))?;
        cuda.host.write(to, &value.to_le_bytes()[..bytes])?;
        written.write_unless_null(cuda, bytes as u64)
    }
}
