//! What becomes of the options that the model does not follow: an error, a caveat or a note.
//!
//! A run must never finish with the unchanged GPU's figures while its user believes that an option has acted.

use anyhow::{Result, bail};

use super::catalogue::{self, Effect};
use super::options::{Given, Options};

/// What the user is told.
#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub caveats: Vec<String>,
    /// Lists the options that are ignored without harm.
    pub note: Option<String>,
}

/// Judges `options` after everything that the model follows has been asked for.
pub(super) fn judge(options: &Options) -> Result<Verdict> {
    let (mut caveats, mut in_general, mut harmless) = (Vec::new(), Vec::new(), Vec::new());
    for (name, given) in options.all() {
        let Given { value, origin, .. } = given;
        let setting = format!("-{name} {value}");
        // A whole configuration describes much that the model does in its own way. That is said in one sentence, so
        // that what someone has varied stands out.
        let mut doubt = |stands_out: bool, what: String| match stands_out {
            true => caveats
                .push(format!("the model does not follow this setting, which changes Accel-Sim's timing: {what}")),
            false => in_general.push(what),
        };
        let effect = catalogue::effect(name);
        let (reason, stands_out) = match (options.refusal(name), effect) {
            (Some(reason), _) => (reason, true),
            _ if options.was_asked(name) => {
                let is_varied = given.is_on_command_line || given.replaces_another;
                let parts: Vec<_> = options.parts_left_out(name).collect();
                if !parts.is_empty() {
                    doubt(is_varied, format!("{} in -{name}", parts.join(" and ")));
                }
                continue;
            }
            (_, None) => {
                caveats.push(judge_unknown(options, name, given)?);
                continue;
            }
            (_, Some(Effect::Output)) if given.is_on_command_line && value != "0" => {
                bail!("{origin}: {setting}: Warpline does not write that output; leave the option out")
            }
            (_, Some(Effect::Nothing | Effect::Output)) => {
                harmless.push(name);
                continue;
            }
            (_, Some(effect)) if is_as_modelled(effect, given) => continue,
            (_, Some(_)) => ("the model has no counterpart for it", given.replaces_another),
        };
        if given.is_on_command_line {
            bail!("{origin}: {setting} cannot be honoured, since {reason}; leave it out");
        }
        doubt(stands_out, setting);
    }
    if !in_general.is_empty() {
        let settings = in_general.join("; ");
        caveats.push(format!(
            "the model has its own ways for these settings, which change Accel-Sim's timing: {settings}"
        ));
    }
    let note = format!("ignored options, which change no timing in Accel-Sim either: -{}", harmless.join(" -"));
    Ok(Verdict { caveats, note: (!harmless.is_empty()).then_some(note) })
}

/// Whether an option asks for what the model does anyway, or for what Accel-Sim would do without it.
fn is_as_modelled(effect: Effect, Given { value, replaces_another, .. }: &Given) -> bool {
    match effect {
        Effect::Nothing | Effect::Output => true,
        Effect::Timing(default) => value == default && !replaces_another,
        Effect::Fixed(modelled) => value == modelled,
        Effect::FixedFrom(least) => value.parse().is_ok_and(|number: u32| number >= least),
    }
}

/// A name that Accel-Sim does not have is a slip or, in a file, perhaps an option of a fork.
fn judge_unknown(options: &Options, name: &str, given: &Given) -> Result<String> {
    let Given { value, origin, is_on_command_line, .. } = given;
    let known = catalogue::names().map(|name| name as &str).chain(options.asked()).chain(["config"]);
    let slips = known.filter_map(|known| Some((keystrokes_apart(name, known)?, known)));
    match slips.min() {
        Some((_, meant)) => bail!("{origin}: there is no option -{name}; did you mean -{meant}?"),
        None if *is_on_command_line => bail!("{origin}: there is no option -{name} in Accel-Sim or in Warpline"),
        None => {
            Ok(format!("the model ignores -{name} {value}, which is not an option of Accel-Sim's and may be a fork's"))
        }
    }
}

/// How far `name` is from `known`, if it is near enough to be a slip for it.
fn keystrokes_apart(name: &str, known: &str) -> Option<usize> {
    let [name, known] = [name, known].map(|name| name.to_lowercase().replace('-', "_"));
    if known.strip_prefix("gpgpu_") == Some(&name) || name.strip_prefix("gpgpu_") == Some(&known) {
        return Some(1);
    }
    // Forks add options that differ from Accel-Sim's in a digit or in one short word: L3 beside L2, `tex` beside `mem`.
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let is_numbered = name != known && letters(&name) == letters(&known);
    let most = if name.len() > 12 && name.len() != known.len() { 2 } else { 1 };
    let is_near = name.len().abs_diff(known.len()) <= most && !is_numbered;
    is_near.then(|| strsim::damerau_levenshtein(&name, &known)).filter(|&distance| distance <= most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_an_option_of_a_fork() {
        for name in ["gpgpu_n_cluster", "gpgpu_num_clusters", "gpgpu_N_clusters", "n_clusters", "gpgpu_n_clustres"] {
            assert!(keystrokes_apart(name, "gpgpu_n_clusters").is_some(), "{name}");
        }
        assert_eq!(keystrokes_apart("gpgpu_l3_latency", "gpgpu_l1_latency"), None);
        assert_eq!(keystrokes_apart("gpgpu_num_tex_units", "gpgpu_num_mem_units"), None);
    }
}
