//! Starting a process for the trials, giving it orders, and ending it.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::process::{self, ChildStdin, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use async_channel::Receiver;
use decider_model::tuning::{Fault, Shape};
use futures_lite::future::{self, block_on};
use futures_timer::Delay;

use super::service::{Instruction, Reply, build, send};
use super::{Order, Outcome};

/// A command that has not sent its first line after this long is taken not to serve trials.
const START_LIMIT: Duration = Duration::from_secs(10);
/// A process that was told to close is killed after this long.
const CLOSE_LIMIT: Duration = Duration::from_secs(1);

/// A command that calls [`serve_trials`](crate::serve_trials). With one in
/// [`Host::trial_command`](crate::Host::trial_command), a driver that crashes on a kernel ends that
/// command's process and not the program.
///
/// ```no_run
/// use decider::{Loader, TrialCommand};
///
/// if std::env::args_os().nth(1).is_some_and(|first| first == "--trials") {
///     return Ok(decider::serve_trials()?);
/// }
/// let mut loader = Loader::new("starter")?;
/// loader.host.trial_command = Some(TrialCommand::new(std::env::current_exe()?, ["--trials"]));
/// let decider = loader.start_blocking()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TrialCommand {
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl TrialCommand {
    /// `program` must be built with this release of the library. It inherits the environment.
    pub fn new(
        program: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self { program: program.into(), arguments: arguments.into_iter().map(Into::into).collect() }
    }

    /// The process gets a process group of its own, where Ctrl-C does not reach it and look like a
    /// crash.
    fn spawn(&self) -> io::Result<process::Child> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        {
            const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
            const CREATE_NO_WINDOW: u32 = 0x800_0000;
            let flags = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
            std::os::windows::process::CommandExt::creation_flags(&mut command, flags);
        }
        command.spawn()
    }
}

/// A process that serves trials. It ends when this is dropped, and when its parent does.
pub(super) struct Child {
    process: Process,
    /// The child ends itself when this pipe closes, which the system sees to if the parent dies.
    instructions: ChildStdin,
    replies: Receiver<Reply>,
}

impl Child {
    /// Starts the process. Returns `None` if `command` does not start, or reports another build
    /// than this one.
    pub async fn start(command: &TrialCommand) -> Option<Self> {
        let mut spawned = command.spawn().ok()?;
        let pipes = spawned.stdin.take().zip(spawned.stdout.take());
        let process = Process(Some(spawned));
        let ((instructions, output), (sender, replies)) = (pipes?, async_channel::unbounded());
        let listen = move || {
            // A driver may print lines of its own.
            let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            for reply in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
                let _ = sender.try_send(reply);
            }
        };
        thread::Builder::new().spawn(listen).ok()?;
        let greeting = within(START_LIMIT, &replies).await;
        matches!(greeting, Some(Reply::Ready(its)) if its == build()).then_some(Self {
            process,
            instructions,
            replies,
        })
    }

    /// The outcome of `order`, or else the fault that the end of the process amounts to.
    pub async fn perform(&mut self, shape: Shape, order: Order) -> Result<Outcome, Fault> {
        // If the pipe is broken, then no reply comes either.
        let _ = send(&mut self.instructions, &Instruction::Trial(shape, order));
        match self.replies.recv().await {
            Ok(Reply::Done(outcome)) => Ok(outcome),
            _ if self.process.end().is_some_and(was_asked_to_end) => Err(Fault::NoDevice),
            _ => Err(Fault::Crashed),
        }
    }

    /// Returns once the process has ended, and with it its use of the GPU's memory.
    pub fn close(mut self) {
        let _ = send(&mut self.instructions, &Instruction::Close);
        block_on(within(CLOSE_LIMIT, &self.replies));
        self.process.end();
    }
}

/// The next reply, unless `limit` passes or the process ends first.
async fn within(limit: Duration, replies: &Receiver<Reply>) -> Option<Reply> {
    let late = async {
        Delay::new(limit).await;
        None
    };
    future::or(async { replies.recv().await.ok() }, late).await
}

/// Whether the signal was one that a user or a service manager sends, which blames no kernel.
#[cfg(unix)]
fn was_asked_to_end(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;
    matches!(status.signal(), Some(libc::SIGHUP | libc::SIGINT | libc::SIGTERM))
}

#[cfg(not(unix))]
fn was_asked_to_end(_: ExitStatus) -> bool {
    false
}

/// A process that is killed when this is dropped.
struct Process(Option<process::Child>);

impl Process {
    /// Kills the process unless it has ended, and says how it ended.
    fn end(&mut self) -> Option<ExitStatus> {
        let mut process = self.0.take()?;
        let _ = process.kill();
        process.wait().ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut process) = self.0.take() {
            let _ = process.kill();
            // A process that hangs inside a driver may take long to die, and no load waits for that.
            let _ = thread::Builder::new().spawn(move || process.wait());
        }
    }
}
