// y = x · Wᵀ on packed weights. A workgroup computes 64 tokens by WIDTH weight rows. Each step
// unpacks one 32-wide block of both into workgroup memory; sums are always f32.
// Workgroups along z each sum their own stretch of the blocks into their own copy of y. With
// ROUTED they each take one expert instead: its rows of W, and the slots in its list as tokens.
//
// With SCALAR each thread sums a patch of the outputs. With COOPERATIVE each of four subgroups sums
// a quarter of the rows on the GPU's matrix units.
//
// Natively this shader may be compiled without bounds checks. Every index must stay within its
// array for all shapes that `is_proven` in `gpu/matmul.rs` accepts.

//@if COOPERATIVE
enable f16;
enable wgpu_cooperative_matrix;
//@end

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
//@if HALF
// Becomes 1 when a value is too large for a tile. The host then discards the results.
@group(0) @binding(3 + $ROUTED) var<storage, read_write> overflow: atomic<u32>;
//@end
@group(0) @binding(3 + $ROUTED + $HALF) var<uniform> params: Params;

const HEIGHT = $HEIGHTu;
const WIDTH = $WIDTHu;

// Each `unpack` gives a quarter of a block: eight weights.
//@if F32
@group(0) @binding(1) var<storage, read> w: array<vec4<f32>>;

fn scale_of(block: u32) -> f32 {
    return 1.0;
}

fn unpack(block: u32, quarter: u32, scale: f32) -> mat2x4<f32> {
    return mat2x4(w[block * 8u + quarter * 2u], w[block * 8u + quarter * 2u + 1u]);
}
//@end
//@if PACKED
@group(0) @binding(1) var<storage, read> w: array<u32>;

// Small weights have subnormal scales, which `unpack2x16float` may flush to zero.
fn scale_of(block: u32) -> f32 {
    let bits = w[params.scales + block / 2u] >> (block % 2u * 16u);
    let subnormal = f32(bits & 0x3ffu) * select(0x1p-24f, -0x1p-24f, (bits & 0x8000u) != 0u);
    return select(unpack2x16float(bits & 0xffffu).x, subnormal, (bits & 0x7c00u) == 0u);
}
//@end
//@if Q8
const LARGEST_LEVEL = 128.0;

fn unpack(block: u32, quarter: u32, scale: f32) -> mat2x4<f32> {
    let shifts = vec4(24u, 16u, 8u, 0u);
    let low = bitcast<vec4<i32>>(vec4(w[block * 8u + quarter * 2u]) << shifts) >> vec4(24u);
    let high = bitcast<vec4<i32>>(vec4(w[block * 8u + quarter * 2u + 1u]) << shifts) >> vec4(24u);
    return mat2x4(vec4<f32>(low), vec4<f32>(high)) * scale;
}
//@end
//@if Q4
const LARGEST_LEVEL = 8.0;

fn unpack(block: u32, quarter: u32, scale: f32) -> mat2x4<f32> {
    let word = vec4(w[block * 4u + quarter]);
    let low = bitcast<vec4<i32>>(word << vec4(28u, 24u, 20u, 16u)) >> vec4(28u);
    let high = bitcast<vec4<i32>>(word << vec4(12u, 8u, 4u, 0u)) >> vec4(28u);
    return mat2x4(vec4<f32>(low), vec4<f32>(high)) * scale;
}
//@end

// A *lane* is a line of a tile: one block of one weight row or token. The weights have the first
// WIDTH lanes, and the tokens the next HEIGHT.
const LANES = WIDTH + HEIGHT;

//@if SCALAR
// Thread (tx, ty) sums OWN_ROWS consecutive weight rows for OWN_TOKENS consecutive tokens.
const OWN_ROWS = $OWN_ROWSu;
const OWN_TOKENS = $OWN_TOKENSu;
const ACROSS = WIDTH / OWN_ROWS;
const DOWN = HEIGHT / OWN_TOKENS;

// A thread's rows sit in lanes tx, tx + ACROSS, and so on, so that neighbours read neighbouring
// lanes. Its tokens are laid out likewise.
fn row_in(lane: u32) -> u32 {
    return lane % ACROSS * OWN_ROWS + lane / ACROSS;
}

fn token_in(lane: u32) -> u32 {
    return lane % DOWN * OWN_TOKENS + lane / DOWN;
}

// The tiles are [quarter of the block][lane]. Lanes are XORed with twice the quarter, which spreads
// neighbouring writers over the memory banks without padding.
fn slot_of(lane: u32, quarter: u32) -> u32 {
    return quarter * LANES + (lane ^ (quarter * 2u));
}

//@if HALF
// Eight f16 values make one 128-bit access. This needs no `shader-f16`.
var<workgroup> tiles: array<vec4<u32>, 4u * LANES>;

