//! Attention: storing a pass's keys, and telling the kernel which of the pool's rows each query sees.

use decider_simd::attention::{Attention, Norm, Sizes, Tile, norm_and_rotate};
use decider_simd::offload;

use super::{floats, math, primitive, vectorized};
use crate::{AttentionCore, AttentionShape, Layout, Rows};

/// The query tokens in a tile. A tile's scores against all of its keys are held at once, which
/// takes 2 MB at 4,096 keys.
const TILE: u32 = 32;

pub(super) fn attend(
    projected: &[f32],
    pool: &mut [f32],
    core: &AttentionCore,
    layout: &Layout,
    rows: Rows,
) -> Vec<f32> {
    let shape = core.shape;
    let norms =
        core.qk_norm.as_ref().map(|(q, k)| [q, k].map(|norm| (primitive(&norm.weight), norm.eps)));
    let norm = |side: usize| norms.as_ref().map(|norms| (floats(&norms[side].0), norms[side].1));
    if shape.has_keys {
        vectorized!({ store_keys_and_values(projected, pool, shape, layout, norm(1)) });
    }

    let Plan { tiles, stretches, visible } = &Plan::new(layout, rows, shape.window);
    let sizes = Sizes {
        heads: shape.heads,
        kv_heads: shape.kv_heads,
        head_dim: shape.head_dim,
        query_stride: shape.query_stride(),
        projection_width: shape.projection_width(),
        rotary_dim: layout.rotary_dim,
    };
    let (rotation, norm, scale) = (&layout.rotation, norm(0), shape.scale);
    let layer = Attention { sizes, projected, rotation, norm, scale, tiles, stretches, visible };
    let mut out = vec![0.0; layout.count(rows) * shape.heads * shape.head_dim];
    match offload::with_threads() {
        Some(module) => offload::attention::run(module, &layer, pool, &mut out),
        None => layer.run(pool, &mut out),
    }
    out
}

#[inline(always)]
fn store_keys_and_values(
    projected: &[f32],
    pool: &mut [f32],
    shape: AttentionShape,
    layout: &Layout,
    norm: Norm,
) {
    let (kv_width, rotary_dim) = (shape.kv_width(), layout.rotary_dim);
    for span in &layout.pass.spans {
        let entries =
            pool[span.first_key() as usize * 2 * kv_width..].chunks_exact_mut(2 * kv_width);
        for (row, entry) in span.rows.clone().map(|row| row as usize).zip(entries) {
            let first = row * shape.projection_width() + shape.heads * shape.query_stride();
            entry.copy_from_slice(&projected[first..][..2 * kv_width]);
            let (keys, values) = entry.split_at_mut(kv_width);
            for key in keys.chunks_exact_mut(shape.head_dim) {
                norm_and_rotate(key, norm, &layout.rotation[row * rotary_dim..][..rotary_dim]);
            }
            if let Some((_, eps)) = norm.filter(|_| shape.norms_values) {
                for value in values.chunks_exact_mut(shape.head_dim) {
                    math::scale(value, math::inverse_rms(value, eps));
                }
            }
        }
    }
}

/// The fields of [`Attention`] that follow from the pass.
#[derive(Default)]
struct Plan {
    tiles: Vec<Tile>,
    stretches: Vec<[usize; 2]>,
    visible: Vec<[usize; 2]>,
}

impl Plan {
    fn new(layout: &Layout, rows: Rows, window: Option<usize>) -> Self {
        let (pass, mut plan) = (layout.pass, Self::default());
        for tile in layout.query_tiles(rows, TILE) {
            let span = &pass.spans[tile.span];
            let visible = |token: u32| pass.visible(span, tile.position + token, window);
            let seen = visible(0).start..visible(tile.count - 1).end;
            let own = (0..tile.count).map(visible);
            plan.visible.extend(own.map(|own| [own.start - seen.start, own.end - seen.start]));

            let (first, mut position) = (plan.stretches.len(), 0);
            for range in &span.keys {
                let own = seen.start.max(position)..seen.end.min(position + range.len());
                if !own.is_empty() {
                    let start = range.start as usize + own.start - position;
                    plan.stretches.push([start, start + own.len()]);
                }
                position += range.len();
            }
            let (row, count) = (tile.row as usize, tile.count as usize);
            plan.tiles.push(Tile { row, count, stretches: [first, plan.stretches.len()] });
        }
        plan
    }
}
