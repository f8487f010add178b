//! Loading a cubin: addresses for its functions and variables, and the relocations that refer to them.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use warpline_parser::sass::{Cubin, INSTRUCTION_BYTES, KernelInfo, Listings, Relocation, Section};

use super::{Device, Program};
use crate::cpu::machine::Pool;
use crate::error::{Context, Error, Result};
use crate::names::brief_name;

/// Each module has this many addresses for code, from here on. They have no bytes behind them.
const CODE_BASE: u64 = 0x4000_0000_0000;
const MODULE_CODE_BYTES: u64 = 1 << 32;
/// A function that the driver provides has an address from here on, by its symbol's index.
const DRIVER_BASE: u64 = 0x3fff_0000_0000;
/// `R_CUDA_32` and `R_CUDA_G32`. The other relocations of data are 64 bits wide.
const NARROW_RELOCATIONS: [u32; 2] = [1, 3];

/// A loaded cubin.
pub(crate) struct Module {
    pub(super) cubin: Cubin,
    /// The address of each section; 0 if it has none.
    addresses: Vec<u64>,
    listings: RefCell<Listings>,
    /// The kernels that have been asked for, by the index of their symbol.
    kernels: Vec<OnceCell<Rc<Kernel>>>,
    /// A module that has been unloaded keeps its index, but has no memory.
    is_loaded: Cell<bool>,
}

/// A `__device__`, `__constant__` or `__managed__` variable.
pub(crate) struct Variable {
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    pub(crate) is_managed: bool,
}

/// A `__global__` function.
pub(crate) struct Kernel {
    pub(crate) name: String,
    pub(crate) info: KernelInfo,
    /// An index into [`Device::modules`].
    pub(crate) module: usize,
    /// The index of its symbol in that module.
    pub(crate) symbol: usize,
    /// Its shared memory, without the driver's reserve.
    pub(crate) static_shared_bytes: u32,
    /// The number and the addresses of each constant bank that it reads, other than bank 0.
    pub(super) constant_banks: Vec<(usize, Range<u64>)>,
    program: OnceCell<Rc<Program>>,
}

impl Device {
    /// Loads a cubin with its variables in `pool`, and gives the module's index.
    pub(crate) fn load(&mut self, cubin: Cubin, pool: Pool) -> Result<usize> {
        let mut next_code = CODE_BASE + self.modules.len() as u64 * MODULE_CODE_BYTES;
        let mut addresses = Vec::new();
        for section in &cubin.sections {
            addresses.push(if section.name.starts_with(".text.") {
                let start = next_code;
                next_code = start.saturating_add(section.size);
                start
            } else if is_data(section) {
                let pool = if section.name.starts_with(".nv.global") { pool } else { Pool::Device };
                self.memory.allocate(pool, section.size).context("cannot load the program's __device__ variables")?
            } else {
                0
            });
        }
        let kernels = cubin.symbols.iter().map(|_| OnceCell::new()).collect();
        let module = Module { cubin, addresses, listings: RefCell::default(), kernels, is_loaded: Cell::new(true) };
        self.initialize(&module)?;
        self.modules.push(Rc::new(module));
        Ok(self.modules.len() - 1)
    }

    /// Frees a module's variables.
    pub(crate) fn unload(&mut self, module: usize) {
        let module = &self.modules[module];
        module.data().for_each(|(_, address)| _ = self.memory.free(address));
        module.is_loaded.set(false);
    }

    /// Gives a module's variables their first values.
    pub(crate) fn initialize(&mut self, module: &Module) -> Result<()> {
        let damaged = |section: &Section| Error::new(format!("section {} of the device code is damaged", section.name));
        for (section, address) in module.data() {
            let bytes = self.memory.bytes(address, section.size).ok_or_else(|| damaged(section))?;
            match module.cubin.contents(section) {
                [] => bytes.fill(0),
                contents => bytes.copy_from_slice(contents),
            }
            for relocation in &section.relocations {
                let width = if NARROW_RELOCATIONS.contains(&relocation.kind) { 4 } else { 8 };
                let place = bytes.get_mut(relocation.offset as usize..).and_then(|rest| rest.get_mut(..width));
                let place = place.ok_or_else(|| damaged(section))?;
                let held = place.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
                let value =
                    module.relocated(relocation).wrapping_add(if relocation.addend.is_none() { held } else { 0 });
                place.copy_from_slice(&value.to_le_bytes()[..width]);
            }
        }
        Ok(())
    }

    /// The kernel whose symbol has index `symbol` in a module.
    pub(crate) fn kernel_of(&self, index: usize, symbol: usize) -> Result<Rc<Kernel>> {
        let module = &self.modules[index];
        once(&module.kernels[symbol], || {
            let info = module.cubin.kernel_info(symbol).map_err(Error::new)?;
            let reserve =
                if module.cubin.architecture >= 90 { self.properties.reserved_shared_bytes_per_block } else { 0 };
            let (name, static_shared_bytes) =
                (module.cubin.symbols[symbol].name.clone(), info.shared_bytes.saturating_sub(reserve));
            let constant_banks = module.constant_banks(&name).collect();
            Ok(Rc::new(Kernel {
                name,
                info,
                module: index,
                symbol,
                static_shared_bytes,
                constant_banks,
                program: OnceCell::new(),
            }))
        })
        .cloned()
    }

