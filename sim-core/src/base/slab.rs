//! A pool of reusable slots, so that what is in flight costs no allocation.

use std::ops::{Index, IndexMut};

pub(crate) struct Slab<T> {
    items: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: Vec::new() }
    }
}

impl<T: Copy> Slab<T> {
    pub fn clear(&mut self) {
        self.items.clear();
        self.free.clear();
    }

    /// How many slots are in use.
    #[inline]
    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    /// The slot that the next [`Slab::insert`] will use.
    #[inline]
    pub fn next_slot(&self) -> u32 {
        self.free.last().copied().unwrap_or(self.items.len() as u32)
    }

    /// The item in `slot`, or the one that was there last.
    #[inline]
    pub fn get(&self, slot: u32) -> Option<&T> {
        self.items.get(slot as usize)
    }

    #[inline]
    pub fn insert(&mut self, item: T) -> u32 {
        let slot = self.next_slot();
        match self.free.pop() {
            Some(_) => self[slot] = item,
            None => self.items.push(item),
        }
        slot
    }

    /// Frees a slot, and shows what it had.
    #[inline]
    pub fn remove(&mut self, slot: u32) -> &T {
        self.free.push(slot);
        &self[slot]
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;
    #[inline]
    fn index(&self, slot: u32) -> &T {
        &self.items[slot as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.items[slot as usize]
    }
}
