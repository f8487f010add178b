//! Reads the commands of a kernel list, or the one launch of a kernel file.

use std::path::{Path, PathBuf};

use super::control::{self, ControlTable};
use super::kernel::{self, KernelReader};
use super::lines::Lines;
use super::list::{self, Entry, KernelFile, List};
use super::numbering::Numbering;
use crate::common::format_reader::{FormatReader, Item, OnDamage, Selection, Unread};
use crate::common::input::{Input, Stamp};
use crate::common::run_info::RunInfo;
use crate::footprint::makes_lines_persist;
use crate::{Command, Error, Kernel, Result};

/// What to do when the file of one launch is missing or damaged, and there are others.
const USE_THE_OTHERS: &str =
    "`replay --kernels` takes other launches, and `trace convert --salvage` keeps the earlier ones";

pub struct TextTrace {
    /// Every file that exists and is read: lists, kernels and control bits.
    paths: Vec<PathBuf>,
    kernel_files: Vec<KernelFile>,
    entries: std::vec::IntoIter<Entry>,
    kernel_count: u64,
    run: RunInfo,
    on_damage: OnDamage,
    has_begun: bool,
    reader: KernelReader,
    /// For launches that are not wanted, whose instructions must not join the code of those that are.
    other_reader: KernelReader,
    numbering: Numbering,
}

impl TextTrace {
    pub fn open(path: &Path, on_damage: OnDamage) -> Result<Self> {
        let (mut paths, list) = read_lists(path, on_damage)?;
        let kernel_paths = list.files.iter().filter(|file| file.stamp.is_ok()).map(|file| file.path.clone());
        paths.extend(kernel_paths);

        let mut control = None;
        if let Some((path, _)) = list::existing(paths[0].parent().unwrap_or(path), control::FILE_NAME) {
            // A salvage goes on with the rows before the damage. Each kernel that then lacks some gets a caveat.
            let read = control.insert(ControlTable::default()).read(&path);
            read.or_else(|damage| if on_damage == OnDamage::Stop { Ok(()) } else { Err(damage) })?;
            paths.push(path);
        }
        Ok(Self {
            paths,
            kernel_count: kernels(&list.entries).count() as u64,
            kernel_files: list.files,
            entries: list.entries.into_iter(),
            run: list.run,
            on_damage,
            has_begun: false,
            reader: KernelReader::new(control),
            other_reader: KernelReader::default(),
            numbering: Numbering::default(),
        })
    }

    /// Refuses at the start, and not hours into a replay, a list that lacks the file of a launch that is wanted.
    fn check_files(&self, selection: &Selection) -> Result<()> {
        if self.on_damage == OnDamage::Stop || self.kernel_files.iter().all(|file| file.stamp.is_ok()) {
            return Ok(());
        }
        let mut numbering = Numbering::default();
        let files = kernels(self.entries.as_slice()).map(|position| &self.kernel_files[position]);
        files
            .filter(|file| selection.takes_id(numbering.id_by_name(&file.path)))
            .try_for_each(|file| file.stamp.clone().map(drop))
            .map_err(|missing| missing.with_remedy(USE_THE_OTHERS))
    }

    /// Reads a launch if it is wanted. The file of one that is not may be missing or damaged.
    fn launch(&mut self, position: usize, selection: &Selection) -> Result<Item> {
        let file = &self.kernel_files[position];
        let (opened, context) = (file.open().and_then(kernel::open), self.numbering.context(&file.path));
        let id = match &opened {
            Ok((header, _)) => self.numbering.id(header.launch.id),
            Err(_) => self.numbering.id_by_name(&file.path),
        };
        let is_in_other_ranges =
            || opened.as_ref().is_ok_and(|(header, _)| !selection.takes_ranges(&header.launch.ranges));
        if !selection.takes_id(id) || is_in_other_ranges() {
            let makes_lines_persist = opened.is_ok_and(|(header, _)| makes_lines_persist(&header.launch));
            return Ok(Item::Unread(Unread { id, place: position as u64, makes_lines_persist }));
        }
        let (mut header, mut lines) = opened?;
        // An export has the context in the header, and not in the file's name.
        (header.launch.id, header.launch.context) = (id, header.launch.context.max(context));
        self.reader.read(&header, &mut lines).map(|kernel| Item::Command(Command::Launch(kernel)))
    }
}

