//! Reads a description from TOML, and changes its keys.

use std::fmt;

use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::keys::{Field, Key, Kind};
use super::parameters::{self, Parameters};
use super::{Gpu, Mechanisms, presets, relations};
use crate::base::unknown;

/// Why a description was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuError {
    line: Option<usize>,
    message: String,
}

impl GpuError {
    /// The line of the TOML text that is at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What is wrong, without the line.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for GpuError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for GpuError {}

/// What is wrong, and the key that it is wrong with.
pub(super) struct Fault {
    key: String,
    message: String,
}

impl Fault {
    pub fn new(key: &str, message: String) -> Self {
        Self { key: key.to_owned(), message }
    }
}

impl From<Fault> for GpuError {
    fn from(fault: Fault) -> Self {
        Self { line: None, message: fault.message }
    }
}

pub(super) fn read(text: &str, mechanisms: &Mechanisms) -> Result<Gpu, GpuError> {
    let line_at = |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    let table = text.parse::<Table>().map_err(|error| GpuError {
        line: error.span().map(|span| line_at(span.start)),
        message: error.message().to_owned(),
    })?;
    from_table(table, mechanisms)
        .map_err(|fault| GpuError { line: offset_of(text, &fault.key).map(line_at), message: fault.message })
}

fn from_table(mut table: Table, mechanisms: &Mechanisms) -> Result<Gpu, Fault> {
    let base = table.remove("base").map(|name| from_base(name.as_str().unwrap_or_default())).transpose()?;
    let (has_base, parameters) = (base.is_some(), base.unwrap_or_default());
    let (given, before) = (flatten(table), parameters.sm.clone());
    let mut gpu = Gpu { parameters, mechanisms: mechanisms.clone(), mechanism_parameters: mechanisms.defaults() };
    given.iter().try_for_each(|(path, value)| assign(&mut gpu, path, value))?;
    if !has_base {
        let absent = Key::all(Parameters::KEYS).into_iter().filter(|(path, _)| given.iter().all(|(at, _)| at != path));
        for (path, key) in absent {
            let missing = || format!("`{path}` is missing; add it, or start from a preset with `base = \"h100\"`");
            let default = key.default.ok_or_else(|| Fault::new(&path, missing()))?;
            assign(&mut gpu, &path, &default.parse().expect("a default is valid TOML"))?;
        }
    }
    finish(gpu, &before)
}

/// Checks a description whose SMs were as in `before` until its keys were given.
fn finish(mut gpu: Gpu, before: &parameters::Sm) -> Result<Gpu, Fault> {
    let parameters = &mut gpu.parameters;
    if parameters.sm.gpcs != before.gpcs && parameters.sm.gpc_sizes == before.gpc_sizes {
        parameters.sm.gpc_sizes.clear();
    }
    parameters.anchor_latencies();
    parameters.anchor_energies();
    relations::check(parameters)?;
    // A mistyped policy is refused here, where its line is known and before a sweep has started.
    gpu.find_policies()?;
    Ok(gpu)
}

/// A preset, as the start of a description that nobody has checked against hardware.
fn from_base(name: &str) -> Result<Parameters, Fault> {
    let gpu = presets::read(name)?.parameters.clone();
    Ok(Parameters { name: format!("modified {}", gpu.name), checked_against: String::new(), ..gpu })
}

/// Changes some keys, each to a value that is written as on a command line, where text needs no quotes.
pub(super) fn change(
    mut gpu: Gpu,
    changes: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Result<Gpu, Fault> {
    let before = gpu.parameters.sm.clone();
    for (path, text) in changes {
        let (path, text) = (path.as_ref().trim(), text.as_ref().trim());
        let is_text = matches!(find(&gpu.mechanisms, path)?.kind, Kind::Text | Kind::Choice(_));
        let value = text.parse::<Value>().ok().filter(|value| !is_text || value.is_str());
        let value = value.or_else(|| multiple(&gpu.value(path)?, text));
        assign(&mut gpu, path, &value.unwrap_or_else(|| text.into()))?;
    }
    finish(gpu, &before)
}

/// What a relative value such as `2x` makes of the number `now`. A whole number is rounded to the nearest.
fn multiple(now: &Value, text: &str) -> Option<Value> {
    let factor = text.strip_suffix('x')?.parse().ok().filter(|factor: &f64| factor.is_finite())?;
    match *now {
        Value::Integer(whole) => Some(((whole as f64 * factor).round() as i64).into()),
        _ => Some((now.as_float()? * factor).into()),
    }
}

/// The parameter of the model or of a mechanism that has the dotted name `path`.
fn find<'a>(mechanisms: &'a Mechanisms, path: &str) -> Result<&'a Key, Fault> {
    let of_mechanism = || mechanisms.keys().find(|(known, _)| known == path).map(|(_, key)| key);
    Key::find(Parameters::KEYS, path).or_else(of_mechanism).ok_or_else(|| {
        let keys: Vec<_> = Key::all(Parameters::KEYS).into_iter().chain(mechanisms.keys()).collect();
        Fault::new(path, unknown("key", path, keys.iter().map(|(path, _)| path.as_str())))
    })
}

fn assign(gpu: &mut Gpu, path: &str, value: &Value) -> Result<(), Fault> {
    find(&gpu.mechanisms, path)?.check(value).map_err(|remedy| {
        let message = if path == "format_version" && value.is_integer() {
            format!("format version {value} is unknown to this release, which reads version 1; upgrade Warpline")
        } else {
            format!("`{path}` is {value}; {remedy}")
        };
        Fault::new(path, message)
    })?;
    let (section, name) = path.split_once('.').unwrap_or_default();
    match gpu.mechanism_parameters.get_mut(section).and_then(|table| table.get_mut(name)) {
        Some(of_mechanism) => *of_mechanism = value.clone(),
        None => gpu.parameters.set(path, value),
    }
    Ok(())
}

/// Every value of `table` under its dotted name.
fn flatten(table: Table) -> Vec<(String, Value)> {
    let entries = table.into_iter().flat_map(|(name, value)| match value {
        Value::Table(inner) => {
            flatten(inner).into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect()
        }
        _ => vec![(name, value)],
    });
    entries.collect()
}

/// Where `text` gives `key` its value.
fn offset_of(text: &str, key: &str) -> Option<usize> {
    let document = DeTable::parse(text).ok()?;
    let mut names = key.split('.');
    let first = document.get_ref().get(names.next()?)?;
    let value = names.try_fold(first, |value, name| match value.get_ref() {
        DeValue::Table(table) => table.get(name),
        _ => None,
    })?;
    Some(value.span().start)
}
