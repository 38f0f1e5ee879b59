//! Collects the rows that the head needs as passes compute them, until each question has enough for
//! its logits.

use std::collections::HashMap;

use decider_core::fit::Reading;
use decider_core::plan::{Mask, QuestionReads, QuestionTexts, StateCache, Texts, TokenTree};
use decider_core::{Dialect, PromptGroup};

use super::head::Head;
use crate::ModelConfig;

/// A cache of the mean embeddings of options from earlier requests. An option's mean depends only
/// on its own tokens, so a program that asks the same questions of many states computes each once.
#[derive(Debug, Default)]
pub(crate) struct OptionMemory {
    means: HashMap<Vec<u32>, Vec<f32>>,
    capacity: usize,
}

impl OptionMemory {
    /// The most options that are kept: sixteen choices of the largest size, or 6 MB for `mini`.
    const MOST: usize = 4096;

    /// An empty cache, which keeps nothing if `is_on` is false.
    pub fn new(is_on: bool) -> Self {
        Self { means: HashMap::new(), capacity: if is_on { Self::MOST } else { 0 } }
    }

    pub fn clear(&mut self) {
        self.means.clear();
    }

    /// Stores an option's mean. A full cache is emptied first, so the options in use are computed
    /// once more.
    fn keep(&mut self, ids: &[u32], mean: &[f32]) {
        if self.capacity > 0 && !self.means.contains_key(ids) {
            if self.means.len() == self.capacity {
                self.clear();
            }
            self.means.insert(ids.to_vec(), mean.to_vec());
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Readings {
    questions: Questions,
    /// The features collected so far, indexed by the read's id.
    means: Vec<Mean>,
}

#[derive(Debug, Clone)]
enum Questions {
    /// A decoder reads single rows: the answer's and each option's.
    Rows(Vec<QuestionReads>),
    /// An encoder reads every row of each text.
    Texts(Texts),
}

/// The mean of the features of some rows, which may come from several passes.
#[derive(Debug, Clone)]
struct Mean {
    /// The sum of the rows so far. It becomes their mean when no row is missing.
    values: Vec<f32>,
    rows: usize,
    missing: usize,
}

impl Mean {
    fn of(rows: usize) -> Self {
        Self { values: Vec::new(), rows, missing: rows }
    }

    fn get(&self) -> Option<&[f32]> {
        (self.missing == 0).then_some(&self.values)
    }
}

impl Readings {
    /// Plans `groups` for a model of `dialect` whose torso has `mask`.
    pub fn plan<'g>(
        groups: impl IntoIterator<Item = &'g PromptGroup>,
        (dialect, mask): (Dialect, Mask),
        states: &mut StateCache,
        options: &OptionMemory,
    ) -> (Self, TokenTree) {
        if dialect != Dialect::Sentences {
            let tree = TokenTree::new(groups, mask, states);
            let questions = Questions::Rows(tree.questions().to_vec());
            return (Self { questions, means: vec![Mean::of(1); tree.reads()] }, tree);
        }
        let (texts, tree) = Texts::plan(groups, |ids| options.means.contains_key(ids));
        let mut means: Vec<_> = texts.lengths.iter().copied().map(Mean::of).collect();
        for (ids, mean) in texts.options.iter().zip(&mut means) {
            if let Some(known) = options.means.get(ids) {
                (mean.values, mean.missing) = (known.clone(), 0);
            }
        }
        (Self { questions: Questions::Texts(texts), means }, tree)
    }

    /// Adds the features of one row to the read `id`. Each row must be given exactly once.
    pub fn add(&mut self, id: usize, features: &[f32]) {
        let mean = &mut self.means[id];
        if mean.values.is_empty() {
            mean.values = features.to_vec();
        } else {
            decider_simd::math::add(&mut mean.values, features);
        }
        mean.missing -= 1;
        if mean.missing == 0 {
            decider_simd::math::scale(&mut mean.values, (mean.rows as f32).recip());
        }
    }

    /// How many questions have had all of their rows computed.
    pub fn answered(&self) -> usize {
        // One read stands for all of a question's: the answer's row is a decoder's last, and an
        // encoder computes options before any window.
        let is_read = |id: usize| self.means[id].missing == 0;
        match &self.questions {
            Questions::Rows(all) => all.iter().filter(|reads| is_read(reads.answer)).count(),
            Questions::Texts(texts) => {
                let is_done = |own: &&QuestionTexts| own.windows.iter().all(|&[_, id]| is_read(id));
                texts.questions.iter().filter(is_done).count()
            }
        }
    }

    /// Puts the options that have been computed into `memory`.
    pub fn remember(&self, memory: &mut OptionMemory) {
        let Questions::Texts(texts) = &self.questions else { return };
        for (ids, mean) in texts.options.iter().zip(&self.means) {
            if let Some(mean) = mean.get().filter(|mean| mean.iter().all(|x| x.is_finite())) {
                memory.keep(ids, mean);
            }
        }
    }

    /// The logits and the hidden states of each question that is answered.
    pub(super) fn finish(&self, head: &Head) -> Vec<Option<Reading>> {
        let read = |id: usize| self.means[id].get();
        match &self.questions {
            Questions::Rows(all) => {
                let reading = |reads: &QuestionReads| {
                    let answer = read(reads.answer)?;
                    let options: Vec<_> =
                        reads.options.iter().map(|&id| read(id)).collect::<Option<_>>()?;
                    let logits = options.iter().enumerate();
                    let logits = logits.map(|(number, own)| head.logit(answer, number, own));
                    let mut features = vec![answer.to_vec()];
                    // Only a pointer head reads the options' rows. Version 2's readout has none.
                    features.extend(matches!(head, Head::Pointer(_)).then(|| sum(&options)));
                    Some(Reading::new(logits.collect(), features))
                };
                all.iter().map(reading).collect()
            }
            Questions::Texts(texts) => {
                let reading = |own: &QuestionTexts| {
                    let Head::Sentences(head) = head else { return None };
                    let window =
                        |&[state, question]: &[_; 2]| Some([read(state)?, read(question)?]);
                    let windows: Vec<_> = own.windows.iter().map(window).collect::<Option<_>>()?;
                    let option = |&(id, role): &(usize, _)| Some((read(id)?, role));
                    let options: Option<Vec<_>> = own.options.iter().map(option).collect();
                    let (states, questions): (Vec<_>, Vec<_>) =
                        windows.iter().map(|&[state, question]| (state, question)).unzip();
                    let features = vec![sum(&states), sum(&questions)];
                    Some(Reading::new(head.logits(&windows, &options?), features))
                };
                texts.questions.iter().map(reading).collect()
            }
        }
    }
}

/// The length of all of a [`Reading`]'s features, for a model of `config`.
pub(crate) fn feature_count(config: &ModelConfig) -> usize {
    match config.dialect {
        // The answer's row and the sum of the options' rows, each as a query and as a key.
        Dialect::Pointer => 4 * config.pointer_dim,
        Dialect::Sentences => 2 * config.hidden_size,
        _ => config.hidden_size,
    }
}

fn sum(rows: &[&[f32]]) -> Vec<f32> {
    let mut total = vec![0.0; rows.first().map_or(0, |row| row.len())];
    rows.iter().for_each(|row| decider_simd::math::add(&mut total, row));
    total
}
