//! Reads a folder's files into embedding tables and records, and reports its progress.

use std::sync::Arc;

use bytes::Bytes;
use decider_kernels::{Accelerator, DeviceError};

use crate::folder::{EmbeddingEntry, FileEntry, RangeReader, Source, total_size};
use crate::model::{Embedding, EmbeddingRows, Records};
use crate::{Error, LoadEvent};

pub(crate) struct Reader<'a, S> {
    source: &'a S,
    report: &'a mut dyn FnMut(LoadEvent),
    loaded: u64,
    total: u64,
}

impl<'a, S: Source> Reader<'a, S> {
    /// `files` are all the files that will be read, which gives the progress its total.
    pub fn new<'f>(
        source: &'a S,
        files: impl IntoIterator<Item = &'f FileEntry>,
        report: &'a mut dyn FnMut(LoadEvent),
    ) -> Self {
        Self { source, report, loaded: 0, total: total_size(files) }
    }

    pub async fn read(&mut self, entry: &FileEntry) -> Result<Bytes, Error> {
        self.source.read_listed(entry).await.inspect(|_| self.count(entry))
    }

    pub async fn table(
        &mut self,
        table: &EmbeddingEntry,
        width: usize,
    ) -> Result<Embedding, Error> {
        let mut files = Vec::new();
        for part in &table.parts {
            files.push(Arc::new(self.read(&part.record).await?) as _);
        }
        Ok(embedding(table, width, files))
    }

    pub async fn table_on_disk(
        &mut self,
        table: &EmbeddingEntry,
        width: usize,
    ) -> Result<Embedding, Error> {
        let mut files = Vec::new();
        for part in &table.parts {
            files.push(self.source.open_listed(&part.record).await?);
            self.count(&part.record);
        }
        Ok(embedding(table, width, files))
    }

    pub async fn records(
        &mut self,
        files: &[FileEntry],
        accelerator: &Accelerator,
    ) -> Result<Records, Error> {
        // A failed upload is most often for want of memory.
        let with_size = |error| match error {
            DeviceError::Failed(reason) => DeviceError::Failed(format!(
                "{reason} (the weights need {} bytes of its memory)",
                total_size(files)
            )),
            other => other,
        };
        let mut records = Records::new(accelerator.device());
        for entry in files {
            let record = self.read(entry).await?;
            // Waiting for each upload keeps one record in host memory at a time.
            accelerator
                .complete(|| records.add(&entry.file, record))
                .await
                .map_err(with_size)??;
        }
        Ok(records)
    }

    fn count(&mut self, entry: &FileEntry) {
        self.loaded += entry.size as u64;
        (self.report)(LoadEvent::Read { loaded: self.loaded, total: self.total });
    }
}

fn embedding(table: &EmbeddingEntry, width: usize, files: Vec<Arc<dyn RangeReader>>) -> Embedding {
    let parts = table.parts.iter().zip(files).map(|(part, file)| {
        let format = part.format.unwrap_or(table.format);
        EmbeddingRows { rows: part.rows, format, file, offset: part.offset }
    });
    Embedding::new(width, parts.collect())
}
