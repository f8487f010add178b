//! Caveats: sentences that say why a figure may be wrong, and that go wherever the figure goes.

use serde::{Deserialize, Serialize};

use crate::io::number::counted;
use crate::io::text::csv_text;

/// A run lists this many different caveats of its kernels. Each kernel still has all of its own.
const LISTED: usize = 30;

/// The caveats of many kernels, each kept once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct KernelCaveats {
    listed: Vec<Shared>,
    /// Kernels that have a caveat for which the list had no room.
    kernels_left_out: u64,
}

/// One caveat, and the kernels that have it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Shared {
    caveat: String,
    first_kernel: u64,
    other_kernels: u64,
}

impl KernelCaveats {
    /// Takes the caveats of launch number `id`.
    pub(crate) fn add(&mut self, id: u64, caveats: &[String]) {
        let mut is_left_out = false;
        for caveat in caveats {
            match self.listed.iter().position(|shared| shared.caveat == *caveat) {
                Some(index) => self.listed[index].other_kernels += 1,
                None if self.listed.len() < LISTED => {
                    self.listed.push(Shared { caveat: caveat.clone(), first_kernel: id, other_kernels: 0 });
                }
                None => is_left_out = true,
            }
        }
        self.kernels_left_out += u64::from(is_left_out);
    }

    pub(crate) fn has(&self, caveat: &str) -> bool {
        self.listed.iter().any(|shared| shared.caveat == caveat)
    }

    /// Each caveat, after the kernels that have it.
    pub(crate) fn sentences(&self) -> impl Iterator<Item = String> {
        let sentence = |Shared { caveat, first_kernel, other_kernels }: &Shared| match other_kernels {
            0 => format!("kernel {first_kernel}: {caveat}"),
            _ => format!("kernel {first_kernel} and {}: {caveat}", counted(*other_kernels, "other")),
        };
        let left_out = (self.kernels_left_out > 0).then(|| counted(self.kernels_left_out, "kernel"));
        let rest = left_out.map(|kernels| format!("further caveats stand beside the figures of {kernels}"));
        self.listed.iter().map(sentence).chain(rest)
    }
}

/// What stands beside a row of figures in a terminal, where the caveats themselves follow the table.
pub(crate) fn doubt_mark(partial: bool, has_caveats: bool) -> &'static str {
    match (partial, has_caveats) {
        (true, _) => "(partial)",
        (false, true) => "(caveat)",
        (false, false) => "",
    }
}

/// `text` followed by a mark such as [`doubt_mark`]. Either may be empty.
pub(crate) fn marked(text: String, mark: &str) -> String {
    if text.is_empty() || mark.is_empty() { text + mark } else { format!("{text} {mark}") }
}

/// Caveats as one field of a CSV file, which is empty if there are none.
pub(crate) fn caveats_field(caveats: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let caveats: Vec<_> = caveats.into_iter().map(|caveat| caveat.as_ref().to_owned()).collect();
    csv_text(&caveats.join(" | ")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caveat_is_told_once_and_the_list_is_bounded() {
        let mut caveats = KernelCaveats::default();
        (1..=100).for_each(|id| caveats.add(id, &["it polls".to_owned(), format!("it lacks {id} blocks")]));
        let sentences: Vec<_> = caveats.sentences().collect();
        assert_eq!(sentences[..2], ["kernel 1 and 99 others: it polls", "kernel 1: it lacks 1 blocks"]);
        assert_eq!(sentences[LISTED..], ["further caveats stand beside the figures of 71 kernels"]);
    }
}
