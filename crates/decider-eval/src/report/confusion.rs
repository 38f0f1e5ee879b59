//! Which labels get which answers.

use serde::Serialize;

use crate::Series;
use crate::metrics::Estimate;

/// The confusion matrix of a question whose options are the same in every row.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ConfusionMatrix {
    /// One report for each option, in the question's order.
    pub options: Vec<OptionReport>,
    /// `counts[label][answer]` rows have that label and that most probable option.
    pub counts: Vec<Vec<usize>>,
}

/// How well one option is answered.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OptionReport {
    /// The option's name.
    pub option: String,
    /// How many rows have it as their label.
    pub labelled: usize,
    /// Of the rows answered with it, the share that has it as its label.
    pub precision: Option<Estimate>,
    /// Of the rows with this label, the share that is answered with it.
    pub recall: Option<Estimate>,
}

impl ConfusionMatrix {
    pub(super) fn of(series: &Series) -> Option<Self> {
        let names = series.options()?;
        let mut counts = vec![vec![0; names.len()]; names.len()];
        series.samples.iter().for_each(|sample| counts[sample.truth][sample.top()] += 1);
        let report = |(index, option): (usize, &String)| {
            let labelled: usize = counts[index].iter().sum();
            let answered: usize = counts.iter().map(|answers| answers[index]).sum();
            let [precision, recall] = [answered, labelled]
                .map(|all| Estimate::share(counts[index][index] as f64, all as f64));
            OptionReport { option: option.clone(), labelled, precision, recall }
        };
        Some(Self { options: names.iter().enumerate().map(report).collect(), counts })
    }

    /// The wrong answers that the rows with the label `index` got, each with its count, most first.
    pub fn mistaken_for(&self, index: usize) -> Vec<(&str, usize)> {
        let answers = self.options.iter().zip(&self.counts[index]).enumerate();
        let wrong = answers.filter(|&(answer, (_, &count))| answer != index && count > 0);
        let mut wrong: Vec<_> = wrong.map(|(_, (own, &count))| (&*own.option, count)).collect();
        wrong.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        wrong
    }
}
