//! Works out what warps waited for, from the order of their records. The probes see no values in memory.
//!
//! A write is reported before it happens, and a read has happened when its warp reports again. So the writes to a word
//! that were reported by then include the one that ended a wait, and none that depends on the waiter's going on.
//!
//! A read is held back with the steps that follow it. If the warp comes to the same read again and has achieved nothing
//! on the way, that round was a failed poll, and is dropped. Anything that other warps could notice releases the steps.

use rustc_hash::{FxHashMap, FxHashSet};
use warpline_parser::{Class, Code, Launch, Mask, Opcode, Register, Space};

use super::items::Step;
use crate::error::Result;
use crate::recorder::Caveat;
use crate::roles::{Role, roles};

/// A loop of more instructions than this is not taken for a poll.
const LONGEST_ROUND: u32 = 128;

/// The part of each instruction of a kernel in its waits.
pub(super) struct Roles(Vec<Part>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    /// Other warps cannot tell whether it was executed.
    Private,
    Sleep,
    /// A read that may be a poll. If it `waits`, the code shows that it is. One that `swaps` writes its word too.
    Read {
        space: Space,
        waits: bool,
        swaps: bool,
    },
    /// A check of an mbarrier's phase. The model needs only its parity.
    Check,
    /// If it `signals`, it is counted even before any warp has polled its word.
    Write {
        space: Space,
        signals: bool,
    },
    /// Anything else that no failed poll does, such as a barrier.
    Progress,
}

impl Roles {
    /// There are none for a kernel that has no polls, mbarriers or sleeps.
    pub(super) fn of(code: &Code) -> Option<Self> {
        let opcodes: Vec<_> = code.instructions.iter().map(|instruction| Opcode::parse(&instruction.opcode)).collect();
        let part = |(index, role): (usize, Role)| {
            let (instruction, opcode) = (&code.instructions[index], &opcodes[index]);
            let space = opcode.space.unwrap_or(Space::Generic);
            match role {
                Role::Read { is_atomic: true, waits: true, .. } => {
                    let changes_nothing = instruction.sources.last().is_some_and(|operand| operand.is_constant())
                        && (opcode.has("ADD") || opcode.has("OR"));
                    Part::Read { space, waits: true, swaps: !changes_nothing }
                }
                Role::Read { is_atomic: false, waits, .. } => Part::Read { space, waits, swaps: false },
                Role::Read { signals, .. } | Role::Write { signals } => Part::Write { space, signals },
                _ if opcode.has("PHASECHK") => Part::Check,
                _ if opcode.mnemonic == "NANOSLEEP" => Part::Sleep,
                _ if matches!(opcode.class, Class::Barrier | Class::Exit | Class::Asynchronous | Class::AsyncCopy) => {
                    Part::Progress
                }
                _ => Part::Private,
            }
        };
        let parts: Vec<_> = roles(code, &opcodes).into_iter().enumerate().map(part).collect();
        let has_waits = parts.iter().any(|part| matches!(part, Part::Read { waits: true, .. } | Part::Sleep));
        (has_waits || opcodes.iter().any(|opcode| opcode.mnemonic == "SYNCS")).then_some(Self(parts))
    }

    /// The parts of the instructions of a step that any lane executes.
    fn within(&self, step: &Step) -> &[Part] {
        let length = if step.run.mask.is_empty() { 0 } else { step.run.length as usize };
        &self.0[step.run.first as usize..][..length]
    }

    /// That of the step's site. An instruction with an address is alone in its step.
    fn of_site(&self, step: &Step) -> Part {
        match self.within(step).first() {
            Some(Part::Read { .. } | Part::Write { .. } | Part::Check) if step.addresses.is_empty() => Part::Progress,
            part => part.copied().unwrap_or(Part::Private),
        }
    }
}

pub(super) struct Waits<'a> {
    code: &'a Code,
    roles: &'a Roles,
    words: Words<'a>,
    /// The steps of each warp from its first read that may yet turn out to have failed.
    held: FxHashMap<(u64, u32), Vec<Step>>,
    /// The instructions that have failed as polls, although the code did not show them to be any.
    polls: FxHashSet<u32>,
    has_waited: bool,
}

