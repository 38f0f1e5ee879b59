//! Learning one question's correction, and judging whether it helps.

use decider_core::fit::{Correction, Marks, label_key, share_with_untaught};
use decider_core::{most_probable, softmax};

use super::Observation;
use super::descent::Problem;
use super::report::{MoreRows, Verdict};
use super::standard::Standard;
use super::validation::{FOLDS, Folds, validate};

/// The fewest different states from which anything is learned: two for each fold.
pub const MIN_ROWS: usize = 2 * FOLDS;
/// With fewer, a gain from more rows can hide in the noise.
const TELLING_ROWS: usize = 100;

/// Each row's probabilities.
pub(super) type Answers = Vec<Vec<f64>>;

pub(super) struct Learned {
    pub verdict: Verdict,
    /// Present if the verdict is to correct.
    pub correction: Option<Correction>,
    pub folds: Folds,
    /// Every row with its label.
    pub labels: Marks,
    /// The model's own answers.
    pub before: Answers,
    /// Each row's answer from a correction that has not seen it, if one was tried.
    pub held_out: Option<Answers>,
    pub more_rows: MoreRows,
    /// The options that no row has.
    pub untaught: Vec<String>,
}

pub(super) async fn learn<Pause: Future<Output = ()>>(
    options: &[String],
    rows: &[Observation],
    pause: &mut impl FnMut(f64) -> Pause,
) -> Learned {
    let is_taught = |&option: &usize| rows.iter().any(|row| row.target[option] > 0.0);
    let (taught, untaught): (Vec<_>, Vec<_>) = (0..options.len()).partition(is_taught);
    let mut learned = Learned {
        verdict: Verdict::TooFewRows,
        correction: None,
        folds: Folds::deal(rows),
        labels: rows
            .iter()
            .map(|row| label_key(row.key, &options[most_probable(&row.target)]))
            .collect(),
        before: rows.iter().map(|row| softmax(&row.reading.logits, 1.0)).collect(),
        held_out: None,
        more_rows: MoreRows::Unknown,
        untaught: untaught.iter().map(|&option| options[option].clone()).collect(),
    };
    let folds = &learned.folds;
    if folds.count < MIN_ROWS {
        return learned;
    } else if taught.len() < 2 {
        return Learned { verdict: Verdict::OneLabel, ..learned };
    }

    let standard = Standard::of(rows, folds);
    let by_option = |value: fn(&Observation, usize) -> f32| {
        taught.iter().flat_map(|&option| rows.iter().map(move |row| value(row, option))).collect()
    };
    let problem = Problem::new(
        rows.iter().flat_map(|row| standard.apply(row)).collect(),
        rows.len(),
        by_option(|row, option| row.reading.logits[option]),
        by_option(|row, option| row.target[option] as f32),
    );
    let validated = validate(&problem, folds, pause).await;

    let singles = single_labels(rows, folds);
    let untaught_shift = untaught_shift(folds, &learned.before, &untaught, singles);
    let answers = |logits: &[f32]| -> Answers {
        let answer = |(index, row): (usize, &Observation)| {
            let mut corrected = vec![None; options.len()];
            for (own, &option) in logits.chunks(rows.len()).zip(&taught) {
                corrected[option] = Some(own[index]);
            }
            softmax(&share_with_untaught(&row.reading.logits, &corrected, untaught_shift), 1.0)
        };
        rows.iter().enumerate().map(answer).collect()
    };
    let chosen = answers(&validated.chosen);
    // The rival is the model at its best temperature, so that a correction which merely softens
    // its answers is not taken for one that knows more.
    // While labels come only once, others are probably missing by chance. Lowering those looks like
    // a gain in every fold and is none, so the rival then lowers them too.
    let lowered = if singles > 0 { untaught_shift } else { 0.0 };
    let rival = |row: &Observation| {
        let mut logits = row.reading.logits.clone();
        decider_simd::math::scale(&mut logits, validated.own_sharpness);
        untaught.iter().for_each(|&option| logits[option] += lowered);
        softmax(&logits, 1.0)
    };
    let gain = Gain::of(rows, folds, &rows.iter().map(rival).collect(), &chosen);
    let helps = gain.standard_errors > needed_lead(folds.count) && gain.right_rows > -1e-3;
    let growth = Gain::of(rows, folds, &answers(&validated.from_half), &chosen);
    learned.more_rows =
        match growth.standard_errors > needed_lead(folds.count) && growth.right_rows > 1e-3 {
            true => MoreRows::Likely,
            false if folds.count < TELLING_ROWS => MoreRows::Unknown,
            false => MoreRows::Unlikely,
        };
    learned.held_out = Some(answers(&validated.unbiased));
    learned.verdict = if helps { Verdict::Corrected } else { Verdict::NoGain };
    learned.correction = helps.then(|| {
        let (parameters, sharpness) = (&validated.parameters, validated.sharpness);
        let (scale, options) = standard.weights(&problem, parameters, sharpness, options, &taught);
        let distilled = rows.iter().any(|row| row.is_soft);
        let labels = learned.labels.sample();
        Correction { rows: folds.count, distilled, labels, scale, untaught_shift, options }
    });
    learned
}

