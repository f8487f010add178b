//! Short labels for a plot, which still tell its traces apart.

use std::collections::HashMap;
use std::path::{Component, Path};

/// The most characters in a label.
pub(super) const LONGEST: usize = 22;
/// Names of files, less their extensions, that say nothing about the program.
const PLAIN_NAMES: [&str; 4] = ["kernelslist", "trace", "run", "traces"];

/// `bfs` for `runs/bfs-small/trace.wtrace`, unless another trace would be called that too.
pub(super) fn of_traces(paths: &[impl AsRef<Path>]) -> Vec<String> {
    let parts: Vec<_> = paths.iter().map(|path| telling_parts(path.as_ref())).collect();
    let shared = |depth: usize| parts.iter().all(|own| own.len() > depth + 1 && own[depth] == parts[0][depth]);
    let shared_folders = (0..).take_while(|&depth| !parts.is_empty() && shared(depth)).count();
    let mut names: Vec<_> = parts.iter().map(|parts| parts.last().cloned().unwrap_or_default()).collect();
    while let Some(shorter) = without_shared_ending(&names) {
        names = shorter;
    }
    distinct(names.into_iter().zip(&parts).map(|(name, parts)| vec![name, parts[shared_folders..].join("/")]).collect())
}

/// The parts of a path, ending with the one that most likely names the program.
fn telling_parts(path: &Path) -> Vec<String> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    let mut parts: Vec<_> = names.map(|part| part.as_os_str().to_string_lossy().into_owned()).collect();
    if let Some(last) = parts.last_mut() {
        for extension in [".xz", ".wtrace", ".traceg", ".tracez", ".trace", ".g"] {
            last.truncate(last.strip_suffix(extension).unwrap_or(last).len());
        }
    }
    while let [.., _, last] = &parts[..]
        && PLAIN_NAMES.contains(&last.as_str())
    {
        // Accel-Sim keeps traces in PROGRAM/ARGUMENTS/traces, and spells the arguments with underscores.
        let is_accel_sims = parts.pop().is_some_and(|last| last == "traces");
        if let ([.., program, arguments], true) = (&mut parts[..], is_accel_sims)
            && (arguments.contains('_') || arguments.bytes().all(|byte| byte.is_ascii_digit()))
        {
            std::mem::swap(program, arguments);
        }
    }
    parts
}

/// Several names without a last word that all of them have, such as `-small`.
fn without_shared_ending(names: &[String]) -> Option<Vec<String>> {
    let [first, _, ..] = names else { return None };
    let ending = &first[first.rfind('-')?..];
    names.iter().map(|name| name.strip_suffix(ending).filter(|rest| !rest.is_empty()).map(String::from)).collect()
}

/// Gives each thing the first of its choices that no other thing has. Things that are alike to the end are numbered.
fn distinct(choices: Vec<Vec<String>>) -> Vec<String> {
    let choices: Vec<Vec<_>> = choices.iter().map(|own| own.iter().map(|text| elided(text)).collect()).collect();
    let mut users = HashMap::<_, usize>::new();
    choices.iter().flat_map(|own| own.iter().enumerate()).for_each(|choice| *users.entry(choice).or_default() += 1);
    let mut numbers = HashMap::<_, usize>::new();
    let labels = choices.iter().map(|own| match own.iter().enumerate().find(|choice| users[choice] == 1) {
        Some((_, label)) => label.clone(),
        None => format!("{} ({})", own[0], numbers.entry(&own[0]).and_modify(|number| *number += 1).or_insert(1)),
    });
    labels.collect()
}

/// Leaves out the middle of a long text, since names differ most at their ends.
fn elided(text: &str) -> String {
    let characters: Vec<_> = text.chars().collect();
    if characters.len() <= LONGEST {
        return text.to_owned();
    }
    let (head, tail) = (LONGEST / 2, characters.len() - (LONGEST - 1) / 2);
    characters[..head].iter().chain(&['…']).chain(&characters[tail..]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_called_after_its_program() {
        assert_eq!(
            of_traces(&["runs/bfs-small/trace.wtrace", "/x/lud-small/", "nn-small.wtrace"]),
            ["bfs", "lud", "nn"]
        );
        assert_eq!(of_traces(&["bfs-small/kernelslist.g"]), ["bfs-small"]);
        assert_eq!(of_traces(&["traces/a.wtrace", "traces/b/kernel-1.traceg.xz"]), ["a", "kernel-1"]);
        let of_accel_sim = ["hw/bfs-rodinia-2.0-ft/__data_4096/traces", "hw/nn-rodinia-2.0-ft/4/traces/kernelslist.g"];
        assert_eq!(of_traces(&of_accel_sim), ["bfs", "nn"]);
    }

    #[test]
    fn labels_grow_until_they_differ() {
        assert_eq!(of_traces(&["r/old/bfs", "r/new/bfs", "r/new/lud"]), ["old/bfs", "new/bfs", "lud"]);
        assert_eq!(of_traces(&["a.wtrace", "a.wtrace"]), ["a (1)", "a (2)"]);
        assert_eq!(of_traces(&["particlefilter_float-small"]), ["particlefil…loat-small"]);
    }
}
