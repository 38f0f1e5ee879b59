//! The process that trials run in, and the lines of JSON that it reads and writes.

use std::io::{self, BufRead, Write};
use std::sync::mpsc;
use std::thread;

use decider_model::Variant;
use decider_model::tuning::Shape;
use futures_lite::future::block_on;
use serde::{Deserialize, Serialize};

use super::thread::TrialThread;
use super::{Order, Outcome};

/// A line from the parent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Instruction {
    /// Every trial of one process has the same shape.
    Trial(Shape, Order),
    /// Close the device and end, so that the driver can store the shaders that it has compiled.
    Close,
}

/// A line from the child.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    /// The first line, with the child's [`build`].
    Ready(String),
    /// The answer to a trial.
    Done(Outcome),
}

/// What parent and child must agree on, since a program's file can be replaced while it runs.
pub(super) fn build() -> String {
    format!("{} {}", env!("CARGO_PKG_VERSION"), Variant::shader_hash())
}

/// Writes `message` on a line of its own, whatever a driver has printed before it.
pub(super) fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(format!("\n{}\n", serde_json::to_string(message)?).as_bytes())?;
    pipe.flush()
}

/// Runs the trials of the process that started this one as its [`TrialCommand`](crate::TrialCommand).
///
/// It takes over standard input and output, and the program should end when it returns. If standard
/// input closes, the parent has gone, and this process ends at once.
pub fn serve_trials() -> io::Result<()> {
    let (sender, lines) = mpsc::channel();
    let listen = move || {
        for line in io::stdin().lock().lines().map_while(Result::ok) {
            let _ = sender.send(line);
        }
        // SAFETY: `_exit` takes no pointers and runs no code of this process. `exit` would run a
        // driver's destructors while another thread may be inside that driver.
        unsafe { libc::_exit(0) }
    };
    thread::Builder::new().spawn::<_, ()>(listen)?;
    send(io::stdout(), &Reply::Ready(build()))?;

    let mut trials = None;
    for line in lines.iter().filter(|line| !line.is_empty()) {
        let Instruction::Trial(shape, order) = serde_json::from_str(&line)? else { break };
        let trials = trials.get_or_insert_with(|| TrialThread::new(shape));
        send(io::stdout(), &Reply::Done(block_on(trials.perform(order))))?;
    }
    if let Some(trials) = &mut trials {
        trials.close();
    }
    Ok(())
}
