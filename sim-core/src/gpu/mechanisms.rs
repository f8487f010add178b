//! The mechanisms that descriptions can name, and the policies that one description has chosen among them.

use std::fmt;
use std::sync::{Arc, LazyLock};

use toml::{Table, Value};

use super::description::{self, Fault};
use super::keys::Key;
use super::{Gpu, GpuError, Mechanism, Parameters};
use crate::base::unknown;
use crate::policy::{self, Hooks, Ledger, Maker, MechanismCounter, Named, Policies};

/// The value of `sm.mechanism` that chooses nothing.
const NONE: &str = "none";

/// The built-in mechanisms, and any of your own. A description that is read through it can name them.
#[derive(Clone)]
pub struct Mechanisms(Arc<[Mechanism]>);

impl Default for Mechanisms {
    /// Only the built-in ones.
    fn default() -> Self {
        static BUILT_IN: LazyLock<Arc<[Mechanism]>> = LazyLock::new(|| {
            policy::built_in().map(|(name, hooks)| Mechanism { hooks, ..Mechanism::new(name) }).collect()
        });
        Self(Arc::clone(&BUILT_IN))
    }
}

impl Mechanisms {
    /// Adds `own` to the built-in ones. It fails if a name is taken or malformed, or a default is out of its range.
    pub fn new(own: impl IntoIterator<Item = Mechanism>) -> Result<Self, GpuError> {
        let mut all = Self::default().0.to_vec();
        for mechanism in own {
            let mut taken = all.iter().map(|other| other.name).chain(Parameters::KEYS.iter().map(|key| key.name));
            let is_taken = taken.any(|name| name == mechanism.name) || [NONE, "base", "gpu"].contains(&mechanism.name);
            let verdict =
                if is_taken { Err("its name is taken; choose another".to_owned()) } else { check(&mechanism) };
            verdict.map_err(|cause| Fault::new("", format!("the mechanism `{}`: {cause}", mechanism.name)))?;
            all.push(mechanism);
        }
        Ok(Self(all.into()))
    }

    /// As [`Gpu::preset`].
    pub fn preset(&self, name: &str) -> Result<Gpu, GpuError> {
        self.read(Gpu::preset_text(name)?)
    }

    /// As [`Gpu::from_toml`].
    pub fn read(&self, text: &str) -> Result<Gpu, GpuError> {
        description::read(text, self)
    }

    /// The parameters of all mechanisms as TOML, with their defaults, and with their meanings as comments.
    pub fn parameters_as_toml(&self) -> String {
        let line = |(key, default): &(Key, Value)| {
            format!("{} = {default} # {}\n", key.name, key.meaning.replace(char::is_control, " "))
        };
        let section = |mechanism: &Mechanism| {
            format!("\n[{}]\n{}", mechanism.name, mechanism.parameters.iter().map(line).collect::<String>())
        };
        self.0.iter().filter(|mechanism| !mechanism.parameters.is_empty()).map(section).collect()
    }

    /// A table for each mechanism that has parameters.
    pub(super) fn defaults(&self) -> Table {
        self.parameters_as_toml().parse().expect("names and defaults have been checked")
    }

    /// Every parameter under its dotted name.
    pub(super) fn keys(&self) -> impl Iterator<Item = (String, &Key)> {
        self.0.iter().flat_map(|mechanism| {
            mechanism.parameters.iter().map(|(key, _)| (format!("{}.{}", mechanism.name, key.name), key))
        })
    }

    /// The policy called `name`, among those that `hook` picks out. `key` has named it.
    fn find<P: ?Sized>(&self, key: &str, name: &str, hook: fn(&Hooks) -> &Option<Maker<P>>) -> Result<Named<P>, Fault> {
        let offered = || self.0.iter().filter_map(|mechanism| Some((mechanism.name, hook(&mechanism.hooks).clone()?)));
        offered().find(|&(known, _)| known == name).ok_or_else(|| {
            let names: Vec<_> =
                offered().map(|(name, _)| name).chain((key == "sm.mechanism").then_some(NONE)).collect();
            Fault::new(key, unknown("policy", name, names.iter().copied()))
        })
    }
}

