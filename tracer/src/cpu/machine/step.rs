//! All that an instruction can see while it executes.

use warpline_parser::{Addresses, Detail, Dim3, Mask, Records};

use super::registers::{Origin, Row, Source, WideSource};
use super::{
    Access, Arrival, Constants, Datum, Fault, Journal, Landing, LaneData, Lanes, Location, Mbarriers, Memory,
    Predicate, RecentAllocations, Registers, Span, Textures, Windows, each,
};

/// One warp, in the middle of an instruction.
pub(crate) struct Step<'a> {
    /// The executing lanes.
    pub(crate) mask: u32,
    pub(crate) registers: &'a mut Registers,
    pub(crate) place: &'a Place,
    pub(crate) constants: &'a Constants,
    pub(crate) memory: &'a Memory,
    pub(crate) textures: &'a Textures,
    pub(crate) mbarriers: &'a mut Mbarriers,
    pub(crate) barrier_result: BarrierResult,
    /// The time in cycles, as far as the executor can estimate it, and how many of those there are in a microsecond.
    pub(crate) clock: u64,
    pub(crate) clock_mhz: u32,
    pub(crate) activity: &'a mut Activity,
    /// Where addresses are recorded, if the launch is.
    pub(crate) records: Option<&'a mut Records>,
    /// There is one if the block runs ahead of its turn.
    pub(crate) journal: Option<&'a mut Journal>,
    /// What else an instruction for TMA or mbarriers has to record, until the executor takes it.
    pub(crate) detail: Detail,
}

/// Where a warp is in its grid, and where its block's and its own memory are.
#[derive(Default)]
pub(crate) struct Place {
    /// `threadIdx.x`, `y` and `z`.
    pub(crate) thread: [Lanes; 3],
    pub(crate) block: Dim3,
    pub(crate) warp: u32,
    /// Its SM, its slot among that SM's warps, and how many of those there are.
    pub(crate) sm: u32,
    pub(crate) slot: u32,
    pub(crate) slots: u32,
    pub(crate) windows: Windows,
}

/// What the last `BAR.RED` found.
#[derive(Clone, Copy, Default)]
pub(crate) struct BarrierResult {
    pub(crate) count: u32,
    pub(crate) holds: bool,
}

/// What warps have done to memory: from this the scheduler tells work from waiting.
#[derive(Default)]
pub(crate) struct Activity {
    /// A store or an atomic has changed a value.
    pub(crate) changed: bool,
    /// The warp has asked for something that others are expected to bring about, and would only ask again.
    pub(crate) polled: bool,
    /// Memory that the host can write has been accessed.
    pub(crate) touched_host: bool,
    /// The clock has been read.
    pub(crate) read_clock: bool,
    /// Whether a block has used cluster launch control.
    pub(crate) asked_for_work: bool,
    /// A load has missed its allocation narrowly.
    pub(crate) has_strayed: bool,
    /// A store has too, which is a fault unless it is allowed.
    pub(crate) has_stored_astray: bool,
    pub(crate) allows_stray_stores: bool,
    /// Such an access, until it is reported.
    pub(crate) stray: Option<Fault>,
    /// One has been reported, so that others need not be described.
    pub(crate) ignores_strays: bool,
    /// Whether the next access is to be described in `watched`.
    pub(crate) is_watching: bool,
    pub(crate) watched: Watched,
    pub(crate) allocations: RecentAllocations,
    /// How many bytes at the top of the stacks have been used.
    pub(crate) stack_depth: u64,
}

/// What an access was about to read or write.
#[derive(Default)]
pub(crate) struct Watched {
    pub(crate) locations: Lanes<Location>,
    pub(crate) bytes: u32,
    /// What [`Memory::contents`] gave for each lane.
    pub(crate) contents: Lanes<u64>,
}

