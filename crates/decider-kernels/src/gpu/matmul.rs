//! Chooses the tiling of a matrix product.

use burn_cubecl::tensor::CubeTensor;

use super::{Context, Launch, Shader, dims, output, params};
use crate::extension::Epilogue;
use crate::{BLOCK, Format, Matrix, MatrixPart};

/// Weight rows in a tile.
const TILE_WIDTH: usize = 64;
/// Two f32 tiles of 64 rows fill WebGPU's default 16 KiB of workgroup memory.
const MAX_TILE_HEIGHT: usize = 64;
/// An expert gets a sixteenth of a pass's tokens, so its tiles are 32 high whatever the pass.
const ROUTED_ROWS_PER_THREAD: usize = 2;
/// Workgroups that keep a large GPU busy.
const BUSY: usize = 256;

/// `[splits · tokens, outputs]`: the sums over each of `splits` stretches of the inner dimension.
pub(super) fn product(
    x: &CubeTensor,
    weight: &Matrix,
    epilogue: Epilogue,
    splits: usize,
    on: &Context,
) -> CubeTensor {
    let (tokens, outputs) = (dims(x)[0], epilogue.outputs(weight.rows()));
    let y = output(x, [splits * tokens, outputs], on);
    // As few tiles as possible, of even height: 86 tokens are two tiles of 48, not 64 and 64.
    let tiles = tokens.div_ceil(MAX_TILE_HEIGHT);
    let rows_per_thread = tokens.div_ceil(tiles * 16);
    for (first_row, part) in weight.placed_parts() {
        let groups = [tiles, part.rows.div_ceil(TILE_WIDTH), splits];
        let params = dense_params(tokens, part, first_row, outputs, epilogue);
        launch(x, part, rows_per_thread, false, on).tensor(&y).run(groups, params, on);
    }
    y
}

/// `[slots, outputs]`: each slot's row of `x`, which `slots_per_row` share, times its expert's rows
/// of `weight`. `lists` is `[experts, 1 + tokens]`: how many slots each has, and which.
pub(super) fn routed(
    x: &CubeTensor,
    weight: &Matrix,
    epilogue: Epilogue,
    lists: &CubeTensor,
    slots_per_row: usize,
    on: &Context,
) -> CubeTensor {
    let (experts, tokens) = (dims(lists)[0], dims(lists)[1] - 1);
    let expert_rows = weight.rows() / experts;
    let outputs = epilogue.outputs(expert_rows);
    let y = output(x, [dims(x)[0] * slots_per_row, outputs], on);
    for (first_row, part) in weight.placed_parts() {
        let groups = [
            tokens.div_ceil(16 * ROUTED_ROWS_PER_THREAD),
            expert_rows.div_ceil(TILE_WIDTH),
            (first_row + part.rows).div_ceil(expert_rows) - first_row / expert_rows,
        ];
        let params = params::Matmul {
            expert_rows: expert_rows as u32,
            slots_per_row: slots_per_row as u32,
            ..dense_params(tokens, part, first_row, outputs, epilogue)
        };
        let launch = launch(x, part, ROUTED_ROWS_PER_THREAD, true, on);
        launch.tensor(&y).tensor(lists).run(groups, params, on);
    }
    y
}

fn launch(
    x: &CubeTensor,
    part: &MatrixPart,
    rows_per_thread: usize,
    routed: bool,
    on: &Context,
) -> Launch {
    let format = part.format;
    let variant = if format == Format::F32 { on.variant.with_f32_tiles() } else { on.variant };
    Launch::new(Shader::Matmul { format, rows_per_thread, variant, routed }, x).words(&part.words)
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

/// How many stretches to cut the inner dimension into. A narrow product of few tokens has too few
/// tiles to fill a GPU; the norm that follows adds the stretches up.
pub(super) fn splits([tokens, inputs]: [usize; 2], outputs: usize) -> usize {
    let workgroups = tokens.div_ceil(MAX_TILE_HEIGHT) * outputs.div_ceil(TILE_WIDTH);
    (BUSY / workgroups).min(inputs / (8 * BLOCK)).clamp(1, 8)
}
