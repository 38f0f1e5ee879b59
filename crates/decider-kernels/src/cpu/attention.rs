//! Attention, a tile of queries at a time. Heads that share keys are rows of the same products.

use decider_simd::floats::{View, product};

use super::{floats, math, parallel, primitive, vectorized};
use crate::layout::QueryTile;
use crate::{AttentionCore, AttentionShape, Layout, Rows};

/// Tokens in a tile. Its scores against a whole path are held at once: 2 MB at 4,096 keys.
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
    let inputs = Inputs { projected, shape, layout, q_norm: norm(0), k_norm: norm(1) };
    if shape.has_keys {
        vectorized!({ inputs.store_keys_and_values(pool) });
    }

    let width = shape.heads * shape.head_dim;
    let mut out = vec![0.0; layout.count(rows) * width];
    let (mut tasks, mut rest) = (Vec::new(), out.as_mut_slice());
    let widths = vec![width / shape.kv_heads; shape.kv_heads];
    for tile in layout.query_tiles(rows, TILE) {
        let tile_out;
        (tile_out, rest) = rest.split_at_mut(tile.count as usize * width);
        tasks.extend(
            parallel::stripes(tile_out, width, &widths)
                .into_iter()
                .enumerate()
                .map(|task| (tile, task)),
        );
    }
    let pool = &*pool;
    parallel::for_each(tasks, |(tile, (kv_head, out))| {
        vectorized!({ inputs.attend_tile(pool, tile, kv_head, out) });
    });
    out
}

/// A norm's weight and epsilon.
type Norm<'a> = Option<(&'a [f32], f32)>;

struct Inputs<'a> {
    projected: &'a [f32],
    shape: AttentionShape,
    layout: &'a Layout<'a>,
    q_norm: Norm<'a>,
    k_norm: Norm<'a>,
}

impl Inputs<'_> {
    #[inline(always)]
    fn columns(&self, row: usize, first: usize, count: usize) -> &[f32] {
        &self.projected[row * self.shape.projection_width() + first..][..count]
    }

    #[inline(always)]
    fn norm_and_rotate(&self, head: &mut [f32], row: usize, norm: Norm) {
        if let Some((weight, eps)) = norm {
            math::rms_norm(head, weight, eps);
        }
        let dim = self.layout.rotary_dim;
        let (cos, sin) = self.layout.rotation[row * dim..][..dim].split_at(dim / 2);
        let (first, second) = head[..dim].split_at_mut(dim / 2);
        for ((a, b), (cos, sin)) in first.iter_mut().zip(second).zip(cos.iter().zip(sin)) {
            (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
        }
    }

    #[inline(always)]
    fn store_keys_and_values(&self, pool: &mut [f32]) {
        let (shape, kv_width) = (self.shape, self.shape.kv_width());
        for span in &self.layout.pass.spans {
            let entries =
                pool[span.first_key() as usize * 2 * kv_width..].chunks_exact_mut(2 * kv_width);
            for (row, entry) in span.rows.clone().map(|row| row as usize).zip(entries) {
                entry.copy_from_slice(self.columns(
                    row,
                    shape.heads * shape.query_stride(),
                    2 * kv_width,
                ));
                let (keys, values) = entry.split_at_mut(kv_width);
                for key in keys.chunks_exact_mut(shape.head_dim) {
                    self.norm_and_rotate(key, row, self.k_norm);
                }
                if let Some((_, eps)) = self.k_norm.filter(|_| shape.norms_values) {
                    for value in values.chunks_exact_mut(shape.head_dim) {
                        math::scale(value, math::inverse_rms(value, eps));
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn attend_tile(&self, pool: &[f32], tile: QueryTile, kv_head: usize, out: parallel::Stripe) {
        let (shape, dim) = (self.shape, self.shape.head_dim);
        let sharing = shape.heads / shape.kv_heads;
        let count = tile.count as usize * sharing;
        // A query's row in the pass, and its first column in the projection.
        let locate = |query: usize| {
            (
                tile.row as usize + query / sharing,
                (kv_head * sharing + query % sharing) * shape.query_stride(),
            )
        };

        let mut queries = vec![0.0; count * dim];
        for (index, query) in queries.chunks_exact_mut(dim).enumerate() {
            let (row, column) = locate(index);
            query.copy_from_slice(self.columns(row, column, dim));
            self.norm_and_rotate(query, row, self.q_norm);
            math::scale(query, shape.scale);
        }

        let (pass, span) = (self.layout.pass, &self.layout.pass.spans[tile.span]);
        let visible = |token: u32| pass.visible(span, tile.position + token, shape.window);
        let seen = visible(0).start..visible(tile.count - 1).end;
        // Those keys in stretches of consecutive pool rows: (first, how many, keys, values).
        let (mut stretches, mut position) = (Vec::new(), 0);
        let (keys, stride) = (seen.len(), 2 * shape.kv_width());
        for range in &span.keys {
            let own = seen.start.max(position)..seen.end.min(position + range.len());
            if !own.is_empty() {
                let start = (range.start as usize + own.start - position) * stride + kv_head * dim;
                let view =
                    |offset: usize| View::new(&pool[start + offset..], [own.len(), dim], stride);
                stretches.push((
                    own.start - seen.start,
                    own.len(),
                    view(0),
                    view(shape.kv_width()),
                ));
            }
            position += range.len();
        }

        let mut weights = vec![0.0; count * keys];
        for &(first, _, path_keys, _) in &stretches {
            product(
                &mut weights[first..],
                keys,
                false,
                View::new(&queries, [count, dim], dim),
                path_keys.transposed(),
            );
        }
        for (index, row) in weights.chunks_exact_mut(keys).enumerate() {
            let own = visible((index / sharing) as u32);
            let own = own.start - seen.start..own.end - seen.start;
            row[..own.start].fill(0.0);
            row[own.end..].fill(0.0);
            math::softmax(&mut row[own]);
        }
        let mut mixed = queries;
        for &(first, length, _, values) in &stretches {
            product(
                &mut mixed,
                dim,
                first > 0,
                View::new(&weights[first..], [count, length], keys),
                values,
            );
        }

        let heads = out.into_iter().flat_map(|row| row.chunks_exact_mut(dim));
        for (index, (out, mixed)) in heads.zip(mixed.chunks_exact(dim)).enumerate() {
            out.copy_from_slice(mixed);
            if shape.gated {
                let (row, column) = locate(index);
                for (out, &gate) in out.iter_mut().zip(self.columns(row, column + dim, dim)) {
                    *out *= math::sigmoid(gate);
                }
            }
        }
    }
}
