//! Opens a trace of any format, and gives its commands in order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use crate::attach::Attacher;
use crate::common::format_reader::{FormatReader, OnDamage, Selection};
use crate::common::run_info::RunInfo;
use crate::look_back::LookBack;
use crate::sass::Binary;
use crate::text::TextTrace;
use crate::{Command, Kernel, NvtxRange, Result, Warnings, wtrace};

type Watcher = dyn FnMut(&Command) + Send;

/// A recorded run: an iterator over its commands, which ends after the first error.
///
/// A kernel is read only when it is reached, and memory does not grow with its length. A large one in text form takes
/// a temporary file in [`std::env::temp_dir`] for as long as its [`Kernel`] lives.
pub struct Trace {
    reader: Box<dyn FormatReader>,
    selection: Selection,
    look_back: Option<LookBack>,
    warnings: Warnings,
    attacher: Option<Attacher>,
    watcher: Option<Box<Watcher>>,
    expects_samples: bool,
    failed: bool,
}

impl Trace {
    /// Opens a `.wtrace`, an Accel-Sim kernel list, the folder of one, or a single kernel file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), OnDamage::Fail)
    }

    /// Opens what can be read of a trace that is cut or damaged: the commands before the first fault.
    pub fn salvage(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), OnDamage::Stop)
    }

    fn new(path: &Path, on_damage: OnDamage) -> Result<Self> {
        let reader: Box<dyn FormatReader> = if wtrace::is_wtrace(path) {
            Box::new(wtrace::Reader::open(path, on_damage)?)
        } else {
            Box::new(TextTrace::open(path, on_damage)?)
        };
        let trace = Self {
            reader,
            selection: Selection::default(),
            look_back: None,
            warnings: Warnings::default(),
            attacher: None,
            watcher: None,
            expects_samples: false,
            failed: false,
        };
        trace.warn_about_the_run();
        Ok(trace)
    }

    /// A handle on the warnings, which arise as the trace is read.
    pub fn warnings(&self) -> Warnings {
        self.warnings.clone()
    }

    /// The architecture of the first kernel, 90 for sm_90, unless there is none or it cannot be read.
    pub fn architecture(&self) -> Option<u32> {
        self.reader.architecture()
    }

    /// How many launches it holds, whether retained or not.
    pub fn kernel_count(&self) -> u64 {
        self.reader.kernel_count()
    }

    /// The instructions of all those launches, if the format tells without their being read.
    pub fn warp_instructions(&self) -> Option<u64> {
        self.reader.warp_instructions()
    }

    /// False for a capture that was stopped part-way, or a salvage that lost something. The kernels that it holds
    /// can still be read. For a salvage, the answer is final only once the trace has been read to its end.
    pub fn is_complete(&self) -> bool {
        !self.reader.run_info().is_incomplete
    }

    /// The GPU that the program saw: a preset's name from the CPU back end, or the product's name from a real GPU.
    pub fn device(&self) -> Option<&str> {
        self.reader.run_info().device.as_deref()
    }

    /// How the traced program ended, if the trace says.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.reader.run_info().exit_status
    }

    /// What a copy of the trace must keep besides its commands. Ask for it when they have all been read.
    pub fn run_info(&self) -> RunInfo {
        let (mut run, mut seen) = (self.reader.run_info().clone(), HashSet::new());
        run.caveats.retain(|caveat| seen.insert(caveat.clone()));
        run
    }

    /// Every file that it is read from.
    pub fn files(&self) -> &[PathBuf] {
        self.reader.files()
    }

    /// Skips, without reading them, the launches whose [`crate::Launch::id`] is not `wanted`.
    pub fn retain_launches(&mut self, wanted: impl Fn(u64) -> bool + Send + 'static) {
        self.selection.ids = Some(Box::new(wanted));
    }

    /// Also skips the launches whose [`crate::Launch::ranges`] are not `wanted`.
    pub fn retain_ranges(&mut self, wanted: impl Fn(&[NvtxRange]) -> bool + Send + 'static) {
        self.selection.ranges = Some(Box::new(wanted));
    }

    /// Makes up for the launches that are not retained, or that the trace lacks, with a [`Command::Skipped`] before the
    /// next one that is. They are then read after all, from the last one back, until they would fill L2 twice.
    ///
    /// `resident_blocks` says how many blocks of a launch the GPU holds at once.
    pub fn keep_l2_warm(&mut self, l2_bytes: u64, resident_blocks: impl Fn(&Kernel) -> u64 + Send + 'static) {
        self.look_back = Some(LookBack::new(l2_bytes, Box::new(resident_blocks)));
    }

    /// Leaves out the caveat of launches that have only a sample of their blocks, for a reader that estimates the rest.
    pub fn expect_samples(&mut self) {
        self.expects_samples = true;
    }

    /// Completes each kernel from the program that was traced: control bits, all operands, text and source lines.
    /// A kernel that the program lacks gets a caveat. A different build, or one with no kernel at all, is an error.
    pub fn attach(&mut self, program: Binary) {
        self.attacher = Some(Attacher::new(program));
    }

    /// Shows each command to `watcher` before it is handed out, whoever reads the trace.
    pub fn watch(&mut self, watcher: impl FnMut(&Command) + Send + 'static) {
        self.watcher = Some(Box::new(watcher));
    }

    fn next_command(&mut self) -> Result<Option<Command>> {
        let mut command = self.look_back.as_mut().and_then(LookBack::pop);
        while command.is_none()
            && let Some(item) = self.reader.next(&self.selection)?
        {
            command = match &mut self.look_back {
                Some(look_back) => look_back.push(item, &mut *self.reader).map(|()| look_back.pop())?,
                None => item.into_command(),
            };
        }
        Ok(command)
    }

    fn read(&mut self) -> Result<Option<Command>> {
        let mut command = self.next_command()?;
        match &mut command {
            Some(Command::Launch(kernel)) => {
                self.attacher.as_mut().map(|attacher| attacher.attach(kernel)).transpose()?;
                note_missing_blocks(kernel, self.expects_samples);
                self.warnings.check_caveats(&kernel.launch);
            }
            Some(_) => {}
            None => {
                self.warn_about_the_run();
                self.attacher.take().map_or(Ok(()), Attacher::finish)?;
            }
        }
        if let (Some(watcher), Some(command)) = (&mut self.watcher, &command) {
            watcher(command);
        }
        Ok(command)
    }

    fn warn_about_the_run(&self) {
        self.reader.run_info().all_caveats().for_each(|caveat| self.warnings.add_about_the_run(caveat));
    }
}

fn note_missing_blocks(Kernel { launch, blocks, .. }: &mut Kernel, expects_samples: bool) {
    const SAMPLED: &str = "sampled";
    let (recorded, launched) = (blocks.count(), launch.grid.volume());
    if launch.sampled_from.is_some() && expects_samples {
        launch.caveats.retain(|caveat| caveat.kind != SAMPLED);
    } else if launch.sampled_from.is_some() {
        launch.add_caveat(SAMPLED, "`trace --sample` kept only some of its blocks; use `replay --sample`");
    } else if recorded < launched {
        launch.add_caveat("blocks", format!("the trace holds only {recorded} of its {launched} blocks"));
    }
}

impl Iterator for Trace {
    type Item = Result<Command>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let next = self.read();
        self.failed = next.is_err();
        next.transpose()
    }
}
