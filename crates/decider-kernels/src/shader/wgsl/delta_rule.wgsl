// The gated delta rule over every span of the pass, in order:
//
//   S ← decay · S;   delta = beta · (v − Sᵀk);   S ← S + k deltaᵀ;   out = Sᵀq
//
// Columns of S are independent. A workgroup keeps 16 of one head in registers, each split over 8
// lanes. Written as out = decay · S_oldᵀq + (q · k) delta, both sums come from the old state, so a
// token costs one barrier.

struct Params { heads: u32, value_dim: u32, slot_fours: u32 }

@group(0) @binding(0) var<storage, read> steps: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> plan: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read_write> pool: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> scratch: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;
@group(0) @binding(5) var<uniform> params: Params;

const KEY_FOURS = 8u * $SHARESu;

// Partial sums, double-buffered: odd and even tokens use a half each, which saves a barrier.
var<workgroup> partial: array<vec2<f32>, 2u * THREADS>;

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let lane = thread % 8u;
    let column = group.x * 16u + thread / 8u;
    let head = group.y;
    let step_fours = 2u * KEY_FOURS + params.value_dim / 4u + 1u;
    let state_fours = params.heads * params.value_dim * KEY_FOURS;
    // A thread reads back only what it wrote itself, so stored states need no barrier.
    let own = (head * params.value_dim + column) * KEY_FOURS + lane;

    //@for s SHARES
    var state$s = vec4(0.0);
    //@end
    for (var index = 0u; index < plan[SPANS].y; index++) {
        let span = plan[plan[SPANS].x + index];
        //@for s SHARES
        if (span.z & 3u) == NOWHERE {
            state$s = vec4(0.0);
        } else if (span.z & 3u) == IN_SCRATCH {
            state$s = scratch[(span.z >> 2u) * state_fours + own + 8u * $su];
        } else if (span.z & 3u) == IN_POOL {
            state$s = pool[(span.z >> 2u) * params.slot_fours + own + 8u * $su];
        }
        //@end

        for (var token = span.x; token < span.y; token++) {
            let start = (token * params.heads + head) * step_fours;
            let gates = steps[start + step_fours - 1u];
            // This takes two statements, because some drivers miscompile indexing an array and its
            // vector in one expression.
            let values = steps[start + 2u * KEY_FOURS + column / 4u];
            let value = values[column % 4u];
            // (Sᵀk, Sᵀq)
            var sums = vec2(0.0);
            //@for s SHARES
            let key$s = steps[start + KEY_FOURS + lane + 8u * $su];
            sums += vec2(dot(state$s, key$s), dot(state$s, steps[start + lane + 8u * $su]));
            //@end
            let side = token % 2u * THREADS;
            partial[side + thread] = sums;
            workgroupBarrier();

            sums = vec2(0.0);
            //@for n 8
            sums += partial[side + thread - lane + $nu];
            //@end
            sums *= gates.x;
            let delta = (value - sums.x) * gates.y;
            //@for s SHARES
            state$s = fma(key$s, vec4(delta), state$s * gates.x);
            //@end
            if lane == 0u {
                out[(token * params.heads + head) * params.value_dim + column] = sums.y + gates.z * delta;
            }
        }

        //@for s SHARES
        if (span.w & 3u) == IN_SCRATCH {
            scratch[(span.w >> 2u) * state_fours + own + 8u * $su] = state$s;
        } else if (span.w & 3u) == IN_POOL {
            pool[(span.w >> 2u) * params.slot_fours + own + 8u * $su] = state$s;
        }
        //@end
    }
}
