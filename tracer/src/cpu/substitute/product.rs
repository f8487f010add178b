//! A matrix product, in one form for all of cuBLAS's calls.

/// The type of a matrix's elements. `kernels/types.cuh` has the same names in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Element {
    E4M3,
    E5M2,
    I8,
    F16,
    BF16,
    I32,
    F32,
    F64,
    C32,
    C64,
    /// Only for the mask that ReLU keeps.
    Bit,
}

impl Element {
    pub(crate) fn bytes(self) -> u32 {
        match self {
            Self::Bit | Self::E4M3 | Self::E5M2 | Self::I8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    pub(crate) fn is_fp8(self) -> bool {
        matches!(self, Self::E4M3 | Self::E5M2)
    }

    pub(crate) fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// The type in which arithmetic on this one is done.
    pub(crate) fn widened(self) -> Self {
        match self {
            Self::E4M3 | Self::E5M2 | Self::F16 | Self::BF16 => Self::F32,
            Self::I8 => Self::I32,
            other => other,
        }
    }

    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A batch of matrices in device memory. The strides count elements, and may be zero or negative.
#[derive(Clone, Copy)]
pub(crate) struct Matrix {
    pub(crate) address: u64,
    pub(crate) element: Element,
    pub(crate) row_stride: i64,
    pub(crate) column_stride: i64,
    pub(crate) batch_stride: i64,
    /// Whether `address` is that of an array with the address of each matrix.
    pub(crate) is_listed: bool,
    /// How many elements after its address in that array each matrix starts.
    pub(crate) listed_offset: i64,
    pub(crate) is_conjugated: bool,
}

impl Matrix {
    pub(crate) fn new(address: u64, element: Element, row_stride: i64, column_stride: i64) -> Self {
        Self {
            address,
            element,
            row_stride,
            column_stride,
            batch_stride: 0,
            is_listed: false,
            listed_offset: 0,
            is_conjugated: false,
        }
    }

    pub(crate) fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// The same matrices, from `elements` further on.
    pub(crate) fn offset(self, elements: i64) -> Self {
        if self.is_listed {
            return Self { listed_offset: self.listed_offset.wrapping_add(elements), ..self };
        }
        let bytes = if self.element == Element::Bit {
            elements / 8
        } else {
            elements.wrapping_mul(self.element.bytes().into())
        };
        Self { address: self.address.wrapping_add_signed(bytes), ..self }
    }

    /// Whether an operand's neighbours in memory follow one another along k.
    pub(super) fn is_k_major(&self) -> bool {
        self.column_stride == 1 || self.row_stride != 1
    }

    /// How many neighbours in a column of `rows` elements one aligned access can take, up to `most`.
    pub(super) fn run_in_column(&self, rows: u32, most: u32) -> u32 {
        // The addresses in a list are not known yet.
        if self.row_stride != 1 || self.is_listed {
            return 1;
        }
        let first = self.address / u64::from(self.element.bytes());
        let multiples = first | self.column_stride as u64 | self.batch_stride as u64 | u64::from(rows | most);
        1 << multiples.trailing_zeros()
    }

    /// How many elements of an operand with `rows` rows of `depth` elements one load can take.
    pub(super) fn chunk(&self, rows: u32, depth: u32) -> u32 {
        let most = 16 / self.element.bytes();
        // cuBLAS documents what the addresses in a list must be multiples of.
        let promised = if depth.is_multiple_of(8) { 16 } else { 4 >> (depth % 2) };
        let aligned = match self.is_listed && self.element.bytes() == 2 {
            true => Self { address: promised, is_listed: false, ..*self },
            false => *self,
        };
        if self.is_k_major() {
            aligned.transposed().run_in_column(depth, most)
        } else {
            aligned.run_in_column(rows, most)
        }
    }
}

/// Alpha or beta.
#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    /// The bytes of the value, and then zeros.
    Value([u8; 16]),
    /// A device address, which is read when the kernel runs.
    At(u64),
}

impl Scalar {
    /// Whether it is known to be zero, of either sign.
    pub(crate) fn is_zero(&self, element: Element) -> bool {
        let Self::Value(bytes) = self else { return false };
        let signs: u128 = match element {
            Element::I32 => 0,
            Element::C32 => 1 << 63 | 1 << 31,
            Element::C64 => 1 << 127 | 1 << 63,
            real => 1 << (8 * real.bytes() - 1),
        };
        u128::from_le_bytes(*bytes) & !signs == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Activation {
    #[default]
    Identity,
    Relu,
    TanhGelu,
    ReluGradient,
    GeluGradient,
}

/// The factors of the matrices of an FP8 product, each as an m by n matrix, and the place for D's largest magnitude.
/// One whose address is 0 is absent.
#[derive(Clone, Copy)]
pub(crate) struct Scales {
    pub(crate) a: Matrix,
    pub(crate) b: Matrix,
    pub(crate) c: Matrix,
    pub(crate) d: Matrix,
    pub(crate) largest: Matrix,
}

/// What becomes of the sums before they are stored. By default, nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epilogue {
    pub(crate) alpha: Option<Scalar>,
    /// Beta and C.
    pub(crate) addend: Option<(Scalar, Matrix)>,
    pub(crate) bias: Option<Matrix>,
    pub(crate) activation: Activation,
    /// What an activation keeps for its gradient. For ReLU that is a bit for each element, and for GELU its input.
    pub(crate) auxiliary: Option<Matrix>,
    pub(crate) scales: Option<Scales>,
}

/// `D = activation(alpha * A * transpose(B) + beta * C + bias)`. A is m by k, B is n by k, and the others are m by n.
///
/// Unless m or n is 1, one of the two strides of each of A, B and D is 1.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub(crate) m: u32,
    pub(crate) n: u32,
    pub(crate) k: u32,
    pub(crate) batches: u32,
    pub(crate) a: Matrix,
    pub(crate) b: Matrix,
    pub(crate) d: Matrix,
    /// The type of alpha and beta.
    pub(crate) scale: Element,
    pub(crate) allows_tf32: bool,
    pub(crate) epilogue: Epilogue,
}

impl Product {
    /// The kernels count in 32 bits, and round a size up to whole tiles.
    pub(crate) const MAX_SIZE: u32 = (1 << 31) - (1 << 20);

    /// Adds up each of the `rows` rows of `matrix`. Its B has no address, which stands for a vector of ones.
    pub(crate) fn row_sums(matrix: Matrix, [rows, columns]: [u32; 2], batches: u32, sums: Matrix) -> Self {
        let (b, scale) = (Matrix::new(0, matrix.element, 0, 0), matrix.element.widened());
        let epilogue = Epilogue::default();
        Self { m: rows, n: 1, k: columns, batches, a: matrix, b, d: sums, scale, allows_tf32: false, epilogue }
    }

    pub(super) fn sum(&self) -> Element {
        self.a.element.widened()
    }

    /// D, and the matrices of the epilogue that are read or written as it is.
    pub(super) fn results(&self) -> impl Iterator<Item = Matrix> + use<> {
        let Epilogue { addend, bias, auxiliary, .. } = self.epilogue;
        [Some(self.d), addend.map(|(_, c)| c), bias, auxiliary].into_iter().flatten()
    }

    /// The matrices that are read or written, apart from the scales.
    pub(crate) fn used_matrices(&self) -> impl Iterator<Item = Matrix> {
        let product = self.normalized();
        let inputs = [product.a, product.b].into_iter().filter(move |_| product.k > 0);
        product.results().chain(inputs).filter(move |_| ![product.m, product.n, product.batches].contains(&0))
    }

    /// How many neighbouring rows of the results a thread can take at once.
    pub(super) fn width(&self) -> u32 {
        self.results().map(|matrix| matrix.run_in_column(self.m, 4)).min().unwrap_or(1)
    }

    /// The same product with `change` made to each matrix that is m by n.
    fn with_results(mut self, change: impl Fn(Matrix) -> Matrix) -> Self {
        let Epilogue { addend, bias, auxiliary, scales, .. } = &mut self.epilogue;
        let scales = scales.iter_mut().flat_map(|Scales { a, b, c, d, .. }| [a, b, c, d]);
        let others = [Some(&mut self.d), addend.as_mut().map(|(_, c)| c), bias.as_mut(), auxiliary.as_mut()];
        others.into_iter().flatten().chain(scales).for_each(|matrix| *matrix = change(*matrix));
        self
    }

    /// The form that the kernels take: D is a single column, or else its columns are contiguous. Strides that are never
    /// used become 0, so that they do not spoil the alignment.
    pub(super) fn normalized(mut self) -> Self {
        if self.n > 1 && (self.m == 1 || self.d.row_stride != 1) {
            self = Self { m: self.n, n: self.m, a: self.b, b: self.a, ..self }.with_results(Matrix::transposed);
        }
        if self.batches == 1 {
            let single = |matrix| Matrix { batch_stride: 0, ..matrix };
            self = Self { a: single(self.a), b: single(self.b), ..self }.with_results(single);
        }
        if self.m == 1 {
            self.a.row_stride = 0;
        }
        if self.n == 1 {
            self.b.row_stride = 0;
        }
        if self.epilogue.alpha.is_some_and(|alpha| alpha.is_zero(self.scale)) {
            self.k = 0;
        }
        self.epilogue.addend.take_if(|(beta, _)| beta.is_zero(self.scale));
        self
    }

    /// The part of the batch from `first` on, of at most `most` products.
    pub(super) fn part_of_batch(self, first: u32, most: u32) -> Self {
        let skip = |matrix: Matrix| match matrix.is_listed {
            true => Matrix { address: matrix.address.wrapping_add(8 * u64::from(first)), ..matrix },
            false => matrix.offset(matrix.batch_stride.wrapping_mul(first.into())),
        };
        Self { a: skip(self.a), b: skip(self.b), batches: most.min(self.batches - first), ..self }.with_results(skip)
    }
}
