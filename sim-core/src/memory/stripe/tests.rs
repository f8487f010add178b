use super::*;
use crate::results::{Counters, Tally};

/// Sends the requests to a stripe of two slices, each once the one before is answered. Gives the answers' levels.
fn serve<const N: usize>(requests: [Request; N]) -> ([Level; N], Counters) {
    let gpu = Parameters::h100(&[("l2.slices", "2"), ("dram.channels", "1"), ("l2.size_kib", "1"), ("l2.ways", "4")]);
    let (mut stripe, mut tallies, mut regions) =
        (Stripe::new(0, &gpu, &AddressMap::example(&gpu), &gpu.policies()), Tallies::default(), Regions::default());
    tallies.put(KernelSlot(0), Tally::new(&gpu, 0));
    regions.set_window(KernelSlot(0), None);
    let mut now = Cycle(0);
    let levels = requests.map(|request| {
        let (mut requests, mut responses, mut inbox) = (Mail::new(1), Mail::new(2), Inbox::default());
        requests.post(Sender::new(0), 0, now, Request { spot: stripe.map.spot(request.ticket.line).1, ..request });
        now = now + 2000;
        let mut out = Output { responses: &mut responses, tallies: &mut tallies };
        stripe.run(now, (&[requests], &mut Sorter::default()), &regions, &mut out);
        inbox.collect(request.ticket.sm.into(), &[responses], now, &mut Sorter::default()).pop().unwrap().level
    });
    (levels, tallies[KernelSlot(0)].counters)
}

/// A request for the first sector of a line. Lines up to 31 have their home in the partition of SM 0.
fn request(purpose: Purpose, line: u64, change: impl FnOnce(&mut Ticket)) -> Request {
    let mut request = Request::example(purpose, Line(line), Sectors(1));
    change(&mut request.ticket);
    request
}

fn read(line: u64) -> Request {
    request(Purpose::Fill, line, |_| {})
}

#[test]
fn a_partition_keeps_a_copy_until_the_other_writes_the_line() {
    let steps = [(1, Purpose::Fill), (1, Purpose::Fill), (0, Purpose::Write), (1, Purpose::Fill)];
    let (levels, _) = serve(steps.map(|(sm, purpose)| request(purpose, 0, |ticket| ticket.sm = sm)));
    assert_eq!(levels, [Level::Dram, Level::L2, Level::L2, Level::FarL2]);
}

#[test]
fn a_prefetch_makes_a_later_read_hit_and_is_no_read_itself() {
    let (levels, counters) = serve([request(Purpose::Prefetch, 0, |_| {}), read(0)]);
    assert_eq!((levels[1], counters[Counter::L2ReadSectors], counters[Counter::L2ReadHits]), (Level::L2, 1, 1));
}

#[test]
fn a_miss_fetches_as_much_as_its_hint_says() {
    for sm in [0, 1] {
        let fetched = [0, 2, 4, 8].map(|sectors| {
            let hinted = request(Purpose::Fill, 1, |ticket| (ticket.sm, ticket.prefetch_sectors) = (sm, sectors));
            let (levels, counters) = serve([hinted, request(Purpose::Fill, 0, |ticket| ticket.sm = sm)]);
            assert_eq!(levels[1] == Level::L2, sectors == 8);
            counters[Counter::DramReadSectors]
        });
        assert_eq!(fetched, [2 + 2, 2 + 2, 4 + 2, 8]);
    }
}

#[test]
fn a_line_stays_for_as_long_as_its_instruction_asks() {
    let hinted = |eviction| request(Purpose::Fill, 0, |ticket| ticket.eviction = eviction);
    // The set has four ways, so line 4 evicts one: without a hint, the one that was read first.
    let read_third = |eviction| serve([read(1), read(2), hinted(eviction), read(3), read(4), read(0)]).0[5];
    let read_first = |eviction| serve([hinted(eviction), read(1), read(2), read(3), read(4), read(0)]).0[5];
    assert_eq!([Eviction::Normal, Eviction::First].map(read_third), [Level::L2, Level::Dram]);
    assert_eq!([Eviction::Normal, Eviction::Last].map(read_first), [Level::Dram, Level::L2]);
}
