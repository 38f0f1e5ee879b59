//! Chooses the tiling of a matrix product.

use burn_cubecl::tensor::CubeTensor;

use super::{Context, Launch, Shader, dims, output};
use crate::extension::Epilogue;
use crate::{BLOCK, Format, Matrix};

/// Weight rows in a tile.
const TILE_WIDTH: usize = 64;
/// Two f32 tiles of 64 rows fill WebGPU's default 16 KiB of workgroup memory.
const MAX_TILE_HEIGHT: usize = 64;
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
    let [tokens, inputs] = dims(x);
    let outputs = epilogue.outputs(weight.rows());
    let y = output(x, [splits * tokens, outputs], on);
    // As few tiles as possible, of even height: 86 tokens are two tiles of 48, not 64 and 64.
    let tiles = tokens.div_ceil(MAX_TILE_HEIGHT);
    let rows_per_thread = tokens.div_ceil(tiles * 16);
    let mut first_output = 0;
    for part in &weight.parts {
        let half = on.half_tiles && part.format != Format::F32;
        let uniforms = [
            tokens,
            inputs / BLOCK,
            part.rows,
            part.format.value_bytes(part.rows * inputs) / 4,
            first_output,
            outputs,
            usize::from(epilogue == Epilogue::SwiGlu),
        ];
        Launch::new(Shader::Matmul { format: part.format, rows_per_thread, half }, x)
            .words(&part.words)
            .tensor(&y)
            .run([tiles, part.rows.div_ceil(TILE_WIDTH), splits], &uniforms, on);
        first_output += epilogue.outputs(part.rows);
    }
    y
}

/// How many stretches to cut the inner dimension into. A narrow product of few tokens has too few
/// tiles to fill a GPU; the norm that follows adds the stretches up.
pub(super) fn splits([tokens, inputs]: [usize; 2], outputs: usize) -> usize {
    let workgroups = tokens.div_ceil(MAX_TILE_HEIGHT) * outputs.div_ceil(TILE_WIDTH);
    (BUSY / workgroups).min(inputs / (8 * BLOCK)).clamp(1, 8)
}
