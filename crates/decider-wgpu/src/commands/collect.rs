//! From a labelled file to samples: by asking a model, or from answers that `batch` saved.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use decider_core::Request;
use decider_model::verify::probabilities;

use super::{AskingArgs, ModelArgs};
use crate::batch;
use crate::error::Error;
use crate::evaluation::labels::{LabelArgs, Scale};
use crate::evaluation::latency::{Latency, TIMED_ROWS};
use crate::evaluation::{Collected, Identity, Sample, Series, saved, subject};
use crate::questions::{QuestionFile, options};
use crate::rows::{Fields, NAMED_FAULTS, Row, Rows, cell, is_request};
use crate::terminal::{self, printable};

const EXCERPT_CHARACTERS: usize = 160;

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// Labelled rows, in any format that `batch` reads; - is standard input. The output of `batch` needs no model.
    #[arg(long, value_name = "FILE", default_value = "-", visible_alias = "answers")]
    pub input: PathBuf,
    #[command(flatten)]
    pub asking: AskingArgs,
    #[command(flatten)]
    labels: LabelArgs,
}

#[derive(Default)]
struct Collector {
    found: Collected,
    labelled_rows: usize,
    groups: HashMap<String, usize>,
}

/// A row's labels, before it has answers.
struct Labelled {
    line: usize,
    row: usize,
    group: usize,
    excerpt: Rc<str>,
    truths: Vec<(String, Scale, usize)>,
}

pub fn collect(args: &SourceArgs, questions: Option<&QuestionFile>) -> Result<Collected, Error> {
    let wanted = args.asking.state.columns().into_iter().chain(args.labels.columns().cloned());
    let mut reader = Rows::open(&args.input, &args.asking.input, &wanted.collect::<Vec<_>>())?;
    let in_table = reader.columns().is_some();
    let rows = reader.by_ref().collect::<Result<Vec<_>, _>>()?;
    reader.show_assumptions();

    let mut collector = Collector::default();
    collector.found.rows = rows.len();
    if !args.model.is_named() && rows.iter().any(|row| saved::is_saved(&row.fields)) {
        rows.iter().try_for_each(|row| collector.add_saved(args, row, in_table, questions))?;
    } else {
        collector.ask(args, &rows, in_table, questions)?;
    }
    collector.check(args, questions)?;
    let mut collected = collector.found;
    // Wordings side by side, in the order in which their subjects first come.
    let subjects: Vec<String> = match questions {
        Some(file) => file.questions.keys().cloned().collect(),
        None => collected.series.iter().map(|series| series.question.clone()).collect(),
    };
    collected.series.sort_by_key(|series| {
        subjects.iter().position(|name| subject(name) == subject(&series.question))
    });
    Ok(collected)
}

impl Collector {
    fn add_saved(
        &mut self,
        args: &SourceArgs,
        row: &Row,
        in_table: bool,
        questions: Option<&QuestionFile>,
    ) -> Result<(), Error> {
        let answers =
            match row.fault.clone().map_or_else(|| saved::answers(&row.fields, questions), Err) {
                Ok(answers) => answers,
                Err(fault) => {
                    self.reject(row.line, &fault);
                    return Ok(());
                }
            };
        let conflict =
            |what: &str| Err(Error::Usage(format!("line {}: its answers are {what}", row.line)));
        let id = row.fields.get("model_id").map(cell);
        if self.found.model.id.is_some() && id != self.found.model.id {
            return conflict("from another model than the rows before it");
        }
        self.found.model.id = id;
        let mut asked = questions.iter().flat_map(|file| &file.questions);
        if let Some((name, _)) = asked.find(|(name, question)| {
            answers.get(*name).is_none_or(|(scale, _)| *scale.options != options(question))
        }) {
            return conflict(&format!("not to the question {name:?} of --questions"));
        }
        let saved_ids = row.fields.get("question_ids").map(cell).unwrap_or_default();
        let mut ids = questions.iter().flat_map(|file| file.ids());
        if let Some((name, _)) =
            ids.find(|(_, id)| !saved_ids.is_empty() && !saved_ids.contains(id))
        {
            return conflict(&format!(
                "to another wording of {name:?} than that of --questions; run batch again"
            ));
        }
        self.found.truncated_rows += usize::from(
            row.fields.get("truncated").is_some_and(|cut| !cell(cut).eq_ignore_ascii_case("false")),
        );

        let wanted = answers
            .into_iter()
            .filter(|(name, _)| questions.is_none_or(|file| file.questions.contains_key(name)));
        let (scales, probabilities): (Vec<_>, HashMap<_, _>) =
            wanted.map(|(name, (scale, odds))| ((name.clone(), scale), (name, odds))).unzip();
        let hidden =
            hidden(args, &row.fields, &scales.iter().map(|(name, _)| name).collect::<Vec<_>>());
        let state = args.asking.state.state(&row.fields, in_table, &hidden).unwrap_or_default();
        let labelled = self.label(args, row, &cell(&state), scales)?;
        self.add(labelled, |name| probabilities[name].clone());
        Ok(())
    }

