//! The manifest of a suite: names, command lines and inputs.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use warpline_parser::files::read_text;

use super::inputs::Input;
use crate::io::sheet::{Sheet, error_at};

pub(super) const BUILT_IN: [(&str, &str); 1] = [("rodinia-3.1", include_str!("../../../suites/rodinia-3.1.toml"))];

const NAME_COLUMN: [&str; 2] = ["run", "name"];

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    /// What a program's file may have after its name.
    #[serde(default)]
    pub suffix: String,
    /// Other names that a program's file may have.
    #[serde(default)]
    pub aliases: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub seed: u64,
    #[serde(rename = "run")]
    pub runs: Vec<Run>,
    /// The folder of the manifest's file, unless it is built in.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    pub name: String,
    pub command: String,
    /// Where the program starts, below the folder that `inputs` are written to.
    #[serde(default)]
    pub directory: PathBuf,
    #[serde(default)]
    pub inputs: BTreeMap<String, Input>,
    /// The launches to trace and to profile, as `trace --kernels` takes them.
    pub kernels: Option<String>,
    /// Whether a capture ends the program after the last of those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stop: bool,
}

/// `NAME=VALUE program argument`, split as a shell would but never given to one.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct CommandLine {
    pub environment: Vec<(String, String)>,
    pub program: String,
    pub arguments: Vec<String>,
}

impl Manifest {
    /// Reads a file or a built-in manifest.
    pub(super) fn load(path: &Path) -> Result<Self> {
        let built_in = BUILT_IN.iter().find(|(name, _)| path == Path::new(name) && !path.is_file());
        let manifest = match built_in {
            Some((_, text)) => Self::from_toml(path, text)?,
            None => {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                let text = read_text(path).with_context(|| format!("give a manifest's file, or one of: {names}"))?;
                Self { folder: std::path::absolute(path)?.parent().map(Path::to_owned), ..Self::parse(path, &text)? }
            }
        };
        manifest.check().with_context(|| path.display().to_string())?;
        Ok(manifest)
    }

    /// The extension tells TOML from a table. With any other, such as a spreadsheet's `.txt`, the contents do.
    fn parse(path: &Path, text: &str) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let table = || Sheet::find(text, &["command"], |heading| heading.position(&NAME_COLUMN).is_some());
        match (extension.as_str(), (extension != "toml").then(table).flatten()) {
            (_, Some(sheet)) => Self::from_table(path, &sheet),
            ("csv" | "tsv", None) => bail!("{} needs the columns `run` and `command`", path.display()),
            _ => Self::from_toml(path, text),
        }
    }

    fn from_toml(path: &Path, text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            error_at(path, before.filter(|&byte| byte == b'\n').count() as u64 + 1, error.message())
        })
    }

    fn from_table(path: &Path, sheet: &Sheet) -> Result<Self> {
        let [name, command, directory, kernels] =
            [&NAME_COLUMN[..], &["command"], &["directory"], &["kernels"]].map(|titles| sheet.column(titles));
        let runs = sheet.rows.iter().map(|row| {
            sheet.check_width(path, row)?;
            let run = Run {
                name: row.cell(name).into(),
                command: row.cell(command).into(),
                directory: row.cell(directory).into(),
                inputs: BTreeMap::new(),
                kernels: Some(row.cell(kernels).to_owned()).filter(|ranges| !ranges.is_empty()),
                stop: false,
            };
            run.check().map_err(|error| error_at(path, row.line, format_args!("the run `{}`: {error:#}", run.name)))?;
            Ok(run)
        });
        Ok(Self { runs: runs.collect::<Result<_>>()?, ..Self::default() })
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.runs.is_empty(), "it has no runs");
        let mut names = HashSet::new();
        for run in &self.runs {
            ensure!(names.insert(&run.name), "two runs are called `{}`", run.name);
            run.check().with_context(|| format!("the run `{}`", run.name))?;
        }
        Ok(())
    }
}

#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(text: &str) {
    let _ = Manifest::parse(Path::new("fuzz"), text).and_then(|manifest| manifest.check());
}

impl Run {
    fn check(&self) -> Result<()> {
        let stays_inside = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_plain = !self.name.is_empty() && !self.name.contains('/') && !self.name.starts_with('.');
        ensure!(is_plain, "its name must be that of a folder, without `/` or a leading `.`");
        for path in self.inputs.keys().map(Path::new).chain([self.directory.as_path()]) {
            ensure!(stays_inside(path), "`{}` must be a relative path without `..`", path.display());
        }
        for (name, input) in &self.inputs {
            input.check().with_context(|| format!("its input `{name}`"))?;
        }
        self.command_line().map(drop)
    }

    pub(super) fn command_line(&self) -> Result<CommandLine> {
        let words = shlex::split(&self.command).context("its command has an open quote")?;
        if let Some(operator) =
            words.iter().find(|word| ["<", ">", ">>", "2>", "2>&1", "|", "&&", ";"].contains(&&word[..]))
        {
            bail!("its command has `{operator}`, but no shell runs it; its output goes to stdout.txt");
        }
        let assignment = |word: &String| {
            let (name, value) = word.split_once('=')?;
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then(|| (name.to_owned(), value.to_owned()))
        };
        let environment: Vec<_> = words.iter().map_while(assignment).collect();
        let (program, arguments) = words[environment.len()..].split_first().context("its command names no program")?;
        Ok(CommandLine { environment, program: program.clone(), arguments: arguments.to_vec() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(command: &str) -> Run {
        Run { name: "run".into(), command: command.into(), ..Run::default() }
    }

    #[test]
    fn rodinia_generates_no_input_that_a_run_does_not_need() {
        let manifest = Manifest::load(Path::new("rodinia-3.1")).unwrap();
        assert!(manifest.runs.len() >= 20);
        for run in manifest.runs.iter().filter(|run| run.directory == Path::new("")) {
            let texts = run.inputs.values().filter_map(|input| match input {
                Input::Text { text } => Some(text),
                _ => None,
            });
            let mentions: Vec<_> = texts.chain([&run.command]).flat_map(|text| text.split_whitespace()).collect();
            assert!(run.inputs.keys().all(|file| mentions.contains(&file.as_str())), "{}", run.name);
        }
    }

    #[test]
    fn variables_come_before_the_program() {
        let line = run("ITERS=3 lud 'a b' n=4").command_line().unwrap();
        assert_eq!(line.environment, [("ITERS".into(), "3".into())]);
        assert_eq!((line.program, line.arguments), ("lud".into(), vec!["a b".into(), "n=4".into()]));
    }

    #[test]
    fn a_run_cannot_write_outside_its_folder_or_expect_a_shell() {
        let inputs = BTreeMap::from([("../x".to_owned(), Input::Keys { count: 1 })]);
        assert!(Run { inputs, ..run("a") }.check().is_err());
        assert!(Run { name: "..".into(), ..run("a") }.check().is_err());
        assert!(["a > result.txt", "A=1", "a 'b"].iter().all(|command| run(command).check().is_err()));
    }

    #[test]
    fn a_mistake_names_its_line() {
        let error = Manifest::from_toml(Path::new("m.toml"), "[[run]]\nname = \"a\"\ncomand = \"a\"\n").unwrap_err();
        assert!(error.to_string().starts_with("m.toml:3: unknown field `comand`"), "{error}");
    }
}
