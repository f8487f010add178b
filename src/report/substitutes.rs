//! How every output tells of substitutes: kernels of ours that stood in for those of a closed library.

use crate::io::number::percent;

/// Follows "A substitute is", or the like.
pub(crate) const SUBSTITUTE_MEANING: &str =
    "Warpline's own kernel in place of cuBLAS's, so the real library's time may differ";

/// What stands beside a kernel's name or figures.
pub(crate) fn substitute_mark(is_substitute: bool) -> &'static str {
    if is_substitute { "(substitute)" } else { "" }
}

/// The sentence for a run in which substitutes have this share of the kernels' cycles, unless it has none.
pub(crate) fn substitute_note(share: Option<f64>) -> Option<String> {
    let share = percent(share.filter(|&share| share > 0.0)?);
    Some(format!("substitutes take {share} of the kernels' cycles; each is {SUBSTITUTE_MEANING}"))
}
