//! Making the folder's tensors from the base's and the adapter's.

use std::collections::BTreeMap;
use std::ops::Range;

use burn_pack::Tensor;
use decider_kernels::Format;
use decider_model::folder::part_name;

use crate::adapter::Update;
use crate::base::Base;
use crate::recipe::{Kind, Recipe, Source};
use crate::records::{self, Piece};
use crate::{ConvertError, Repository};

/// The base with the adapter merged in.
pub(crate) struct Merged<'a, R> {
    pub base: Base<'a, R>,
    pub updates: BTreeMap<String, Update>,
    pub format: Format,
}

impl<R: Repository> Merged<'_, R> {
    pub async fn make(&self, piece: Piece<'_>) -> Result<Tensor, ConvertError> {
        match piece {
            Piece::Ready(tensor) => Ok(tensor),
            Piece::Rows(recipe, rows) => match &recipe.kind {
                Kind::Floats { shape, offset } => self.floats(recipe, shape, *offset).await,
                _ => self.part(recipe, rows).await,
            },
        }
    }

    async fn floats(
        &self,
        recipe: &Recipe,
        shape: &[usize],
        offset: f32,
    ) -> Result<Tensor, ConvertError> {
        let mut values = Vec::new();
        for source in &recipe.sources {
            values.extend(
                self.rows(source, 0..source.shape[0]).await?.iter().map(|value| value + offset),
            );
        }
        records::tensor(recipe.name.clone(), Format::F32, shape.to_vec(), &values)
    }

    async fn part(&self, recipe: &Recipe, rows: Range<usize>) -> Result<Tensor, ConvertError> {
        let columns = recipe.matrix_shape()[1];
        let mut values = Vec::with_capacity(rows.len() * columns);
        if let (Kind::Interleaved, [even, odd]) = (&recipe.kind, recipe.sources.as_slice()) {
            let pairs = rows.start / 2..rows.end / 2;
            let (even, odd) = (self.rows(even, pairs.clone()).await?, self.rows(odd, pairs).await?);
            for (even, odd) in even.chunks_exact(columns).zip(odd.chunks_exact(columns)) {
                values.extend_from_slice(even);
                values.extend_from_slice(odd);
            }
        } else {
            let mut first = 0;
            for source in &recipe.sources {
                let within = |row: usize| row.saturating_sub(first).min(source.shape[0]);
                let own = within(rows.start)..within(rows.end);
                if !own.is_empty() {
                    values.extend(self.rows(source, own).await?);
                }
                first += source.shape[0];
            }
        }
        records::tensor(
            part_name(&recipe.name, rows.start),
            self.format,
            vec![rows.len(), columns],
            &values,
        )
    }

    async fn rows(&self, source: &Source, rows: Range<usize>) -> Result<Vec<f32>, ConvertError> {
        let mut values = self.base.read(&source.name, rows.clone()).await?;
        if let Some(update) = self.updates.get(&source.name) {
            update.apply(rows.start, &mut values);
        }
        Ok(values)
    }
}
