//! The instructions for barriers in shared memory, which count arrivals in phases: the mbarriers of sm_90, and what
//! `cuda::barrier` uses before that.
//!
//! [`Mbarrier`] has the layout for sm_90. Before that, the low word holds 2^30 less the arrivals in a phase, and the
//! high word the parity of the phase above minus the arrivals still to come.

use warpline_parser::Space;

use super::access::Width;
use super::address::AddressSource;
use super::atomic::{Element, Update};
use super::transfer::{Reduction, write};
use super::{Action, Decoded, Decoder, access, compute};
use crate::cpu::machine::{
    Access, Arrival, Fault, Lanes, Location, Mbarrier, Predicate, Row, SHARED_BASE, Source, Step, each, lanes_where,
};

/// `SYNCS.PHASECHK`: whether the phase with a given parity has ended. The executor decides when to ask.
pub(crate) struct PhaseCheck {
    /// Whether it is a `try_wait`, which suspends the warp, and not a `test_wait`.
    pub(crate) suspends: bool,
    pub(crate) has_ended: Predicate,
    address: AddressSource,
    parity: Source,
}

/// What a [`PhaseCheck`] finds.
pub(crate) struct Phases {
    pub(crate) addresses: Lanes<u64>,
    pub(crate) locations: Lanes<Location>,
    /// The lanes whose phase has not ended.
    pub(crate) pending: u32,
}

impl PhaseCheck {
    /// Changes and records nothing.
    pub(crate) fn look(&self, step: &mut Step<'_>) -> Result<Phases, Fault> {
        let (addresses, parities) = (self.address.read_in_own_block(step), step.read(self.parity));
        let locations = locate_in_cluster(step, &addresses, 8)?;
        let goes_on = |&lane: &usize| Mbarrier::at(step.memory, locations[lane]).parity() == parities[lane] >> 31;
        Ok(Phases {
            addresses,
            locations,
            pending: step.lanes().filter(goes_on).fold(0, |lanes, lane| lanes | 1 << lane),
        })
    }
}

/// `SYNCS`.
pub(super) fn synchronize(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["64", "TRANS64"]);
    if decoder.flag("CCTL") {
        if decoder.required(&[("IVALL", true), ("IV", false)])? {
            return compute(|_| {});
        }
        let address = AddressSource::decode_in(decoder, Space::Shared)?;
        return compute(move |step| step.record(&address.read_in_own_block(step)));
    }
    if decoder.flag("PHASECHK") {
        let (suspends, has_ended) = (decoder.flag("TRYWAIT"), decoder.predicate()?);
        let (address, parity) = (AddressSource::decode_in(decoder, Space::Shared)?, decoder.integer()?);
        return Ok(Action::CheckPhase(PhaseCheck { suspends, has_ended, address, parity }));
    }
    if decoder.required(&[("EXCH", true), ("ARRIVE", false)])? { initialize(decoder) } else { arrive(decoder) }
}

fn initialize(decoder: &mut Decoder<'_>) -> Decoded {
    let (to, address) = (decoder.destination()?, AddressSource::decode_in(decoder, Space::Shared)?);
    let word = decoder.sized_integer(true)?;
    access(move |step| {
        let (addresses, words, mut olds) = (address.read_in_own_block(step), step.read_wide(word), [0; 32]);
        let locations = record_and_locate(step, &addresses, 8)?;
        step.lanes().for_each(|lane| olds[lane] = step.mbarriers.initialize(step.memory, locations[lane], words[lane]));
        step.record_value(&words);
        step.write_wide(to, &olds);
        step.activity.changed = true;
        Ok(())
    })
}

/// `A` and `T` in the modifier stand for arrivals and for bytes (transactions). `R` is the operand, and `X` minus that.
fn arrive(decoder: &mut Decoder<'_>) -> Decoded {
    type Counts = fn(u32) -> (u32, i64);
    let counts = decoder.choice::<Counts>(&[
        ("A1T0", |_| (1, 0)),
        ("ART0", |operand| (operand, 0)),
        ("A0T1", |_| (0, 1)),
        ("A0TR", |operand| (0, operand.into())),
        ("A0TX", |operand| (0, -i64::from(operand))),
    ]);
    let counts = counts.unwrap_or(|operand| (1, operand.into()));
    // Only the form without a result can reach another block.
    let (may_be_remote, leaves, gives_lanes) = (decoder.flag("RED"), decoder.flag("OPTOUT"), decoder.flag("TMASK"));
    let (to, address) = (decoder.destination()?, AddressSource::decode_in(decoder, Space::Shared)?);
    let operand = decoder.sized_integer(false)?;
    access(move |step| {
        let addresses = if may_be_remote { address.read_in_cluster(step) } else { address.read_in_own_block(step) };
        let (locations, operands, mut olds) =
            (record_and_locate(step, &addresses, 8)?, step.read_wide(operand), [0; 32]);
        for lane in step.lanes() {
            let (count, bytes) = counts(operands[lane] as u32);
            olds[lane] = step.arrive(locations[lane], Arrival { count, bytes, leaves }, 0);
        }
        if operand.low.constant().is_none() {
            step.record_value(&operands);
        }
        if gives_lanes {
            // From the first lane's old word and the lanes that share it, the code works out what each has found.
            let peers = each(|lane| step.mask & lanes_where(|other| addresses[other] == addresses[lane]));
            olds = each(|lane| olds[peers[lane].trailing_zeros() as usize % 32] >> 32 << 32 | u64::from(peers[lane]));
        }
        step.write_wide(to, &olds);
        Ok(())
    })
}

