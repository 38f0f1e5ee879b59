//! A GGUF file's header: its keys, and where its tensors lie.
//!
//! The header does not give its own length, and holds a vocabulary of up to some megabytes. So the
//! first 64 KiB are fetched and parsed, and each time that the bytes run out, more are fetched and
//! parsing starts again.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{ConvertError, Repository};

const MAGIC: [u8; 4] = *b"GGUF";
const FIRST_READ: u64 = 1 << 16;
/// Qwen3.5's header, with its 248,320 tokens, has 11 MB.
const MAX_HEADER_BYTES: u64 = 1 << 26;
/// The most keys, and the most tensors, in a header. A model of 256 layers has fewer.
const MAX_ENTRIES: u64 = 1 << 14;
/// The longest name or string value that is kept. Longer values are chat templates and licences.
const MAX_TEXT_BYTES: u64 = 256;
const MAX_DIMENSIONS: u64 = 4;
const DEFAULT_ALIGNMENT: u64 = 32;
/// GGUF's type numbers for strings and arrays, the two kinds of value without a fixed size.
const TEXT: u64 = 8;
const ARRAY: u64 = 9;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    /// Any integer or float, or a boolean as 0 or 1.
    Number(f64),
    Text(String),
    /// An array or a long text.
    Skipped,
}

pub(super) struct Tensor {
    /// The slowest dimension first, as in PyTorch.
    pub shape: Vec<u64>,
    /// Its `ggml_type`.
    pub kind: u32,
    /// Where its data begins, counted from the beginning of the file.
    pub offset: u64,
}

pub(super) struct Header {
    pub keys: BTreeMap<String, Value>,
    pub tensors: BTreeMap<String, Tensor>,
    /// The offset of every tensor, in ascending order.
    offsets: Vec<u64>,
    alignment: u64,
}

enum Stop {
    /// The header goes on at least up to this byte.
    Needs(u64),
    Fault(String),
}

impl Header {
    /// Whether the tensor at `extent` is the last, or ends where the next begins, but for padding.
    /// llama.cpp requires that too. It exposes a wrong offset or type, which would read as noise.
    pub fn is_contiguous(&self, extent: &Range<u64>) -> bool {
        let own = self.offsets.partition_point(|&offset| offset < extent.start);
        let padded_end = extent.end.checked_next_multiple_of(self.alignment);
        self.offsets.get(own + 1).is_none_or(|&next| Some(next) == padded_end)
    }

    /// The header of `file`, which has `size` bytes.
    pub async fn read(
        repository: &impl Repository,
        file: &str,
        size: u64,
    ) -> Result<Self, ConvertError> {
        let mut start = Vec::new();
        loop {
            let have = start.len() as u64;
            let reason = match (Cursor { bytes: &start, at: 0 }).header() {
                Ok(header) => return Ok(header),
                Err(Stop::Fault(reason)) => reason,
                Err(Stop::Needs(end)) if end > size => cut_short(size, end),
                Err(Stop::Needs(end)) if end > MAX_HEADER_BYTES => {
                    format!("its header has more than {MAX_HEADER_BYTES} bytes")
                }
                Err(Stop::Needs(end)) => {
                    let end = end.max(4 * have).clamp(FIRST_READ, MAX_HEADER_BYTES).min(size);
                    start.extend(repository.read_range(file, have, (end - have) as usize).await?);
                    continue;
                }
            };
            return Err(ConvertError::malformed(file, reason));
        }
    }
}

pub(super) fn cut_short(size: u64, end: u64) -> String {
    format!("it is cut short: {size} bytes of at least {end}")
}

struct Cursor<'a> {
    bytes: &'a [u8],
    at: u64,
}

