//! One pass on its way through the layers.
//!
//! Most take a single step. A long bidirectional run cannot be cut into passes, since in every layer
//! its first token needs the keys of its last. It goes through in slices, a layer at a time, which
//! keeps each tensor and each wait as small as in any other pass.

use burn::tensor::Tensor;
use decider_core::plan::Pass;
use decider_kernels::Ops;

use super::torso::Activations;
use super::{Embedded, Model, Pools, matrix};

pub(crate) struct Flight {
    slices: Vec<(Pass, Option<Activations>)>,
    /// Steps taken. Each sweep over the slices stores the keys of one more layer.
    steps: usize,
    sweeps: usize,
}

impl Flight {
    pub fn new(pass: Pass, max_tokens: usize, model: &Model) -> Self {
        let slices: Vec<_> = pass.slices(max_tokens).into_iter().map(|pass| (pass, None)).collect();
        let sweeps = if slices.len() == 1 { 1 } else { model.config.storing_layers() + 1 };
        Self { slices, steps: 0, sweeps }
    }

    /// The tokens of the next step.
    pub fn slice(&self) -> &Pass {
        &self.slices[self.steps % self.slices.len()].0
    }

    /// Whether the next step needs their embeddings.
    pub fn is_entering(&self) -> bool {
        self.steps < self.slices.len()
    }

    pub fn is_done(&self) -> bool {
        self.steps == self.sweeps * self.slices.len()
    }

    /// Returns the head's features for the slice's reads, if it has any and this was its last step.
    pub fn step(
        &mut self,
        model: &Model,
        ops: &dyn Ops,
        embedded: Option<Embedded>,
        pools: &mut Pools,
    ) -> Option<Tensor<2>> {
        let (sweep, index) = (self.steps / self.slices.len(), self.steps % self.slices.len());
        let (pass, held) = &mut self.slices[index];
        self.steps += 1;
        let upload = |values| matrix(values, pass.tokens.len(), &model.device);
        let entered = embedded.map(|rows| (upload(rows.tokens), rows.per_layer.map(upload)));
        pools.reserve(ops, &model.config, 0..model.config.storing_layers(), pass);
        let entered = entered.map(|(hidden, rows)| model.torso.enter(ops, hidden, rows));
        let (input, first) = (entered.or(held.take())?, sweep.saturating_sub(1));
        if sweep + 1 < self.sweeps {
            *held = Some(model.torso.advance(ops, first..sweep, input, pass, pools));
            return None;
        }
        let read = model.torso.finish(ops, first, input, pass, pools)?;
        Some(model.head.features(ops, read))
    }
}
