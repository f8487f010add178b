//! The machinery behind `parameters.rs`: one declaration gives a parameter its field, its key, its checks and its row
//! in the manual.

use toml::Value;

/// What is declared about one parameter, or about a section of them.
#[derive(Clone, Debug)]
pub(super) struct Key {
    /// The last part of its dotted name.
    pub name: &'static str,
    pub kind: Kind,
    pub meaning: &'static str,
    pub unit: &'static str,
    /// The least and the greatest value of a number, or of each number in a list.
    pub range: Option<(f64, f64)>,
    /// The value, as TOML, for descriptions that were written before the key existed.
    pub default: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Whole,
    Number,
    Text,
    Flag,
    /// One of these words.
    Choice(&'static [&'static str]),
    List,
    Section(&'static [Key]),
}

impl Key {
    /// The parameter with the dotted name `path` among `keys`.
    pub fn find(keys: &'static [Self], path: &str) -> Option<&'static Self> {
        match path.split_once('.') {
            None => keys.iter().find(|key| key.name == path && !matches!(key.kind, Kind::Section(_))),
            Some((section, rest)) => match keys.iter().find(|key| key.name == section)?.kind {
                Kind::Section(inner) => Self::find(inner, rest),
                _ => None,
            },
        }
    }

    /// Every parameter among `keys`, under its dotted name.
    pub fn all(keys: &'static [Self]) -> Vec<(String, &'static Self)> {
        let parameters = keys.iter().flat_map(|key| match key.kind {
            Kind::Section(inner) => {
                Self::all(inner).into_iter().map(|(path, inner)| (format!("{}.{path}", key.name), inner)).collect()
            }
            _ => vec![(key.name.to_owned(), key)],
        });
        parameters.collect()
    }

    /// Checks the type and the range of `value`, and says what would do instead.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let (fits, wanted) = match self.kind {
            Kind::Choice(words) if !value.as_str().is_some_and(|word| words.contains(&word)) => {
                return Err(format!("give one of: {}", words.join(", ")));
            }
            Kind::Flag => (value.is_bool(), "true or false"),
            Kind::Whole => (value.is_integer(), "a whole number"),
            Kind::Number => (value.is_float() || value.is_integer(), "a number"),
            Kind::List => {
                (value.as_array().is_some_and(|list| list.iter().all(Value::is_integer)), "a list of whole numbers")
            }
            Kind::Text | Kind::Choice(_) | Kind::Section(_) => (value.is_str(), "text"),
        };
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        match self.range {
            _ if !fits => Err(format!("give {wanted}")),
            Some((least, most)) if !items.iter().filter_map(number).all(|item| (least..=most).contains(&item)) => {
                Err(format!("give a value from {least} to {most} {}", self.unit).trim_end().to_owned())
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}

/// The type of a parameter, or a section of them. `path` is a dotted name within it, and empty for itself.
pub(super) trait Field {
    const KIND: Kind;

    fn get(&self, path: &str) -> Option<Value>;

    /// Takes a value that has passed [`Key::check`].
    fn set(&mut self, path: &str, value: &Value);
}

macro_rules! fields {
    ($($type:ty: $kind:ident, $convert:expr;)*) => {$(
        impl Field for $type {
            const KIND: Kind = Kind::$kind;

            fn get(&self, path: &str) -> Option<Value> {
                path.is_empty().then(|| self.clone().into())
            }

            fn set(&mut self, _: &str, value: &Value) {
                *self = $convert(value).expect("the value has been checked");
            }
        }
    )*};
}

fields! {
    u32: Whole, whole;
    f64: Number, number;
    bool: Flag, Value::as_bool;
    String: Text, |value: &Value| value.as_str().map(str::to_owned);
    Vec<u32>: List, |value: &Value| value.as_array()?.iter().map(whole).collect::<Option<_>>();
}

fn whole(value: &Value) -> Option<u32> {
    value.as_integer()?.try_into().ok()
}

/// Declares a type whose values a description gives as words. The first is its default.
macro_rules! choice {
    ($(#[$doc:meta])* $type:ident { $first:ident = $first_word:literal, $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) enum $type { #[default] $first, $($variant,)* }

        impl Field for $type {
            const KIND: Kind = Kind::Choice(&[$first_word, $($word),*]);

            fn get(&self, path: &str) -> Option<Value> {
                path.is_empty().then(|| [$first_word, $($word),*][*self as usize].into())
            }

            fn set(&mut self, _: &str, value: &Value) {
                *self = match value.as_str() { $(Some($word) => Self::$variant,)* _ => Self::$first };
            }
        }
    };
}

/// Declares sections of parameters. Each parameter is written as
///
/// ```text
/// /// Its meaning.
/// name: type [least, greatest, "unit"] = default,
/// ```
///
/// Only numbers have a range, and a key that descriptions have had from the start has no default.
macro_rules! sections {
    ($($(#[$doc:meta])* $section:ident {$(
        $(#[doc = $meaning:literal])+
        $name:ident: $type:ty $([$least:literal, $most:expr, $unit:literal])? $(= $default:tt)?,
    )*})*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub(crate) struct $section { $($(#[doc = $meaning])+ pub $name: $type,)* }

        impl $section {
            pub(super) const KEYS: &[Key] = &[$(Key {
                name: stringify!($name),
                kind: <$type>::KIND,
                meaning: concat!($($meaning),+),
                unit: concat!($($unit)?),
                range: sections!(@optional $(($least as f64, $most as f64))?),
                default: sections!(@optional $(stringify!($default))?),
            }),*];
        }

        impl Field for $section {
            const KIND: Kind = Kind::Section(Self::KEYS);

            fn get(&self, path: &str) -> Option<Value> {
                match path.split_once('.').unwrap_or((path, "")) {
                    ("", "") => {
                        let entries = [$((stringify!($name).to_owned(), self.$name.get("")?)),*];
                        Some(Value::Table(entries.into_iter().collect()))
                    }
                    $((stringify!($name), rest) => self.$name.get(rest),)*
                    _ => None,
                }
            }

            fn set(&mut self, path: &str, value: &Value) {
                match path.split_once('.').unwrap_or((path, "")) {
                    $((stringify!($name), rest) => self.$name.set(rest, value),)*
                    _ => unreachable!("`{path}` has been checked"),
                }
            }
        }
    )*};
    (@optional) => { None };
    (@optional $value:expr) => { Some($value) };
}

pub(super) use {choice, sections};

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;
    use crate::gpu::parameters::Parameters;

    /// A table for `keys`, and then one for each section among them. All pipes have the same keys, and share a table.
    fn tables(heading: &str, keys: &[Key], text: &mut String) {
        *text += &format!("\n| {heading} | Meaning | Range | Default |\n|---|---|---|---|\n");
        let mut sections = Vec::new();
        for key in keys {
            if let Kind::Section(inner) = key.kind {
                sections.push((key, inner));
            }
            if heading == "`[pipes]`" || !matches!(key.kind, Kind::Section(_)) {
                let range = key.range.map_or(String::new(), |(least, most)| format!("{least} to {most} {}", key.unit));
                let default = key.default.map_or(String::new(), |default| format!("`{default}`"));
                writeln!(text, "| `{}` | {} | {} | {default} |", key.name, key.meaning.trim(), range.trim_end())
                    .unwrap();
            }
        }
        if heading == "`[pipes]`" {
            return tables("`[pipes.NAME]`", sections[0].1, text);
        }
        for (key, inner) in sections {
            writeln!(text, "\n{}", key.meaning.trim()).unwrap();
            tables(&format!("`[{}]`", key.name), inner, text);
        }
    }

    #[test]
    fn the_manual_lists_the_parameters_as_they_are_declared() {
        const MARK: &str = "<!-- generated from sim-core/src/gpu/parameters.rs -->\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/gpus.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let [before, _, after] = manual.split(MARK).collect::<Vec<_>>()[..] else { panic!("{path} needs two marks") };
        let mut generated = String::new();
        tables("At the top", Parameters::KEYS, &mut generated);
        let expected = format!("{before}{MARK}{generated}\n{MARK}{after}");
        if std::env::var_os("UPDATE_MANUAL").is_some() {
            std::fs::write(path, &expected).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == expected,
            "run this test with UPDATE_MANUAL=1 to renew {path}"
        );
    }

    #[test]
    fn every_number_has_a_range_that_holds_its_default() {
        for (path, key) in Key::all(Parameters::KEYS) {
            assert_eq!(key.range.is_none(), matches!(key.kind, Kind::Text | Kind::Flag | Kind::Choice(_)), "{path}");
            assert_eq!(key.default.map_or(Ok(()), |default| key.check(&default.parse().unwrap())), Ok(()), "{path}");
        }
    }
}
