//! The costliest NVTX ranges as a tree for the terminal, which stays short however many there are.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use warpline_parser::NvtxRange;

use super::ranges::{Node, ROOT, Ranges};
use crate::io::Table;
use crate::io::names::ShortNames;
use crate::io::number::{counted, grouped, percent, ratio, scaled};
use crate::io::text::{printable, shorten};

const ROWS: usize = 20;
const RANGE_WIDTH: usize = 52;

/// Writes nothing for a run without ranges.
pub(super) fn write(ranges: &Ranges, names: &ShortNames, out: &mut dyn Write) -> io::Result<()> {
    let nodes = &ranges.nodes;
    let Some(costliest) = (ROOT + 1..nodes.len()).min_by_key(|&place| Reverse(nodes[place].own_cycles)) else {
        return Ok(());
    };
    let substitute = (nodes[ROOT].substitute_cycles > 0).then_some(">substitute");
    let energy = nodes[ROOT].joules.map(|_| ">energy");
    let headings =
        ["range", ">instances", ">launches", ">cycles", ">share"].into_iter().chain(energy).chain(substitute);
    let table = Table::new(&headings.chain(["costliest kernel"]).collect::<Vec<_>>());
    let mut tree = Tree { ranges, names, chosen: choose(ranges, costliest), table, listed: 0 };
    tree.add_children(ROOT, 0);

    let Node { own_launches: launches, own_cycles: cycles, .. } = nodes[ROOT];
    if launches > 0 {
        let share = percent(ranges.share(&nodes[ROOT].own_coverage));
        tree.table.row(["(in no range)", "", &grouped(launches), &grouped(cycles), &share]);
    }
    write!(out, "\n{}", tree.table)?;
    if let more @ 1.. = nodes.len() - 1 - tree.listed {
        writeln!(out, "and {}, which --html and --json show", counted(more as u64, "more range"))?;
    }
    let (path, share) = (ranges.path(costliest), percent(ranges.share(&nodes[costliest].own_coverage)));
    writeln!(out, "costliest range by its own kernels: {} ({share})", shorten(&printable(&path), 4 * RANGE_WIDTH))
}

/// Whether a range holds nothing but one other range, and so shares a row with it.
fn only_wraps(node: &Node) -> bool {
    node.own_launches == 0 && node.children.len() == 1
}

/// The nodes that begin a row: those around `costliest`, and then the others by their cycles. None lacks its parent.
fn choose(ranges: &Ranges, costliest: usize) -> BTreeSet<usize> {
    let nodes = &ranges.nodes;
    let begins_row = |&place: &usize| nodes[place].parent == ROOT || !only_wraps(&nodes[nodes[place].parent]);
    let around: Vec<_> = ranges.outwards(costliest).filter(begins_row).collect();
    let mut others: Vec<_> = (ROOT + 1..nodes.len()).filter(begins_row).collect();
    others.sort_by_key(|&place| Reverse(nodes[place].cycles));
    let mut chosen: BTreeSet<_> = around.into_iter().rev().take(ROWS / 2).collect();
    for place in others {
        if chosen.len() < ROWS {
            chosen.insert(place);
        }
    }
    chosen
}

struct Tree<'a> {
    ranges: &'a Ranges,
    names: &'a ShortNames,
    chosen: BTreeSet<usize>,
    table: Table,
    /// How many nodes the rows stand for.
    listed: usize,
}

impl Tree<'_> {
    /// Adds the chosen ranges within `parent`, costliest first.
    fn add_children(&mut self, parent: usize, indent: usize) {
        let nodes = &self.ranges.nodes;
        let mut children: Vec<_> = nodes[parent].children.iter().filter(|place| self.chosen.contains(place)).collect();
        children.sort_by_key(|&&place| Reverse(nodes[place].cycles));
        for &first in children {
            let (mut place, mut names) = (first, vec![&*nodes[first].name]);
            while only_wraps(&nodes[place]) {
                place = nodes[place].children[0];
                names.push(&nodes[place].name);
            }
            self.listed += names.len();
            self.add_row(&format!("{:indent$}{}", "", names.join(NvtxRange::SEPARATOR)), &nodes[place]);
            self.add_children(place, indent + 2);
        }
    }

    fn add_row(&mut self, label: &str, node: &Node) {
        let mut row = vec![shorten(&printable(label), RANGE_WIDTH).into_owned()];
        row.extend([node.instances, node.launches, node.cycles].map(grouped));
        row.push(percent(self.ranges.share(&node.coverage)));
        row.extend(node.joules.map(|joules| scaled(joules, "J")));
        if self.ranges.nodes[ROOT].substitute_cycles > 0 {
            row.push(percent(ratio(node.substitute_cycles, node.cycles)));
        }
        row.push(self.names.get(&node.costliest.name).to_owned());
        self.table.row(row);
    }
}
