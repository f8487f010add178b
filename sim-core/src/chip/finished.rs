//! Hands out the results of kernels in the order of their launches.

use std::collections::BTreeMap;

use crate::results::{KernelResult, PackedResult};

#[derive(Default)]
pub(super) struct Finished {
    /// The position of the launch whose turn it is, and its result if that has come.
    turn: u64,
    due: Option<KernelResult>,
    /// Results that wait for those of earlier launches.
    waiting: BTreeMap<u64, Box<PackedResult>>,
}

impl Finished {
    /// Takes the result of the launch at position `sequence` in the trace.
    pub fn insert(&mut self, sequence: u64, result: KernelResult) {
        if sequence == self.turn {
            self.due = Some(result);
        } else {
            self.waiting.insert(sequence, Box::new(PackedResult::new(result)));
        }
    }

    /// The result whose turn it is, if that has come.
    pub fn pop(&mut self) -> Option<KernelResult> {
        let result = self.due.take().or_else(|| self.waiting.remove(&self.turn).map(|packed| packed.unpack()))?;
        self.turn += 1;
        Some(result)
    }

    /// All that are left, without waiting for those that are missing.
    pub fn into_rest(self) -> impl Iterator<Item = KernelResult> {
        self.due.into_iter().chain(self.waiting.into_values().map(|packed| packed.unpack()))
    }
}
