//! What the hooks show a mechanism, and what becomes of one that goes wrong.

use std::sync::{Arc, Mutex};

use warpline_parser::{Command, Kernel, StreamId};
use warpline_sim_core::policy::*;
use warpline_sim_core::{Counter, Gpu, Mechanism, Mechanisms, Simulator};

use crate::build::*;

/// Policies that are each one function.
struct Select<F>(F);
struct Place<F>(F, bool);
struct Hear<F>(F);

impl<F: FnMut(&mut Candidates<'_>) + Send> SmPolicy for Select<F> {
    fn select(&mut self, candidates: &mut Candidates<'_>) {
        self.0(candidates);
    }
}

impl<F: FnMut(&Offer<'_>) -> BlockChoice + Send> BlockPolicy for Place<F> {
    fn place(&mut self, offer: &Offer<'_>) -> BlockChoice {
        self.0(offer)
    }

    fn mixes_kernels(&self) -> bool {
        self.1
    }
}

/// Admits a line unless the function has said no to its access.
impl<F: FnMut(Option<&CacheAccess>) -> bool + Send> ReplacementPolicy for Hear<F> {
    fn access(&mut self, access: &CacheAccess) {
        self.0(Some(access));
    }
    fn admits(&mut self, _: &[u64]) -> bool {
        self.0(None)
    }
    fn insert(&mut self, _: &mut [u64], _: usize) {}
    fn touch(&mut self, _: &mut [u64], _: usize) {}
    fn victim(&mut self, _: &mut [u64]) -> usize {
        0
    }
}

fn selecting(select: fn(&mut Candidates<'_>)) -> Gpu {
    gpu_with([Mechanism::new("mine").sm(move |_| Select(select))], &[("sm.mechanism", "mine")])
}

fn placing(place: fn(&Offer<'_>) -> BlockChoice, changes: &[(&str, &str)]) -> Gpu {
    let mechanism = Mechanism::new("mine").blocks(move |_| Place(place, true));
    gpu_with([mechanism], &[&[("launch.scheduler", "mine")], changes].concat())
}

fn failure(gpu: Gpu, kernel: &Kernel) -> String {
    let run =
        |threads| Simulator::new(gpu.clone()).threads(threads).run([Ok(Command::Launch(kernel.clone()))], &mut vec![]);
    let [one, several] = [1, 3].map(|threads| run(threads).unwrap_err().to_string());
    assert_eq!(one, several);
    one
}

#[test]
fn a_mechanism_that_decides_nothing_changes_nothing() {
    let in_order = |offer: &Offer<'_>| {
        let kernel = offer.kernel();
        if kernel.fits(offer.sm) { kernel.place(kernel.first_waiting(), offer.sm) } else { BlockChoice::Pass }
    };
    let kernel = stream(3000);
    let usual = replay(&gpu(&[]), &kernel);
    assert!(replay(&selecting(|_| {}), &kernel) == usual && replay(&placing(in_order, &[]), &kernel) == usual);
}

#[test]
fn a_warp_that_is_held_back_issues_as_soon_as_it_may() {
    let every_tenth_cycle = selecting(|candidates| candidates.retain(|warp| warp.cycle % 10 == 0));
    let chain = |length| kernel(1, 1, |_, _| times(length, |_| op("FFMA", &[4], &[4, 1])));
    assert_eq!(slope(&every_tenth_cycle, 100, chain), 10.0);
}

#[test]
fn a_preferred_warp_ends_first() {
    let (order, last) = (Arc::new(Mutex::new(Vec::new())), 7);
    struct Youngest(Arc<Mutex<Vec<u32>>>);
    impl SmPolicy for Youngest {
        fn select(&mut self, candidates: &mut Candidates<'_>) {
            candidates.prefer(|warp| std::cmp::Reverse(warp.number_in_block));
        }
        fn warp_ended(&mut self, warp: &WarpState<'_>) {
            self.0.lock().unwrap().push(warp.number_in_block);
        }
    }
    let shared = Arc::clone(&order);
    let mechanism = Mechanism::new("mine").sm(move |_| Youngest(Arc::clone(&shared)));
    let gpu = gpu_with([mechanism], &[("sm.mechanism", "mine"), ("sm.sub_cores", "2")]);
    replay(&gpu, &kernel(1, last + 1, |_, _| repeated(12, |_| times(16, |n| op("FFMA", &[4 + n as u8], &[1, 2])))));
    let order = order.lock().unwrap();
    assert!(order[0] >= last - 1 && order[last as usize] <= 1, "{order:?}");
}

#[test]
fn both_caches_tell_their_policies_who_made_an_access_and_can_be_told_not_to_keep_it() {
    let twice = kernel(2, 2, |block, warp| match (block, warp) {
        (1, 1) => times(2, |_| op("LDG.E", &[2], &[2]).at(DATA, 4)),
        _ => Vec::new(),
    });
    for (key, held, hits) in
        [("l1.replacement", "all", Counter::GlobalLoadHits), ("l2.replacement", "nothing", Counter::L2ReadHits)]
    {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&heard);
        let mechanism = Mechanism::new("mine").replacement(move |_| {
            let shared = Arc::clone(&shared);
            Hear(move |access: Option<&CacheAccess>| {
                shared.lock().unwrap().extend(access.filter(|access| access.line == DATA).copied());
                false
            })
        });
        let result =
            replay(&gpu_with([mechanism], &[(key, "mine"), ("l1.holds", held), ("l2.partitions", "1")]), &twice);
        let brief =
            |access: &CacheAccess| (access.is_fill, access.kind, access.origin.map(|by| (by.pc, by.sm, by.warp)));
        let expected = [(false, 0), (true, 0), (false, 16), (true, 16)]
            .map(|(fill, pc)| (fill, AccessKind::Load, Some((pc, 1, 1))));
        assert_eq!(heard.lock().unwrap().iter().map(brief).collect::<Vec<_>>(), expected, "{key}");
        assert_eq!(result.counters[hits], 0);
    }
}

