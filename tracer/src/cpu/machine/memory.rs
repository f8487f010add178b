//! All the bytes of the device, in three mappings that grow as they are needed: device memory, the memory that the
//! program shares with its kernels, and the shared memory and stacks of resident blocks.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::heap::Heap;
use super::mapping::{Mapping, OutOfMemory};

/// The first device address. No program has anything mapped here, so addresses are the same in every run.
const BASE: u64 = 0x2000_0000_0000;
const POOL_BYTES: u64 = 256 << 30;
const PAGE_BYTES: u64 = 64 << 10;
/// What `cudaMalloc` aligns to.
const ALIGNMENT: u64 = 512;
/// The mapping that follows those of the two pools.
const SCRATCH: usize = 2;

/// Where an allocation lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    Device,
    /// Pinned and managed memory, which the program maps at the same address.
    Mapped,
}

impl Pool {
    pub(crate) fn addresses(self) -> Range<u64> {
        let start = BASE + self as u64 * POOL_BYTES;
        start..start + POOL_BYTES
    }

    /// The pool whose addresses include `address`, allocated or not.
    #[inline]
    pub(crate) fn of(address: u64) -> Option<Self> {
        [Self::Device, Self::Mapped].into_iter().find(|pool| pool.addresses().contains(&address))
    }
}

/// A byte of [`Memory`], in whichever address space: the number of its mapping, and its offset there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Location(pub(crate) u64);

impl Location {
    /// The part that has no address: it is seen only through the shared and the local window. Like the pools, it has
    /// a margin on both sides.
    pub(crate) const SCRATCH: Self = Self(SCRATCH as u64 * POOL_BYTES + PAGE_BYTES);
    pub(crate) const SCRATCH_BYTES: u64 = POOL_BYTES - 2 * PAGE_BYTES;

    /// `address` is in a pool.
    #[inline]
    pub(crate) fn of(address: u64) -> Self {
        Self(address - BASE)
    }

    #[inline]
    pub(crate) fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    #[inline]
    pub(crate) fn plus_words(self, words: usize) -> Self {
        self.plus(4 * words as u64)
    }

    #[inline]
    pub(crate) fn byte_in_word(self) -> usize {
        self.0 as usize % 4
    }

    /// The first byte of its word.
    #[inline]
    pub(crate) fn word(self) -> Self {
        Self(self.0 & !3)
    }

    /// The first byte of its line of 32 words, and the number of its word there.
    #[inline]
    pub(super) fn line_and_word(self) -> (Self, u32) {
        (Self(self.0 & !127), self.0 as u32 % 128 / 4)
    }

    /// There is none for shared and local memory.
    #[inline]
    pub(crate) fn pool(self) -> Option<Pool> {
        Pool::of(self.0.wrapping_add(BASE))
    }
}

pub(crate) struct Memory {
    mappings: [Mapping; 3],
    heaps: [Heap; 2],
    capacity: u64,
}

impl Memory {
    /// The memory of a device with `capacity` bytes.
    pub(crate) fn new(capacity: u64) -> Result<Self, OutOfMemory> {
        // Page faults are otherwise a fifth of a streaming program's time.
        let mappings = [Mapping::private()?.with_huge_pages(), Mapping::shared()?, Mapping::private()?];
        // The margins keep loads that narrowly miss an allocation inside its pool.
        let heap = |pool: Pool| {
            Heap::new(pool.addresses().start + PAGE_BYTES..pool.addresses().end - 2 * PAGE_BYTES, ALIGNMENT)
        };
        Ok(Self { mappings, heaps: [Pool::Device, Pool::Mapped].map(heap), capacity })
    }

    /// A path by which the program can open [`Pool::Mapped`].
    pub(crate) fn mapped_path(&self) -> String {
        self.mappings[Pool::Mapped as usize].path()
    }

    /// How far [`Pool::Mapped`] has grown.
    pub(crate) fn mapped_bytes(&self) -> u64 {
        self.mappings[Pool::Mapped as usize].size()
    }

    #[inline]
    pub(super) fn heap(&self, pool: Pool) -> &Heap {
        &self.heaps[pool as usize]
    }

    pub(crate) fn free_bytes(&self) -> u64 {
        self.capacity - self.heap(Pool::Device).used_bytes()
    }

    pub(crate) fn allocate(&mut self, pool: Pool, bytes: u64) -> Result<u64, OutOfMemory> {
        let capacity = if pool == Pool::Device { self.capacity } else { POOL_BYTES };
        let heap = &mut self.heaps[pool as usize];
        let address = (bytes <= capacity - heap.used_bytes()).then(|| heap.allocate(bytes)).flatten();
        let address = address.ok_or(OutOfMemory::Device { capacity })?;
        let needed = address + bytes + 2 * PAGE_BYTES - pool.addresses().start;
        self.mappings[pool as usize].grow(needed).inspect_err(|_| _ = heap.free(address))?;
        Ok(address)
    }

    /// Frees the allocation that starts at `address`, and gives its whole pages back to the host.
    pub(crate) fn free(&mut self, address: u64) -> Option<()> {
        let pool = Pool::of(address)?;
        let start = address - pool.addresses().start;
        let end = start + self.heaps[pool as usize].free(address)?;
        self.mappings[pool as usize].discard(start.next_multiple_of(PAGE_BYTES)..end / PAGE_BYTES * PAGE_BYTES);
        Some(())
    }

    /// Takes device addresses that have no memory until they are opened.
    pub(crate) fn reserve_addresses(&mut self, bytes: u64, alignment: u64) -> Option<u64> {
        self.heaps[Pool::Device as usize].reserve(bytes, alignment)
    }

    pub(crate) fn release_addresses(&mut self, addresses: Range<u64>) {
        self.heaps[Pool::Device as usize].release(addresses);
    }

