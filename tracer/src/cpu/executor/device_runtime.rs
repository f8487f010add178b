//! Functions that kernels call but whose code is in the driver: `printf`, `assert`, `malloc`, and launches of children.
//! We provide their effects; their instructions cannot be in the trace.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpline_parser::{Dim3, Launch, Parent, Space};

use super::{Device, Grid, printf};
use crate::cpu::machine::{Access, Activity, Fault, Heap, Location, Memory, OutOfMemory, Place, Pool, Registers};
use crate::names::brief_name;

const DEFAULT_STACK_BYTES: u64 = 1024;
const DEFAULT_HEAP_BYTES: u64 = 8 << 20;
const MAX_BANK_BYTES: u64 = 64 << 10;
/// What kernels print waits in memory for the host. A GPU keeps only the last MiB by default.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// The first register of a function's arguments, and of its result.
const FIRST_ARGUMENT: u8 = 4;
/// The handles of `cudaStreamTailLaunch` and `cudaStreamFireAndForget`.
const TAIL_LAUNCH: u64 = 3;
const FIRE_AND_FORGET: u64 = 4;

/// The state behind those functions, and what they leave for the host.
pub(crate) struct DeviceRuntime {
    /// `cudaLimitStackSize`.
    pub(crate) stack_bytes: u64,
    /// `cudaLimitMallocHeapSize`.
    pub(crate) heap_bytes: u64,
    /// What kernels have printed since the host last synchronised.
    pub(crate) output: Vec<u8>,
    /// What CUDA prints for the threads of the running kernel that have failed an `assert`, a line each.
    pub(crate) assertions: Vec<u8>,
    /// The launches that the last kernel made.
    pub(crate) children: Vec<Child>,
    /// Which of the functions the running kernel has called.
    pub(super) called: BTreeSet<&'static str>,
    /// Where bank 0 is copied, for kernels that take the address of a parameter.
    pub(super) bank_zero: u64,
    /// What `grid.sync()` counts in.
    pub(super) grid_barrier: u64,
    /// The heap of `malloc`, and where it starts.
    heap: Option<(Heap, u64)>,
    /// The children whose parameters are being written, by the address of those.
    unlaunched: FxHashMap<u64, Grid>,
    last_handle: u64,
}

/// A launch by the device.
pub(crate) struct Child {
    pub(crate) grid: Grid,
    pub(crate) stream: DeviceStream,
}

/// What orders a child among its siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DeviceStream {
    /// The default stream of the block with this index.
    Block(u64),
    Named(u64),
    /// Nothing does.
    FireAndForget,
    /// It starts when its parent and the parent's other children have finished.
    Tail,
}

/// The thread that has called into the driver.
pub(super) struct Caller<'a> {
    pub(super) registers: &'a mut Registers,
    pub(super) place: &'a Place,
    pub(super) launch: &'a Launch,
    pub(super) lane: usize,
    /// Instructions that its warp has executed.
    pub(super) executed: u64,
}

impl DeviceRuntime {
    pub(super) fn new(memory: &mut Memory) -> Result<Self, OutOfMemory> {
        Ok(Self {
            stack_bytes: DEFAULT_STACK_BYTES,
            heap_bytes: DEFAULT_HEAP_BYTES,
            output: Vec::new(),
            assertions: Vec::new(),
            children: Vec::new(),
            called: BTreeSet::new(),
            bank_zero: memory.allocate(Pool::Device, MAX_BANK_BYTES)?,
            grid_barrier: memory.allocate(Pool::Device, 16)?,
            heap: None,
            unlaunched: FxHashMap::default(),
            last_handle: FIRE_AND_FORGET,
        })
    }

    /// Frees the heap, and gives the limits their first values again.
    pub(crate) fn reset(&mut self, memory: &mut Memory) {
        (self.stack_bytes, self.heap_bytes) = (DEFAULT_STACK_BYTES, DEFAULT_HEAP_BYTES);
        self.heap.take().into_iter().for_each(|(_, start)| _ = memory.free(start));
    }

    /// Whether a kernel has used `malloc`, after which the size of its heap is fixed.
    pub(crate) fn has_heap(&self) -> bool {
        self.heap.is_some()
    }
}

