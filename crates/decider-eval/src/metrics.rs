//! Accuracy and the other measures. Each takes a weight for every sample, so that a bootstrap can
//! resample by changing the weights alone.

use decider_core::QuestionKind;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::{Sample, Series};

const BINS: usize = 10;
const Z_95: f64 = 1.959_963_984_540_054;
/// The fewest and the most bootstrap resamples. Large files get fewer: their intervals are narrow
/// anyway.
const RESAMPLES: [usize; 2] = [100, 1000];
const RESAMPLED_VALUES: usize = 50_000_000;

/// A value with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    /// The value on the rows as they are.
    pub value: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// The upper end of the interval.
    pub high: f64,
}

impl Estimate {
    /// A share, with Wilson's interval, which stays valid for few rows and near 0 and 1.
    pub fn share(hits: f64, count: f64) -> Option<Self> {
        let (value, z2) = (ratio(hits, count)?, Z_95 * Z_95);
        let centre = (hits + z2 / 2.0) / (count + z2);
        let reach = Z_95 * (hits * (1.0 - value) + z2 / 4.0).sqrt() / (count + z2);
        Some(Self { value, low: (centre - reach).max(0.0), high: (centre + reach).min(1.0) })
    }

    /// Two decimals with the interval, or a dash for what is not defined.
    pub fn spell(estimate: Option<Self>) -> String {
        estimate.map_or("-".to_owned(), |Self { value, low, high }| {
            format!("{value:.2} ({low:.2}-{high:.2})")
        })
    }
}

/// How well one question is answered. A measure is absent where it is not defined.
///
/// Precision, recall, F1 and AUROC are of yes for a yes/no question, and otherwise means over the options.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Measures {
    /// The share of rows whose most probable option is the label.
    pub accuracy: Option<Estimate>,
    /// Of the rows answered with an option, the share that has it as its label.
    pub precision: Option<Estimate>,
    /// Of the rows with a label, the share that is answered with it.
    pub recall: Option<Estimate>,
    /// The harmonic mean of precision and recall.
    pub f1: Option<Estimate>,
    /// The chance that an option is more probable in a row with that label than in a row without.
    pub auroc: Option<Estimate>,
    /// The mean squared error of the probabilities.
    pub brier: Option<Estimate>,
    /// The expected calibration error of the most probable option's probability, in ten bins.
    pub ece: Option<Estimate>,
    /// For a score: how far its expected level is from the label.
    pub mean_absolute_error: Option<Estimate>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Confusion {
    pub hits: f64,
    pub false_alarms: f64,
    pub misses: f64,
}

impl Confusion {
    pub fn add(&mut self, flagged: bool, positive: bool, weight: f64) {
        match (flagged, positive) {
            (true, true) => self.hits += weight,
            (true, false) => self.false_alarms += weight,
            (false, true) => self.misses += weight,
            (false, false) => {}
        }
    }

    pub fn precision(self) -> Option<Estimate> {
        Estimate::share(self.hits, self.hits + self.false_alarms)
    }

    pub fn recall(self) -> Option<Estimate> {
        Estimate::share(self.hits, self.hits + self.misses)
    }

    pub fn f1(self) -> Option<f64> {
        ratio(2.0 * self.hits, 2.0 * self.hits + self.false_alarms + self.misses)
    }
}

