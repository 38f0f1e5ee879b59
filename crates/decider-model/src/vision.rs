//! Loading the vision tower when it is wanted, and putting its output among a pass's embeddings.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use decider_core::Picture;
use decider_core::plan::Pass;
use decider_kernels::Accelerator;

use crate::folder::{FileEntry, Source};
use crate::model::Tower;
use crate::reader::Reader;
use crate::{ActivationBits, Error, ModelConfig, kernel_check};

pub(crate) enum Vision {
    /// The tower cannot be used, and a request with an image gets this error.
    Unavailable(Error),
    /// The tower's records, mapped and not yet read.
    Held(Held),
    /// The tower on its device, with the operations that it runs on.
    Loaded(Box<Tower>, Box<Accelerator>),
}

pub(crate) struct Held(Vec<FileEntry>, Vec<Bytes>);

impl Source for Held {
    async fn read(&self, name: &str) -> Result<Bytes, Error> {
        let found = self.0.iter().zip(&self.1).find(|(entry, _)| entry.file == name);
        Ok(found.map(|(_, bytes)| bytes.clone()).unwrap_or_default())
    }
}

impl Default for Vision {
    fn default() -> Self {
        Self::Unavailable(Error::InvalidModel("its vision tower is not loaded".to_owned()))
    }
}

impl Vision {
    /// Keeps `files` for the first image, if `source` can do that at no cost.
    pub fn hold(source: &impl Source, files: &[FileEntry]) -> Self {
        match files.iter().map(|entry| source.hold(&entry.file)).collect() {
            Some(Ok(bytes)) if !files.is_empty() => Self::Held(Held(files.to_vec(), bytes)),
            Some(Err(error)) => Self::Unavailable(error),
            _ => Self::default(),
        }
    }

    pub async fn load(
        mut reader: Reader<'_, impl Source>,
        files: &[FileEntry],
        config: &ModelConfig,
        accelerator: &Accelerator,
    ) -> Result<Self, Error> {
        let Some(sizes) = &config.vision else { return Ok(Self::default()) };
        // The tower avoids f16 tiles and 8-bit activations, because the activations of its last
        // blocks come near the limit of f16.
        let ops =
            accelerator.clone().without_f16().with_activations(ActivationBits::Sixteen).batched();
        let mut records = reader.records(files, accelerator).await?;
        let tower = accelerator.complete(|| Tower::new(sizes, config.hidden_size, &mut records));
        let tower = tower.await??;
        kernel_check::check_tower(&ops, sizes, &records.finish()?).await?;
        Ok(Self::Loaded(Box::new(tower), Box::new(ops)))
    }

    pub fn is_available(&self) -> Result<(), Error> {
        if let Self::Unavailable(error) = self { Err(error.clone()) } else { Ok(()) }
    }

    /// The embeddings of `picture`'s tokens. A tower that is only held is loaded first.
    pub async fn encode(
        &mut self,
        picture: &Picture,
        config: &ModelConfig,
        accelerator: &Accelerator,
    ) -> Result<Vec<f32>, Error> {
        loop {
            *self = match self {
                Self::Unavailable(error) => return Err(error.clone()),
                Self::Loaded(tower, ops) => {
                    return Ok(tower.encode(ops, picture.bitmap()).await?);
                }
                Self::Held(held) => {
                    let report = &mut |_| ();
                    let reader = Reader::new(&*held, &held.0, report);
                    let loaded = Self::load(reader, &held.0, config, accelerator).await;
                    loaded.unwrap_or_else(Self::Unavailable)
                }
            };
        }
    }
}

/// The part of a picture's tokens that falls within one pass.
pub(crate) struct Appearance<'a> {
    pub picture: &'a Arc<Picture>,
    pub tokens: Range<usize>,
    /// The pass's row for the first of those tokens.
    pub row: usize,
}

pub(crate) fn appearances(pass: &Pass) -> impl Iterator<Item = Appearance<'_>> {
    pass.spans.iter().flat_map(|span| {
        span.images.iter().filter_map(|image| {
            let first = span.position.max(image.start);
            let end =
                (span.position + span.rows.len() as u32).min(image.start + image.picture.tokens());
            (first < end).then(|| Appearance {
                picture: &image.picture,
                tokens: (first - image.start) as usize..(end - image.start) as usize,
                row: (span.rows.start + first - span.position) as usize,
            })
        })
    })
}
