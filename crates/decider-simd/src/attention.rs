//! Attention on plain slices, a tile of queries at a time. Heads that share keys are rows of the
//! same products.

use bytemuck::{Pod, Zeroable};

use crate::floats::{View, product};
use crate::parallel::{self, Stripe};
use crate::{BLOCK, math, vectorized};

/// The sizes of a layer's queries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sizes {
    /// Query heads.
    pub heads: usize,
    /// Key and value heads, each shared by `heads / kv_heads` query heads.
    pub kv_heads: usize,
    /// The width of a head.
    pub head_dim: usize,
    /// Columns that a query head takes in the projection. Those past `head_dim` are its gates.
    pub query_stride: usize,
    /// Columns of the projection, which begins with the queries.
    pub projection_width: usize,
    /// Columns of a head that rotate.
    pub rotary_dim: usize,
}

impl Sizes {
    /// Floats in a row of the pool: every head's key, then every head's value.
    pub fn pool_width(&self) -> usize {
        2 * self.kv_heads * self.head_dim
    }
}

/// Consecutive tokens whose keys lie on one path.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Tile {
    /// The first token's row in the pass.
    pub row: usize,
    /// How many tokens it has.
    pub count: usize,
    /// The range of [`Attention::stretches`] that holds this tile's keys.
    pub stretches: [usize; 2],
}

/// One layer's work on one pass, whose keys and values are in the pool already.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    /// The sizes.
    pub sizes: Sizes,
    /// `[tokens, projection_width]`.
    pub projected: &'a [f32],
    /// `[tokens, rotary_dim]`: cosines, then sines.
    pub rotation: &'a [f32],
    /// The norm of each query head, where the model has one.
    pub norm: Norm<'a>,
    /// The factor on scores.
    pub scale: f32,
    /// The tiles of queries. Their tokens, in order, are the rows of the output.
    pub tiles: &'a [Tile],
    /// Ranges of consecutive pool rows. A tile's ranges, laid end to end, are the keys that it
    /// sees.
    pub stretches: &'a [[usize; 2]],
    /// For each row of the output, the range of its tile's keys that the mask lets it see.
    pub visible: &'a [[usize; 2]],
}

/// A norm's weight and epsilon.
pub type Norm<'a> = Option<(&'a [f32], f32)>;

/// Prepares a query or a key. `rotation` is its token's cosines, then its sines.
#[inline(always)]
pub fn norm_and_rotate(head: &mut [f32], norm: Norm, rotation: &[f32]) {
    if let Some((weight, eps)) = norm {
        math::rms_norm(head, weight, eps);
    }
    let dim = rotation.len();
    let (cos, sin) = rotation.split_at(dim / 2);
    let (first, second) = head[..dim].split_at_mut(dim / 2);
    for ((a, b), (cos, sin)) in first.iter_mut().zip(second).zip(cos.iter().zip(sin)) {
        (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
    }
}

impl Attention<'_> {
    /// Fills `out`, `[visible.len(), heads · head_dim]`.
    pub fn run(&self, pool: &[f32], out: &mut [f32]) {
        let Sizes { heads, kv_heads, head_dim, .. } = self.sizes;
        let width = heads * head_dim;
        let widths = vec![width / kv_heads; kv_heads];
        let (mut tasks, mut out, mut visible) = (Vec::new(), out, self.visible);
        for &tile in self.tiles {
            let (own_out, own_visible);
            (own_out, out) = out.split_at_mut(tile.count * width);
            (own_visible, visible) = visible.split_at(tile.count);
            let stripes = parallel::stripes(own_out, width, &widths).into_iter().enumerate();
            tasks.extend(stripes.map(|(kv_head, out)| (tile, own_visible, kv_head, out)));
        }
        // Later tiles see more keys. They go first, so that the threads finish together.
        parallel::for_each(tasks.into_iter().rev(), |(tile, visible, kv_head, out)| {
            vectorized!({ self.attend(pool, tile, visible, kv_head, out) });
        });
    }

    #[inline(always)]
    fn attend(
        &self,
        pool: &[f32],
        tile: Tile,
        visible: &[[usize; 2]],
        kv_head: usize,
        out: Stripe,
    ) {
        let Sizes { heads, kv_heads, head_dim: dim, query_stride, projection_width, rotary_dim } =
            self.sizes;
        let sharing = heads / kv_heads;
        let count = tile.count * sharing;
        // A query's row in the pass, and its columns of the projection.
        let locate = |query: usize| {
            let (row, head) = (tile.row + query / sharing, kv_head * sharing + query % sharing);
            (row, &self.projected[row * projection_width + head * query_stride..][..query_stride])
        };

        let mut queries = vec![0.0; count * dim];
        for (index, query) in queries.chunks_exact_mut(dim).enumerate() {
            let (row, columns) = locate(index);
            query.copy_from_slice(&columns[..dim]);
            norm_and_rotate(query, self.norm, &self.rotation[row * rotary_dim..][..rotary_dim]);
            math::scale(query, self.scale);
        }

        // For each stretch: its first key among the tile's, how many it has, its keys and its values.
        let (mut stretches, mut keys, stride) = (Vec::new(), 0, self.sizes.pool_width());
        for &[start, end] in &self.stretches[tile.stretches[0]..tile.stretches[1]] {
            let (first, length) = (start * stride + kv_head * dim, end - start);
            let view = |offset: usize| View::new(&pool[first + offset..], [length, dim], stride);
            stretches.push((keys, length, view(0), view(stride / 2)));
            keys += length;
        }

        let mut weights = vec![0.0; count * keys];
        for &(first, _, path_keys, _) in &stretches {
            let queries = View::new(&queries, [count, dim], dim);
            product(&mut weights[first..], keys, false, queries, path_keys.transposed());
        }
        for (index, row) in weights.chunks_exact_mut(keys).enumerate() {
            let [start, end] = visible[index / sharing];
            row[..start].fill(0.0);
            row[end..].fill(0.0);
            math::softmax(&mut row[start..end]);
        }
        let mut mixed = queries;
        for &(first, length, _, values) in &stretches {
            let weights = View::new(&weights[first..], [count, length], keys);
            product(&mut mixed, dim, first > 0, weights, values);
        }

        let heads = out.into_iter().flat_map(|row| row.chunks_exact_mut(dim));
        for (index, (out, mixed)) in heads.zip(mixed.chunks_exact(dim)).enumerate() {
            out.copy_from_slice(mixed);
            for (out, &gate) in out.iter_mut().zip(&locate(index).1[dim..]) {
                *out *= math::sigmoid(gate);
            }
        }
    }
}

/// Fails unless the kernels take heads of this `width`. `what` names them in the message.
pub fn check_head_width(what: &str, width: usize, limit: usize) -> Result<(), String> {
    if (1..=limit).contains(&width) && width.is_multiple_of(BLOCK) {
        return Ok(());
    }
    Err(format!("{what} heads are {width} wide; multiples of {BLOCK} up to {limit} are supported"))
}
