//! The public types as files store them: a `.wtrace` as bincode, and an export to text as JSON.
//!
//! They are separate so that the public types can change. Never add, rename or reorder a field here, since users keep
//! their traces. New data goes in a section with a new version or tag, which older releases refuse.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use super::run_info::RunInfo;
use crate::command::Caveat;
use crate::{AccessProperty, AccessWindow, Dim3, Launch, NvtxRange, Parent, StreamId};

/// Format version 1 had no [`Launch::PARTIAL`], and gave these kinds in its place.
const PARTIAL_IN_VERSION_1: [&str; 2] = [
    "a block does not list all its warps; assumed that the others executed nothing",
    "some threads never reach EXIT, so the file may have been cut short",
];

#[derive(Serialize, Deserialize)]
pub struct StoredLaunch {
    id: u64,
    context: u32,
    stream: u64,
    grid: [u32; 3],
    block: [u32; 3],
    cluster: Option<[u32; 3]>,
    registers: u32,
    shared_bytes: u32,
    carveout_percent: Option<u8>,
    parameter_bytes: u32,
    shared_base: u64,
    local_base: u64,
    parent: Option<(u64, u64, u32, u64)>,
    caveats: Vec<(String, String)>,
    /// The offset of its code.
    pub code: u64,
    pub warp_instructions: u64,
}

impl StoredLaunch {
    pub fn new(launch: &Launch, code: u64, warp_instructions: u64) -> Self {
        let shape = |Dim3 { x, y, z }| [x, y, z];
        Self {
            id: launch.id,
            context: launch.context,
            stream: launch.stream.0,
            grid: shape(launch.grid),
            block: shape(launch.block),
            cluster: launch.cluster.map(shape),
            registers: launch.registers,
            shared_bytes: launch.shared_bytes,
            carveout_percent: launch.carveout_percent,
            parameter_bytes: launch.parameter_bytes,
            shared_base: launch.shared_base,
            local_base: launch.local_base,
            parent: launch.parent.map(|parent| (parent.launch, parent.block, parent.warp, parent.instructions)),
            caveats: launch.caveats.iter().cloned().map(|Caveat { kind, message }| (kind, message)).collect(),
            code,
            warp_instructions,
        }
    }

    pub fn into_launch(self) -> Launch {
        let shape = |[x, y, z]: [u32; 3]| Dim3 { x, y, z };
        let caveat = |(kind, message): (String, String)| match PARTIAL_IN_VERSION_1.contains(&kind.as_str()) {
            true => Caveat { kind: Launch::PARTIAL.to_owned(), message },
            false => Caveat { kind, message },
        };
        Launch {
            id: self.id,
            context: self.context,
            stream: StreamId(self.stream),
            grid: shape(self.grid),
            block: shape(self.block),
            cluster: self.cluster.map(shape),
            registers: self.registers,
            shared_bytes: self.shared_bytes,
            carveout_percent: self.carveout_percent,
            parameter_bytes: self.parameter_bytes,
            shared_base: self.shared_base,
            local_base: self.local_base,
            parent: self.parent.map(|(launch, block, warp, instructions)| Parent { launch, block, warp, instructions }),
            caveats: self.caveats.into_iter().map(caveat).collect(),
            ..Launch::default()
        }
    }
}

/// What format version 2 added to a launch.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredAttributes {
    priority: i32,
    is_tail: bool,
    access_window: Option<(u64, u64, u32, StoredProperty, StoredProperty)>,
    records_waits: bool,
    is_programmatic: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum StoredProperty {
    Normal,
    Streaming,
    Persisting,
}

impl StoredAttributes {
    pub fn new(&Launch { priority, is_tail, access_window, records_waits, is_programmatic, .. }: &Launch) -> Self {
        let property = |property| match property {
            AccessProperty::Normal => StoredProperty::Normal,
            AccessProperty::Streaming => StoredProperty::Streaming,
            AccessProperty::Persisting => StoredProperty::Persisting,
        };
        let window = |AccessWindow { address, bytes, hit_ratio_ppm, hit, miss }| {
            (address, bytes, hit_ratio_ppm, property(hit), property(miss))
        };
        Self { priority, is_tail, access_window: access_window.map(window), records_waits, is_programmatic }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn add_to(self, launch: Launch) -> Launch {
        let property = |property| match property {
            StoredProperty::Normal => AccessProperty::Normal,
            StoredProperty::Streaming => AccessProperty::Streaming,
            StoredProperty::Persisting => AccessProperty::Persisting,
        };
        let window = |(address, bytes, hit_ratio_ppm, hit, miss)| AccessWindow {
            address,
            bytes,
            hit_ratio_ppm,
            hit: property(hit),
            miss: property(miss),
        };
        let Self { priority, is_tail, access_window, records_waits, is_programmatic } = self;
        Launch { priority, is_tail, access_window: access_window.map(window), records_waits, is_programmatic, ..launch }
    }
}

/// Where a launch comes from: whose kernel it is, and which part of the program launched it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredOrigin {
    is_substitute: bool,
    /// The name and the instance of each.
    ranges: Vec<(String, u64)>,
}

