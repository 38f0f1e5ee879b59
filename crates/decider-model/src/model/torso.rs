//! The stack of layers.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_kernels::{Layout, Ops, RmsNorm, Rows};

use super::layer::{Layer, Stream};
use super::{Pools, Weights};
use crate::{Error, ModelConfig};

#[derive(Module, Debug)]
pub(super) struct Torso {
    layers: Vec<Layer>,
    norm: RmsNorm,
}

impl Torso {
    pub fn new(config: &ModelConfig, weights: &mut impl Weights) -> Result<Self, Error> {
        let layers = (0..config.layer_types.len()).map(|index| Layer::new(index, config, weights));
        Ok(Self {
            layers: layers.collect::<Result<_, _>>()?,
            norm: weights.rms_norm("norm", config.hidden_size, config)?,
        })
    }

    /// `[tokens, hidden]` embeddings to the `[reads, hidden]` final states, if any are read.
    pub fn forward(
        &self,
        ops: &dyn Ops,
        hidden: Tensor<2>,
        layout: &Layout,
        pools: &mut Pools,
    ) -> Option<Tensor<2>> {
        let (last, inner) = self.layers.split_last()?;
        let normed = ops.rms_norm(hidden.clone(), &self.layers[0].input_layernorm);
        let mut stream = Stream { hidden, normed };
        for (index, layer) in inner.iter().enumerate() {
            let mixed =
                pools.with(index, |pool| layer.mix(ops, stream.normed, pool, layout, Rows::All));
            stream =
                layer.finish(ops, mixed, stream.hidden, &self.layers[index + 1].input_layernorm);
        }

        // Later tokens need the last layer's keys and state, but nothing needs its output except
        // the readout.
        let mixed =
            pools.with(inner.len(), |pool| last.mix(ops, stream.normed, pool, layout, Rows::Read));
        layout.has_reads().then(|| {
            last.finish(ops, mixed, ops.select_reads(stream.hidden, layout), &self.norm).normed
        })
    }
}
