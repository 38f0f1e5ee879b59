//! Packing tensors into burnpack records of bounded size.

use std::ops::Range;

use burn_pack::{Bytes, Tensor, Writer};
use decider_kernels::Format;
use decider_model::folder::MAX_RECORD_BYTES;

use crate::ConvertError;
use crate::recipe::{Kind, Recipe};

/// A bound on what a record spends per tensor on its name, description and alignment.
const OVERHEAD: usize = 1024;
/// The most values in one part of a matrix, since a part is held in f32 while it is made.
const MAX_PART_VALUES: usize = 1 << 25;

/// Splits a matrix by rows into parts that each fit a record. A part has an even number of rows, so
/// that gate and up rows stay paired.
pub(crate) fn part_ranges(
    format: Format,
    [rows, columns]: [usize; 2],
) -> impl Iterator<Item = Range<usize>> {
    let step =
        ((MAX_RECORD_BYTES - OVERHEAD) / format.bytes(columns)).min(MAX_PART_VALUES / columns) / 2
            * 2;
    (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
}

pub(crate) fn tensor(
    name: String,
    format: Format,
    shape: Vec<usize>,
    values: &[f32],
) -> Result<Tensor, ConvertError> {
    match format.encode(values) {
        Ok(bytes) => Ok(packed(name, format, shape, bytes)),
        Err(_) => Err(ConvertError::NotFinite(name)),
    }
}

pub(crate) fn packed(name: String, format: Format, shape: Vec<usize>, bytes: Vec<u8>) -> Tensor {
    Tensor::new(name, format.dtype(), shape, None, Bytes::from_bytes_vec(bytes))
}

/// One tensor of a record. Its size is known before it is made.
pub(crate) enum Piece<'a> {
    /// Some rows of a matrix, or the whole of a tensor of floats.
    Rows(&'a Recipe, Range<usize>, Format),
    Ready(Tensor),
}

impl Piece<'_> {
    /// How many of the base's weights go into it.
    pub fn values(&self) -> usize {
        match self {
            Self::Rows(recipe @ Recipe { kind: Kind::Floats { .. }, .. }, ..) => {
                recipe.values() as usize
            }
            Self::Rows(recipe, rows, _) => rows.len() * recipe.matrix_shape()[1],
            Self::Ready(_) => 0,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Rows(.., format) => format.bytes(self.values()),
            Self::Ready(tensor) => tensor.byte_len(),
        }
    }
}

/// Groups `pieces` into records, in order and as many to a record as fit.
pub(crate) fn group<'a>(pieces: impl Iterator<Item = Piece<'a>>) -> Vec<Vec<Piece<'a>>> {
    let (mut groups, mut room): (Vec<Vec<Piece>>, usize) = (Vec::new(), 0);
    for piece in pieces {
        let size = piece.bytes() + OVERHEAD;
        match groups.last_mut() {
            Some(group) if size <= room => group.push(piece),
            _ => {
                groups.push(vec![piece]);
                room = MAX_RECORD_BYTES;
            }
        }
        room = room.saturating_sub(size);
    }
    groups
}

pub(crate) fn pack(file: &str, tensors: Vec<Tensor>) -> Result<Bytes, ConvertError> {
    Writer::new(tensors).into_bytes().map_err(|error| ConvertError::io(file, error))
}
