//! Writing a model's tensors as records.

use burn_pack::Tensor;
use decider_model::folder::{EmbeddingEntry, EmbeddingPart, FileEntry};

use crate::merged::Merged;
use crate::recipe::Recipe;
use crate::records::{self, Piece};
use crate::storage::Storage;
use crate::{ConvertError, Progress, Repository, Sink};

pub(crate) struct Writer<'a, R, S, F> {
    pub model: &'a Merged<'a, R>,
    pub storage: &'a Storage,
    pub sink: &'a mut S,
    pub progress: Progress,
    pub report: &'a mut F,
}

impl<R: Repository, S: Sink, F: FnMut(Progress)> Writer<'_, R, S, F> {
    /// Writes an embedding table as the files `stem-000.bpk` and so on.
    pub async fn table(
        &mut self,
        stem: &str,
        table: &Recipe,
    ) -> Result<EmbeddingEntry, ConvertError> {
        let pieces: Vec<_> = self.storage.table_pieces(table).collect();
        let sizes: Vec<_> = pieces.iter().map(|piece| (piece.values(), piece.bytes())).collect();
        let records = self.records(stem, pieces.into_iter().map(|piece| vec![piece]).collect());
        let mut parts: Vec<EmbeddingPart> = Vec::new();
        for (record, (values, bytes)) in records.await?.into_iter().zip(sizes) {
            let rows = values / table.matrix_shape()[1];
            let format = self.storage.row_format(table, parts.iter().map(|part| part.rows).sum());
            let format = Some(format).filter(|&format| format != self.storage.format);
            // A record ends with the data of its last tensor.
            parts.push(EmbeddingPart { offset: record.size - bytes, record, rows, format });
        }
        let standardized = self.storage.affine(table).is_some();
        Ok(EmbeddingEntry { format: self.storage.format, standardized, parts })
    }

    /// Writes the tensors of `recipes`, followed by those that are `ready`, as the files
    /// `stem-000.bpk` and so on.
    pub async fn tensors(
        &mut self,
        stem: &str,
        recipes: &[Recipe],
        ready: Vec<Tensor>,
    ) -> Result<Vec<FileEntry>, ConvertError> {
        let pieces = recipes.iter().flat_map(|recipe| self.storage.pieces(recipe));
        self.records(stem, records::group(pieces.chain(ready.into_iter().map(Piece::Ready)))).await
    }

    /// Writes a record for each of `groups`. All their reads are announced to the repository first,
    /// so that it can fetch ahead.
    async fn records(
        &mut self,
        stem: &str,
        groups: Vec<Vec<Piece<'_>>>,
    ) -> Result<Vec<FileEntry>, ConvertError> {
        let mut planned = Vec::new();
        for (number, pieces) in groups.into_iter().enumerate() {
            let file = format!("{stem}-{number:03}.bpk");
            let kept = self.sink.kept(&file).await;
            if kept.is_none() {
                let reads = pieces.iter().map(|piece| self.model.reads(piece, self.storage));
                self.model.base.repository.expect(&reads.collect::<Result<Vec<_>, _>>()?.concat());
            }
            planned.push((file, pieces, kept));
        }
        let mut records = Vec::new();
        for (file, pieces, kept) in planned {
            records.push(self.record(file, pieces, kept).await?);
        }
        Ok(records)
    }

    async fn record(
        &mut self,
        file: String,
        pieces: Vec<Piece<'_>>,
        kept: Option<FileEntry>,
    ) -> Result<FileEntry, ConvertError> {
        let mut tensors = Vec::new();
        for piece in pieces {
            self.progress.done += piece.values() as u64;
            if kept.is_none() {
                tensors.push(self.model.make(piece, self.storage).await?);
            }
            (self.report)(self.progress);
        }
        if let Some(entry) = kept {
            return Ok(entry);
        }
        let record = records::pack(&file, tensors)?;
        self.sink.write(&file, &record).await?;
        Ok(FileEntry::of(file, &record))
    }
}
