//! Gated DeltaNet in three dispatches. Only the middle one, the recurrence, is sequential.

use burn_cubecl::tensor::CubeTensor;

use super::{Context, Launch, Shader, Tables, dims, output};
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
    let tables = Tables::of(layout, on);
    let ([tokens, hidden], heads) = (dims(x), shape.value_heads);
    let (key_fours, value_fours) = (shape.key_dim / 4, shape.value_dim / 4);

    // Per token and value head: query, key, value, and (decay, beta, query · key, 0).
    let steps = output(x, [tokens, heads * (2 * shape.key_dim + shape.value_dim + 4)], on);
    Launch::new(Shader::DeltaNetInputs, x)
        .tensor(projected)
        .buffer(&tables.plan)
        .parameter(&core.conv1d)
        .parameter(&core.in_proj_ab)
        .parameter(&core.decay)
        .tensor(pool)
        .tensor(&steps)
        .run([tokens, heads, 1], &[hidden / 4, shape.key_heads, heads, key_fours, value_fours], on);

    let scratch = output(x, [layout.pass.scratch_slots().max(1), shape.state_size()], on);
    let recalled = output(x, [tokens, shape.value_width()], on);
    Launch::new(Shader::DeltaRule { key_dim: shape.key_dim }, &steps)
        .buffer(&tables.plan)
        .tensor(pool)
        .tensor(&scratch)
        .tensor(&recalled)
        .run(
            [shape.value_dim / COLUMNS, heads, 1],
            &[heads, shape.value_dim, shape.slot_size() / 4],
            on,
        );

    let uniforms = [heads, value_fours, shape.conv_width() / 4, core.norm.eps.to_bits() as usize];
    Launch::new(Shader::GatedNorm, &recalled).tensor(projected).parameter(&core.norm.weight).run(
        [tokens, heads, 1],
        &uniforms,
        on,
    );
    recalled
}
