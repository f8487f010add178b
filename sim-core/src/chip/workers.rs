//! Runs independent units on several host threads.

use std::collections::VecDeque;
use std::iter;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::payoff::Payoff;
use crate::Error;

/// Each thread should get about this many events, or waking it costs more than it saves.
const EVENTS_PER_THREAD: u64 = 400;

pub(super) struct Workers {
    /// The threads beside the caller's.
    pool: Option<ThreadPool>,
    payoff: Payoff,
}

impl Workers {
    pub fn new(threads: usize) -> Result<Self, Error> {
        let pool = (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads - 1).build());
        let pool = pool.transpose().map_err(|error| Error::Threads(error.to_string()))?;
        Ok(Self { pool, payoff: Payoff::default() })
    }

    /// Calls `work` on each of `units`, with the `outputs` item of whichever thread takes it, and sums what it
    /// returns. `expected_events` decides how many threads take part.
    pub fn run<U: Send, O: Send>(
        &mut self,
        units: impl Iterator<Item = U>,
        mut outputs: impl Iterator<Item = O>,
        expected_events: u64,
        work: impl Fn(U, &mut O) -> u64 + Sync,
    ) -> u64 {
        let threads = (expected_events / EVENTS_PER_THREAD) as usize;
        let Some(pool) = self.pool.as_ref().filter(|_| threads > 1 && self.payoff.is_worth_sharing(Instant::now()))
        else {
            return outputs.next().map_or(0, |mut own| units.map(|unit| work(unit, &mut own)).sum());
        };
        let outputs: Vec<O> = outputs.take(threads).collect();
        // A thread gets the same units in each window, whose state is then in its caches, and helps out when it is done.
        let (mut units, threads) = (units.collect::<Vec<U>>().into_iter(), outputs.len());
        let share = units.len().div_ceil(threads);
        let shares: Vec<Mutex<VecDeque<U>>> =
            (0..threads).map(|_| Mutex::new(units.by_ref().take(share).collect())).collect();
        let take_part = &|(thread, mut output): (usize, O)| -> u64 {
            let own = iter::from_fn(|| shares[thread].lock().ok()?.pop_front());
            let others = (1..threads).map(|step| &shares[(thread + step) % threads]);
            let left_over = others.flat_map(|other| iter::from_fn(|| other.lock().ok()?.pop_back()));
            own.chain(left_over).map(|unit| work(unit, &mut output)).sum()
        };
        let (start, other_events) = (Instant::now(), &AtomicU64::new(0));
        let (own_events, own_end) = pool.in_place_scope(|scope| {
            let mut parts = outputs.into_iter().enumerate();
            let own = parts.next();
            parts.for_each(|part| scope.spawn(move |_| _ = other_events.fetch_add(take_part(part), Ordering::Relaxed)));
            (own.map_or(0, take_part), Instant::now())
        });
        let (other_events, end) = (other_events.load(Ordering::Relaxed), Instant::now());
        // If this thread had no core for a while, the others seem to have saved more than they can.
        let others_share = (other_events as f64 / own_events.max(1) as f64).min((threads - 1) as f64);
        self.payoff.record((own_end - start).mul_f64(others_share), end - own_end, end);
        own_events + other_events
    }
}