impl<'a> Waits<'a> {
    pub(super) fn new(launch: &'a Launch, code: &'a Code, roles: &'a Roles) -> Self {
        let words = Words { launch, writes: FxHashMap::default() };
        Self { code, roles, words, held: FxHashMap::default(), polls: FxHashSet::default(), has_waited: false }
    }

    /// Takes the next step of a warp, and calls `write` with those of its steps that are then certain.
    pub(super) fn push(
        &mut self,
        warp: (u64, u32),
        mut step: Step,
        write: &mut impl FnMut(&Step) -> Result<()>,
    ) -> Result<()> {
        let (block, mut held) = (warp.0, self.held.remove(&warp).unwrap_or_default());
        // The warp's last read has happened by now.
        if let Some(last) = held.last_mut()
            && let Part::Read { space, waits, swaps: false } = self.roles.of_site(last)
            && (waits || self.polls.contains(&last.run.first))
        {
            self.has_waited = true;
            self.words.visit(block, last, space, Visit { waits: true, writes: false, watches: true });
        }
        let part = self.roles.of_site(&step);
        let is_read = matches!(part, Part::Read { .. } | Part::Check);
        if is_read && let Some(earlier) = held.iter().rposition(|earlier| repeats(&step, earlier)) {
            match self.failed_round(&held[earlier..]) {
                Some(slept) => {
                    self.polls.insert(step.run.first);
                    step.detail.pause_nanoseconds = slept;
                    held.truncate(earlier);
                }
                None => self.release(block, &mut held, write)?,
            }
        }
        let is_noticed = |part: &Part| matches!(part, Part::Write { .. } | Part::Progress);
        let is_noticed = is_noticed(&part) || self.roles.within(&step).iter().any(is_noticed);
        if is_noticed || held.iter().map(|step| step.run.length).sum::<u32>() > 2 * LONGEST_ROUND {
            self.release(block, &mut held, write)?;
        }
        if let Part::Write { space, signals } = part {
            self.words.visit(block, &mut step, space, Visit { waits: false, writes: true, watches: signals });
        }
        if held.is_empty() && !is_read {
            return write(&step);
        }
        held.push(step);
        self.held.insert(warp, held);
        Ok(())
    }

    /// Writes the held steps. A swap among them is now known to have succeeded, and nobody has yet seen what follows it.
    fn release(&mut self, block: u64, held: &mut Vec<Step>, write: &mut impl FnMut(&Step) -> Result<()>) -> Result<()> {
        for mut step in held.drain(..) {
            let part = self.roles.of_site(&step);
            if let Part::Read { space, swaps: true, .. } = part {
                self.has_waited = true;
                self.words.visit(block, &mut step, space, Visit { waits: true, writes: true, watches: true });
            }
            if matches!(part, Part::Read { .. }) && step.detail.waits.is_empty() {
                step.detail.pause_nanoseconds = 0;
            }
            write(&step)?;
        }
        Ok(())
    }

    /// If a round that starts with a read was a failed poll, gives the nanoseconds that it slept.
    fn failed_round(&self, round: &[Step]) -> Option<u64> {
        let is_one_path = round.iter().all(|step| step.active.0 & !round[0].active.0 == 0);
        let executed = || {
            let runs = round.iter().map(|step| step.run).filter(|run| !run.mask.is_empty());
            runs.flat_map(|run| run.first..run.first + run.length).map(|index| index as usize)
        };
        let sleeps = || executed().filter(|&index| self.roles.0[index] == Part::Sleep);
        // The delay that a poll hands on from round to round is no achievement.
        let is_poll = !matches!(self.roles.of_site(&round[0]), Part::Read { waits: false, .. });
        let backs_off = is_poll && sleeps().next().is_some();
        // A round that takes one lock and fails at the next is not futile.
        let swaps_more =
            round[1..].iter().any(|step| matches!(self.roles.of_site(step), Part::Read { swaps: true, .. }));
        let is_short = executed().count() <= LONGEST_ROUND as usize;
        let is_futile = is_one_path && is_short && !swaps_more && (backs_off || !accumulates(self.code, executed()));
        let in_code = sleeps().filter_map(|index| self.code.instructions[index].immediates.last());
        let in_registers = round[1..].iter().filter(|step| self.roles.of_site(step) == Part::Sleep);
        is_futile.then(|| {
            in_code.map(|&time| time.max(0) as u64).chain(in_registers.map(|step| step.detail.pause_nanoseconds)).sum()
        })
    }

