//! What `tune` warns of. A choice has a rule for each option, so one cause can come dozens of times.

use indexmap::IndexMap;

/// A cause that holds for at least this many of a question's rules is reported once for all of
/// them.
const SUMMED_FROM: usize = 3;
/// How many of those rules' options are named.
const NAMED_OPTIONS: usize = 5;

/// For each question and cause, the options that it holds for, each with its own sentence.
#[derive(Default)]
pub(super) struct Warnings(IndexMap<(String, String), Vec<(String, String)>>);

impl Warnings {
    /// Adds a warning. `cause` has no figures, so that options can be grouped by it; `sentence` has
    /// them.
    pub fn add(&mut self, question: &str, option: &str, cause: String, sentence: String) {
        let own = self.0.entry((question.to_owned(), cause)).or_default();
        own.push((option.to_owned(), sentence));
    }

    pub fn into_sentences(self) -> Vec<String> {
        let mut sentences = Vec::new();
        for ((question, cause), own) in self.0 {
            if own.len() < SUMMED_FROM {
                sentences.extend(own.into_iter().map(|(_, sentence)| sentence));
                continue;
            }
            let named: Vec<_> =
                own.iter().take(NAMED_OPTIONS).map(|(option, _)| &**option).collect();
            let (named, more) =
                (named.join(", "), if own.len() > named.len() { ", …" } else { "" });
            sentences
                .push(format!("{question}: for {} options ({named}{more}), {cause}", own.len()));
        }
        sentences
    }
}
