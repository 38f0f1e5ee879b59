//! From a file to the examples of a fit: its labels, or the answers that `batch` saved in it.

use decider_core::Request;
use indexmap::IndexSet;

use super::{Collector, Labelled};
use crate::fit::{Example, Label};
use crate::rows::Row;
use crate::{Error, Notice, saved};

impl Labelled {
    /// The row as an example, with the state of its `request`.
    pub fn to_example(&self, request: Request) -> Example {
        let labels = self.truths.iter().map(|(name, _, truth)| (name, Label::Index(*truth)));
        let mut example = Example::new(request.state, labels);
        example.images = request.images;
        example
    }
}

impl Collector<'_> {
    /// The examples in `rows`, each with its line, and how many rows were bad.
    ///
    /// A question that no row has a label for takes the saved answers, where the rows have some. With
    /// `distil` every question does.
    pub fn examples(
        mut self,
        rows: &[Row],
        distil: bool,
    ) -> Result<(Vec<(usize, Example)>, usize), Error> {
        let mut read = Vec::new();
        for row in rows {
            let Some(request) = self.request(row)? else { continue };
            let mut answers = saved::Answers::new();
            if distil || saved::is_saved(&row.fields) {
                let Some(own) = self.saved_answers(row)? else { continue };
                answers = own;
                answers.retain(|name, _| request.questions.contains_key(name));
            }
            let labelled = match distil {
                true => self.label(row, "", Vec::new())?,
                false => self.label_request(row, &request)?,
            };
            read.push((row.line, labelled.to_example(request), answers));
        }
        let names = read.iter().flat_map(|(_, example, _)| example.labels.keys());
        let labelled: IndexSet<String> = names.cloned().collect();
        if !labelled.is_empty() && read.iter().any(|(.., answers)| !answers.is_empty()) {
            (self.notify)(Notice::Assumed(format!(
                "{:?} learn from their labels; --distil takes the saved answers instead",
                labelled.as_slice()
            )));
        }
        let mut examples = Vec::new();
        for (line, mut example, answers) in read {
            let taken = answers.into_iter().filter(|(name, _)| !labelled.contains(name));
            example
                .labels
                .extend(taken.map(|(name, (scale, odds))| (name, Label::soft(&scale, odds))));
            examples.extend((!example.labels.is_empty()).then_some((line, example)));
        }
        let labels = examples.iter().flat_map(|(_, example)| &example.labels);
        let found = labels.map(|(name, label)| (name.as_str(), *label == Label::Index(1)));
        self.check(found.collect())?;
        Ok((examples, self.found.bad_rows))
    }
}
