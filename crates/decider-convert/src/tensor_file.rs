//! Tensors in safetensors files, as f32.

use std::collections::BTreeMap;

use half::{bf16, f16};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};

use crate::repository::parse_json;
use crate::{ConvertError, Repository};

/// The largest header that the safetensors format allows.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// A whole tensor in memory.
pub(crate) struct Floats {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// The tensors of a small file, by name.
pub(crate) struct Tensors(BTreeMap<String, Floats>);

impl Tensors {
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, ConvertError> {
        let tensors = SafeTensors::deserialize(bytes)
            .map_err(|error| ConvertError::malformed(file, error))?;
        let entries = tensors.iter().map(|(name, view)| {
            let values = widen(file, name, view.dtype(), view.data())?;
            Ok((name.to_owned(), Floats { shape: view.shape().to_vec(), values }))
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ConvertError> {
        let tensor =
            self.0.remove(name).ok_or_else(|| ConvertError::MissingTensor(name.to_owned()))?;
        expect_shape(name, &tensor.shape, shape)?;
        if !tensor.values.iter().all(|value| value.is_finite()) {
            return Err(ConvertError::NotFinite(name.to_owned()));
        }
        Ok(tensor.values)
    }

    /// Fails if any tensor was not taken.
    pub fn finish(self) -> Result<(), ConvertError> {
        self.0.into_keys().next().map_or(Ok(()), |name| Err(ConvertError::UnmatchedTensor(name)))
    }
}

/// Where a tensor lies in a file too large to read whole.
pub(crate) struct Stored {
    pub file: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub offset: u64,
}

/// The tensors of `file`, from its header alone.
pub(crate) async fn list(
    repository: &impl Repository,
    file: &str,
) -> Result<Vec<(String, Stored)>, ConvertError> {
    let length = repository.read_range(file, 0, 8).await?;
    let length = length.first_chunk().map_or(u64::MAX, |&bytes| u64::from_le_bytes(bytes));
    if length > MAX_HEADER_BYTES {
        return Err(ConvertError::malformed(
            file,
            "it is not a safetensors file (a Git LFS pointer?)",
        ));
    }
    let header: Metadata =
        parse_json(file, &repository.read_range(file, 8, length as usize).await?)?;
    let stored = header.tensors().into_iter().map(|(name, info)| {
        let offset = (8 + length).saturating_add(info.data_offsets.0 as u64);
        (
            name,
            Stored { file: file.to_owned(), dtype: info.dtype, shape: info.shape.clone(), offset },
        )
    });
    Ok(stored.collect())
}

pub(crate) fn widen(
    file: &str,
    name: &str,
    dtype: Dtype,
    bytes: &[u8],
) -> Result<Vec<f32>, ConvertError> {
    Ok(match dtype {
        Dtype::F32 => bytemuck::pod_collect_to_vec(bytes),
        Dtype::BF16 => {
            bytes.as_chunks().0.iter().map(|&bits| bf16::from_le_bytes(bits).to_f32()).collect()
        }
        Dtype::F16 => {
            bytes.as_chunks().0.iter().map(|&bits| f16::from_le_bytes(bits).to_f32()).collect()
        }
        other => {
            return Err(ConvertError::unsupported(
                file,
                format!("the type {other} of tensor {name}"),
            ));
        }
    })
}

pub(crate) fn expect_shape(
    name: &str,
    found: &[usize],
    expected: &[usize],
) -> Result<(), ConvertError> {
    if found == expected {
        return Ok(());
    }
    Err(ConvertError::Misshapen {
        name: name.to_owned(),
        found: found.to_vec(),
        expected: expected.to_vec(),
    })
}
