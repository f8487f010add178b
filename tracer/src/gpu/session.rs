//! The messages of the traced processes become commands and kernels.
//!
//! Kernels of several contexts and processes run at once, but the file takes one thing after another, in the order in
//! which they were issued. So everything joins one queue. The launch at its head is expanded as its records arrive, and
//! the records of the others are kept until their turn.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpline_parser::{Command, StreamId};

use super::expand::Expander;
use super::functions::{Functions, Linked};
use super::inbox::Inbox;
use super::message::{GraphDescription, LaunchDescription, Message, Work};
use super::numbering::Numbering;
use super::record::{Splitter, Tag};
use super::spool::Spool;
use crate::error::{Error, Result};
use crate::names::brief_name;
use crate::recorder::{Caveat, KernelEnd, Recorder};
use crate::schedule::{TRUNK, schedule};

/// What a trace says of a GPU whose name the driver does not tell.
const UNNAMED_DEVICE: &str = "an unnamed GPU";

#[derive(Default)]
pub(super) struct Session {
    numbering: Numbering,
    functions: Functions,
    /// By their process and their handle.
    contexts: FxHashMap<(u32, u64), Context>,
    /// The stream in which each executable graph was last launched, by its process and its handle.
    graph_streams: FxHashMap<(u32, u64), StreamId>,
    queue: VecDeque<Entry>,
    launches: FxHashMap<Tag, Pending>,
    spool: Spool,
}

#[derive(Default)]
struct Context {
    device: Option<String>,
    splitter: Splitter,
    /// The launches whose records its ring is taking.
    running: Vec<Tag>,
}

#[allow(clippy::large_enum_variant, reason = "the queue is nearly always short")]
enum Entry {
    Command(Command),
    Launch(Tag),
}

/// A selected launch that is not yet in the file.
struct Pending {
    process: u32,
    description: LaunchDescription,
    /// Known once it has been instrumented.
    kernel: Option<Arc<Linked>>,
    /// Known once it has ended, with the cause if it failed.
    ending: Option<std::result::Result<(), String>>,
    has_foreign_records: bool,
}

/// The launch that is being written.
type Head<'h, 'a, 'w> = Option<(Tag, &'h mut Expander<'a, 'w>)>;

impl Session {
    /// Serves the processes until the capture is over.
    pub(super) fn serve(&mut self, inbox: &mut Inbox<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        while inbox.serve_next(|process, message| self.handle(process, message, None, recorder))? {
            while let Some(entry) = self.queue.pop_front() {
                match entry {
                    Entry::Command(command) => recorder.command(&command)?,
                    Entry::Launch(tag) => self.write_launch(tag, inbox, recorder)?,
                }
            }
            if recorder.stops_program() {
                inbox.clients.terminate_the_others();
                break;
            }
        }
        Ok(())
    }

    /// Writes the launch whose turn it is, and serves all processes until it has ended.
    fn write_launch(&mut self, tag: Tag, inbox: &mut Inbox<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let is_instrumenting = |pending: &Pending| pending.kernel.is_none() && pending.ending.is_none();
        while is_instrumenting(&self.launches[&tag])
            && inbox.serve_next(|process, message| self.handle(process, message, None, recorder))?
        {}
        let Pending { process, description, kernel, ending, .. } = &self.launches[&tag];
        let Some(kernel) = kernel.clone() else {
            let cause = ending.as_ref().and_then(|ending| ending.as_ref().err());
            recorder.leave_out(&description.launch, &description.name, cause.map_or(KernelEnd::CUT_OFF, |cause| cause));
            self.launches.remove(&tag);
            return Ok(());
        };
        let device = self.contexts[&(*process, description.context)].device.clone();
        let (mut launch, caveats) = (description.launch.clone(), caveats_of(description));
        launch.registers = kernel.registers.unwrap_or(launch.registers);
        launch.records_waits = kernel.roles.is_some();
        let device = device.as_deref().unwrap_or(UNNAMED_DEVICE);
        recorder.record_amid_launches(&launch, &kernel.code, device, |writer, recorder| {
            let (mut expander, mut splitter) = (Expander::new(writer, &launch, &kernel), Splitter::default());
            self.spool.take(tag, |chunk| splitter.split(chunk, |record| expander.expand(record)))?;
            while self.launches[&tag].ending.is_none()
                && inbox.serve_next(|from, message| self.handle(from, message, Some((tag, &mut expander)), recorder))?
            {
            }
            let pending = self.launches.remove(&tag).ok_or_else(out_of_turn)?;
            expander.has_foreign_records |= pending.has_foreign_records;
            Ok(match (pending.ending.unwrap_or(Err(KernelEnd::CUT_OFF.into())), expander.finish()) {
                (Err(cause), _) | (_, KernelEnd::Lost(cause)) => KernelEnd::Lost(cause),
                (Ok(()), KernelEnd::Whole(more)) => KernelEnd::Whole([caveats, more].concat()),
            })
        })?;
        Ok(())
    }

