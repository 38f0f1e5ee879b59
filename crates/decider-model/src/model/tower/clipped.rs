//! Projections that clamp their inputs and outputs, as those in the towers of E2B and E4B do.
//!
//! Several projections of one input may be stacked in one matrix, and each has its own bounds.
//! Projections with equal input bounds share one product.

use burn::tensor::Tensor;
use decider_kernels::{Matrix, Operand, Ops, Pointwise, parameter};

use crate::Error;
use crate::model::Weights;

#[derive(Debug)]
pub(super) struct Clipped {
    weight: Matrix,
    /// For each distinct range of inputs: `[2, columns]` with that range, and `[2, rows]` with the
    /// ranges of the outputs that are computed from it. The other outputs are held at 0. It is
    /// empty in a tower that does not clamp.
    bounds: Vec<[Tensor<2>; 2]>,
}

impl Clipped {
    /// The matrix of `module`, which has `columns`. `parts` are the modules that are stacked in it,
    /// or none if they do not clamp. `rows` gives each row's part, or `None` for padding.
    pub fn new(
        module: &str,
        parts: &[String],
        rows: &[Option<usize>],
        columns: usize,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        // Each part's bounds are `[input_min, input_max, output_min, output_max]`.
        let ranges = parts.iter().map(|part| weights.floats(&format!("{part}.bounds"), &[4]));
        let ranges = ranges.collect::<Result<Vec<_>, _>>()?;
        let upload = |values: Vec<f32>| {
            let shape = [2, values.len() / 2];
            parameter(values, shape, weights.device()).val()
        };
        let mut bounds = Vec::new();
        for (index, own) in ranges.iter().enumerate() {
            let is_alike = |other: &Vec<f32>| other[..2] == own[..2];
            if ranges[..index].iter().any(is_alike) {
                continue;
            }
            let inputs = [0, 1].map(|end| vec![own[end]; columns]);
            let outputs = [2, 3].map(|end| {
                let alike = |&row: &Option<usize>| Some(&ranges[row?]).filter(|it| is_alike(it));
                rows.iter().map(|row| alike(row).map_or(0.0, |range| range[end])).collect()
            });
            bounds.push([inputs, outputs].map(|both| upload(both.concat())));
        }
        let weight = weights.matrix(&format!("{module}.weight"), [rows.len(), columns])?;
        Ok(Self { weight, bounds })
    }

    pub fn forward(&self, ops: &dyn Ops, x: Tensor<2>) -> Tensor<2> {
        let products = self.bounds.iter().map(|[inputs, outputs]| {
            let clamped = ops.clamp(x.clone(), inputs.clone());
            ops.clamp(ops.linear(clamped, &self.weight), outputs.clone())
        });
        let sum = products.reduce(|sum, product| {
            let steps = Pointwise { operand: Operand::Plus(product), ..Pointwise::default() };
            ops.pointwise(sum, &steps)
        });
        sum.unwrap_or_else(|| ops.linear(x, &self.weight))
    }
}
