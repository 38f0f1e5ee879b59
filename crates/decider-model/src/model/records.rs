//! The tensors of a folder's records, by name, until the modules take them.

use std::collections::{BTreeMap, BTreeSet};

use burn::tensor::{AllocationProperty, Bytes, DType, Device};
use decider_kernels::{BLOCK, Format, Matrix, MatrixPart};

use super::Weights;
use crate::Error;
use crate::folder::{MAX_RECORD_BYTES, part_name};

#[derive(Clone)]
pub(crate) struct Records {
    device: Device,
    /// The parts of matrices, which are already on the device.
    parts: BTreeMap<String, MatrixPart>,
    /// The small f32 tensors, such as norms, with their shapes. They stay on the host until taken.
    floats: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    formats: BTreeSet<Format>,
}

impl Records {
    pub fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            parts: BTreeMap::new(),
            floats: BTreeMap::new(),
            formats: BTreeSet::new(),
        }
    }

    /// Reads one burnpack and moves its matrices to the device.
    pub fn add(&mut self, file: &str, record: bytes::Bytes) -> Result<(), Error> {
        let invalid =
            |reason: &dyn std::fmt::Display| Error::InvalidModel(format!("{file}: {reason}"));
        if record.len() > MAX_RECORD_BYTES {
            return Err(invalid(&format!("a record may have at most {MAX_RECORD_BYTES} bytes")));
        }
        let reader =
            burn_pack::Reader::from_bytes(Bytes::from_shared(record, AllocationProperty::Other));
        for tensor in
            reader.and_then(burn_pack::Reader::into_tensors).map_err(|error| invalid(&error))?
        {
            self.add_tensor(tensor).map_err(|reason| invalid(&reason))?;
        }
        Ok(())
    }

    pub fn add_tensor(&mut self, tensor: burn_pack::Tensor) -> Result<(), String> {
        let (name, dtype, shape, _, bytes) =
            tensor.into_parts().map_err(|error| error.to_string())?;
        self.place(&name, dtype, shape.as_slice(), bytes)
            .map_err(|reason| format!("tensor {name} {reason}"))
    }

    pub fn remove(&mut self, name: &str) {
        self.parts.remove(name);
        self.floats.remove(name);
    }

    fn place(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        bytes: Bytes,
    ) -> Result<(), &'static str> {
        let format = Format::ALL
            .into_iter()
            .find(|format| format.dtype() == dtype)
            .ok_or("has an unknown type")?;
        let count = shape.iter().fold(1_usize, |count, &side| count.saturating_mul(side));
        if count == 0 || count > 2 * bytes.len() || format.bytes(count) != bytes.len() {
            return Err("does not have the bytes that its shape needs");
        }
        let repeated = match (name.contains('@'), shape, format) {
            (true, &[rows, columns], _) if columns.is_multiple_of(BLOCK) => {
                self.formats.insert(format);
                let part = MatrixPart::new(bytes, format, [rows, columns], &self.device);
                self.parts.insert(name.to_owned(), part).is_some()
            }
            (false, _, Format::F32) => {
                let values = bytemuck::pod_collect_to_vec(&bytes);
                self.floats.insert(name.to_owned(), (shape.to_vec(), values)).is_some()
            }
            _ => return Err("has a shape or type that no layer takes"),
        };
        if repeated { Err("appears twice") } else { Ok(()) }
    }

    /// Checks that the model has taken every tensor, and returns the formats of its matrices.
    pub fn finish(self) -> Result<BTreeSet<Format>, Error> {
        match self.parts.keys().chain(self.floats.keys()).next() {
            Some(name) => Err(Error::InvalidModel(format!("tensor {name} belongs to no layer"))),
            None => Ok(self.formats),
        }
    }
}

impl Weights for Records {
    fn device(&self) -> &Device {
        &self.device
    }

    fn matrix(&mut self, name: &str, shape: [usize; 2]) -> Result<Matrix, Error> {
        let (mut parts, mut row) = (Vec::new(), 0);
        while row < shape[0] {
            let name = part_name(name, row);
            let part = self.parts.remove(&name).ok_or_else(|| missing(&name))?;
            let [rows, columns] = part.shape();
            row += rows;
            if columns != shape[1] || row > shape[0] || (row < shape[0] && !rows.is_multiple_of(2))
            {
                return Err(misshapen(&name, &part.shape(), &shape));
            }
            parts.push(part);
        }
        Ok(Matrix::new(parts))
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let (found, values) = self.floats.remove(name).ok_or_else(|| missing(name))?;
        if found == shape { Ok(values) } else { Err(misshapen(name, &found, shape)) }
    }
}

fn missing(name: &str) -> Error {
    Error::InvalidModel(format!("tensor {name} is missing"))
}

fn misshapen(name: &str, found: &[usize], expected: &[usize]) -> Error {
    Error::InvalidModel(format!(
        "tensor {name} has shape {found:?}, and the configuration needs {expected:?}"
    ))
}
