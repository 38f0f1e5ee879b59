//! A mixture of experts, routed on the GPU so that the host never waits. A *slot* is one of a
//! token's `top_k` choices.

use burn_cubecl::tensor::CubeTensor;

use super::{Context, Launch, Shader, dims, fours, matmul, output, params};
use crate::extension::Epilogue;
use crate::shader::Routing;
use crate::{Activation, Experts};

pub(super) fn mix(
    x: &CubeTensor,
    logits: &CubeTensor,
    experts: &Experts,
    on: &Context,
) -> CubeTensor {
    let ([tokens, width], count, top_k) = (dims(x), experts.count(), experts.top_k);
    let params = params::Routing {
        tokens: tokens as u32,
        experts: count as u32,
        top_k: top_k as u32,
        fours: fours(width),
    };
    let groups = |threads: usize| [threads.div_ceil(Shader::ROUTING_THREADS), 1, 1];

    let choices = output(x, [tokens * top_k, 2], on);
    Launch::new(Shader::Routing(Routing::Choose), &choices)
        .tensor(logits)
        .parameter(&experts.per_expert_scale)
        .run(groups(tokens), params, on);
    let lists = output(x, [count, 1 + tokens], on);
    Launch::new(Shader::Routing(Routing::List), &choices).tensor(&lists).run(
        groups(count),
        params,
        on,
    );

    let glu = Epilogue::Glu(Activation::GeluTanh);
    let gated = matmul::routed(x, &experts.gate_up_proj, glu, &lists, top_k, on);
    let outputs = matmul::routed(&gated, &experts.down_proj, Epilogue::Store, &lists, 1, on);
    let out = output(x, [tokens, width], on);
    Launch::new(Shader::Routing(Routing::Blend), &choices).tensor(&outputs).tensor(&out).run(
        [tokens, 1, 1],
        params,
        on,
    );
    out
}
