//! `batch`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use decider_eval::batch::{Head, Journal, Layout, OutputFormat, Shard};
use decider_eval::rows::Rows;
use decider_eval::{Asking, QuestionFile};

use super::asking::{NAMED_FAULTS, show};
use super::{AskingArgs, ModelArgs};
use crate::batch;
use crate::error::Error;
use crate::terminal::{self, printable};

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutFormat {
    Jsonl,
    Csv,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// CSV, TSV, JSON Lines, a JSON array or plain lines; - is standard input.
    #[arg(long, value_name = "FILE", default_value = "-")]
    input: PathBuf,
    #[command(flatten)]
    asking: AskingArgs,
    /// Write here instead of to standard output. The same command continues a run that was interrupted.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The output's format [default: csv if FILE ends in .csv, else jsonl].
    #[arg(long, value_enum, value_name = "FORMAT")]
    out_format: Option<OutFormat>,
    /// Replace FILE, and do not continue an earlier run.
    #[arg(long)]
    force: bool,
    /// Take every Nth row, beginning with the Ith. I is from 1 to N.
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let questions = args.asking.questions()?;
    let out = args.out.as_deref().filter(|out| *out != Path::new("-"));
    if let Some(out) = out {
        args.asking.check_output(out, &args.input)?;
        Journal::check(out, args.force)?;
    }
    let mut rows = args.asking.open(&args.input, [])?;
    let total = count(args)?;
    let outcome = answer(args, questions.as_ref(), out, &mut rows, total);
    rows.assumptions().iter().for_each(show);
    outcome
}

/// This shard's rows, if the input can be read twice. A file that breaks off is so refused early.
fn count(args: &Args) -> Result<Option<u64>, Error> {
    if args.input == Path::new("-") || !fs::metadata(&args.input).is_ok_and(|found| found.is_file())
    {
        return Ok(None);
    }
    let rows = args.asking.open(&args.input, [])?;
    Ok(Some(args.shard.select(rows).try_fold(0, |count, row| row.map(|_| count + 1))?))
}

fn answer(
    args: &Args,
    questions: Option<&QuestionFile>,
    out: Option<&Path>,
    rows: &mut Rows,
    total: Option<u64>,
) -> Result<(), Error> {
    let state = args.asking.state();
    let asking = Asking::new(rows, &state, questions);
    let head = Head::read(rows)?;
    if let Some(first) = head.first_sound() {
        asking.check_first(first, &[])?.iter().for_each(show);
    }
    let columns = head.columns();
    let mut rows = args.shard.select(head.chain(rows));

    let decider = args.asking.start(&args.model, false)?;
    let is_csv = out
        .and_then(Path::extension)
        .is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    let format = match (args.out_format, is_csv) {
        (Some(OutFormat::Csv), _) | (None, true) => OutputFormat::Csv,
        (Some(OutFormat::Jsonl), _) | (None, false) => OutputFormat::Jsonl,
    };
    let layout = Layout::new(format, decider.description().id, questions, columns);
    let mut journal = match out {
        Some(out) => {
            let job = layout.job(args.shard, &state, args.asking.strict_window);
            Some(Journal::open(out, job, args.force, &layout.header(), &mut rows)?)
        }
        None => {
            print(&layout.header())?;
            None
        }
    };
    let (mut done, mut bad) =
        journal.as_ref().map_or((0, 0), |journal| (journal.rows(), journal.bad_rows()));
    if done > 0 {
        terminal::notice(format!("Continuing after {done} rows"));
    }

    let bar = terminal::row_bar(total, done);
    let mut requests = rows.map(|row| {
        let row = row?;
        let request = asking.request(&row, &[]);
        Ok((row, request))
    });
    let mut cut = 0;
    while let (answered, _) = batch::answer_some(&decider, &mut requests, usize::MAX)?
        && !answered.is_empty()
    {
        bar.inc(answered.len() as u64);
        for (row, outcome) in answered {
            let line = layout.line(&row, &outcome);
            match &mut journal {
                Some(journal) => journal.append(&row, &line, outcome.is_err())?,
                None if print(&line)? => {}
                None => return Ok(()),
            }
            done += 1;
            bad += u64::from(outcome.is_err());
            match outcome {
                Ok(response) => cut += u64::from(response.truncated.is_some()),
                Err(fault) if bad <= NAMED_FAULTS as u64 => bar.suspend(|| {
                    terminal::notice(format!("line {}: {}", row.line, printable(&fault.message)))
                }),
                Err(_) => {}
            }
        }
        journal.as_mut().map(Journal::checkpoint).transpose()?;
    }
    drop(bar);
    journal.map(Journal::finish).transpose()?;
    if cut > 0 {
        terminal::notice(format!(
            "warning: {cut} rows were cut to fit the model's window; see `truncated`"
        ));
    }
    if bad > 0 { Err(decider_eval::Error::BadRows { bad, rows: done }.into()) } else { Ok(()) }
}

/// Returns whether anyone is still reading.
fn print(bytes: &[u8]) -> Result<bool, Error> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).map_err(Error::io("cannot write the result")),
    }
}
