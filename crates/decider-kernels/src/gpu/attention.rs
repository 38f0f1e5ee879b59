//! Attention in two dispatches: queries and the pool's new entries, then the online softmax.

use burn_cubecl::tensor::CubeTensor;
use decider_core::plan::Mask;

use super::{Context, Launch, Shader, dims, fours, output, params, tables};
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
    let tables = tables::of(layout, on);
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
    let (heads, kv_heads) = (shape.heads as u32, shape.kv_heads as u32);
    let params = params::AttentionInputs {
        heads,
        kv_heads,
        head_dim: shape.head_dim as u32,
        query_stride: shape.query_stride() as u32,
        rotary_dim: layout.rotary_dim as u32,
        eps,
        width: shape.projection_width() as u32,
        query_scale: shape.scale,
        norms_values: shape.norms_values.into(),
    };
    let key_heads = if shape.has_keys { shape.kv_heads } else { 0 };
    launch.run([tokens, shape.heads + key_heads, 1], params, on);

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
    let window = shape.window.filter(|_| layout.pass.mask == Mask::Causal);
    let params = params::Attention {
        heads,
        kv_heads,
        reads_only: (rows == Rows::Read).into(),
        window: window.and_then(|window| window.try_into().ok()).unwrap_or(u32::MAX),
        projected_fours: fours(shape.projection_width()),
    };
    // Each query is multiplied with each key that it sees, and each weight with a value.
    let keys = tables.mean_keys.min(window.unwrap_or(usize::MAX));
    launch = launch.flops(4.0 * layout.count(rows) as f64 * keys as f64 * width as f64);
    launch.run([tiles, shape.kv_heads, shape.heads / shape.kv_heads], params, on);
    out
}
