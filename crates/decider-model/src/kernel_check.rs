//! The parts of the self-check that need no runner: matrix products, and the vision tower.

use std::collections::BTreeSet;

use burn::tensor::{Bytes, DType, Tensor, TensorData};
use decider_kernels::{Accelerator, DeviceKind, Format, Matrix, MatrixPart, Ops};

use crate::model::{Noise, Synthetic, Tower};
use crate::{Error, VisionConfig};

/// Token counts that need each height of the GPU's matrix tile.
const TILE_HEIGHTS: [usize; 4] = [13, 30, 47, 64];
/// Largest error as a share of the results' root mean square. Tiles in f16 that flush their
/// subnormals stay under 0.01; a wrong lane or a dropped block gives about 1.
const PACKED_BUDGET: f32 = 0.04;
const FLOAT_BUDGET: f32 = 0.002;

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
    let mut small = *config;
    (small.hidden_size, small.num_heads) = (config.attention().head_dim, 1);
    (small.depth, small.intermediate_size, small.num_position_embeddings) = (1, 32, 4);
    let grid = [1, 2].map(|tokens| tokens * small.spatial_merge_size);
    let encode = async |ops: &Accelerator| -> Result<Vec<f32>, Error> {
        let mut weights = Synthetic::new(Format::F32, ops.device());
        let tower = ops.complete(|| Tower::new(&small, 32, &mut weights)).await??;
        let patches = Noise(1).floats(grid[0] * grid[1] * small.patch_width(), 0.0, 1.0);
        Ok(ops.compute(|| Some(tower.forward(ops, patches, grid))).await?)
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

pub(crate) async fn check_products(
    accelerator: &Accelerator,
    ops: &(impl Ops + Sync),
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    for &format in formats {
        for tokens in TILE_HEIGHTS {
            let (found, expected) = product(accelerator, ops, format, tokens).await?;
            compare(&found, &expected, format)
                .map_err(failure(accelerator, &format!("a {format} matrix product")))?;
        }
    }
    Ok(())
}

pub(crate) fn failure(accelerator: &Accelerator, what: &str) -> impl FnOnce(String) -> Error {
    let device = accelerator.info().name.clone();
    move |reason| Error::SelfCheck { device, reason: format!("{what} {reason}") }
}

/// A product on the device, and the same by the definition.
async fn product(
    accelerator: &Accelerator,
    ops: &(impl Ops + Sync),
    format: Format,
    tokens: usize,
) -> Result<(Vec<f32>, Vec<f32>), Error> {
    const SHAPE: [usize; 2] = [70, 96];
    let [rows, columns] = SHAPE;
    let mut noise = Noise(tokens as u64);
    // Weights so small that q8 scales are subnormal.
    let (x, packed) =
        (noise.floats(tokens * columns, 0.0, 1.0), noise.packed(format, rows * columns, 0.005));
    let mut weights = vec![0.0; rows * columns];
    format.decode_all(&packed, &mut weights);
    let dot = |x: &[f32], row: &[f32]| x.iter().zip(row).map(|(x, weight)| x * weight).sum::<f32>();
    let expected = x
        .chunks(columns)
        .flat_map(|x| weights.chunks(columns).map(move |row| dot(x, row)))
        .collect();

    let device = accelerator.device();
    let found = accelerator.compute(|| {
        let matrix = Matrix::new(vec![MatrixPart::new(
            Bytes::from_bytes_vec(packed),
            format,
            SHAPE,
            device,
        )]);
        Some(ops.linear(
            Tensor::from_data(TensorData::new(x, [tokens, columns]), (device, DType::F32)),
            &matrix,
        ))
    });
    Ok((found.await?, expected))
}

pub(crate) fn compare(found: &[f32], expected: &[f32], format: Format) -> Result<(), String> {
    let budget = if format == Format::F32 { FLOAT_BUDGET } else { PACKED_BUDGET };
    let size =
        (expected.iter().map(|value| value * value).sum::<f32>() / expected.len() as f32).sqrt();
    // Written so that NaN fails.
    let agrees = |(found, expected): &(&f32, &f32)| (*found - *expected).abs() <= budget * size;
    match found.iter().zip(expected).find(|pair| !agrees(pair)) {
        Some((found, expected)) => Err(format!("gave {found} where {expected} was expected")),
        None if found.len() != expected.len() => {
            Err(format!("gave {} values, not {}", found.len(), expected.len()))
        }
        None => Ok(()),
    }
}