    pub(super) fn finish_block(&mut self, block: u64) {
        if self.words.launch.blocks_per_cluster() == 1 {
            self.words.writes.remove(&Some(block));
        }
    }

    pub(super) fn caveat(&self) -> Option<Caveat> {
        let message = "the kernel polls memory or uses compare-and-swap, and its waits were inferred from the order in \
                       which the probes reported; some failed polls may remain, and a wait for the host or for \
                       another kernel takes no time";
        self.has_waited.then(|| Caveat::new("inferred waits", message))
    }
}

fn repeats(step: &Step, earlier: &Step) -> bool {
    (step.run, &step.addresses, &step.detail.values) == (earlier.run, &earlier.addresses, &earlier.detail.values)
}

/// Whether a round of these instructions works out a register from what the round before left in it, as a counter does.
/// What a read gives is new in every round.
fn accumulates(code: &Code, round: impl Iterator<Item = usize> + Clone) -> bool {
    let instructions = round.map(|index| &code.instructions[index]);
    let written = instructions.clone().flat_map(|instruction| &instruction.destinations);
    // The registers whose value comes from the round before.
    let mut inherited: FxHashSet<Register> = written.copied().filter(|register| !register.is_constant()).collect();
    for instruction in instructions {
        let is_read = matches!(Opcode::parse(&instruction.opcode).class, Class::Load | Class::Atomic);
        let inherits = !is_read && instruction.sources.iter().any(|source| inherited.contains(source));
        for &register in instruction.destinations.iter().filter(|register| !register.is_constant()) {
            _ = if inherits { inherited.insert(register) } else { inherited.remove(&register) };
        }
    }
    !inherited.is_empty()
}

/// The words that warps may wait for.
struct Words<'a> {
    launch: &'a Launch,
    /// The marked writes of each: for the shared memory of each cluster or lone block, and for global memory.
    writes: FxHashMap<Option<u64>, FxHashMap<u64, u32>>,
}

#[derive(Clone, Copy)]
struct Visit {
    waits: bool,
    writes: bool,
    /// Whether its words are counted from now on, if they were not before.
    watches: bool,
}

impl Words<'_> {
    /// Gives a step of `block` its waits and signals.
    fn visit(&mut self, block: u64, step: &mut Step, space: Space, visit: Visit) {
        let (launch, mut visited) = (self.launch, Vec::new());
        let (cluster, rank) = launch.place_in_cluster(block);
        let window = |address: u64, base: u64| address.wrapping_sub(base) / Launch::WINDOW_BYTES;
        for (lane, &address) in step.run.mask.lanes().zip(&step.addresses[0]) {
            let (scope, address) = match space {
                Space::Shared => {
                    (Some(cluster), u64::from(rank) * Launch::WINDOW_BYTES + address % Launch::WINDOW_BYTES)
                }
                Space::Generic if window(address, launch.shared_base) < launch.blocks_per_cluster() => {
                    (Some(cluster), address - launch.shared_base)
                }
                Space::Generic if window(address, launch.local_base) == 0 => continue,
                Space::Local => continue,
                Space::Generic | Space::Global => (None, address),
            };
            let (words, word) = (self.writes.entry(scope).or_default(), address & !3);
            if !visit.watches && !words.contains_key(&word) || visited.contains(&(scope, word)) {
                continue;
            }
            visited.push((scope, word));
            let writes = words.entry(word).or_default();
            step.detail.waits.extend((visit.waits && *writes > 0).then_some((lane as u8, *writes)));
            if visit.writes {
                *writes = writes.saturating_add(1);
                step.detail.signals = Mask(step.detail.signals.0 | 1 << lane);
            }
        }
    }
}