    /// Gives the answer to a message. It writes nothing but the records of the `head`.
    fn handle(
        &mut self,
        process: u32,
        message: Message<'_>,
        head: Head<'_, '_, '_>,
        recorder: &mut Recorder<'_>,
    ) -> Result<Vec<u64>> {
        match message {
            Message::Function(description) => return Ok(self.functions.add(&description)),
            Message::Graph(graph) => return self.announce_graph(process, graph, recorder),
            Message::Launch(description) => {
                let stream = self.numbering.stream(process, description.launch.stream);
                return Ok(vec![self.announce(process, *description, stream, recorder)]);
            }
            Message::Uses { tag, functions } => self.begin(Tag(tag), functions)?,
            Message::Records { context, chunk } => self.take_records((process, context), chunk, head)?,
            Message::End { context, failure } => self.end((process, context), failure)?,
            Message::Gone => {
                for pending in self.launches.values_mut().filter(|pending| pending.process == process) {
                    let before = "the process ended before it could run";
                    let cause = if pending.kernel.is_some() { KernelEnd::CUT_OFF } else { before };
                    pending.ending.get_or_insert_with(|| Err(cause.to_owned()));
                }
            }
            Message::Device { context, name } => {
                self.contexts.entry((process, context)).or_default().device = Some(name);
            }
            Message::Command(command) => {
                self.queue.push_back(Entry::Command(self.numbering.command(process, command, None)));
            }
            Message::Warning(text) => recorder.warn(text),
            Message::Profiling(profiling) => recorder.set_profiling(profiling),
        }
        Ok(Vec::new())
    }

    /// Gives the launch's tag, or 0 if it is not selected.
    fn announce(
        &mut self,
        process: u32,
        mut description: LaunchDescription,
        stream: StreamId,
        recorder: &mut Recorder<'_>,
    ) -> u64 {
        let LaunchDescription { name, context, launch, .. } = &mut description;
        (launch.context, launch.stream) = (self.numbering.context(process, *context), stream);
        if !recorder.announce(launch, name) {
            return 0;
        }
        let tag = Tag::of_launch(launch.id);
        let pending = Pending { process, description, kernel: None, ending: None, has_foreign_records: false };
        self.launches.insert(tag, pending);
        self.queue.push_back(Entry::Launch(tag));
        tag.0.into()
    }

