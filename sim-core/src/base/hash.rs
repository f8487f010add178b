//! The hashes that spread addresses over slices, sets and banks.

/// A number that is often divided by. With its reciprocal, a division takes two multiplications, which is faster.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Divisor {
    value: u32,
    /// In units of 2 to the power of -64, rounded down.
    reciprocal: u64,
}

impl Divisor {
    pub fn new(value: u32) -> Self {
        Self { value, reciprocal: u64::MAX / u64::from(value) }
    }

    #[inline]
    pub fn get(self) -> u32 {
        self.value
    }

    /// The quotient and the remainder.
    #[inline]
    pub fn divide(self, number: u64) -> (u64, u32) {
        // The estimate is right, or one too small.
        let estimate = ((u128::from(number) * u128::from(self.reciprocal)) >> u64::BITS) as u64;
        let (rest, value) = (number - estimate * u64::from(self.value), u64::from(self.value));
        (estimate + u64::from(rest >= value), rest.min(rest.wrapping_sub(value)) as u32)
    }
}

/// Deals consecutive numbers to `places` places, and gives a number's place and round.
///
/// Each round covers every place once, as a remainder would, but starts at a place of its own, so that strides do not
/// pile up in a few.
#[inline]
pub(crate) fn spread(number: u64, places: Divisor) -> (u32, u64) {
    let (round, remainder) = places.divide(number);
    let place = remainder + scatter(round, places.get());
    (place.min(place.wrapping_sub(places.get())), round)
}

/// The number to which [`spread`] gives that place and round.
pub(crate) fn unspread(place: u32, round: u64, places: Divisor) -> u64 {
    let count = places.get();
    round * u64::from(count) + u64::from(places.divide((place + count - scatter(round, count)).into()).1)
}

/// A well-mixed number below `places`.
#[inline]
pub(crate) fn scatter(number: u64, places: u32) -> u32 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = number.wrapping_mul(GOLDEN_RATIO);
    let mixed = (product ^ product >> 29).wrapping_mul(GOLDEN_RATIO);
    (((mixed >> 32) * u64::from(places)) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divisor_gives_the_exact_quotient_and_remainder() {
        for value in [1, 2, 3, 40, 320, 65_537, u32::MAX] {
            let multiple = u64::from(value) << 30;
            for number in [0, 1, value.into(), multiple - 1, multiple, u64::MAX] {
                let expected = (number / u64::from(value), (number % u64::from(value)) as u32);
                assert_eq!(Divisor::new(value).divide(number), expected, "{number} by {value}");
            }
        }
    }

    #[test]
    fn each_round_covers_every_place_once() {
        let mut places: Vec<u32> = (3 * 40..4 * 40).map(|number| spread(number, Divisor::new(40)).0).collect();
        places.sort_unstable();
        assert!(places.into_iter().eq(0..40));
    }
}
