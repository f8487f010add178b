//! What the reader of each format provides to [`crate::Trace`].

use std::path::PathBuf;

use super::run_info::RunInfo;
use crate::{Command, Kernel, NvtxRange, Result};

type RangeFilter = dyn Fn(&[NvtxRange]) -> bool + Send;

/// The launches that are wanted: those that pass each filter that is set.
#[derive(Default)]
pub struct Selection {
    pub ids: Option<Box<dyn Fn(u64) -> bool + Send>>,
    pub ranges: Option<Box<RangeFilter>>,
}

impl Selection {
    pub fn takes_id(&self, id: u64) -> bool {
        self.ids.as_ref().is_none_or(|wanted| wanted(id))
    }

    pub fn takes_ranges(&self, ranges: &[NvtxRange]) -> bool {
        self.ranges.as_ref().is_none_or(|wanted| wanted(ranges))
    }
}

/// What a reader does when it meets damage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDamage {
    Fail,
    /// The trace ends there, and is incomplete.
    Stop,
}

/// The next thing in a trace.
#[allow(clippy::large_enum_variant, reason = "items are handed on one at a time")]
pub enum Item {
    Command(Command),
    Unread(Unread),
}

impl Item {
    pub fn into_command(self) -> Option<Command> {
        if let Self::Command(command) = self { Some(command) } else { None }
    }
}

/// A launch that is not wanted.
pub struct Unread {
    pub id: u64,
    /// Where its reader finds it again.
    pub place: u64,
    pub makes_lines_persist: bool,
}

pub trait FormatReader: Send {
    fn next(&mut self, selection: &Selection) -> Result<Option<Item>>;
    /// Reads a launch after all. This changes nothing about those that follow.
    fn read_unread(&mut self, launch: &Unread) -> Result<Kernel>;
    fn run_info(&self) -> &RunInfo;
    fn architecture(&self) -> Option<u32>;
    fn kernel_count(&self) -> u64;
    fn warp_instructions(&self) -> Option<u64>;
    fn files(&self) -> &[PathBuf];
}
