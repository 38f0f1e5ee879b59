//! `batch`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use decider_eval::batch::{Extras, Head, Journal, Layout, OutputFormat, Shard};
use decider_eval::rows::Rows;
use decider_eval::{Asking, Fault, QuestionFile};

use super::adjusting::{Adjusting, AdjustingArgs};
use super::asking::{NAMED_FAULTS, check_output, show};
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
    #[command(flatten)]
    adjusting: AdjustingArgs,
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
    let (questions, adjusting) = (args.asking.questions()?, args.adjusting.read()?);
    let out = args.out.as_deref().filter(|out| *out != Path::new("-"));
    if let Some(out) = out {
        check_output(out)?;
        Journal::check(out, args.force)?;
    }
    let mut rows = args.asking.open(&args.input, [])?;
    let total = count(args)?;
    let outcome = answer(args, questions, &adjusting, out, &mut rows, total);
    rows.assumptions().iter().for_each(show);
    outcome
}

/// Counts this shard's rows, if the input can be read twice. This also refuses a truncated or
/// undecodable file before any output is written.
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
    questions: Option<QuestionFile>,
    adjusting: &Adjusting,
    out: Option<&Path>,
    rows: &mut Rows,
    total: Option<u64>,
) -> Result<(), Error> {
    let (state, head) = (args.asking.state(), Head::read(rows)?);
    let questions = adjusting.questions(questions, head.first_sound())?;
    let questions = questions.as_ref();
    let asking = Asking::new(rows, &state, questions);
    if let Some(first) = head.first_sound() {
        asking.check_first(first, &[])?.iter().for_each(show);
        if let (None, Ok(request)) = (questions, asking.request(first, &[])) {
            adjusting.check(&request.questions)?;
        }
    }
    let columns = head.columns();
    let mut rows = args.shard.select(head.chain(rows));

    let decider = adjusting.apply(args.asking.start(&args.model, false)?)?;
    let is_csv = out
        .and_then(Path::extension)
        .is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    let format = match (args.out_format, is_csv) {
        (Some(OutFormat::Csv), _) | (None, true) => OutputFormat::Csv,
        (Some(OutFormat::Jsonl), _) | (None, false) => OutputFormat::Jsonl,
    };
    let (model, mut extras) = (decider.description(), Extras::default());
    (extras.has_fit, extras.policy) = (decider.current_fit().is_some(), adjusting.policy.as_ref());
    let layout = Layout::new(format, model.id, questions, columns);
    // Earlier releases wrote no column for the model's name. A table that one began must not gain
    // it.
    let lacks_name =
        !args.force && out.is_some_and(|out| Journal::began_with(out, &layout.header()));
    extras.model_name = (!lacks_name).then_some(model.name);
    let layout = layout.with(extras);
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
        let request = asking.request(&row, &[]).and_then(|request| {
            let fault = |message| Err(Fault { code: "invalid_row", message });
            adjusting.obstacle(&request.questions).map_or(Ok(request), fault)
        });
        // A fit remembers a whole row without its label columns, so that form is looked up too.
        let is_seen = decider.current_fit().is_some_and(|fit| {
            let unlabelled = asking.request(&row, &asking.label_fields(&row));
            request.iter().chain(&unlabelled).any(|request| fit.has_seen(request))
        });
        Ok(((row, is_seen), request))
    });
    let mut cut = 0;
    while let (answered, _) = batch::answer_some(&decider, &mut requests, usize::MAX)?
        && !answered.is_empty()
    {
        bar.inc(answered.len() as u64);
        for ((row, is_seen), outcome) in answered {
            let line = layout.fitted_line(&row, &outcome, is_seen);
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

/// Writes to standard output. Returns false if its reader has closed the pipe.
fn print(bytes: &[u8]) -> Result<bool, Error> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).map_err(Error::io("cannot write the result")),
    }
}
