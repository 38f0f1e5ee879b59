//! One pass on its way through the layers.
//!
//! Most passes take a single step. A long bidirectional run cannot be cut into passes, since in
//! every layer its first token needs the keys of its last. It goes through in slices, a layer at a
//! time, which keeps each tensor and each wait as small as in any other pass.
//!
//! A step is first *issued*, and *lands* once the device has been heard to finish it. A step that
//! was issued and never landed, because the caller stopped waiting, is issued again from its start.
//! That is safe because a pass never writes to the rows and slots that it starts from.

use burn::tensor::Tensor;
use decider_core::Dialect;
use decider_core::plan::Pass;
use decider_kernels::Ops;

use super::walk::{Activations, Goal, Pace, Walk};
use super::{Embedded, Model, Pools, matrix};

pub(crate) struct Flight {
    /// The pass's slices, each with the activations that its latest step left.
    slices: Vec<(Pass, Option<Activations>)>,
    /// Steps that have landed. Each sweep over the slices stores the keys of one more layer.
    steps: usize,
    sweeps: usize,
    /// The step that has been issued, wholly or in part, and has not landed.
    walk: Option<Walk>,
}

impl Flight {
    pub fn new(pass: Pass, max_tokens: usize, model: &Model) -> Self {
        let slices: Vec<_> = pass.slices(max_tokens).into_iter().map(|pass| (pass, None)).collect();
        let sweeps = if slices.len() == 1 { 1 } else { model.torso.storing_layers() + 1 };
        Self { slices, steps: 0, sweeps, walk: None }
    }

    /// The tokens of the next step.
    pub fn slice(&self) -> &Pass {
        &self.slices[self.steps % self.slices.len()].0
    }

    /// Whether the next call of [`issue`](Self::issue) needs the embeddings of the current slice.
    pub fn is_entering(&self) -> bool {
        self.steps < self.slices.len() && self.walk.as_ref().is_none_or(Walk::is_done)
    }

    pub fn is_done(&self) -> bool {
        self.steps == self.sweeps * self.slices.len()
    }

    /// Issues the next step, or as much of it as `pace` allows. Returns the head's features for the
    /// slice's reads, if it has any and has now been through every layer.
    pub fn issue(
        &mut self,
        model: &Model,
        ops: &dyn Ops,
        embedded: Option<Embedded>,
        pools: &mut Pools,
        pace: &Pace,
    ) -> Option<Tensor<2>> {
        let stopped = self.walk.take().filter(|walk| !walk.is_done());
        let mut walk = stopped.unwrap_or_else(|| self.begin(model, ops, embedded, pools));
        walk.run(ops, &model.stack, self.slice(), pools, pace, |_, _| ());
        let is_read = walk.is_done() && self.is_last_sweep() && !self.slice().reads.is_empty();
        let read = is_read.then(|| walk.activations().input.clone());
        self.walk = Some(walk);
        read.map(|read| model.head.features(ops, read))
    }

    /// Accepts the issued step as done. Call this only when the device has computed all of it.
    pub fn land(&mut self) {
        if let Some(walk) = self.walk.take_if(|walk| walk.is_done()) {
            let index = self.steps % self.slices.len();
            self.slices[index].1 = (!self.is_last_sweep()).then(|| walk.activations().clone());
            self.steps += 1;
        }
    }

    fn begin(
        &self,
        model: &Model,
        ops: &dyn Ops,
        embedded: Option<Embedded>,
        pools: &mut Pools,
    ) -> Walk {
        let (pass, held) = &self.slices[self.steps % self.slices.len()];
        let entered = embedded.map(|rows| {
            let upload = |values| matrix(values, pass.tokens.len(), &model.device);
            let (mut hidden, mut per_layer) = (upload(rows.tokens), rows.per_layer.map(upload));
            if let Some(entry) = &model.entry {
                (hidden, per_layer) = entry.forward(ops, pass, hidden, per_layer);
            }
            Activations::entering(ops, &model.stack, hidden, per_layer)
        });
        let input = entered.or_else(|| held.clone()).expect("a slice enters in its first step");
        let (storing, sweep) = (model.torso.storing_layers(), self.sweep());
        pools.reserve(ops, &*model.torso, 0..storing, pass);
        let goal = match model.config.dialect {
            _ if !self.is_last_sweep() => Goal::KeysOf(sweep),
            // Every row is read, so there is nothing to leave out of the last layer.
            Dialect::Sentences => Goal::AllRows,
            _ => Goal::ReadsFrom(storing - 1),
        };
        Walk::new(&model.stack, sweep.saturating_sub(1), goal, input)
    }

    fn sweep(&self) -> usize {
        self.steps / self.slices.len()
    }

    fn is_last_sweep(&self) -> bool {
        self.sweep() + 1 == self.sweeps
    }
}
