//! `verify`.

use decider_model::Options;
use decider_model::folder::LocalFolder;
use decider_model::verify::Report;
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
    let folder = args.model.prepare()?;
    let report = match args.model.load_folder(&folder, Options::default()) {
        Ok(mut engine) => {
            let notice = format!("Verifying {} on {}", engine.name(), engine.device().name);
            terminal::notice(terminal::printable(&notice));
            block_on(engine.verify(&LocalFolder::new(&folder), async || true))?
        }
        Err(error) => Report::of_failure(&error).ok_or(error)?,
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
