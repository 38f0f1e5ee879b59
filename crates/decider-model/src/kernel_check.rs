//! The parts of the self-check that need no runner: matrix products, and the vision tower.

use std::collections::BTreeSet;

use burn::tensor::{Bytes, DType, Tensor, TensorData};
use decider_core::Image;
use decider_kernels::{
    Accelerator, Activation, DeviceError, DeviceKind, Format, Matrix, MatrixPart, Ops, RmsNorm,
    Variant, parameter,
};

use crate::model::{Noise, Synthetic, Tower};
use crate::{Error, VisionConfig};

/// The largest error allowed for quantized and for f32 weights, as a share of the results' root
/// mean square. Tiles in f16 that flush their subnormals stay under 0.01; a wrong lane or a dropped
/// block gives about 1.
const PACKED_BUDGET: f32 = 0.04;
const FLOAT_BUDGET: f32 = 0.002;
/// The value of the residual that the split product is added to.
const RESIDUAL: f32 = 0.5;

/// Checks a vision tower on the operations that it will use.
pub(crate) async fn check_tower(
    ops: &Accelerator,
    config: &VisionConfig,
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    check_product(ops, formats).await?;
    if ops.info().kind != DeviceKind::Gpu {
        return Ok(());
    }
    let (small, side) = (config.miniature(), config.patch_size * config.spatial_merge_size);
    let noise = Noise(1).floats(4 * 2 * side * side, 128.0, 127.0);
    let rgba: Vec<u8> = noise.into_iter().map(|level| level as u8).collect();
    let bitmap = Image::from_rgba(2 * side as u32, side as u32, rgba)
        .and_then(|image| image.decode())
        .map_err(|error| Error::InvalidModel(error.to_string()))?;
    let encode = async |ops: &Accelerator| -> Result<Vec<f32>, Error> {
        let mut weights = Synthetic::new(Format::F32, ops.device());
        let tower = ops.complete(|| Tower::new(&small, 32, &mut weights)).await??;
        Ok(tower.encode(ops, &bitmap).await?)
    };
    compare(&encode(ops).await?, &encode(&Accelerator::cpu()).await?, Format::F32)
        .map_err(failure(ops, "a miniature of the vision tower"))
}

/// Checks the matrix product of `accelerator`, in its present variant, for weights in `formats`.
pub(crate) async fn check_product(
    accelerator: &Accelerator,
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    check_products(accelerator, &accelerator.clone().batched(), formats).await
}

/// Like [`check_product`], for the given `ops`, which run on `accelerator`.
pub(crate) async fn check_products(
    accelerator: &Accelerator,
    ops: &(impl Ops + Sync),
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    let has_half_tiles = accelerator.info().variant.is_some_and(Variant::has_half_tiles);
    for &format in formats {
        for kind in [Kind::Plain, Kind::Gated, Kind::Split] {
            let case = Case::new(kind, format);
            let outcome = match case.run(accelerator, ops).await {
                Err(DeviceError::Overflow) => {
                    Err("reported an overflow of small values".to_owned())
                }
                found => compare(&found?, &case.expected(), format),
            };
            outcome.map_err(failure(accelerator, &case.name()))?;
        }
        if has_half_tiles && format != Format::F32 {
            let mut case = Case::new(Kind::Gated, format);
            // The largest f16 is 65,504.
            case.x[45] = -70_000.0;
            match case.run(accelerator, ops).await {
                Err(DeviceError::Overflow) => {}
                Err(error) => return Err(error.into()),
                Ok(_) => {
                    let reason = "did not report a value that is too large for f16".to_owned();
                    return Err(failure(accelerator, &format!("a {format} matrix product"))(
                        reason,
                    ));
                }
            }
        }
    }
    Ok(())
}

pub(crate) fn failure(accelerator: &Accelerator, what: &str) -> impl FnOnce(String) -> Error {
    let device = accelerator.info().name.clone();
    move |reason| Error::SelfCheck { device, reason: format!("{what} {reason}") }
}

/// The ways in which requests use a product.
#[derive(Clone, Copy)]
enum Kind {
    Plain,
    /// Pairs of sums are stored as `silu(gate) · up`.
    Gated,
    /// A GPU splits the inner dimension (split-K), and adds the partial sums to a residual.
    Split,
}

