//! From a thread's address to a byte of memory, with the checks that turn a bad address into a clear message.

use std::ops::Range;

use warpline_parser::{Launch, Mask, Space};

use super::{Activity, Fault, Lanes, Location, Memory, Pool, each, has, lanes_where};

/// The generic addresses at which shared and local memory appear.
pub(crate) const SHARED_BASE: u64 = 0x3000_0000_0000;
pub(crate) const LOCAL_BASE: u64 = 0x3001_0000_0000;
pub(crate) const WINDOW_BYTES: u64 = Launch::WINDOW_BYTES;
/// The local address from which stacks grow down, as on an H100.
pub(crate) const STACK_TOP: u64 = 0xff_fdc0;
/// A GPU maps memory in pages of 2 MiB, so programs get away with reading a row before or after an array, and many
/// well-known benchmarks do. A load this near to an allocation is only warned about.
const STRAY_BYTES: u64 = 60 << 10;

/// What a memory instruction does at each address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub(crate) space: Space,
    pub(crate) bytes: u32,
    pub(crate) writes: bool,
}

#[inline]
pub(crate) fn space_of(generic: u64) -> Space {
    match generic / WINDOW_BYTES * WINDOW_BYTES {
        // There is a window for each rank that a block can have in its cluster.
        SHARED_BASE..LOCAL_BASE => Space::Shared,
        LOCAL_BASE => Space::Local,
        _ => Space::Global,
    }
}

/// Where a warp's shared and local memory are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Windows {
    pub(crate) shared: Location,
    pub(crate) shared_bytes: u64,
    /// The block's rank in its cluster, and how many blocks that has.
    pub(crate) rank: u32,
    pub(crate) ranks: u32,
    /// The shared memory of rank 0, and the distance from each rank's to the next one's.
    pub(crate) first_shared: Location,
    pub(crate) rank_stride: u64,
    /// The stacks of its lanes, the size of each, and the distance from one to the next.
    pub(crate) stacks: Location,
    pub(crate) stack_bytes: u64,
    pub(crate) stack_stride: u64,
}

impl Windows {
    /// The lowest local address. Code built with `-G` checks its stack pointer against it.
    pub(crate) fn stack_bottom(&self) -> u64 {
        STACK_TOP - self.stack_bytes
    }
}

/// Addresses at which an access may start.
struct Region {
    start: u64,
    length: u64,
    location: Location,
    /// Bytes from each lane's copy to the next one's.
    lane_stride: u32,
}

impl Region {
    fn new(addresses: Range<u64>, location: Location, access: Access) -> Self {
        // A word that is partly inside is let through: the compiler widens atomics on halves.
        let overhang = if access.bytes > 4 { access.bytes - 1 } else { 0 };
        let length = (addresses.end - addresses.start).saturating_sub(overhang.into());
        Self { start: addresses.start, length, location, lane_stride: 0 }
    }

    #[inline]
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    #[inline]
    fn locate(&self, lane: usize, address: u64) -> Location {
        self.location.plus(address.wrapping_sub(self.start)).plus(self.lane_stride.wrapping_mul(lane as u32).into())
    }
}

impl Memory {
    /// Checks the access of each of `lanes`, and finds where it goes. Other lanes get a location that may be loaded.
    pub(crate) fn locate(
        &self,
        access: Access,
        windows: &Windows,
        lanes: u32,
        addresses: &Lanes<u64>,
        activity: &mut Activity,
    ) -> Result<Lanes<Location>, Fault> {
        let misalignment = u64::from(access.bytes - 1);
        let (mut locations, mut pending) = ([Location::default(); 32], lanes);
        // Nearly always, the region of the first lane serves them all.
        while let Some(first) = Mask(pending).lanes().next() {
            if addresses[first] & misalignment != 0 {
                return Err(fault(first, access, addresses[first], "which is misaligned"));
            }
            let region = self.region(access, windows, first, addresses[first], activity)?;
            let served =
                pending & lanes_where(|lane| region.contains(addresses[lane]) & (addresses[lane] & misalignment == 0));
            if region.lane_stride != 0 {
                let depths = Mask(served).lanes().map(|lane| region.start + windows.stack_bytes - addresses[lane]);
                activity.stack_depth = depths.fold(activity.stack_depth, u64::max);
            }
            let located = each(|lane| region.locate(lane, addresses[lane]));
            locations = if served == !0 {
                located
            } else {
                each(|lane| if has(served, lane) { located[lane] } else { locations[lane] })
            };
            pending &= !served;
        }
        Ok(locations)
    }

