//! What a mechanism gets when its policies are made, and what a replay keeps of it: its counts and its faults.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use toml::Value;

use crate::Error;
use crate::base::Cycle;

/// Gives the value of a description's key.
pub(crate) type Keys = Arc<dyn Fn(&str) -> Option<Value> + Send + Sync>;

/// Gives a new policy its parameters and its counters.
///
/// A key is any of the description's, such as `l1.ways`, or a mechanism's own, such as `ccws.cutoff`. One that does not
/// exist, or is of another type, ends the replay with an error.
pub struct Setup<'a> {
    pub(super) keys: &'a Keys,
    pub(super) blame: &'a Blame,
    pub(super) unit: usize,
}

impl Setup<'_> {
    /// The number of the SM, sub-core, slice or channel that the policy is for, among those of the whole GPU.
    pub fn unit(&self) -> usize {
        self.unit
    }

    /// The value of a key that is a whole number.
    pub fn whole(&self, key: &str) -> u64 {
        self.get(key, "a whole number", whole).unwrap_or(1)
    }

    /// The value of a key that is any number.
    pub fn number(&self, key: &str) -> f64 {
        self.get(key, "a number", |value| value.as_float().or(whole(value).map(|whole| whole as f64))).unwrap_or(1.0)
    }

    /// The value of a key that is true or false.
    pub fn flag(&self, key: &str) -> bool {
        self.get(key, "a flag", Value::as_bool).unwrap_or_default()
    }

    /// The value of a key that is text, or one of several choices.
    pub fn text(&self, key: &str) -> String {
        self.get(key, "text", |value| value.as_str().map(String::from)).unwrap_or_default()
    }

    /// The value of a key that is a list of whole numbers.
    pub fn list(&self, key: &str) -> Vec<u64> {
        self.get(key, "a list", |value| value.as_array()?.iter().map(whole).collect()).unwrap_or_default()
    }

    fn get<T>(&self, key: &str, kind: &str, convert: impl Fn(&Value) -> Option<T>) -> Option<T> {
        let value = (self.keys)(key).as_ref().and_then(convert);
        if value.is_none() {
            let own = self.blame.name;
            self.blame.report(format_args!(
                "reads `{key}` as {kind}, but there is no such key of that type; its own keys start with `{own}.`"
            ));
        }
        value
    }

    /// This unit's share of a counter that the mechanism has declared, by its full name, such as `ccws.throttled`.
    pub fn counter(&self, name: &str) -> Count {
        let (count, ledger) = (Count(Arc::default()), &self.blame.ledger);
        match ledger.counters.iter().position(|counter| counter.name() == name) {
            Some(position) => {
                ledger.counts.lock().unwrap_or_else(PoisonError::into_inner).push((position, count.clone()))
            }
            None => self.blame.report(format_args!(
                "asks for the counter `{name}`, which it has not declared; its counters start with `{}.`",
                self.blame.name
            )),
        }
        count
    }
}

fn whole(value: &Value) -> Option<u64> {
    value.as_integer()?.try_into().ok()
}

/// One unit's share of a mechanism's counter.
#[derive(Clone, Debug)]
pub struct Count(Arc<AtomicU64>);

impl Count {
    /// Counts that many events.
    #[inline]
    pub fn add(&self, events: u64) {
        self.0.fetch_add(events, Ordering::Relaxed);
    }
}

/// A counter that a mechanism has declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MechanismCounter {
    pub(crate) mechanism: &'static str,
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
}

impl MechanismCounter {
    /// Its full name, such as `ccws.throttled`.
    pub fn name(self) -> String {
        format!("{}.{}", self.mechanism, self.name)
    }

    /// A sentence that explains it.
    pub fn description(self) -> &'static str {
        self.description
    }
}

/// The counts and the faults of all policies of one replay. The chip reads it between windows.
#[derive(Default)]
pub(crate) struct Ledger {
    counters: Vec<MechanismCounter>,
    /// Each with its position in `counters`.
    counts: Mutex<Vec<(usize, Count)>>,
    has_fault: AtomicBool,
    /// Of several, the least is kept, so that it does not matter which thread came first.
    fault: Mutex<Option<(&'static str, String)>>,
}

impl Ledger {
    pub fn new(counters: Vec<MechanismCounter>) -> Self {
        Self { counters, ..Self::default() }
    }

    /// What has been counted since the last call.
    pub fn take_counts(&self) -> Vec<(MechanismCounter, u64)> {
        let mut sums: Vec<_> = self.counters.iter().map(|&counter| (counter, 0u64)).collect();
        for (position, Count(count)) in self.counts.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            sums[*position].1 = sums[*position].1.wrapping_add(count.swap(0, Ordering::Relaxed));
        }
        sums
    }

    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        if !self.has_fault.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (name, cause) = self.fault.lock().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_default();
        Err(Error::Mechanism { name: name.to_owned(), cause })
    }
}

/// Lets a unit say that its policy is at fault. The unit goes on as best it can, and the replay ends with the window.
#[derive(Clone)]
pub(crate) struct Blame {
    pub(super) name: &'static str,
    pub(super) ledger: Arc<Ledger>,
}

impl Blame {
    #[cold]
    pub fn report(&self, cause: impl Display) {
        let (mut kept, fault) =
            (self.ledger.fault.lock().unwrap_or_else(PoisonError::into_inner), (self.name, cause.to_string()));
        *kept = kept.take().into_iter().chain([fault]).min();
        self.ledger.has_fault.store(true, Ordering::Relaxed);
    }
}

/// When to ask again a policy that holds work back.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Patience {
    /// When work last went on.
    pub since: Cycle,
}

impl Patience {
    /// After this long, which is seconds of a GPU's time, the policy is taken to starve the work.
    pub const CYCLES: u64 = 1 << 32;

    /// The cycle for the next question, or none if it is hopeless. After a thousand cycles the questions become rarer, so
    /// that a policy which never relents is found out at once, and any other loses less than 2% of its wait.
    pub fn retry(self, now: Cycle) -> Option<Cycle> {
        let waited = now.since(self.since);
        (waited < Self::CYCLES).then(|| Cycle(now.0 + 1 + waited.saturating_sub(1000) / 64))
    }
}
