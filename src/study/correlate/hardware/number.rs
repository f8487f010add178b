//! Numbers and units as profilers and spreadsheets print them.

/// How one file writes its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
    /// `1 234,5` or `1'234.5`. Neither a point nor a comma groups digits, so either one begins the decimals.
    Spaced,
}

impl Notation {
    /// The notation in which most of a file's `cells` are numbers. `1,234` fits every notation, but `1,234,567` and
    /// `0.5` tell. There is none if the cells leave it open.
    pub(super) fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let (mut point_lead, mut spaced, mut grouped_by_marks) = (0_i64, 0, 0);
        let is_telling = |cell: &&str| cell.starts_with(|c: char| c.is_ascii_digit()) && cell.parse::<u64>().is_err();
        for cell in cells.filter(is_telling) {
            match [Self::Point, Self::Comma, Self::Spaced].map(|notation| notation.parse(cell).is_some()) {
                [false, false, false] => {}
                [point, comma, fits_spaced] => {
                    point_lead += i64::from(point) - i64::from(comma);
                    spaced += u64::from(cell.contains(is_space));
                    grouped_by_marks += u64::from(!fits_spaced);
                }
            }
        }
        match point_lead {
            1.. => Some(Self::Point),
            ..0 => Some(Self::Comma),
            0 => (spaced > grouped_by_marks).then_some(Self::Spaced),
        }
    }

    /// The value of `text`, if it is a number, not negative, whose thousands are properly grouped.
    pub(super) fn parse(self, text: &str) -> Option<f64> {
        let (decimal_marks, group_mark): (&[char], _) = match self {
            Self::Point => (&['.'], Some(',')),
            Self::Comma => (&[','], Some('.')),
            Self::Spaced => (&['.', ','], None),
        };
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once(decimal_marks).unwrap_or((mantissa, ""));
        // One number groups its digits in one way.
        let is_spaced = whole.contains(is_space);
        let groups: Vec<_> = whole.split(|c| if is_spaced { is_space(c) } else { Some(c) == group_mark }).collect();
        let is_grouped = match groups[..] {
            // India groups by two, but for the last three digits.
            [first, ref middle @ .., last] => {
                let is_leading = (1..=3).contains(&first.len()) && !first.starts_with('0');
                let is_all = |digits| middle.iter().all(|group| group.len() == digits);
                is_leading && (is_all(3) || (is_all(2) && !is_spaced)) && last.len() == 3
            }
            _ => true,
        };
        let whole = groups.concat();
        let is_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        let value: f64 = format!("{whole}.{fraction}e{exponent}").parse().ok()?;
        (is_grouped && is_digits && value.is_finite()).then_some(value)
    }
}

/// Whether `c` groups digits in every notation: a space of any width, or an apostrophe. U+FFFD is what remains of the
/// no-break space in a file that a spreadsheet saved in a Windows code page.
fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\'' | '’' | char::REPLACEMENT_CHARACTER)
}

/// Whether `text` has two readings, as `14,668` and `14.668` have.
pub(super) fn is_ambiguous(text: &str) -> bool {
    Notation::Point.parse(text).zip(Notation::Comma.parse(text)).is_some_and(|(point, comma)| point != comma)
}

/// The seconds in one `unit`, if it is a unit of time.
pub(super) fn seconds_in(unit: &str) -> Option<f64> {
    let unit = unit.to_lowercase();
    match ["seconds", "second", "sec", "s"].iter().find_map(|name| unit.strip_suffix(name))? {
        "" => Some(1.0),
        "m" => Some(1e-3),
        // The micro sign and the Greek letter.
        "u" | "\u{b5}" | "\u{3bc}" => Some(1e-6),
        "n" => Some(1e-9),
        _ => None,
    }
}

/// The hertz in one `unit`, which is written as `Ghz` or as `cycle/nsecond`.
pub(super) fn hertz_in(unit: &str) -> Option<f64> {
    let unit = unit.to_lowercase();
    match unit.strip_prefix("cycle/") {
        Some(time) => Some(1.0 / seconds_in(time)?),
        None => unit_factor(&unit.strip_suffix("hz").map(|prefix| format!("{prefix}cycle"))?),
    }
}

/// What a value in `unit` must be multiplied by to give percent or a plain count. Prefixes are decimal.
pub(super) fn unit_factor(unit: &str) -> Option<f64> {
    const COUNTS: [&str; 10] = ["", "%", "cycle", "inst", "sector", "byte", "b", "warp", "thread", "request"];
    const PREFIXES: [(&str, f64); 5] = [("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9), ("t", 1e12)];
    let unit = Some(unit.to_lowercase()).filter(|unit| seconds_in(unit).is_none())?;
    PREFIXES.into_iter().find_map(|(prefix, factor)| {
        let counted = unit.strip_prefix(prefix)?;
        COUNTS.contains(&counted.strip_suffix('s').unwrap_or(counted)).then_some(factor)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_has_the_units_of_old_and_new_profilers() {
        let units = ["hz", "Ghz", "cycle/second", "cycle/usecond", "cycle"];
        assert_eq!(units.map(hertz_in), [Some(1.0), Some(1e9), Some(1.0), Some(1e6), None]);
    }

    #[test]
    fn separators_and_exponents_are_read() {
        for text in ["1234567.5", "1,234,567.50", "12,34,567.5", "1 234 567.5", "1'234'567.5", "1.2345675E+06"] {
            assert_eq!(Notation::Point.parse(text), Some(1_234_567.5), "{text}");
        }
        assert_eq!(Notation::Comma.parse("1.234.567,5"), Some(1_234_567.5));
    }

    #[test]
    fn what_only_resembles_a_number_is_refused() {
        let texts = ["", ".", "12,34", "0,125", "1,2345", "1.2.3", "-5", "nan", "inf", "1e999", "12 cycles", "####"];
        for text in texts.into_iter().chain(["1 234,567", "12 34 567", "1  234"]) {
            assert_eq!(Notation::Point.parse(text), None, "{text}");
        }
    }

    #[test]
    fn the_rest_of_the_file_decides_an_ambiguous_number() {
        assert_eq!(Notation::of(["14.668", "358,51"].into_iter()), Some(Notation::Comma));
        assert_eq!(Notation::of(["14.668", "1.968.359.375"].into_iter()), Some(Notation::Comma));
        assert_eq!(Notation::of(["14,668", "358.51"].into_iter()), Some(Notation::Point));
        assert_eq!(Notation::of(["14,668", "2 400"].into_iter()), Some(Notation::Spaced));
        assert_eq!(Notation::of(["14,668", "2400"].into_iter()), None);
    }

    #[test]
    fn scaled_units_are_decimal() {
        let factors = ["Kbyte", "Mcycle", "inst", "%", "ms", "furlong"].map(unit_factor);
        assert_eq!(factors, [Some(1e3), Some(1e6), Some(1.0), Some(1.0), None, None]);
        let times = ["usecond", "ms", "nsec", "sec", "", "cycles"].map(seconds_in);
        assert_eq!(times, [Some(1e-6), Some(1e-3), Some(1e-9), Some(1.0), None, None]);
    }
}
