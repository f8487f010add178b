//! The researchers' mechanisms of one SM, and what they are shown of its warps.

use std::ops::Range;

use warpline_parser::Space;

use super::blocks::Blocks;
use super::context::World;
use super::warp::Warp;
use crate::base::Cycle;
use crate::policy::{
    Candidates, Instance, L1Access, Level, LookUp, NextInstruction, Patience, Policies, Prefetches, Route, SmPolicy,
    WarpState,
};
use crate::program::{Action, Kind};

pub(crate) struct Mechanisms {
    instances: Vec<Instance<dyn SmPolicy>>,
    prefetches: Prefetches,
    /// Since the SM last issued, or got a warp.
    patience: Patience,
}

impl Mechanisms {
    pub fn new(sm: usize, policies: &Policies) -> Self {
        let instances = policies.sm.iter().map(|named| policies.make(named, sm)).collect();
        Self { instances, prefetches: Prefetches::default(), patience: Patience::default() }
    }

    #[inline]
    pub fn are_in_use(&self) -> bool {
        !self.instances.is_empty()
    }

    #[inline]
    pub fn tell(&mut self, mut tell: impl FnMut(&mut dyn SmPolicy)) {
        self.instances.iter_mut().for_each(|instance| tell(&mut *instance.policy));
    }

    /// Takes note that the SM has got on with its work.
    pub fn progress(&mut self, now: Cycle) {
        self.patience.since = now;
    }

    /// Those of the warps in `slots` that may issue. If none may, it gives the cycle in which to ask again.
    pub fn select<'a>(
        &mut self,
        slots: u32,
        state: &'a dyn Fn(usize) -> WarpState<'a>,
        now: Cycle,
    ) -> Result<u32, Cycle> {
        let mut candidates = Candidates { slots, state, cycle: now.0 };
        for Instance { policy, blame } in &mut self.instances {
            policy.select(&mut candidates);
            if candidates.slots == 0 {
                return Err(self.patience.retry(now).unwrap_or_else(|| {
                    let WarpState { launch, block, number_in_block, instruction, .. } = state(slots.ilog2() as usize);
                    blame.report(format_args!(
                        "starves the warps of an SM, which has issued nothing for {} cycles; it holds back warp \
                         {number_in_block} of block {block} of kernel {}, at `{instruction}`",
                        Patience::CYCLES,
                        launch.id
                    ));
                    Cycle::NEVER
                }));
            }
        }
        Ok(candidates.slots)
    }

    pub fn route(&mut self, access: &L1Access) -> Route {
        self.instances.iter_mut().map(|instance| instance.policy.route(access)).max().unwrap_or(Route::Usual)
    }

    pub fn looked_up(&mut self, access: &L1Access, outcome: LookUp) {
        self.instances.iter_mut().for_each(|instance| instance.policy.looked_up(access, outcome, &mut self.prefetches));
    }

    pub fn take_prefetches(&mut self) -> Vec<(Range<u64>, Level)> {
        std::mem::take(&mut self.prefetches.0)
    }
}

/// What a mechanism sees of a warp.
pub(super) fn state_of<'a>(warp: &'a Warp, blocks: &Blocks, world: &World<'a>, now: Cycle) -> WarpState<'a> {
    let loaded = &world.kernels[warp.kernel];
    let op = &loaded.program.ops[warp.index as usize];
    let next = match op.kind {
        Kind::Memory(memory) if memory.space == Space::Shared => NextInstruction::Shared,
        Kind::Memory(memory) if memory.action.is_atomic() => NextInstruction::Atomic,
        Kind::Memory(memory) if memory.action == Action::Store => NextInstruction::Store,
        Kind::Memory(_) => NextInstruction::Load,
        Kind::Barrier(_) => NextInstruction::Barrier,
        Kind::Branch { .. } | Kind::AbsoluteCall => NextInstruction::Branch,
        _ => NextInstruction::Other,
    };
    WarpState {
        cycle: now.0,
        number: warp.id.index(),
        sub_core: warp.id.sub_core(),
        launch: &loaded.kernel.launch,
        block: blocks.index(warp.block),
        number_in_block: warp.number,
        started_at: warp.started.0,
        issued: warp.issued,
        pc: loaded.pc(op).address(),
        next,
        instruction: &loaded.kernel.code.instructions[warp.index as usize],
        lanes: warp.mask,
        addresses: op.address_operands.checked_sub(1).and_then(|last| warp.addresses(last)),
    }
}
