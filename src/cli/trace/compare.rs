//! `trace compare`: whether two traces of one program hold the same warps, as those of the two back ends should.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use warpline_parser::{Batch, Command, Instruction, Kernel, Trace, WARP_SIZE, WarpReader};

use crate::io::number::counted;
use crate::io::{self, text};

/// Say whether two traces of a program hold the same instructions, lanes and addresses for every warp
///
/// The order within a warp does not count, since divergent paths may run in either order. An address counts by its
/// place in its allocation, and outside them all by its distance from the first lane's. The status is 1 if they differ.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trace compare on-gpu.wtrace on-cpu.wtrace")]
pub(super) struct Arguments {
    /// A trace
    first: PathBuf,
    /// Another trace of the same program
    second: PathBuf,
    /// Compare only the instructions that have addresses, and not those that wait for an mbarrier
    #[arg(long)]
    accesses: bool,
}

/// The size and the number of each allocation, by its address.
type Allocations = BTreeMap<u64, (u64, u64)>;

/// How often a warp executed each instruction, and a sum of the hashes of its lanes and addresses.
type Summary = BTreeMap<Place, (u64, u64)>;

/// A function and a PC.
type Place = (u32, u32);

pub(super) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (first, second) = (kernels(&arguments.first)?, kernels(&arguments.second)?);
    let mut differences = Vec::new();
    if first.len() != second.len() {
        differences.push(format!("the traces have {} and {}", first.len(), counted(second.len() as u64, "kernel")));
    }
    for (first, second) in first.iter().zip(&second) {
        let (id, name) = (first.0.launch.id, text::demangle(&first.0.code.name));
        let difference = first_difference([first, second], arguments.accesses)?;
        differences.extend(difference.map(|difference| format!("launch {id} ({name}): {difference}")));
    }
    if differences.is_empty() {
        io::print(format_args!("the traces agree on {}\n", counted(first.len() as u64, "kernel")))?;
        return Ok(ExitCode::SUCCESS);
    }
    differences.iter().try_for_each(|line| io::print(format_args!("{}\n", text::printable(line))))?;
    Ok(ExitCode::FAILURE)
}

/// Each kernel of a trace, with the allocations that exist when it starts.
fn kernels(path: &Path) -> Result<Vec<(Kernel, Allocations)>> {
    let (mut kernels, mut allocations, mut allocated) = (Vec::new(), Allocations::new(), 0);
    for command in Trace::open(path)? {
        match command? {
            Command::Launch(kernel) => kernels.push((kernel, allocations.clone())),
            Command::Allocate { address, bytes } => {
                allocated += 1;
                allocations.insert(address, (bytes, allocated));
            }
            Command::Free { address } => _ = allocations.remove(&address),
            _ => {}
        }
    }
    Ok(kernels)
}

fn first_difference(sides: [&(Kernel, Allocations); 2], only_accesses: bool) -> Result<Option<String>> {
    let [(first, _), (second, _)] = sides;
    let shape = |it: &Kernel| {
        (it.code.name.clone(), it.launch.grid, it.launch.block, it.launch.blocks_per_cluster(), it.blocks.count())
    };
    if shape(first) != shape(second) {
        return Ok(Some("the other trace has another kernel there, or other blocks".to_owned()));
    }
    let place = |instruction: &Instruction| (instruction.function, instruction.pc);
    // Addresses count only where both traces have them.
    let operands: BTreeMap<_, _> = first.code.instructions.iter().map(|at| (place(at), at.address_operands)).collect();
    let mut common = operands.clone();
    common.extend(
        second
            .code
            .instructions
            .iter()
            .map(|at| (place(at), at.address_operands.min(operands.get(&place(at)).copied().unwrap_or(0)))),
    );
    let summarize = |(kernel, allocations): &(Kernel, Allocations), reader: &mut dyn WarpReader| {
        let (mut summary, mut batch) = (Summary::new(), Batch::default());
        while reader.read_more(&mut batch)? {
            for step in batch.instructions(&kernel.code) {
                let operands = common[&place(step.instruction)];
                if only_accesses && (operands == 0 || step.instruction.opcode.contains("PHASECHK")) {
                    continue;
                }
                let hash = step.addresses().take(operands.into()).fold(mix(0, step.mask.0.into()), |hash, operand| {
                    hash_addresses(hash, operand.decode(step.mask, &mut [0; WARP_SIZE]), allocations)
                });
                let (count, sum) = summary.entry(place(step.instruction)).or_default();
                (*count, *sum) = (*count + 1, sum.wrapping_add(hash));
            }
        }
        anyhow::Ok(summary)
    };
    for n in 0..first.blocks.count() {
        let (ours, theirs) = (first.blocks.open(n)?, second.blocks.open(n)?);
        let block = first.launch.grid.position_of(ours.index);
        for (warp, (mut ours, mut theirs)) in ours.warps.into_iter().zip(theirs.warps).enumerate() {
            let (ours, theirs) = (summarize(sides[0], &mut *ours)?, summarize(sides[1], &mut *theirs)?);
            let Some(at) = ours.keys().chain(theirs.keys()).filter(|at| ours.get(at) != theirs.get(at)).min() else {
                continue;
            };
            let how = match [&ours, &theirs].map(|summary| summary.get(at).map_or(0, |&(count, _)| count)) {
                [ours, theirs] if ours == theirs => "with other lanes or addresses".to_owned(),
                [ours, theirs] => format!("{} in the first trace and {theirs} in the second", counted(ours, "time")),
            };
            return Ok(Some(format!("block {block}, warp {warp} executes PC {:#06x} {how}", at.1)));
        }
    }
    Ok(None)
}

fn hash_addresses(hash: u64, addresses: &[u64], allocations: &Allocations) -> u64 {
    addresses.iter().fold(hash, |hash, &address| match allocations.range(..=address).next_back() {
        Some((start, &(bytes, number))) if address - start < bytes => mix(mix(hash, number), address - start),
        _ => mix(hash, address.wrapping_sub(addresses[0])),
    })
}

fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}
