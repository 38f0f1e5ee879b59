//! From a labelled file to samples: by asking a model, or from answers that `batch` saved.

use std::path::PathBuf;

use decider::{Decider, Fit};
use decider_core::Request;
use decider_eval::rows::{Row, Rows, StateSource};
use decider_eval::{Asking, Collected, Collector, Labelled, Labels, Latency, Notice, QuestionFile};

use super::adjusting::Adjusting;
use super::asking::{NAMED_FAULTS, show};
use super::{AskingArgs, ModelArgs};
use crate::error::Error;
use crate::{batch, terminal};

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// Labelled rows, in any format that `batch` reads; - is standard input. `eval` and `tune` need no model for the output of `batch`.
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

/// All rows of the input, and the settings that locate their states and labels.
pub struct Table {
    pub rows: Vec<Row>,
    reader: Rows,
    state: StateSource,
    labels: Labels,
}

impl Table {
    pub fn read(args: &SourceArgs) -> Result<Self, Error> {
        let mut labels = Labels::default();
        (labels.columns, labels.yes) = (args.label.clone(), args.yes.clone());
        let mut reader = args.asking.open(&args.input, labels.named_columns())?;
        let rows = reader.by_ref().collect::<Result<Vec<_>, _>>()?;
        reader.assumptions().iter().for_each(show);
        Ok(Self { rows, reader, state: args.asking.state(), labels })
    }

    /// A collector that prints its notices on standard error.
    pub fn collector<'a>(&'a self, questions: Option<&'a QuestionFile>) -> Collector<'a> {
        let mut left_out = 0;
        let notify = move |notice: Notice| {
            let is_fault = matches!(notice, Notice::LeftOut { .. });
            left_out += usize::from(is_fault);
            if !is_fault || left_out <= NAMED_FAULTS {
                show(&notice);
            }
        };
        Collector::new(Asking::new(&self.reader, &self.state, questions), &self.labels, notify)
    }
}

type Pending = Vec<(Labelled, Request)>;

pub fn collect(
    args: &SourceArgs,
    table: &Table,
    questions: Option<&QuestionFile>,
    adjusting: &Adjusting,
) -> Result<Collected, Error> {
    let mut collector = table.collector(questions);
    let needs_model = args.model.is_named() || adjusting.fit.is_some();
    if !needs_model && table.rows.iter().any(|row| decider_eval::is_saved(&row.fields)) {
        table.rows.iter().try_for_each(|row| collector.add_saved(row))?;
        let collected = collector.finish()?;
        adjusting.warn_unless_tuned_on(collected.model.id.as_deref().unwrap_or("unknown"));
        return Ok(collected);
    }
    let mut pending = collector.requests(&table.rows)?;
    if pending.is_empty() {
        // With nothing to ask, no model is loaded, and the collector says what is missing.
        return Ok(collector.finish()?);
    }
    if questions.is_none() {
        adjusting.check(&pending[0].1.questions)?;
    }
    let decider = adjusting.apply(args.asking.start(&args.model, true)?)?;
    let mut cut = 0;
    if let Some(fit) = decider.current_fit() {
        let is_flattered = |(_, request): &mut (Labelled, Request)| {
            let mut asked = request.questions.iter();
            asked.any(|(name, own)| fit.find(name, own).is_some()) && fit.has_seen(request)
        };
        let seen = pending.extract_if(.., is_flattered).collect();
        cut = cross_validate(&decider, fit, questions, seen, &mut collector)?;
    }
    let latency = ask(&decider, pending, &mut collector)?;

    let (mut collected, model) = (collector.finish()?, decider.description());
    let fitted = if decider.current_fit().is_some() { " with a fit" } else { "" };
    collected.model.id = Some(model.id);
    collected.model.name = Some(format!("{}{fitted}", model.name));
    collected.model.quant = Some(model.manifest.quantization.format.to_string());
    (collected.latency, collected.truncated_rows) = (latency, collected.truncated_rows + cut);
    Ok(collected)
}

fn ask(
    decider: &Decider,
    pending: Pending,
    collector: &mut Collector,
) -> Result<Option<Latency>, Error> {
    let (count, mut times) = (pending.len(), Vec::new());
    let bar = terminal::row_bar(Some(count as u64), 0);
    let mut pending = pending.into_iter().map(|(labelled, request)| Ok((labelled, Ok(request))));
    while pending.len() > 0 {
        let most = if times.len() < Latency::TIMED_ROWS { 1 } else { usize::MAX };
        let (answered, time) = batch::answer_some(decider, &mut pending, most)?;
        times.push(time);
        bar.inc(answered.len() as u64);
        for (labelled, outcome) in answered {
            match outcome {
                Ok(response) => collector.add_response(labelled, &response),
                Err(fault) => bar.suspend(|| collector.reject(labelled, fault.message)),
            }
        }
    }
    Ok(Latency::of(times, count))
}

/// Adds the rows that `fit` was trained on, and returns how many of them were cut to fit the
/// window.
///
/// The fit's own answers to them would be far too good, so they are cross-validated instead. That
/// measures the fit only if these are nearly all of its rows, with the same labels. Otherwise they
/// are left out of the corrected questions' measures.
fn cross_validate(
    decider: &Decider,
    fit: &Fit,
    questions: Option<&QuestionFile>,
    seen: Pending,
    collector: &mut Collector,
) -> Result<usize, Error> {
    let Some(file) = questions.filter(|_| !seen.is_empty()) else {
        let reason = "the fit has learned from it; to cross-validate it, add --questions";
        seen.into_iter().for_each(|(labelled, _)| collector.reject(labelled, reason.to_owned()));
        return Ok(0);
    };
    let split = |(labelled, request): (Labelled, Request)| (labelled.to_example(request), labelled);
    let (examples, labelled): (Vec<_>, Vec<_>) = seen.into_iter().map(split).unzip();
    let again = super::fit::fit(decider, file, examples)?;
    let correction = |name: &str| Some(fit.find(name, file.questions.get(name)?)?.1);
    let stands_for_fit =
        |name: &&str| correction(name).is_some_and(|own| again.stands_for(name, own));
    let validated: Vec<_> =
        file.questions.keys().map(String::as_str).filter(stands_for_fit).collect();
    if !validated.is_empty() {
        show(&Notice::Assumed(format!(
            "the fit has learned from {} of these rows, so their answers to {validated:?} are \
             cross-validated",
            labelled.len()
        )));
    }
    let mut refused = again.report.left_out.iter();
    for (labelled, answers) in labelled.into_iter().zip(&again.answers) {
        if let Some(refusal) = answers.is_empty().then(|| refused.next()).flatten() {
            collector.reject(labelled, refusal.reason.clone());
            continue;
        }
        collector.add_honest(labelled, |name| {
            let answer = answers.get(name)?;
            let probabilities = match correction(name) {
                Some(_) => answer.held_out.as_ref().filter(|_| validated.contains(&name))?,
                None => &answer.unfitted,
            };
            // Thresholds are meant for answers as they are sent, with four decimals.
            Some(probabilities.iter().map(|p| (p * 1e4).round() / 1e4).collect())
        });
    }
    Ok(again.report.truncated_rows)
}