impl Caller<'_> {
    /// Word `index` of the arguments.
    fn word(&mut self, index: u8) -> u32 {
        *self.registers.general(FIRST_ARGUMENT + index, self.lane)
    }

    fn wide(&mut self, index: u8) -> u64 {
        u64::from(self.word(index + 1)) << 32 | u64::from(self.word(index))
    }

    fn shape(&mut self, index: u8) -> Dim3 {
        Dim3::new(self.word(index), self.word(index + 1), self.word(index + 2))
    }

    fn fault(&self, cause: impl ToString) -> Fault {
        Fault::new(self.lane, cause)
    }

    fn locate(&self, memory: &Memory, address: u64, bytes: u32, writes: bool) -> Result<Location, Fault> {
        let (access, mut activity) = (Access { space: Space::Generic, bytes, writes }, Activity::default());
        Ok(memory.locate(access, &self.place.windows, 1 << self.lane, &[address; 32], &mut activity)?[self.lane])
    }

    /// Reads 1, 4 or 8 bytes at a generic address.
    pub(super) fn read(&self, memory: &Memory, address: u64, bytes: u32) -> Result<u64, Fault> {
        let location = self.locate(memory, address, bytes, false)?;
        let (value, _) = memory.update(location, bytes == 8, |same| same);
        Ok(value >> (8 * location.byte_in_word()) & (!0 >> (64 - 8 * bytes)))
    }

    pub(super) fn read_text(&self, memory: &Memory, address: u64) -> Result<Vec<u8>, Fault> {
        let bytes = (address..).map(|address| self.read(memory, address, 1).map(|byte| byte as u8));
        bytes.take_while(|byte| !matches!(byte, Ok(0))).collect()
    }
}

impl Device {
    pub(super) fn call_driver(&mut self, name: &str, caller: &mut Caller<'_>) -> Result<(), Fault> {
        let (first, second) = (caller.wide(0), caller.wide(2));
        // The two versions of dynamic parallelism have the prefixes `cnp` and `cnpv2`, and agree on what is here.
        let function =
            ["__cuda_syscall_", "cnp", "v2"].iter().fold(name, |name, prefix| name.trim_start_matches(prefix));
        let result = match function {
            "vprintf" => {
                self.runtime.called.insert("device printf");
                if self.runtime.output.len() > MAX_OUTPUT_BYTES {
                    let limit = MAX_OUTPUT_BYTES >> 20;
                    return Err(
                        caller.fault(format_args!("calls printf, but one launch may print at most {limit} MiB"))
                    );
                }
                printf::print(&mut self.runtime.output, &self.memory, caller, first, second)?
            }
            "__assertfail" => self.fail_assertion(caller).map(|()| 0)?,
            "malloc" => self.device_heap(caller)?.and_then(|heap| heap.allocate(first)).unwrap_or(0),
            "free" if first == 0 || self.device_heap(caller)?.and_then(|heap| heap.free(first)).is_some() => 0,
            "free" => {
                return Err(caller.fault(format_args!("frees address {first:#x}, which device malloc did not give")));
            }
            // The handle of a condition is its address.
            "cudaGraphSetConditional" => {
                self.runtime.called.insert("cudaGraphSetConditional");
                self.memory.store(caller.locate(&self.memory, first, 4, true)?, second as u32);
                0
            }
            "GetParameterBufferV2" => self.prepare_child(caller)?,
            "LaunchDeviceV2" => self.launch_child(caller, first, second)?,
            "StreamCreate" | "EventCreate" => {
                self.runtime.last_handle += 1;
                self.memory.update(caller.locate(&self.memory, first, 8, true)?, true, |_| self.runtime.last_handle);
                0
            }
            // Children run in the order of their launches, which satisfies any event, and a bad launch stops the run.
            "StreamDestroy" | "EventDestroy" | "EventRecord" | "StreamWaitEvent" | "GetLastError" | "SetLastError" => 0,
            _ if function.starts_with("cp_async_bulk") => {
                return Err(caller.fault(
                    "uses TMA to multicast, or to load into another block. On sm_120 the driver's code does that, and the \
                     CPU back end lacks it. Load into the block's own shared memory, or compile for sm_90",
                ));
            }
            _ => {
                let remedy = "Trace this program on a GPU, with --device gpu";
                return Err(caller.fault(format_args!("calls {name}, which the CPU back end lacks. {remedy}")));
            }
        };
        *caller.registers.general(FIRST_ARGUMENT, caller.lane) = result as u32;
        *caller.registers.general(FIRST_ARGUMENT + 1, caller.lane) = (result >> 32) as u32;
        Ok(())
    }