/// Measures `series`. The intervals come from a seeded bootstrap, so they repeat from run to run.
pub fn measure(series: &Series) -> Measures {
    let samples = &series.samples;
    let is_noul = series.kind == QuestionKind::Noul;
    let option_count = samples.first().map_or(0, |sample| sample.options.len());
    let groups = Groups::of(samples.iter().map(|sample| sample.group), option_count);
    let mean_of = |value: &dyn Fn(&Sample) -> f64| {
        let values: Vec<_> = samples.iter().map(value).collect();
        groups.bootstrap(|weights| mean(&values, weights))
    };

    // Classes go by name, since rows may have options of their own.
    let mut names = IndexSet::new();
    let mut class =
        |sample: &Sample, option: usize| names.insert_full(sample.options[option].clone()).0;
    let pairs: Vec<_> = samples
        .iter()
        .map(|sample| (class(sample, sample.top()), class(sample, sample.truth)))
        .collect();
    let confusions = |weights: &[f64]| {
        let mut all = vec![Confusion::default(); names.len()];
        for (&(top, truth), &weight) in pairs.iter().zip(weights) {
            all[top].add(true, top == truth, weight);
            all[truth].add(false, top != truth, weight);
        }
        all
    };
    let yes = |weights: &[f64]| {
        names.get_index_of("true").map_or(Confusion::default(), |yes| confusions(weights)[yes])
    };
    // The macro average over the classes that occur as a label or an answer. A class whose measure
    // is undefined counts as 0, as in scikit-learn.
    let averaged = |value: fn(Confusion) -> Option<f64>| {
        groups.bootstrap(|weights| {
            let seen = confusions(weights).into_iter().filter(|one| one.f1().is_some());
            average(seen.map(|one| value(one).unwrap_or(0.0)))
        })
    };
    let ones = vec![1.0; samples.len()];

    let ranked: Vec<_> = match series.options() {
        Some(options) => (usize::from(is_noul)..options.len())
            .map(|option| Ranking::of(samples, option))
            .collect(),
        None => Vec::new(),
    };
    let squared_error = |sample: &Sample| {
        let terms = sample.probabilities.iter().enumerate().skip(usize::from(is_noul));
        terms.map(|(option, p)| (p - f64::from(option == sample.truth)).powi(2)).sum()
    };
    let level_error = |sample: &Sample| {
        let expected: f64 =
            sample.probabilities.iter().enumerate().map(|(level, p)| level as f64 * p).sum();
        (expected - sample.truth as f64).abs()
    };
    let tops: Vec<_> =
        samples.iter().map(|sample| (sample.top_probability(), sample.is_right())).collect();
    Measures {
        accuracy: groups.share(tops.iter().map(|&(_, is_right)| is_right)),
        precision: if is_noul {
            yes(&ones).precision()
        } else {
            averaged(|one| Some(one.precision()?.value))
        },
        recall: if is_noul {
            yes(&ones).recall()
        } else {
            averaged(|one| Some(one.recall()?.value))
        },
        f1: if is_noul {
            groups.bootstrap(|weights| yes(weights).f1())
        } else {
            averaged(Confusion::f1)
        },
        auroc: groups.bootstrap(|weights| {
            average(ranked.iter().filter_map(|ranking| ranking.auroc(weights)))
        }),
        brier: mean_of(&squared_error),
        ece: groups.calibration_error(&tops),
        mean_absolute_error: (series.kind == QuestionKind::Score)
            .then(|| mean_of(&level_error))
            .flatten(),
    }
}

/// The accuracy of `other` less that of `first`, on the rows that both have.
pub fn accuracy_gain(first: &Series, other: &Series) -> Option<Estimate> {
    let right: IndexMap<_, _> =
        first.samples.iter().map(|sample| (sample.row, f64::from(sample.is_right()))).collect();
    let gain = |sample: &Sample| {
        Some((sample.group, f64::from(sample.is_right()) - right.get(&sample.row)?))
    };
    let (groups, gains): (Vec<_>, Vec<_>) = other.samples.iter().filter_map(gain).unzip();
    Groups::of(groups.into_iter(), 1).bootstrap(|weights| mean(&gains, weights))
}

/// One of ten equal bins of probability: the weighted sums of its stated and observed outcomes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bin {
    pub weight: f64,
    pub stated: f64,
    pub observed: f64,
}