#[test]
fn a_block_scheduler_chooses_the_kernel_the_block_and_the_sm_and_sees_stalls() {
    // Each SM takes one block at a time: the last that waits of the latest kernel, once the SM before it has issued.
    let backwards = |offer: &Offer<'_>| {
        let (kernel, sm) = (offer.kernels().last().unwrap(), offer.sm);
        let block = (0..kernel.blocks()).rev().find(|&block| kernel.is_waiting(block)).unwrap();
        let may_start = offer.kernels().count() == 2 || kernel.launch.id == 1 && offer.load(0).stalls.total() > 0;
        let has_turn = sm == 0 || offer.load(sm - 1).stalls[Stall::Selected] > 0;
        if may_start && has_turn && offer.load(sm).blocks == 0 { kernel.place(block, sm) } else { BlockChoice::Wait }
    };
    let launches = [1, 2].map(|id| {
        let mut kernel = arithmetic(2, 1);
        (kernel.launch.id, kernel.launch.stream) = (id, StreamId(id));
        Command::Launch(kernel)
    });
    let results = replay_all(&Simulator::new(placing(backwards, &[("sm.count", "2")])).record_blocks(true), launches);
    let mut spans: Vec<_> =
        results.iter().flat_map(|result| result.blocks.iter().map(|span| (result.launch.id, *span))).collect();
    spans.sort_by_key(|(_, span)| span.start_cycle);
    let order: Vec<_> = spans.iter().map(|(id, span)| (*id, span.block, span.sm)).collect();
    assert_eq!(order, [(2, 1, 0), (2, 0, 1), (1, 1, 0), (1, 0, 1)]);
}

#[test]
fn starvation_is_an_error_that_names_the_mechanism() {
    let kernel = arithmetic(200, 4);
    let starved = failure(selecting(|candidates| candidates.retain(|warp| warp.issued < 7)), &kernel);
    assert!(
        starved.starts_with("the mechanism `mine` starves the warps of an SM") && starved.contains("FFMA"),
        "{starved}"
    );
    assert!(
        failure(placing(|_| BlockChoice::Wait, &[]), &kernel).starts_with("the mechanism `mine` has kept all blocks")
    );
    assert!(
        failure(placing(|_| BlockChoice::Pass, &[]), &kernel).starts_with("the mechanism `mine` passed over every SM")
    );
}

