//! Which tensors deserve 8 bits: measured on prompts that the rounding has not seen.
//!
//! The rounding error of each pair of layers is carried through the rest of the unrounded model to
//! the logits. The damage is then shared among their matrices by the error that each makes at once.

use decider_kernels::Format;
use decider_model::stepwise::{Carried, Layer, Prompts, Readout};

use super::layer::energy;
use crate::storage::Storage;

/// How many layers share one disturbed stream. Neighbouring layers spread their errors alike, and
/// each stream costs a forward pass.
pub(super) const LAYERS_PER_STREAM: usize = 2;

/// Something that could be stored in 8 bits.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Candidate {
    Matrix(String),
    /// A band of the embedding: the rows from the end of the previous band up to this index.
    Rows(usize),
}

/// A candidate, with its number of weights.
pub(super) type Sized = (Candidate, usize);

/// The probes' residual stream with one source of error in it.
struct Disturbed {
    hidden: Vec<f32>,
    carried: Carried,
    /// The rounded tensors behind this stream's error, each with its share of it.
    causes: Vec<(Sized, f32)>,
}

pub(super) struct Probes {
    pub prompts: Prompts,
    hidden: Vec<f32>,
    carried: Carried,
    width: usize,
    disturbed: Vec<Disturbed>,
}

impl Probes {
    pub fn new(prompts: Prompts, hidden: Vec<f32>, carried: Carried, width: usize) -> Self {
        Self { prompts, hidden, carried, width, disturbed: Vec::new() }
    }

    /// Adds a disturbed stream: the input of the first layer when only `cause` is rounded.
    pub fn disturb_entry(&mut self, cause: Sized, hidden: Vec<f32>, carried: Carried) {
        self.disturbed.push(Disturbed { hidden, carried, causes: vec![(cause, 1.0)] });
    }

    /// Takes every stream through `layer`, which is number `index`, and follows the errors of its
    /// `variants`, in each of which one matrix is rounded.
    pub fn advance(&mut self, index: usize, layer: &Layer, variants: Vec<(Sized, Layer)>) {
        let before = self.carried.clone();
        let exact = layer.forward(&self.prompts, &self.hidden, &mut self.carried, None);
        for stream in &mut self.disturbed {
            stream.hidden = layer.forward(&self.prompts, &stream.hidden, &mut stream.carried, None);
        }
        let shared = self.disturbed.pop_if(|_| !index.is_multiple_of(LAYERS_PER_STREAM));
        let mut stream = shared.unwrap_or_else(|| Disturbed {
            hidden: exact.clone(),
            carried: self.carried.clone(),
            causes: Vec::new(),
        });
        for (candidate, variant) in variants {
            let mut error = variant.forward(&self.prompts, &self.hidden, &mut before.clone(), None);
            error.iter_mut().zip(&exact).for_each(|(value, exact)| *value -= exact);
            stream.hidden.iter_mut().zip(&error).for_each(|(value, error)| *value += error);
            let rows = error.chunks_exact(self.width).zip(exact.chunks_exact(self.width));
            stream.causes.push((candidate, rows.map(|(e, row)| energy(e) / energy(row)).sum()));
        }
        self.disturbed.push(stream);
        self.hidden = exact;
    }

    /// Each candidate's damage: its share of the change in each question's logits, summed over the
    /// questions. Shares are summed because a model sometimes amplifies one small error, and that
    /// question would otherwise dominate.
    pub fn damages(self, readout: &Readout) -> Vec<(Sized, f32)> {
        let exact = readout.logits(&self.prompts, &self.hidden);
        let spreads = |stream: &Disturbed| -> Vec<f32> {
            let found = readout.logits(&self.prompts, &stream.hidden);
            found.iter().zip(&exact).map(|(found, exact)| spread(found, exact)).collect()
        };
        // The change in the logits, by stream and then by question.
        let spreads: Vec<_> = self.disturbed.iter().map(spreads).collect();
        let total = |question: usize| spreads.iter().fold(1e-30, |sum, own| sum + own[question]);
        let mut damages = Vec::new();
        for (Disturbed { causes, .. }, own) in self.disturbed.into_iter().zip(&spreads) {
            let damage: f32 = own.iter().enumerate().map(|(at, spread)| spread / total(at)).sum();
            let whole: f32 = causes.iter().map(|(_, share)| share).sum();
            damages.extend(causes.into_iter().map(|(one, share)| (one, damage * share / whole)));
        }
        damages
    }
}

/// The variance of `found − exact`. A shift of all logits alike changes no probability.
fn spread(found: &[f32], exact: &[f32]) -> f32 {
    let changes = || found.iter().zip(exact).map(|(found, exact)| found - exact);
    let mean = changes().sum::<f32>() / exact.len() as f32;
    changes().map(|change| (change - mean).powi(2)).sum::<f32>() / exact.len() as f32
}

/// Spends up to `budget` bytes on the candidates with the most damage per weight, which get 8 bits.
pub(super) fn widen(mut damages: Vec<(Sized, f32)>, mut budget: usize, storage: &mut Storage) {
    let worth = |((_, weights), damage): &(Sized, f32)| damage / *weights as f32;
    damages.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    let extra = |weights: usize| Format::Q8.bytes(weights) - Format::Q4.bytes(weights);
    let mut bands: Vec<_> = damages
        .iter()
        .filter_map(|((one, weights), _)| match one {
            Candidate::Rows(end) => Some((*end, *weights)),
            Candidate::Matrix(_) => None,
        })
        .collect();
    bands.sort_unstable();
    for ((candidate, weights), _) in damages {
        // The embedding's 8-bit rows must be its first, so a band also pays for the bands before
        // it.
        let cost = match candidate {
            Candidate::Matrix(_) => extra(weights),
            Candidate::Rows(end) => {
                let needed =
                    bands.iter().filter(|band| (storage.widened_rows + 1..=end).contains(&band.0));
                needed.map(|band| extra(band.1)).sum()
            }
        };
        let Some(left) = budget.checked_sub(cost) else { continue };
        budget = left;
        match candidate {
            Candidate::Rows(end) => storage.widened_rows = storage.widened_rows.max(end),
            Candidate::Matrix(name) => {
                storage.rounded.remove(&name);
                storage.widened.insert(name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_goes_to_the_most_damage_a_weight_and_is_never_passed() {
        let matrix =
            |name: &str, weights, damage| ((Candidate::Matrix(name.into()), weights), damage);
        let damages = vec![
            matrix("large", 6400, 100.0),
            matrix("mild", 64, 0.1),
            matrix("small", 64, 2.0),
            ((Candidate::Rows(2), 64), 0.0),
            ((Candidate::Rows(4), 64), 0.5),
        ];
        // Each 64 weights cost 32 bytes more: `small`, then both bands, and nothing is left.
        let mut storage = Storage::nearest(Format::Q4);
        widen(damages, 100, &mut storage);
        assert_eq!(
            (Vec::from_iter(storage.widened), storage.widened_rows),
            (vec!["small".into()], 4)
        );
    }
}
