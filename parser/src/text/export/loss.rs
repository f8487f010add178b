//! What version 5 cannot hold, and what it holds but Accel-Sim cannot run.

use super::line::{MOST_DESTINATIONS, MOST_SOURCES, general};
use crate::{Class, Instruction, Kernel, Opcode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Loss {
    #[error(
        "Accel-Sim skips all host commands but copies to the device, so it may overlap kernels that waited for each \
         other; Warpline reads them back"
    )]
    Commands,
    #[error("version 5 has no place for predicates and uniform registers; they were left out")]
    Registers,
    #[error("version 5 holds one immediate of 32 bits; the low half of the last was kept")]
    Immediates,
    #[error("version 5 has no place for the names of source files; the line numbers were kept")]
    SourceFiles,
    #[error("version 5 holds only the global addresses of LDGSTS; the shared ones were left out")]
    SharedSide,
    #[error("version 5 holds one address for each lane of TEX; that of the last texel that it blends was kept")]
    Texels,
    #[error(
        "version 5 has no place for waits, sleeps, cache policies, register values, TMA transfers and GMMA groups; \
         they were left out"
    )]
    Details,
    #[error(
        "Accel-Sim ignores clusters, and a launch's parent, context, carve-out, priority and access policy window; \
         Warpline reads them back"
    )]
    Launch,
    #[error("Accel-Sim ignores NVTX ranges, and that a kernel is a substitute; Warpline reads them back")]
    Origin,
    #[error("control.tsv has one row for each PC, so the control bits of functions that share PCs were left out")]
    Control,
    #[error(
        "Accel-Sim stops at more than 1 destination or 4 sources; disassembled code was cut to that, imported code was not"
    )]
    ManyRegisters,
    #[error("Accel-Sim stops at a block that is missing or a warp that executes nothing, and this trace has them")]
    EmptyWarps,
}

impl Loss {
    pub fn of_instruction(instruction: &Instruction) -> impl Iterator<Item = Self> + use<> {
        let Instruction { destinations, sources, immediates, .. } = instruction;
        let (written, read) = (general(destinations).count(), general(sources).count());
        let is_wide = |&value: &i64| {
            instruction.has_all_operands() && i32::try_from(value).is_err() && u32::try_from(value).is_err()
        };
        let has_two = |class| instruction.address_operands == 2 && Opcode::parse(&instruction.opcode).class == class;
        found([
            (Self::Registers, instruction.guard.is_some() || written + read < destinations.len() + sources.len()),
            (Self::Immediates, immediates.len() > 1 || immediates.iter().any(is_wide)),
            (Self::SourceFiles, instruction.line.is_some_and(|line| line.file.is_some())),
            (Self::SharedSide, has_two(Class::AsyncCopy)),
            (Self::Texels, has_two(Class::Texture)),
            (Self::Details, instruction.closes_group),
            (Self::ManyRegisters, written > MOST_DESTINATIONS || read > MOST_SOURCES),
        ])
    }

    pub fn of_launch(Kernel { launch, blocks, .. }: &Kernel) -> impl Iterator<Item = Self> + use<> {
        found([
            (Self::Launch, launch.cluster.is_some()),
            (Self::Launch, launch.parent.is_some() || launch.context > 0 || launch.carveout_percent.is_some()),
            (Self::Launch, launch.priority != 0 || launch.access_window.is_some()),
            (Self::Origin, launch.is_substitute || !launch.ranges.is_empty()),
            (Self::EmptyWarps, blocks.count() < launch.grid.volume()),
        ])
    }
}

fn found<const N: usize>(checks: [(Loss, bool); N]) -> impl Iterator<Item = Loss> {
    checks.into_iter().filter_map(|(loss, is_there)| is_there.then_some(loss))
}
