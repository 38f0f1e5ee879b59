//! GPU kernels are tried in a child process of this same program, so that a driver's crash does not
//! end the user's command.

use std::env;

use decider::TrialCommand;

use crate::error::Error;

/// The only argument of such a process. clap never sees it, so no help or completion shows it.
const ARGUMENT: &str = "--serve-trials";

/// The command that starts such a process, unless this program cannot find its own file.
pub fn command() -> Option<TrialCommand> {
    Some(TrialCommand::new(env::current_exe().ok()?, [ARGUMENT]))
}

/// Serves the trials if this process was started for that.
pub fn serve_if_asked() -> Option<Result<(), Error>> {
    let is_asked = env::args_os().skip(1).eq([ARGUMENT]);
    is_asked.then(|| decider::serve_trials().map_err(Error::io("cannot serve trials")))
}
