//! Serving the processes of the program. Each has one connection and one context, whichever libraries it calls.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use warpline_sim_core::Gpu;

use super::arguments::Pointer;
use super::connection::Connection;
use super::headers::__fatBinC_Wrapper_t;
use super::message::{Call, Message, Registration};
use super::table::Table;
use super::{cublas, driver, runtime};
use crate::cpu::Options;
use crate::cpu::context::{Answer, Context, Current, Failure, Host, Registry, Status, Timer};
use crate::error::{Error, Result};
use crate::recorder::Recorder;
use crate::server::{Service, Socket};

/// Answers the CUDA calls of all processes.
pub(crate) struct Api {
    table: Rc<Table>,
    /// The device that the user has chosen. Otherwise each process sees the one that fits its code.
    gpu: Option<Gpu>,
    options: Options,
}

pub(crate) struct Process<'a> {
    connection: Connection<'a>,
    number: u32,
    registry: Registry,
    /// Made at the first call, when the architectures of the process's code are known.
    context: Option<Context>,
    exit_status: Option<u8>,
    /// The refusals that the user has heard of, without their arguments.
    refusals: BTreeSet<String>,
}

impl Api {
    pub(crate) fn new(gpu: Option<Gpu>, options: Options) -> Self {
        let mut table = Table::default();
        runtime::add_calls(&mut table);
        driver::add_calls(&mut table);
        cublas::add_calls(&mut table);
        Self { table: Rc::new(table), gpu, options }
    }

    /// Answers the message that has come, and any that come while its kernel runs. Says whether the process is still there.
    fn answer_all(&self, process: &mut Process<'_>, recorder: &mut Recorder<'_>) -> Result<bool> {
        loop {
            let Ok(message) = process.connection.next_message() else { return Ok(false) };
            let status = match self.answer(process, &message, recorder) {
                Ok(()) => Status::Success,
                Err(Failure::Refused(status, _) | Failure::Declined(status)) => status,
                Err(Failure::Fatal(error)) => return Err(with_waiting_call(error, &process.connection)),
                Err(Failure::Disconnected) => return Ok(false),
            };
            let is_of_cublas = matches!(&message, Message::Call(call, _) if call.is_of_cublas());
            let code = if is_of_cublas { cublas::status_for_cublas(status).0 } else { status as u32 };
            let is_connected = process.connection.answer(code).is_ok();
            if !is_connected || !process.connection.has_backlog() {
                return Ok(is_connected);
            }
        }
    }

    fn answer(&self, process: &mut Process<'_>, message: &Message, recorder: &mut Recorder<'_>) -> Answer {
        let Process { connection: host, number, registry, context, exit_status, refusals } = process;
        match message {
            Message::Registrations { address, count } => {
                for registration in Pointer::new(*address).read_array(host, *count as usize)? {
                    register(&registration, registry, host, recorder)?;
                }
            }
            Message::Unregistration => {
                if let Some(context) = context {
                    Current { context, registry, host, recorder }.flush_output()?;
                }
            }
            Message::Exit(status) => *exit_status = Some(*status),
            Message::Call(call, ranges) => {
                let context = match context {
                    Some(context) => context,
                    None => {
                        let gpu = self.gpu.clone().unwrap_or_else(|| registry.gpu(host));
                        let mut new = Context::new(*number, gpu, Timer::new(self.options.untimed, recorder)?)?;
                        new.device.allows_stray_stores = self.options.allows_stray_stores;
                        new.device.threads = self.options.threads;
                        context.insert(new)
                    }
                };
                context.ranges.clone_from(ranges);
                if !self.table.is_exempt_from_sticky_errors(call) {
                    context.check_sticky_error()?;
                }
                let cuda = &mut Current { context, registry, host, recorder };
                let answer = driver::enter(cuda, call, self.table.needs(call))
                    .and_then(|()| self.table.answer_as(cuda, call.name(), call));
                let Err(Failure::Refused(status, reason)) = answer else { return answer };
                let status = if call.is_of_driver() { driver::status_for_driver(status) } else { status };
                let refusal = describe_refusal(call, status, reason.as_deref());
                // A program may repeat a call with other arguments without end.
                if refusals.insert(refusal.clone()) {
                    recorder.warn(match &self.table.arguments_of(call)[..] {
                        [] => refusal,
                        arguments => format!("{refusal}. It was called with ({})", arguments.join(", ")),
                    });
                }
                return Err(status.into());
            }
        }
        Ok(())
    }
}

fn register(new: &Registration, registry: &mut Registry, host: &mut dyn Host, recorder: &mut Recorder<'_>) -> Answer {
    match new.kind {
        Registration::FAT_BINARY => {
            let wrapper = Pointer::<__fatBinC_Wrapper_t>::new(new.fat_binary).read(host)?;
            registry.add_fat_binary(new.fat_binary, wrapper.data, wrapper.parts(host)?);
        }
        Registration::SYMBOL => registry.add_symbol(new.fat_binary, new.host_address, new.name),
        Registration::MANAGED_VARIABLE => registry.add_managed_variable(new.fat_binary, new.host_address, new.name),
        Registration::CUDNN_REFUSAL => recorder.warn(
            "PyTorch was told that cuDNN is off, so convolution, batch normalisation and attention use PyTorch's own \
             kernels. On a GPU it may take cuDNN's, which can be much faster",
        ),
        _ => return Err(Failure::Disconnected),
    }
    Ok(())
}

fn with_waiting_call(error: Error, connection: &Connection<'_>) -> Error {
    let Some(call) = connection.waiting_call() else { return error };
    let name = call.name().trim_start_matches('_');
    Error::new(format!("{error}\nThe host is in {name}, which waits for the kernel to end"))
}

fn describe_refusal(call: &Call, status: Status, reason: Option<&str>) -> String {
    let error = match driver::error_name(status).filter(|_| call.is_of_driver()) {
        Some(name) => format!("CUDA_ERROR_{name}"),
        None if call.is_of_cublas() => format!("CUBLAS_STATUS_{}", cublas::status_for_cublas(status).1),
        None => format!("cudaError{status:?}"),
    };
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} returned {error} to the program{reason}", call.name().trim_start_matches('_'))
}

impl Service for Api {
    type Process<'a> = Process<'a>;

    fn connect<'a>(&mut self, socket: Socket<'a>, number: u32, _: &mut Recorder<'_>) -> Process<'a> {
        let connection = Connection::new(socket, Rc::clone(&self.table));
        Process {
            connection,
            number,
            registry: Registry::default(),
            context: None,
            exit_status: None,
            refusals: BTreeSet::new(),
        }
    }

    fn serve(&mut self, process: &mut Process<'_>, recorder: &mut Recorder<'_>) -> Result<bool> {
        let is_connected = self.answer_all(process, recorder)?;
        // The trace has the status of the program's first process anyway.
        if !is_connected && process.connection.socket.is_of_a_child_that_ended() {
            match process.exit_status {
                Some(0) => {}
                Some(status) => recorder.warn(format!(
                    "a process of the program failed with exit status {status}, so it may have left work undone"
                )),
                None => recorder.warn(
                    "a process of the program was killed or ended without calling exit, so it may have left work undone",
                ),
            }
        }
        Ok(is_connected)
    }
}

impl AsFd for Process<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connection.socket.as_fd()
    }
}