    pub(crate) fn kernel_named(&self, module: usize, name: &str) -> Result<Option<Rc<Kernel>>> {
        self.modules[module].cubin.kernel(name).map(|symbol| self.kernel_of(module, symbol)).transpose()
    }

    /// The kernel that device code means by `address`.
    pub(super) fn kernel_at(&self, address: u64) -> Option<Rc<Kernel>> {
        let index = (address.checked_sub(CODE_BASE)? / MODULE_CODE_BYTES) as usize;
        let module = self.modules.get(index)?;
        let symbols = &module.cubin.symbols;
        let symbol = (0..symbols.len()).find(|&at| symbols[at].is_kernel && module.symbol_address(at) == address)?;
        self.kernel_of(index, symbol).ok()
    }

    /// Disassembles and decodes a kernel, the first time that it is launched.
    pub(crate) fn program(&self, kernel: &Kernel) -> Result<Rc<Program>> {
        let module = &self.modules[kernel.module];
        if !module.is_loaded() {
            let name = brief_name(&kernel.name);
            return Err(Error::new(format!("the program launches {name}, whose module it has unloaded")));
        }
        let decode = || {
            let mut listings = module.listings.borrow_mut();
            let listing = listings.of_kernel(&module.cubin, kernel.symbol).map_err(Error::new)?;
            Program::new(module, listing, &kernel.name, &self.gpu).map(Rc::new)
        };
        once(&kernel.program, decode).cloned()
    }
}

impl Module {
    /// The sections, each with its address.
    pub(super) fn sections(&self) -> impl Iterator<Item = (&Section, u64)> {
        self.cubin.sections.iter().zip(self.addresses.iter().copied())
    }

    /// The sections that are in the device's memory.
    fn data(&self) -> impl Iterator<Item = (&Section, u64)> {
        self.sections().filter(|(section, _)| self.is_loaded() && is_data(section))
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.is_loaded.get()
    }

    pub(crate) fn is_kernel(&self, symbol: usize) -> bool {
        self.cubin.symbols.get(symbol).is_some_and(|symbol| symbol.is_kernel)
    }

    pub(crate) fn kernel_symbols(&self) -> impl Iterator<Item = usize> {
        (0..self.cubin.symbols.len()).filter(|&symbol| self.is_kernel(symbol))
    }

    pub(crate) fn kernel_symbol(&self, name: &str) -> Option<usize> {
        self.cubin.kernel(name)
    }

    pub(crate) fn variable(&self, name: &str) -> Option<Variable> {
        let (index, symbol) = self.cubin.symbols.iter().enumerate().find(|(_, symbol)| symbol.name == name)?;
        let variable =
            Variable { address: self.symbol_address(index), bytes: symbol.size, is_managed: symbol.is_managed };
        is_data(&self.cubin.sections[symbol.section?]).then_some(variable)
    }

    /// The banks that belong to the whole module or to `kernel`.
    fn constant_banks(&self, kernel: &str) -> impl Iterator<Item = (usize, Range<u64>)> {
        self.data().filter_map(move |(section, address)| {
            let name = section.name.strip_prefix(".nv.constant")?;
            let (bank, owner) = name.split_once('.').unwrap_or((name, kernel));
            (owner == kernel).then_some((bank.parse().ok()?, address..address + section.size))
        })
    }

    pub(super) fn symbol_address(&self, index: usize) -> u64 {
        let symbol = &self.cubin.symbols[index];
        match symbol.section {
            Some(section) => self.addresses[section].wrapping_add(symbol.offset),
            None if symbol.is_function => DRIVER_BASE + index as u64 * u64::from(INSTRUCTION_BYTES),
            None => 0,
        }
    }

    pub(super) fn relocated(&self, relocation: &Relocation) -> u64 {
        self.symbol_address(relocation.symbol).wrapping_add_signed(relocation.addend.unwrap_or(0))
    }

    /// The address and the size of a variable or a function.
    pub(crate) fn symbol(&self, name: &str) -> Option<(u64, u64)> {
        let index = self.cubin.symbols.iter().position(|symbol| symbol.name == name)?;
        Some((self.symbol_address(index), self.cubin.symbols[index].size))
    }

    /// The name of the driver's function at `address`.
    pub(super) fn driver_function(&self, address: u64) -> Option<&str> {
        let index = address.checked_sub(DRIVER_BASE)? / u64::from(INSTRUCTION_BYTES);
        self.cubin.symbols.get(index as usize).filter(|symbol| symbol.section.is_none()).map(|symbol| &*symbol.name)
    }

    /// Whether its kernels may launch others.
    pub(crate) fn has_device_launches(&self) -> bool {
        self.cubin.symbols.iter().any(|symbol| symbol.section.is_none() && symbol.name.contains("Launch"))
    }

    pub(crate) fn architecture(&self) -> u32 {
        self.cubin.architecture
    }

    /// The architecture of the PTX that it was compiled from.
    pub(crate) fn virtual_architecture(&self) -> u32 {
        self.cubin.virtual_architecture().unwrap_or(self.cubin.architecture)
    }

    pub(crate) fn constant_bytes(&self) -> u64 {
        self.cubin.section(".nv.constant3").map_or(0, |section| section.size)
    }
}

/// Whether a section holds variables or constants. Bank 0 is made anew for each launch.
fn is_data(section: &Section) -> bool {
    let is_constant = section.name.starts_with(".nv.constant") && !section.name.starts_with(".nv.constant0.");
    section.size > 0 && (is_constant || section.name.starts_with(".nv.global"))
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
