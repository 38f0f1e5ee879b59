//! Packing tensors into burnpack records of bounded size.

use burn_pack::{Bytes, Header, Tensor, Writer};
use decider_kernels::Format;
use decider_model::folder::{EmbeddingPart, FileEntry, MAX_RECORD_BYTES};

use crate::{ConvertError, Sink};

/// A bound on what a record spends per tensor on its name, description and alignment.
const OVERHEAD: usize = 1024;
/// Values of one part. They are held as f32 while it is made.
const MAX_PART_VALUES: usize = 1 << 25;

/// Rows that one part of a matrix may have: an even number, so that gate and up rows stay paired.
pub(crate) fn part_rows(format: Format, columns: usize) -> usize {
    ((MAX_RECORD_BYTES - OVERHEAD) / format.bytes(columns)).min(MAX_PART_VALUES / columns) / 2 * 2
}

pub(crate) fn tensor(
    name: String,
    format: Format,
    shape: Vec<usize>,
    values: &[f32],
) -> Result<Tensor, ConvertError> {
    match format.encode(values) {
        Ok(bytes) => {
            Ok(Tensor::new(name, format.dtype(), shape, None, Bytes::from_bytes_vec(bytes)))
        }
        Err(_) => Err(ConvertError::NotFinite(name)),
    }
}

pub(crate) struct RecordWriter<'a, S> {
    sink: &'a mut S,
    pending: Vec<Tensor>,
    records: Vec<FileEntry>,
}

impl<'a, S: Sink> RecordWriter<'a, S> {
    pub fn new(sink: &'a mut S) -> Self {
        Self { sink, pending: Vec::new(), records: Vec::new() }
    }

    pub async fn add(&mut self, tensor: Tensor) -> Result<(), ConvertError> {
        let size: usize =
            self.pending.iter().chain([&tensor]).map(|tensor| tensor.byte_len() + OVERHEAD).sum();
        if size > MAX_RECORD_BYTES {
            self.flush().await?;
        }
        self.pending.push(tensor);
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<FileEntry>, ConvertError> {
        self.flush().await?;
        Ok(self.records)
    }

    async fn flush(&mut self) -> Result<(), ConvertError> {
        let file = format!("weights-{:03}.bpk", self.records.len());
        let record = pack(&file, std::mem::take(&mut self.pending))?;
        self.records.push(write(self.sink, file, &record).await?);
        Ok(())
    }
}

/// Writes part `index` of the embedding table as a record of its own.
pub(crate) async fn write_embedding(
    sink: &mut impl Sink,
    index: usize,
    tensor: Tensor,
) -> Result<EmbeddingPart, ConvertError> {
    let (file, rows) = (format!("embedding-{index:03}.bpk"), tensor.shape[0]);
    let record = pack(&file, vec![tensor])?;
    let header = Header::from_bytes(&record).map_err(|error| ConvertError::io(&file, error))?;
    let offset = burn_pack::aligned_data_section_start(header.metadata_size as usize);
    Ok(EmbeddingPart { record: write(sink, file, &record).await?, rows, offset })
}

pub(crate) async fn write(
    sink: &mut impl Sink,
    file: String,
    bytes: &[u8],
) -> Result<FileEntry, ConvertError> {
    sink.write(&file, bytes).await?;
    Ok(FileEntry::of(file, bytes))
}

fn pack(file: &str, tensors: Vec<Tensor>) -> Result<Bytes, ConvertError> {
    Writer::new(tensors).into_bytes().map_err(|error| ConvertError::io(file, error))
}