fn put(slot: u32, values: mat2x4<f32>) {
    tiles[slot] = vec4(
        pack2x16float(values[0].xy),
        pack2x16float(values[0].zw),
        pack2x16float(values[1].xy),
        pack2x16float(values[1].zw),
    );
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
const PLANE = 4u * LANES;
var<workgroup> tiles: array<vec4<f32>, 2u * PLANE>;

fn put(slot: u32, values: mat2x4<f32>) {
    tiles[slot] = values[0];
    tiles[PLANE + slot] = values[1];
}

fn take(slot: u32) -> mat2x4<f32> {
    return mat2x4(tiles[slot], tiles[PLANE + slot]);
}
//@end
//@end

//@if COOPERATIVE
// The matrix units multiply squares of SIDE × SIDE. Tokens are taken or left out in bands.
const SIDE = $SIDEu;
const BAND = $BAND_TOKENSu;
// The tiles are [lane][value]. Eight values of padding spread the lanes over the memory banks.
const STRIDE = 40u;
var<workgroup> tiles: array<f16, LANES * STRIDE>;
// One band of sums on its way to `store`, as [token][row].
var<workgroup> staged: array<f32, BAND * WIDTH>;

fn row_in(lane: u32) -> u32 {
    return lane;
}

fn token_in(lane: u32) -> u32 {
    return lane;
}

fn slot_of(lane: u32, quarter: u32) -> u32 {
    return lane * STRIDE + quarter * 8u;
}

fn put(slot: u32, values: mat2x4<f32>) {
    //@for h 2
    //@for c 4
    tiles[slot + 4u * $hu + $cu] = f16(values[$h][$c]);
    //@end
    //@end
}
//@end

@compute @workgroup_size($THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    //@if COOPERATIVE
    @builtin(subgroup_id) subgroup: u32,
    //@end
) {
    let first_token = group.x * HEIGHT;
    //@if DENSE
    let tokens = params.tokens;
    let rows = vec2(0u, params.rows);
    let blocks = vec2(group.z, group.z + 1u) * params.blocks / groups.z;
    // What makes a row of `w` a column of the product.
    let shift = params.first_row;
    // With a token's number added, this is its row of y.
    let origin = group.z * tokens;
    //@end
    //@if ROUTED
    let expert = params.first_row / params.expert_rows + group.z;
    let list = expert * (1u + params.tokens);
    let tokens = lists[list];
    let own = vec2(expert, expert + 1u) * params.expert_rows;
    let rows = min(max(own, vec2(params.first_row)) - params.first_row, vec2(params.rows));
    let blocks = vec2(0u, params.blocks);
    let shift = params.first_row - own.x;
    // With a token's number added, this is where `lists` has its slot, which is its row of y.
    let origin = list + 1u;
    // naga would not see that `||` gives all threads one result, which the matrix units need.
    if (first_token >= tokens) | (rows.x + group.y * WIDTH >= rows.y) {
        return;
    }
    //@end
    let first_row = rows.x + group.y * WIDTH;

    // Each thread loads some quarters of some lanes of either tile. Past the edge it repeats the
    // last row or token, whose sums are never stored.
    let w_quarter = thread * $W_QUARTERSu % 4u;
    //@for l W_LANES
    let w_lane$l = (thread + THREADS * $lu) * $W_QUARTERSu / 4u;
    let w_start$l = min(first_row + row_in(w_lane$l), rows.y - 1u) * params.blocks;
    //@end
    let x_quarter = thread * $X_QUARTERSu % 4u;
    //@for l X_LANES
    let x_lane$l = (thread + THREADS * $lu) * $X_QUARTERSu / 4u;
    var x_row$l = min(first_token + token_in(x_lane$l), tokens - 1u);
    //@if ROUTED
    x_row$l = lists[origin + x_row$l] / params.slots_per_row;
    //@end
    let x_start$l = x_row$l * params.blocks * 8u + x_quarter * 2u;
    //@end
    //@if HALF
    // The largest magnitude that this thread has put into a tile.
    var peak = 0.0;
    //@end

    //@if SCALAR
    let tx = thread % ACROSS;
    let ty = thread / ACROSS;
    // A thread whose tokens are all past the edge only loads. Such threads are consecutive, so
    // whole subgroups skip the multiplications, and a tile costs what its tokens need.
    let quarters = select(0u, 4u, first_token + ty * OWN_TOKENS < tokens);
    //@for t OWN_TOKENS
    //@for f OWN_FOURS
    var sum$t_$f = vec4(0.0);
    //@end
    //@end
    //@end
    //@if COOPERATIVE
    // A driver may choose subgroups narrower than its widest. Those beyond four then repeat work.
    let own_lane = subgroup % 4u * 2u * SIDE;
    //@for b BANDS
    //@for t BAND_SQUARES
    //@for n 2
    var sum$b_$t_$n = coop_mat$SIDEx$SIDE<f32, C>();
    //@end
    //@end
    //@end
    //@end

    for (var block = blocks.x; block < blocks.y; block++) {
        //@for l W_LANES
        let scale$l = scale_of(w_start$l + block);
        //@if HALF
        peak = max(peak, abs(scale$l) * LARGEST_LEVEL);
        //@end
        //@for p W_QUARTERS
        put(slot_of(w_lane$l, w_quarter + $pu), unpack(w_start$l + block, w_quarter + $pu, scale$l));
        //@end
        //@end
        //@for l X_LANES
        //@for p X_QUARTERS
        {
            let at = x_start$l + block * 8u + 2u * $pu;
            let values = mat2x4(x[at], x[at + 1u]);
            //@if HALF
            //@for c 4
            peak = max(max(peak, abs(values[0][$c])), abs(values[1][$c]));
            //@end
            //@end
            put(slot_of(WIDTH + x_lane$l, x_quarter + $pu), values);
        }
        //@end
        //@end
        workgroupBarrier();

        //@if SCALAR
        //@if ROLLED
        for (var quarter = 0u; quarter < quarters; quarter++)
        //@end
        //@if UNROLLED
        if quarters > 0u
        //@end
        {
            //@for q TURNS
            {
                //@if UNROLLED
                let quarter = $qu;
                //@end
                let w_slot = slot_of(tx, quarter);
                let x_slot = slot_of(ty, quarter) + WIDTH;
                //@for f OWN_FOURS
                //@for n 4
                let row$f_$n = take(w_slot + ACROSS * (4u * $fu + $nu));
                //@end
                //@for h 2
                let columns$f_$h = transpose(mat4x4(row$f_0[$h], row$f_1[$h], row$f_2[$h], row$f_3[$h]));
                //@end
                //@end
                //@for t OWN_TOKENS
                let x$t = take(x_slot + DOWN * $tu);
                //@for h 2
                let four$t_$h = x$t[$h];
                //@for c 4
                //@for f OWN_FOURS
                sum$t_$f = fma(vec4(four$t_$h[$c]), columns$f_$h[$c], sum$t_$f);
                //@end
                //@end
                //@end
                //@end
            }
            //@end
        }
        //@end
        //@if COOPERATIVE
        for (var column = 0u; column < 32u; column += SIDE) {
            //@for n 2
            let w_slot$n = (own_lane + SIDE * $nu) * STRIDE + column;
            let weights$n = coopLoad<coop_mat$SIDEx$SIDE<f16, B>>(&tiles[w_slot$n], STRIDE);
            //@end
            //@for b BANDS
            if first_token + BAND * $bu < tokens {
                //@for t BAND_SQUARES
                let x_slot$t = (WIDTH + BAND * $bu + SIDE * $tu) * STRIDE + column;
                let x$t = coopLoadT<coop_mat$SIDEx$SIDE<f16, A>>(&tiles[x_slot$t], STRIDE);
                //@for n 2
                sum$b_$t_$n = coopMultiplyAdd(x$t, weights$n, sum$b_$t_$n);
                //@end
                //@end
            }
            //@end
        }
        //@end
        workgroupBarrier();
    }

    //@if SCALAR
    //@for t OWN_TOKENS
    //@for f OWN_FOURS
    {
        let token = first_token + ty * OWN_TOKENS + $tu;
        let row = first_row + tx * OWN_ROWS + 4u * $fu;
        if token < tokens && row < rows.y {
            store(sum$t_$f, origin + token, row + shift, rows.y - row);
        }
    }
    //@end
    //@end
    //@end
    //@if COOPERATIVE
    //@for b BANDS
    if first_token + BAND * $bu < tokens {
        //@for t BAND_SQUARES
        //@for n 2
        coopStoreT(sum$b_$t_$n, &staged[SIDE * $tu * WIDTH + own_lane + SIDE * $nu], WIDTH);
        //@end
        //@end
        workgroupBarrier();
        for (var at = 4u * thread; at < BAND * WIDTH; at += 4u * THREADS) {
            let token = first_token + BAND * $bu + at / WIDTH;
            let row = first_row + at % WIDTH;
            if token < tokens && row < rows.y {
                let sums = vec4(staged[at], staged[at + 1u], staged[at + 2u], staged[at + 3u]);
                store(sums, origin + token, row + shift, rows.y - row);
            }
        }
        workgroupBarrier();
    }
    //@end
    //@end

    //@if HALF
    // A GPU may saturate what f16 cannot hold, and fast math may drop a NaN, so neither is relied on.
    if peak > 65504.0 {
        atomicStore(&overflow, 1u);
    }
    //@end
}

// At most `count` of four sums, the first of which is `column` of the product.
fn store(sums: vec4<f32>, place: u32, column: u32, count: u32) {
    //@if DENSE
    let start = place * params.outputs;
    //@end
    //@if ROUTED
    let start = lists[place] * params.outputs;
    //@end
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
