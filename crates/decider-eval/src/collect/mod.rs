//! From a labelled file to samples: with a model's responses, or with answers that were saved.

mod examples;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use decider_core::{QuestionKind, Request, Response};
use indexmap::IndexMap;

use crate::labels::Scale;
use crate::rows::{Fields, Lookup, Row, cell, is_request};
use crate::samples::subject;
use crate::{Asking, Collected, Error, Labels, Notice, Sample, Series, batch, saved};

const EXCERPT_CHARACTERS: usize = 160;

/// Pairs the labels of a file's rows with answers. The crate's example shows it in use.
pub struct Collector<'a> {
    asking: Asking<'a>,
    labels: &'a Labels,
    notify: Box<dyn FnMut(Notice) + 'a>,
    found: Collected,
    labelled_rows: usize,
    groups: HashMap<String, usize>,
    /// For each question, how many answers were left out because a fit has learned from their rows.
    seen_by_fit: IndexMap<String, usize>,
}

/// A row's labels, while the row waits for its answers.
#[derive(Debug)]
pub struct Labelled {
    line: usize,
    row: usize,
    group: usize,
    excerpt: Arc<str>,
    truths: Vec<(String, Scale, usize)>,
}

impl<'a> Collector<'a> {
    /// A collector with no rows yet. It calls `notify` as soon as there is something to tell.
    pub fn new(asking: Asking<'a>, labels: &'a Labels, notify: impl FnMut(Notice) + 'a) -> Self {
        Self {
            asking,
            labels,
            notify: Box::new(notify),
            found: Collected::default(),
            labelled_rows: 0,
            groups: HashMap::new(),
            seen_by_fit: IndexMap::new(),
        }
    }

    /// Adds a row that holds its answers beside its labels (see [`is_saved`](crate::is_saved)).
    /// Answers from another model than before, or to other questions, are an error.
    pub fn add_saved(&mut self, row: &Row) -> Result<(), Error> {
        self.found.rows += 1;
        let Some(answers) = self.saved_answers(row)? else { return Ok(()) };
        self.found.truncated_rows += usize::from(
            row.fields.get("truncated").is_some_and(|cut| !cell(cut).eq_ignore_ascii_case("false")),
        );

        let questions = self.asking.questions;
        let wanted = answers
            .into_iter()
            .filter(|(name, _)| questions.is_none_or(|file| file.questions.contains_key(name)));
        let (scales, probabilities): (Vec<_>, HashMap<_, _>) =
            wanted.map(|(name, (scale, odds))| ((name.clone(), scale), (name, odds))).unzip();
        let hidden =
            self.hidden(&row.fields, &scales.iter().map(|(name, _)| name).collect::<Vec<_>>());
        let state = self.asking.state(row, &hidden).unwrap_or_default();
        let labelled = self.label(row, &cell(&state), scales)?;
        let flattered = saved::flattered(&row.fields);
        self.add_honest(labelled, |name| {
            (!flattered.iter().any(|own| own == name)).then(|| probabilities[name].clone())
        });
        Ok(())
    }

