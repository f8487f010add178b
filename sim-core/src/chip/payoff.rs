//! Tells whether sharing windows among threads pays.
//!
//! On a busy machine a thread often has no core, and the others wait for it at the end of a window. The host's clock
//! shows that. It decides only how many threads work, and results do not depend on their number.

use std::time::{Duration, Instant};

/// The most that earlier gains can make up for. It is short, so that a machine which has become busy is noticed soon.
const MAX_SAVED: Duration = Duration::from_millis(2);
/// After a loss, one thread works alone for this many times as long. That bounds the cost of trying again.
const PAUSE_PER_LOSS: u32 = 50;
/// But not for longer than this, since a loss may also mean that the whole process was stopped.
const MAX_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Payoff {
    /// The time that the other threads have lately saved.
    saved: Duration,
    alone_until: Option<Instant>,
}

impl Payoff {
    pub fn is_worth_sharing(&self, now: Instant) -> bool {
        self.alone_until.is_none_or(|until| now >= until)
    }

    /// Takes note of a shared window that ended at `now`. The first thread would have needed the time `saved` for
    /// what the others did, and `waited` for them.
    pub fn record(&mut self, saved: Duration, waited: Duration, now: Instant) {
        let saved = self.saved + saved;
        self.saved = saved.saturating_sub(waited).min(MAX_SAVED);
        let lost = waited.saturating_sub(saved);
        self.alone_until = Some(now + (lost * PAUSE_PER_LOSS).min(MAX_PAUSE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_beyond_the_latest_gains_stops_the_sharing_for_a_while() {
        let (mut payoff, now, milliseconds) = (Payoff::default(), Instant::now(), Duration::from_millis);
        payoff.record(milliseconds(1000), Duration::ZERO, now);
        payoff.record(Duration::ZERO, milliseconds(1), now);
        assert!(payoff.is_worth_sharing(now));
        payoff.record(Duration::ZERO, milliseconds(3), now);
        assert_eq!([99, 100].map(|later| payoff.is_worth_sharing(now + milliseconds(later))), [false, true]);
    }
}
