//! A folder of probes that were measured on a card, as `replay calibrate` reads it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use warpline_parser::files::read_text;
use warpline_sim_core::Gpu;

use super::discover::{self, Measurements, PROFILE_NAMES, Paired};
use super::hardware::{Method, Profile};
use super::matching::{self, Matches};
use super::probes::{self, LISTING, Probe};
use super::quantity::CYCLES;
use super::{measurements_in, statistics};
use crate::io::warn;
use crate::jobs::{self, Job, Runner, Source};
use crate::replay::Recorded;

/// The runs of probe programs, each with its trace, its output and its profile with cold caches.
pub(crate) struct ProbeRuns(Vec<ProbeRun>);

struct ProbeRun {
    paired: Paired,
    source: Arc<Source>,
    listing: String,
}

impl ProbeRuns {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let (profile_name, mut left_out) = (Path::new(PROFILE_NAMES[0]), Vec::new());
        let found = discover::runs(&[folder.to_owned()], profile_name)?;
        let paired = discover::with_profiles(&found, profile_name, &mut left_out);
        left_out.iter().for_each(warn);
        let mut runs = Vec::new();
        for paired in paired? {
            let listing = read_text(&paired.folder.join(LISTING)).unwrap_or_default();
            if probes::listed(&listing).next().is_none() {
                warn(format_args!("{} is left out, because it has no {LISTING} that names probes", paired.name));
            } else {
                let run = ProbeRun { source: Arc::new(Source::open(&paired.trace)?), paired, listing };
                run.check_profile()?;
                runs.push(run);
            }
        }
        ensure!(
            !runs.is_empty(),
            "{} has no probes; save the output of each program of trace-samples/probes as {LISTING} beside its trace",
            folder.display()
        );
        Ok(Self(runs))
    }

    /// What the first trace says about its GPU.
    pub(crate) fn recorded(&self) -> &Recorded {
        &self.0[0].source.recorded
    }

    /// Every file that they consist of.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(|run| measurements_in(&run.paired.folder).chain(run.source.files.iter().cloned()))
    }

    /// The mean clocks of the SMs and of L2, if the profiles have them.
    pub(crate) fn clocks_mhz(&self) -> [Option<f64>; 2] {
        let kernels = || self.0.iter().filter_map(ProbeRun::profile).flat_map(|profile| &profile.kernels);
        [0, 1].map(|clock| statistics::mean(kernels().filter_map(|kernel| kernel.clocks_mhz[clock])))
    }

    /// Replays them all on `gpu`, and gives each probe with the trace that it is in.
    pub(crate) fn replay(&self, gpu: &Gpu, runner: &Runner) -> Result<Vec<(Arc<Source>, Probe)>> {
        let job = |run: &ProbeRun| Job {
            name: run.paired.name.clone(),
            source: run.source.clone(),
            gpu: gpu.without_energy().to_toml(),
            caveat: None,
            options: jobs::Options { cold: true, one_at_a_time: true, control_bits: true },
            selection: jobs::Selection::default(),
        };
        let finished = runner.run(&self.0.iter().map(job).collect::<Vec<_>>(), None)?;
        let mut all = Vec::new();
        for (run, replayed) in self.0.iter().zip(finished) {
            let replayed = replayed.map_err(|message| anyhow!(message)).with_context(|| run.paired.name.clone())?;
            ensure!(!replayed.totals.is_partial(), "{} is partial; record it again", run.paired.trace.display());
            let probes = match matching::pair(&run.paired.measurements, replayed.kernels, gpu)? {
                Matches::Kernels(kernels) => probes::probes_of(&run.listing, &kernels),
                Matches::Application { .. } => Vec::new(),
            };
            ensure!(
                !probes.is_empty(),
                "{} does not name every launch of its trace; save the whole output of the program",
                run.paired.folder.join(LISTING).display()
            );
            all.extend(probes.into_iter().map(|probe| (run.source.clone(), probe)));
        }
        Ok(all)
    }
}

impl ProbeRun {
    fn profile(&self) -> Option<&Profile> {
        match &self.paired.measurements {
            Measurements::Profile(profile) => Some(profile),
            Measurements::Totals(_) => None,
        }
    }

    /// Times alone will not do, since the clock and the state of the caches are then unknown.
    fn check_profile(&self) -> Result<()> {
        let has_cycles = |profile: &Profile| profile.kernels.iter().all(|kernel| CYCLES.of(&kernel.metrics).is_some());
        match self.profile() {
            Some(profile) if profile.method != Method::Counters || !has_cycles(profile) => {
                bail!("{} lacks the cycles of some kernels; measure with `trace profile`", profile.path.display())
            }
            _ => Ok(()),
        }
    }
}
