//! Reading the tensors of a Gemma 4's tower.
//!
//! They are read apart from the decoder's for two reasons. They lie outside its prefix, and the
//! clamping bounds of a projection may be infinite, which no weight may.

use std::collections::{BTreeMap, BTreeSet};

use decider_model::ModelConfig;
use serde::Deserialize;

use crate::base::Precision;
use crate::repository::parse_json;
use crate::tensor_file::{self, Stored};
use crate::{ByteRange, ConvertError, Repository, recipe};

const INDEX: &str = "model.safetensors.index.json";
const ROOT: &str = "model.";
const MODULES: [&str; 3] = ["vision_tower.", "vision_embedder.", "embed_vision."];

/// The tower's tensors, by their names after `model.`. It is empty for a model without a Gemma
/// tower.
#[derive(Default)]
pub(crate) struct GemmaTower(BTreeMap<String, Stored>);

impl GemmaTower {
    /// Checks that the tower's tensors are exactly those that `config` needs. The decoder must have
    /// been opened, which checks the names of the files.
    pub async fn open(
        repository: &impl Repository,
        config: &ModelConfig,
    ) -> Result<Self, ConvertError> {
        if config.vision.is_none_or(|tower| tower.gemma4.is_none()) {
            return Ok(Self::default());
        }
        let mut tensors = BTreeMap::new();
        for file in files(repository).await? {
            let listed = tensor_file::list(repository, &file).await?.into_iter();
            tensors.extend(listed.filter_map(|(name, stored)| Some((own_name(&name)?, stored))));
        }
        let mut unused: BTreeSet<_> = tensors.keys().collect();
        for source in recipe::tower(config).iter().flat_map(|recipe| &recipe.sources) {
            let name = format!("{ROOT}{}", source.name);
            let Some(stored) = tensors.get(&source.name) else {
                return Err(ConvertError::MissingTensor(name));
            };
            tensor_file::expect_shape(&name, &stored.shape, &source.shape)?;
            unused.remove(&source.name);
        }
        match unused.first() {
            Some(name) => Err(ConvertError::UnmatchedTensor(format!("{ROOT}{name}"))),
            None => Ok(Self(tensors)),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The bytes of `count` values from number `first` on, if `name` is one of its tensors.
    pub fn locate(&self, name: &str, first: u64, count: usize) -> Option<ByteRange> {
        let stored = self.0.get(name)?;
        let size = stored.dtype.bitsize() as u64 / 8;
        let offset = stored.offset.saturating_add(first * size);
        Some(ByteRange { file: stored.file.clone(), offset, length: count as u64 * size })
    }

    /// The values of `name` in a range that [`locate`](Self::locate) gave.
    pub async fn read(
        &self,
        repository: &impl Repository,
        name: &str,
        ByteRange { file, offset, length }: ByteRange,
        precision: Precision,
    ) -> Result<Vec<f32>, ConvertError> {
        let bytes = repository.read_range(&file, offset, length as usize).await?;
        let Stored { dtype, shape, .. } = &self.0[name];
        let mut values = tensor_file::widen(&file, name, *dtype, &bytes)?;
        values.iter_mut().for_each(|value| *value = precision.round(*value));
        // The clamping bounds are the only tensors of rank 0. WGSL has no infinity, so an infinite
        // bound becomes the largest f32.
        if shape.is_empty() {
            values.iter_mut().for_each(|value| *value = value.clamp(f32::MIN, f32::MAX));
        }
        if !values.iter().all(|value| value.is_finite()) {
            return Err(ConvertError::NotFinite(format!("{ROOT}{name}")));
        }
        Ok(values)
    }
}

fn own_name(name: &str) -> Option<String> {
    let name = name.strip_prefix(ROOT)?;
    MODULES.iter().any(|module| name.starts_with(module)).then(|| name.to_owned())
}

/// The files that hold any of the tower's tensors.
async fn files(repository: &impl Repository) -> Result<BTreeSet<String>, ConvertError> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let Some(bytes) = repository.read(INDEX).await? else {
        return Ok(["model.safetensors".to_owned()].into());
    };
    let listed = parse_json::<Index>(INDEX, &bytes)?.weight_map.into_iter();
    Ok(listed.filter_map(|(name, file)| own_name(&name).and(Some(file))).collect())
}
