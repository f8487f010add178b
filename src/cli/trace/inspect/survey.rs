//! Counts what a whole trace holds: kernels, host commands, opcodes, address encodings, bytes and caveats.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::process::ExitStatus;

use anyhow::Result;
use warpline_parser::{Addresses, Batch, Command, Kernel, Mask, NvtxRange, Opcode, Trace};

use crate::io::Table;
use crate::io::names::ShortNames;
use crate::io::number::{bytes, counted, decimal, grouped, percent, ratio};
use crate::io::text::printable;
use crate::report::{KernelCaveats, SUBSTITUTE_MEANING, doubt_mark, marked, substitute_mark};

const NAME_WIDTH: usize = 52;
const NAME_COLUMN: usize = 1;
const OPCODES_SHOWN: usize = 20;
const ENCODINGS: [&str; 3] = ["base alone (one lane)", "base and stride", "base and deltas"];

pub(super) struct Survey {
    /// The cells of each launch, with its mangled name.
    kernels: Vec<[String; 13]>,
    kernel_count: u64,
    substitutes: u64,
    /// Whether no launch of the trace was skipped.
    is_whole: bool,
    host_commands: BTreeMap<&'static str, u64>,
    by_mnemonic: BTreeMap<String, u64>,
    /// Operands and their lanes, for each of [`ENCODINGS`].
    encodings: [(u64, u64); 3],
    files: u64,
    file_bytes: u64,
    device: Option<String>,
    exit_status: Option<ExitStatus>,
    is_partial: bool,
    run_caveats: Vec<String>,
    kernel_caveats: KernelCaveats,
}

impl Survey {
    pub(super) fn of(mut trace: Trace) -> Result<Self> {
        let mut survey = Self {
            kernels: Vec::new(),
            kernel_count: 0,
            substitutes: 0,
            is_whole: true,
            host_commands: BTreeMap::new(),
            by_mnemonic: BTreeMap::new(),
            encodings: Default::default(),
            files: trace.files().len() as u64,
            file_bytes: trace.files().iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum(),
            device: trace.device().map(String::from),
            exit_status: trace.exit_status(),
            is_partial: !trace.is_complete(),
            run_caveats: Vec::new(),
            kernel_caveats: KernelCaveats::default(),
        };
        for command in &mut trace {
            match command? {
                Command::Launch(kernel) => survey.add_kernel(&kernel)?,
                other => *survey.host_commands.entry(kind(&other)).or_default() += 1,
            }
        }
        survey.is_whole = survey.kernel_count == trace.kernel_count();
        survey.run_caveats = trace.warnings().about_the_run();
        Ok(survey)
    }

    pub(super) fn has_kernels(&self) -> bool {
        self.kernel_count > 0
    }

    fn add_kernel(&mut self, kernel @ Kernel { launch, code, blocks }: &Kernel) -> Result<()> {
        let (mut executions, mut lanes, mut batch) = (vec![0; code.instructions.len()], 0, Batch::default());
        for n in 0..blocks.count() {
            for mut warp in blocks.open(n)?.warps {
                while warp.read_more(&mut batch)? {
                    for step in batch.instructions(code) {
                        executions[step.index as usize] += 1;
                        lanes += step.mask.count() as u64;
                        step.addresses().for_each(|addresses| self.add_operand(addresses, step.mask));
                    }
                }
            }
        }
        for (instruction, &count) in code.instructions.iter().zip(&executions).filter(|(_, count)| **count > 0) {
            *self.by_mnemonic.entry(Opcode::parse(&instruction.opcode).mnemonic.to_owned()).or_default() += count;
        }
        let has_control = code.instructions.iter().any(|instruction| instruction.control.is_some());
        let total = executions.iter().sum();
        let caveats: Vec<_> = launch.caveats().map(String::from).collect();
        self.kernel_caveats.add(launch.id, &caveats);
        self.is_partial |= kernel.is_partial();
        self.kernel_count += 1;
        self.substitutes += u64::from(launch.is_substitute);
        self.kernels.push([
            launch.id.to_string(),
            code.name.clone(),
            launch.grid.to_string(),
            launch.block.to_string(),
            launch.registers.to_string(),
            grouped(launch.shared_bytes.into()),
            launch.stream.0.to_string(),
            format!("sm_{}", code.architecture),
            if has_control { "yes" } else { "no" }.to_owned(),
            grouped(total),
            decimal(ratio(lanes, total), 1),
            marked(
                substitute_mark(launch.is_substitute).to_owned(),
                doubt_mark(kernel.is_partial(), !caveats.is_empty()),
            ),
            if launch.ranges.is_empty() { String::new() } else { format!("in {}", NvtxRange::path(&launch.ranges)) },
        ]);
        Ok(())
    }

