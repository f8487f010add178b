//! The messages of the tool inside the traced process (`tool/link.h`), and the answers to them.
//!
//! A message is its kind and the length of its body, 32 bits each, and then the body. In a body and in an answer every
//! number has 64 bits, and a text is its length and its bytes. Contexts, streams and events are the driver's handles.

use warpline_parser::{AccessProperty, AccessWindow, Command, CopyKind, Dim3, EventId, Launch, StreamId};

use crate::ranges;

pub(super) enum Message<'a> {
    Warning(String),
    /// A function is about to be instrumented. The answer is its number, the number of its probes, and the request for
    /// each.
    Function(FunctionDescription),
    /// A kernel is about to run. The answer is its tag, or 0 if it is not to be recorded.
    Launch(Box<LaunchDescription>),
    /// A graph is about to run. The answer is the number of its kernels, and for each its node's position and its tag.
    Graph(GraphDescription),
    /// Follows each launch that got a tag: the numbers of the kernel and its callees, or none if it cannot be traced.
    Uses {
        tag: u32,
        functions: Vec<usize>,
    },
    /// The next chunk of a context's ring.
    Records {
        context: u64,
        chunk: &'a [u8],
    },
    /// The kernel or the graph has ended, and the ring is empty.
    End {
        context: u64,
        failure: Option<String>,
    },
    Profiling(bool),
    Command(Command),
    /// The name of a context's GPU. It comes before the first [`Message::Uses`] of that context.
    Device {
        context: u64,
        name: String,
    },
    /// No process sends this. It stands for the end of a connection.
    Gone,
}

impl<'a> Message<'a> {
    pub(super) fn parse(kind: u32, body: &'a [u8]) -> Option<Self> {
        Fields(body).message(kind)
    }
}

pub(super) struct GraphDescription {
    pub executable: u64,
    pub stream: StreamId,
    /// The work of each node. The streams in it mean nothing.
    pub nodes: Vec<Work>,
    /// The positions of the nodes that each one comes after.
    pub dependencies: Vec<Vec<usize>>,
}

#[derive(Default)]
pub(super) enum Work {
    #[default]
    Nothing,
    Launch(LaunchDescription),
    Command(Command),
    /// The trace cannot have it, as this warning says.
    Omitted(String),
}

pub(super) struct FunctionDescription {
    pub name: String,
    /// Where its cubin has been dumped.
    pub cubin: Option<String>,
    pub architecture: Option<u32>,
    /// Registers for each thread, before instrumentation raises their number.
    pub registers: Option<u32>,
    pub instructions: Vec<InstructionDescription>,
}

pub(super) struct InstructionDescription {
    pub pc: u32,
    pub text: String,
    pub memory_operands: u8,
    pub is_block_head: bool,
    pub folder: String,
    /// Empty without `-lineinfo`.
    pub file: String,
    pub line: u32,
}

pub(super) struct LaunchDescription {
    pub name: String,
    /// Whether it is in a graph, and was not among the nodes that the driver listed.
    pub is_unlisted_node: bool,
    pub context: u64,
    /// Whether the driver told the kernel's registers and static shared memory.
    pub has_attributes: bool,
    pub launch: Launch,
}

