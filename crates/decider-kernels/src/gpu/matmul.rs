//! Launching a matrix product in the accelerator's variant.

use burn_cubecl::tensor::CubeTensor;

use super::launch::gpu;
use super::{Context, Launch, Shader, dims, output, params};
use crate::extension::Epilogue;
use crate::shader::{BAND_TOKENS, Product};
use crate::{BLOCK, Format, Matrix, MatrixPart, Variant};

/// The number of workgroups that keeps a large GPU busy.
const BUSY: usize = 256;

/// `x · Wᵀ` with the inner dimension cut into `splits` parts (split-K). Returns each part's partial
/// sums, `[splits · tokens, outputs]`.
pub(super) fn product(
    x: &CubeTensor,
    weight: &Matrix,
    epilogue: Epilogue,
    splits: usize,
    on: &Context,
) -> CubeTensor {
    let (tokens, outputs) = (dims(x)[0], epilogue.outputs(weight.rows()));
    let y = output(x, [splits * tokens, outputs], on);
    let is_proven = is_proven(x, weight, epilogue);
    for (first_row, part) in weight.placed_parts() {
        let mut product = shader(part.format, on);
        // A browser checks bounds whatever it is told.
        product.unchecked =
            is_proven && product.variant != Variant::CAUTIOUS && cfg!(not(target_arch = "wasm32"));
        let [down, across] = product.tiles(tokens, part.rows);
        let params = dense_params(tokens, part, first_row, outputs, epilogue);
        let launch = launch(product, [x, &y], part, None, on).flops(flops(tokens, part));
        launch.run([down, across, splits], params, on);
    }
    y
}

/// Whether the shapes prove that the shader stays inside `x`, `weight` and its output without
/// bounds checks. A [`MatrixPart`]'s length was checked against its shape when it was made.
fn is_proven(x: &CubeTensor, weight: &Matrix, epilogue: Epilogue) -> bool {
    let [tokens, inputs] = dims(x);
    let fits = |(_, part): (usize, &MatrixPart)| {
        let has_whole_pairs = matches!(epilogue, Epilogue::Store) || part.rows.is_multiple_of(2);
        part.columns == inputs && has_whole_pairs
    };
    x.handle.size_in_used() >= 4 * tokens as u64 * inputs as u64 && weight.placed_parts().all(fits)
}

/// `[slots, outputs]`: each slot's row of `x`, which `slots_per_row` share, times its expert's rows
/// of `weight`. `lists` is `[experts, 1 + tokens]`: how many slots each has, and which.
///
/// The GPU itself wrote the indices in `lists`, so this product always keeps its bounds checks.
pub(super) fn routed(
    x: &CubeTensor,
    weight: &Matrix,
    epilogue: Epilogue,
    lists: &CubeTensor,
    slots_per_row: usize,
    on: &Context,
) -> CubeTensor {
    let (experts, tokens) = (dims(lists)[0], dims(lists)[1] - 1);
    let (expert_rows, slots) = (weight.rows() / experts, dims(x)[0] * slots_per_row);
    let outputs = epilogue.outputs(expert_rows);
    let y = output(x, [slots, outputs], on);
    for (first_row, part) in weight.placed_parts() {
        let product = Product { routed: true, ..shader(part.format, on) };
        let [down, across] = product.tiles(tokens, expert_rows);
        let own_experts = (first_row + part.rows).div_ceil(expert_rows) - first_row / expert_rows;
        let params = params::Matmul {
            expert_rows: expert_rows as u32,
            slots_per_row: slots_per_row as u32,
            ..dense_params(tokens, part, first_row, outputs, epilogue)
        };
        let launch = launch(product, [x, &y], part, Some(lists), on);
        let work = flops(slots.div_ceil(experts), part);
        launch.flops(work).run([down, across, own_experts], params, on);
    }
    y
}

/// The dense shader, with bounds checks, for weights in `format`.
fn shader(format: Format, on: &Context) -> Product {
    let variant = if format == Format::F32 { on.variant.with_f32_tiles() } else { on.variant };
    Product { format, variant, subgroup: gpu(on).subgroup(), routed: false, unchecked: false }
}

fn launch(
    product: Product,
    [x, y]: [&CubeTensor; 2],
    part: &MatrixPart,
    lists: Option<&CubeTensor>,
    on: &Context,
) -> Launch {
    let mut launch = Launch::new(Shader::Matmul(product), x).words(&part.words).tensor(y);
    if let Some(lists) = lists {
        launch = launch.tensor(lists);
    }
    if product.variant.half {
        launch = launch.buffer(&on.overflow.buffer(&x.client));
    }
    launch
}

/// The cost of a product. Tokens are rounded up to a band, because unpacking the weights for even
/// one token costs about as much as multiplying a band.
fn flops(tokens: usize, part: &MatrixPart) -> f64 {
    2.0 * tokens.next_multiple_of(BAND_TOKENS) as f64 * part.rows as f64 * part.columns as f64
}

/// The uniforms of a product that no router takes part in.
fn dense_params(
    tokens: usize,
    part: &MatrixPart,
    first_row: usize,
    outputs: usize,
    epilogue: Epilogue,
) -> params::Matmul {
    let (gated, activation) = match epilogue {
        Epilogue::Store => (0, 0),
        Epilogue::Glu(activation) => (1, activation as u32),
    };
    params::Matmul {
        tokens: tokens as u32,
        blocks: (part.columns / BLOCK) as u32,
        rows: part.rows as u32,
        scales: (part.format.value_bytes(part.rows * part.columns) / 4) as u32,
        first_row: first_row as u32,
        outputs: outputs as u32,
        gated,
        activation,
        expert_rows: 0,
        slots_per_row: 0,
    }
}

/// How many parts to cut the inner dimension into (split-K). A narrow product of few tokens has too
/// few tiles to fill a GPU. The norm that follows adds the partial sums up.
pub(super) fn splits([tokens, inputs]: [usize; 2], weight: &Matrix, on: &Context) -> usize {
    let tiles = |(_, part): (usize, &MatrixPart)| -> usize {
        shader(part.format, on).tiles(tokens, part.rows).iter().product()
    };
    let workgroups: usize = weight.placed_parts().map(tiles).sum();
    (BUSY / workgroups.max(1)).min(inputs / (8 * BLOCK)).clamp(1, 8)
}
