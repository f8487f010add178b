//! The one recorder that both back ends feed. It numbers the launches, applies the selection and writes the file.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use warpline_parser::{Bookmark, Code, Command, Footprint, KernelWriter, Launch, Writer, Written};

use crate::error::{Error, Result};
use crate::names::brief_name;
pub(crate) use crate::notice::Notice;
use crate::notice::Notifier;
use crate::ranges;
use crate::sample::Sampler;
use crate::selection::Selection;

/// How a capture ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The program's own status, or success if it was stopped.
    pub status: ExitStatus,
    /// Whether it was stopped after the last selected launch.
    pub was_stopped: bool,
    /// How many kernels it launched.
    pub launches: u64,
    /// How many of those are in the trace.
    pub recorded: u64,
    /// Whether a trace was written. One without kernels never replaces an older file.
    pub wrote_trace: bool,
}

/// A doubt about one launch, which is shown wherever its figures are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Caveat {
    /// A word or two by which the same doubt is known in other launches. Without it, the caveat is not stored.
    kind: Option<&'static str>,
    message: String,
}

impl Caveat {
    pub(crate) fn new(kind: &'static str, message: impl Into<String>) -> Self {
        Self { kind: Some(kind), message: message.into() }
    }

    /// The kernel has called `function`, such as "device printf", which neither back end can see into. The user is only
    /// warned, because the model finds such a call in any trace, and gives the kernel its own caveat.
    pub(crate) fn driver_call(function: &str) -> Self {
        let message = format!("the code of {function} is in the driver, so its instructions are not in the trace");
        Self { kind: None, message }
    }
}

/// How the run of a kernel ended.
pub(crate) enum KernelEnd {
    /// It ran to its end, and this is what the back end doubts about its record.
    Whole(Vec<Caveat>),
    /// It did not, for this reason, and is left out.
    Lost(String),
}

impl KernelEnd {
    /// The reason if the process has gone, or a signal has stopped the capture.
    pub(crate) const CUT_OFF: &str = "the process ended while it ran";
}