    fn ask(
        &mut self,
        args: &SourceArgs,
        rows: &[Row],
        in_table: bool,
        questions: Option<&QuestionFile>,
    ) -> Result<(), Error> {
        // Every label is read before the model is loaded, so that a bad one costs no time.
        let mut pending: Vec<(Labelled, Request)> = Vec::new();
        let names: Vec<_> = questions.iter().flat_map(|file| file.questions.keys()).collect();
        for (index, row) in rows.iter().enumerate() {
            let hidden = hidden(args, &row.fields, &names);
            if index == 0 && row.fault.is_none() {
                args.asking.check_first(row, in_table, questions, &hidden)?;
            }
            match args.asking.request(row, in_table, questions, &hidden) {
                Ok(mut request) => {
                    let scales = request
                        .questions
                        .iter()
                        .map(|(name, question)| (name.clone(), Scale::of(question)));
                    let labelled =
                        self.label(args, row, &cell(&request.state), scales.collect())?;
                    request
                        .questions
                        .retain(|name, _| labelled.truths.iter().any(|(known, ..)| known == name));
                    pending.extend((!labelled.truths.is_empty()).then_some((labelled, request)));
                }
                Err(fault) => self.reject(row.line, &fault),
            }
        }
        if pending.is_empty() {
            return Ok(());
        }

        let mut engine = args.asking.load(&args.model)?;
        futures_lite::future::block_on(engine.warm_up())?;
        let manifest = engine.manifest();
        self.found.model = Identity {
            id: Some(manifest.id()),
            name: Some(manifest.name.clone()),
            quant: Some(manifest.quantization.format),
        };
        let (count, mut times) = (pending.len(), Vec::new());
        let bar = terminal::row_bar(Some(count as u64), 0);
        let mut pending =
            pending.into_iter().map(|(labelled, request)| Ok((labelled, Ok(request))));
        while pending.len() > 0 {
            let most = if times.len() < TIMED_ROWS { 1 } else { usize::MAX };
            let (answered, time) = batch::answer_some(&mut engine, &mut pending, most)?;
            times.push(time);
            bar.inc(answered.len() as u64);
            for (labelled, outcome) in answered {
                match outcome {
                    Ok(response) => {
                        self.found.truncated_rows += usize::from(response.truncated.is_some());
                        self.add(labelled, |name| probabilities(&response.answers[name]));
                    }
                    Err(fault) => bar.suspend(|| self.reject(labelled.line, &fault.message)),
                }
            }
        }
        self.found.latency = Some(Latency::of(times, count));
        Ok(())
    }