/// Sorts `pairs` into bins. Each is a stated probability and its outcome, which may be a soft
/// label.
pub(crate) fn bins(pairs: &[(f64, impl Into<f64> + Copy)], weights: &[f64]) -> [Bin; BINS] {
    let mut bins = [Bin::default(); BINS];
    for (&(p, happened), weight) in pairs.iter().zip(weights) {
        let bin = &mut bins[((p * BINS as f64) as usize).min(BINS - 1)];
        bin.weight += weight;
        bin.stated += weight * p;
        bin.observed += weight * happened.into();
    }
    bins
}

/// The samples, sorted by one option's probability, lowest first. Each entry is that probability,
/// whether the option is the sample's label, and the sample's index.
struct Ranking(Vec<(f64, bool, usize)>);

impl Ranking {
    fn of(samples: &[Sample], option: usize) -> Self {
        let entry = |(index, sample): (usize, &Sample)| {
            (sample.probabilities[option], sample.truth == option, index)
        };
        let mut entries: Vec<_> = samples.iter().enumerate().map(entry).collect();
        entries.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self(entries)
    }

    /// The chance that a positive is above a negative, a tie counting half.
    fn auroc(&self, weights: &[f64]) -> Option<f64> {
        let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
        for tied in self.0.chunk_by(|a, b| a.0 == b.0) {
            let weight = |side: bool| {
                tied.iter()
                    .filter(|entry| entry.1 == side)
                    .map(|entry| weights[entry.2])
                    .sum::<f64>()
            };
            wins += weight(true) * (negatives + weight(false) / 2.0);
            positives += weight(true);
            negatives += weight(false);
        }
        ratio(wins, positives * negatives)
    }
}

/// Each sample's group, numbered from 0.
pub(crate) struct Groups {
    members: Vec<usize>,
    count: usize,
    resamples: usize,
}

impl Groups {
    pub fn of(groups: impl Iterator<Item = usize>, values_each: usize) -> Self {
        let mut numbers = IndexSet::new();
        let members: Vec<_> = groups.map(|group| numbers.insert_full(group).0).collect();
        let resamples = (RESAMPLED_VALUES / (members.len() * values_each).max(1))
            .clamp(RESAMPLES[0], RESAMPLES[1]);
        Self { members, count: numbers.len(), resamples }
    }

    /// The share of the samples that are `hits`.
    pub fn share(&self, hits: impl Iterator<Item = bool>) -> Option<Estimate> {
        let hits: Vec<f64> = hits.map(f64::from).collect();
        match self.count == self.members.len() {
            true => Estimate::share(hits.iter().sum(), hits.len() as f64),
            false => self.bootstrap(|weights| mean(&hits, weights)),
        }
    }

    /// The expected calibration error of `pairs`, one for each sample, as [`bins`] takes them.
    pub fn calibration_error(&self, pairs: &[(f64, impl Into<f64> + Copy)]) -> Option<Estimate> {
        self.bootstrap(|weights| {
            let gaps = bins(pairs, weights).map(|bin| (bin.stated - bin.observed).abs());
            ratio(gaps.iter().sum(), weights.iter().sum())
        })
    }

    /// A seeded percentile bootstrap over groups.
    fn bootstrap(&self, statistic: impl Fn(&[f64]) -> Option<f64>) -> Option<Estimate> {
        let value = statistic(&vec![1.0; self.members.len()])?;
        let mut random = fastrand::Rng::with_seed(1);
        let resample = |_| {
            let mut draws = vec![0.0; self.count];
            (0..self.count).for_each(|_| draws[random.usize(..self.count)] += 1.0);
            statistic(&self.members.iter().map(|&group| draws[group]).collect::<Vec<_>>())
        };
        let mut values: Vec<f64> = (0..self.resamples).filter_map(resample).collect();
        values.sort_by(f64::total_cmp);
        let tail = values.len() / 40;
        Some(Estimate { value, low: *values.get(tail)?, high: values[values.len() - 1 - tail] })
    }
}

fn mean(values: &[f64], weights: &[f64]) -> Option<f64> {
    ratio(
        values.iter().zip(weights).map(|(value, weight)| value * weight).sum(),
        weights.iter().sum(),
    )
}

fn average(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    ratio(sum, count)
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