pub(crate) struct Recorder<'a> {
    /// Absent when launches are only listed.
    output: Option<&'a Path>,
    /// Created with the first thing to record. The file has a hidden name until its first kernel is whole.
    writer: Option<Writer>,
    selection: &'a Selection,
    pub(crate) notifier: Notifier<'a>,
    /// Present if only a sample of the blocks is recorded.
    pub(crate) sampler: Option<Sampler>,
    launches: u64,
    /// How many of those the device made.
    children: u64,
    has_compared_numbers: bool,
    selected: FxHashSet<u64>,
    recorded: u64,
    /// What has been touched from the first launch that was not selected on, since the last one that was.
    skipped: Option<Footprint>,
    /// Whether the program is inside its profiler region; `None` until it first says.
    profiling: Option<bool>,
    /// Whether any launch was in an NVTX range.
    has_seen_ranges: bool,
    /// The device of the first kernel to be recorded.
    device: Option<String>,
    is_incomplete: bool,
    /// Whether we are ending the program because the selection is complete.
    has_stopped: bool,
    /// The doubts about the run as a whole.
    run_caveats: BTreeSet<String>,
    /// All that the user has been warned of.
    shown: BTreeSet<String>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(
        output: Option<&'a Path>,
        selection: &'a Selection,
        notify: &'a mut dyn FnMut(Notice<'_>),
    ) -> Self {
        Self {
            output,
            writer: None,
            selection,
            notifier: Notifier::new(notify),
            sampler: selection.samples.then(Sampler::default),
            launches: 0,
            children: 0,
            has_compared_numbers: false,
            selected: FxHashSet::default(),
            recorded: 0,
            skipped: None,
            profiling: None,
            has_seen_ranges: false,
            device: None,
            is_incomplete: false,
            has_stopped: false,
            run_caveats: BTreeSet::new(),
            shown: BTreeSet::new(),
        }
    }

    /// False when launches are only listed.
    pub(crate) fn has_output(&self) -> bool {
        self.output.is_some()
    }

    fn writer(&mut self) -> Result<Option<&mut Writer>> {
        if self.writer.is_none() {
            self.writer = self.output.map(Writer::create).transpose()?;
        }
        Ok(self.writer.as_mut())
    }

    /// Records a command other than a launch. These are kept whatever the selection, since they order the streams.
    pub(crate) fn command(&mut self, command: &Command) -> Result<()> {
        self.sampler.iter_mut().for_each(|sampler| _ = sampler.overlap.add(command));
        self.skipped.iter_mut().for_each(|footprint| footprint.add_command(command));
        Ok(self.writer()?.map_or(Ok(()), |writer| writer.command(command))?)
    }

    /// The place after all that has been recorded so far.
    pub(crate) fn bookmark(&mut self) -> Result<Bookmark> {
        Ok(self.writer.as_mut().map(Writer::bookmark).transpose()?.unwrap_or_default())
    }

    /// Reads back what has been recorded from `bookmark` on, and moves it to the end.
    pub(crate) fn read_since(&mut self, bookmark: &mut Bookmark) -> Result<Written> {
        Ok(self.writer()?.ok_or_else(|| Error::new("a listing records nothing"))?.read_since(bookmark)?)
    }

    /// Where a launch that is not selected should note what it touches, unless no later launch can be recorded. The
    /// next one that is finds it in L2. A back end that notes nothing leaves a gap, which replay turns into a caveat.
    pub(crate) fn footprint(&mut self, l2_bytes: u64) -> Option<&mut Footprint> {
        let is_wanted = self.has_output() && self.selection.may_take_any_after(self.launches);
        is_wanted.then(|| self.skipped.get_or_insert_with(|| Footprint::new(l2_bytes)))
    }

    /// Notes `cudaProfilerStart` or `cudaProfilerStop`.
    pub(crate) fn set_profiling(&mut self, profiling: bool) {
        self.profiling = Some(profiling);
    }

    /// Says whether the program is to be ended now. It is asked only when a launch and all its children have run.
    pub(crate) fn stops_program(&mut self) -> bool {
        let has_left_region = self.selection.profiler_region && self.profiling == Some(false);
        let is_complete = has_left_region || !self.selection.may_take_any_after(self.launches);
        self.has_stopped |= self.selection.stops_program && is_complete && !self.selected.is_empty();
        self.has_stopped
    }

    /// Gives `launch` its number, and says whether to record it. A child is selected with its parent.
    pub(crate) fn announce(&mut self, launch: &mut Launch, name: &str) -> bool {
        self.launches += 1;
        launch.id = self.launches;
        self.has_seen_ranges |= !launch.ranges.is_empty();
        ranges::cut(&mut launch.ranges).iter().for_each(|warning| self.show(warning));
        let selected = match launch.parent {
            Some(parent) => self.selected.contains(&parent.launch),
            None => self.selection.takes(launch, name, self.profiling == Some(true)),
        };
        self.children += u64::from(launch.parent.is_some());
        if selected && launch.parent.is_none() && self.selection.launches.is_some() {
            self.compare_numbers_with_profiler();
        }
        if selected {
            self.selected.insert(launch.id);
        }
        self.notifier.send(Notice::Launch { launch, name, selected });
        selected && self.has_output()
    }

    /// Nsight Compute does not count the launches of the device, so the same `--kernels` would take other kernels.
    fn compare_numbers_with_profiler(&mut self) {
        if self.children > 0 && !std::mem::replace(&mut self.has_compared_numbers, true) {
            let (ours, theirs) = (self.launches, self.launches - self.children);
            self.show(&format!(
                "launch {ours} is launch {theirs} for `trace profile --kernels`, which does not count the kernels that \
                 the device launches"
            ));
        }
    }

    /// Records a launch that [`Recorder::announce`] asked for, and says whether it is in the trace. `run` writes what
    /// its warps execute on `device`.
    pub(crate) fn record(
        &mut self,
        launch: &Launch,
        code: &Arc<Code>,
        device: &str,
        run: impl FnOnce(&mut KernelWriter<'_>) -> Result<KernelEnd>,
    ) -> Result<bool> {
        self.record_amid_launches(launch, code, device, |kernel, _| run(kernel))
    }

    /// The same for a back end whose other processes go on meanwhile. `run` may announce their launches and give
    /// warnings, but must keep their commands and kernels for later.
    pub(crate) fn record_amid_launches(
        &mut self,
        launch: &Launch,
        code: &Arc<Code>,
        device: &str,
        run: impl FnOnce(&mut KernelWriter<'_>, &mut Self) -> Result<KernelEnd>,
    ) -> Result<bool> {
        self.writer()?;
        let mut writer = self.writer.take().ok_or_else(|| Error::new("a listing records no kernel"))?;
        let is_recorded = self.write_kernel(&mut writer, launch, code, device, run);
        self.writer = Some(writer);
        is_recorded
    }

    fn write_kernel(
        &mut self,
        writer: &mut Writer,
        launch: &Launch,
        code: &Arc<Code>,
        device: &str,
        run: impl FnOnce(&mut KernelWriter<'_>, &mut Self) -> Result<KernelEnd>,
    ) -> Result<bool> {
        let first_device = self.device.get_or_insert_with(|| device.to_owned()).clone();
        let skipped = self.skipped.take().into_iter().flat_map(|mut footprint| footprint.commands(launch.stream));
        for command in skipped {
            writer.command(&command)?;
        }
        writer.set_device(&first_device);
        let mut kernel = writer.begin_kernel(launch, code)?;
        let mut caveats = match run(&mut kernel, self)? {
            KernelEnd::Whole(caveats) => caveats,
            KernelEnd::Lost(cause) => {
                drop(kernel);
                self.leave_out(launch, &code.name, &cause);
                return Ok(false);
            }
        };
        if device != first_device {
            let message = format!("the kernel ran on {device}, but the trace's device is {first_device}");
            caveats.push(Caveat::new("other device", message));
        }
        for Caveat { kind, message } in &caveats {
            kind.iter().for_each(|&kind| kernel.add_caveat(kind, message));
        }
        kernel.finish()?;
        self.recorded += 1;
        caveats.iter().for_each(|caveat| self.show(&caveat.message));
        Ok(true)
    }

    /// Notes that a selected launch is not in the trace.
    pub(crate) fn leave_out(&mut self, launch: &Launch, name: &str, cause: &str) {
        self.mark_incomplete(format!("launch {} ({}) is not in the trace: {cause}", launch.id, brief_name(name)));
    }

    /// Notes that the trace lacks work which the user asked for, and why.
    pub(crate) fn mark_incomplete(&mut self, reason: impl Into<String>) {
        self.is_incomplete = true;
        self.warn(reason);
    }

    /// Warns the user, and whoever reads the trace, of a doubt about the whole run.
    pub(crate) fn warn(&mut self, text: impl Into<String>) {
        // How the program's processes end is then our own doing.
        if self.has_stopped {
            return;
        }
        let text = text.into();
        self.show(&text);
        self.run_caveats.insert(text);
    }

    /// Warns the user, once for each text.
    pub(crate) fn show(&mut self, text: &str) {
        if self.shown.insert(text.to_owned()) {
            self.notifier.send(Notice::Warning(text));
        }
    }

    /// Completes the file of a program that has ended, by itself or because we got `signal`.
    pub(crate) fn finish(mut self, status: ExitStatus, signal: Option<i32>) -> Result<Outcome> {
        if let Some(signal) = signal {
            self.mark_incomplete(format!("the capture was stopped by signal {signal}"));
        } else if self.launches == 0 {
            self.warn("the program launched no kernel");
        } else if self.selection.profiler_region && self.profiling.is_none() {
            self.warn("no launch was selected, because the program never called cudaProfilerStart");
        } else if self.selection.ranges.is_some() && !self.has_seen_ranges {
            self.warn("no launch was selected, because the program launched no kernel within an NVTX range");
        } else if self.selected.is_empty() {
            self.warn(format!("the selection takes none of the program's launches (it made {})", self.launches));
        }
        let has_older_file = self.output.is_some_and(|path| path.metadata().is_ok_and(|file| file.len() > 0));
        let wrote_trace = self.has_output() && (self.recorded > 0 || !has_older_file && signal.is_none());
        if wrote_trace {
            self.complete_file(Some(status))?;
        }
        Ok(Outcome {
            status,
            was_stopped: self.has_stopped,
            launches: self.launches,
            recorded: self.recorded,
            wrote_trace,
        })
    }

    /// Keeps what a capture recorded before it failed with `error`, and gives that back.
    pub(crate) fn fail(mut self, error: Error) -> Error {
        if self.recorded > 0 {
            self.is_incomplete = true;
            // The error itself is not stored, since it may name the user's files.
            self.run_caveats.insert(format!("the capture ended with an error, at or after launch {}", self.launches));
            // If the file is what failed, it stays without an ending, and so reads as incomplete too.
            let _ = self.complete_file(None);
        }
        error
    }

    fn complete_file(&mut self, status: Option<ExitStatus>) -> Result<()> {
        self.writer()?;
        let Some(mut writer) = self.writer.take() else { return Ok(()) };
        self.run_caveats.iter().try_for_each(|text| writer.warn(text))?;
        if let Some(status) = status {
            writer.set_exit_status(status);
        }
        if self.is_incomplete {
            writer.mark_incomplete();
        }
        Ok(writer.finish()?)
    }
}

#[cfg(test)]
mod tests {
    use warpline_parser::{Dim3, Instruction, Mask, Parent, Run, Trace};

    use super::*;

    /// The selected launches and the warnings that `script` leads to.
    fn listing(selection: &Selection, script: impl FnOnce(&mut Recorder)) -> (Vec<u64>, Vec<String>) {
        let (mut launches, mut warnings) = (Vec::new(), Vec::new());
        let mut notify = |notice: Notice| match notice {
            Notice::Launch { launch, selected, .. } => launches.extend(selected.then_some(launch.id)),
            Notice::Warning(text) => warnings.push(text.to_owned()),
            _ => {}
        };
        let mut recorder = Recorder::new(None, selection, &mut notify);
        script(&mut recorder);
        recorder.finish(ExitStatus::default(), None).unwrap();
        (launches, warnings)
    }

    #[test]
    fn children_are_selected_with_their_parent() {
        let selection = Selection { names: "^wanted$".parse().ok(), ..Selection::default() };
        let (launches, _) = listing(&selection, |recorder| {
            for (name, parent) in [("wanted", None), ("child", Some(1)), ("other", None), ("wanted", Some(3))] {
                let mut launch = Launch::default();
                launch.parent = parent.map(|launch| Parent { launch, block: 0, warp: 0, instructions: 1 });
                recorder.announce(&mut launch, name);
            }
        });
        assert_eq!(launches, [1, 2]);
    }

    #[test]
    fn a_selection_by_number_after_a_child_says_what_the_profiler_would_call_it() {
        let warnings = |launches: &str| {
            let script = |recorder: &mut Recorder| {
                for parent in [None, Some(1), Some(1), None, None] {
                    let mut launch = Launch::default();
                    launch.parent = parent.map(|launch| Parent { launch, block: 0, warp: 0, instructions: 1 });
                    recorder.announce(&mut launch, "k");
                }
            };
            listing(&Selection { launches: launches.parse().ok(), ..Selection::default() }, script).1
        };
        assert!(warnings("1").is_empty());
        assert!(matches!(&warnings("4-5")[..], [only] if only.starts_with("launch 4 is launch 2 for `trace profile")));
    }

    #[test]
    fn the_profiler_region_may_open_twice() {
        let selection = Selection { profiler_region: true, ..Selection::default() };
        let (launches, warnings) = listing(&selection, |recorder| {
            for profiling in [true, false, true, false] {
                recorder.announce(&mut Launch::default(), "k");
                recorder.set_profiling(profiling);
            }
        });
        assert_eq!((launches, warnings), (vec![2, 4], vec![]));
    }

    #[test]
    fn an_empty_trace_comes_with_its_reason() {
        let one_launch = |recorder: &mut Recorder| _ = recorder.announce(&mut Launch::default(), "k");
        let region = Selection { profiler_region: true, ..Selection::default() };
        let late = Selection { launches: "9".parse().ok(), ..Selection::default() };
        assert!(listing(&Selection::default(), |_| ()).1[0].contains("launched no kernel"));
        assert!(listing(&region, one_launch).1[0].contains("cudaProfilerStart"));
        assert!(listing(&late, one_launch).1[0].contains("none of the program's launches"));
    }

    /// Records a launch on each of `devices`, which ends as `ending` says, and opens the trace.
    fn recording(devices: &[&str], ending: impl Fn(u64) -> KernelEnd) -> Trace {
        let folder = warpline_parser::files::private_folder().unwrap();
        let (path, selection, mut notify) = (folder.path().join("run.wtrace"), Selection::default(), |_: Notice| ());
        let (mut recorder, code) = (
            Recorder::new(Some(&path), &selection, &mut notify),
            Code::new("k", 90, vec![Instruction::new(0, "EXIT")]),
        );
        for device in devices {
            let mut launch = Launch::new(0, Dim3::new(1, 1, 1), Dim3::new(32, 1, 1));
            recorder.announce(&mut launch, "k");
            let run = |writer: &mut KernelWriter<'_>| {
                writer.push(0, 0, Run { first: 0, length: 1, mask: Mask(!0) }, &[])?;
                Ok(ending(launch.id))
            };
            recorder.record(&launch, &Arc::new(code.clone()), device, run).unwrap();
        }
        recorder.finish(ExitStatus::default(), None).unwrap();
        Trace::open(&path).unwrap()
    }

    fn caveats(trace: Trace) -> Vec<String> {
        let of_launch = |command| match command {
            Ok(Command::Launch(kernel)) => Some(kernel.launch.caveats().collect()),
            _ => None,
        };
        trace.filter_map(of_launch).collect()
    }

    #[test]
    fn a_launch_that_is_left_out_makes_the_trace_incomplete() {
        let second_is_lost = |id| if id == 2 { KernelEnd::Lost("it failed".into()) } else { KernelEnd::Whole(vec![]) };
        assert!(recording(&["h100"], second_is_lost).is_complete());
        let trace = recording(&["h100"; 3], second_is_lost);
        assert!(!trace.is_complete());
        assert_eq!(caveats(trace), ["", ""]);
    }

    #[test]
    fn a_launch_on_another_device_than_the_first_has_a_caveat() {
        let trace = recording(&["h100", "a100", "h100"], |_| KernelEnd::Whole(vec![]));
        assert_eq!(trace.device(), Some("h100"));
        assert_eq!(caveats(trace), ["", "the kernel ran on a100, but the trace's device is h100", ""]);
    }
}
