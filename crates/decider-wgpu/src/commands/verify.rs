//! `verify`.

use decider::Report;
use futures_lite::future::block_on;

use super::ModelArgs;
use crate::error::Error;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let report = match args.model.load() {
        Ok(mut model) => {
            let own = model.description();
            terminal::notice(terminal::printable(&format!(
                "Verifying {} on {}",
                own.name, own.device.name
            )));
            block_on(model.verify(async || true))?
        }
        Err(decider::Error::Engine(error)) => Report::of_failure(&error).ok_or(error)?,
        Err(error) => return Err(error.into()),
    };
    if args.json {
        terminal::print_json(&report)?;
    } else {
        let mut lines = Vec::new();
        for check in &report.checks {
            let outcome =
                check.passed.map_or("none", |passed| if passed { "ok" } else { "FAILED" });
            lines.push(format!("{outcome:<7}{:<11}{}", check.name, check.detail));
        }
        lines.extend(report.accuracy.as_ref().map(ToString::to_string));
        terminal::print(&terminal::printable_lines(&lines.join("\n")))?;
    }
    if report.passed { Ok(()) } else { Err(Error::Unverified) }
}
