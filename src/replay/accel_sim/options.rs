//! Accel-Sim's options: `-name value` pairs, on the command line and in the files that `-config` names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use warpline_parser::files;

use super::catalogue;
use crate::io::{self, Usage};

/// How deep `-config` files may name each other before one is taken to name itself.
const MAX_NESTING: usize = 16;

/// Every option that was given, with its last value, and which of them have been asked for.
#[derive(Debug, Default)]
pub(super) struct Options {
    given: BTreeMap<String, Given>,
    asked: BTreeSet<String>,
    /// The options whose values have no counterpart, each with the reason.
    refusals: BTreeMap<String, String>,
    /// The options that are followed only in part, each with a part that is not.
    parts_left_out: Vec<(String, String)>,
    files: Vec<PathBuf>,
}

/// An option's value, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Given {
    pub value: String,
    pub origin: String,
    pub is_on_command_line: bool,
    /// Whether the option had another value before, as when Accel-Sim's launcher appends a variant to a file.
    pub replaces_another: bool,
}

impl Given {
    fn new(value: String, origin: String) -> Self {
        Self { value, origin, is_on_command_line: false, replaces_another: false }
    }
}

impl Options {
    /// Reads a command line, less the program's name. Later values replace earlier ones, as in Accel-Sim.
    pub(super) fn from_arguments(arguments: &[String]) -> Result<Self> {
        let given = |word: &String| Given::new(word.clone(), "the command line".into());
        let words = arguments.iter().map(|word| Given { is_on_command_line: true, ..given(word) });
        let pairs = pair_up(words.collect()).map_err(|error| Usage(error.to_string()))?;
        let mut options = Self::default();
        options.extend(pairs, 0)?;
        Ok(options)
    }

    /// Reads configuration files, in order.
    pub(super) fn from_files(paths: &[PathBuf]) -> Result<Self> {
        let mut options = Self::default();
        paths.iter().try_for_each(|path| options.read(path, 0))?;
        Ok(options)
    }

    /// The options in `text`, without those of any file that it names.
    #[cfg(feature = "fuzzing")]
    pub(super) fn from_text(text: &str) -> Result<Self> {
        let pairs = pair_up(split_words(text, Path::new("fuzz"))?)?;
        Ok(Self { given: pairs.into_iter().collect(), ..Self::default() })
    }

    fn read(&mut self, path: &Path, depth: usize) -> Result<()> {
        ensure!(depth < MAX_NESTING, "{}: -config files name each other in a circle", path.display());
        self.files.push(path.to_owned());
        let pairs = pair_up(split_words(&files::read_text(path)?, path)?)?;
        if pairs.is_empty() {
            io::warn(format_args!("{} holds no options", path.display()));
        }
        self.extend(pairs, depth + 1)
    }

    fn extend(&mut self, pairs: Vec<(String, Given)>, depth: usize) -> Result<()> {
        for (name, mut given) in pairs {
            if name == "config" {
                self.read(Path::new(&given.value), depth)?;
            } else {
                let earlier = self.given.get(&name);
                given.replaces_another = earlier.is_some_and(|old| old.replaces_another || old.value != given.value);
                self.given.insert(name, given);
            }
        }
        Ok(())
    }

    /// The configuration files that were read.
    pub(super) fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Interprets the option `name`, if it was given, and counts it as used. An error says where it came from.
    pub(super) fn get<T>(&mut self, name: &str, interpret: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.asked.insert(name.to_owned());
        let Some(Given { value, origin, .. }) = self.given.get(name) else { return Ok(None) };
        interpret(value).map(Some).with_context(|| format!("{origin}: -{name} {value}"))
    }

    /// Notes that the value of the option `name` has no counterpart, and why.
    pub(super) fn refuse(&mut self, name: &str, reason: String) {
        self.refusals.insert(name.to_owned(), reason);
    }

    /// Notes that the option `name` is followed, except for `part` of it.
    pub(super) fn leave_out(&mut self, name: &str, part: String) {
        self.parts_left_out.push((name.to_owned(), part));
    }

    /// Every option that was given, in alphabetical order.
    pub(super) fn all(&self) -> impl Iterator<Item = (&str, &Given)> {
        self.given.iter().map(|(name, given)| (name.as_str(), given))
    }

