//! Writes a `.wtrace`, command by command.

use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use super::columns::Column;
use super::directory::Directory;
use super::function::Function;
use super::kernel_writer::KernelWriter;
use super::output::Output;
use super::section::{CAVEAT, HOST, LAUNCH, RUN};
use super::written::{Bookmark, Written};
use crate::common::host_schema::StoredHost;
use crate::common::recent::RecentCache;
use crate::common::run_info::RunInfo;
use crate::common::schema::{StoredAttributes, StoredLaunch, StoredOrigin, StoredRun, Summary};
use crate::common::{limits, metadata};
use crate::{Code, Command, Launch, Result};

/// Writes a `.wtrace`. The same calls always give the same bytes.
pub struct Writer {
    pub(super) output: Output,
    /// Whether the file takes its name with the first launch, and not only when it is finished.
    publishes_early: bool,
    functions: RecentCache<String, Function>,
    /// Host commands that wait to share a section. A program can make thousands of small copies.
    host_commands: Vec<u8>,
    run: RunInfo,
    /// Whether the file lacks the device that `run` has.
    has_new_device: bool,
    summary: Summary,
}

impl Writer {
    /// Starts a capture. The file takes the name `path` as soon as its first kernel is whole, so that the finished
    /// kernels can be read there if the process is killed. Dropping the writer before that leaves an older file alone.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { publishes_early: true, ..Self::stage(path)? })
    }

    /// Writes under a temporary name, and takes the name `path` only in [`Writer::finish`].
    pub fn stage(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self {
            output: Output::create(path.as_ref())?,
            publishes_early: false,
            functions: RecentCache::default(),
            host_commands: Vec::new(),
            run: RunInfo::default(),
            has_new_device: false,
            summary: Summary::default(),
        })
    }

    /// Appends a command. A launch is copied with all that its warps executed.
    pub fn command(&mut self, command: &Command) -> Result<()> {
        match StoredHost::of(command) {
            Ok(stored) => stored.into_iter().try_for_each(|host| {
                self.host_commands.extend(metadata::encode(&host));
                let has_room = self.host_commands.len() < limits::HOST_BYTES.most / 2;
                if has_room { Ok(()) } else { self.write_host_commands() }
            }),
            Err(kernel) => self.begin_kernel(&kernel.launch, &kernel.code)?.copy(&*kernel.blocks),
        }
    }

    /// Starts a launch, which is in the trace once [`KernelWriter::finish`] has been called.
    pub fn begin_kernel(&mut self, launch: &Launch, code: &Arc<Code>) -> Result<KernelWriter<'_>> {
        limits::check_launch(launch).map_err(|cause| self.output.refusal(cause))?;
        if std::mem::take(&mut self.has_new_device) {
            self.write_run(RunInfo { device: self.run.device.clone(), ..RunInfo::default() })?;
        }
        self.write_host_commands()?;
        let function = Function::write(code, self.functions.remove(&code.name), &mut self.output)?;
        Ok(KernelWriter::new(self, launch.clone(), code.name.clone(), function))
    }

    /// The place after the commands so far.
    pub fn bookmark(&mut self) -> Result<Bookmark> {
        self.write_host_commands().map(|()| self.output.bookmark())
    }

    /// Reads back the commands from `bookmark` on, and moves it to their end.
    pub fn read_since(&mut self, bookmark: &mut Bookmark) -> Result<Written> {
        let start = std::mem::replace(bookmark, self.bookmark()?);
        self.output.read_since(start)
    }

    /// Records the GPU that the program saw, for [`crate::Trace::device`]. It is in the file before the next kernel is.
    pub fn set_device(&mut self, device: &str) {
        self.has_new_device |= self.run.device.as_deref() != Some(device);
        self.run.device = Some(device.to_owned());
    }

    /// Records how the program ended. Any status but 0 gives the run a caveat, and a signal makes it incomplete.
    pub fn set_exit_status(&mut self, status: ExitStatus) {
        self.run.set_exit_status(status);
    }

    /// Stores a caveat of the whole run. For a doubt about one launch there is [`Launch::add_caveat`].
    pub fn warn(&mut self, message: &str) -> Result<()> {
        self.run.caveats.push(message.to_owned());
        self.output.entry(CAVEAT, &[Column(metadata::encode(&message))])
    }

    /// Records that the run was stopped part-way, as [`crate::Trace::is_complete`] will then say.
    pub fn mark_incomplete(&mut self) {
        self.run.is_incomplete = true;
    }

    /// Takes on what [`crate::Trace::run_info`] gave for the trace that is being copied.
    pub fn add_run_info(&mut self, run: RunInfo) {
        self.run.update(run);
    }

    /// Completes the file, and gives it its name even if it has no kernel. Without this, the file reads as a capture
    /// that was killed.
    pub fn finish(mut self) -> Result<()> {
        self.write_host_commands()?;
        let run = std::mem::take(&mut self.run);
        self.summary.complete = !run.is_incomplete;
        if run != RunInfo::default() {
            self.write_run(run)?;
        }
        self.output.finish(&self.summary)
    }

    fn write_run(&mut self, run: RunInfo) -> Result<()> {
        self.output.entry(RUN, &[Column(metadata::encode(&StoredRun::new(run)))])
    }

    fn write_host_commands(&mut self) -> Result<()> {
        let commands = std::mem::take(&mut self.host_commands);
        if commands.is_empty() { Ok(()) } else { self.output.entry(HOST, &[Column(commands)]) }
    }

    /// Ends a launch of the function `name`, whose frames have been written.
    pub(super) fn write_launch(
        &mut self,
        launch: &Launch,
        (name, function): (String, Function),
        directory: &Directory,
        instructions: u64,
    ) -> Result<()> {
        self.summary.first_architecture.get_or_insert(function.architecture);
        self.summary.add_kernel(instructions);
        let header = Column(metadata::encode(&StoredLaunch::new(launch, function.offset, instructions)));
        let [spans, groups, frames] = directory.encode(self.output.offset);
        let (attributes, origin) = (StoredAttributes::new(launch), StoredOrigin::new(launch));
        let mut columns = vec![header, spans, groups, frames];
        let optional = [
            (!attributes.is_default()).then(|| metadata::encode(&attributes)),
            (!origin.is_default()).then(|| metadata::encode(&origin)),
            launch.sampled_from.map(|instructions| metadata::encode(&instructions)),
        ];
        let needed = optional.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        columns.extend(optional.into_iter().take(needed).map(|column| Column(column.unwrap_or_default())));
        self.output.entry(LAUNCH, &columns)?;
        let bytes = name.len() + function.bytes();
        self.functions.insert(name, function, bytes);
        if self.publishes_early { self.output.publish() } else { self.output.flush() }
    }
}
