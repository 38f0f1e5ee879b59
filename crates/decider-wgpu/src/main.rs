//! The `decider-wgpu` command. Results go to standard output; progress and notices to standard error.

mod commands;
mod error;
mod models;
mod server;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Serve POST /v1/systemone and GET /health.
    Serve(commands::serve::Args),
    /// Turn a checkpoint into a model folder of quantized burn records.
    Convert(commands::convert::Args),
    /// Measure a model's speed and memory on this machine.
    Bench(commands::bench::Args),
    /// List the devices that can run a model.
    Devices(commands::devices::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Ask(args) => commands::ask::run(&args),
        Command::Serve(args) => commands::serve::run(&args),
        Command::Convert(args) => commands::convert::run(&args),
        Command::Bench(args) => commands::bench::run(&args),
        Command::Devices(args) => commands::devices::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::notice(format!("error: {error}"));
            error.exit_code()
        }
    }
}
