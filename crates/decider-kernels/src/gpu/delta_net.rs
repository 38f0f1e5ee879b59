//! Gated DeltaNet in three dispatches. Only the middle one, the recurrence, is sequential.

use burn_cubecl::tensor::CubeTensor;

use super::{Context, Launch, Shader, dims, fours, output, params, tables};
use crate::{DeltaNetCore, Layout};

/// Value columns whose state one workgroup of the recurrence holds.
const COLUMNS: usize = 16;

pub(super) fn mix(
    x: &CubeTensor,
    projected: &CubeTensor,
    pool: &CubeTensor,
    core: &DeltaNetCore,
    layout: &Layout,
    on: &Context,
) -> CubeTensor {
    let shape = core.shape;
    let tables = tables::of(layout, on);
    let ([tokens, hidden], heads) = (dims(x), shape.value_heads);

    // Per token and value head: query, key, value, and (decay, beta, query · key, 0).
    let steps = output(x, [tokens, heads * (2 * shape.key_dim + shape.value_dim + 4)], on);
    let params = params::DeltaNetInputs {
        hidden_fours: fours(hidden),
        key_heads: shape.key_heads as u32,
        value_heads: heads as u32,
        key_fours: fours(shape.key_dim),
        value_fours: fours(shape.value_dim),
    };
    Launch::new(Shader::DeltaNetInputs, x)
        .tensor(projected)
        .buffer(&tables.plan)
        .parameter(&core.conv1d)
        .parameter(&core.in_proj_ab)
        .parameter(&core.decay)
        .tensor(pool)
        .tensor(&steps)
        .flops(4.0 * tokens as f64 * heads as f64 * hidden as f64)
        .run([tokens, heads, 1], params, on);

    let scratch = output(x, [layout.pass.scratch_slots().max(1), shape.state_size()], on);
    let recalled = output(x, [tokens, shape.value_width()], on);
    let params = params::DeltaRule {
        heads: heads as u32,
        value_dim: shape.value_dim as u32,
        slot_fours: fours(shape.slot_size()),
    };
    Launch::new(Shader::DeltaRule { key_dim: shape.key_dim }, &steps)
        .buffer(&tables.plan)
        .tensor(pool)
        .tensor(&scratch)
        .tensor(&recalled)
        .flops(8.0 * tokens as f64 * shape.state_size() as f64)
        .run([shape.value_dim / COLUMNS, heads, 1], params, on);

    let params = params::GatedNorm {
        heads: heads as u32,
        fours: fours(shape.value_dim),
        conv_fours: fours(shape.conv_width()),
        eps: core.norm.eps,
    };
    Launch::new(Shader::GatedNorm, &recalled).tensor(projected).parameter(&core.norm.weight).run(
        [tokens, heads, 1],
        params,
        on,
    );
    recalled
}
