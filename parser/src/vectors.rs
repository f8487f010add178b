//! Using the host's 256-bit vectors where it has them, in a program that runs on any processor.

use std::sync::LazyLock;

/// Whether the processor has AVX2, and the instructions that came with it: FMA, F16C, BMI and the counts of bits.
#[inline(always)]
pub fn has_wide_vectors() -> bool {
    static HAS_THEM: LazyLock<bool> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        return is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        #[cfg(not(target_arch = "x86_64"))]
        false
    });
    *HAS_THEM
}

/// Compiles `work` twice, and runs the version with wide vectors if the processor has them. Only what is inlined gains
/// by that, so the closure and all that it calls should be `#[inline(always)]`.
#[inline(always)]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if has_wide_vectors() {
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        #[inline(never)]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has just been found to have these features.
        return unsafe { wide(work) };
    }
    #[cold]
    #[inline(never)]
    fn narrow<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    narrow(work)
}
