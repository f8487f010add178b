//! Nsight Compute's options: ours and the user's, of which it accepts none twice.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::Arguments;
use crate::io::Usage;

/// The file would be unreadable, or not where it is looked for, with other values for these.
const FIXED: [&str; 4] = ["--csv", "--page", "--print-units", "--log-file"];
const OF_CLOCKS: [&str; 2] = ["--clock-control", "--pipeline-boost-state"];
const OF_KERNELS: [&str; 4] = ["--launch-skip", "--launch-count", "-s", "-c"];
/// Older releases lack these. A stray `config.ncu-cfg` could add passes to the run that measures times, and the default
/// boost state is not the one in which programs run.
const IF_KNOWN: [(&str, &str); 2] = [("--config-file", "off"), ("--pipeline-boost-state", "dynamic")];

pub(super) struct Settings {
    pub ncu: PathBuf,
    /// All but `--metrics` and `--log-file`.
    pub options: Vec<OsString>,
    /// Those of the user's `--metrics`.
    pub further_metrics: Vec<String>,
}

impl Settings {
    pub(super) fn new(arguments: &Arguments) -> Result<Self> {
        let (mut theirs, mut further_metrics, mut words) = (Vec::new(), Vec::new(), arguments.ncu_option.iter());
        while let Some(word) = words.next() {
            let refuse = |options: &[&str], reason: &str| match options.iter().find(|option| names(word, option)) {
                Some(option) => Err(Usage(format!("{reason}, so {option} is not passed on"))),
                None => Ok(()),
            };
            refuse(&OF_CLOCKS, "trace profile never changes the GPU's clocks")?;
            refuse(&FIXED, "trace profile must be able to read Nsight Compute's table")?;
            refuse(if arguments.kernels.is_some() { &OF_KERNELS } else { &[] }, "--kernels chooses the launches")?;
            if !names(word, "--metrics") {
                theirs.push(word.clone());
                continue;
            }
            let attached = word.to_string_lossy().split_once('=').map(|(_, list)| list.to_owned());
            let Some(list) = attached.or_else(|| Some(words.next()?.to_string_lossy().into_owned())) else {
                bail!(Usage("--ncu-option=--metrics needs a list, as in --ncu-option=--metrics=A,B".into()));
            };
            further_metrics.extend(list.split(',').map(str::to_owned));
        }

        let ncu = arguments.profiler.find()?;
        let help = Command::new(&ncu).arg("--help").stdin(Stdio::null()).output();
        let help = String::from_utf8_lossy(&help.with_context(|| format!("cannot run {}", ncu.display()))?.stdout)
            .into_owned();
        let mut ours = vec![
            ("--clock-control", "none"),
            ("--page", "raw"),
            ("--print-units", "base"),
            ("--print-kernel-base", "mangled"),
            ("--target-processes", "all"),
            ("--cache-control", if arguments.warm { "none" } else { "all" }),
        ];
        ours.extend(IF_KNOWN.into_iter().filter(|(option, _)| help.contains(&format!("{option} "))));
        let is_replaced = |option: &str| {
            theirs
                .iter()
                .any(|word| names(word, option) || option == "--config-file" && names(word, "--config-file-path"))
        };
        let ours =
            ours.into_iter().filter(|(option, _)| !is_replaced(option)).flat_map(|(option, value)| [option, value]);
        let mut options: Vec<OsString> = ours.chain(["--csv"]).map(OsString::from).collect();
        if let Some((first, last)) = arguments.kernels.as_ref().map(|ranges| ranges.span().into_inner()) {
            options.extend(["--launch-skip".into(), (first - 1).to_string().into()]);
            if last < u64::MAX {
                options.extend(["--launch-count".into(), (last - first + 1).to_string().into()]);
            }
        }
        options.extend(theirs);
        Ok(Self { ncu, options, further_metrics })
    }
}

/// Whether a word of the command line is `option`. Nsight Compute accepts any unambiguous prefix of a long one.
fn names(word: &OsString, option: &str) -> bool {
    let word = word.to_string_lossy();
    let name = word.split('=').next().unwrap_or_default();
    if option.starts_with("--") { name.len() > 3 && option.starts_with(name) } else { word.starts_with(option) }
}
