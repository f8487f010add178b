//! The tree of a run's NVTX ranges, with the sums of the kernels in each. Ranges with the same path are one node.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use serde::Serialize;
use warpline_parser::NvtxRange;

use super::analysis::{Analysis, Machine};
use super::coverage::Coverage;
use crate::io::number::{grouped, ratio};

/// A program may give each range a name of its own, so the tree stops growing at this many paths, or bytes of them.
const MOST_PATHS: usize = 50_000;
const MOST_PATH_BYTES: usize = 16 << 20;
/// How many instances of a range are remembered, since several threads may launch in them by turns.
pub(super) const OPEN_INSTANCES: usize = 32;

/// The place of the node for the whole run, which no range has.
pub(super) const ROOT: usize = 0;

pub(crate) struct Ranges {
    /// A node comes after its parent.
    pub(super) nodes: Vec<Node>,
    /// By parent and name.
    places: HashMap<(usize, Rc<str>), usize>,
    kernel_names: HashSet<Rc<str>>,
    path_bytes: usize,
    is_full: bool,
}

/// All instances of one path.
#[derive(Default)]
pub(super) struct Node {
    pub name: Rc<str>,
    pub parent: usize,
    /// In the order of their first launches.
    pub children: Vec<usize>,
    pub instances: u64,
    /// This and the next four include the ranges within it.
    pub launches: u64,
    pub cycles: u64,
    pub substitute_cycles: u64,
    /// Absent if the GPU has no measured energies.
    pub joules: Option<f64>,
    pub coverage: Coverage,
    /// Of the launches for which it is the innermost range.
    pub own_launches: u64,
    pub own_cycles: u64,
    pub own_coverage: Coverage,
    pub costliest: Costliest,
    /// The context and the number of the latest instances.
    recent: VecDeque<(u32, u64)>,
}

/// The longest launch in a range.
#[derive(Clone, Default)]
pub(super) struct Costliest {
    pub id: u64,
    pub name: Rc<str>,
    cycles: u64,
}

/// The fields that JSON has for a path, which the HTML page reads too.
#[derive(Serialize)]
pub(super) struct RangeRecord<'a> {
    path: String,
    name: &'a str,
    depth: usize,
    instances: u64,
    launches: u64,
    cycles: u64,
    own_cycles: u64,
    seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    energy_joules: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    substitute_share: Option<f64>,
    costliest_kernel: &'a str,
    costliest_kernel_id: u64,
}

impl Ranges {
    pub(crate) fn new() -> Self {
        let (places, kernel_names) = Default::default();
        Self { nodes: vec![Node::default()], places, kernel_names, path_bytes: 0, is_full: false }
    }

    pub(crate) fn add(&mut self, analysis: &Analysis) {
        let kernel = analysis.result;
        let name = self.kernel_names.get(&*kernel.code.name).cloned().unwrap_or_else(|| kernel.code.name[..].into());
        self.kernel_names.insert(Rc::clone(&name));
        let launch = Costliest { id: kernel.launch.id, name, cycles: kernel.cycles };
        let (mut place, mut path_bytes) = (ROOT, 0);
        self.nodes[ROOT].add(&launch, analysis);
        for range in &kernel.launch.ranges {
            path_bytes += range.name.len() + NvtxRange::SEPARATOR.len();
            let Some(child) = self.child(place, &range.name, path_bytes) else { break };
            place = child;
            self.nodes[place].add(&launch, analysis);
            self.nodes[place].count_instance((kernel.launch.context, range.instance));
        }
        self.nodes[place].own_launches += 1;
        self.nodes[place].own_cycles += kernel.cycles;
        self.nodes[place].own_coverage.add(kernel);
    }

    /// Finds a node, or adds it if there is room.
    fn child(&mut self, parent: usize, name: &str, path_bytes: usize) -> Option<usize> {
        let (key, place) = ((parent, Rc::from(name)), self.nodes.len());
        if let Some(&known) = self.places.get(&key) {
            return Some(known);
        }
        self.is_full |= place > MOST_PATHS || self.path_bytes + path_bytes > MOST_PATH_BYTES;
        if self.is_full {
            return None;
        }
        self.path_bytes += path_bytes;
        self.nodes.push(Node { name: Rc::clone(&key.1), parent, ..Node::default() });
        self.nodes[parent].children.push(place);
        self.places.insert(key, place);
        Some(place)
    }

