//! Serving the processes of the traced program. Each back end puts a library into them, which connects to our socket.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::process::Pid;
use warpline_parser::files::{self, Temporary};

use crate::error::{Context, Result};
use crate::program::{LOOK_INTERVAL, Program, SignalSource};
use crate::recorder::Recorder;

/// A private folder with a socket in it. Each back end names it to the program in a variable of its own.
pub(crate) struct Server {
    listener: UnixListener,
    folder: Temporary,
}

/// A program that has been started, and whose processes can connect.
struct Running<'a> {
    program: Program<'a>,
    /// Whether a process was still using CUDA when the program ended.
    has_leftover: Cell<bool>,
    /// The processes whose sockets are open.
    connected: RefCell<Vec<Pid>>,
}

/// The processes of a running program, as they connect and send.
pub(crate) struct Clients<'a> {
    listener: UnixListener,
    running: &'a Running<'a>,
}

/// What [`Clients::wait`] has waited for.
pub(crate) enum Event<'a> {
    Connected(Socket<'a>),
    /// The process at this position has sent something, or has gone.
    Input(usize),
    /// The program has ended, or a signal has come. A process that has ended may have left messages, and reading from
    /// any other fails at once.
    Over,
}

/// What a back end does with the processes that use CUDA.
pub(crate) trait Service {
    /// The back end's state for one process. Its descriptor is that of its [`Socket`].
    type Process<'a>: AsFd;

    /// Takes on a process. They are numbered from 0, in the order in which they connect.
    fn connect<'a>(&mut self, socket: Socket<'a>, number: u32, recorder: &mut Recorder<'_>) -> Self::Process<'a>;

    /// Handles what a process has sent. Returns false once its socket has closed.
    fn serve(&mut self, process: &mut Self::Process<'_>, recorder: &mut Recorder<'_>) -> Result<bool>;
}

impl Server {
    pub(crate) fn new() -> Result<Self> {
        let remedy = "set TMPDIR to another folder";
        let folder = files::private_folder()
            .context(format_args!("cannot make a folder in {} ({remedy})", std::env::temp_dir().display()))?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path)
            .context(format_args!("cannot listen at {} (the limit is 107 bytes; {remedy})", path.display()))?;
        Ok(Self { listener, folder })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a program to its end. A signal, an error of the capture or the end of the selection can end it early,
    /// with all its processes.
    pub(crate) fn run(
        self,
        command: &mut Command,
        signal_source: SignalSource<'_>,
        service: &mut impl Service,
        recorder: &mut Recorder<'_>,
    ) -> Result<ExitStatus> {
        self.run_with(command, signal_source, recorder, |clients, recorder| clients.serve_in_turn(service, recorder))
    }

    /// The same for a back end that decides by itself which process to `serve` when.
    pub(crate) fn run_with(
        self,
        command: &mut Command,
        signal_source: SignalSource<'_>,
        recorder: &mut Recorder<'_>,
        serve: impl FnOnce(Clients<'_>, &mut Recorder<'_>) -> Result<()>,
    ) -> Result<ExitStatus> {
        let program = Program::start(command, signal_source)?;
        let running = Running { program, has_leftover: Cell::new(false), connected: RefCell::default() };
        // The sockets are closed after this, which tells the processes that use CUDA to end.
        let served = running.program.watch(|| serve(Clients { listener: self.listener, running: &running }, recorder));
        // An error that follows a signal is its effect: the signal also ends `nvdisasm`, for one.
        if running.program.signal().is_some() {
            return Ok(running.program.stop());
        }
        served.inspect_err(|_| _ = running.program.stop())?;
        if recorder.stops_program() {
            running.program.stop();
            return Ok(ExitStatus::default());
        }
        if running.has_leftover.get() {
            recorder.mark_incomplete(
                "the program ended while a process that it had started was still using CUDA, so that process was \
                 ended too; a script must wait for what it starts",
            );
            return Ok(running.program.stop());
        }
        Ok(running.program.wait())
    }
}

