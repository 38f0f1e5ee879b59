//! The model one layer at a time, on the CPU kernels: for a converter, which never holds it whole.
//!
//! Activations are `[tokens, hidden]` on the host, in the order of [`Prompts::tokens`].

use std::collections::BTreeMap;

use burn::tensor::Tensor;
use decider_core::plan::{CacheLimits, Mask, Pass, Schedule, StateCache};
use decider_core::{Dialect, Prompt};
use decider_kernels::{Accelerator, Ops, RmsNorm};

use super::head::Head;
use super::sentence_head::SentenceHead;
use super::stack::Stack;
use super::walk::{Activations, Goal, Pace, Walk};
use super::{OptionMemory, Pools, Readings, Records, matrix, token_ids};
use crate::torso::{Stage, TorsoConfig};
use crate::{Error, ModelConfig, RunnerOptions};

/// Prompts cut into passes.
#[derive(Debug, Default)]
pub struct Prompts {
    passes: Vec<Pass>,
    /// For each token tree: its questions, and a pair for each row that they read, of the read's id
    /// and the row's index among all tokens.
    trees: Vec<(Readings, Vec<(usize, usize)>)>,
}

impl Prompts {
    /// Plans `prompts` for a decoder with `mask`. Only as many prompts share a token tree as fill
    /// one pass. Their common prefix then recurs in each pass, and keeps its weight in the
    /// statistics of GPTQ calibration.
    pub fn new<'a>(prompts: impl IntoIterator<Item = &'a Prompt>, mask: Mask) -> Self {
        Self::planned(prompts, (Dialect::Pointer, mask))
    }

    /// Like [`new`](Self::new), for a model of `config`, which may be a sentence encoder.
    pub fn of<'a>(prompts: impl IntoIterator<Item = &'a Prompt>, config: &ModelConfig) -> Self {
        Self::planned(prompts, (config.dialect, config.torso().mask()))
    }

    fn planned<'a>(prompts: impl IntoIterator<Item = &'a Prompt>, habits: (Dialect, Mask)) -> Self {
        let pass_tokens = RunnerOptions::default().pass_tokens;
        let length = |prompt: &Prompt| prompt.usage().input_tokens;
        let (mut all, mut prompts) = (Self::default(), prompts.into_iter().peekable());
        let (mut cache, mut rows) = (StateCache::new(CacheLimits { states: 0, tokens: 0 }), 0);
        while let Some(first) = prompts.next() {
            let (mut batch, mut tokens) = (vec![first], length(first));
            while let Some(next) =
                prompts.next_if(|next| tokens + length(next) <= pass_tokens.get())
            {
                tokens += length(next);
                batch.push(next);
            }
            let groups = batch.iter().flat_map(|prompt| &prompt.groups);
            let (readings, tree) =
                Readings::plan(groups, habits, &mut cache, &OptionMemory::default());
            let (mut schedule, mut reads) = (Schedule::new(tree, pass_tokens), Vec::new());
            while let Some(pass) = schedule.next_pass(&mut cache) {
                reads.extend(pass.reads.iter().map(|read| (read.id, rows + read.row as usize)));
                rows += pass.tokens.len();
                all.passes.push(pass);
            }
            all.trees.push((readings, reads));
        }
        all
    }

    /// The token of each row.
    pub fn tokens(&self) -> impl Iterator<Item = u32> {
        self.passes.iter().flat_map(token_ids)
    }
}

/// Tensors by their names in a model folder. A clone shares their memory.
#[derive(Clone)]
pub struct Weights(Records);

impl Default for Weights {
    fn default() -> Self {
        Self(Records::new(Accelerator::cpu().device()))
    }
}

impl Weights {
    /// Adds a tensor, or replaces the one of its name.
    pub fn set(&mut self, tensor: burn_pack::Tensor) -> Result<(), Error> {
        self.0.remove(&tensor.name);
        self.0.add_tensor(tensor).map_err(Error::InvalidModel)
    }
}

