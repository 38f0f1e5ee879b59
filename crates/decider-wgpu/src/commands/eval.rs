//! `eval`.

use std::fs;
use std::path::PathBuf;

use super::collect::{SourceArgs, collect};
use crate::error::Error;
use crate::evaluation::html;
use crate::evaluation::report::Report;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How many of each question's worst mistakes to list.
    #[arg(long, value_name = "ROWS", default_value_t = 5)]
    wrong: usize,
    /// Also write a report with plots, as one page.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the figures as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let SourceArgs { input, asking, .. } = &args.source;
    args.html.as_ref().map(|out| asking.check_output(out, input)).transpose()?;
    let collected = collect(&args.source, asking.questions()?.as_ref())?;
    let report = Report::new(&collected, args.wrong);
    if args.json { terminal::print_json(&report) } else { terminal::print(&report.to_text()) }?;
    if let Some(out) = &args.html {
        fs::write(out, html::page(&report, &collected.series))
            .map_err(Error::io(format!("cannot write {}", out.display())))?;
    }
    collected.verdict()
}