    /// The options that the model follows, whether they were given or not.
    pub(super) fn asked(&self) -> impl Iterator<Item = &str> {
        self.asked.iter().map(String::as_str)
    }

    pub(super) fn was_asked(&self, name: &str) -> bool {
        self.asked.contains(name)
    }

    pub(super) fn refusal(&self, name: &str) -> Option<&str> {
        self.refusals.get(name).map(String::as_str)
    }

    pub(super) fn parts_left_out(&self, name: &str) -> impl Iterator<Item = &str> {
        self.parts_left_out.iter().filter(move |(option, _)| option == name).map(|(_, part)| part.as_str())
    }
}

/// Splits a file at white space. `#` starts a comment, and double quotes join words, also across lines.
fn split_words(text: &str, path: &Path) -> Result<Vec<Given>> {
    let (mut words, mut quoted) = (Vec::<Given>::new(), false);
    for (number, line) in (1..).zip(text.lines()) {
        for word in line.split('#').next().unwrap_or(line).split_whitespace() {
            let value = word.replace('"', "");
            match words.last_mut().filter(|_| quoted) {
                Some(open) => open.value += &value,
                None => words.push(Given::new(value, format!("{}:{number}", path.display()))),
            }
            quoted ^= word.matches('"').count() % 2 == 1;
        }
    }
    match words.last().filter(|_| quoted) {
        Some(open) => bail!("{}: this quote is never closed", open.origin),
        None => Ok(words),
    }
}

/// Pairs each name with its value. A name alone is a switch that is turned on.
fn pair_up(words: Vec<Given>) -> Result<Vec<(String, Given)>> {
    let mut pairs = Vec::new();
    let mut words = words.into_iter().peekable();
    while let Some(given) = words.next() {
        let Given { value: word, origin, .. } = &given;
        let Some(name) = option_name(word) else {
            bail!("{origin}: expected an option of Accel-Sim's, such as -gpgpu_n_clusters, but found `{word}`");
        };
        let value = words.next_if(|next| option_name(&next.value).is_none());
        ensure!(value.is_some() || !["config", "trace"].contains(&name), "{origin}: -{name} needs a file");
        let value = value.map_or("1".into(), |next| next.value);
        pairs.push((catalogue::current_name(name).to_owned(), Given { value, ..given }));
    }
    Ok(pairs)
}

/// The name in a word such as `-gpgpu_n_mem`. A negative number, `-h` and `--gpu` have none.
pub(crate) fn option_name(word: &str) -> Option<&str> {
    word.strip_prefix('-').filter(|name| name.len() > 1 && name.starts_with(|c: char| c.is_ascii_alphabetic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<String>> {
        let pairs = pair_up(split_words(&files::decode_text(text.as_bytes()), Path::new("a.config"))?)?;
        Ok(pairs.into_iter().map(|(name, given)| format!("{} {name}={}", given.origin, given.value)).collect())
    }

    #[test]
    fn comments_quotes_and_switches() {
        let text = "\u{feff}# a \"comment\r\n-one 1 # another\r\n-two \"a=1:\n\t b=2\" -switch # last\r-three -5";
        let expected = ["a.config:2 one=1", "a.config:3 two=a=1:b=2", "a.config:4 switch=1", "a.config:5 three=-5"];
        assert_eq!(parse(text).unwrap(), expected);
    }

    #[test]
    fn a_mistake_names_its_line() {
        assert!(parse("-one 1\n-two 2 3").unwrap_err().to_string().starts_with("a.config:2: expected an option"));
        assert_eq!(parse("\n-one \"1\n-two 2").unwrap_err().to_string(), "a.config:2: this quote is never closed");
    }

    #[test]
    fn the_last_value_wins_and_the_rest_is_unused() {
        let mut options = Options::from_arguments(&["-aa", "1", "-bb", "2", "-aa", "3"].map(String::from)).unwrap();
        assert_eq!(options.get("aa", |value| Ok(value.to_owned())).unwrap().as_deref(), Some("3"));
        assert!(options.was_asked("aa") && !options.was_asked("bb"));
    }

    #[test]
    fn a_file_that_names_itself_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("-config {}", file.path().display())).unwrap();
        assert!(Options::from_files(&[file.path().into()]).unwrap_err().to_string().contains("in a circle"));
    }
}
