//! `eval`.

use std::fs;
use std::path::PathBuf;

use decider_eval::report::{HEADS, Mistake, Report};

use super::collect::{SourceArgs, collect};
use crate::error::Error;
use crate::terminal::{self, printable};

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
    if args.json { terminal::print_json(&report) } else { terminal::print(&text(&report)) }?;
    if let Some(out) = &args.html {
        fs::write(out, report.to_html(&collected))
            .map_err(Error::io(format!("cannot write {}", out.display())))?;
    }
    Ok(collected.verdict()?)
}

fn text(report: &Report) -> String {
    let rows = report.questions.iter().flat_map(|one| {
        let (values, intervals): (Vec<_>, Vec<_>) = one.cells().into_iter().unzip();
        [[vec![one.title.clone()], values].concat(), [vec![String::new()], intervals].concat()]
    });
    let mut parts = vec![printable(&report.summary()), terminal::table(&HEADS, rows)];
    for one in &report.questions {
        let mistakes = one.most_wrong.iter().map(
            |Mistake { line, label, answer, probability, state, .. }| {
                format!("  line {line}: {label} got {probability:.3}, answered {answer}: {state}")
            },
        );
        let heading =
            (!one.most_wrong.is_empty()).then(|| format!("Most wrong for {}:", one.title));
        let lines: Vec<_> = one
            .remarks()
            .into_iter()
            .chain(heading)
            .chain(mistakes)
            .map(|line| printable(&line))
            .collect();
        parts.extend((!lines.is_empty()).then(|| lines.join("\n")));
    }
    parts.join("\n\n")
}
