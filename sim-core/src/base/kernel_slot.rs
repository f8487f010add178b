//! Tables with an entry for each running kernel.

use std::ops::{Index, IndexMut};

/// The place of a running kernel in the tables that SMs and stripes index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KernelSlot(pub u16);

impl KernelSlot {
    /// Stands in where work belongs to no kernel. No table has an entry for it.
    pub const NONE: Self = Self(u16::MAX);
}

/// Something for each kernel slot. An entry outlives its kernel, until the slot is used again.
pub(crate) struct BySlot<T>(Vec<T>);

impl<T> Default for BySlot<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> BySlot<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    /// Fills a slot that has been used before, or the first that has not.
    pub fn put(&mut self, slot: KernelSlot, item: T) {
        match self.0.get_mut(usize::from(slot.0)) {
            Some(old) => *old = item,
            None => self.0.push(item),
        }
    }
}

impl<T> Index<KernelSlot> for BySlot<T> {
    type Output = T;
    #[inline]
    fn index(&self, slot: KernelSlot) -> &T {
        &self.0[usize::from(slot.0)]
    }
}

impl<T> IndexMut<KernelSlot> for BySlot<T> {
    #[inline]
    fn index_mut(&mut self, slot: KernelSlot) -> &mut T {
        &mut self.0[usize::from(slot.0)]
    }
}
