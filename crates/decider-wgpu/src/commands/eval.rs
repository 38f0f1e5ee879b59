//! `eval`.

use std::fs;
use std::path::PathBuf;

use decider_eval::metrics::Estimate;
use decider_eval::policy::PolicyCheck;
use decider_eval::report::{ConfusionMatrix, HEADS, Mistake, Report};

use super::adjusting::AdjustingArgs;
use super::asking::check_output;
use super::collect::{SourceArgs, Table, collect};
use crate::error::Error;
use crate::terminal::{self, printable};

/// A matrix with more columns would not fit a terminal.
const MATRIX_OPTIONS: usize = 24;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    adjusting: AdjustingArgs,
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
    let adjusting = args.adjusting.read()?;
    args.html.as_deref().map(check_output).transpose()?;
    let (given, table) = (args.source.asking.questions()?, Table::read(&args.source)?);
    // A policy is checked on its own questions, even if the rows have others.
    let first = table.rows.first().filter(|_| adjusting.policy.is_none());
    let questions = adjusting.questions(given, first)?;
    let collected = collect(&args.source, &table, questions.as_ref(), &adjusting)?;
    let mut report = Report::new(&collected, args.wrong);
    report.policy = adjusting.policy.map(|policy| PolicyCheck::new(&policy, &collected));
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
    let of_policy = report.policy.iter().flat_map(PolicyCheck::tables);
    parts.extend(of_policy.map(|(heads, rows)| terminal::table(&heads, rows)));
    for one in &report.questions {
        parts.extend(one.confusion.iter().map(|matrix| confusion(&one.title, matrix)));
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

/// A row for each label, and a numbered column for each answer. With many options, a row lists its
/// most common wrong answers instead.
fn confusion(title: &str, matrix: &ConfusionMatrix) -> String {
    let is_narrow = matrix.options.len() <= MATRIX_OPTIONS;
    let numbers = (1..=matrix.options.len()).filter(|_| is_narrow).map(|number| number.to_string());
    let heads = [&format!("{title}: label"), "rows", "precision", "recall"].map(str::to_owned);
    let heads: Vec<_> = heads.into_iter().chain(numbers).collect();
    let rows =
        matrix.options.iter().zip(&matrix.counts).enumerate().map(|(index, (own, counts))| {
            let counts = counts.iter().filter(|_| is_narrow).map(|&count| match count {
                0 => ".".to_owned(),
                count => count.to_string(),
            });
            let name = [format!("{:>2} {}", index + 1, own.option), own.labelled.to_string()];
            name.into_iter()
                .chain([own.precision, own.recall].map(Estimate::spell))
                .chain(counts)
                .collect()
        });
    let table = terminal::table(&heads.iter().map(String::as_str).collect::<Vec<_>>(), rows);
    if is_narrow {
        return format!(
            "{table}\nA numbered column counts the rows that got that option as their answer."
        );
    }
    let mistakes = (0..matrix.options.len()).map(|index| {
        let wrong = matrix.mistaken_for(index).into_iter().take(3);
        wrong.map(|(option, count)| format!("{option} {count}")).collect::<Vec<_>>().join(", ")
    });
    let lines = table.lines().zip(["answered instead".to_owned()].into_iter().chain(mistakes));
    let lines = lines.map(|(line, wrong)| format!("{line}  {}", printable(&wrong)));
    lines.map(|line| line.trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}