    fn add_operand(&mut self, addresses: Addresses<'_>, mask: Mask) {
        let (operands, lanes) = &mut self.encodings[match addresses {
            _ if mask.count() == 1 => 0,
            Addresses::Strided { .. } => 1,
            Addresses::Deltas { .. } => 2,
        }];
        *operands += 1;
        *lanes += mask.count() as u64;
    }

    fn instructions(&self) -> u64 {
        self.by_mnemonic.values().sum()
    }

    fn kernel_table(&self) -> Table {
        let titles = [
            ">id",
            "kernel",
            "grid",
            "block",
            ">registers",
            ">shared",
            ">stream",
            "code",
            "control bits",
            ">warp instructions",
            ">lanes",
            "",
            "",
        ];
        let names = ShortNames::new(self.kernels.iter().map(|cells| cells[NAME_COLUMN].as_str()), NAME_WIDTH);
        let mut table = Table::new(&titles);
        for cells in &self.kernels {
            let mut cells = cells.each_ref().map(String::as_str);
            cells[NAME_COLUMN] = names.get(cells[NAME_COLUMN]);
            table.row(cells);
        }
        table
    }

    fn mix(&self) -> Table {
        let mut table = Table::new(&["instruction mix", "class", ">warp instructions", ">share"]);
        let mut rows: Vec<_> = self.by_mnemonic.iter().map(|(mnemonic, &count)| (mnemonic, count)).collect();
        rows.sort_by_key(|&(_, count)| Reverse(count));
        let mut add =
            |name, class, count| table.row([name, class, grouped(count), percent(ratio(count, self.instructions()))]);
        let (shown, others) = rows.split_at(rows.len().min(OPCODES_SHOWN));
        shown.iter().for_each(|&(name, count)| add(name.clone(), format!("{:?}", Opcode::parse(name).class), count));
        if !others.is_empty() {
            add(counted(others.len() as u64, "other"), String::new(), others.iter().map(|(_, count)| count).sum());
        }
        table
    }

    fn encodings(&self) -> Table {
        let mut table = Table::new(&["address encoding", ">operands", ">share", ">addresses"]);
        let all = self.encodings.iter().map(|(operands, _)| operands).sum();
        for (name, (operands, lanes)) in ENCODINGS.into_iter().zip(self.encodings) {
            table.row([name.to_owned(), grouped(operands), percent(ratio(operands, all)), grouped(lanes)]);
        }
        table
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernels, instructions) = (counted(self.kernel_count, "kernel"), self.instructions());
        let mark = if self.is_partial { " (partial)" } else { "" };
        writeln!(f, "{kernels}, {}{mark}", counted(instructions, "warp instruction"))?;
        if let Some(device) = &self.device {
            writeln!(f, "device: {}", printable(device))?;
        }
        if let Some(status) = self.exit_status {
            writeln!(f, "exit status: {}", status.code().map_or_else(|| status.to_string(), |code| code.to_string()))?;
        }
        write!(f, "size: {} in {}", bytes(self.file_bytes), counted(self.files, "file"))?;
        if let Some(bits) = ratio(8 * self.file_bytes, instructions).filter(|_| self.is_whole) {
            write!(f, ", {bits:.2} bits for each warp instruction")?;
        }
        let commands: Vec<_> =
            self.host_commands.iter().map(|(kind, &count)| format!("{kind} {}", grouped(count))).collect();
        writeln!(f, "\nhost commands: {}", if commands.is_empty() { "none".to_owned() } else { commands.join(", ") })?;
        if self.substitutes > 0 {
            writeln!(f, "substitutes: {}; each is {SUBSTITUTE_MEANING}", grouped(self.substitutes))?;
        }
        for caveat in self.run_caveats.iter().cloned().chain(self.kernel_caveats.sentences()) {
            writeln!(f, "caveat: {}", printable(&caveat))?;
        }
        if self.has_kernels() {
            write!(f, "\n{}\n{}\n{}", self.kernel_table(), self.mix(), self.encodings())?;
        }
        Ok(())
    }
}

fn kind(command: &Command) -> &'static str {
    match command {
        Command::Copy { .. } => "copies",
        Command::Memset { .. } => "memsets",
        Command::Allocate { .. } | Command::AllocateHost { .. } | Command::Free { .. } => "allocations and frees",
        Command::CreateStream { .. } => "new streams",
        Command::RecordEvent { .. } => "events",
        Command::SetPersistingL2 { .. } | Command::ResetPersistingL2 => "settings of L2",
        Command::Skipped { .. } => "footprints of skipped launches",
        _ => "waits",
    }
}
