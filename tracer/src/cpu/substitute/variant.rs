//! All that a kernel is compiled for, as the text of `variant.cuh`. Sizes, strides and addresses are arguments instead.

use std::fmt::Write;

use super::product::{Activation, Element, Matrix, Product};
use super::tiling::{Family, Tiling};

macro_rules! source {
    ($name:literal) => {
        ($name, include_str!(concat!("kernels/", $name)))
    };
}

const HEADERS: [(&str, &str); 4] =
    [source!("types.cuh"), source!("product.cuh"), source!("epilogue.cuh"), source!("pipeline.cuh")];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    /// Such as `warpline_wgmma_bf16_128x256x64_tn_bias`.
    pub(crate) name: String,
    family: Family,
    definitions: String,
}

impl Variant {
    pub(super) fn new(product: &Product, tiling: Tiling) -> Self {
        let name = name(product, &tiling);
        let mut definitions = format!("#define KERNEL {name}\n{}", definitions(product, &tiling));
        if tiling.family == Family::Wgmma {
            definitions += &wgmma_macros(product, tiling.n);
        }
        Self { name, family: tiling.family, definitions }
    }

    /// The name and the text of each file. The others are the first one's headers.
    pub(super) fn sources(&self) -> Vec<(&str, &str)> {
        let main = match self.family {
            Family::Simt => source!("simt.cu"),
            Family::Mma => source!("mma.cu"),
            Family::Wgmma => source!("wgmma.cu"),
            Family::Gemv => source!("gemv.cu"),
            Family::Reduce => source!("reduce.cu"),
        };
        [main, ("variant.cuh", &self.definitions)].into_iter().chain(HEADERS).collect()
    }

    /// What to compile it for, on a GPU of `architecture`.
    pub(super) fn target(&self, architecture: u32) -> String {
        format!("sm_{architecture}{}", if self.family == Family::Wgmma { "a" } else { "" })
    }
}

/// The transposes are those that a call of `gemm` would give.
fn name(product: &Product, tiling: &Tiling) -> String {
    let Product { m, n, k, a, b, d, epilogue, .. } = *product;
    let is_tf32 = a.element == Element::F32 && matches!(tiling.family, Family::Mma | Family::Wgmma);
    let mut words =
        vec![format!("warpline_{:?}", tiling.family), if is_tf32 { "tf32".to_owned() } else { a.element.name() }];
    words.extend((b.element != a.element).then(|| b.element.name()));
    words.extend((d.element != a.element).then(|| format!("to_{}", d.element.name())));
    let letter = |matrix: Matrix, is_transposed| {
        if matrix.is_conjugated {
            'c'
        } else if is_transposed {
            't'
        } else {
            'n'
        }
    };
    let (of_a, of_b) = (letter(a, a.is_k_major()), letter(b, !b.is_k_major()));
    match tiling.family {
        Family::Reduce => {}
        Family::Gemv => words.push(format!("{}x{}_{of_a}", tiling.m, tiling.k)),
        _ => {
            words.push(format!("{}x{}x{}_{of_a}{of_b}", tiling.m, tiling.n, tiling.k));
            let chunk = a.chunk(m, k).min(b.chunk(n, k));
            words.extend(
                (chunk * a.element.bytes() < 16 && tiling.family != Family::Wgmma).then(|| format!("align{chunk}")),
            );
        }
    }
    words.extend(epilogue.bias.map(|_| "bias".to_owned()));
    let activation = match epilogue.activation {
        Activation::Identity => None,
        Activation::Relu => Some("relu"),
        Activation::TanhGelu => Some("gelu"),
        Activation::ReluGradient => Some("drelu"),
        Activation::GeluGradient => Some("dgelu"),
    };
    words.extend(activation.map(str::to_owned));
    words.join("_").to_lowercase()
}

