//! `--timeline`: Chrome's trace-event JSON, which Perfetto opens.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use warpline_parser::{Launch, NvtxRange};
use warpline_sim_core::{BlockSpan, Counter};

use super::analysis::{Energy, Machine};
use super::ranges::OPEN_INSTANCES;
use super::{Analysis, Report, Run, doubt_mark, marked, substitute_mark};
use crate::io::Spool;
use crate::io::names::plain_name;
use crate::io::text::{escape_for_strings, short_name};

/// The "process" whose "threads" are the streams. Each SM follows as another, whose "threads" are its block slots.
const STREAMS: u32 = 1;
/// The "process" whose "threads" are the depths of NVTX ranges. It is shown first.
const RANGES: u32 = FIRST_THREAD - 1;

/// A row of the timeline.
#[derive(Clone, Copy)]
struct Track {
    process: u32,
    thread: u32,
}

/// Slices that share a row, or several where they overlap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Stream(u64),
    /// The ranges that have this many others around them.
    Ranges(usize),
}

/// One instance of an NVTX range, from the start of its first kernel to the end of its last.
struct RangeSpan {
    context: u32,
    range: NvtxRange,
    path: String,
    cycles: [u64; 2],
    launches: u64,
}

/// NVTX ranges by depth, kernels, copies and memsets by stream, and blocks by SM. Its time is elapsed time.
pub(crate) struct Timeline {
    events: Spool,
    /// Each group's rows, with the cycle from which they are free. Slices in one row must not overlap, and a child
    /// kernel overlaps its parent.
    rows: HashMap<Group, Vec<(Track, u64)>>,
    /// For each depth, the ranges that may get more kernels. The one that has waited longest is first.
    open_ranges: Vec<VecDeque<RangeSpan>>,
    /// Thread numbers are unique over all processes, as those of an operating system are.
    threads: u32,
    slots: HashMap<(u32, u32), Track>,
}

impl Timeline {
    pub(crate) fn new() -> Self {
        let (rows, open_ranges, slots) = Default::default();
        Self { events: Spool::new(), rows, open_ranges, threads: 0, slots }
    }

    fn append(&mut self, event: &Value) -> Result<()> {
        let separator = if self.events.bytes() > 0 { "," } else { "" };
        self.events.append(format!("{separator}\n{}", escape_for_strings(&event.to_string())))
    }

    /// Adds a row to `process`. Its rows are shown in the order of their `place`.
    fn new_track(&mut self, process: u32, name: String, place: u32) -> Result<Track> {
        self.threads += 1;
        let thread = FIRST_THREAD + self.threads;
        for (key, value) in
            [("thread_name", json!({"name": name})), ("thread_sort_index", json!({"sort_index": place}))]
        {
            self.append(&json!({"ph": "M", "name": key, "pid": process, "tid": thread, "args": value}))?;
        }
        Ok(Track { process, thread })
    }

    /// Without a sort index, Perfetto puts the processes that have most slices first.
    fn name_process(&mut self, process: u32, name: &str) -> Result<()> {
        self.append(&json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}))?;
        let place = if process == RANGES { 0 } else { process };
        self.append(&json!({"ph": "M", "name": "process_sort_index", "pid": process, "args": {"sort_index": place}}))
    }

    fn free_track(&mut self, group: Group, [start, end]: [u64; 2]) -> Result<Track> {
        let rows = self.rows.entry(group).or_default();
        if let Some((track, free_at)) = rows.iter_mut().find(|(_, free_at)| *free_at <= start) {
            *free_at = end;
            return Ok(*track);
        }
        let track = match group {
            Group::Stream(stream) => self.new_track(STREAMS, format!("stream {stream}"), self.threads)?,
            Group::Ranges(level) => self.new_track(RANGES, format!("depth {}", level + 1), level as u32)?,
        };
        self.rows.entry(group).or_default().push((track, end));
        Ok(track)
    }

    /// Stretches the ranges of `launch` over the time from `start` to `end`.
    fn extend_ranges(&mut self, machine: &Machine, launch: &Launch, [start, end]: [u64; 2]) -> Result<()> {
        self.open_ranges.resize_with(self.open_ranges.len().max(launch.ranges.len()), VecDeque::new);
        for (level, range) in launch.ranges.iter().enumerate() {
            let (open, context) = (&mut self.open_ranges[level], launch.context);
            let known = open.iter().position(|span| span.context == context && span.range == *range);
            let mut span = known.and_then(|at| open.remove(at)).unwrap_or_else(|| {
                let path = NvtxRange::path(&launch.ranges[..=level]);
                RangeSpan { context, range: range.clone(), path, cycles: [start, end], launches: 0 }
            });
            span.cycles = [span.cycles[0].min(start), span.cycles[1].max(end)];
            span.launches += 1;
            open.push_back(span);
            self.close_ranges(machine, level, OPEN_INSTANCES)?;
        }
        Ok(())
    }

    /// Writes the oldest ranges of one depth, until only `kept` are open.
    fn close_ranges(&mut self, machine: &Machine, level: usize, kept: usize) -> Result<()> {
        let excess = self.open_ranges[level].len().saturating_sub(kept);
        for RangeSpan { range, path, cycles, launches, .. } in Vec::from_iter(self.open_ranges[level].drain(..excess)) {
            let track = self.free_track(Group::Ranges(level), cycles)?;
            let facts = json!({"path": path, "instance": range.instance, "launches": launches});
            self.append(&slice(machine, "range", &range.name, track, cycles, facts))?;
        }
        Ok(())
    }

    /// Adds a row for each stream that has copies or memsets, in which they never overlap.
    fn append_transfers(&mut self, run: &Run) -> Result<()> {
        let mut tracks = HashMap::new();
        for transfer in &run.totals.transfer_spans {
            let (stream, start) = (transfer.stream.0, transfer.elapsed_start_cycle);
            let track = match tracks.get(&stream) {
                Some(&track) => track,
                None => self.new_track(STREAMS, format!("stream {stream}, copies"), self.threads)?,
            };
            tracks.insert(stream, track);
            let (name, facts) = (transfer.kind.name().replace('_', " "), json!({"bytes": transfer.bytes}));
            self.append(&slice(&run.machine, "transfer", &name, track, [start, start + transfer.cycles], facts))?;
        }
        Ok(())
    }

    fn slot_track(&mut self, &BlockSpan { sm, slot, .. }: &BlockSpan) -> Result<Track> {
        if let Some(&track) = self.slots.get(&(sm, slot)) {
            return Ok(track);
        }
        let track = self.new_track(process_of(sm), format!("slot {slot}"), slot)?;
        self.slots.insert((sm, slot), track);
        Ok(track)
    }
}

