// y = x · Wᵀ on packed weights. A workgroup of 16 × 16 threads computes HEIGHT tokens by 64 weight
// rows. Each step unpacks one 32-wide block of both into workgroup memory; sums are always f32.
// Workgroups along z each sum their own stretch of the blocks into their own copy of y. With
// ROUTED they each take one expert instead: its rows of W, and the slots in its list as tokens.

struct Params {
    tokens: u32,
    blocks: u32,
    rows: u32,
    // The word of `w` where the scales begin.
    scales: u32,
    // Where `w` begins in the whole matrix.
    first_row: u32,
    outputs: u32,
    gated: u32,
    activation: u32,
    expert_rows: u32,
    slots_per_row: u32,
}

@group(0) @binding(0) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
//@if ROUTED
@group(0) @binding(3) var<storage, read> lists: array<u32>;
//@end
@group(0) @binding(3 + $ROUTED) var<uniform> params: Params;

// One f16 of a word. Small weights have subnormal scales, which `unpack2x16float` may flush to zero.
fn half_at(word: u32, index: u32) -> f32 {
    let bits = word >> (index * 16u);
    let subnormal = f32(bits & 0x3ffu) * select(0x1p-24f, -0x1p-24f, (bits & 0x8000u) != 0u);
    return select(unpack2x16float(bits & 0xffffu).x, subnormal, (bits & 0x7c00u) == 0u);
}

// Each `unpack` gives a quarter of a block: eight weights.
//@if F32
@group(0) @binding(1) var<storage, read> w: array<vec4<f32>>;

fn unpack(block: u32, quarter: u32) -> mat2x4<f32> {
    return mat2x4(w[block * 8u + quarter * 2u], w[block * 8u + quarter * 2u + 1u]);
}
//@end
//@if Q8
@group(0) @binding(1) var<storage, read> w: array<u32>;

fn unpack(block: u32, quarter: u32) -> mat2x4<f32> {
    let shifts = vec4(24u, 16u, 8u, 0u);
    let low = bitcast<vec4<i32>>(vec4(w[block * 8u + quarter * 2u]) << shifts) >> vec4(24u);
    let high = bitcast<vec4<i32>>(vec4(w[block * 8u + quarter * 2u + 1u]) << shifts) >> vec4(24u);
    let scale = half_at(w[params.scales + block / 2u], block % 2u);
    return mat2x4(vec4<f32>(low), vec4<f32>(high)) * scale;
}
//@end
//@if Q4
@group(0) @binding(1) var<storage, read> w: array<u32>;

fn unpack(block: u32, quarter: u32) -> mat2x4<f32> {
    let word = vec4(w[block * 4u + quarter]);
    let low = bitcast<vec4<i32>>(word << vec4(28u, 24u, 20u, 16u)) >> vec4(28u);
    let high = bitcast<vec4<i32>>(word << vec4(12u, 8u, 4u, 0u)) >> vec4(28u);
    let scale = half_at(w[params.scales + block / 2u], block % 2u);
    return mat2x4(vec4<f32>(low), vec4<f32>(high)) * scale;
}
//@end

const HEIGHT = 16u * $ROWSu;
const X_TILE = 256u;

// The weights, then from X_TILE the tokens: each [quarter of the block][lane]. Lanes are XORed with
// twice the quarter, which spreads neighbouring writers over the memory banks without padding.
//@if HALF
// Eight f16 values make one 128-bit access.
var<workgroup> tiles: array<vec4<u32>, X_TILE + 4u * HEIGHT>;

fn put(slot: u32, values: mat2x4<f32>) {
    let packed = vec4(
        pack2x16float(values[0].xy),
        pack2x16float(values[0].zw),
        pack2x16float(values[1].xy),
        pack2x16float(values[1].zw),
    );
    // A GPU may saturate what f16 cannot hold. NaN reaches the logits and is an error.
    let limit = vec4(65504.0);
    let fits = all(abs(values[0]) <= limit) && all(abs(values[1]) <= limit);
    tiles[slot] = select(vec4(0x7e007e00u), packed, fits);
}

fn take(slot: u32) -> mat2x4<f32> {
    let packed = tiles[slot];
    return mat2x4(
        vec4(unpack2x16float(packed.x), unpack2x16float(packed.y)),
        vec4(unpack2x16float(packed.z), unpack2x16float(packed.w)),
    );
}
//@end
//@if FULL
// A quarter's second four lies one PLANE after its first.
const PLANE = X_TILE + 4u * HEIGHT;
var<workgroup> tiles: array<vec4<f32>, 2u * PLANE>;