impl Cursor<'_> {
    fn header(&mut self) -> Result<Header, Stop> {
        if self.take(4)? != MAGIC {
            return Err(Stop::Fault("it is not a GGUF file (a Git LFS pointer?)".to_owned()));
        }
        if let version @ (..2 | 4..) = self.integer(4)? {
            let reason = format!("its version is {version}; little-endian 2 and 3 are read");
            return Err(Stop::Fault(reason));
        }
        let tensor_count = self.at_most(8, MAX_ENTRIES, "tensors")?;
        let key_count = self.at_most(8, MAX_ENTRIES, "keys")?;
        let (mut keys, mut tensors) = (BTreeMap::new(), BTreeMap::new());
        for _ in 0..key_count {
            insert_new(&mut keys, self.name()?, self.value()?)?;
        }
        for _ in 0..tensor_count {
            insert_new(&mut tensors, self.name()?, self.tensor()?)?;
        }
        let alignment = match keys.get("general.alignment") {
            None => DEFAULT_ALIGNMENT,
            Some(&Value::Number(bytes)) if (bytes as u32).is_power_of_two() => bytes as u64,
            Some(_) => return Err(Stop::Fault("its alignment is no power of two".to_owned())),
        };
        let data = self.at.next_multiple_of(alignment);
        tensors.values_mut().for_each(|tensor| tensor.offset = tensor.offset.saturating_add(data));
        let mut offsets: Vec<_> = tensors.values().map(|tensor| tensor.offset).collect();
        offsets.sort_unstable();
        Ok(Header { keys, tensors, offsets, alignment })
    }

    fn tensor(&mut self) -> Result<Tensor, Stop> {
        let rank = self.at_most(4, MAX_DIMENSIONS, "dimensions of a tensor")?;
        let mut shape = (0..rank).map(|_| self.integer(8)).collect::<Result<Vec<_>, _>>()?;
        shape.reverse();
        Ok(Tensor { shape, kind: self.integer(4)? as u32, offset: self.integer(8)? })
    }

    fn value(&mut self) -> Result<Value, Stop> {
        match self.integer(4)? {
            TEXT => self.text(),
            ARRAY => self.skip_array().map(|()| Value::Skipped),
            kind => {
                let size = size_of_number(kind)?;
                let (bits, unused) = (self.integer(size)?, 64 - 8 * size);
                Ok(Value::Number(match kind {
                    6 => f32::from_bits(bits as u32).into(),
                    12 => f64::from_bits(bits),
                    1 | 3 | 5 | 11 => ((bits << unused) as i64 >> unused) as f64,
                    _ => bits as f64,
                }))
            }
        }
    }

    fn skip_array(&mut self) -> Result<(), Stop> {
        let (kind, count) = (self.integer(4)?, self.integer(8)?);
        if kind != TEXT {
            return self.take(count.saturating_mul(size_of_number(kind)?)).map(drop);
        }
        // Each string takes at least the 8 bytes of its length, so an absurd count fails before the
        // loop.
        self.end_of(count.saturating_mul(8))?;
        for _ in 0..count {
            let length = self.integer(8)?;
            self.take(length)?;
        }
        Ok(())
    }

    fn text(&mut self) -> Result<Value, Stop> {
        let length = self.integer(8)?;
        let bytes = self.take(length)?;
        Ok(match length {
            ..=MAX_TEXT_BYTES => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
            _ => Value::Skipped,
        })
    }

    fn name(&mut self) -> Result<String, Stop> {
        let length = self.at_most(8, MAX_TEXT_BYTES, "bytes in a name")?;
        Ok(String::from_utf8_lossy(self.take(length)?).into_owned())
    }

    /// A count of `what`, in an integer of `size` bytes.
    fn at_most(&mut self, size: u64, limit: u64, what: &str) -> Result<u64, Stop> {
        match self.integer(size)? {
            count if count <= limit => Ok(count),
            count => Err(Stop::Fault(format!("it claims {count} {what}; the limit is {limit}"))),
        }
    }

    fn integer(&mut self, size: u64) -> Result<u64, Stop> {
        Ok(self.take(size)?.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    fn take(&mut self, length: u64) -> Result<&[u8], Stop> {
        let (start, end) = (self.at, self.end_of(length)?);
        self.at = end;
        Ok(&self.bytes[start as usize..end as usize])
    }

    /// The end of the next `length` bytes, if they have been fetched.
    fn end_of(&self, length: u64) -> Result<u64, Stop> {
        let end = self.at.saturating_add(length);
        if end <= self.bytes.len() as u64 { Ok(end) } else { Err(Stop::Needs(end)) }
    }
}

fn size_of_number(kind: u64) -> Result<u64, Stop> {
    match kind {
        0 | 1 | 7 => Ok(1),
        2 | 3 => Ok(2),
        4..=6 => Ok(4),
        10..=12 => Ok(8),
        _ => Err(Stop::Fault(format!("a value has the type {kind}, which cannot be read"))),
    }
}

fn insert_new<T>(map: &mut BTreeMap<String, T>, name: String, value: T) -> Result<(), Stop> {
    match map.insert(name.clone(), value) {
        Some(_) => Err(Stop::Fault(format!("it has {name} twice"))),
        None => Ok(()),
    }
}
