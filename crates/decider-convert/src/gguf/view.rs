//! The base model's tensors inside a GGUF file: llama.cpp's names for them, and the changes that its
//! converter made, undone.

use std::ops::Range;

use decider_model::{Architecture, ModelConfig};

use super::blocks::Type;
use super::header::{Header, cut_short};
use crate::ConvertError;
use crate::recipe::Source;
use crate::tensor_file::expect_shape;

/// Each name within a layer, in the base and in the file. `.weight` is left out of both.
const NAMES: [(&str, &str); 22] = [
    ("embed_tokens", "token_embd"),
    ("norm", "output_norm"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "post_attention_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("linear_attn.in_proj_qkv", "attn_qkv"),
    ("linear_attn.in_proj_z", "attn_gate"),
    ("linear_attn.in_proj_a", "ssm_alpha"),
    ("linear_attn.in_proj_b", "ssm_beta"),
    ("linear_attn.conv1d", "ssm_conv1d"),
    ("linear_attn.norm", "ssm_norm"),
    ("linear_attn.out_proj", "ssm_out"),
    ("linear_attn.A_log", "ssm_a"),
    ("linear_attn.dt_bias", "ssm_dt.bias"),
];

/// What llama.cpp's converter did to a tensor.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Change {
    None,
    /// Qwen3.5's norms have had their 1 added.
    PlusOne,
    /// `A_log` has become `−exp(A_log)`.
    MinusExp,
    /// The rows of the two halves of each head are interleaved, because ggml's RoPE rotates
    /// neighbouring columns. The number is the rows of one head. Only a Llama has this.
    Alternated(usize),
}

/// One tensor of the base model, and where its rows lie in the GGUF file.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct View {
    /// The name of the file's tensor. This view is half of it if two projections are stacked there.
    pub name: String,
    pub kind: Type,
    pub shape: [usize; 2],
    pub row_bytes: usize,
    /// The bytes of the file's whole tensor.
    pub extent: Range<u64>,
    offset: u64,
    change: Change,
}

impl View {
    /// Finds `source` in `file`, which has `size` bytes, and checks its shape, type and place.
    pub fn find(
        (file, size): (&str, u64),
        header: &Header,
        config: &ModelConfig,
        source: &Source,
    ) -> Result<Self, ConvertError> {
        let (block, own) =
            match source.name.strip_prefix("layers.").and_then(|it| it.split_once('.')) {
                Some((index, own)) => (format!("blk.{index}."), own),
                None => (String::new(), source.name.as_str()),
            };
        let (module, suffix) = own.split_at(own.find(".weight").unwrap_or(own.len()));
        let is_llama = config.architecture == Architecture::Llama;
        let stem = match NAMES.into_iter().find(|(base, _)| *base == module) {
            Some((_, "post_attention_norm")) if is_llama => "ffn_norm",
            Some((_, stem)) => stem,
            None => return Err(ConvertError::MissingTensor(source.name.clone())),
        };
        let change = match stem {
            "attn_q" | "attn_k" if is_llama => Change::Alternated(config.head_dim),
            "ssm_a" => Change::MinusExp,
            _ if stem.ends_with("_norm") && stem != "ssm_norm" && !is_llama => Change::PlusOne,
            _ => Change::None,
        };

        let (rows, columns) = (source.rows(), source.columns);
        let apart = (format!("{block}{stem}{suffix}"), 0, rows);
        let (name, first_row, all_rows) = fused(stem, config)
            .map(|(stem, first, all)| (format!("{block}{stem}{suffix}"), first, all))
            .filter(|(name, ..)| header.tensors.contains_key(name))
            .unwrap_or(apart);
        let tensor =
            header.tensors.get(&name).ok_or_else(|| ConvertError::MissingTensor(name.clone()))?;
        let sides = |shape: &[u64]| -> Vec<usize> {
            let sides = shape.iter().filter(|&&side| side != 1);
            sides.map(|&side| side.try_into().unwrap_or(usize::MAX)).collect()
        };
        expect_shape(&name, &sides(&tensor.shape), &sides(&[all_rows as u64, columns as u64]))?;
        let kind = Type::of(tensor.kind).map_err(|kind| {
            let read = "Q8_0, Q4_0, Q6_K, F16, BF16 and F32 are read";
            ConvertError::unsupported(file, format!("the type {kind} of tensor {name} ({read})"))
        })?;
        let row_bytes = kind.row_bytes(columns).ok_or_else(|| {
            ConvertError::malformed(file, format!("the rows of {name} are not whole blocks"))
        })?;
        let after = |rows: usize| tensor.offset.saturating_add(rows as u64 * row_bytes as u64);
        if after(all_rows) > size {
            return Err(ConvertError::malformed(file, cut_short(size, after(all_rows))));
        }
        let (extent, offset) = (tensor.offset..after(all_rows), after(first_row));
        Ok(Self { name, kind, shape: [rows, columns], row_bytes, extent, offset, change })
    }

    pub fn bytes(&self) -> u64 {
        self.shape[0] as u64 * self.row_bytes as u64
    }

    /// The offset and the length of the bytes that hold `rows`.
    pub fn span(&self, rows: &Range<usize>) -> (u64, u64) {
        let (stored, row_bytes) = (self.stored(rows), self.row_bytes as u64);
        (self.offset + stored.start as u64 * row_bytes, stored.len() as u64 * row_bytes)
    }

    /// The bytes of each of `rows` in the base's order, out of the bytes of their `span`.
    pub fn rows<'a>(
        &'a self,
        rows: Range<usize>,
        span: &'a [u8],
    ) -> impl Iterator<Item = &'a [u8]> {
        let first = self.stored(&rows).start;
        rows.map(move |row| {
            let stored = match self.change {
                Change::Alternated(head) => {
                    let (own, half) = (row % head, head / 2);
                    row - own + 2 * (own % half) + own / half
                }
                _ => row,
            };
            &span[(stored - first) * self.row_bytes..][..self.row_bytes]
        })
    }

    /// Undoes llama.cpp's change to one value.
    pub fn restore(&self, value: f32) -> f32 {
        match self.change {
            Change::PlusOne => value - 1.0,
            Change::MinusExp => f64::from(-value).ln() as f32,
            _ => value,
        }
    }

    /// The range of the file's rows that holds `rows`. Interleaved heads are read whole.
    fn stored(&self, rows: &Range<usize>) -> Range<usize> {
        let step = if let Change::Alternated(head) = self.change { head } else { 1 };
        rows.start / step * step..rows.end.next_multiple_of(step)
    }
}

/// Newer converters stack a Gated DeltaNet's projections in pairs. If `stem` is one of those, this
/// returns the pair's name, the first row of `stem` in it, and the pair's number of rows.
fn fused(stem: &str, config: &ModelConfig) -> Option<(&'static str, usize, usize)> {
    let shape = config.delta_net();
    let (channels, heads) = (shape.conv_width(), shape.value_heads);
    match stem {
        "attn_qkv" => Some(("attn_qkv_gate", 0, channels + shape.value_width())),
        "attn_gate" => Some(("attn_qkv_gate", channels, channels + shape.value_width())),
        "ssm_beta" => Some(("ssm_beta_alpha", 0, 2 * heads)),
        "ssm_alpha" => Some(("ssm_beta_alpha", heads, 2 * heads)),
        _ => None,
    }
}
