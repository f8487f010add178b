//! Asks Linux to keep the model's state in pages of 2 MiB.
//!
//! Each window visits tens of megabytes in small pieces, which is far more pages of 4 KiB than the host's TLB holds.

use rustix::process::{Resource, getrlimit};

/// A shorter replay would spend more on clearing huge pages than it gains.
const LEAST_WARP_INSTRUCTIONS: u64 = 1_000_000;

/// Prepares the heap for a replay of that many instructions. It changes no result, so a refusal is ignored.
pub(super) fn prepare_for(warp_instructions: u64) {
    // Room that the heap does not use would still count against `ulimit -d` and `-v`.
    let is_unlimited = [Resource::Data, Resource::As].into_iter().all(|limit| getrlimit(limit).current.is_none());
    if warp_instructions >= LEAST_WARP_INSTRUCTIONS && is_unlimited {
        advise_heap();
    }
}

/// The advice holds only for addresses that the heap already has. So the heap grows once by more than most replays
/// need, which takes no memory until it is used.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn advise_heap() {
    const ROOM_BYTES: i32 = 96 << 20;
    /// More than a young heap has left, and so little that the C library takes it from there.
    const PIECE_BYTES: i32 = 1 << 20;
    // SAFETY: the settings only tune `malloc`, `sbrk(0)` only asks where the heap ends, and the advice changes no data.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, ROOM_BYTES);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 * PIECE_BYTES);
        let start = libc::sbrk(0).map_addr(|address| address.next_multiple_of(rustix::param::page_size()));
        drop(std::hint::black_box(Vec::<u8>::with_capacity(PIECE_BYTES as usize)));
        libc::madvise(start, libc::sbrk(0).addr().saturating_sub(start.addr()), libc::MADV_HUGEPAGE);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn advise_heap() {}
