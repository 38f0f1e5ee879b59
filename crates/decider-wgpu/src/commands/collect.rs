//! From a labelled file to samples: by asking a model, or from answers that `batch` saved.

use std::path::PathBuf;

use decider_core::Request;
use decider_eval::{Asking, Collected, Collector, Labelled, Labels, Latency, Notice, QuestionFile};

use super::asking::{NAMED_FAULTS, show};
use super::{AskingArgs, ModelArgs};
use crate::error::Error;
use crate::{batch, terminal};

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// Labelled rows, in any format that `batch` reads; - is standard input. The output of `batch` needs no model.
    #[arg(long, value_name = "FILE", default_value = "-", visible_alias = "answers")]
    pub input: PathBuf,
    #[command(flatten)]
    pub asking: AskingArgs,
    /// Where a question's labels are [default: a column of its name, or `label` or `expected`]. May be repeated.
    #[arg(long, value_name = "QUESTION=COLUMN", value_parser = assignment)]
    label: Vec<(String, String)>,
    /// For a yes/no question, a label that means yes, such as spam=junk. Any other then means no. May be repeated.
    #[arg(long, value_name = "QUESTION=LABEL", value_parser = assignment)]
    yes: Vec<(String, String)>,
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').ok_or("expected a question's name, then = and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn collect(args: &SourceArgs, questions: Option<&QuestionFile>) -> Result<Collected, Error> {
    let mut labels = Labels::default();
    (labels.columns, labels.yes) = (args.label.clone(), args.yes.clone());
    let mut reader = args.asking.open(&args.input, labels.named_columns())?;
    let rows = reader.by_ref().collect::<Result<Vec<_>, _>>()?;
    reader.assumptions().iter().for_each(show);

    let (state, mut left_out) = (args.asking.state(), 0);
    let notify = move |notice: Notice| {
        let is_fault = matches!(notice, Notice::LeftOut { .. });
        left_out += usize::from(is_fault);
        if !is_fault || left_out <= NAMED_FAULTS {
            show(&notice);
        }
    };
    let mut collector = Collector::new(Asking::new(&reader, &state, questions), &labels, notify);
    if !args.model.is_named() && rows.iter().any(|row| decider_eval::is_saved(&row.fields)) {
        rows.iter().try_for_each(|row| collector.add_saved(row))?;
        return Ok(collector.finish()?);
    }
    match collector.requests(&rows)? {
        // With nothing to ask, no model is loaded, and the collector says what is missing.
        pending if pending.is_empty() => Ok(collector.finish()?),
        pending => ask(args, collector, pending),
    }
}

fn ask(
    args: &SourceArgs,
    mut collector: Collector,
    pending: Vec<(Labelled, Request)>,
) -> Result<Collected, Error> {
    let decider = args.asking.start(&args.model, true)?;
    let (count, mut times) = (pending.len(), Vec::new());
    let bar = terminal::row_bar(Some(count as u64), 0);
    let mut pending = pending.into_iter().map(|(labelled, request)| Ok((labelled, Ok(request))));
    while pending.len() > 0 {
        let most = if times.len() < Latency::TIMED_ROWS { 1 } else { usize::MAX };
        let (answered, time) = batch::answer_some(&decider, &mut pending, most)?;
        times.push(time);
        bar.inc(answered.len() as u64);
        for (labelled, outcome) in answered {
            match outcome {
                Ok(response) => collector.add_response(labelled, &response),
                Err(fault) => bar.suspend(|| collector.reject(labelled, fault.message)),
            }
        }
    }
    drop(bar);

    let (mut collected, manifest) = (collector.finish()?, decider.description().manifest);
    collected.model.id = Some(manifest.id());
    collected.model.name = Some(manifest.name.clone());
    collected.model.quant = Some(manifest.quantization.format.to_string());
    collected.latency = Latency::of(times, count);
    Ok(collected)
}