    /// Checks an access of any length, which `lane` makes for its whole warp, and finds where it starts.
    pub(super) fn locate_run(
        &self,
        access: Access,
        windows: &Windows,
        (lane, address, alignment): (usize, u64, u64),
        activity: &mut Activity,
    ) -> Result<Location, Fault> {
        if address % alignment != 0 {
            return Err(fault(lane, access, address, &format!("which is not aligned to {alignment} bytes")));
        }
        let region = self.region(access, windows, lane, address, activity)?;
        if region.length == 1 && access.bytes > 1 {
            // It may be a stray access, whose end must be near to an allocation too.
            self.region(Access { bytes: 1, ..access }, windows, lane, address + u64::from(access.bytes) - 1, activity)?;
        }
        Ok(region.locate(0, address))
    }

    #[inline(never)]
    fn region(
        &self,
        access: Access,
        windows: &Windows,
        lane: usize,
        address: u64,
        activity: &mut Activity,
    ) -> Result<Region, Fault> {
        let (space, window) = match access.space {
            Space::Generic => (space_of(address), address / WINDOW_BYTES * WINDOW_BYTES),
            space => (space, 0),
        };
        let region = match space {
            Space::Shared => {
                let rank = if window == 0 { windows.rank.into() } else { (window - SHARED_BASE) / WINDOW_BYTES };
                if rank >= windows.ranks.into() {
                    let cause = format!("which is in the block of rank {rank}, but the cluster has {}", windows.ranks);
                    return Err(fault(lane, access, address, &cause));
                }
                let shared = windows.first_shared.plus(rank * windows.rank_stride);
                Region::new(window..window + windows.shared_bytes, shared, access)
            }
            Space::Local => {
                let stack = window + windows.stack_bottom()..window + STACK_TOP;
                Region { lane_stride: windows.stack_stride as u32, ..Region::new(stack, windows.stacks, access) }
            }
            _ => return self.global_region(access, lane, address, activity),
        };
        if region.contains(address) {
            return Ok(region);
        }
        let bounds = match space {
            Space::Shared => format!("the block has {} bytes of shared memory", windows.shared_bytes),
            _ => format!("the stack has {} bytes, and cudaLimitStackSize sets that", windows.stack_bytes),
        };
        Err(fault(lane, access, address, &format!("which is out of bounds: {bounds}")))
    }

    fn global_region(
        &self,
        access: Access,
        lane: usize,
        address: u64,
        activity: &mut Activity,
    ) -> Result<Region, Fault> {
        let pool = Pool::of(address);
        activity.touched_host |= pool == Some(Pool::Mapped);
        let region = |addresses: Range<u64>| Region::new(addresses.clone(), Location::of(addresses.start), access);
        if let Some(region) = self.allocation(address).map(region).filter(|region| region.contains(address)) {
            return Ok(region);
        }
        let nearest = pool.and_then(|pool| self.heap(pool).nearest(address));
        let describe = || {
            let place = match &nearest {
                Some((at, _)) => format!("the nearest allocation has {} bytes at {:#x}", at.end - at.start, at.start),
                None => "that is not a device address".to_owned(),
            };
            fault(lane, access, address, &format!("which is out of bounds: {place}"))
        };
        let is_forbidden = access.writes && !activity.allows_stray_stores;
        if is_forbidden || nearest.as_ref().is_none_or(|&(_, distance)| distance > STRAY_BYTES) {
            return Err(describe());
        }
        *(if access.writes { &mut activity.has_stored_astray } else { &mut activity.has_strayed }) = true;
        if !std::mem::replace(&mut activity.ignores_strays, true) {
            activity.stray = Some(describe());
        }
        Ok(Region { length: 1, ..region(address..address) })
    }
}

#[cold]
fn fault(lane: usize, access: Access, address: u64, cause: &str) -> Fault {
    let verb = if access.writes { "writes" } else { "reads" };
    let (space, address) = match access.space {
        Space::Shared => ("shared ", address),
        Space::Local => ("local ", address),
        Space::Generic if space_of(address) == Space::Shared => ("shared ", address - SHARED_BASE),
        _ => ("", address),
    };
    Fault::new(lane, format_args!("{verb} {} bytes at {space}address {address:#x}, {cause}", access.bytes))
}