/// `ARRIVES`: each lane arrives when its `LDGSTS` have completed, which here they already have. With `.TRANSCNT`, it
/// settles the one byte that a `SYNCS` has announced instead.
pub(super) fn arrive_after_copies(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.hints(&["LDGSTSBAR", "64"]);
    let arrival =
        decoder.choice(&[("ARVCNT", Arrival { count: 1, ..Arrival::default() }), ("TRANSCNT", Arrival::of_data(1))]);
    let address = AddressSource::decode_in(decoder, Space::Shared)?;
    access(move |step| {
        let locations = record_and_locate(step, &address.read_in_own_block(step), 8)?;
        match arrival {
            Some(arrival) => step.lanes().for_each(|lane| _ = step.arrive(locations[lane], arrival, 0)),
            None => arrive_once_before_hopper(step, &locations, Row::SINK),
        }
        Ok(())
    })
}

/// `STAS` and `REDAS` write to any block of the cluster, and count the bytes on an mbarrier there. Their pair of
/// registers holds the two addresses.
pub(super) fn store_and_complete(decoder: &mut Decoder<'_>) -> Decoded {
    let update = (decoder.mnemonic == "REDAS").then(|| decoder.required(&Update::NAMES[..8])).transpose()?;
    let reduction = update.map(|update| Reduction { update, element: Element::decode(decoder) });
    let is_wide = reduction.is_some_and(|reduction| reduction.element.is_wide());
    let bytes = if is_wide { 8 } else { Width::decode(decoder).bytes };
    let (address, from) = (AddressSource::decode_in(decoder, Space::Shared)?, decoder.row()?);
    access(move |step| {
        let targets = record_and_locate(step, &address.read_in_cluster(step), bytes)?;
        let mbarriers = record_and_locate(step, &address.second_of_pair().read_in_cluster(step), 8)?;
        for lane in step.lanes() {
            let data = [0, 1, 2, 3].map(|word| step.registers.row(from.plus(word))[lane]);
            write(step, targets[lane], &data, bytes as usize, reduction);
            step.arrive(mbarriers[lane], Arrival::of_data(bytes.into()), 0);
        }
        Ok(())
    })
}

fn record_and_locate(step: &mut Step<'_>, addresses: &Lanes<u64>, bytes: u32) -> Result<Lanes<Location>, Fault> {
    step.record(addresses);
    locate_in_cluster(step, addresses, bytes)
}

fn locate_in_cluster(step: &mut Step<'_>, addresses: &Lanes<u64>, bytes: u32) -> Result<Lanes<Location>, Fault> {
    step.locate(
        Access { space: Space::Generic, bytes, writes: true },
        step.mask,
        &each(|lane| SHARED_BASE + addresses[lane]),
    )
}

/// `ATOMS.ARRIVE`. It changes only the high word, which is the one that warps poll, so the trace has that address.
pub(super) fn arrive_before_hopper(decoder: &mut Decoder<'_>) -> Decoded {
    decoder.required(&[("64", ())])?;
    let (to, address) = (decoder.destination()?, AddressSource::decode_in(decoder, Space::Shared)?);
    access(move |step| {
        address.plus(4).locate(step, 4, true)?;
        let locations = locate_in_cluster(step, &address.read(step), 8)?;
        arrive_once_before_hopper(step, &locations, to);
        Ok(())
    })
}

/// The last arrival carries into the parity, and starts the next phase. Each lane gets the word that it has found.
fn arrive_once_before_hopper(step: &mut Step<'_>, locations: &Lanes<Location>, to: Row) {
    const COUNT: u64 = (1 << 31) - 1;
    let arrive = |barrier: u64| {
        let barrier = barrier.wrapping_add(1 << 32);
        if barrier >> 32 & COUNT == 0 { barrier | (barrier.wrapping_sub(1 << 30) & COUNT) << 32 } else { barrier }
    };
    let mut olds = [0; 32];
    step.lanes().for_each(|lane| olds[lane] = step.memory.update(locations[lane], true, arrive).0);
    step.write_wide(to, &olds);
    step.activity.changed = true;
}
