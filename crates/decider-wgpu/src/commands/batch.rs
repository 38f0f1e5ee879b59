//! `batch`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use decider_model::folder::sha256;

use super::{AskingArgs, ModelArgs};
use crate::batch::{self, Journal, Layout, OutputFormat};
use crate::error::Error;
use crate::questions::QuestionFile;
use crate::rows::{NAMED_FAULTS, Row, Rows};
use crate::terminal::{self, printable};

/// Bad rows that are held while looking for the first sound one.
const LOOKAHEAD: usize = 100;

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
    out_format: Option<OutputFormat>,
    /// Replace FILE, and do not continue an earlier run.
    #[arg(long)]
    force: bool,
    /// Take every Nth row, beginning with the Ith. I is from 1 to N.
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = shard)]
    shard: [usize; 2],
}

fn shard(text: &str) -> Result<[usize; 2], &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some([index.parse().ok()?, count.parse().ok()?]));
    numbers
        .filter(|&[index, count]| (1..=count).contains(&index))
        .ok_or("expected I/N with I from 1 to N, such as 2/4")
}

pub fn run(args: &Args) -> Result<(), Error> {
    let questions = args.asking.questions()?;
    let out = args.out.as_deref().filter(|out| *out != Path::new("-"));
    if let Some(out) = out {
        args.asking.check_output(out, &args.input)?;
        Journal::check(out, args.force)?;
    }
    let mut rows = Rows::open(&args.input, &args.asking.input, &args.asking.state.columns())?;
    let total = count(args)?;
    let outcome = answer(args, questions.as_ref(), out, &mut rows, total);
    rows.show_assumptions();
    outcome
}

/// This shard's rows, if the input can be read twice. A file that breaks off is so refused early.
fn count(args: &Args) -> Result<Option<u64>, Error> {
    if args.input == Path::new("-") || !fs::metadata(&args.input).is_ok_and(|found| found.is_file())
    {
        return Ok(None);
    }
    let rows = Rows::open(&args.input, &args.asking.input, &args.asking.state.columns())?;
    own_rows(rows, args.shard).try_fold(0, |count, row| row.map(|_| count + 1)).map(Some)
}

fn own_rows(
    rows: impl Iterator<Item = Result<Row, Error>>,
    [index, count]: [usize; 2],
) -> impl Iterator<Item = Result<Row, Error>> {
    rows.enumerate()
        .filter(move |(number, row)| row.is_err() || number % count == index - 1)
        .map(|(_, row)| row)
}

fn answer(
    args: &Args,
    questions: Option<&QuestionFile>,
    out: Option<&Path>,
    rows: &mut Rows,
    total: Option<u64>,
) -> Result<(), Error> {
    let table = rows.columns().map(<[String]>::to_vec);
    let in_table = table.is_some();
    // The first sound row of the whole file, so that every shard has the same columns.
    let mut head = Vec::new();
    while head.len() < LOOKAHEAD
        && head.last().is_none_or(|row: &Row| row.fault.is_some())
        && let Some(row) = rows.next()
    {
        head.push(row?);
    }
    let first = head.last().filter(|row| row.fault.is_none());
    first.map(|row| args.asking.check_first(row, in_table, questions, &[])).transpose()?;
    let columns =
        table.or(first.map(|row| row.fields.keys().cloned().collect())).unwrap_or_default();
    let mut rows = own_rows(head.into_iter().map(Ok).chain(rows), args.shard);

    let mut engine = args.asking.load(&args.model)?;
    let is_csv = out
        .and_then(Path::extension)
        .is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    let format =
        args.out_format.unwrap_or(if is_csv { OutputFormat::Csv } else { OutputFormat::Jsonl });
    let question_ids: Vec<_> =
        questions.iter().flat_map(|file| file.ids()).map(|(_, id)| id).collect();
    let layout = Layout {
        format,
        model_id: engine.manifest().id(),
        question_ids: question_ids.join(" "),
        questions,
        columns,
    };
    let mut journal = match out {
        Some(out) => {
            Some(Journal::open(out, job(args, &layout), args.force, &layout.header(), &mut rows)?)
        }
        None => {
            print(&layout.header())?;
            None
        }
    };
    let (mut done, mut bad) = journal
        .as_ref()
        .map_or((0, 0), |journal| (journal.progress.rows, journal.progress.bad_rows));
    if done > 0 {
        terminal::notice(format!("Continuing after {done} rows"));
    }

    let bar = terminal::row_bar(total, done);
    let mut requests = rows.map(|row| {
        let row = row?;
        let request = args.asking.request(&row, in_table, questions, &[]);
        Ok((row, request))
    });
    let mut cut = 0;
    while let (answered, _) = batch::answer_some(&mut engine, &mut requests, usize::MAX)?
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
    if bad > 0 { Err(Error::BadRows { bad, rows: done }) } else { Ok(()) }
}

/// Everything that must be the same for two runs to make one output.
fn job(args: &Args, layout: &Layout) -> String {
    let questions = layout.questions.map(|file| file.wire.to_indented());
    let facts = (
        &layout.model_id,
        questions,
        layout.format,
        args.shard,
        &args.asking.state,
        args.asking.strict_window,
    );
    sha256(format!("{facts:?}").as_bytes())
}

/// Returns whether anyone is still reading.
fn print(bytes: &[u8]) -> Result<bool, Error> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).map_err(Error::io("cannot write the result")),
    }
}