/// The activations of one pass inside one layer, which GPTQ calibration measures.
pub struct Trace {
    /// What each matrix was multiplied with: the mixer's two projections, then the MLP's.
    pub inputs: [Vec<f32>; 4],
    /// The residual stream after the mixer, and after the MLP.
    pub residuals: [Vec<f32>; 2],
    /// The rows that the readout needs.
    pub reads: Vec<usize>,
}

impl Trace {
    /// Copies from `activations` what the trace needs of the `stage` that has just finished.
    fn note(&mut self, stage: Stage, activations: &Activations) {
        let [input, hidden] =
            [&activations.input, &activations.hidden].map(|x| || values(x.clone()));
        match stage {
            Stage::Project => self.inputs[0] = input(),
            Stage::Mix => self.inputs[1] = input(),
            Stage::AddMixed => (self.inputs[2], self.residuals[0]) = (input(), hidden()),
            Stage::Gate => self.inputs[3] = input(),
            Stage::AddGated => self.residuals[1] = hidden(),
        }
    }
}

/// What a Gemma layer needs besides the previous layer's output: per-layer inputs and shared keys.
/// For other models it stays empty.
#[derive(Clone, Default)]
pub struct Carried {
    /// The per-layer inputs of each pass.
    per_layer: Vec<Tensor<2>>,
    /// By layer and pass: a copy of each pool that later layers read, as that pass left it.
    pools: BTreeMap<(usize, usize), Pools>,
}

impl Carried {
    /// Computes the per-layer inputs of `prompts`, from their `embedded` tokens and their `rows` of
    /// the per-layer table.
    pub fn new(
        config: &ModelConfig,
        mut weights: Weights,
        prompts: &Prompts,
        embedded: &[f32],
        rows: &[f32],
    ) -> Result<Self, Error> {
        let mut carried = Self::default();
        let Some(entry) = config.torso().entry(&mut weights.0)? else { return Ok(carried) };
        let mut first = 0;
        for pass in &prompts.passes {
            let count = pass.tokens.len();
            let own =
                |all: &[f32], width: usize| tensor(&all[first * width..][..count * width], width);
            let (hidden, rows) =
                (own(embedded, config.hidden_size), own(rows, config.per_layer_width()));
            carried
                .per_layer
                .extend(entry.forward(&Accelerator::cpu(), pass, hidden, Some(rows)).1);
            first += count;
        }
        Ok(carried)
    }
}

/// Applies to the `embedded` tokens of `prompts` whatever precedes the first layer, such as BERT's
/// positions and norm. The torso must have no per-layer table.
pub fn enter(
    config: &ModelConfig,
    mut weights: Weights,
    prompts: &Prompts,
    mut embedded: &mut [f32],
) -> Result<(), Error> {
    let Some(entry) = config.torso().entry(&mut weights.0)? else { return Ok(()) };
    for pass in &prompts.passes {
        let own;
        (own, embedded) = embedded.split_at_mut(pass.tokens.len() * config.hidden_size);
        entry.add_on_host(pass, own);
        let (hidden, _) =
            entry.forward(&Accelerator::cpu(), pass, tensor(own, config.hidden_size), None);
        own.copy_from_slice(&values(hidden));
    }
    Ok(())
}

