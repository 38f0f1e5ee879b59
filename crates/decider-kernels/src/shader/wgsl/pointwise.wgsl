// One workgroup takes one row: (activation(x + bias) ∘ operand) · scale. An input that is not used
// is bound to x.

struct Params {
    fours: u32,
    biased: u32,
    activation: u32,
    // 0 leaves the operand out, 1 adds it, 2 multiplies by it, 3 clamps between its two rows.
    combine: u32,
    operand_fours: u32,
    operand_first: u32,
    scale: f32,
}

@group(0) @binding(0) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> bias: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> operand: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4<f32>>;
@group(0) @binding(4) var<uniform> params: Params;

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    for (var column = thread; column < params.fours; column += THREADS) {
        var value = x[group.x * params.fours + column];
        if params.biased != 0u {
            value += bias[column];
        }
        value = activate(value, params.activation);
        let row = select(group.x, 0u, params.combine == 3u);
        let other = operand[row * params.operand_fours + params.operand_first + column];
        if params.combine == 1u {
            value += other;
        } else if params.combine == 2u {
            value *= other;
        } else if params.combine == 3u {
            value = min(max(value, other), operand[params.operand_fours + column]);
        }
        out[group.x * params.fours + column] = value * params.scale;
    }
}
