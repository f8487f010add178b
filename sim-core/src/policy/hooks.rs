//! Makes the policies of one replay: an instance for each hardware unit.

use std::sync::Arc;

use super::setup::Keys;
use super::{
    AddressPolicy, Blame, BlockPolicy, DramPolicy, IssuePolicy, Ledger, ReplacementPolicy, Setup, SmPolicy, address,
    blocks, dram, issue, replacement,
};

/// Makes an instance of a policy for each hardware unit that needs one.
pub(crate) type Maker<P> = Arc<dyn Fn(&Setup<'_>) -> Box<P> + Send + Sync>;

/// Tells the compiler which kind of policy a closure makes.
pub(crate) fn maker<P: ?Sized>(make: impl Fn(&Setup<'_>) -> Box<P> + Send + Sync + 'static) -> Maker<P> {
    Arc::new(make)
}

/// The policies that one mechanism offers.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub sm: Option<Maker<dyn SmPolicy>>,
    pub issue: Option<Maker<dyn IssuePolicy>>,
    pub replacement: Option<Maker<dyn ReplacementPolicy>>,
    pub blocks: Option<Maker<dyn BlockPolicy>>,
    pub address: Option<Maker<dyn AddressPolicy>>,
    pub dram: Option<Maker<dyn DramPolicy>>,
}

/// The mechanisms that every description can name.
pub(crate) fn built_in() -> impl Iterator<Item = (&'static str, Hooks)> {
    let none = Hooks::default;
    let issue = issue::built_in().map(|(name, make)| (name, Hooks { issue: Some(make), ..none() }));
    let caches = replacement::built_in().map(|(name, make)| (name, Hooks { replacement: Some(make), ..none() }));
    let blocks = blocks::built_in().map(|(name, make)| (name, Hooks { blocks: Some(make), ..none() }));
    let address = address::built_in().map(|(name, make)| (name, Hooks { address: Some(make), ..none() }));
    let dram = dram::built_in().map(|(name, make)| (name, Hooks { dram: Some(make), ..none() }));
    issue.into_iter().chain(caches).chain(blocks).chain(address).chain(dram)
}

/// A policy's maker, with the name of its mechanism.
pub(crate) type Named<P> = (&'static str, Maker<P>);

/// The policy of one unit.
pub(crate) struct Instance<P: ?Sized> {
    pub policy: Box<P>,
    pub blame: Blame,
}

/// The policies that a description has chosen.
#[derive(Clone)]
pub(crate) struct Policies {
    pub sm: Vec<Named<dyn SmPolicy>>,
    pub issue: Named<dyn IssuePolicy>,
    pub l1: Named<dyn ReplacementPolicy>,
    pub l2: Named<dyn ReplacementPolicy>,
    pub blocks: Named<dyn BlockPolicy>,
    pub address: Named<dyn AddressPolicy>,
    pub dram: Named<dyn DramPolicy>,
    pub keys: Keys,
    pub ledger: Arc<Ledger>,
}

impl Policies {
    /// Makes one of them for the `unit`-th unit of its kind.
    pub fn make<P: ?Sized>(&self, (name, make): &Named<P>, unit: usize) -> Instance<P> {
        let blame = Blame { name, ledger: Arc::clone(&self.ledger) };
        Instance { policy: make(&Setup { keys: &self.keys, blame: &blame, unit }), blame }
    }
}