/// Above the number of any process, because Perfetto takes a thread with its process's number for the main one.
const FIRST_THREAD: u32 = 10_000;

fn process_of(sm: u32) -> u32 {
    STREAMS + 1 + sm
}

impl Report for Timeline {
    fn kernel(&mut self, kernel: &Analysis) -> Result<()> {
        let result = kernel.result;
        let name = marked(plain_name(kernel.name()), substitute_mark(result.launch.is_substitute));
        let elapsed = |cycle: u64| cycle.saturating_add(result.elapsed_start_cycle - result.start_cycle);
        let (id, start, end) =
            (result.launch.id, elapsed(result.start_cycle), elapsed(result.start_cycle + result.cycles));
        let mut facts = json!({
            "id": id,
            "function": short_name(kernel.name()),
            "grid": result.launch.grid.to_string(),
            "block": result.launch.block.to_string(),
            "cycles": result.cycles,
            "warp_instructions": kernel.count(Counter::WarpInstructions),
            "limiter": kernel.limiter().name,
            "partial": result.partial,
            "caveats": result.caveats,
            "substitute": result.launch.is_substitute,
            "ranges": NvtxRange::names(&result.launch.ranges),
        });
        add_energy(&mut facts, kernel.energy);
        self.extend_ranges(kernel.machine, &result.launch, [start, end])?;
        let track = self.free_track(Group::Stream(result.launch.stream.0), [start, end])?;
        self.append(&slice(kernel.machine, "kernel", &name, track, [start, end], facts))?;
        for span in &result.blocks {
            let facts = json!({"kernel": id, "block": result.launch.grid.position_of(span.block).to_string()});
            let track = self.slot_track(span)?;
            self.append(&slice(
                kernel.machine,
                "block",
                &name,
                track,
                [span.start_cycle, span.end_cycle].map(elapsed),
                facts,
            ))?;
        }
        Ok(())
    }

    fn write(&mut self, run: &Run, out: &mut dyn Write) -> Result<()> {
        self.append_transfers(run)?;
        (0..self.open_ranges.len()).try_for_each(|level| self.close_ranges(&run.machine, level, 0))?;
        if !self.open_ranges.is_empty() {
            self.name_process(RANGES, "NVTX ranges")?;
        }
        // Perfetto shows `otherData` nowhere near the slices, so the heading of the streams carries the doubt too.
        let (partial, caveats) = (run.totals.is_partial(), run.totals.caveats());
        self.name_process(STREAMS, &marked("Streams".into(), doubt_mark(partial, !caveats.is_empty())))?;
        for sm in self.slots.keys().map(|&(sm, _)| sm).collect::<BTreeSet<_>>() {
            self.name_process(process_of(sm), &format!("SM {sm:03}"))?;
        }
        let mut about = json!({
            "trace": run.trace,
            "gpu": run.gpu.name(),
            "partial": partial,
            "caveats": caveats,
            "substitute_share": run.totals.substitute_share(),
        });
        add_energy(&mut about, run.energy());
        let about = about.to_string();
        write!(out, "{{\"displayTimeUnit\":\"ns\",\"otherData\":{},\"traceEvents\":[", escape_for_strings(&about))?;
        self.events.copy_to(out)?;
        Ok(writeln!(out, "\n]}}")?)
    }
}

fn add_energy(facts: &mut Value, energy: Option<Energy>) {
    if let (Value::Object(facts), Value::Object(fields)) = (facts, json!(energy)) {
        facts.extend(fields);
    }
}

fn slice(machine: &Machine, category: &str, name: &str, track: Track, cycles: [u64; 2], facts: Value) -> Value {
    // Perfetto rounds to nanoseconds. Rounding both ends first keeps a slice from reaching into the next.
    let [start, end] = cycles.map(|cycle| (machine.seconds(cycle) * 1e9).round());
    let Track { process, thread } = track;
    json!({
        "ph": "X", "cat": category, "name": name, "pid": process, "tid": thread,
        "ts": start / 1e3, "dur": (end - start) / 1e3, "args": facts,
    })
}
