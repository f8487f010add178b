//! The GPU back end: an NVBit tool inside the traced program (`tool/`), and its counterpart in this process.
//!
//! The tool describes each function, and this side chooses where probes go. The probes write compressed records into
//! a ring, which the tool drains into a socket while the kernel runs. This side expands them for the recorder.

mod doubts;
mod driver;
mod expand;
mod functions;
mod inbox;
mod items;
mod message;
mod numbering;
mod nvbit;
mod record;
mod session;
mod sites;
mod spool;
mod tool;
mod toolkit;
mod trial;
mod waits;

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{fmt, fs};

use driver::Driver;
use inbox::Inbox;
use nvbit::Nvbit;
use session::Session;
use tool::Tool;
use toolkit::Toolkit;

use crate::error::{Context, Error, Result};
use crate::finding::Finding;
use crate::program::SignalSource;
use crate::recorder::Recorder;
use crate::server::Server;

/// How long the driver may take to start, and NVBit to trace a small kernel.
const PATIENCE: Duration = Duration::from_secs(15);

/// What `trace doctor` builds the tool for on a machine without a GPU.
const FALLBACK_ARCHITECTURE: u32 = 90;

/// A GPU, with a build of the NVBit tool that works on it.
#[derive(Clone, Debug)]
pub struct GpuBackEnd {
    driver: Driver,
    toolkit: Toolkit,
    tool: Tool,
}

impl GpuBackEnd {
    /// Finds the driver and the CUDA toolkit, and takes the tool for the NVBit in `nvbit` from the cache.
    ///
    /// On first use it calls `before_building`, builds the tool, and tries it on a small kernel.
    pub fn prepare(nvbit: Option<&Path>, before_building: impl FnOnce()) -> Result<Self> {
        let (driver, nvbit, toolkit) = (Driver::find()?, Nvbit::find(nvbit)?, Toolkit::find()?);
        let tool = Tool::obtain(&nvbit, &toolkit, &driver.architectures(), before_building)?;
        let gpu = Self { driver, toolkit, tool };
        let trial_record = gpu.tool.trial_record(&gpu.to_string());
        if !trial_record.exists() {
            gpu.try_out(&nvbit)?;
            // Without it, the trial is only repeated.
            let _ = fs::write(trial_record, "");
        }
        Ok(gpu)
    }

    pub(crate) fn run(
        &self,
        program: &mut Command,
        signal_source: SignalSource<'_>,
        recorder: &mut Recorder,
    ) -> Result<ExitStatus> {
        // Frameworks clear LD_PRELOAD, but they leave the driver's own way of injection alone.
        program.env("CUDA_INJECTION64_PATH", self.tool.library()).env("PATH", self.toolkit.search_path());
        // NVBit would print its banner and a reminder on the program's standard output.
        program.env("NOBANNER", "1").env("ACK_CTX_INIT_LIMITATION", "1");
        program.env("NVTX_INJECTION64_PATH", self.tool.nvtx_library());
        let (server, mut any_connected) = (Server::new()?, false);
        program.env("WARPLINE_FOLDER", server.folder());
        let status = server.run_with(program, signal_source, recorder, |clients, recorder| {
            let mut inbox = Inbox::new(clients, recorder.has_output());
            let served = Session::default().serve(&mut inbox, recorder);
            any_connected = inbox.has_had_processes();
            served
        })?;
        if !any_connected {
            recorder.warn(
                "no process loaded the tool: either none initialised CUDA, or a launcher removed CUDA_INJECTION64_PATH \
                 or WARPLINE_FOLDER from the environment",
            );
        }
        Ok(status)
    }

    /// Records `check.cpp`, so that an unsupported driver shows now and not as a hang of the user's program.
    fn try_out(&self, nvbit: &Nvbit) -> Result<()> {
        let Some(symptom) = trial::symptom(self).context("cannot try the tool out")? else { return Ok(()) };
        Err(Error::new(format!(
            "{nvbit} does not work on {self}: {symptom}. Its README names the drivers and GPUs that it supports; \
             a newer release may help, and --device cpu needs neither"
        )))
    }
}

/// Takes the steps of [`GpuBackEnd::prepare`] one by one, as far as each can be taken.
pub fn diagnose(nvbit: Option<&Path>, before_building: impl FnOnce()) -> Vec<Finding> {
    let (driver, nvbit, toolkit) = (Driver::find(), Nvbit::find(nvbit), Toolkit::find());
    let mut findings =
        vec![Finding::of("GPU", &driver), Finding::of("NVBit", &nvbit), Finding::of("CUDA toolkit", &toolkit)];
    let (Ok(nvbit), Ok(toolkit)) = (nvbit, toolkit) else { return findings };
    let architectures = driver.as_ref().map_or(vec![FALLBACK_ARCHITECTURE], Driver::architectures);
    let tool = Tool::obtain(&nvbit, &toolkit, &architectures, before_building);
    findings.push(Finding::of("tool", &tool.clone().map(|tool| format!("built as {}", tool.library().display()))));
    if let (Ok(driver), Ok(tool)) = (driver, tool) {
        let trial = GpuBackEnd { driver, toolkit, tool }.try_out(&nvbit);
        findings.push(Finding::of(
            "trial",
            &trial.map(|()| "a small kernel was recorded, with the right lanes and addresses"),
        ));
    }
    findings
}

impl fmt::Display for GpuBackEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.driver.fmt(f)
    }
}
