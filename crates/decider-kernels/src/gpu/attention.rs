//! Attention in two dispatches: queries and the pool's new entries, then the online softmax.

use burn_cubecl::tensor::CubeTensor;
use decider_core::plan::Mask;

use super::{Context, Launch, Shader, Tables, dims, output};
use crate::{AttentionCore, Layout, Rows};

pub(super) fn attend(
    projected: &CubeTensor,
    pool: &CubeTensor,
    core: &AttentionCore,
    layout: &Layout,
    rows: Rows,
    on: &Context,
) -> CubeTensor {
    let shape = core.shape;
    let tables = Tables::of(layout, on);
    let [tokens, width] = [dims(projected)[0], shape.heads * shape.head_dim];

    let queries = output(projected, [tokens, width], on);
    let mut launch =
        Launch::new(Shader::AttentionInputs { normed: core.qk_norm.is_some() }, projected)
            .buffer(&tables.plan)
            .buffer(&tables.rotation)
            .tensor(&queries)
            .tensor(pool);
    let mut eps = 0.0;
    if let Some((q_norm, k_norm)) = &core.qk_norm {
        launch = launch.parameter(&q_norm.weight).parameter(&k_norm.weight);
        eps = q_norm.eps;
    }
    let uniforms = [
        shape.heads,
        shape.kv_heads,
        shape.head_dim,
        shape.query_stride(),
        layout.rotary_dim,
        eps.to_bits() as usize,
        shape.projection_width(),
        shape.scale.to_bits() as usize,
        usize::from(shape.norms_values),
    ];
    let key_heads = if shape.has_keys { shape.kv_heads } else { 0 };
    launch.run([tokens, shape.heads + key_heads, 1], &uniforms, on);

    let out = output(projected, [layout.count(rows), width], on);
    let mut launch =
        Launch::new(Shader::Attention { head_dim: shape.head_dim, gated: shape.gated }, &queries)
            .buffer(&tables.plan)
            .tensor(pool)
            .tensor(&out);
    if shape.gated {
        launch = launch.tensor(projected);
    }
    let tiles = if rows == Rows::All { tables.tiles } else { layout.count(rows) };
    let window = shape.window.filter(|_| layout.pass.mask == Mask::Causal).unwrap_or(usize::MAX);
    let uniforms = [
        shape.heads,
        shape.kv_heads,
        usize::from(rows == Rows::Read),
        window,
        shape.projection_width() / 4,
    ];
    launch.run([tiles, shape.kv_heads, shape.heads / shape.kv_heads], &uniforms, on);
    out
}