/// The unread rest of a body.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn message(mut self, kind: u32) -> Option<Message<'a>> {
        Some(match kind {
            0 => Message::Warning(self.text()?),
            1 => Message::Function(self.function()?),
            2 => Message::Launch(Box::new(self.launch()?)),
            3 => Message::Uses { tag: self.small()?, functions: std::iter::from_fn(|| self.small()).collect() },
            4 => Message::Records { context: self.number()?, chunk: self.0 },
            5 => Message::End { context: self.number()?, failure: self.optional_text()? },
            6 => Message::Profiling(self.flag()?),
            17 => Message::Device { context: self.number()?, name: self.text()? },
            21 => Message::Graph(self.graph()?),
            _ => Message::Command(self.command(kind)?),
        })
    }

    fn command(&mut self, kind: u32) -> Option<Command> {
        Some(match kind {
            7 => {
                let (stream, destination, source, bytes) =
                    (self.stream()?, self.number()?, self.number()?, self.number()?);
                let kind = match (destination, source) {
                    (_, 0 | Command::SOME_PINNED_ADDRESS) => CopyKind::HostToDevice,
                    (0 | Command::SOME_PINNED_ADDRESS, _) => CopyKind::DeviceToHost,
                    _ => CopyKind::DeviceToDevice,
                };
                Command::Copy { kind, destination, source, bytes, stream }
            }
            8 => Command::Memset { stream: self.stream()?, destination: self.number()?, bytes: self.number()? },
            9 => Command::Allocate { address: self.number()?, bytes: self.number()? },
            10 => Command::Free { address: self.number()? },
            11 => Command::CreateStream { stream: self.stream()?, non_blocking: self.flag()? },
            12 => Command::RecordEvent { stream: self.stream()?, event: EventId(self.number()?) },
            13 => Command::WaitEvent { stream: self.stream()?, event: EventId(self.number()?) },
            14 => Command::SynchronizeDevice,
            15 => Command::SynchronizeStream(self.stream()?),
            16 => Command::SynchronizeEvent(EventId(self.number()?)),
            18 => Command::AllocateHost { address: self.number()?, bytes: self.number()? },
            19 => Command::SetPersistingL2 { bytes: self.number()? },
            20 => Command::ResetPersistingL2,
            _ => return None,
        })
    }

    fn graph(&mut self) -> Option<GraphDescription> {
        let (executable, stream, count) = (self.number()?, self.stream()?, self.small()?);
        let node = |_| {
            let (kind, mut body) = (self.small()?, Fields(self.bytes()?));
            let work = match kind {
                0 => Work::Omitted(body.text()?),
                2 => Work::Launch(body.launch()?),
                22 => Work::Nothing,
                _ => Work::Command(body.command(kind)?),
            };
            let earlier = (0..self.number()?).map(|_| self.small().filter(|&position: &usize| position < count));
            Some((work, earlier.collect::<Option<Vec<_>>>()?))
        };
        let (nodes, dependencies) = (0..count).map(node).collect::<Option<_>>()?;
        Some(GraphDescription { executable, stream, nodes, dependencies })
    }

    fn function(&mut self) -> Option<FunctionDescription> {
        Some(FunctionDescription {
            name: self.text()?,
            cubin: self.optional_text()?,
            architecture: self.attribute()?,
            registers: self.attribute()?,
            instructions: (0..self.number()?).map(|_| self.instruction()).collect::<Option<_>>()?,
        })
    }

    fn instruction(&mut self) -> Option<InstructionDescription> {
        Some(InstructionDescription {
            pc: self.small()?,
            text: self.text()?,
            memory_operands: self.small()?,
            is_block_head: self.flag()?,
            folder: self.text()?,
            file: self.text()?,
            line: self.small()?,
        })
    }

    fn launch(&mut self) -> Option<LaunchDescription> {
        let (name, is_unlisted_node, context, stream) = (self.text()?, self.flag()?, self.number()?, self.stream()?);
        let mut launch = Launch::new(0, self.shape()?, self.shape()?);
        launch.stream = stream;
        launch.cluster = Some(self.shape()?).filter(|cluster| cluster.volume() > 1);
        let (registers, static_shared_bytes) = (self.attribute()?, self.attribute()?);
        launch.registers = registers.unwrap_or(0);
        launch.shared_bytes = static_shared_bytes.unwrap_or(0).saturating_add(self.small()?);
        launch.carveout_percent = self.attribute()?.and_then(|percent| percent.try_into().ok());
        (launch.shared_base, launch.local_base) = (self.number()?, self.number()?);
        launch.priority = self.number()? as i32;
        launch.access_window = Some(self.access_window()?).filter(|window| window.bytes > 0);
        (launch.is_programmatic, launch.ranges) = (self.flag()?, ranges::parse(self.bytes()?));
        let has_attributes = registers.and(static_shared_bytes).is_some();
        Some(LaunchDescription { name, is_unlisted_node, context, has_attributes, launch })
    }

    fn access_window(&mut self) -> Option<AccessWindow> {
        let (address, bytes, hit_ratio_ppm) = (self.number()?, self.number()?, self.number()?.min(1_000_000) as u32);
        let [hit, miss] = [self.number()?, self.number()?].map(|property| match property {
            1 => AccessProperty::Streaming,
            2 => AccessProperty::Persisting,
            _ => AccessProperty::Normal,
        });
        Some(AccessWindow { address, bytes, hit_ratio_ppm, hit, miss })
    }

    fn number(&mut self) -> Option<u64> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*bytes))
    }

    fn small<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.number()?.try_into().ok()
    }

    fn flag(&mut self) -> Option<bool> {
        Some(self.number()? != 0)
    }

    /// A function attribute, which is negative where the driver has none.
    fn attribute(&mut self) -> Option<Option<u32>> {
        Some(self.number()?.try_into().ok())
    }

    fn stream(&mut self) -> Option<StreamId> {
        self.number().map(StreamId)
    }

    fn shape(&mut self) -> Option<Dim3> {
        Some(Dim3::new(self.small()?, self.small()?, self.small()?))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.small()?;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    fn optional_text(&mut self) -> Option<Option<String>> {
        Some(Some(self.text()?).filter(|text| !text.is_empty()))
    }
}
