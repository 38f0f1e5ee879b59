// Attention with an online softmax. A workgroup takes 16 (token, head) queries that share a
// key head, so keys and values are read once for the group, and walks their path 64 keys at a time.
// Thread (tx, ty) holds queries 4·ty to 4·ty + 3 as the components of its vectors. It scores keys
// tx, tx + 16, … of a step, and sums the fours tx, tx + 16, … of the values.

struct Params { heads: u32, kv_heads: u32, reads_only: u32, window: u32, projected_fours: u32 }

@group(0) @binding(0) var<storage, read> queries: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> plan: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> pool: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4<f32>>;
//@if GATED
@group(0) @binding(4) var<storage, read> projected: array<vec4<f32>>;
//@end
@group(0) @binding(4 + $GATED) var<uniform> params: Params;

const FOURS = $HEAD_DIMu / 4u;
const MASKED = -1e30;

// Where each key of the step begins in the pool.
var<workgroup> entries: array<u32, 64>;
var<workgroup> peaks: array<vec4<f32>, 64>;
var<workgroup> weights: array<vec4<f32>, 256>;

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let tile = plan[select(plan[TILES].x, plan[TILES].y, params.reads_only != 0u) + group.x];
    let sharing = params.heads / params.kv_heads;
    let count = tile.y * sharing;
    if group.z * 16u >= count {
        return;
    }
    let tx = thread % 16u;
    let ty = thread / 16u;
    // Past the tile's end a thread repeats the last query and stores nothing.
    let wanted = group.z * 16u + ty * 4u + vec4(0u, 1u, 2u, 3u);
    let query = min(wanted, vec4(count - 1u));
    let token = query / sharing;
    let head = group.y * sharing + query % sharing;
    let query_start = ((tile.x + token) * params.heads + head) * FOURS;
    // The positions that each query sees, and those that any of the group does.
    let rows = tile.x + token;
    let ends = vec4(end_of(rows.x), end_of(rows.y), end_of(rows.z), end_of(rows.w));
    let starts = ends - min(ends, vec4(params.window));
    let first_end = end_of(tile.x + group.z * 16u / sharing);
    let keys = end_of(tile.x + (min(group.z * 16u + 16u, count) - 1u) / sharing);
    let kv_fours = params.kv_heads * FOURS;

    var peak = vec4(MASKED);
    var total = vec4(0.0);
    //@for s SHARES
    let four$s = min(tx + 16u * $su, FOURS - 1u);
    //@for q 4
    var sum$s_$q = vec4(0.0);
    //@end
    //@end

    var cursor = tile.z;
    for (var first = first_end - min(first_end, params.window); first < keys; first += 64u) {
        let position = min(first + thread, keys - 1u);
        while position >= plan[cursor].y {
            cursor++;
        }
        entries[thread] = (plan[cursor].z + position - plan[cursor].x) * 2u * kv_fours + group.y * FOURS;
        workgroupBarrier();

        //@for k 4
        let key$k = entries[tx + 16u * $ku];
        var score$k = vec4(0.0);
        //@end
        // Unrolling by four keeps 32,768 keys of the widest head within lavapipe's limit on loop
        // turns.
        for (var four = 0u; four < FOURS; four += 4u) {
            //@for n 4
            let at$n = query_start + four + $nu;
            let queries$n = mat4x4(queries[at$n.x], queries[at$n.y], queries[at$n.z], queries[at$n.w]);
            //@for k 4
            score$k += pool[key$k + four + $nu] * queries$n;
            //@end
            //@end
        }
        //@for k 4
        let place$k = vec4(first + tx + 16u * $ku);
        let hidden$k = (place$k < starts) | (place$k >= ends);
        score$k = select(score$k, vec4(MASKED), hidden$k);
        //@end
        peaks[thread] = max(max(score0, score1), max(score2, score3));
        workgroupBarrier();

        let old_peak = peak;
        //@for n 16
        peak = max(peak, peaks[ty * 16u + $nu]);
        //@end
        //@for k 4
        weights[ty * 64u + tx + 16u * $ku] = select(falloff(score$k - peak), vec4(0.0), hidden$k);
        //@end
        workgroupBarrier();

        let fade = falloff(old_peak - peak);
        total *= fade;
        //@for s SHARES
        //@for q 4
        sum$s_$q *= fade[$q];
        //@end
        //@end
        for (var key = 0u; key < min(64u, keys - first); key++) {
            let weight = weights[ty * 64u + key];
            let values = entries[key] + kv_fours;
            total += weight;
            //@for s SHARES
            let value$s = pool[values + four$s];
            //@for q 4
            sum$s_$q = fma(vec4(weight[$q]), value$s, sum$s_$q);
            //@end
            //@end
        }
        workgroupBarrier();
    }

    let out_row = select(tile.x + token, vec4(group.x), params.reads_only != 0u);
    //@for s SHARES
    //@for q 4
    if wanted[$q] < count && tx + 16u * $su < FOURS {
        var value = sum$s_$q / total[$q];
        //@if GATED
        let row = (tile.x + token[$q]) * params.projected_fours;
        value *= sigmoid(projected[row + (2u * head[$q] + 1u) * FOURS + four$s]);
        //@end
        out[(out_row[$q] * params.heads + head[$q]) * FOURS + four$s] = value;
    }
    //@end
    //@end
}

fn end_of(row: u32) -> u32 {
    return plan[TOKENS + 2u * row + 1u].y;
}

// exp of a number that is at most zero, kept within the range where WGSL defines it.
fn falloff(x: vec4<f32>) -> vec4<f32> {
    return exp(select(x, vec4(-80.0), x < vec4(-80.0)));
}
