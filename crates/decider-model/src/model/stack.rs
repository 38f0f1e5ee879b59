//! Consecutive layers of a torso, with what the layer loop must know of each.

use std::ops::Range;

use decider_kernels::{RmsNorm, Rotary};

use crate::Error;
use crate::torso::{Family, Layer};
use crate::weights::Weights;

/// A range of layers. The engine stacks all of a torso's layers, and the converter one at a time.
#[derive(Debug)]
pub(super) struct Stack {
    pub layers: Vec<StackedLayer>,
    /// The distinct rotary schedules of the layers.
    pub rotaries: Vec<Rotary>,
    final_norm: Option<RmsNorm>,
}

#[derive(Debug)]
pub(super) struct StackedLayer {
    pub layer: Box<dyn Layer>,
    /// The number, in the whole torso, of the layer whose pool this one works on.
    pub pool_owner: usize,
    /// An index into the stack's `rotaries`.
    pub rotary: usize,
}

impl Stack {
    pub fn new(
        torso: &dyn Family,
        layers: Range<usize>,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let mut stack = Self { layers: Vec::new(), rotaries: Vec::new(), final_norm: None };
        for index in layers {
            let own = torso.rotary(index);
            let rotary =
                stack.rotaries.iter().position(|known| *known == own).unwrap_or_else(|| {
                    stack.rotaries.push(own);
                    stack.rotaries.len() - 1
                });
            let (layer, pool_owner) = (torso.layer(index, weights)?, torso.pool_owner(index));
            stack.layers.push(StackedLayer { layer, pool_owner, rotary });
        }
        Ok(stack)
    }

    pub fn ending_with(self, final_norm: Option<RmsNorm>) -> Self {
        Self { final_norm, ..self }
    }

    /// The norm that leads into the stack's layer `index`, or past the last layer, to the head.
    pub fn norm_before(&self, index: usize) -> Option<&RmsNorm> {
        self.layers.get(index).map_or(self.final_norm.as_ref(), |next| next.layer.input_norm())
    }
}
