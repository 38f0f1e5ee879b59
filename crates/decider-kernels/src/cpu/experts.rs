//! A mixture of experts: each expert takes its tokens together, so its weights are read once.

use super::{floats, matmul, primitive};
use crate::extension::Epilogue;
use crate::{Activation, ActivationBits, Experts};

pub(super) fn mix(x: &[f32], logits: &[f32], experts: &Experts, bits: ActivationBits) -> Vec<f32> {
    let scales = primitive(&experts.per_expert_scale);
    let (count, [inner, width]) = (experts.count(), experts.rows());
    // For each expert, the tokens that are routed to it, with their routing weights.
    let mut routes = vec![Vec::new(); count];
    for (token, logits) in logits.chunks_exact(count).enumerate() {
        let mut ranked: Vec<usize> = (0..count).collect();
        ranked.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        let chosen = &ranked[..experts.top_k];
        let odds = |expert: usize| (logits[expert] - logits[chosen[0]]).exp();
        let total: f32 = chosen.iter().copied().map(odds).sum();
        for &expert in chosen {
            routes[expert].push((token, odds(expert) / total * floats(&scales)[expert]));
        }
    }

    let mut out = vec![0.0; x.len()];
    for (expert, route) in routes.iter().enumerate().filter(|(_, route)| !route.is_empty()) {
        let own = |rows: usize| expert * rows..(expert + 1) * rows;
        let inputs: Vec<_> = route.iter().map(|&(token, _)| &x[token * width..][..width]).collect();
        let glu = Epilogue::Glu(Activation::GeluTanh);
        let gated =
            matmul::product_of_rows(&inputs.concat(), &experts.gate_up_proj, own(inner), glu, bits);
        let outputs =
            matmul::product_of_rows(&gated, &experts.down_proj, own(width), Epilogue::Store, bits);
        for (&(token, weight), output) in route.iter().zip(outputs.chunks_exact(width)) {
            for (sum, value) in out[token * width..].iter_mut().zip(output) {
                *sum += weight * value;
            }
        }
    }
    out
}
