//! What a process has of cuBLAS: its handles and descriptors, and the substitute kernels that compute its products.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpline_parser::{Command, Dim3};

use super::{Answer, Configuration, Current, Jit, Operation, Source, Status, StreamHandle, require_that};
use crate::cpu::executor::Kernel;
use crate::cpu::machine::Pool;
use crate::cpu::substitute::{Nvrtc, Plan, Product, Variant};

/// Handles and descriptors are numbered from here on, where the process has no memory of its own.
const FIRST_HANDLE: u64 = 0x3800_0000_0000;
const LEAST_WORKSPACE_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct Blas {
    pub(crate) handles: FxHashMap<u64, BlasHandle>,
    /// By handle, or by the address of the room that the program has given for one.
    pub(crate) descriptors: FxHashMap<u64, Descriptor>,
    handles_made: u64,
    nvrtc: Option<Nvrtc>,
    kernels: FxHashMap<Variant, Rc<Kernel>>,
    /// The address and the size of each stream's room for partial results.
    workspaces: FxHashMap<StreamHandle, (u64, u64)>,
}

/// What the program has set on a `cublasHandle_t`.
#[derive(Clone, Copy, Default)]
pub(crate) struct BlasHandle {
    pub(crate) stream: u64,
    pub(crate) pointer_mode: u32,
    pub(crate) math_mode: u32,
    pub(crate) atomics_mode: u32,
    pub(crate) sm_count_target: u32,
}

/// A descriptor of cuBLASLt.
#[derive(Clone)]
pub(crate) struct Descriptor {
    pub(crate) kind: &'static str,
    pub(crate) attributes: BTreeMap<u32, u64>,
}

impl Blas {
    pub(crate) fn new_handle(&mut self) -> u64 {
        self.handles_made += 1;
        FIRST_HANDLE + 16 * self.handles_made
    }

    pub(super) fn is_substitute(&self, kernel: &Kernel) -> bool {
        self.kernels.values().any(|ours| ours.module == kernel.module)
    }
}

impl Current<'_, '_> {
    /// Gives a stream the launches that compute `products`, one after another.
    pub(crate) fn multiply(&mut self, stream: StreamHandle, products: &[Product]) -> Answer {
        // The call returns at its first launch, so whatever can be refused comes before that.
        let launches = products.iter().map(|product| self.launches_for(stream, product)).collect::<Answer<Vec<_>>>()?;
        launches.iter().flatten().try_for_each(|launch| self.run(stream, launch))
    }

    /// Computes a product of one element, for which the host waits. Its D has no address yet.
    pub(crate) fn multiply_for_host(&mut self, stream: StreamHandle, mut product: Product, result: u64) -> Answer {
        let (number, bytes) = (self.uncaptured(stream)?, product.d.element.bytes().into());
        product.d.address = self.context.reserve(Pool::Device, bytes)?;
        let launches = self.launches_for(stream, &product)?;
        launches.iter().try_for_each(|launch| self.carry_out(launch, number))?;
        let memory = &mut self.context.device.memory;
        let value = memory.bytes(product.d.address, bytes).ok_or(Status::InvalidValue)?.to_vec();
        memory.free(product.d.address);
        self.synchronize(Command::SynchronizeStream(number))?;
        self.host.write(result, &value)
    }

    fn launches_for(&mut self, stream: StreamHandle, product: &Product) -> Answer<Vec<Operation>> {
        let attributes = self.context.streams.get(stream)?.attributes;
        let is_small = [product.m, product.n, product.k].iter().all(|&size| size <= Product::MAX_SIZE);
        require_that(is_small, Status::NotSupported, format_args!("a size exceeds {}", Product::MAX_SIZE))?;
        if [product.m, product.n, product.batches].contains(&0) {
            return Ok(Vec::new());
        }
        let plan = Plan::new(*product, &self.context.device.properties);
        let workspace = self.workspace(stream, plan.workspace_bytes())?;
        let launches = plan.steps(workspace).into_iter().map(|step| {
            let kernel = self.substitute_kernel(step.variant)?;
            self.context.settings_mut(&kernel).max_dynamic_shared_bytes = step.shared_bytes;
            let mut parameters = vec![0; kernel.info.parameter_bytes() as usize];
            for (parameter, argument) in kernel.info.parameters.iter().zip(&step.arguments) {
                parameters[parameter.offset as usize..][..parameter.bytes as usize].copy_from_slice(argument);
            }
            let mut configuration = Configuration {
                grid: step.grid,
                block: Dim3::new(step.threads, 1, 1),
                dynamic_shared_bytes: step.shared_bytes.into(),
                is_cooperative: false,
                attributes,
            };
            if step.cluster > 1 {
                configuration.attributes.hints.cluster = [step.cluster, 1, 1];
            }
            Ok(Operation::Launch(Box::new(self.context.configure(kernel, configuration, parameters)?)))
        });
        launches.collect()
    }

    /// A workspace that has become too small is not freed, since a graph may still use it.
    fn workspace(&mut self, stream: StreamHandle, bytes: u64) -> Answer<u64> {
        let (address, room) = self.context.blas.workspaces.get(&stream).copied().unwrap_or_default();
        if bytes <= room {
            return Ok(address);
        }
        let room = bytes.max(2 * room).max(LEAST_WORKSPACE_BYTES);
        let address = self.context.reserve(Pool::Device, room)?;
        self.context.blas.workspaces.insert(stream, (address, room));
        Ok(address)
    }

    fn substitute_kernel(&mut self, variant: Variant) -> Answer<Rc<Kernel>> {
        let (blas, architecture) = (&mut self.context.blas, self.context.device.properties.architecture);
        if let Some(kernel) = blas.kernels.get(&variant) {
            return Ok(Rc::clone(kernel));
        }
        let nvrtc = match &blas.nvrtc {
            Some(nvrtc) => nvrtc,
            None => blas.nvrtc.insert(Nvrtc::find(Some(self.host.process()), architecture)?),
        };
        let cubin = Source::Cubin(nvrtc.compile(&variant, architecture)?);
        let module = self.load_module(&cubin, &Jit::default())?;
        let kernel = self.context.device.kernel_named(module, &variant.name)?.ok_or(Status::InvalidDeviceFunction)?;
        self.context.blas.kernels.insert(variant, Rc::clone(&kernel));
        Ok(kernel)
    }
}
