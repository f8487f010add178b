//! Reads the commands of a `.wtrace`, in order.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::blocks::StoredBlocks;
use super::code;
use super::columns::{Cursor, Decoded};
use super::directory::Directory;
use super::file::SectionFile;
use super::index::{self, Index};
use super::section::{CODE, HOST, LAUNCH, RUN, Section, first_column};
use super::site::Sites;
use crate::common::format_reader::{FormatReader, Item, OnDamage, Selection, Unread};
use crate::common::host_schema::StoredHost;
use crate::common::recent::{RecentCache, code_bytes};
use crate::common::run_info::RunInfo;
use crate::common::schema::{CodeHeader, StoredAttributes, StoredLaunch, StoredOrigin, Summary};
use crate::common::{limits, metadata};
use crate::footprint::makes_lines_persist;
use crate::{Code, Command, Kernel, Launch, Result};

pub struct Reader {
    path: PathBuf,
    file: Arc<SectionFile>,
    summary: Summary,
    run: RunInfo,
    /// The offsets of the sections that are still to be read.
    entries: std::vec::IntoIter<u64>,
    /// What is left of the last section of host commands.
    host_commands: std::vec::IntoIter<StoredHost>,
    /// By the offset of their section.
    pub(super) codes: RecentCache<u64, (Arc<Code>, Arc<Sites>)>,
}

/// What the section of a launch says.
struct LaunchHeader {
    launch: Launch,
    /// The offset of its code.
    code: u64,
    instructions: u64,
    directory: Directory,
}

impl Reader {
    pub fn open(path: &Path, on_damage: OnDamage) -> Result<Self> {
        let mut file = SectionFile::open(path)?;
        let index = Index::of(&mut file, on_damage)?;
        Ok(Self::new(path, file, index))
    }

    pub(super) fn new(path: &Path, file: SectionFile, Index { summary, entries, run }: Index) -> Self {
        Self {
            path: path.to_owned(),
            file: Arc::new(file),
            summary,
            run,
            entries: entries.into_iter(),
            host_commands: Default::default(),
            codes: RecentCache::default(),
        }
    }

    fn header(&self, section: &Section) -> Result<LaunchHeader> {
        self.file.decode(section, LAUNCH, |contents| {
            let [header, spans, groups, frames, attributes, origin, sample] = Cursor::split(contents)?;
            let stored: StoredLaunch = metadata::decode(header.0)?;
            let attributes =
                if attributes.is_empty() { StoredAttributes::default() } else { metadata::decode(attributes.0)? };
            limits::ORIGIN_BYTES.check(origin.0.len())?;
            let origin = if origin.is_empty() { StoredOrigin::default() } else { metadata::decode(origin.0)? };
            let (code, instructions) = (stored.code, stored.warp_instructions);
            let sampled_from = (!sample.is_empty()).then(|| metadata::decode(sample.0)).transpose()?;
            let launch = Launch { sampled_from, ..origin.add_to(attributes.add_to(stored.into_launch())) };
            limits::check_launch(&launch)?;
            let directory = Directory::decode([spans, groups, frames], section.offset, launch.grid.volume())?;
            Ok(LaunchHeader { launch, code, instructions, directory })
        })
    }

    fn kernel(&mut self, LaunchHeader { launch, code, instructions, directory }: LaunchHeader) -> Result<Kernel> {
        let (code, sites) = self.code(code)?;
        let blocks =
            StoredBlocks::new(Arc::clone(&self.file), sites, directory, launch.warps_per_block(), instructions);
        Ok(Kernel { launch, code, blocks: Arc::new(blocks) })
    }

    fn code(&mut self, offset: u64) -> Result<(Arc<Code>, Arc<Sites>)> {
        if let Some(known) = self.codes.get(&offset) {
            return Ok(known.clone());
        }
        let locate = |cause| self.file.error(offset, cause);
        let (mut chain, mut next, mut instructions) = (Vec::new(), Some(offset), 0);
        while let Some(part) = next {
            let header: CodeHeader = self.file.read(part, CODE, first_column)?;
            chain.push(part);
            (next, instructions) = (header.extends, instructions + u64::from(header.instructions));
            limits::CODE_SECTIONS
                .check(chain.len())
                .and(limits::CODE_INSTRUCTIONS.check(instructions))
                .map_err(locate)?;
        }
        let mut code = Code::default();
        for &part in chain.iter().rev() {
            self.file.read(part, CODE, |contents| code::decode(contents, &mut code))?;
        }
        code::check(&code).map_err(locate)?;
        code.instructions.shrink_to_fit();
        let (sites, code) = (Arc::new(Sites::new(&code)), Arc::new(code));
        self.codes.insert(offset, (Arc::clone(&code), Arc::clone(&sites)), code_bytes(&code));
        Ok((code, sites))
    }
}

impl FormatReader for Reader {
    fn next(&mut self, selection: &Selection) -> Result<Option<Item>> {
        loop {
            if let Some(host) = self.host_commands.next() {
                return Ok(Some(Item::Command(host.into_command())));
            }
            let Some(offset) = self.entries.next() else { return Ok(None) };
            let section = self.file.whole_section(offset)?;
            match section.header.tag {
                HOST => self.host_commands = self.file.decode(&section, HOST, host_commands)?.into_iter(),
                LAUNCH => {
                    let header = self.header(&section)?;
                    let (id, makes_lines_persist) = (header.launch.id, makes_lines_persist(&header.launch));
                    return Ok(Some(match selection.takes_id(id) && selection.takes_ranges(&header.launch.ranges) {
                        true => Item::Command(Command::Launch(self.kernel(header)?)),
                        false => Item::Unread(Unread { id, place: offset, makes_lines_persist }),
                    }));
                }
                // Version 1 did not repeat its caveats at the end, so one between two launches is new.
                RUN | b'a'..=b'z' => {
                    self.run.caveats.extend(index::run_info(&self.file, &section)?.unwrap_or_default().caveats);
                }
                tag => {
                    let cause = format!("section {} needs a newer Warpline", tag.escape_ascii());
                    return Err(self.file.error(offset, cause));
                }
            }
        }
    }

    fn read_unread(&mut self, launch: &Unread) -> Result<Kernel> {
        self.kernel(self.header(&self.file.whole_section(launch.place)?)?)
    }

    fn run_info(&self) -> &RunInfo {
        &self.run
    }

    fn architecture(&self) -> Option<u32> {
        self.summary.first_architecture
    }

    fn kernel_count(&self) -> u64 {
        self.summary.kernels
    }

    fn warp_instructions(&self) -> Option<u64> {
        Some(self.summary.warp_instructions)
    }

    fn files(&self) -> &[PathBuf] {
        std::slice::from_ref(&self.path)
    }
}

fn host_commands(contents: &[u8]) -> Decoded<Vec<StoredHost>> {
    let [Cursor(commands)] = Cursor::split(contents)?;
    limits::HOST_BYTES.check(commands.len())?;
    metadata::decode_all(commands)
}