    /// What to tell the user if some paths found no room.
    pub(crate) fn warning(&self) -> Option<String> {
        let kept = grouped(self.nodes.len() as u64 - 1);
        self.is_full.then(|| {
            format!(
                "only the first {kept} paths of NVTX ranges are listed; the others count towards the ranges around them"
            )
        })
    }

    /// A node and those around it, innermost first and without the root.
    pub(super) fn outwards(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(place), |&place| Some(self.nodes[place].parent)).take_while(|&place| place != ROOT)
    }

    pub(super) fn path(&self, place: usize) -> String {
        let mut names: Vec<_> = self.outwards(place).map(|place| &*self.nodes[place].name).collect();
        names.reverse();
        names.join(NvtxRange::SEPARATOR)
    }

    /// The share that some kernels cover of the time in which any kernel runs.
    pub(super) fn share(&self, coverage: &Coverage) -> Option<f64> {
        ratio(coverage.cycles(), self.nodes[ROOT].coverage.cycles()).map(|share| share.min(1.0))
    }

    /// What to say beside the shares if they add up to more than the whole.
    pub(super) fn overlap_note(&self) -> Option<&'static str> {
        let Node { cycles, coverage, .. } = &self.nodes[ROOT];
        (ratio(*cycles, coverage.cycles()) > Some(1.01))
            .then_some("Kernels overlap. A share is the part of the time in which one of them runs, so shares add up to over 100%.")
    }

    /// Each path, followed by those within it.
    pub(super) fn records(&self, machine: &Machine) -> Vec<RangeRecord<'_>> {
        let (mut records, mut pending) = (Vec::new(), vec![ROOT]);
        while let Some(place) = pending.pop() {
            let node = &self.nodes[place];
            pending.extend(node.children.iter().rev());
            records.extend((place != ROOT).then(|| RangeRecord {
                path: self.path(place),
                name: &node.name,
                depth: self.outwards(place).count(),
                instances: node.instances,
                launches: node.launches,
                cycles: node.cycles,
                own_cycles: node.own_cycles,
                seconds: machine.seconds(node.cycles),
                energy_joules: node.joules,
                share: self.share(&node.coverage),
                substitute_share: ratio(node.substitute_cycles, node.cycles),
                costliest_kernel: &node.costliest.name,
                costliest_kernel_id: node.costliest.id,
            }));
        }
        records
    }
}

impl Node {
    fn add(&mut self, launch: &Costliest, &Analysis { result: kernel, energy, .. }: &Analysis) {
        if self.launches == 0 || launch.cycles > self.costliest.cycles {
            self.costliest = launch.clone();
        }
        self.launches += 1;
        self.cycles += launch.cycles;
        self.substitute_cycles += if kernel.launch.is_substitute { launch.cycles } else { 0 };
        self.joules = energy.map(|energy| self.joules.unwrap_or_default() + energy.joules());
        self.coverage.add(kernel);
    }

    fn count_instance(&mut self, instance: (u32, u64)) {
        let known = self.recent.iter().position(|&recent| recent == instance).and_then(|at| self.recent.remove(at));
        self.instances += u64::from(known.is_none());
        self.recent.truncate(OPEN_INSTANCES - 1);
        self.recent.push_front(instance);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_stops_growing_and_still_finds_its_paths() {
        for (path_bytes, most) in [(8, MOST_PATHS), (1 << 16, 256)] {
            let mut ranges = Ranges::new();
            let added = (0..=MOST_PATHS).filter_map(|n| ranges.child(ROOT, &n.to_string(), path_bytes)).count();
            assert_eq!((added, ranges.child(ROOT, "0", path_bytes)), (most, Some(1)));
            assert!(ranges.warning().unwrap().contains(&grouped(most as u64)));
        }
    }
}
