//! A researcher's mechanism: a name, with its parameters, its counters and its policies.

use std::ops::RangeInclusive;

use toml::Value;

use super::keys::{Key, Kind};
use crate::policy::{
    AddressPolicy, BlockPolicy, DramPolicy, Hooks, IssuePolicy, MechanismCounter, ReplacementPolicy, Setup, SmPolicy,
    maker,
};

/// A change to the GPU that a description can choose by name.
///
/// Its parameters become keys of the description, and its counters appear beside the model's, both as
/// `MECHANISM.NAME`. It may offer several policies, each of which is chosen by its own key.
///
/// ```
/// use warpline_sim_core::policy::{Count, L1Access, Route, SmPolicy};
/// use warpline_sim_core::{Mechanism, Mechanisms};
///
/// /// Keeps instructions that touch many lines out of L1.
/// struct Divergent {
///     lines: u64,
///     bypassed: Count,
/// }
///
/// impl SmPolicy for Divergent {
///     fn route(&mut self, access: &L1Access) -> Route {
///         let bypasses = access.lines as u64 > self.lines;
///         self.bypassed.add(bypasses.into());
///         if bypasses { Route::Bypass } else { Route::Usual }
///     }
/// }
///
/// let divergent = Mechanism::new("divergent")
///     .whole("lines", 8, 1..=32, "An instruction with more lines than this bypasses L1.")
///     .counter("bypassed", "Lines that bypassed L1.")
///     .sm(|setup| Divergent { lines: setup.whole("divergent.lines"), bypassed: setup.counter("divergent.bypassed") });
/// let h100 = Mechanisms::new([divergent])?.preset("h100")?;
/// let gpu = h100.with([("sm.mechanism", "divergent"), ("divergent.lines", "4")])?;
/// assert_eq!(gpu.mechanism_counters()[0].name(), "divergent.bypassed");
/// # Ok::<(), warpline_sim_core::GpuError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Mechanism {
    pub(super) name: &'static str,
    /// Each with its default.
    pub(super) parameters: Vec<(Key, Value)>,
    pub(super) counters: Vec<MechanismCounter>,
    pub(super) counters_with_energy: Vec<&'static str>,
    pub(super) hooks: Hooks,
}

/// Declares the method with which a mechanism offers one kind of policy.
macro_rules! hooks {
    ($($(#[$doc:meta])* $hook:ident: $policy:ident;)*) => {$(
        $(#[$doc])*
        pub fn $hook<P: $policy + 'static>(mut self, make: impl Fn(&Setup<'_>) -> P + Send + Sync + 'static) -> Self {
            self.hooks.$hook = Some(maker::<dyn $policy>(move |setup| Box::new(make(setup))));
            self
        }
    )*};
}

impl Mechanism {
    /// One without parameters, counters or policies. All names are made of ASCII letters, digits, `_` and `-`.
    pub fn new(name: &'static str) -> Self {
        let (parameters, counters, counters_with_energy, hooks) = Default::default();
        Self { name, parameters, counters, counters_with_energy, hooks }
    }

    /// Declares a parameter that is a whole number.
    pub fn whole(self, name: &'static str, default: u32, range: RangeInclusive<u32>, meaning: &'static str) -> Self {
        let range = Some(((*range.start()).into(), (*range.end()).into()));
        self.parameter(name, Kind::Whole, range, default.into(), meaning)
    }

    /// Declares a parameter that is any number.
    pub fn number(self, name: &'static str, default: f64, range: RangeInclusive<f64>, meaning: &'static str) -> Self {
        self.parameter(name, Kind::Number, Some(range.into_inner()), default.into(), meaning)
    }

    /// Declares a parameter that is true or false.
    pub fn flag(self, name: &'static str, default: bool, meaning: &'static str) -> Self {
        self.parameter(name, Kind::Flag, None, default.into(), meaning)
    }

    /// Declares a parameter that is one of `words`. The first is its default.
    pub fn choice(self, name: &'static str, words: &'static [&'static str], meaning: &'static str) -> Self {
        self.parameter(name, Kind::Choice(words), None, words.first().copied().unwrap_or_default().into(), meaning)
    }

    fn parameter(
        mut self,
        name: &'static str,
        kind: Kind,
        range: Option<(f64, f64)>,
        default: Value,
        meaning: &'static str,
    ) -> Self {
        self.parameters.push((Key { name, kind, meaning, unit: "", range, default: None }, default));
        self
    }

    /// Declares a counter. [`Setup::counter`] lets a policy add to it.
    pub fn counter(mut self, name: &'static str, description: &'static str) -> Self {
        self.counters.push(MechanismCounter { mechanism: self.name, name, description });
        self
    }

    /// Gives each count of the counter `counter` an energy. This declares the parameter `COUNTER_pj`, with that default.
    pub fn energy(mut self, counter: &'static str, picojoules: f64) -> Self {
        self.counters_with_energy.push(counter);
        // Keys last as long as the program, which declares each of its mechanisms once.
        self.number(format!("{counter}_pj").leak(), picojoules, 0.0..=1e9, "The energy of each count, in picojoules.")
    }

    hooks! {
        /// Offers a policy for `sm.mechanism`. `make` is called for each SM.
        sm: SmPolicy;
        /// Offers a warp scheduler for `sm.scheduler`. `make` is called for each sub-core.
        issue: IssuePolicy;
        /// Offers a policy for `l1.replacement` and `l2.replacement`. `make` is called for each L1 or slice.
        replacement: ReplacementPolicy;
        /// Offers a block scheduler for `launch.scheduler`.
        blocks: BlockPolicy;
        /// Offers an address map for `address_map.policy`.
        address: AddressPolicy;
        /// Offers a scheduler for `dram.scheduler`. `make` is called for each channel.
        dram: DramPolicy;
    }
}
