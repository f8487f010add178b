//! What a program registers before `main`: its fat binaries, and the host addresses that stand for their kernels and
//! variables. PyTorch registers hundreds of megabytes and some 24,000 kernels, so a fat binary or a name is read from
//! the process only when it is first needed.

mod code;
mod linking;
mod loading;
mod reading;

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpline_sim_core::Gpu;

pub(crate) use self::linking::{Jit, Link, LinkInput};
pub(crate) use self::loading::{Source, kernel_handle, module_handle};
pub(crate) use self::reading::{read_bytes, read_cubin, read_fat_binary, read_text};
use super::{Answer, Current, Host, Status};
use crate::cpu::executor::Kernel;
use crate::cpu::machine::Pool;

#[derive(Default)]
pub(crate) struct Registry {
    /// By handle.
    binaries: FxHashMap<u64, FatBinary>,
    /// By host address.
    symbols: FxHashMap<u64, Symbol>,
    /// Where the process can read the names of kernels that it has asked for.
    published_names: FxHashMap<String, u64>,
}

/// A kernel or a variable.
struct Symbol {
    /// The handle of its fat binary.
    fat_binary: u64,
    /// Where the process has its name in device code.
    name_address: u64,
    /// That name, once it has been read.
    name: Option<String>,
}

struct FatBinary {
    address: u64,
    /// The addresses of the fat binaries of relocatable code from which it was linked, if it was.
    parts: Vec<u64>,
    /// The host pointers through which the program reaches its `__managed__` variables.
    managed: Vec<u64>,
    module: Option<usize>,
}

impl Registry {
    pub(crate) fn add_fat_binary(&mut self, handle: u64, address: u64, parts: Vec<u64>) {
        self.binaries.insert(handle, FatBinary { address, parts, managed: Vec::new(), module: None });
    }

    pub(crate) fn add_symbol(&mut self, fat_binary: u64, host_address: u64, name_address: u64) {
        self.symbols.insert(host_address, Symbol { fat_binary, name_address, name: None });
    }

    pub(crate) fn add_managed_variable(&mut self, fat_binary: u64, host_address: u64, name_address: u64) {
        self.add_symbol(fat_binary, host_address, name_address);
        self.binaries.get_mut(&fat_binary).into_iter().for_each(|binary| binary.managed.push(host_address));
    }

    /// The handle of the fat binary and the name there, if `host_address` stands for a kernel or a variable.
    fn symbol(&mut self, host: &mut dyn Host, host_address: u64) -> Answer<Option<(u64, String)>> {
        let Some(symbol) = self.symbols.get_mut(&host_address) else { return Ok(None) };
        let name = symbol.name.take().map_or_else(|| read_text(host, symbol.name_address), Ok)?;
        Ok(Some((symbol.fat_binary, symbol.name.insert(name).clone())))
    }

    /// The host function by which the program has named a kernel, or else its handle.
    pub(crate) fn function_of(&self, kernel: &Kernel) -> Option<u64> {
        let is_its = |binary| self.binaries.get(binary).is_some_and(|binary| binary.module == Some(kernel.module));
        let symbols = self.symbols.iter();
        let found =
            symbols.filter(|(_, symbol)| symbol.name.as_ref() == Some(&kernel.name) && is_its(&symbol.fat_binary));
        found.map(|(&function, _)| function).min().or(Some(kernel_handle(kernel.module, kernel.symbol)))
    }

    /// The device that fits the machine code that has been registered or, if there is none, the PTX.
    pub(crate) fn gpu(&self, host: &mut dyn Host) -> Gpu {
        // A damaged fat binary is reported if the program comes to use it.
        let outlines = |binary: &FatBinary| reading::read_outlines(host, binary.address).unwrap_or_default();
        let images: Vec<_> = self.binaries.values().flat_map(outlines).collect();
        let has_machine_code = images.iter().any(|image| image.is_cubin());
        let code = images.iter().filter(|image| if has_machine_code { image.is_cubin() } else { image.is_ptx() });
        gpu_for_code(&code.map(|image| image.architecture).collect())
    }
}

/// The preset for the newest of `architectures` that has one. The H100's is the best checked, so it is taken if there is
/// code for it, and if nothing fits.
fn gpu_for_code(architectures: &BTreeSet<u32>) -> Gpu {
    const HOPPER: u32 = 90;
    let mut candidates = architectures.get(&HOPPER).into_iter().chain(architectures.iter().rev()).chain([&HOPPER]);
    candidates.find_map(|&architecture| gpu_of_architecture(architecture)).expect("the H100 has a preset")
}

/// The default preset of an architecture, if there is one of exactly that architecture.
pub(crate) fn gpu_of_architecture(architecture: u32) -> Option<Gpu> {
    Gpu::preset(Gpu::preset_for(architecture)).ok().filter(|gpu| gpu.architecture() == architecture)
}

impl Current<'_, '_> {
    /// The kernel that a host function, a `CUfunction` or a `CUkernel` stands for.
    pub(crate) fn kernel(&mut self, function: u64) -> Answer<Rc<Kernel>> {
        let Some((handle, name)) = self.registry.symbol(self.host, function)? else {
            return self.context.loaded_kernel(function);
        };
        let module = self.module(handle)?;
        Ok(self.context.device.kernel_named(module, &name)?.ok_or(Status::InvalidDeviceFunction)?)
    }

    /// The device address and the size of the variable that a host variable stands for.
    pub(crate) fn variable(&mut self, symbol: u64) -> Answer<(u64, u64)> {
        let Some((handle, name)) = self.registry.symbol(self.host, symbol)? else {
            // For a `__managed__` variable the program passes the address that we gave it.
            let managed =
                self.context.device.memory.allocation(symbol).filter(|_| Pool::of(symbol) == Some(Pool::Mapped));
            return Ok(managed.map(|range| (symbol, range.end - symbol)).ok_or(Status::InvalidSymbol)?);
        };
        let module = self.module(handle)?;
        Ok(self.context.device.modules[module].symbol(&name).ok_or(Status::InvalidSymbol)?)
    }

    /// The index of a fat binary's module.
    pub(crate) fn module(&mut self, handle: u64) -> Answer<usize> {
        let binary = self.registry.binaries.get_mut(&handle).ok_or(Status::InvalidResourceHandle)?;
        if let Some(module) = binary.module {
            return Ok(module);
        }
        let bytes = read_fat_binary(self.host, binary.address)?;
        let read_parts = || binary.parts.iter().map(|&part| read_fat_binary(self.host, part)).collect();
        let cubin = code::of_program(&bytes, read_parts, &self.context.device.gpu)?;
        let pool = if binary.managed.is_empty() { Pool::Device } else { Pool::Mapped };
        let (module, managed) = (self.context.device.load(cubin, pool)?, binary.managed.clone());
        binary.module = Some(module);
        self.share_mapped_pool()?;
        for pointer in managed {
            let (address, _) = self.variable(pointer)?;
            self.host.write(pointer, &address.to_ne_bytes())?;
        }
        Ok(module)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_device_follows_the_newest_code_that_can_run() {
        assert_eq!(gpu_for_code(&[70, 86, 100].into()).name(), "rtx3070");
        assert_eq!(gpu_for_code(&[86, 120].into()).name(), "rtx5090");
        assert_eq!(gpu_for_code(&[80, 90, 100, 120].into()).name(), "h100");
        assert_eq!(gpu_for_code(&[].into()).name(), "h100");
    }
}
