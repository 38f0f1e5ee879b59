// x ← rms_norm(x) · silu(gate), in place. One workgroup takes one value head of one token.

struct Params { heads: u32, fours: u32, conv_fours: u32, eps: f32 }

@group(0) @binding(0) var<storage, read_write> x: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> projected: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> weight: array<vec4<f32>>;
@group(0) @binding(3) var<uniform> params: Params;

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let index = (group.x * params.heads + group.y) * params.fours + thread;
    var value = vec4(0.0);
    if thread < params.fours {
        value = x[index];
    }
    let squares = workgroup_sum(vec2(dot(value, value), 0.0), thread).x;
    if thread < params.fours {
        // In each row of the projection the gates follow the convolution's channels.
        let gate = projected[index + (group.x + 1u) * params.conv_fours];
        x[index] = value * inverseSqrt(squares / f32(4u * params.fours) + params.eps) * weight[thread] * silu(gate);
    }
}
