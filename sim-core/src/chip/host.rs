//! What the chip does for the host's commands, as their streams let them start.

use super::Chip;
use super::commands::{Family, Task};
use super::programmatic::HostLaunch;
use super::streams::CommandId;
use crate::Error;
use crate::base::Cycle;

const UNKNOWN_CACHES: &str = "launches before it were skipped, and the trace does not say what they left in L2, so it \
    may miss more often than in a whole run";

impl Chip<'_> {
    /// Starts whatever may start now that the latest kernel or transfer has ended.
    pub(super) fn start_tasks(&mut self) -> Result<(), Error> {
        let at = self.last_end;
        self.start_children(at)?;
        while let Some((command, task)) = self.streams.next_task(self.has_room())? {
            let memory = &mut self.hardware.memory;
            match task {
                Task::Launch(family) => {
                    self.launch(command, *family, at)?;
                    continue;
                }
                Task::Transfer(transfer) => {
                    self.copy_engines.add(command, transfer, at);
                    continue;
                }
                Task::Event(event) => {
                    let cycles = self.copy_engines.elapsed_cycles(at);
                    self.observer.event(event, cycles as f64 / (self.options.gpu.parameters.sm.clock_mhz * 1e6));
                }
                Task::Skipped(_) if self.options.cold => {}
                Task::Skipped(touched) => memory.skip_launches(&touched),
                Task::AllocateHost { address, bytes } => memory.regions.allocate_host(address, bytes),
                Task::FreeHost { address } => memory.regions.free_host(address),
                Task::SetPersistingL2 { bytes } => memory.set_aside(bytes),
                Task::ResetPersistingL2 => memory.reset_persisting(),
            }
            self.streams.finish(command);
        }
        Ok(())
    }

    fn launch(&mut self, command: CommandId, family: Family, at: Cycle) -> Result<(), Error> {
        let Family { mut root, descendants, follows_unknown } = family;
        if self.options.cold {
            self.hardware.memory.flush();
        } else if follows_unknown {
            root.kernel.launch.add_caveat("skipped", UNKNOWN_CACHES);
            if !std::mem::replace(&mut self.warned_of_skipped, true) {
                self.observer.warning(&format!("kernel {}: {UNKNOWN_CACHES}", root.kernel.launch.id));
            }
        }
        self.launches.add(command, &root, descendants);
        let kernel = self.start(root, at, self.options.gpu.parameters.launch.overhead_cycles)?;
        self.loaded[kernel].primary_end.take_if(|_| self.streams.awaits_primary(command));
        self.host_launches.push(HostLaunch { command, kernel, held: Vec::new() });
        Ok(())
    }

    /// Ends the earliest copy or memset if it ends by `horizon`, and tells if it did.
    pub(super) fn end_a_transfer(&mut self, horizon: Cycle) -> Result<bool, Error> {
        if self.active.is_empty() {
            self.copy_engines.stop_clock(self.last_end);
        }
        let end = self.copy_engines.next_end();
        if end > horizon {
            return Ok(false);
        }
        let Some((command, result)) = self.copy_engines.end_next(&mut self.hardware.memory) else { return Ok(false) };
        self.last_end = self.last_end.max(end);
        self.observer.transfer(result);
        self.streams.finish(command);
        self.start_tasks()?;
        Ok(true)
    }
}