#[test]
fn an_impossible_choice_is_an_error_that_names_the_mechanism() {
    #[derive(Default)]
    struct Wrong(Option<WarpSlot>);
    impl IssuePolicy for Wrong {
        fn pick(&mut self, ready: &ReadyWarps<'_>) -> WarpSlot {
            *self.0.get_or_insert(ready.least_by(|_| 0))
        }
    }
    impl ReplacementPolicy for Wrong {
        fn insert(&mut self, _: &mut [u64], _: usize) {}
        fn touch(&mut self, _: &mut [u64], _: usize) {}
        fn victim(&mut self, set: &mut [u64]) -> usize {
            set.len()
        }
    }
    impl AddressPolicy for Wrong {
        fn locate(&self, _: u64, usual: Location, geometry: &Geometry) -> Location {
            Location { bank: geometry.banks, ..usual }
        }
    }
    impl DramPolicy for Wrong {
        fn pick(&mut self, queue: &DramQueue<'_>) -> usize {
            queue.iter().count()
        }
    }
    let make = |_: &Setup<'_>| Wrong::default();
    let wrong = Mechanism::new("wrong").issue(make).replacement(make).address(make).dram(make);
    let (kernel, small) = (stream(64), [("sm.count", "2"), ("dram.bandwidth_gb_per_s", "50")]);
    for (key, cause) in [
        ("sm.scheduler", "picked a warp that was not ready"),
        ("l1.replacement", "chose way 4 of a cache, which offered only 0 to 3"),
        ("address_map.policy", "in bank 64, but there are only 64"),
        ("dram.scheduler", "in a DRAM queue of"),
    ] {
        let message = failure(gpu_with([wrong.clone()], &[&small[..], &[(key, "wrong")]].concat()), &kernel);
        assert!(message.starts_with("the mechanism `wrong` ") && message.contains(cause), "{message}");
    }
    let first_again = placing(|offer| offer.kernel().place(0, offer.sm), &[]);
    assert!(failure(first_again, &kernel).contains("placed block 0, which does not exist or has its place already"));
    let all_on_one = placing(|offer| offer.kernel().place(offer.kernel().first_waiting(), 0), &[]);
    assert!(failure(all_on_one, &kernel).contains("placed block 16 on SM 0, which does not exist or has no room"));
}

#[test]
fn a_key_or_a_counter_that_was_not_declared_is_an_error() {
    let asking = |ask: fn(&Setup<'_>)| {
        let mechanism = Mechanism::new("mine").whole("size", 1, 1..=2, "").sm(move |setup| {
            ask(setup);
            Select(|_: &mut Candidates<'_>| {})
        });
        failure(gpu_with([mechanism], &[("sm.mechanism", "mine")]), &arithmetic(1, 1))
    };
    assert!(asking(|setup| _ = setup.whole("size")).contains("reads `size` as a whole number"));
    assert!(asking(|setup| _ = setup.flag("mine.size")).contains("reads `mine.size` as a flag"));
    assert!(asking(|setup| _ = setup.counter("mine.size")).contains("asks for the counter `mine.size`"));
}

#[test]
fn parameters_are_checked_and_stored_like_the_model_s() {
    let mine = Mechanism::new("mine").whole("size", 4, 1..=8, "A \"size\".\n").choice("way", &["up", "down"], "");
    let known = Mechanisms::new([mine.clone()]).unwrap();
    let h100 = known.preset("h100").unwrap();
    let changed = h100.with([("mine.size", "2x"), ("mine.way", "down")]).unwrap();
    assert_eq!((changed.number("mine.size"), known.read(&changed.to_toml())), (Some(8.0), Ok(changed.clone())));
    let refusal = |key, value| h100.with([(key, value)]).unwrap_err().to_string();
    assert_eq!(refusal("mine.size", "9"), "`mine.size` is 9; give a value from 1 to 8");
    assert_eq!(refusal("mine.way", "left"), "`mine.way` is \"left\"; give one of: up, down");
    assert!(refusal("mine.sise", "1").contains("did you mean `mine.size`?"));
    assert_eq!(refusal("sm.mechanism", "mine"), "unknown policy `mine`; did you mean `none`? (known: none)");

    let rejected = |mechanism| Mechanisms::new([mine.clone(), mechanism]).unwrap_err().to_string();
    for name in ["mine", "lru", "l2", "none", "gpu"] {
        assert!(rejected(Mechanism::new(name)).contains("its name is taken"));
    }
    assert!(rejected(Mechanism::new("other").energy("x", 1.0)).contains("has no such counter"));
    assert!(rejected(Mechanism::new("a.b")).contains("no valid name"));
    assert!(rejected(Mechanism::new("other").flag("x", true, "").counter("x", "")).contains("declares `x` twice"));
    assert!(rejected(Mechanism::new("other").number("x", 3.0, 0.0..=1.0, "")).contains("the default of `x` is 3"));
}