    /// The trace has no graphs, so it gets the streams and events of a [`schedule`].
    fn announce_graph(
        &mut self,
        process: u32,
        mut graph: GraphDescription,
        recorder: &mut Recorder<'_>,
    ) -> Result<Vec<u64>> {
        let steps = schedule(&graph.dependencies).map_err(|_| Error::new("the driver lists a graph with a cycle"))?;
        let trunk = self.numbering.stream(process, graph.stream);
        // The launches of one executable graph follow one another, whatever their streams.
        let end = self.numbering.event(process, graph.executable);
        if self.graph_streams.insert((process, graph.executable), trunk).is_some_and(|last| last != trunk) {
            self.queue.push_back(Entry::Command(Command::WaitEvent { event: end, stream: trunk }));
        }
        let mut answer = vec![0];
        for (index, step) in steps.into_iter().enumerate() {
            let (stream, is_new) =
                if step.branch == TRUNK { (trunk, false) } else { self.numbering.branch(trunk, step.branch) };
            let creation = is_new.then_some(Command::CreateStream { stream, non_blocking: true });
            let wait = |&earlier| Command::WaitEvent { event: self.numbering.step(trunk, earlier), stream };
            self.queue.extend(creation.into_iter().chain(step.waits.iter().map(wait)).map(Entry::Command));
            match step.node.map(|position| (position, mem::take(&mut graph.nodes[position]))) {
                Some((position, Work::Launch(description))) => {
                    answer[0] += 1;
                    answer.extend([position as u64, self.announce(process, description, stream, recorder)]);
                }
                Some((_, Work::Command(command))) => {
                    self.queue.push_back(Entry::Command(self.numbering.command(process, command, Some(stream))));
                }
                Some((_, Work::Omitted(warning))) => recorder.warn(warning),
                Some((_, Work::Nothing)) | None => {}
            }
            if step.is_awaited {
                let event = self.numbering.step(trunk, index);
                self.queue.push_back(Entry::Command(Command::RecordEvent { event, stream }));
            }
        }
        self.queue.push_back(Entry::Command(Command::RecordEvent { event: end, stream: trunk }));
        Ok(answer)
    }

    fn begin(&mut self, tag: Tag, functions: Vec<usize>) -> Result<()> {
        let pending = self.launches.get_mut(&tag).ok_or_else(out_of_turn)?;
        if functions.is_empty() {
            pending.ending = Some(Err("it could not be instrumented".to_owned()));
        } else {
            pending.kernel = Some(self.functions.link(functions)?);
            self.contexts.entry((pending.process, pending.description.context)).or_default().running.push(tag);
        }
        Ok(())
    }

    fn take_records(&mut self, context: (u32, u64), chunk: &[u8], mut head: Head<'_, '_, '_>) -> Result<()> {
        let Context { splitter, running, .. } = self.contexts.get_mut(&context).ok_or_else(out_of_turn)?;
        let mut has_foreign_records = false;
        splitter.split(chunk, |record| match &mut head {
            Some((tag, expander)) if record.tag() == *tag => expander.expand(record),
            _ if self.launches.get(&record.tag()).is_some_and(|pending| pending.kernel.is_some()) => {
                self.spool.push(record)
            }
            _ => {
                has_foreign_records = true;
                Ok(())
            }
        })?;
        for tag in running.iter().filter(|_| has_foreign_records) {
            self.launches.entry(*tag).and_modify(|pending| pending.has_foreign_records = true);
        }
        Ok(())
    }

    fn end(&mut self, context: (u32, u64), failure: Option<String>) -> Result<()> {
        let Context { splitter, running, .. } = self.contexts.get_mut(&context).ok_or_else(out_of_turn)?;
        if mem::take(splitter).has_remainder() && failure.is_none() {
            return Err(out_of_turn());
        }
        for tag in running.drain(..) {
            self.launches.entry(tag).and_modify(|pending| pending.ending = Some(failure.clone().map_or(Ok(()), Err)));
        }
        Ok(())
    }
}

/// What is known to be doubtful before a launch runs.
fn caveats_of(description: &LaunchDescription) -> Vec<Caveat> {
    let (mut caveats, name) = (Vec::new(), brief_name(&description.name));
    if !description.has_attributes {
        let message = format!("the driver does not tell the registers and shared memory of {name}");
        caveats.push(Caveat::new("no attributes", message));
    }
    if description.is_unlisted_node {
        let message = format!(
            "the driver does not tell the place of {name} in its graph, so it is recorded once, after the graph's \
             other nodes, and without its clusters"
        );
        caveats.push(Caveat::new("graph", message));
    }
    caveats
}

fn out_of_turn() -> Error {
    Error::new("the traced process sent a message out of turn")
}
