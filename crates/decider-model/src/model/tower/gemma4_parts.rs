//! What both of Gemma 4's towers begin and end with: patches with learnt positions, and the
//! projection to the torso's width.

use burn::tensor::{Device, Tensor};
use decider_core::Bitmap;
use decider_kernels::{Matrix, Ops, RmsNorm, parameter};

use crate::model::{Weights, matrix};
use crate::{Error, Gemma4VisionConfig, VisionConfig};

/// Cuts pictures into square patches, row by row.
#[derive(Debug)]
pub(super) struct Patcher {
    config: VisionConfig,
    side: usize,
    /// The position embeddings, on the host: `hidden_size` values for each position on each axis.
    table: Vec<f32>,
    /// The distance, in rows of `table`, between consecutive positions and between the two axes.
    strides: [usize; 2],
}

impl Patcher {
    /// `table` names the tensor of positions.
    pub fn new(
        config: &VisionConfig,
        own: &Gemma4VisionConfig,
        table: &str,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let (count, hidden) = (own.positions(config), config.hidden_size);
        let (shape, strides) = if own.unified {
            ([count, 2, hidden], [2, 1])
        } else {
            ([2, count, hidden], [1, count])
        };
        let table = weights.floats(table, &shape)?;
        Ok(Self { config: *config, side: own.patch_side(config), table, strides })
    }

    /// The number of values in one patch, ordered by row, column and channel.
    pub fn width(&self) -> usize {
        3 * self.side.pow(2)
    }

    /// The column and the row of each patch, in the order of the model's two axes.
    pub fn places(&self, bitmap: &Bitmap) -> impl ExactSizeIterator<Item = [usize; 2]> {
        let (rows, columns) = (bitmap.height / self.side, bitmap.width / self.side);
        (0..rows * columns).map(move |index| [index % columns, index / columns])
    }

    /// The patches `[count, width]`, and the embeddings of their positions `[count, hidden]`.
    pub fn cut(&self, bitmap: &Bitmap, device: &Device) -> [Tensor<2>; 2] {
        let VisionConfig { image_mean, image_std, hidden_size: hidden, .. } = self.config;
        let (side, count) = (self.side, self.places(bitmap).len());
        let mut patches = Vec::with_capacity(count * self.width());
        let mut positions = Vec::with_capacity(count * hidden);
        for place @ [column, row] in self.places(bitmap) {
            for index in 0..side * side {
                let pixel = bitmap.pixel(row * side + index / side, column * side + index % side);
                let value =
                    |at: usize| (f32::from(pixel[at]) / 255.0 - image_mean[at]) / image_std[at];
                patches.extend((0..3).map(value));
            }
            let [across, down] = [0, 1].map(|axis| {
                let entry = place[axis] * self.strides[0] + axis * self.strides[1];
                &self.table[entry * hidden..][..hidden]
            });
            positions.extend(across.iter().zip(down).map(|(across, down)| across + down));
        }
        [patches, positions].map(|values| matrix(values, count, device))
    }
}

/// The checkpoint's `embed_vision`: a norm without weights, and a matrix.
#[derive(Debug)]
pub(super) struct Projection {
    norm: RmsNorm,
    embedding_projection: Matrix,
}

impl Projection {
    pub fn new(
        [output, hidden]: [usize; 2],
        eps: f32,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        Ok(Self {
            norm: RmsNorm { weight: parameter(vec![1.0; hidden], [hidden], weights.device()), eps },
            embedding_projection: weights
                .matrix("embed_vision.embedding_projection.weight", [output, hidden])?,
        })
    }

    /// `[tokens, hidden]` to `[tokens, output]`.
    pub fn forward(&self, ops: &dyn Ops, x: Tensor<2>) -> Tensor<2> {
        ops.linear(ops.rms_norm(x, &self.norm), &self.embedding_projection)
    }
}