    /// The answers that `row` holds. `None` if it is left out for having none.
    fn saved_answers(&mut self, row: &Row) -> Result<Option<saved::Answers>, Error> {
        let questions = self.asking.questions;
        if questions.is_none()
            && let Some(name) = saved::numbered_question(&row.fields)
        {
            let reason = format!("a table does not name the levels of {name:?}; add --questions");
            return Err(Error::InvalidRow { line: row.line, reason });
        }
        let answers =
            match row.fault.clone().map_or_else(|| saved::answers(&row.fields, questions), Err) {
                Ok(answers) => answers,
                Err(fault) => {
                    self.leave_out(row.line, fault);
                    return Ok(None);
                }
            };
        let conflict = |what: &str| {
            Err(Error::InvalidRow { line: row.line, reason: format!("its answers are {what}") })
        };
        let id = row.fields.get("model_id").map(cell);
        if self.found.model.id.is_some() && id != self.found.model.id {
            return conflict("from another model than the rows before it");
        }
        self.found.model.id = id;
        let name = row.fields.get(batch::MODEL_NAME).map(cell).filter(|name| !name.is_empty());
        self.found.model.name = name.or(self.found.model.name.take());
        let mut asked = questions.iter().flat_map(|file| &file.questions);
        if let Some((name, _)) = asked.find(|(name, question)| {
            answers.get(*name).is_none_or(|(scale, _)| *scale.options != question.options())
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
        Ok(Some(answers))
    }

    /// Reads the labels of `rows`, and returns a request for each row that has any, with only its
    /// labelled questions. A bad label is so found before a model is loaded. Hand each [`Labelled`]
    /// back to [`add_response`](Self::add_response) or [`reject`](Self::reject).
    pub fn requests(&mut self, rows: &[Row]) -> Result<Vec<(Labelled, Request)>, Error> {
        let mut pending = Vec::new();
        for row in rows {
            let Some(mut request) = self.request(row)? else { continue };
            let labelled = self.label_request(row, &request)?;
            request
                .questions
                .retain(|name, _| labelled.truths.iter().any(|(known, ..)| known == name));
            pending.extend((!labelled.truths.is_empty()).then_some((labelled, request)));
        }
        Ok(pending)
    }

    /// The request of `row`, with all questions. `None` if the row is left out.
    fn request(&mut self, row: &Row) -> Result<Option<Request>, Error> {
        let files = self.asking.questions.into_iter();
        let names: Vec<_> = files.flat_map(|file| file.questions.keys()).collect();
        let hidden = self.hidden(&row.fields, &names);
        if self.found.rows == 0 && row.fault.is_none() {
            self.asking.check_first(row, &hidden)?.into_iter().for_each(&mut self.notify);
        }
        self.found.rows += 1;
        let request = self.asking.request(row, &hidden);
        Ok(request.map_err(|fault| self.leave_out(row.line, fault.message)).ok())
    }

    fn label_request(&mut self, row: &Row, request: &Request) -> Result<Labelled, Error> {
        let questions = request.questions.iter();
        let scales = questions.map(|(name, question)| (name.clone(), Scale::of(question)));
        self.label(row, &cell(&request.state), scales.collect())
    }

    /// Adds the `response` to a row's request. The row is left out if an answer is missing, or has
    /// another number of options than its question.
    pub fn add_response(&mut self, labelled: Labelled, response: &Response) {
        let probabilities = |name: &str| {
            response.answers.get(name).map(|answer| answer.probabilities()).unwrap_or_default()
        };
        let mut truths = labelled.truths.iter();
        match truths.find(|(name, scale, _)| probabilities(name).len() != scale.options.len()) {
            Some((name, ..)) => {
                self.leave_out(labelled.line, format!("its response does not answer {name}"))
            }
            None => {
                self.found.truncated_rows += usize::from(response.truncated.is_some());
                self.add_honest(labelled, |name| Some(probabilities(name)));
            }
        }
    }

    /// Leaves out a row that the model refused, for `reason`.
    pub fn reject(&mut self, labelled: Labelled, reason: String) {
        self.leave_out(labelled.line, reason);
    }

    /// The samples, unless there are none, or the [`Labels`] name something that no row has.
    pub fn finish(mut self) -> Result<Collected, Error> {
        for (question, rows) in std::mem::take(&mut self.seen_by_fit) {
            if self.found.series.iter().all(|series| series.question != question) {
                return Err(Error::OnlySeenRows { question });
            }
            (self.notify)(Notice::SeenByFit { question, rows });
        }
        let all = std::mem::take(&mut self.found.series);
        let labels = all.iter().flat_map(|series| {
            series.samples.iter().map(|sample| (series.question.as_str(), sample.truth == 1))
        });
        self.check(labels.collect())?;
        let mut collected = Collected { series: all, ..self.found };
        collected.series.iter_mut().for_each(|series| series.samples.sort_by_key(|own| own.row));
        // Wordings go side by side, in the order in which their subjects first come.
        let subjects: Vec<String> = match self.asking.questions {
            Some(file) => file.questions.keys().cloned().collect(),
            None => collected.series.iter().map(|series| series.question.clone()).collect(),
        };
        collected.series.sort_by_key(|series| {
            subjects.iter().position(|name| subject(name) == subject(&series.question))
        });
        Ok(collected)
    }

    fn label(
        &mut self,
        row: &Row,
        state: &str,
        scales: Vec<(String, Scale)>,
    ) -> Result<Labelled, Error> {
        let names: Vec<_> = scales.iter().map(|(name, _)| name.clone()).collect();
        let names: Vec<_> = names.iter().collect();
        let (fields, mut truths) = (Lookup::new(&row.fields), Vec::new());
        for (name, scale) in scales {
            let Some(label) = self.labels.find(&fields, &name, &names) else { continue };
            let truth = self.labels.read(&label, &name, &scale).map_err(|mut reason| {
                if scale.kind == QuestionKind::Noul {
                    reason += &format!("; --yes {}=LABEL says what is", subject(&name));
                }
                Error::InvalidRow { line: row.line, reason }
            })?;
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

    /// Adds a row's `probabilities` by question, one for each option. Return `None` for a question
    /// whose fit was trained on this row: the row is then left out of that question's measures.
    pub fn add_honest(
        &mut self,
        Labelled { line, row, group, excerpt, truths }: Labelled,
        probabilities: impl Fn(&str) -> Option<Vec<f64>>,
    ) {
        for (question, Scale { kind, options, .. }, truth) in truths {
            let Some(probabilities) = probabilities(&question) else {
                *self.seen_by_fit.entry(question).or_default() += 1;
                continue;
            };
            let sample = Sample {
                line,
                row,
                group,
                excerpt: Arc::clone(&excerpt),
                options,
                probabilities,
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

    fn leave_out(&mut self, line: usize, reason: String) {
        self.found.bad_rows += 1;
        (self.notify)(Notice::LeftOut { line, reason });
    }

    /// Refuses a file with no usable labels, and flags that name labels which it lacks. `labels`
    /// has each question that some row has a label for, with whether that label is a yes.
    fn check(&mut self, labels: HashSet<(&str, bool)>) -> Result<(), Error> {
        let found = &self.found;
        let of = |name: &str| -> Vec<bool> {
            let own = labels.iter().filter(|(question, _)| subject(question) == subject(name));
            own.map(|&(_, is_yes)| is_yes).collect()
        };
        if found.bad_rows == found.rows {
            return found.verdict().and(Err(Error::NoRows));
        } else if labels.is_empty() {
            return Err(Error::NoLabels { rows: found.rows });
        }
        if let Some(name) = self.labels.named().find(|name| of(name).is_empty()) {
            return Err(Error::UnlabelledQuestion { question: name.clone() });
        }
        let mut yeses = self.labels.yes.iter();
        if let Some((name, label)) = yeses.find(|(name, _)| !of(name).contains(&true)) {
            return Err(Error::UnusedYes { question: name.clone(), label: label.clone() });
        }
        let asked = self.asking.questions.into_iter().flat_map(|file| file.questions.keys());
        for name in asked.filter(|name| of(name).is_empty()) {
            (self.notify)(Notice::Unlabelled { question: name.clone() });
        }
        Ok(())
    }

    /// The fields that must not reach the model in a whole row: labels, and earlier answers.
    fn hidden(&self, fields: &Fields, questions: &[&String]) -> Vec<String> {
        let (is_saved, is_label) = (saved::is_saved(fields), self.labels.column_test(questions));
        let is_hidden = |key: &&String| is_label(key) || (is_saved && batch::may_be_own_field(key));
        fields.keys().filter(is_hidden).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use decider_core::{Answer, Json, Usage};

    use super::*;
    use crate::policy::Aims;
    use crate::rows::{InputOptions, Rows, StateSource};
    use crate::{Policy, QuestionFile};

    const QUESTIONS: &[u8] = b"spam: Is it spam?\nrude: Is it rude?";

    /// Answers each row of `table` with the probability in its text. A row without one gets a
    /// response with no answers.
    fn collect(table: &'static str) -> (Result<Collected, Error>, Vec<Notice>) {
        let questions = QuestionFile::parse("q.yaml", QUESTIONS).unwrap();
        let rows = Rows::new("rows.csv", table.as_bytes(), &InputOptions::default(), &[]).unwrap();
        let (labels, mut notices) = (Labels::default(), Vec::new());
        let asking = Asking::new(&rows, &StateSource::Auto, Some(&questions));
        let mut collector = Collector::new(asking, &labels, |notice| notices.push(notice));
        let rows: Vec<_> = rows.map(Result::unwrap).collect();
        let collected = collector.requests(&rows).and_then(|requests| {
            for (labelled, request) in requests {
                let Json::String(text) = &request.state else { panic!("a label was shown") };
                let answer = text.parse().map(|noul| ("spam".to_owned(), Answer::Noul { noul }));
                let usage = Usage { input_tokens: 1, output_tokens: 1 };
                let response = Response::new("m".into(), answer.into_iter().collect(), usage, None);
                collector.add_response(labelled, &response);
            }
            collector.finish()
        });
        (collected, notices)
    }

    #[test]
    fn a_response_that_lacks_its_answer_costs_one_row_and_is_reported() {
        let (collected, notices) = collect("text,spam\n0.75,yes\nnone,no\n0.5,\n");
        let collected = collected.unwrap();
        let [Sample { line: 2, truth: 1, probabilities, .. }] = &collected.series[0].samples[..]
        else {
            panic!("{collected:?}")
        };
        assert_eq!(probabilities, &[0.25, 0.75]);
        assert!(matches!(collected.verdict(), Err(Error::BadRows { bad: 1, rows: 3 })));
        let reason = "its response does not answer spam".to_owned();
        let question = "rude".to_owned();
        assert_eq!(notices, [Notice::LeftOut { line: 3, reason }, Notice::Unlabelled { question }]);
    }

    #[test]
    fn each_refusal_has_its_own_variant() {
        let refusal = |table| collect(table).0.unwrap_err();
        assert!(matches!(refusal("text,spam\n"), Error::NoRows));
        assert!(matches!(refusal("text,spam\n0.5,?\n"), Error::NoLabels { rows: 1 }));
        assert!(matches!(refusal("text,spam\n0.5,maybe\n"), Error::InvalidRow { line: 2, .. }));
    }

    #[test]
    fn a_policy_needs_its_model_and_cuts_midway_between_the_labels() {
        let table =
            "text,spam\n0.9,y\n0.9,y\n0.8,y\n0.8,y\n0.6,y\n0.4,n\n0.3,n\n0.2,n\n0.1,n\n0.1,n";
        let mut collected = collect(table).0.unwrap();
        let questions = QuestionFile::parse("q.yaml", QUESTIONS).unwrap();
        let fit = |collected: &Collected| Policy::fit(collected, &questions, &Aims::default());
        assert!(matches!(fit(&collected), Err(Error::NoModelId)));
        collected.model.id = Some("abc".to_owned());
        let rules = fit(&collected).unwrap().rules;
        assert_eq!((rules.len(), rules[0].name.as_str(), rules[0].act), (1, "spam", Some(0.5)));
    }
}