impl StoredOrigin {
    pub fn new(launch: &Launch) -> Self {
        let ranges = launch.ranges.iter().map(|range| (range.name.clone(), range.instance)).collect();
        Self { is_substitute: launch.is_substitute, ranges }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn add_to(self, launch: Launch) -> Launch {
        let ranges = self.ranges.into_iter().map(|(name, instance)| NvtxRange { name, instance }).collect();
        Launch { is_substitute: self.is_substitute, ranges, ..launch }
    }
}

/// The fields of a launch for which Accel-Sim's header has no key.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredExtras {
    context: u32,
    cluster: Option<[u32; 3]>,
    carveout_percent: Option<u8>,
    parameter_bytes: u32,
    parent: Option<(u64, u64, u32, u64)>,
    caveats: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "StoredAttributes::is_default")]
    attributes: StoredAttributes,
    #[serde(default, skip_serializing_if = "StoredOrigin::is_default")]
    origin: StoredOrigin,
}

impl StoredExtras {
    pub fn new(launch: &Launch) -> Self {
        let StoredLaunch { context, cluster, carveout_percent, parameter_bytes, parent, caveats, .. } =
            StoredLaunch::new(launch, 0, 0);
        // Text has no place for the waits themselves.
        let attributes = StoredAttributes { records_waits: false, ..StoredAttributes::new(launch) };
        Self {
            context,
            cluster,
            carveout_percent,
            parameter_bytes,
            parent,
            caveats,
            attributes,
            origin: StoredOrigin::new(launch),
        }
    }

    pub fn add_to(self, launch: &Launch) -> Launch {
        let Self { context, cluster, carveout_percent, parameter_bytes, parent, caveats, attributes, origin } = self;
        let rest = StoredLaunch::new(launch, 0, 0);
        let stored = StoredLaunch { context, cluster, carveout_percent, parameter_bytes, parent, caveats, ..rest };
        origin.add_to(attributes.add_to(stored.into_launch()))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredRun {
    device: Option<String>,
    exit: Option<StoredExit>,
    incomplete: bool,
    caveats: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum StoredExit {
    Status(u8),
    Signal(u8),
}

impl StoredRun {
    pub fn new(run: RunInfo) -> Self {
        let exit = |status: ExitStatus| {
            let signal = status.signal().map(|signal| StoredExit::Signal(signal as u8));
            status.code().map(|code| StoredExit::Status(code as u8)).or(signal)
        };
        let RunInfo { device, exit_status, is_incomplete, caveats } = run;
        Self { device, exit: exit_status.and_then(exit), incomplete: is_incomplete, caveats }
    }

    pub fn into_run_info(self) -> RunInfo {
        let exit_status = self.exit.map(|exit| match exit {
            StoredExit::Status(code) => ExitStatus::from_raw(i32::from(code) << 8),
            StoredExit::Signal(signal) => ExitStatus::from_raw(signal.into()),
        });
        RunInfo { device: self.device, exit_status, is_incomplete: self.incomplete, caveats: self.caveats }
    }
}

/// What the index says of the whole file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub complete: bool,
    pub kernels: u64,
    pub warp_instructions: u64,
    pub first_architecture: Option<u32>,
}

impl Summary {
    pub fn add_kernel(&mut self, warp_instructions: u64) {
        self.kernels += 1;
        self.warp_instructions = self.warp_instructions.saturating_add(warp_instructions);
    }
}

#[derive(Serialize, Deserialize)]
pub struct CodeHeader {
    pub name: String,
    pub architecture: u32,
    pub files: Vec<String>,
    /// The offset of code whose instructions come before these.
    pub extends: Option<u64>,
    pub instructions: u32,
}
