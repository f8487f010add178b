//! Records `tool/check.cpp`, and checks that the trace is what that program does.

use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use warpline_parser::{Addresses, Batch, Kernel, Mask, Trace, files};

use super::{GpuBackEnd, PATIENCE};
use crate::recorder::{Notice, Recorder};
use crate::selection::Selection;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// As in the program.
const LAUNCHES: u64 = 2;
const THREADS: u64 = 48;

/// What shows that NVBit does not work here, if anything does.
pub(super) fn symptom(back_end: &GpuBackEnd) -> Result<Option<String>> {
    let (folder, mut log) = (files::private_folder()?, tempfile::tempfile()?);
    let mut program = Command::new(back_end.tool.check_program());
    program.arg(PATIENCE.as_secs().to_string()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let (output, selection, mut warnings) = (folder.path().join("check.wtrace"), Selection::default(), Vec::new());
    let mut notify = |notice: Notice<'_>| {
        if let Notice::Warning(text) = notice {
            warnings.push(text.to_owned());
        }
    };
    let mut recorder = Recorder::new(Some(&output), &selection, &mut notify);
    let status = back_end.run(&mut program, &|| None, &mut recorder)?;
    let outcome = recorder.finish(status, None)?;
    let mut printed = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut printed)?;
    let last_words = String::from_utf8_lossy(&printed).trim().lines().last().map(str::to_owned);
    Ok(match outcome.status {
        status if status.signal() == Some(Signal::ALARM.as_raw()) => {
            Some(format!("a small kernel hung for {PATIENCE:?}"))
        }
        status if !status.success() => Some(last_words.unwrap_or_else(|| format!("a trial ended with {status}"))),
        _ if outcome.recorded < LAUNCHES => {
            Some(format!("{} of {LAUNCHES} launches were recorded ({})", outcome.recorded, warnings.join("; ")))
        }
        _ => (!is_right(&output)?).then(|| "a small kernel was recorded with the wrong lanes or addresses".to_owned()),
    })
}

fn is_right(trace: &Path) -> Result<bool> {
    let mut words = 0;
    for command in Trace::open(trace)? {
        match command? {
            warpline_parser::Command::Allocate { address, .. } => words = address,
            warpline_parser::Command::Launch(kernel) if !writes_its_words(&kernel, words)? => return Ok(false),
            _ => {}
        }
    }
    Ok(true)
}

/// Whether each thread writes its own word, and nothing else accesses memory.
fn writes_its_words(kernel: &Kernel, words: u64) -> Result<bool> {
    let (mut batch, mut is_right) = (Batch::default(), !kernel.is_partial());
    for n in 0..kernel.blocks.count() {
        let warps = kernel.blocks.open(n)?.warps;
        for ((first_thread, mask), mut warp) in [(0, Mask::FULL), (32, Mask(0xffff))].into_iter().zip(warps) {
            let expected = Addresses::Strided { base: words + 4 * (n * THREADS + first_thread), stride: 4 };
            let mut accesses = Vec::new();
            while warp.read_more(&mut batch)? {
                for step in batch.instructions(&kernel.code) {
                    accesses.extend(step.addresses().map(|addresses| (step.mask, addresses) == (mask, expected)));
                }
            }
            is_right &= accesses == [true];
        }
    }
    Ok(is_right)
}