impl FormatReader for TextTrace {
    fn next(&mut self, selection: &Selection) -> Result<Option<Item>> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.check_files(selection)?;
        }
        while let Some(entry) = self.entries.next() {
            let item = match entry {
                Entry::Host(command) => Ok(Item::Command(command.into_command())),
                Entry::Kernel(position) => self.launch(position, selection),
            };
            match item {
                // An error about a folder is about temporary files, and is no fault of the trace.
                Err(damage) if self.on_damage == OnDamage::Stop && !damage.path().is_dir() => {
                    note_loss(&mut self.run, damage);
                    self.entries = Default::default();
                }
                Err(damage) if damage.position().is_some() && self.kernel_files.len() > 1 => {
                    return Err(damage.with_remedy(USE_THE_OTHERS));
                }
                item => return item.map(Some),
            }
        }
        Ok(None)
    }

    fn read_unread(&mut self, launch: &Unread) -> Result<Kernel> {
        let (header, mut lines) = self.kernel_files[launch.place as usize].open().and_then(kernel::open)?;
        self.other_reader.read(&header, &mut lines)
    }

    fn run_info(&self) -> &RunInfo {
        &self.run
    }

    fn architecture(&self) -> Option<u32> {
        let (header, mut lines) = self.kernel_files.iter().find_map(|file| file.open().and_then(kernel::open).ok())?;
        kernel::architecture(&header, &mut lines)
    }

    fn kernel_count(&self) -> u64 {
        self.kernel_count
    }

    fn warp_instructions(&self) -> Option<u64> {
        None
    }

    fn files(&self) -> &[PathBuf] {
        &self.paths
    }
}

/// The lists that `path` stands for, and their contents, in which at least one kernel file exists.
fn read_lists(path: &Path, on_damage: OnDamage) -> Result<(Vec<PathBuf>, List)> {
    let found = path.metadata().map_err(|error| Error::new(path, error))?;
    if !found.is_file() && !found.is_dir() {
        return Err(Error::new(path, "a trace cannot be read from a pipe or a device; name a file, compressed or not"));
    }
    if found.is_file() && is_kernel_file(path)? {
        return Ok((Vec::new(), List::of_one_kernel(path, Stamp::of(&found))));
    }
    let mut list = List::default();
    let paths = if found.is_dir() { list::find(path, &mut list.run)? } else { vec![path.to_owned()] };
    match paths.iter().try_for_each(|path| list.read(path)) {
        Err(damage) if on_damage == OnDamage::Stop && !list.files.is_empty() => note_loss(&mut list.run, damage),
        read => read?,
    }
    if list.files.iter().any(|file| file.stamp.is_ok()) {
        return Ok((paths, list));
    }
    let no_kernel = "no kernel is listed here; expected a .wtrace, a kernel list or a kernel file";
    Err(list.files.into_iter().find_map(|file| file.stamp.err()).unwrap_or_else(|| Error::new(&paths[0], no_kernel)))
}

fn is_kernel_file(path: &Path) -> Result<bool> {
    Ok(list::is_kernel_name(&path.to_string_lossy())
        || Lines::open(Input::open(path)?)?.peek()?.is_some_and(|line| line.starts_with(b"-") && line.contains(&b'=')))
}

fn kernels(entries: &[Entry]) -> impl Iterator<Item = usize> {
    entries.iter().filter_map(|entry| match *entry {
        Entry::Kernel(position) => Some(position),
        Entry::Host(_) => None,
    })
}

fn note_loss(run: &mut RunInfo, damage: Error) {
    // What follows a semicolon is a remedy, and the salvage has been that.
    let damage = damage.without_folder();
    run.caveats.push(format!("a salvage left out everything from {}", damage.split(';').next().unwrap_or_default()));
    run.is_incomplete = true;
}
