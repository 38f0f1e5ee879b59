// One workgroup normalizes one token. With ADD the input is first summed with a branch, which
// comes as `splits` partial products; with NORMED that branch has a norm of its own, and the sum
// a scale. With CENTRED this is a layer norm.

struct Params { fours: u32, eps: f32, splits: u32, branch_eps: f32, scale: f32 }

@group(0) @binding(0) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> weight: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> normed: array<vec4<f32>>;
//@if ADD
@group(0) @binding(3) var<storage, read> branch: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> sum: array<vec4<f32>>;
//@end
//@if NORMED
@group(0) @binding(5) var<storage, read> branch_weight: array<vec4<f32>>;
//@end
//@if CENTRED
@group(0) @binding(3) var<storage, read> bias: array<vec4<f32>>;
//@end
@group(0) @binding(3 + 2 * $ADD + $NORMED + $CENTRED) var<uniform> params: Params;

//@if ADD
fn whole_branch(at: u32, tokens: u32) -> vec4<f32> {
    var total = vec4(0.0);
    for (var split = 0u; split < params.splits; split++) {
        total += branch[split * tokens * params.fours + at];
    }
    return total;
}
//@end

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

    //@if NORMED
    var branch_squares = 0.0;
    for (var column = thread; column < params.fours; column += THREADS) {
        let term = whole_branch(row + column, groups.x);
        branch_squares += dot(term, term);
    }
    let mean_square = workgroup_sum(vec2(branch_squares, 0.0), thread).x / width;
    let branch_scale = inverseSqrt(mean_square + params.branch_eps);
    //@end

    var squares = 0.0;
    for (var column = thread; column < params.fours; column += THREADS) {
        var value = x[row + column] - mean;
        //@if ADD
        var term = whole_branch(row + column, groups.x);
        //@if NORMED
        term *= branch_scale * branch_weight[column] * params.scale;
        value *= params.scale;
        //@end
        value += term;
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