/// The modules of a sentence encoder's head, each with the shape of its weight.
pub fn sentence_head_modules(hidden: usize) -> [(&'static str, [usize; 2]); 4] {
    SentenceHead::modules(hidden)
}

/// One layer of a torso, with its weights.
pub struct Layer {
    stack: Stack,
    index: usize,
    width: usize,
    torso: TorsoConfig,
}

impl Layer {
    /// Layer `index` of a model of `config`.
    pub fn new(config: &ModelConfig, index: usize, mut weights: Weights) -> Result<Self, Error> {
        let torso = config.torso();
        let stack = Stack::new(&*torso, index..index + 1, &mut weights.0)?;
        Ok(Self { stack, index, width: config.hidden_size, torso })
    }

    /// The residual stream after this layer. `carried` has been through all earlier layers, and
    /// `observe` is called with each pass.
    pub fn forward(
        &self,
        prompts: &Prompts,
        hidden: &[f32],
        carried: &mut Carried,
        mut observe: Option<&mut dyn FnMut(Trace)>,
    ) -> Vec<f32> {
        let &Self { ref stack, index, width, ref torso } = self;
        let (ops, owner) = (Accelerator::cpu(), torso.pool_owner(index));
        let is_read_later = (index + 1..torso.layers()).any(|at| torso.pool_owner(at) == index);
        let (mut pools, mut output) = (Pools::default(), Vec::with_capacity(hidden.len()));
        for (number, pass) in prompts.passes.iter().enumerate() {
            if owner == index {
                pools.reserve(&ops, &**torso, index..index + 1, pass);
            } else {
                pools = carried.pools[&(owner, number)].snapshot(&ops);
            }
            let input = tensor(&hidden[output.len()..][..pass.tokens.len() * width], width);
            let per_layer = carried.per_layer.get(number).cloned();
            let input = Activations::entering(&ops, stack, input, per_layer);
            let mut walk = Walk::new(stack, 0, Goal::AllRows, input);
            let mut trace = Trace {
                inputs: Default::default(),
                residuals: Default::default(),
                reads: pass.reads.iter().map(|read| read.row as usize).collect(),
            };
            walk.run(&ops, stack, pass, &mut pools, &Pace::UNBROKEN, |stage, activations| {
                if observe.is_some() {
                    trace.note(stage, activations);
                }
            });
            carried.pools.extend(is_read_later.then(|| ((index, number), pools.snapshot(&ops))));
            output.extend(values(walk.activations().hidden.clone()));
            if let Some(observe) = &mut observe {
                observe(trace);
            }
        }
        output
    }
}

/// The final norm and the head.
pub struct Readout {
    norm: Option<RmsNorm>,
    head: Head,
    width: usize,
}

impl Readout {
    /// The readout of a model of `config`.
    pub fn new(config: &ModelConfig, mut weights: Weights) -> Result<Self, Error> {
        Ok(Self {
            norm: config.torso().final_norm(&mut weights.0)?,
            head: Head::new(config, &mut weights.0)?,
            width: config.hidden_size,
        })
    }

    /// Each question's logits, from the residual stream after the last layer.
    pub fn logits(&self, prompts: &Prompts, hidden: &[f32]) -> Vec<Vec<f32>> {
        let (ops, width) = (Accelerator::cpu(), self.width);
        let reads = prompts.trees.iter().flat_map(|(_, reads)| reads);
        let read: Vec<_> = reads.map(|(_, row)| &hidden[row * width..][..width]).collect();
        let mut normed = tensor(&read.concat(), width);
        if let Some(norm) = &self.norm {
            normed = ops.rms_norm(normed, norm);
        }
        let features = values(self.head.features(&ops, normed));
        let mut rows = features.chunks_exact(features.len() / read.len());
        let logits = |(planned, reads): &(Readings, Vec<(usize, usize)>)| {
            let mut readings = planned.clone();
            reads.iter().zip(&mut rows).for_each(|(&(id, _), row)| readings.add(id, row));
            readings.finish(&self.head).into_iter().map(|reading| Some(reading?.logits))
        };
        prompts.trees.iter().flat_map(logits).flatten().collect()
    }
}

fn tensor(values: &[f32], width: usize) -> Tensor<2> {
    matrix(values.to_vec(), values.len() / width, Accelerator::cpu().device())
}

fn values(tensor: Tensor<2>) -> Vec<f32> {
    tensor.into_data().try_to_vec().expect("the CPU kernels give f32")
}