fn check(mechanism: &Mechanism) -> Result<(), String> {
    let parameters = mechanism.parameters.iter().map(|(key, _)| key.name);
    let names: Vec<_> = parameters.chain(mechanism.counters.iter().map(|counter| counter.name)).collect();
    let is_word = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if let Some(name) = names.iter().chain([&mechanism.name]).find(|name| !is_word(name)) {
        return Err(format!("`{name}` is no valid name; use only ASCII letters, digits, `_` and `-`"));
    }
    if let Some(second) = (0..names.len()).find(|&position| names[..position].contains(&names[position])) {
        return Err(format!("it declares `{}` twice; rename one", names[second]));
    }
    let is_counter = |name: &str| mechanism.counters.iter().any(|counter| counter.name == name);
    if let Some(name) = mechanism.counters_with_energy.iter().find(|name| !is_counter(name)) {
        return Err(format!("it gives `{name}` an energy, but has no such counter; declare it with `counter`"));
    }
    mechanism.parameters.iter().try_for_each(|(key, default)| {
        key.check(default).map_err(|remedy| format!("the default of `{}` is {default}; {remedy}", key.name))
    })
}

/// Descriptions are equal if they can name the same mechanisms.
impl PartialEq for Mechanisms {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(|mechanism| mechanism.name).eq(other.0.iter().map(|mechanism| mechanism.name))
    }
}

impl fmt::Debug for Mechanisms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|mechanism| mechanism.name)).finish()
    }
}

impl Gpu {
    /// The counters of the mechanisms that it has chosen.
    pub fn mechanism_counters(&self) -> Vec<MechanismCounter> {
        let Parameters { sm, l1, l2, launch, address_map, dram, .. } = &self.parameters;
        let others =
            [&sm.scheduler, &l1.replacement, &l2.replacement, &launch.scheduler, &address_map.policy, &dram.scheduler];
        let chosen: Vec<_> = self.sm_mechanisms().chain(others.map(String::as_str)).collect();
        let in_use = self.mechanisms.0.iter().filter(|mechanism| chosen.contains(&mechanism.name));
        in_use.flat_map(|mechanism| mechanism.counters.iter().copied()).collect()
    }

    /// The picojoules of each count of a mechanism's counter, if it has [an energy](Mechanism::energy).
    pub fn picojoules_of(&self, counter: MechanismCounter) -> Option<f64> {
        let mechanism = self.mechanisms.0.iter().find(|mechanism| mechanism.name == counter.mechanism)?;
        self.number(&format!("{}_pj", counter.name()))
            .filter(|_| mechanism.counters_with_energy.contains(&counter.name))
    }

    fn sm_mechanisms(&self) -> impl Iterator<Item = &str> {
        self.parameters.sm.mechanism.split('+').map(str::trim).filter(|&name| name != NONE)
    }

    /// The policies that it names, for one replay.
    pub(crate) fn policies(&self) -> Policies {
        self.find_policies().unwrap_or_else(|_| unreachable!("a Gpu names only known policies"))
    }

    pub(super) fn find_policies(&self) -> Result<Policies, Fault> {
        let (known, gpu, whole) = (&self.mechanisms, &self.parameters, self.clone());
        let sm = self.sm_mechanisms().map(|name| known.find("sm.mechanism", name, |hooks| &hooks.sm));
        Ok(Policies {
            sm: sm.collect::<Result<_, _>>()?,
            issue: known.find("sm.scheduler", &gpu.sm.scheduler, |hooks| &hooks.issue)?,
            l1: known.find("l1.replacement", &gpu.l1.replacement, |hooks| &hooks.replacement)?,
            l2: known.find("l2.replacement", &gpu.l2.replacement, |hooks| &hooks.replacement)?,
            blocks: known.find("launch.scheduler", &gpu.launch.scheduler, |hooks| &hooks.blocks)?,
            address: known.find("address_map.policy", &gpu.address_map.policy, |hooks| &hooks.address)?,
            dram: known.find("dram.scheduler", &gpu.dram.scheduler, |hooks| &hooks.dram)?,
            keys: Arc::new(move |key| whole.value(key)),
            ledger: Arc::new(Ledger::new(self.mechanism_counters())),
        })
    }
}