    fn fail_assertion(&mut self, caller: &mut Caller<'_>) -> Result<(), Fault> {
        let (condition, file, line, function) = (caller.wide(0), caller.wide(2), caller.word(4), caller.wide(6));
        let text = |address| caller.read_text(&self.memory, address);
        let ([x, y, z], block) = (caller.place.thread.map(|lanes| lanes[caller.lane]), caller.place.block);
        let place = format!(": block: [{},{},{}], thread: [{x},{y},{z}] Assertion `", block.x, block.y, block.z);
        let line = format!(":{line}: ");
        let parts = [text(file)?, line.into(), text(function)?, place.into(), text(condition)?, "` failed.\n".into()];
        self.runtime.assertions.extend(parts.concat());
        Ok(())
    }

    /// The heap of `malloc`, unless it does not fit in the GPU.
    fn device_heap(&mut self, caller: &Caller<'_>) -> Result<Option<&mut Heap>, Fault> {
        self.runtime.called.insert("device malloc and free");
        if self.runtime.heap.is_none() {
            self.runtime.heap = match self.memory.allocate(Pool::Device, self.runtime.heap_bytes) {
                Ok(start) => Some((Heap::new(start..start + self.runtime.heap_bytes, 16), start)),
                Err(OutOfMemory::Device { .. }) => None,
                Err(cause) => return Err(caller.fault(format_args!("calls malloc, but {cause}"))),
            };
        }
        Ok(self.runtime.heap.as_mut().map(|(heap, _)| heap))
    }

    /// Takes a child's configuration, and gives the address at which to write its parameters.
    fn prepare_child(&mut self, caller: &mut Caller<'_>) -> Result<u64, Fault> {
        self.runtime.called.insert("a launch from the device");
        let address = caller.wide(0);
        let kernel = self
            .kernel_at(address)
            .ok_or_else(|| caller.fault(format_args!("launches {address:#x}, which is no kernel")))?;
        let bytes = kernel.info.parameter_bytes();
        let mut grid =
            Grid::new(Rc::clone(&kernel), caller.shape(2), caller.shape(5), caller.word(8), vec![0; bytes as usize]);
        grid.launch.cluster = kernel.info.cluster;
        let Launch { grid: blocks, block, shared_bytes, .. } = grid.launch;
        let is_valid =
            grid.has_valid_shape(&self.properties) && shared_bytes <= self.properties.default_shared_bytes_per_block;
        if !is_valid || !grid.has_whole_clusters() || self.resident_blocks(&grid) == 0 {
            let name = brief_name(&kernel.name);
            return Err(caller
                .fault(format_args!("launches {name}<<<{blocks}, {block}, {shared_bytes}>>>, which no GPU can run")));
        }
        let buffer = self.memory.allocate(Pool::Device, bytes.max(1).into());
        let buffer = buffer.map_err(|cause| caller.fault(format_args!("launches a kernel, but {cause}")))?;
        self.runtime.unlaunched.insert(buffer, grid);
        Ok(buffer)
    }

    fn launch_child(&mut self, caller: &Caller<'_>, buffer: u64, stream: u64) -> Result<u64, Fault> {
        let unknown = || caller.fault(format_args!("launches with {buffer:#x}, which is no parameter buffer"));
        let mut grid = self.runtime.unlaunched.remove(&buffer).ok_or_else(unknown)?;
        grid.parameters = self.memory.bytes(buffer, grid.parameters.len() as u64).ok_or_else(unknown)?.to_vec();
        self.memory.free(buffer);
        let block = caller.launch.grid.index_of(caller.place.block).unwrap_or(0);
        grid.launch.parent =
            Some(Parent { launch: caller.launch.id, block, warp: caller.place.warp, instructions: caller.executed });
        let stream = match stream {
            ..TAIL_LAUNCH => DeviceStream::Block(block),
            TAIL_LAUNCH => DeviceStream::Tail,
            FIRE_AND_FORGET => DeviceStream::FireAndForget,
            handle => DeviceStream::Named(handle),
        };
        self.runtime.children.push(Child { grid, stream });
        Ok(0)
    }
}