/// A small product with seeded inputs.
struct Case {
    kind: Kind,
    format: Format,
    /// The weights' `[rows, columns]`.
    shape: [usize; 2],
    /// The input, `[tokens, columns]`.
    x: Vec<f32>,
    packed: Vec<u8>,
}

impl Case {
    fn new(kind: Kind, format: Format) -> Self {
        let (tokens, [rows, columns], spread) = match kind {
            // Each dimension has whole tiles and a ragged one. The weights are so small that their
            // q8 scales are subnormal.
            Kind::Plain => (83, [134, 64], 0.005),
            Kind::Gated => (13, [70, 96], 0.2),
            // Seventeen blocks split into two parts of unequal length.
            Kind::Split => (5, [32, 544], 0.1),
        };
        let mut noise = Noise(tokens as u64);
        let x = noise.floats(tokens * columns, 0.0, 1.0);
        let packed = noise.packed(format, rows * columns, spread);
        Self { kind, format, shape: [rows, columns], x, packed }
    }

    fn name(&self) -> String {
        let kind = match self.kind {
            Kind::Plain => "",
            Kind::Gated => "gated ",
            Kind::Split => "split ",
        };
        format!("a {kind}{} matrix product", self.format)
    }

    /// The expected results, by a naive product on the host.
    fn expected(&self) -> Vec<f32> {
        let [rows, columns] = self.shape;
        let mut weights = vec![0.0; rows * columns];
        self.format.decode_all(&self.packed, &mut weights);
        let dot = |x: &[f32], row: &[f32]| x.iter().zip(row).map(|(x, w)| x * w).sum::<f32>();
        let tokens = self.x.chunks(columns);
        let sums: Vec<_> =
            tokens.flat_map(|x| weights.chunks(columns).map(move |row| dot(x, row))).collect();
        let gated = |&[gate, up]: &[f32; 2]| gate / (1.0 + (-gate).exp()) * up;
        match self.kind {
            Kind::Plain => sums,
            Kind::Gated => sums.as_chunks().0.iter().map(gated).collect(),
            Kind::Split => sums.iter().map(|sum| sum + RESIDUAL).collect(),
        }
    }

    async fn run(
        &self,
        accelerator: &Accelerator,
        ops: &(impl Ops + Sync),
    ) -> Result<Vec<f32>, DeviceError> {
        let (device, [rows, columns]) = (accelerator.device(), self.shape);
        let tokens = self.x.len() / columns;
        let tensor = |values: Vec<f32>, width: usize| {
            Tensor::from_data(TensorData::new(values, [tokens, width]), (device, DType::F32))
        };
        let product = || {
            let bytes = Bytes::from_bytes_vec(self.packed.clone());
            let weight = Matrix::new(vec![MatrixPart::new(bytes, self.format, self.shape, device)]);
            let x = tensor(self.x.clone(), columns);
            Some(match self.kind {
                Kind::Plain => ops.linear(x, &weight),
                Kind::Gated => ops.glu(x, &weight, Activation::Silu),
                Kind::Split => {
                    let residual = tensor(vec![RESIDUAL; tokens * rows], rows);
                    let ones = parameter(vec![1.0; rows], [rows], device);
                    let norm = RmsNorm { weight: ones, eps: 1e-6 };
                    ops.add_projection(x, &weight, None, residual, &norm).0
                }
            })
        };
        accelerator.compute(product).await
    }
}

pub(crate) fn compare(found: &[f32], expected: &[f32], format: Format) -> Result<(), String> {
    let budget = if format == Format::F32 { FLOAT_BUDGET } else { PACKED_BUDGET };
    let size =
        (expected.iter().map(|value| value * value).sum::<f32>() / expected.len() as f32).sqrt();
    // The test is for agreement, not for disagreement, so that NaN fails it.
    let agrees = |(found, expected): &(&f32, &f32)| (*found - *expected).abs() <= budget * size;
    match found.iter().zip(expected).find(|pair| !agrees(pair)) {
        Some((found, expected)) => Err(format!("gave {found} where {expected} was expected")),
        None if found.len() != expected.len() => {
            Err(format!("gave {} values, not {}", found.len(), expected.len()))
        }
        None => Ok(()),
    }
}