fn definitions(product: &Product, tiling: &Tiling) -> String {
    let Product { m, n, k, a, b, d, scale, epilogue, .. } = *product;
    let element_of = |matrix: Option<Matrix>| matrix.unwrap_or(d).element;
    let types = [
        ("InputA", a.element),
        ("InputB", b.element),
        ("Sum", product.sum()),
        ("Scale", scale),
        // What the epilogue computes in.
        ("Real", scale.widened()),
        ("Addend", element_of(epilogue.addend.map(|(_, c)| c))),
        ("Bias", element_of(epilogue.bias)),
        ("Auxiliary", element_of(epilogue.auxiliary)),
        ("Output", d.element),
    ];
    let [a_chunk, b_chunk] = match tiling.family {
        Family::Wgmma | Family::Reduce => [1, 1],
        _ => [a.chunk(m, k), b.chunk(n, k)],
    };
    let numbers = [
        ("TILE_M", tiling.m),
        ("TILE_N", tiling.n),
        ("TILE_K", tiling.k),
        ("PART_M", tiling.part[0]),
        ("PART_N", tiling.part[1]),
        ("THREADS", tiling.threads),
        ("STAGES", tiling.stages),
        ("CLUSTER", tiling.cluster),
        ("BLOCKS_PER_SM", tiling.blocks_per_sm),
        ("SHARED_BYTES", tiling.shared_bytes),
        ("A_CHUNK", a_chunk),
        ("B_CHUNK", b_chunk),
        ("WIDTH", if tiling.family == Family::Gemv { 1 } else { product.width() }),
    ];
    let flags = [
        ("A_IS_K_MAJOR", a.is_k_major()),
        ("B_IS_K_MAJOR", b.is_k_major()),
        ("A_IS_CONJUGATED", a.is_conjugated),
        ("B_IS_CONJUGATED", b.is_conjugated),
        ("B_IS_ONES", b.address == 0),
        ("HAS_LISTS", product.results().chain([a, b]).any(|matrix| matrix.is_listed)),
        ("HAS_ALPHA", epilogue.alpha.is_some()),
        ("HAS_ADDEND", epilogue.addend.is_some()),
        ("HAS_BIAS", epilogue.bias.is_some()),
        ("HAS_AUXILIARY", epilogue.auxiliary.is_some()),
        ("HAS_SCALES", epilogue.scales.is_some()),
    ];
    let lines = [
        &types.map(|(name, element)| format!("using {name} = {};\n", element.name()))[..],
        &numbers.map(|(name, value)| format!("constexpr int {name} = {value};\n")),
        &flags.map(|(name, value)| format!("constexpr bool {name} = {value};\n")),
        &["enum Activation { Identity, Relu, TanhGelu, ReluGradient, GeluGradient };\n".to_owned()],
        &[format!("constexpr Activation ACTIVATION = {:?};\n", epilogue.activation)],
    ];
    lines.concat().concat()
}

/// A warp-group product names each of its accumulators, and C++ cannot make such a list.
fn wgmma_macros(product: &Product, columns: u32) -> String {
    let (a, b, count) = (product.a, product.b, columns / 2);
    let (types, constraint, modifiers) = match a.element {
        Element::I8 => ("s32.s8.s8".to_owned(), 'r', String::new()),
        Element::F32 => ("f32.tf32.tf32".to_owned(), 'f', ", 1, 1".to_owned()),
        element => {
            let mut modifiers = ", 1, 1".to_owned();
            if !element.is_fp8() {
                let _ = write!(modifiers, ", {}, {}", u8::from(!a.is_k_major()), u8::from(!b.is_k_major()));
            }
            (format!("f32.{}.{}", element.name(), b.element.name()), 'f', modifiers)
        }
    };
    let list = |item: &dyn Fn(u32) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let (places, operands) = (list(&|i| format!("%{i}")), list(&|i| format!("\"+{constraint}\"(sums[{i}])")));
    let instruction = format!("wgmma.mma_async.sync.aligned.m64n{columns}k{}.{types}", 32 / a.element.bytes());
    format!(
        "#define SUM_OPERANDS(sums) {operands}\n\
         #define WGMMA(sums, a, b) asm volatile(\"{instruction} {{{places}}}, %{count}, %{}, 1{modifiers};\" \
         : SUM_OPERANDS(sums) : \"l\"(a), \"l\"(b))\n",
        count + 1
    )
}
