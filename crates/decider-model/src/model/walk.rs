//! The stack of layers.

use std::cell::OnceCell;
use std::ops::Range;

use burn::tensor::Tensor;
use decider_core::plan::Pass;
use decider_kernels::{Layout, Ops, RmsNorm, Rotary, Rows};

use super::gemma::PerLayerInput;
use super::layer::{Layer, Stream};
use super::{Pools, Weights};
use crate::{Error, LayerType, ModelConfig};

#[derive(Debug)]
pub(super) struct Torso {
    per_layer_input: Option<PerLayerInput>,
    layers: Vec<Layer>,
    norm: RmsNorm,
    /// For layers that see all tokens, and for sliding ones.
    rotaries: [Rotary; 2],
    config: ModelConfig,
}

/// The tokens of a pass between two layers.
pub(crate) struct Activations {
    stream: Stream,
    per_layer: Option<Tensor<2>>,
}

/// A pass under each of the torso's rotary schedules.
struct Layouts<'a>(&'a Pass, [OnceCell<Layout<'a>>; 2]);

impl Torso {
    pub fn new(config: &ModelConfig, weights: &mut impl Weights) -> Result<Self, Error> {
        let layers = (0..config.layer_types.len()).map(|index| Layer::new(index, config, weights));
        Ok(Self {
            layers: layers.collect::<Result<_, _>>()?,
            per_layer_input: PerLayerInput::new(config, weights)?,
            norm: weights.rms_norm("norm", config.hidden_size, config)?,
            rotaries: [LayerType::FullAttention, LayerType::SlidingAttention]
                .map(|layer| config.rotary(layer)),
            config: config.clone(),
        })
    }

    /// From `[tokens, hidden]` embeddings, and the tokens' rows of the per-layer table.
    pub fn enter(&self, ops: &dyn Ops, hidden: Tensor<2>, rows: Option<Tensor<2>>) -> Activations {
        let per_layer = self.per_layer_input.as_ref().zip(rows);
        let per_layer = per_layer.map(|(input, rows)| input.forward(ops, hidden.clone(), rows));
        let normed = ops.rms_norm(hidden.clone(), &self.layers[0].input_layernorm);
        Activations { stream: Stream { hidden, normed }, per_layer }
    }

    /// Runs `layers`, which come before the last storing one, and stores the keys of the next.
    pub fn advance(
        &self,
        ops: &dyn Ops,
        layers: Range<usize>,
        input: Activations,
        pass: &Pass,
        pools: &mut Pools,
    ) -> Activations {
        let layouts = Layouts(pass, Default::default());
        let output = self.run(ops, layers.clone(), input, &layouts, pools);
        self.mix(ops, layers.end, output.stream.normed.clone(), &layouts, Rows::Read, pools);
        output
    }

    /// Runs the layers from `first` on. Gives the `[reads, hidden]` final states, if any are read.
    pub fn finish(
        &self,
        ops: &dyn Ops,
        first: usize,
        input: Activations,
        pass: &Pass,
        pools: &mut Pools,
    ) -> Option<Tensor<2>> {
        let (last, layouts) = (self.config.storing_layers() - 1, Layouts(pass, Default::default()));
        let Activations { stream, per_layer } = self.run(ops, first..last, input, &layouts, pools);

        // Later tokens need this layer's keys and state. What comes after, only the readout needs.
        let mixed = self.mix(ops, last, stream.normed, &layouts, Rows::Read, pools);
        let layout = Some(self.layout(last, &layouts)).filter(|layout| layout.has_reads())?;
        let per_layer = per_layer.map(|all| ops.select_reads(all, layout));
        let (hidden, norm) = (ops.select_reads(stream.hidden, layout), self.norm_after(last));
        let stream = self.layers[last].finish(ops, mixed, hidden, per_layer.as_ref(), norm);
        if last + 1 == self.layers.len() {
            return Some(stream.normed);
        }
        let (reads, sharing) = (pass.reads_only(), last + 1..self.layers.len());
        let (read, layouts) =
            (Activations { stream, per_layer }, Layouts(&reads, Default::default()));
        Some(self.run(ops, sharing, read, &layouts, pools).stream.normed)
    }

    fn run(
        &self,
        ops: &dyn Ops,
        layers: Range<usize>,
        Activations { mut stream, per_layer }: Activations,
        layouts: &Layouts,
        pools: &mut Pools,
    ) -> Activations {
        for index in layers {
            let mixed = self.mix(ops, index, stream.normed, layouts, Rows::All, pools);
            let norm = self.norm_after(index);
            stream = self.layers[index].finish(ops, mixed, stream.hidden, per_layer.as_ref(), norm);
        }
        Activations { stream, per_layer }
    }

    fn mix(
        &self,
        ops: &dyn Ops,
        index: usize,
        normed: Tensor<2>,
        layouts: &Layouts,
        rows: Rows,
        pools: &mut Pools,
    ) -> Tensor<2> {
        let (layer, layout) = (&self.layers[index], self.layout(index, layouts));
        pools.with(self.config.pool_owner(index), |pool| layer.mix(ops, normed, pool, layout, rows))
    }

    fn layout<'l, 'a>(&self, index: usize, layouts: &'l Layouts<'a>) -> &'l Layout<'a> {
        let kind = usize::from(self.config.layer_types[index] == LayerType::SlidingAttention);
        layouts.1[kind].get_or_init(|| Layout::new(layouts.0, &self.rotaries[kind]))
    }

    fn norm_after(&self, index: usize) -> &RmsNorm {
        self.layers.get(index + 1).map_or(&self.norm, |next| &next.input_layernorm)
    }
}
