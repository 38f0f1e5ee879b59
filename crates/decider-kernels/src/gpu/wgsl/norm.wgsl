// One workgroup normalizes one token. With ADD the input is first summed with a branch, which
// comes as `splits` partial products; with CENTRED this is a layer norm.

struct Params { fours: u32, eps: f32, splits: u32 }

@group(0) @binding(0) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> weight: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> normed: array<vec4<f32>>;
//@if ADD
@group(0) @binding(3) var<storage, read> branch: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> sum: array<vec4<f32>>;
//@end
//@if CENTRED
@group(0) @binding(3) var<storage, read> bias: array<vec4<f32>>;
//@end
@group(0) @binding(3 + 2 * $ADD + $CENTRED) var<uniform> params: Params;

@compute @workgroup_size($THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let row = group.x * params.fours;
    let width = f32(4u * params.fours);

    var mean = 0.0;
    //@if CENTRED
    for (var column = thread; column < params.fours; column += THREADS) {
        mean += dot(x[row + column], vec4(1.0));
    }
    mean = workgroup_sum(vec2(mean, 0.0), thread).x / width;
    //@end

    var squares = 0.0;
    for (var column = thread; column < params.fours; column += THREADS) {
        var value = x[row + column] - mean;
        //@if ADD
        for (var split = 0u; split < params.splits; split++) {
            value += branch[split * groups.x * params.fours + row + column];
        }
        sum[row + column] = value;
        //@end
        normed[row + column] = value;
        squares += dot(value, value);
    }
    let scale = inverseSqrt(workgroup_sum(vec2(squares, 0.0), thread).x / width + params.eps);

    for (var column = thread; column < params.fours; column += THREADS) {
        var value = normed[row + column] * scale * weight[column];
        //@if CENTRED
        value += bias[column];
        //@end
        normed[row + column] = value;
    }
}
