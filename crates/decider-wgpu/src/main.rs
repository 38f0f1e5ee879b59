//! The `decider-wgpu` command. Results go to standard output; progress and notices to standard error.

mod batch;
mod commands;
mod error;
#[cfg(test)]
mod flags;
#[cfg(test)]
mod fuzz;
mod overlap;
mod progress;
mod server;
mod terminal;
mod trials;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Ask Strands Decider models typed questions, on any GPU or on the CPU.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answer questions about one state.
    Ask(commands::ask::Args),
    /// Serve the System One API over HTTP.
    Serve(commands::serve::Args),
    /// Answer questions about every row of a file.
    Batch(commands::batch::Args),
    /// Measure questions against labelled rows.
    Eval(commands::eval::Args),
    /// Learn your task from labelled rows, or from a larger model's answers.
    Fit(commands::fit::Args),
    /// Choose thresholds from labelled rows, and write them as a policy.
    Tune(commands::tune::Args),
    /// Turn a checkpoint into a model folder of quantized burn records.
    Convert(commands::convert::Args),
    /// Check a model's files, and that this device gives the answers that it should.
    Verify(commands::verify::Args),
    /// Measure a model's speed and memory on this machine.
    Bench(commands::bench::Args),
    /// List the devices that can run a model.
    Devices(commands::devices::Args),
    /// Manage the cache of converted models.
    #[command(subcommand)]
    Models(commands::models::Command),
    /// Print a script that completes this command in a shell.
    Completions { shell: clap_complete::Shell },
}

fn run() -> Result<(), error::Error> {
    let matches = Cli::command().get_matches();
    overlap::check(&matches)?;
    match Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Ask(args) => commands::ask::run(&args),
        Command::Serve(args) => commands::serve::run(&args),
        Command::Batch(args) => commands::batch::run(&args),
        Command::Eval(args) => commands::eval::run(&args),
        Command::Fit(args) => commands::fit::run(&args),
        Command::Tune(args) => commands::tune::run(&args),
        Command::Convert(args) => commands::convert::run(&args),
        Command::Verify(args) => commands::verify::run(&args),
        Command::Bench(args) => commands::bench::run(&args),
        Command::Devices(args) => commands::devices::run(&args),
        Command::Models(command) => commands::models::run(&command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "decider-wgpu", &mut script);
            // clap_complete's Bash script spells a name with a hyphen in two ways, so it never
            // matches.
            terminal::print(
                &String::from_utf8_lossy(&script).replace("decider__subcmd__wgpu", "decider__wgpu"),
            )
        }
    }
}

/// Mesa's Vulkan drivers look for a Wayland display, and without `XDG_RUNTIME_DIR` libwayland
/// prints an error each time. Given a full path where no display is, it finds none and says
/// nothing.
#[cfg(target_os = "linux")]
fn silence_search_for_display() {
    let is_path =
        |name| std::env::var_os(name).is_some_and(|path| std::path::Path::new(&path).is_absolute());
    if !is_path("XDG_RUNTIME_DIR") && !is_path("WAYLAND_DISPLAY") {
        // SAFETY: `main` calls this first, while the process has no other thread.
        unsafe { std::env::set_var("WAYLAND_DISPLAY", "/dev/null") };
    }
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    silence_search_for_display();
    match trials::serve_if_asked().unwrap_or_else(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error @ error::Error::NoticesOverInput) => error.exit_code(),
        Err(error) => {
            terminal::notice(format!("error: {}", terminal::printable_lines(&error.to_string())));
            error.exit_code()
        }
    }
}
