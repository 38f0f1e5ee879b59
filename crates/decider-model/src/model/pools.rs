//! The memory that outlives a pass. Each layer has a *pool*: its KV cache with a row for each
//! token, or its recurrent states with a slot for each.

use std::ops::Range;

use burn::tensor::Tensor;
use decider_core::plan::Pass;
use decider_kernels::Ops;

use crate::torso::Family;

/// One pool per storing layer. They start empty, grow as passes need, and never shrink.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pools {
    layers: Vec<Option<Tensor<2>>>,
}

impl Pools {
    /// A key/value pool doubles until it has this many rows, and then grows by this many at a time,
    /// so that it is seldom copied.
    pub const ROW_STEP: usize = 512;

    /// Makes room, in the pools of `layers`, for every row and slot that `pass` names.
    pub fn reserve(
        &mut self,
        ops: &dyn Ops,
        torso: &dyn Family,
        layers: Range<usize>,
        pass: &Pass,
    ) {
        let rows = pass
            .key_rows()
            .next_power_of_two()
            .min(pass.key_rows().next_multiple_of(Self::ROW_STEP));
        let slots = pass.slots().max(1);
        self.layers.resize(torso.layers(), None);
        for index in layers {
            let pool = &mut self.layers[index];
            let needed = if torso.delta_net(index).is_some() { slots } else { rows };
            if pool.as_ref().is_none_or(|pool| pool.dims()[0] < needed) {
                *pool = Some(ops.pool(pool.take(), [needed, torso.pool_width(index)]));
            }
        }
    }

    /// Lends a layer's pool to `mix` and takes it back. `mix` holds the only handle, so it can
    /// write in place.
    pub fn with(
        &mut self,
        layer: usize,
        mix: impl FnOnce(Tensor<2>) -> (Tensor<2>, Tensor<2>),
    ) -> Tensor<2> {
        let (mixed, pool) =
            mix(self.layers[layer].take().expect("pools are reserved before a pass"));
        self.layers[layer] = Some(pool);
        mixed
    }

    /// A copy of the pools as they are now, which later passes do not change.
    pub fn snapshot(&self, ops: &dyn Ops) -> Self {
        let copy = |pool: &Tensor<2>| ops.pool(Some(pool.clone()), pool.dims());
        Self { layers: self.layers.iter().map(|pool| pool.as_ref().map(copy)).collect() }
    }

    pub fn bytes(&self) -> usize {
        self.layers.iter().flatten().map(|pool| 4 * pool.dims().iter().product::<usize>()).sum()
    }
}
