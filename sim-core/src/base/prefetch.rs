//! Asks the host's processor for memory ahead of its use.
//!
//! The state of a whole GPU is far larger than the host's fast caches, so a unit finds little of its own there when
//! its turn comes. Asking for all that it will need at once lets the misses overlap. It changes no result.

/// The size of a line of the host's caches.
pub(crate) const HOST_LINE_BYTES: usize = 64;

/// How many messages ahead of the one at hand a unit asks for what they will need.
pub(crate) const MESSAGES_AHEAD: usize = 6;

/// Asks for all of `value`.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of_val(value));
}

/// Asks for that many bytes from `start`, which may be any address.
#[inline(always)]
pub(crate) fn prefetch_bytes(start: *const u8, bytes: usize) {
    for line in 0..bytes.div_ceil(HOST_LINE_BYTES) {
        prefetch_line(start.wrapping_add(line * HOST_LINE_BYTES));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_line(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const u8) {}