    fn label(
        &mut self,
        args: &SourceArgs,
        row: &Row,
        state: &str,
        scales: Vec<(String, Scale)>,
    ) -> Result<Labelled, Error> {
        let names: Vec<_> = scales.iter().map(|(name, _)| name.clone()).collect();
        let names: Vec<_> = names.iter().collect();
        let mut truths = Vec::new();
        for (name, scale) in scales {
            let Some((_, label)) = args.labels.find(&row.fields, &name, &names) else { continue };
            let truth = args
                .labels
                .read(&label, &name, &scale)
                .map_err(|reason| Error::Usage(format!("line {}: {reason}", row.line)))?;
            truths.extend(truth.map(|truth| (name, scale, truth)));
        }
        let group = row
            .fields
            .get("group")
            .filter(|_| is_request(&row.fields))
            .map(cell)
            .filter(|group| !group.is_empty());
        self.labelled_rows += 1;
        let number = self.labelled_rows;
        let group = group.map_or(number, |group| *self.groups.entry(group).or_insert(number));
        let excerpt: String = state.chars().take(EXCERPT_CHARACTERS).collect();
        Ok(Labelled { line: row.line, row: number, group, excerpt: excerpt.into(), truths })
    }

    fn add(
        &mut self,
        Labelled { line, row, group, excerpt, truths }: Labelled,
        probabilities: impl Fn(&str) -> Vec<f64>,
    ) {
        for (question, Scale { kind, options, .. }, truth) in truths {
            let sample = Sample {
                line,
                row,
                group,
                excerpt: Rc::clone(&excerpt),
                options,
                probabilities: probabilities(&question),
                truth,
            };
            match self
                .found
                .series
                .iter_mut()
                .find(|series| series.question == question && series.kind == kind)
            {
                Some(series) => series.samples.push(sample),
                None => self.found.series.push(Series { question, kind, samples: vec![sample] }),
            }
        }
    }

    fn reject(&mut self, line: usize, fault: &str) {
        self.found.bad_rows += 1;
        if self.found.bad_rows <= NAMED_FAULTS {
            terminal::notice(format!("line {line} is left out: {}", printable(fault)));
        }
    }

    fn check(&self, args: &SourceArgs, questions: Option<&QuestionFile>) -> Result<(), Error> {
        const WHERE: &str = "labels go in a column named after the question, or in one that --label QUESTION=COLUMN names";
        let has_samples = |name: &str| {
            self.found.series.iter().any(|series| subject(&series.question) == subject(name))
        };
        if self.found.bad_rows == self.found.rows {
            return self.found.verdict().and(Err(Error::Usage("the input has no rows".to_owned())));
        } else if self.found.series.is_empty() {
            return Err(Error::Usage(format!(
                "none of the {} rows has both a label and an answer; {WHERE}",
                self.found.rows
            )));
        }
        if let Some(name) = args.labels.named().find(|name| !has_samples(name)) {
            return Err(Error::Usage(format!(
                "a flag names {name:?}, which is no question with labels"
            )));
        }
        let has_a_yes = |name: &str| {
            let own = self
                .found
                .series
                .iter()
                .filter(|series| subject(&series.question) == subject(name));
            own.flat_map(|series| &series.samples).any(|sample| sample.truth == 1)
        };
        if let Some((name, label)) = args.labels.yeses().iter().find(|(name, _)| !has_a_yes(name)) {
            return Err(Error::Usage(format!("no row has the label {label:?} of --yes {name}")));
        }
        for name in questions
            .iter()
            .flat_map(|file| file.questions.keys())
            .filter(|name| !has_samples(name))
        {
            terminal::notice(format!("warning: no row has a label for {name:?}; {WHERE}"));
        }
        Ok(())
    }
}

/// The fields that must not reach the model in a whole row: labels, and earlier answers.
fn hidden(args: &SourceArgs, fields: &Fields, questions: &[&String]) -> Vec<String> {
    let is_saved = saved::is_saved(fields);
    fields
        .keys()
        .filter(|key| {
            args.labels.may_be_in(key, questions) || (is_saved && batch::is_own_field(key))
        })
        .cloned()
        .collect()
}
