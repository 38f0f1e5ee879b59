//! Choosing the penalty and the temperature by cross-validation.
//!
//! Every choice is made on answers to rows that were held out. The answers that are reported go one
//! step further: each fold gets the settings that the other folds chose.

use std::collections::HashMap;

use decider_core::most_probable;

use super::Observation;
use super::descent::{Descent, Problem, add_scaled};

pub(super) const FOLDS: usize = 5;
/// The penalties on the weights, strongest first. Each descent starts where the one before ended.
const PENALTIES: [f32; 6] = [4.0, 1.0, 0.25, 0.06, 0.015, 0.004];
/// The loss, in nats over all rows, that each weaker penalty must save. With few rows the best of
/// several is often only the luckiest.
const STEP_COST: f32 = 0.3;
/// The factors that are tried on the logits are `e^(step / 10)`, for these steps.
const SHARPNESS_STEPS: std::ops::RangeInclusive<i8> = -20..=12;
/// The precision of a normal prior on the logarithm of that factor.
const SHARPNESS_PENALTY: f32 = 4.0;
/// Rounds of descents: one for each penalty, one on half of the rows, and the last on all.
const ROUNDS: usize = PENALTIES.len() + 2;

/// How the rows of one question are dealt out.
pub(super) struct Folds {
    /// Each row's state, numbered in the order of dealing. Its fold is that number modulo [`FOLDS`].
    pub states: Vec<usize>,
    /// How many different states there are.
    pub count: usize,
    /// Each row's weight. The rows of one state have a weight of one together.
    pub weights: Vec<f32>,
}

impl Folds {
    /// Deals states by label and then by hash. So each fold gets its share of every label, copies of
    /// a text stay together, and the order of the file does not matter.
    pub fn deal(rows: &[Observation]) -> Self {
        let mut by_key: HashMap<u64, (usize, usize)> = HashMap::new();
        for row in rows {
            let (label, copies) = by_key.entry(row.key).or_insert((usize::MAX, 0));
            (*label, *copies) = (most_probable(&row.target).min(*label), *copies + 1);
        }
        let mut order: Vec<_> = by_key.iter().map(|(&key, &(label, _))| (label, key)).collect();
        order.sort_unstable();
        let number = |key: u64| order.partition_point(|&other| other < (by_key[&key].0, key));
        Self {
            states: rows.iter().map(|row| number(row.key)).collect(),
            count: order.len(),
            weights: rows.iter().map(|row| (by_key[&row.key].1 as f32).recip()).collect(),
        }
    }

    /// For each fold, the weights of the rows outside it, as far as `is_taken` takes their states.
    fn training(&self, is_taken: impl Fn(usize) -> bool) -> Vec<Vec<f32>> {
        let outside = |fold: usize| {
            let rows = self.states.iter().zip(&self.weights);
            let is_used = |state: usize| state % FOLDS != fold && is_taken(state);
            rows.map(|(&state, &weight)| if is_used(state) { weight } else { 0.0 }).collect()
        };
        (0..FOLDS).map(outside).collect()
    }
}

/// Logits of every row that nothing was learned from, and how they fare at each sharpness.
struct Trial {
    logits: Vec<f32>,
    /// For each sharpness: itself, and each fold's loss.
    losses: Vec<(f32, [f32; FOLDS])>,
}

impl Trial {
    fn of(problem: &Problem, folds: &Folds, logits: Vec<f32>) -> Self {
        let at = |step: i8| {
            let (sharpness, mut sums) = ((f32::from(step) / 10.0).exp(), [0.0; FOLDS]);
            for (row, loss) in problem.losses(&logits, sharpness).0.into_iter().enumerate() {
                sums[folds.states[row] % FOLDS] += folds.weights[row] * loss;
            }
            (sharpness, sums)
        };
        Self { losses: SHARPNESS_STEPS.map(at).collect(), logits }
    }

    /// Each row's logits from the `parameters` of its own fold.
    fn held_out(problem: &Problem, folds: &Folds, parameters: &[Vec<f32>]) -> Self {
        let each: Vec<_> = parameters.iter().map(|own| problem.logits(own)).collect();
        let own = |index: usize| each[folds.states[index % problem.rows] % FOLDS][index];
        Self::of(problem, folds, (0..problem.prior.len()).map(own).collect())
    }

