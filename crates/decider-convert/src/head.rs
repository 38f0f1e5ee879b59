//! The head's tensors, which stay in f32.

use burn_pack::Tensor;
use decider_core::Dialect;
use decider_core::limits::MAX_OPTIONS;
use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::folder::part_name;
use decider_model::stepwise::sentence_head_modules;

use crate::ConvertError;
use crate::records::{self, part_ranges};
use crate::tensor_file::Tensors;

pub(crate) fn tensors(
    mut head: Tensors,
    config: &ModelConfig,
) -> Result<Vec<Tensor>, ConvertError> {
    let tensors = match config.dialect {
        Dialect::Pointer => pointer(&mut head, config)?,
        _ => {
            let whole = |(name, stored, shape): (String, String, Vec<usize>)| {
                let values = head.take(&name, &shape)?;
                records::tensor(stored, Format::F32, shape, &values)
            };
            on_host(config).into_iter().map(whole).collect::<Result<_, _>>()?
        }
    };
    head.finish().map(|()| tensors)
}

/// How many numbers [`tensors`] hold.
pub(crate) fn values(config: &ModelConfig) -> usize {
    let (hidden, dim) = (config.hidden_size, config.pointer_dim);
    match config.dialect {
        Dialect::Pointer => 2 * (dim * (hidden + 1) + hidden),
        _ => on_host(config).iter().map(|(.., shape)| shape.iter().product::<usize>()).sum(),
    }
}

/// The tensors of a head that runs on the host: each one's name in the checkpoint and in the
/// folder, and its shape.
fn on_host(config: &ModelConfig) -> Vec<(String, String, Vec<usize>)> {
    let hidden = config.hidden_size;
    if config.dialect != Dialect::Sentences {
        return vec![("weight".to_owned(), "readout.weight".to_owned(), vec![MAX_OPTIONS, hidden])];
    }
    let parts = |(module, shape): (&str, [usize; 2])| {
        [("weight", shape.to_vec()), ("bias", vec![shape[0]])].map(|(part, shape)| {
            (format!("{module}.{part}"), format!("head.{module}.{part}"), shape)
        })
    };
    sentence_head_modules(hidden).into_iter().flat_map(parts).collect()
}

/// The tensors of a pointer head, with its `q` and `k` projections stacked in one matrix.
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
