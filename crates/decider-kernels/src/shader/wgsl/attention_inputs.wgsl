// One workgroup norms and rotates one head of one token. A query head is also scaled and goes to
// `queries`; a key head goes to the token's row of the pool, with its values.

struct Params {
    heads: u32,
    kv_heads: u32,
    head_dim: u32,
    query_stride: u32,
    rotary_dim: u32,
    eps: f32,
    width: u32,
    query_scale: f32,
    norms_values: u32,
}

@group(0) @binding(0) var<storage, read> projected: array<f32>;
@group(0) @binding(1) var<storage, read> plan: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> rotation: array<f32>;
@group(0) @binding(3) var<storage, read_write> queries: array<f32>;
@group(0) @binding(4) var<storage, read_write> pool: array<f32>;
//@if NORMED
@group(0) @binding(5) var<storage, read> q_norm: array<f32>;
@group(0) @binding(6) var<storage, read> k_norm: array<f32>;
//@end
@group(0) @binding(5 + 2 * $NORMED) var<uniform> params: Params;

fn weighted(start: u32, column: u32, is_query: bool) -> f32 {
    var value = projected[start + column];
    //@if NORMED
    value *= select(k_norm[column], q_norm[column], is_query);
    //@end
    return value;
}

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let token = group.x;
    let dim = params.head_dim;
    let is_query = group.y < params.heads;
    let head = select(group.y - params.heads, group.y, is_query);
    let query_width = params.heads * params.query_stride;
    let kv_width = params.kv_heads * dim;
    let start = token * params.width
        + select(query_width + head * dim, head * params.query_stride, is_query);

    // The RMS norm's factors: x for the query or key head, and y for its values.
    var scales = vec2(1.0);
    //@if NORMED
    let values = start + select(kv_width, 0u, is_query);
    var squares = vec2(0.0);
    for (var column = thread; column < dim; column += THREADS) {
        let both = vec2(projected[start + column], projected[values + column]);
        squares += both * both;
    }
    scales = inverseSqrt(workgroup_sum(squares, thread) / f32(dim) + params.eps);
    scales.y = select(1.0, scales.y, params.norms_values != 0u);
    //@end

    let pairs = params.rotary_dim / 2u;
    let entry = plan[TOKENS + 2u * token + 1u].x * 2u * kv_width + head * dim;
    for (var column = thread; column < dim; column += THREADS) {
        var value = weighted(start, column, is_query);
        if column < params.rotary_dim {
            let angle = token * params.rotary_dim + column % pairs;
            let partner = weighted(start, (column + pairs) % params.rotary_dim, is_query);
            value = value * rotation[angle]
                + select(partner, -partner, column < pairs) * rotation[angle + pairs];
        }
        if is_query {
            queries[(token * params.heads + head) * dim + column] = value * scales.x * params.query_scale;
        } else {
            pool[entry + column] = value * scales.x;
            pool[entry + kv_width + column] = projected[start + kv_width + column] * scales.y;
        }
    }
}
