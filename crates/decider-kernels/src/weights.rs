//! The parameters that the operations read, as burn modules.

use std::sync::Arc;

use burn::module::{Module, Param, ParamId};
use burn::tensor::{Bytes, DType, Device, Int, Tensor, TensorData};
use decider_simd::attention::check_head_width;
pub use decider_simd::delta_net::DeltaNetShape;
use decider_simd::offload::{self, Buffer};

use crate::{BLOCK, Format, driver};

/// A float parameter of `shape`, placed on `device` for as long as it lives.
pub fn parameter<const D: usize>(
    values: Vec<f32>,
    shape: [usize; D],
    device: &Device,
) -> Param<Tensor<D>> {
    let data = TensorData::new(values, shape);
    let tensor = driver::long_lived(device, || Tensor::from_data(data, (device, DType::F32)));
    Param::initialized(ParamId::new(), tensor)
}

/// A weight `[rows, columns]` that stays packed: `y = x · Wᵀ` reads it as stored.
#[derive(Module, Debug)]
pub struct Matrix {
    pub(crate) parts: Vec<MatrixPart>,
}

/// Consecutive rows of a [`Matrix`], small enough for one record and one GPU binding.
#[derive(Module, Debug)]
pub struct MatrixPart {
    /// The packed bytes as plain integers, because Flex would unpack a quantized tensor on loading.
    pub(crate) words: Param<Tensor<1, Int>>,
    /// In wasm, the bytes if they were moved to the CPU module. `words` is then a placeholder.
    #[module(skip)]
    pub(crate) offloaded: Option<Arc<Buffer>>,
    #[module(skip)]
    pub(crate) format: Format,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

impl MatrixPart {
    /// Places `bytes`, in the layout of [`Format::encode`], on `device`. Natively the CPU does not
    /// copy them.
    ///
    /// # Panics
    /// If `columns` is not a multiple of [`BLOCK`] or `bytes` has the wrong length.
    pub fn new(
        mut bytes: Bytes,
        format: Format,
        [rows, columns]: [usize; 2],
        device: &Device,
    ) -> Self {
        assert!(columns.is_multiple_of(BLOCK));
        // The size is computed in 128 bits, so that no shape can wrap around to the length of
        // `bytes`.
        let blocks = rows as u128 * (columns / BLOCK) as u128;
        assert_eq!(blocks.checked_mul(format.bytes(BLOCK) as u128), Some(bytes.len() as u128));
        let module = offload::installed().filter(|_| *device == Device::flex());
        let offloaded = module.map(|module| Arc::new(Buffer::holding(module, &bytes[..])));
        if offloaded.is_some() {
            bytes = Bytes::from_elems(vec![0_i32]);
        } else if bytemuck::try_cast_slice::<u8, i32>(&bytes).is_err() {
            let mut words = vec![0_i32; bytes.len().div_ceil(4)];
            bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(&bytes);
            bytes = Bytes::from_elems(words);
        }
        let shape = [bytes.len() / 4];
        let data = TensorData::from_bytes(bytes, shape, DType::I32);
        let words = driver::long_lived(device, || Tensor::from_data(data, (device, DType::I32)));
        Self { words: Param::initialized(ParamId::new(), words), offloaded, format, rows, columns }
    }

    /// `[rows, columns]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }
}

impl Matrix {
    /// Stacks `parts`, which have one width. All but the last have an even number of rows.
    pub fn new(parts: Vec<MatrixPart>) -> Self {
        Self { parts }
    }

    /// The width of the output.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows).sum()
    }

    /// How many weights it has.
    pub fn weights(&self) -> u64 {
        self.parts.iter().map(|part| part.rows as u64 * part.columns as u64).sum()
    }

    /// Whether all of it is quantized. The CPU kernels then give a token the same bits whichever
    /// tokens share its product. In f32, the order of the sums depends on the product's shape.
    pub fn is_quantized(&self) -> bool {
        self.parts.iter().all(|part| part.format != Format::F32)
    }

    /// Each part, with the index of its first row.
    pub(crate) fn placed_parts(&self) -> impl Iterator<Item = (usize, &MatrixPart)> {
        self.parts
            .iter()
            .scan(0, |row, part| Some((std::mem::replace(row, *row + part.rows), part)))
    }
}

/// `x / rms(x) · weight`, over the last dimension.
#[derive(Module, Debug)]
pub struct RmsNorm {
    /// `[width]`.
    pub weight: Param<Tensor<1>>,
    /// Added to the mean square.
    pub eps: f32,
}

/// Gemma's end of a branch: `sum = (residual + norm(branch)) · scale`.
#[derive(Module, Debug)]
pub struct BranchNorm {
    /// The norm of the branch's output.
    pub norm: RmsNorm,
    /// The factor on the sum.
    pub scale: f32,
}

