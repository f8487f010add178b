//! Finds the value of one key at which the model takes as long as the hardware.

use anyhow::Result;

use super::steps::Key;

/// Errors below this are noise. Whole numbers are searched more finely, since one cycle of a long latency is little.
const TOLERANCE: f64 = 0.004;
const WHOLE_TOLERANCE: f64 = 0.001;
/// A key that leaves more than this at the end of its range does not explain the probes.
const MAX_REMAINING: f64 = 0.02;
const MAX_TRIALS: usize = 12;

/// A value, and the logarithm of the model's time over the hardware's there.
#[derive(Clone, Copy, Debug)]
struct Trial {
    value: f64,
    bias: f64,
}

/// The best value of `key`, which is now `start`, or none if no value in its range explains the probes.
pub(super) fn best_value(
    key: Key,
    is_whole: bool,
    start: f64,
    mut bias_at: impl FnMut(f64) -> Result<f64>,
) -> Result<Option<f64>> {
    let tolerance = if is_whole { WHOLE_TOLERANCE } else { TOLERANCE };
    let first = Trial { value: start, bias: bias_at(start)? };
    let has_crossed = |trial: &Trial| trial.bias * first.bias <= 0.0;
    let mut trials = vec![first];
    while trials.len() < MAX_TRIALS && trials.iter().all(|trial| trial.bias.abs() > tolerance) {
        // Each trial lies between the latest ones on either side of the answer.
        let near = trials.iter().rfind(|trial| !has_crossed(trial)).unwrap_or(&first);
        let guess = match trials.iter().rfind(|trial| has_crossed(trial)) {
            Some(far) => between(near, far, key, is_whole),
            None => beyond(&trials, key, is_whole),
        };
        let value = rounded(guess, is_whole).clamp(key.least.min(start), key.most.max(start));
        if trials.iter().any(|trial| trial.value == value) {
            break;
        }
        trials.push(Trial { value, bias: bias_at(value)? });
    }
    let least = trials.iter().fold(f64::INFINITY, |least, trial| least.min(trial.bias.abs()));
    let explains = least <= MAX_REMAINING || trials.iter().any(has_crossed);
    // Of the values that are about as good as the best, the nearest to the base's is taken.
    let good = trials.iter().filter(|trial| trial.bias.abs() <= (least + tolerance).min(2.0 * least).max(tolerance));
    let nearest = good.min_by(|a, b| (a.value - start).abs().total_cmp(&(b.value - start).abs()));
    Ok(nearest.filter(|_| explains).map(|trial| trial.value))
}

/// Where the line through two trials has no bias. It keeps away from both, since the response may be a step.
fn between(near: &Trial, far: &Trial, key: Key, is_whole: bool) -> f64 {
    let (low, high) = (near.value.min(far.value), near.value.max(far.value));
    let margin = ((high - low) / 10.0).max(if is_whole { 1.0 } else { 0.0 }).min((high - low) / 2.0);
    // The time is about linear in a latency, and the speed in a rate.
    let [at_near, at_far] = [near, far].map(|trial| if key.slows { trial.bias } else { -trial.bias }.exp_m1());
    let share = at_near / (at_near - at_far);
    (near.value + share * (far.value - near.value)).clamp(low + margin, high - margin)
}

/// The next value, while all trials are on one side of the answer.
fn beyond(trials: &[Trial], key: Key, is_whole: bool) -> f64 {
    let last = trials[trials.len() - 1];
    let direction = if (last.bias < 0.0) == key.slows { 1.0 } else { -1.0 };
    let distance = match trials {
        [.., before, _] => {
            let (step, gain) = ((last.value - before.value).abs(), before.bias.abs() - last.bias.abs());
            (step * last.bias.abs() / gain.max(f64::MIN_POSITIVE)).min(4.0 * step)
        }
        // The first guess is that the time is in proportion to the key.
        _ => (last.value.max(1.0) * (direction * last.bias.abs()).exp_m1().abs()).max(last.value / 10.0),
    };
    last.value + direction * distance.max(if is_whole { 1.0 } else { last.value / 100.0 })
}

/// A whole number, or one of three digits.
fn rounded(value: f64, is_whole: bool) -> f64 {
    if is_whole { value.round() } else { format!("{value:.2e}").parse().unwrap_or(value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATENCY: Key = Key { name: "latency", least: 1.0, most: 500.0, slows: true };

    fn search(key: Key, is_whole: bool, start: f64, hardware: f64, model: impl Fn(f64) -> f64) -> Option<f64> {
        best_value(key, is_whole, start, |value| Ok((model(value) / hardware).ln())).unwrap()
    }

    #[test]
    fn a_whole_number_is_found_exactly_from_either_side() {
        for (start, wanted) in [(24.0, 90.0), (400.0, 3.0), (40.0, 41.0), (40.0, 40.0)] {
            assert_eq!(search(LATENCY, true, start, 230.0 + wanted, |latency| 230.0 + latency), Some(wanted));
        }
    }

    #[test]
    fn a_rate_is_found_although_something_else_limits_it_further_on() {
        let rate = Key { slows: false, ..LATENCY };
        let found = search(rate, false, 400.0, 1.0 / 48.0, |rate| 1.0 / rate.min(100.0)).unwrap();
        assert!((found / 48.0 - 1.0).abs() < 0.01, "{found}");
    }

    #[test]
    fn a_key_that_cannot_explain_the_probes_has_no_value() {
        assert_eq!(search(LATENCY, true, 30.0, 100.0, |_| 50.0), None);
        assert_eq!(search(LATENCY, true, 30.0, 100.0, |latency| 230.0 + latency), None);
    }

    #[test]
    fn noise_does_not_move_a_key_that_has_no_effect() {
        assert_eq!(search(LATENCY, true, 4.0, 3.97, |latency| latency.max(4.0)), Some(4.0));
    }
}
