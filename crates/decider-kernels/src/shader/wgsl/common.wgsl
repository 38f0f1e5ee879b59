// Appended to every shader. Lengths named `fours` count vec4s.

// The plan is an array of vec4<u32>:
//   plan[SPANS] = (first span entry, spans), plan[TILES] = (first query tile, first read's tile)
//   token t:    plan[TOKENS + 2t] = (three predecessors, where its state is stored)
//               plan[TOKENS + 2t + 1] = (its key row, the position where what it sees ends)
//   span:       (first row, end row, where its state is loaded from, where it is stored)
//   key range:  (first position, end position, first key row)
//   query tile: (first row, rows, entry of its path's first key range)
const SPANS = 0u;
const TILES = 1u;
const TOKENS = 2u;

// A place has one of these kinds in its low two bits, and a row or a slot in the rest.
const NOWHERE = 0u;
const IN_PASS = 1u;
const IN_SCRATCH = 2u;
const IN_POOL = 3u;

const THREADS = $THREADSu;

var<workgroup> thread_terms: array<vec2<f32>, THREADS>;
var<workgroup> group_terms: array<vec2<f32>, 16>;

// Two sums over the workgroup. Every invocation must call it.
fn workgroup_sum(term: vec2<f32>, thread: u32) -> vec2<f32> {
    thread_terms[thread] = term;
    workgroupBarrier();
    if thread < 16u {
        var group = vec2(0.0);
        for (var index = thread; index < THREADS; index += 16u) {
            group += thread_terms[index];
        }
        group_terms[thread] = group;
    }
    workgroupBarrier();
    var total = vec2(0.0);
    //@for n 16
    total += group_terms[$n];
    //@end
    return total;
}

// WGSL leaves overflow undefined, so the exponent is capped.
fn sigmoid(x: vec4<f32>) -> vec4<f32> {
    return 1.0 / (1.0 + exp(min(-x, vec4(80.0))));
}

fn silu(x: vec4<f32>) -> vec4<f32> {
    return select(x, vec4(-80.0), x < vec4(-80.0)) * sigmoid(x);
}

// `kind` is an `Activation`. Beyond ±10 either GELU is x or 0, and its powers could overflow.
fn activate(x: vec4<f32>, kind: u32) -> vec4<f32> {
    let near = clamp(x, vec4(-10.0), vec4(10.0));
    let floored = select(x, vec4(-10.0), x < vec4(-10.0));
    switch kind {
        case 1u: {
            return silu(x);
        }
        case 2u: {
            return floored * sigmoid(1.5957691 * (near + 0.044715 * near * near * near));
        }
        case 3u: {
            // The tail of the normal distribution, by Abramowitz and Stegun's formula 26.2.17.
            let t = 1.0 / (1.0 + 0.2316419 * abs(near));
            let series = t * (0.31938153 + t * (-0.35656378 + t * (1.7814779 + t * (-1.821256 + t * 1.3302745))));
            let tail = 0.3989423 * exp(-0.5 * near * near) * series;
            return floored * select(1.0 - tail, tail, x < vec4(0.0));
        }
        default: {
            return x;
        }
    }
}