/// MLPs with a tanh GELU gate, of which each token uses a few.
#[derive(Module, Debug)]
pub struct Experts {
    /// `[experts · 2 · intermediate, hidden]`: gate and up rows alternate.
    pub gate_up_proj: Matrix,
    /// `[experts · hidden, intermediate]`.
    pub down_proj: Matrix,
    /// A factor on each expert's output, `[experts]`.
    pub per_expert_scale: Param<Tensor<1>>,
    /// How many experts a token uses.
    pub top_k: usize,
}

impl Experts {
    pub(crate) fn count(&self) -> usize {
        self.per_expert_scale.val().dims()[0]
    }

    /// One expert's rows in each of the two matrices.
    pub(crate) fn rows(&self) -> [usize; 2] {
        [&self.gate_up_proj, &self.down_proj].map(|matrix| matrix.rows() / self.count())
    }
}

/// `(x − mean(x)) / std(x) · weight + bias`, over the last dimension.
#[derive(Module, Debug)]
pub struct LayerNorm {
    /// `[width]`.
    pub weight: Param<Tensor<1>>,
    /// `[width]`.
    pub bias: Param<Tensor<1>>,
    /// Added to the variance.
    pub eps: f32,
}

/// The sizes of a softmax attention layer.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct AttentionShape {
    /// Query heads.
    pub heads: usize,
    /// Key and value heads, each shared by `heads / kv_heads` query heads.
    pub kv_heads: usize,
    /// The width of a head.
    pub head_dim: usize,
    /// Whether each query head is followed by as many gates, whose sigmoid scales its output.
    pub gated: bool,
    /// The factor on scores.
    pub scale: f32,
    /// The sliding window: how many tokens a query sees under a causal mask, itself included. With
    /// `None` it sees all earlier tokens.
    pub window: Option<usize>,
    /// Whether the layer has its own keys and values. If not, it projects only queries, and reads
    /// the pool that an earlier layer filled.
    pub has_keys: bool,
    /// Whether each value head gets an RMS norm without weights. It needs `qk_norm`.
    pub norms_values: bool,
}

impl AttentionShape {
    /// Plain attention, scaled by `1 / √head_dim`.
    pub fn new(heads: usize, kv_heads: usize, head_dim: usize) -> Self {
        Self {
            heads,
            kv_heads,
            head_dim,
            gated: false,
            scale: (head_dim as f32).sqrt().recip(),
            window: None,
            has_keys: true,
            norms_values: false,
        }
    }

    /// Columns that one query head takes in the projection.
    pub fn query_stride(&self) -> usize {
        self.head_dim * if self.gated { 2 } else { 1 }
    }

    /// Columns of all keys, and likewise of all values.
    pub fn kv_width(&self) -> usize {
        self.kv_heads * self.head_dim
    }

    /// Columns of the projection: queries, keys, values.
    pub fn projection_width(&self) -> usize {
        self.heads * self.query_stride() + if self.has_keys { 2 * self.kv_width() } else { 0 }
    }

    /// Whether the kernels can run these sizes.
    pub fn check(&self) -> Result<(), String> {
        if self.kv_heads == 0 || self.heads == 0 || !self.heads.is_multiple_of(self.kv_heads) {
            return Err(format!(
                "{} query heads cannot share {} key heads",
                self.heads, self.kv_heads
            ));
        }
        check_head_width("attention", self.head_dim, 512)
    }
}

/// What attention needs between its input and output projections.
#[derive(Module, Debug)]
pub struct AttentionCore {
    /// The norms of each query head and each key head, where the model has them.
    pub qk_norm: Option<(RmsNorm, RmsNorm)>,
    /// The sizes.
    #[module(skip)]
    pub shape: AttentionShape,
}

/// What a Gated DeltaNet layer needs between its input and output projections.
#[derive(Module, Debug)]
pub struct DeltaNetCore {
    /// The convolution's taps, `[conv_width, 4]`, with the current token's last.
    pub conv1d: Param<Tensor<2>>,
    /// `[2 · value_heads, hidden]`: the decay's rows, then the write strength's. An error here
    /// compounds along the prompt, so it is never quantized.
    pub in_proj_ab: Param<Tensor<2>>,
    /// `[2, value_heads]`: `A_log`, then `dt_bias`. The state decays by
    /// `exp(−exp(A_log) · softplus(a + dt_bias))` a token.
    pub decay: Param<Tensor<2>>,
    /// The norm of each value head's output.
    pub norm: RmsNorm,
    /// The sizes.
    #[module(skip)]
    pub shape: DeltaNetShape,
}
