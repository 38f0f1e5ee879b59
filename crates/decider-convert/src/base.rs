//! The base model's text decoder and vision tower, read in pieces.

use std::collections::{BTreeMap, BTreeSet};

use decider_kernels::{BLOCK, Format};
use half::{bf16, f16};
use safetensors::Dtype;
use serde::Deserialize;

use crate::repository::parse_json;
use crate::tensor_file::{self, Stored};
use crate::{ByteRange, ConvertError, Gguf, Repository};

const INDEX: &str = "model.safetensors.index.json";
const SINGLE_FILE: &str = "model.safetensors";
/// Where the decoder's tensors are in a multimodal model, and in a text-only one.
const PREFIXES: [&str; 2] = ["model.language_model.", "model."];
/// The prefix of Qwen3.5's vision tower, which lies under `model.` beside the decoder.
const TOWER: &str = "visual.";
/// A matrix of 8-bit levels has a tensor with this suffix: an f16 scale for each block of a row.
const SCALE: &str = "_scale";

/// The dtype that the Python reference loads the base model in. Its answers come from weights
/// rounded to that dtype, so ours are rounded to it too.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Precision {
    Bfloat16,
    Float16,
    Float32,
}

impl Precision {
    #[inline]
    pub fn round(self, value: f32) -> f32 {
        match self {
            Self::Bfloat16 => bf16::from_f32(value).to_f32(),
            Self::Float16 => f16::from_f32(value).to_f32(),
            Self::Float32 => value,
        }
    }
}

pub(crate) struct Base<'a, R> {
    pub repository: &'a R,
    pub precision: Precision,
    /// The GGUF file that holds the tensors, if they are not in safetensors. Its tensors were
    /// checked when it was opened.
    pub gguf: Option<&'a Gguf>,
    prefix: &'static str,
    /// The safetensors entries, by their names without `prefix`.
    tensors: BTreeMap<String, Stored>,
}

impl<'a, R: Repository> Base<'a, R> {
    /// Reads the headers of the weight files. Qwen3.5's vision tower is left out unless
    /// `with_tower`.
    pub async fn open(
        repository: &'a R,
        precision: Precision,
        with_tower: bool,
    ) -> Result<Self, ConvertError> {
        let mut all = BTreeMap::new();
        for file in weight_files(repository).await? {
            all.extend(tensor_file::list(repository, &file).await?);
        }
        let is_used = |prefix: &&str| all.keys().any(|name| name.starts_with(prefix));
        let prefix = PREFIXES.into_iter().find(is_used).unwrap_or("");
        let tensors = all.into_iter().filter_map(|(name, stored)| {
            let tower =
                name.strip_prefix("model.").filter(|name| with_tower && name.starts_with(TOWER));
            Some((name.strip_prefix(prefix).or(tower)?.to_owned(), stored))
        });
        Ok(Self { repository, precision, gguf: None, prefix, tensors: tensors.collect() })
    }

    pub fn in_gguf(repository: &'a R, precision: Precision, gguf: &'a Gguf) -> Self {
        Self { repository, precision, gguf: Some(gguf), prefix: "", tensors: BTreeMap::new() }
    }

    /// Checks that the decoder has exactly the `expected` tensors. The `dead` ones, which nothing
    /// reads, may be present too.
    pub fn check(
        &self,
        expected: &BTreeMap<&str, &[usize]>,
        dead: &BTreeSet<String>,
    ) -> Result<(), ConvertError> {
        for (name, shape) in expected {
            tensor_file::expect_shape(&self.full_name(name), &self.find(name)?.shape, shape)?;
        }
        let is_extra = |name: &&String| {
            !expected.contains_key(name.as_str())
                && name.strip_suffix(SCALE).is_none_or(|matrix| self.scales(matrix).is_none())
                && !dead.contains(*name)
                && !name.ends_with("rotary_emb.inv_freq")
                && *name != "lm_head.weight"
        };
        self.tensors
            .keys()
            .find(is_extra)
            .map_or(Ok(()), |name| Err(ConvertError::UnmatchedTensor(self.full_name(name))))
    }

    /// Reads `count` values of the tensor `name`, from index `first` on. Its shape must have been
    /// [checked](Self::check).
    pub async fn read(
        &self,
        name: &str,
        first: u64,
        count: usize,
    ) -> Result<Vec<f32>, ConvertError> {
        if let Some(gguf) = self.gguf {
            return gguf.read(self.repository, (name, first, count), self.precision).await;
        }
        let ByteRange { file, offset, length } = self.locate(name, first, count)?;
        let bytes = self.repository.read_range(&file, offset, length as usize).await?;
        let mut values = match self.scales(name) {
            Some(scales) => {
                let ByteRange { file, offset, length } =
                    self.locate(&scales, first / BLOCK as u64, count / BLOCK)?;
                let scales = self.repository.read_range(&file, offset, length as usize).await?;
                let mut values = vec![0.0; count];
                Format::Q8.decode(&bytes, &scales, &mut values);
                values
            }
            None => tensor_file::widen(&file, name, self.find(name)?.dtype, &bytes)?,
        };
        values.iter_mut().for_each(|value| *value = self.precision.round(*value));
        if !values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Err(ConvertError::NotFinite(self.full_name(name)));
        }
        Ok(values)
    }

    /// The bytes that [`read`](Self::read) asks the repository for.
    pub fn locate(&self, name: &str, first: u64, count: usize) -> Result<ByteRange, ConvertError> {
        if let Some(gguf) = self.gguf {
            return Ok(gguf.locate(name, first, count));
        }
        let stored = self.find(name)?;
        let size = stored.dtype.bitsize() as u64 / 8;
        let offset = stored.offset.saturating_add(first * size);
        Ok(ByteRange { file: stored.file.clone(), offset, length: count as u64 * size })
    }

    /// The name of the scales of `name`, if that is a matrix of 8-bit levels which has them.
    fn scales(&self, name: &str) -> Option<String> {
        let levels = self.tensors.get(name).filter(|stored| stored.dtype == Dtype::I8)?;
        let (&[rows, columns], own) =
            (levels.shape.as_slice().as_array()?, format!("{name}{SCALE}"));
        let scales = self.tensors.get(&own)?;
        let fits = columns.is_multiple_of(BLOCK) && scales.shape == [rows, columns / BLOCK];
        (fits && scales.dtype == Dtype::F16).then_some(own)
    }

    fn find(&self, name: &str) -> Result<&Stored, ConvertError> {
        self.tensors.get(name).ok_or_else(|| ConvertError::MissingTensor(self.full_name(name)))
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}{name}", if name.starts_with(TOWER) { "model." } else { self.prefix })
    }
}

async fn weight_files(repository: &impl Repository) -> Result<BTreeSet<String>, ConvertError> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let Some(bytes) = repository.read(INDEX).await? else {
        return Ok([SINGLE_FILE.to_owned()].into());
    };
    let files: BTreeSet<String> =
        parse_json::<Index>(INDEX, &bytes)?.weight_map.into_values().collect();
    match files
        .iter()
        .find(|file| file.is_empty() || file.starts_with('.') || file.contains(['/', '\\', ':']))
    {
        Some(file) => {
            Err(ConvertError::malformed(INDEX, format!("{file:?} is not a file in its folder")))
        }
        None => Ok(files),
    }
}
