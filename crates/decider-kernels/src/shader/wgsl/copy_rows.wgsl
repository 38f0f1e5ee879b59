// One workgroup copies one row: the same row of the source, or with READS the pass's next read.

struct Params { fours: u32 }

@group(0) @binding(0) var<storage, read> source: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read_write> copy: array<vec4<f32>>;
//@if READS
@group(0) @binding(2) var<storage, read> plan: array<vec4<u32>>;
//@end
@group(0) @binding(2 + $READS) var<uniform> params: Params;

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var row = group.x;
    //@if READS
    row = plan[plan[TILES].y + group.x].x;
    //@end
    for (var column = thread; column < params.fours; column += THREADS) {
        copy[group.x * params.fours + column] = source[row * params.fours + column];
    }
}
