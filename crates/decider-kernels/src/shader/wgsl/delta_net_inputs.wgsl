// Everything of a DeltaNet step that does not depend on the state: the convolution along the path,
// SiLU, unit-length queries and keys, and the two gates. One workgroup takes one value head of one
// token, and one thread four channels: queries, then keys, then values.

struct Params {
    hidden_fours: u32,
    key_heads: u32,
    value_heads: u32,
    key_fours: u32,
    value_fours: u32,
}

@group(0) @binding(0) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> projected: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> plan: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> conv1d: array<mat4x4<f32>>;
@group(0) @binding(4) var<storage, read> in_proj_ab: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read> decay: array<f32>;
@group(0) @binding(6) var<storage, read_write> pool: array<vec4<f32>>;
@group(0) @binding(7) var<storage, read_write> steps: array<vec4<f32>>;
@group(0) @binding(8) var<uniform> params: Params;

var<workgroup> mixed: array<vec4<f32>, THREADS>;

fn conv_fours() -> u32 {
    return 2u * params.key_heads * params.key_fours + params.value_heads * params.value_fours;
}

// Where entry `index` of a slot's history begins.
fn history_start(slot: u32, index: u32) -> u32 {
    let state_fours = params.value_heads * params.value_fours * params.key_fours * 4u;
    return slot * (state_fours + 3u * conv_fours()) + state_fours + index * conv_fours();
}

fn conv_input(place: u32, channel: u32) -> vec4<f32> {
    let which = place >> 2u;
    if (place & 3u) == IN_PASS {
        return projected[which * (conv_fours() + params.value_heads * params.value_fours) + channel];
    }
    if (place & 3u) == IN_POOL {
        return pool[history_start(which / 3u, which % 3u) + channel];
    }
    return vec4(0.0);
}

// softplus, with a series for small arguments of the log: a GPU's log is coarse near 1, and a slow
// decay compounds that error over thousands of tokens.
fn softplus(value: f32) -> f32 {
    let e = exp(-min(abs(value), 80.0));
    let series = e * (1.0 - e * (0.5 - e * (1.0 / 3.0 - e * 0.25)));
    return max(value, 0.0) + select(log(1.0 + e), series, e < 0.03);
}

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let token = group.x;
    let head = group.y;
    let sharing = params.value_heads / params.key_heads;
    let key_fours = params.key_fours;
    let fours = 2u * key_fours + params.value_fours;
    let is_query = thread < key_fours;
    let is_value = thread >= 2u * key_fours;

    var value = vec4(0.0);
    if thread < fours {
        let channel = select(
            (thread / key_fours * params.key_heads + head / sharing) * key_fours + thread % key_fours,
            2u * (params.key_heads - 1u) * key_fours + head * params.value_fours + thread,
            is_value,
        );
        let places = plan[TOKENS + 2u * token];
        let window = mat4x4(
            conv_input(places.x, channel),
            conv_input(places.y, channel),
            conv_input(places.z, channel),
            conv_input(IN_PASS | (token << 2u), channel),
        );
        let taps = transpose(conv1d[channel]);
        value = silu(window[0] * taps[0] + window[1] * taps[1] + window[2] * taps[2] + window[3] * taps[3]);
        // No pass writes a slot whose history it reads.
        if (places.w & 3u) == IN_POOL && (is_value || head % sharing == 0u) {
            //@for n 3
            pool[history_start(places.w >> 2u, $nu) + channel] = window[$n + 1];
            //@end
        }
    }
    mixed[thread] = value;

    var ab = vec2(0.0);
    for (var four = thread; four < params.hidden_fours; four += THREADS) {
        let input = x[token * params.hidden_fours + four];
        ab.x += dot(input, in_proj_ab[head * params.hidden_fours + four]);
        ab.y += dot(input, in_proj_ab[(params.value_heads + head) * params.hidden_fours + four]);
    }
    ab = workgroup_sum(ab, thread);

    // (query · query, key · key, query · key)
    var products = vec3(0.0);
    for (var four = 0u; four < key_fours; four++) {
        let query = mixed[four];
        let key = mixed[key_fours + four];
        products += vec3(dot(query, query), dot(key, key), dot(query, key));
    }
    let query_scale = inverseSqrt((products.x + 1e-6) * f32(4u * key_fours));
    let key_scale = inverseSqrt(products.y + 1e-6);

    let start = (token * params.value_heads + head) * (fours + 1u);
    if thread < fours {
        steps[start + thread] = value * select(select(key_scale, query_scale, is_query), 1.0, is_value);
    } else if thread == fours {
        let rate = exp(decay[head]) * softplus(ab.x + decay[params.value_heads + head]);
        let overlap = products.z * query_scale * key_scale;
        steps[start + thread] = vec4(exp(-min(rate, 80.0)), sigmoid(vec4(ab.y)).x, overlap, 0.0);
    }
}
