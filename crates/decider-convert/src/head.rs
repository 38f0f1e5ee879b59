//! The head's tensors, which stay in f32.

use burn_pack::Tensor;
use decider_core::Dialect;
use decider_core::limits::MAX_OPTIONS;
use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::folder::part_name;

use crate::ConvertError;
use crate::records::{self, part_ranges};
use crate::tensor_file::Tensors;

pub(crate) fn tensors(
    mut head: Tensors,
    config: &ModelConfig,
) -> Result<Vec<Tensor>, ConvertError> {
    let tensors = if config.dialect == Dialect::Pointer {
        pointer(&mut head, config)?
    } else {
        let shape = vec![MAX_OPTIONS, config.hidden_size];
        let weight = head.take("weight", &shape)?;
        vec![records::tensor("readout.weight".to_owned(), Format::F32, shape, &weight)?]
    };
    head.finish().map(|()| tensors)
}

/// How many numbers [`tensors`] hold.
pub(crate) fn values(config: &ModelConfig) -> usize {
    let (hidden, dim) = (config.hidden_size, config.pointer_dim);
    match config.dialect {
        Dialect::Pointer => 2 * (dim * (hidden + 1) + hidden),
        _ => MAX_OPTIONS * hidden,
    }
}

/// With `q` and `k` stacked.
fn pointer(head: &mut Tensors, config: &ModelConfig) -> Result<Vec<Tensor>, ConvertError> {
    let (hidden, dim) = (config.hidden_size, config.pointer_dim);
    let mut tensors = Vec::new();
    for name in ["norm.weight", "norm.bias"] {
        tensors.push(records::tensor(
            format!("head.{name}"),
            Format::F32,
            vec![hidden],
            &head.take(name, &[hidden])?,
        )?);
    }
    let bias = [head.take("q.bias", &[dim])?, head.take("k.bias", &[dim])?].concat();
    tensors.push(records::tensor("head.qk.bias".to_owned(), Format::F32, vec![2 * dim], &bias)?);
    let weight =
        [head.take("q.weight", &[dim, hidden])?, head.take("k.weight", &[dim, hidden])?].concat();
    for rows in part_ranges(Format::F32, [2 * dim, hidden]) {
        let values = &weight[rows.start * hidden..rows.end * hidden];
        tensors.push(records::tensor(
            part_name("head.qk.weight", rows.start),
            Format::F32,
            vec![rows.len(), hidden],
            values,
        )?);
    }
    Ok(tensors)
}