impl<'a> Step<'a> {
    /// The executing lanes, lowest first.
    #[inline]
    pub(crate) fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        Mask(self.mask).lanes()
    }

    #[inline]
    pub(crate) fn first_lane(&self) -> usize {
        self.mask.trailing_zeros() as usize % 32
    }

    #[inline(always)]
    pub(crate) fn read(&self, source: Source) -> Lanes {
        // A number is taken as `RZ` with its bits flipped. With one loop for all origins, the lanes stay in the host's
        // registers.
        let (row, number) = match source.origin {
            Origin::Register(row) => (row, 0),
            Origin::Immediate(value) => (Row::ZERO, value),
            Origin::Constant { bank, offset } => (Row::ZERO, self.constants.word(bank, offset.into())),
        };
        let (values, source) = (self.registers.row(row), Source { flip: source.flip ^ number & source.keep, ..source });
        each(|lane| source.decorate(values[lane]))
    }

    /// The value in the first executing lane.
    #[inline]
    pub(crate) fn read_first(&self, source: Source) -> u32 {
        source.decorate(match source.origin {
            Origin::Register(row) => self.registers.row(row)[self.first_lane()],
            Origin::Immediate(value) => value,
            Origin::Constant { bank, offset } => self.constants.word(bank, offset.into()),
        })
    }

    #[inline(always)]
    pub(crate) fn read_wide(&self, source: WideSource) -> Lanes<u64> {
        let (low, high) = (self.read(source.low), self.read(source.high));
        each(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, row: Row, values: &Lanes) {
        self.registers.set_row(row, self.mask, values);
    }

    #[inline(always)]
    pub(crate) fn write_wide(&mut self, row: Row, values: &Lanes<u64>) {
        self.write(row, &each(|lane| values[lane] as u32));
        self.write(row.plus(1), &each(|lane| (values[lane] >> 32) as u32));
    }

    /// Writes one register or, if `wide`, two.
    #[inline(always)]
    pub(crate) fn write_sized(&mut self, row: Row, wide: bool, values: &Lanes<u64>) {
        if wide { self.write_wide(row, values) } else { self.write(row, &each(|lane| values[lane] as u32)) }
    }

    #[inline(always)]
    pub(crate) fn test(&self, predicate: Predicate) -> u32 {
        self.registers.test(predicate)
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, predicate: Predicate, lanes: u32) {
        self.registers.set_predicate(predicate, self.mask, lanes);
    }

    /// Records the addresses of the executing lanes.
    pub(crate) fn record(&mut self, addresses: &Lanes<u64>) {
        let lanes = self.lanes();
        let Some(records) = &mut self.records else { return };
        let mut packed = *addresses;
        if self.mask != !0 {
            packed.iter_mut().zip(lanes).for_each(|(slot, lane)| *slot = addresses[lane]);
        }
        records.operand(Addresses::encode(&packed[..self.mask.count_ones() as usize], &mut [0; 31]));
    }

    /// The same for a span of the executing lanes.
    #[inline(always)]
    pub(crate) fn record_span(&mut self, span: &Span<'_>) {
        if let Some(records) = &mut self.records {
            span.record(records);
        }
    }

    /// Checks an access as a whole. If that gives nothing, [`Step::locate`] must look at each lane.
    #[inline(always)]
    pub(crate) fn land(&mut self, access: Access, span: &Span<'_>) -> Option<Landing> {
        let landing = self.memory.land(access, &self.place.windows, span, self.activity)?;
        if self.activity.is_watching {
            self.watch(landing.locations(*span), access.bytes);
        }
        Some(landing)
    }

    /// The journal, if an access that lands there has to go through it.
    #[inline(always)]
    pub(crate) fn journal_for(&mut self, landing: Landing) -> Option<&mut Journal> {
        self.journal.as_deref_mut().filter(|_| landing.allocation.is_some())
    }

    /// Prepares the load of a `T` for each lane of `span`.
    #[inline(always)]
    pub(crate) fn load<'s, T: Datum>(&mut self, span: &Span<'s>, landing: Landing) -> LaneData<'s, T>
    where
        'a: 's,
    {
        if let Some(journal) = self.journal_for(landing) {
            journal.read(*span, landing, size_of::<T>() as u32);
        }
        self.memory.data(span, landing)
    }

    #[inline(always)]
    pub(crate) fn store<T: Datum>(&mut self, span: &Span<'_>, landing: Landing, values: &Lanes<T>) {
        match self.journal_for(landing) {
            Some(journal) => journal.store(*span, landing, values),
            None => self.memory.data(span, landing).store(values, &mut self.activity.changed),
        }
    }

    /// Records an operand: one value if the executing lanes agree, and otherwise all.
    pub(crate) fn record_value(&mut self, values: &Lanes<u64>) {
        let first = values[self.first_lane()];
        let agree = self.lanes().all(|lane| values[lane] == first);
        self.detail.values.push(if agree { vec![first] } else { values.to_vec() });
    }

    /// Counts what reaches an mbarrier `delay` cycles from now, and gives its old word.
    pub(crate) fn arrive(&mut self, location: Location, arrival: Arrival, delay: u64) -> u64 {
        self.activity.changed = true;
        self.mbarriers.arrive(self.memory, location, arrival, self.clock + delay)
    }

    /// Checks one access of any length for the whole warp, and finds where it starts.
    pub(crate) fn locate_run(&mut self, access: Access, address: u64, alignment: u64) -> Result<Location, Fault> {
        self.memory.locate_run(access, &self.place.windows, (self.first_lane(), address, alignment), self.activity)
    }

    /// Checks an access of `bytes` bytes by each of `lanes`, and finds where it goes.
    pub(crate) fn locate(
        &mut self,
        access: Access,
        lanes: u32,
        addresses: &Lanes<u64>,
    ) -> Result<Lanes<Location>, Fault> {
        let locations = self.memory.locate(access, &self.place.windows, lanes, addresses, self.activity)?;
        if self.journal.is_some() && Mask(lanes).lanes().any(|lane| locations[lane].pool().is_some()) {
            // The user never sees this, since the block then runs again in its turn.
            return Err(Fault::new(self.first_lane(), "makes an access that a journal cannot hold"));
        }
        if self.activity.is_watching {
            self.watch(Mask(lanes).lanes().map(|lane| (lane, locations[lane])), access.bytes);
        }
        Ok(locations)
    }

    #[inline(never)]
    fn watch(&mut self, locations: impl Iterator<Item = (usize, Location)>, bytes: u32) {
        let watched = &mut self.activity.watched;
        for (lane, location) in locations {
            (watched.locations[lane], watched.contents[lane]) = (location, self.memory.contents(location, bytes));
        }
        (watched.bytes, self.activity.is_watching) = (bytes, false);
    }
}