    /// Puts memory behind whole pages of reserved addresses.
    pub(crate) fn open(&mut self, addresses: Range<u64>) -> Result<(), OutOfMemory> {
        if addresses.end - addresses.start > self.free_bytes() {
            return Err(OutOfMemory::Device { capacity: self.capacity });
        }
        self.mappings[Pool::Device as usize].grow(addresses.end + 2 * PAGE_BYTES - BASE)?;
        self.heaps[Pool::Device as usize].open(addresses);
        Ok(())
    }

    /// Undoes [`Memory::open`].
    pub(crate) fn close(&mut self, addresses: Range<u64>) {
        self.mappings[Pool::Device as usize].discard(addresses.start - BASE..addresses.end - BASE);
        self.heaps[Pool::Device as usize].close(addresses);
    }

    /// Makes sure that there are `bytes` from [`Location::SCRATCH`] on.
    pub(crate) fn reserve_scratch(&mut self, bytes: u64) -> Result<(), OutOfMemory> {
        self.mappings[SCRATCH].grow(bytes + 2 * PAGE_BYTES)
    }

    /// The allocation that holds `address`.
    #[inline]
    pub(crate) fn allocation(&self, address: u64) -> Option<Range<u64>> {
        self.heap(Pool::of(address)?).at_or_before(address).filter(|range| range.contains(&address))
    }

    /// The bytes at `address`, if one allocation holds them all.
    pub(crate) fn bytes(&mut self, address: u64, length: u64) -> Option<&mut [u8]> {
        self.allocation(address).filter(|range| length <= range.end - address)?;
        let pool = Pool::of(address)?;
        let start = (address - pool.addresses().start) as usize;
        Some(&mut self.mappings[pool as usize].bytes()[start..start + length as usize])
    }

    #[inline(always)]
    fn word(&self, location: Location) -> &AtomicU32 {
        &self.mappings[(location.0 / POOL_BYTES) as usize].words()[(location.0 % POOL_BYTES) as usize / 4]
    }

    /// `count` words from `location` on, all of which have been located.
    #[inline(always)]
    pub(crate) fn words(&self, location: Location, count: usize) -> &[AtomicU32] {
        &self.mappings[(location.0 / POOL_BYTES) as usize].words()[(location.0 % POOL_BYTES) as usize / 4..][..count]
    }

    /// The word that holds `location`.
    #[inline(always)]
    pub(crate) fn load(&self, location: Location) -> u32 {
        self.word(location).load(Relaxed)
    }

    /// A hash of the words that hold `bytes` bytes from `location` on, by which to tell that they have changed.
    #[inline(always)]
    pub(crate) fn contents(&self, location: Location, bytes: u32) -> u64 {
        if bytes <= 4 {
            return self.load(location).into();
        }
        let words = (0..bytes.div_ceil(4) as usize).map(|word| self.load(location.plus_words(word)));
        words.fold(0, |hash: u64, word| hash.wrapping_mul((1 << 32) + 15).wrapping_add(word.into()))
    }

    /// Says whether the word changed.
    #[inline(always)]
    pub(crate) fn store(&self, location: Location, value: u32) -> bool {
        replace(self.word(location), value)
    }

    /// Sets whole words of the scratch memory to zero. No other thread may be using them.
    pub(crate) fn wipe(&self, location: Location, bytes: u64) {
        let words = self.words(location, bytes as usize / 4);
        // SAFETY: atomic words may be written while they are shared. One at a time, that would take eight times as long.
        unsafe { words.as_ptr().cast_mut().write_bytes(0, words.len()) }
    }

    /// Stores one or two bytes, and says whether they changed.
    pub(crate) fn store_narrow(&self, location: Location, bytes: u32, value: u32) -> bool {
        let shift = 8 * location.byte_in_word();
        let difference = (self.load(location) ^ value << shift) & ((1 << (8 * bytes)) - 1) << shift;
        self.word(location).fetch_xor(difference, Relaxed);
        difference != 0
    }

    /// Replaces one word or, if `wide`, two. Gives the old value, and whether it changed. As over PCIe, this is atomic
    /// among device threads but not against the host's.
    #[inline]
    pub(crate) fn update(&self, location: Location, wide: bool, apply: impl FnOnce(u64) -> u64) -> (u64, bool) {
        let (low, high) = (self.word(location), wide.then(|| self.word(location.plus_words(1))));
        let old = u64::from(low.load(Relaxed)) | high.map_or(0, |high| u64::from(high.load(Relaxed)) << 32);
        let new = apply(old);
        let high_changes = high.is_some_and(|high| new >> 32 != old >> 32 && replace(high, (new >> 32) as u32));
        (old, high_changes | (new as u32 != old as u32 && replace(low, new as u32)))
    }
}

/// Stores `value`, and says whether that changed the word.
#[inline(always)]
fn replace(word: &AtomicU32, value: u32) -> bool {
    let changed = word.load(Relaxed) != value;
    word.store(value, Relaxed);
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_stored_survives_the_growth_of_its_pool() {
        let mut memory = Memory::new(1 << 30).unwrap();
        for pool in [Pool::Device, Pool::Mapped] {
            let small = memory.allocate(pool, 4).unwrap();
            memory.store(Location::of(small), 7);
            let large = memory.allocate(pool, 64 << 20).unwrap();
            assert_eq!([small, large + (64 << 20) - 4].map(|address| memory.load(Location::of(address))), [7, 0]);
        }
    }

    #[test]
    fn a_refusal_gives_the_size_of_the_device() {
        let refusal = Memory::new(1 << 30).unwrap().allocate(Pool::Device, 2 << 30).unwrap_err();
        assert!(refusal.to_string().contains("1024 MiB"), "{refusal}");
    }
}