fn put(slot: u32, values: mat2x4<f32>) {
    tiles[slot] = values[0];
    tiles[PLANE + slot] = values[1];
}

fn take(slot: u32) -> mat2x4<f32> {
    return mat2x4(tiles[slot], tiles[PLANE + slot]);
}
//@end

@compute @workgroup_size($THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let first_token = group.x * HEIGHT;
    //@if DENSE
    let tokens = params.tokens;
    let rows = vec2(0u, params.rows);
    let blocks = vec2(group.z, group.z + 1u) * params.blocks / groups.z;
    // What makes a row of `w` a column of the product.
    let shift = params.first_row;
    //@end
    //@if ROUTED
    let expert = params.first_row / params.expert_rows + group.z;
    let list = expert * (1u + params.tokens);
    let tokens = lists[list];
    let own = vec2(expert, expert + 1u) * params.expert_rows;
    let rows = min(max(own, vec2(params.first_row)) - params.first_row, vec2(params.rows));
    let blocks = vec2(0u, params.blocks);
    let shift = params.first_row - own.x;
    if first_token >= tokens || rows.x + group.y * 64u >= rows.y {
        return;
    }
    //@end
    let first_row = rows.x + group.y * 64u;
    // A thread owns weight rows 4·tx to 4·tx + 3, which sit in lanes tx, tx + 16, and so on.
    let tx = thread % 16u;
    let ty = thread / 16u;

    // What this thread loads. Past the edge it repeats the last row, whose sums are never stored.
    let lane = thread / 4u;
    let quarter = thread % 4u;
    let swizzled = lane ^ (quarter * 2u);
    let w_row = min(first_row + lane % 16u * 4u + lane / 16u, rows.y - 1u);
    var x_row = min(first_token + lane, tokens - 1u);
    //@if ROUTED
    x_row = lists[list + 1u + x_row] / params.slots_per_row;
    //@end
    let x_start = x_row * params.blocks * 8u + quarter * 2u;

    //@for r ROWS
    var sum$r = vec4(0.0);
    //@end
    for (var block = blocks.x; block < blocks.y; block++) {
        put(quarter * 64u + swizzled, unpack(w_row * params.blocks + block, quarter));
        if lane < HEIGHT {
            let at = x_start + block * 8u;
            put(X_TILE + quarter * HEIGHT + swizzled, mat2x4(x[at], x[at + 1u]));
        }
        workgroupBarrier();

        for (var turn = 0u; turn < 4u; turn += $UNROLLu) {
        //@for q UNROLL
        {
            let q = turn + $qu;
            //@for n 4
            let row$n = take(q * 64u + 16u * $nu + (tx ^ (q * 2u)));
            //@end
            //@for h 2
            let columns$h = transpose(mat4x4(row0[$h], row1[$h], row2[$h], row3[$h]));
            //@end
            //@for r ROWS
            let x$r = take(X_TILE + q * HEIGHT + 16u * $ru + (ty ^ (q * 2u)));
            //@for h 2
            let four$r_$h = x$r[$h];
            //@for c 4
            sum$r = fma(vec4(four$r_$h[$c]), columns$h[$c], sum$r);
            //@end
            //@end
            //@end
        }
        //@end
        }
        workgroupBarrier();
    }

    let row = first_row + tx * 4u;
    //@for r ROWS
    let token$r = first_token + ty + 16u * $ru;
    if token$r < tokens && row < rows.y {
        //@if DENSE
        let y_row = group.z * tokens + token$r;
        //@end
        //@if ROUTED
        let y_row = lists[list + 1u + token$r];
        //@end
        store(sum$r, y_row * params.outputs, row + shift, rows.y - row);
    }
    //@end
}

// At most `count` of four sums, the first of which is `column` of the product.
fn store(sums: vec4<f32>, start: u32, column: u32, count: u32) {
    if params.gated != 0u {
        let gated = activate(sums, params.activation).xz * sums.yw;
        //@for c 2
        if 2u * $cu < count {
            y[start + column / 2u + $cu] = gated[$c];
        }
        //@end
    } else {
        //@for c 4
        if $cu < count {
            y[start + column + $cu] = sums[$c];
        }
        //@end
    }
}
