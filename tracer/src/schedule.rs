//! Spreads the nodes of a graph over streams, so that streams and events order them exactly as the edges do.
//!
//! The streams are called branches here. A node may join a branch only if the branch's last node is one of its
//! ancestors, since it would otherwise wait for more than its edges say. So each node holds the branches that are known
//! to have ended when it has, and hands them on to the nodes that depend on it. A chain needs one branch, and a long
//! series of forks and joins needs only as many as the widest fork.

use std::collections::BTreeSet;

/// The branch that is the stream of the launch.
pub(crate) const TRUNK: usize = 0;

/// What to do for one node. Nodes are named by their positions in the graph, and steps by theirs in the schedule.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Step {
    /// The first step and the last have no node. They stand for the work before the graph and after it.
    pub(crate) node: Option<usize>,
    pub(crate) branch: usize,
    /// The earlier steps that it must wait for, beside the one before it in its branch.
    pub(crate) waits: Vec<usize>,
    /// Whether a later step has this one among its `waits`.
    pub(crate) is_awaited: bool,
}

/// The nodes in an order that obeys their `dependencies` and is otherwise their own, or else a node of a cycle.
pub(crate) fn order(dependencies: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    let mut dependents = vec![Vec::new(); dependencies.len()];
    for (node, earlier) in dependencies.iter().enumerate() {
        earlier.iter().for_each(|&earlier| dependents[earlier].push(node));
    }
    let mut blockers: Vec<_> = dependencies.iter().map(Vec::len).collect();
    let mut ready: BTreeSet<_> = (0..blockers.len()).filter(|&node| blockers[node] == 0).collect();
    let mut order = Vec::new();
    while let Some(node) = ready.pop_first() {
        order.push(node);
        for &later in &dependents[node] {
            blockers[later] -= 1;
            ready.extend((blockers[later] == 0).then_some(later));
        }
    }
    // A node that is left may only follow a cycle. Walking back from it for long enough ends within one.
    let Some(left) = blockers.iter().position(|&count| count > 0) else { return Ok(order) };
    let back = |node: usize, _| dependencies[node].iter().copied().find(|&at| blockers[at] > 0).unwrap_or(node);
    Err((0..blockers.len()).fold(left, back))
}

/// Fails as [`order`] does.
pub(crate) fn schedule(dependencies: &[Vec<usize>]) -> Result<Vec<Step>, usize> {
    let mut steps = vec![Step::default()];
    let mut step_of = vec![0; dependencies.len()];
    let mut followers = vec![0; dependencies.len() + 2];
    for node in order(dependencies)? {
        step_of[node] = steps.len();
        let earlier = dependencies[node].iter().map(|&earlier| step_of[earlier]);
        let waits: Vec<_> = if dependencies[node].is_empty() { vec![0] } else { earlier.collect() };
        waits.iter().for_each(|&earlier| followers[earlier] += 1);
        steps.push(Step { node: Some(node), waits, ..Step::default() });
    }
    steps.push(Step { waits: (0..steps.len()).filter(|&step| followers[step] == 0).collect(), ..Step::default() });

    let mut held = vec![BTreeSet::from([TRUNK])];
    let mut last_in_branch = vec![0];
    for step in 1..steps.len() {
        let mut waits = std::mem::take(&mut steps[step].waits);
        let mut branches = BTreeSet::new();
        if steps[step].node.is_none() {
            branches.insert(TRUNK);
        } else {
            for &earlier in &waits {
                followers[earlier] -= 1;
                if followers[earlier] == 0 {
                    branches.append(&mut held[earlier]);
                } else if branches.is_empty() {
                    branches.extend(held[earlier].pop_first());
                }
            }
        }
        if branches.is_empty() {
            branches.insert(last_in_branch.len());
            last_in_branch.push(step);
        }
        let branch = branches.first().copied().unwrap_or(TRUNK);
        let previous = std::mem::replace(&mut last_in_branch[branch], step);
        waits.retain(|&earlier| earlier != previous);
        waits.iter().for_each(|&earlier| steps[earlier].is_awaited = true);
        (steps[step].branch, steps[step].waits) = (branch, waits);
        held.push(branches);
    }
    Ok(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn branches(dependencies: &[Vec<usize>]) -> usize {
        schedule(dependencies).unwrap().iter().map(|step| step.branch + 1).max().unwrap()
    }

    #[test]
    fn a_chain_stays_in_the_stream_of_the_launch() {
        let steps = schedule(&[vec![], vec![0], vec![1]]).unwrap();
        assert!(steps.iter().all(|step| step.branch == TRUNK && step.waits.is_empty() && !step.is_awaited));
    }

    #[test]
    fn a_series_of_forks_uses_the_same_branches_again() {
        let diamond = |top| [vec![top], vec![top], vec![top], vec![top + 1, top + 2, top + 3]];
        let series: Vec<_> = std::iter::once(vec![]).chain((0..50).flat_map(|index| diamond(4 * index))).collect();
        assert_eq!(branches(&series), 3);
    }

    #[test]
    fn a_cycle_is_named_by_one_of_its_own_nodes() {
        assert!(matches!(order(&[vec![2], vec![2, 3], vec![1], vec![]]), Err(1 | 2)));
    }

    /// Tries every graph of five nodes whose edges lead forward.
    #[test]
    fn a_node_waits_for_exactly_its_ancestors() {
        for edges in 0..1 << 10 {
            let has_edge = |from: usize, to: usize| edges >> (to * (to - 1) / 2 + from) & 1 == 1;
            let dependencies: Vec<Vec<_>> = (0..5).map(|to| (0..to).filter(|&at| has_edge(at, to)).collect()).collect();
            // Sets of steps, as bits. Node n is step n + 1.
            let (mut by_edges, mut by_streams) = (vec![0_u32], vec![0_u32]);
            let with_ancestors = |sets: &[u32], step: usize| sets[step] | 1 << step;
            for earlier in &dependencies {
                by_edges.push(earlier.iter().fold(1, |set, &node| set | with_ancestors(&by_edges, node + 1)));
            }
            by_edges.push(0b11_1111);
            let steps = schedule(&dependencies).unwrap();
            for (index, step) in steps.iter().enumerate().skip(1) {
                assert!(step.waits.iter().all(|&earlier| steps[earlier].is_awaited));
                let previous = steps[..index].iter().rposition(|other| other.branch == step.branch);
                let earlier = step.waits.iter().copied().chain(previous);
                by_streams.push(earlier.fold(0, |set, step| set | with_ancestors(&by_streams, step)));
            }
            assert_eq!(by_streams, by_edges, "{dependencies:?}");
        }
    }
}
