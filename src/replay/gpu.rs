//! Which GPU a trace replays on: the one that its program saw, unless `--gpu` and `--set` say otherwise.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use warpline_parser::{Trace, files};
use warpline_sim_core::{Gpu, Mechanisms};

/// The presets of newer ones have most of their timings from older GPUs.
const NEWEST_MEASURED_ARCHITECTURE: u32 = 90;

/// What a trace says about the GPU that its program ran on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recorded {
    /// A preset's name, or the name of a real card. Imported traces have none.
    device: Option<String>,
    architecture: Option<u32>,
}

impl Recorded {
    pub(crate) fn of(trace: &Trace) -> Self {
        Self { device: trace.device().map(String::from), architecture: trace.architecture() }
    }

    fn preset_of_device(&self) -> Option<&'static str> {
        Gpu::preset_of_device(self.device.as_deref()?)
    }

    /// The preset of the device, or else the nearest to the architecture.
    pub(crate) fn preset(&self) -> &'static str {
        self.preset_of_device().unwrap_or_else(|| Gpu::preset_for(self.architecture.unwrap_or(0)))
    }

    fn default_gpu(&self, mechanisms: &Mechanisms) -> Result<ChosenGpu> {
        let (preset, is_the_device) = (self.preset(), self.preset_of_device().is_some());
        let reason = match self.architecture {
            _ if is_the_device => "the device that the program saw".to_owned(),
            Some(architecture) => format!("chosen for sm_{architecture}"),
            None => "chosen by default".to_owned(),
        };
        let caveat = self.device.as_ref().filter(|_| !is_the_device).map(|device| {
            format!("the program ran on {device}, which has no preset, so these figures are those of {preset}")
        });
        let gpu = mechanisms.preset(preset)?;
        let is_unmeasured = self.device.is_none() && gpu.architecture() > NEWEST_MEASURED_ARCHITECTURE;
        let caveat = caveat.or(is_unmeasured.then(|| {
            let architecture = gpu.architecture();
            format!(
                "the trace names no device, and {preset} was assumed; the model has met no GPU of sm_{architecture}"
            )
        }));
        Ok(ChosenGpu { gpu, notes: vec![reason], caveat })
    }
}

/// What `--gpu` and `--set` say.
#[derive(Clone, Debug, Default)]
pub(crate) struct GpuChoice {
    /// A preset's name, or a description's file.
    pub gpu: Option<PathBuf>,
    /// Keys to change, with their values.
    pub set: Vec<(String, String)>,
    /// Those that the description can name.
    pub mechanisms: Mechanisms,
}

/// The GPU for one replay.
#[derive(Clone)]
pub(crate) struct ChosenGpu {
    pub gpu: Gpu,
    /// How it came to be chosen or changed, where its name does not say it all.
    pub notes: Vec<String>,
    /// Present if it stands in for another card without the user's having asked for that.
    pub caveat: Option<String>,
}

impl GpuChoice {
    /// The GPU that `--gpu` names, or else the trace's, with no key changed yet.
    pub(crate) fn base(&self, recorded: &Recorded) -> Result<ChosenGpu> {
        match &self.gpu {
            Some(name) => Ok(ChosenGpu { gpu: load(name, &self.mechanisms)?, notes: Vec::new(), caveat: None }),
            None => recorded.default_gpu(&self.mechanisms),
        }
    }

    pub(crate) fn resolve(&self, recorded: &Recorded) -> Result<ChosenGpu> {
        let mut chosen = self.base(recorded)?;
        if !self.set.is_empty() {
            chosen.gpu = chosen.gpu.with(self.set.iter().cloned()).context("--set")?;
            chosen.notes.extend(self.set.iter().map(|(key, value)| format!("{key}={value}")));
        }
        Ok(chosen)
    }

    /// The description that is read, if it is not built in.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.gpu.as_deref().filter(|name| preset_name(name).is_none())
    }
}

/// Reads the preset or the file that `name` names.
pub(super) fn load(name: &Path, mechanisms: &Mechanisms) -> Result<Gpu> {
    if let Some(preset) = preset_name(name) {
        return Ok(mechanisms.preset(preset)?);
    }
    mechanisms.read(&files::read_text(name)?).map_err(|error| match error.line() {
        Some(line) => anyhow!("{}:{line}: {}", name.display(), error.message()),
        None => anyhow!("{}: {}", name.display(), error.message()),
    })
}

/// `name` as a preset's, known or mistyped. A preset wins over a file or a folder that happens to have its name.
pub(super) fn preset_name(name: &Path) -> Option<&str> {
    let word = name.to_str().filter(|word| !word.contains(['/', '.']))?;
    (Gpu::preset_text(word).is_ok() || !name.is_file()).then_some(word)
}