/// The standard errors by which a correction must lead. Twenty rows are often unlike the next ones
/// by chance, and with a lead of two, one such fit in thirty did harm on the development sets.
fn needed_lead(states: usize) -> f64 {
    (1.0 + (35.0 / states as f64).powi(2)).min(5.0)
}

/// How many options are the label of just one state.
fn single_labels(rows: &[Observation], folds: &Folds) -> usize {
    let mut counts = vec![0.0; rows[0].target.len()];
    for (row, weight) in rows.iter().zip(&folds.weights) {
        counts[most_probable(&row.target)] += weight;
    }
    counts.iter().filter(|count| count.round() == 1.0).count()
}

/// How far to lower the options that no row has. The next row has a new label about as often as a
/// label has come only once (the Good-Turing estimate), so they get that many rows, and one more.
fn untaught_shift(folds: &Folds, own: &Answers, untaught: &[usize], singles: usize) -> f32 {
    let expected = |shift: f32| {
        let of_row = |(answer, &weight): (&Vec<f64>, &f32)| {
            let share: f64 = untaught.iter().map(|&option| answer[option]).sum();
            let lowered = share * f64::from(shift.exp());
            f64::from(weight) * lowered / (lowered + 1.0 - share)
        };
        own.iter().zip(&folds.weights).map(of_row).sum::<f64>()
    };
    let mut shifts = (0..60_u8).map(|quarters| -0.25 * f32::from(quarters));
    shifts.find(|&shift| expected(shift) <= (singles + 1) as f64).unwrap_or(-15.0)
}

/// How much better one set of answers is than another. Copies of a state count once.
struct Gain {
    /// The mean fall of the cross-entropy, in units of its standard error.
    standard_errors: f64,
    /// How many more rows are right.
    right_rows: f64,
}

impl Gain {
    fn of(rows: &[Observation], folds: &Folds, from: &Answers, to: &Answers) -> Self {
        let (mut gains, mut right_rows) = (vec![0.0; folds.count], 0.0);
        for (index, row) in rows.iter().enumerate() {
            let weight = f64::from(folds.weights[index]);
            let likelihood = |answer: &[f64]| -> f64 {
                row.target.iter().zip(answer).map(|(target, p)| target * p.max(1e-12).ln()).sum()
            };
            let is_right = |answer| f64::from(most_probable(answer) == most_probable(&row.target));
            gains[folds.states[index]] +=
                weight * (likelihood(&to[index]) - likelihood(&from[index]));
            right_rows += weight * (is_right(&to[index]) - is_right(&from[index]));
        }
        let count = folds.count as f64;
        let mean = gains.iter().sum::<f64>() / count;
        let variance = gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0);
        // The floor keeps a gain that is only rounding from passing for a steady one.
        Self { standard_errors: mean / (variance / count).sqrt().max(1e-4), right_rows }
    }
}
