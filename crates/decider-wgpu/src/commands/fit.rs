//! `fit`.

use std::path::PathBuf;

use decider::{Decider, Example, FitProgress, FitReport, Fitted};
use decider_eval::fit::{Course, LeftOut, QuestionFit};
use decider_eval::{Notice, QuestionFile, replace_file};
use futures_lite::future::block_on;
use indicatif::DecimalBytes;

use super::asking::{NAMED_FAULTS, check_output, show};
use super::collect::{SourceArgs, Table};
use crate::error::Error;
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Learn from the answers that `batch` saved in the rows, even where the rows have labels.
    #[arg(long, visible_alias = "distill")]
    distil: bool,
    /// Write the fit here.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Print the figures as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let SourceArgs { asking, model, .. } = &args.source;
    check_output(&args.out)?;
    let file = asking
        .questions()?
        .ok_or(Error::Usage("a fit is for certain questions; add --questions FILE".to_owned()))?;
    let table = Table::read(&args.source)?;
    let (examples, bad_rows) = table.collector(Some(&file)).examples(&table.rows, args.distil)?;
    let (lines, examples): (Vec<_>, Vec<_>) = examples.into_iter().unzip();
    Course::check(&file, &examples).map_err(|error| by_line(error, &lines))?;

    let decider = asking.start(model, false)?;
    let Fitted { fit, report, .. } = fit(&decider, &file, examples)?;
    for LeftOut { example, reason, .. } in report.left_out.iter().take(NAMED_FAULTS) {
        show(&Notice::LeftOut { line: lines[*example], reason: reason.clone() });
    }
    if let cut @ 1.. = report.truncated_rows {
        terminal::notice(format!("warning: {cut} rows were cut to fit the model's window"));
    }
    replace_file(&args.out, fit.to_text())?;
    if args.json { terminal::print_json(&report) } else { terminal::print(&text(&report)) }?;
    terminal::notice(printable(&format!(
        "Wrote {} ({}), which corrects {} of {} questions for {}",
        args.out.display(),
        DecimalBytes(fit.to_text().len() as u64),
        fit.corrections().len(),
        file.questions.len(),
        fit.model().name,
    )));
    match (bad_rows + report.left_out.len()) as u64 {
        0 => Ok(()),
        bad => Err(decider_eval::Error::BadRows { bad, rows: table.rows.len() as u64 }.into()),
    }
}

/// Restates an error in one of the examples with that example's line in place of its index.
fn by_line(error: decider::RequestError, lines: &[usize]) -> Error {
    let line = error.path().get(1).and_then(|index| lines.get(index.parse::<usize>().ok()?));
    match (line, error) {
        (Some(&line), decider::RequestError::Invalid { reason, .. }) => {
            decider_eval::Error::InvalidRow { line, reason }.into()
        }
        (_, error) => Error::Model(error.into()),
    }
}

/// [`Decider::fit`], with a bar for each of its phases.
pub fn fit(
    decider: &Decider,
    file: &QuestionFile,
    examples: Vec<Example>,
) -> Result<Fitted, Error> {
    let (rows, mut learning) = (terminal::row_bar(Some(examples.len() as u64), 0), None);
    let on_progress = |progress| match progress {
        FitProgress::Reading { done, .. } => rows.set_position(done as u64),
        FitProgress::Learning { done } => {
            rows.finish_and_clear();
            let bar = learning.get_or_insert_with(|| terminal::progress_bar("Fitting", 100, false));
            bar.set_position((100.0 * done) as u64);
        }
        _ => {}
    };
    Ok(block_on(decider.fit(file, examples, on_progress))?)
}

fn text(report: &FitReport) -> String {
    let table =
        terminal::table(&QuestionFit::HEADS, report.questions.iter().map(QuestionFit::cells));
    let remarks =
        |one: &QuestionFit| printable(&format!("{}: {}", one.question, one.remarks.join(" ")));
    let remarks: Vec<_> = report.questions.iter().map(remarks).collect();
    format!(
        "{table}\n\n{}\n\nThe figures are on held-out rows, in five folds, with 95% intervals.",
        remarks.join("\n")
    )
}