impl<'a> Clients<'a> {
    /// Waits for a new process, or for the first of `processes` that has something to say.
    pub(crate) fn wait(&self, processes: &[impl AsFd]) -> Result<Event<'a>> {
        let program = &self.running.program;
        while program.signal().is_none() && program.status().is_none() {
            // The listener comes first, since a busy process may be waiting for the one that connects.
            let descriptors = [self.listener.as_fd()].into_iter().chain(processes.iter().map(AsFd::as_fd));
            match wait_for(descriptors, PollFlags::IN, LOOK_INTERVAL) {
                Some(0) => {
                    let socket = Socket::accept(&self.listener, self.running);
                    return socket.map(Event::Connected).context("cannot accept a process's connection");
                }
                Some(index) => return Ok(Event::Input(index - 1)),
                None => program.collect_statuses(),
            }
        }
        Ok(Event::Over)
    }

    /// Begins to stop the program. The processes that use CUDA flush their output and end at their next call. A script
    /// must not see that, and go on to its next command.
    pub(crate) fn terminate_the_others(&self) {
        self.running.program.terminate_all_but(&self.running.connected.borrow());
    }

    fn serve_in_turn(self, service: &mut impl Service, recorder: &mut Recorder<'_>) -> Result<()> {
        let (mut processes, mut connected) = (Vec::new(), 0);
        loop {
            match self.wait(&processes)? {
                Event::Input(index) => {
                    // The process goes to the back, so that a busy one cannot starve the others.
                    let mut process = processes.remove(index);
                    let is_connected = service.serve(&mut process, recorder)?;
                    if recorder.stops_program() {
                        self.terminate_the_others();
                        return Ok(());
                    }
                    if is_connected {
                        processes.push(process);
                    }
                }
                Event::Connected(socket) => {
                    processes.push(service.connect(socket, connected, recorder));
                    connected += 1;
                }
                Event::Over => break,
            }
        }
        for process in &mut processes {
            while service.serve(process, recorder)? {}
        }
        Ok(())
    }
}

/// The connection to one process. Reads and writes never wait beyond the end of the capture, but fail.
pub(crate) struct Socket<'a> {
    pub(crate) process: Pid,
    stream: UnixStream,
    running: &'a Running<'a>,
}

impl<'a> Socket<'a> {
    fn accept(listener: &UnixListener, running: &'a Running<'a>) -> io::Result<Self> {
        let (stream, _) = listener.accept()?;
        stream.set_read_timeout(Some(LOOK_INTERVAL))?;
        stream.set_write_timeout(Some(LOOK_INTERVAL))?;
        let process = socket_peercred(&stream)?.pid;
        running.connected.borrow_mut().push(process);
        Ok(Self { process, stream, running })
    }

    /// Whether the process has gone, or the capture is over for it.
    pub(crate) fn is_closed(&self) -> bool {
        self.is_cut_off() || self.has_hung_up()
    }

    /// Whether this is a process that the program started, and that has gone without our having ended it.
    pub(crate) fn is_of_a_child_that_ended(&self) -> bool {
        self.process != self.running.program.id && !self.is_cut_off()
    }

    /// Waits until there is something to read, or for `timeout`.
    pub(crate) fn has_input(&self, timeout: Duration) -> bool {
        wait_for([self.as_fd()], PollFlags::IN, timeout).is_some()
    }

    fn has_hung_up(&self) -> bool {
        wait_for([self.as_fd()], PollFlags::HUP, Duration::ZERO).is_some()
    }

    /// Whether a signal has come, or the process has outlived the program.
    fn is_cut_off(&self) -> bool {
        let Running { program, has_leftover, .. } = self.running;
        if program.signal().is_some() {
            return true;
        }
        let is_leftover = program.status().is_some() && !self.has_hung_up();
        has_leftover.set(has_leftover.get() || is_leftover);
        is_leftover
    }

    /// Repeats a read or a write that times out.
    fn persist(&self, mut transfer: impl FnMut(&UnixStream) -> io::Result<usize>) -> io::Result<usize> {
        while !self.is_cut_off() {
            match transfer(&self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
        Err(ErrorKind::ConnectionAborted.into())
    }
}

impl Drop for Socket<'_> {
    fn drop(&mut self) {
        self.running.connected.borrow_mut().retain(|&process| process != self.process);
    }
}

impl Read for Socket<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.persist(|mut stream| stream.read(bytes))
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.persist(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for Socket<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// Waits until one of `descriptors` has one of `events` or is closed, and gives its position.
fn wait_for<'a>(
    descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
    events: PollFlags,
    timeout: Duration,
) -> Option<usize> {
    let mut polled: Vec<_> = descriptors.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, events)).collect();
    // A signal interrupts the wait, which is then as good as a timeout.
    poll(&mut polled, timeout.try_into().ok().as_ref()).ok()?;
    polled.iter().position(|descriptor| !descriptor.revents().is_empty())
}