    /// The lowest cost on all folds but `without`, and the sharpness that has it.
    fn best(&self, without: Option<usize>) -> (f32, f32) {
        let cost = |&(sharpness, sums): &(f32, [f32; FOLDS])| {
            let loss = sums.iter().sum::<f32>() - without.map_or(0.0, |fold| sums[fold]);
            (loss + SHARPNESS_PENALTY / 2.0 * sharpness.ln().powi(2), sharpness)
        };
        self.losses.iter().map(cost).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, 1.0))
    }

    /// Its logits at their best sharpness.
    fn sharpened(&self) -> Vec<f32> {
        let (_, sharpness) = self.best(None);
        self.logits.iter().map(|logit| sharpness * logit).collect()
    }
}

/// The index of the best of `trials` on all folds but `without`, and its sharpness.
fn choose(trials: &[Trial], without: Option<usize>) -> (usize, f32) {
    let cost = |index: usize| trials[index].best(without).0 + STEP_COST * index as f32;
    let index = (0..trials.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0);
    (index, trials[index].best(without).1)
}

/// What cross-validation found. Logits are `[options, rows]`, and all of them are held out.
pub(super) struct Validated {
    /// Learned from all rows.
    pub parameters: Vec<f32>,
    /// The factor on the logits of those parameters.
    pub sharpness: f32,
    /// At the chosen settings.
    pub chosen: Vec<f32>,
    /// At the same penalty, from half as many rows.
    pub from_half: Vec<f32>,
    /// Each fold's at the settings that the other folds chose. These are the ones to report.
    pub unbiased: Vec<f32>,
    /// The sharpness that suits the model's own logits best.
    pub own_sharpness: f32,
}

/// Awaits `pause`, with the share of the work that is done, after every step.
pub(super) async fn validate<Pause: Future<Output = ()>>(
    problem: &Problem,
    folds: &Folds,
    pause: &mut impl FnMut(f64) -> Pause,
) -> Validated {
    let (training, mut starts) = (folds.training(|_| true), vec![problem.origin(); FOLDS]);
    let (mut trials, mut means) = (Vec::<Trial>::new(), Vec::new());
    for (round, penalty) in PENALTIES.into_iter().enumerate() {
        starts = descend(problem, &training, penalty, starts, round, pause).await;
        let mut mean = problem.origin();
        starts.iter().for_each(|own| add_scaled(&mut mean, (FOLDS as f32).recip(), own));
        means.push(mean);
        trials.push(Trial::held_out(problem, folds, &starts));
        // Once the loss has clearly turned upwards, weaker penalties only overfit further.
        if matches!(&trials[..], [.., a, b] if b.best(None).0 > a.best(None).0 + 1.0) {
            break;
        }
    }
    let (index, sharpness) = choose(&trials, None);
    let choices: [_; FOLDS] = std::array::from_fn(|fold| choose(&trials, Some(fold)));
    let unbiased = |at: usize| {
        let (index, sharpness) = choices[folds.states[at % problem.rows] % FOLDS];
        sharpness * trials[index].logits[at]
    };
    let unbiased = (0..problem.prior.len()).map(unbiased).collect();

    let (half, origins) = (folds.training(|state| state % 2 == 0), vec![problem.origin(); FOLDS]);
    let from_half = descend(problem, &half, PENALTIES[index], origins, ROUNDS - 2, pause).await;
    let (all, start) = ([folds.weights.clone()], vec![means.swap_remove(index)]);
    let learned = descend(problem, &all, PENALTIES[index], start, ROUNDS - 1, pause).await;
    Validated {
        parameters: learned.concat(),
        sharpness,
        chosen: trials[index].sharpened(),
        from_half: Trial::held_out(problem, folds, &from_half).sharpened(),
        unbiased,
        own_sharpness: Trial::of(problem, folds, problem.prior.clone()).best(None).1,
    }
}

/// Runs a descent for each of `counts`, side by side on the machine's threads.
async fn descend<Pause: Future<Output = ()>>(
    problem: &Problem,
    counts: &[Vec<f32>],
    penalty: f32,
    starts: Vec<Vec<f32>>,
    round: usize,
    pause: &mut impl FnMut(f64) -> Pause,
) -> Vec<Vec<f32>> {
    let mut descents = Vec::new();
    for (counts, start) in counts.iter().zip(starts) {
        descents.push(Descent::new(problem, counts, penalty, start));
    }
    while !descents.iter().all(Descent::is_done) {
        let running = descents.iter_mut().filter(|descent| !descent.is_done());
        decider_simd::parallel::for_each(running, Descent::step);
        pause(round as f64 / ROUNDS as f64).await;
    }
    descents.into_iter().map(Descent::into_parameters).collect()
}
