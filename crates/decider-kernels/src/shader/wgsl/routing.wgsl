// The steps around the experts' matrix products. Slot top_k · t + j is token t's j-th choice.
//   CHOOSE: one thread takes one token's largest logits, and their softmax.
//   LIST:   one thread lists one expert's slots, after their count.
//   BLEND:  one workgroup sums one token's slots by their weights.

struct Params { tokens: u32, experts: u32, top_k: u32, fours: u32 }
struct Choice { expert: u32, weight: f32 }

@group(0) @binding(0) var<storage, read_write> choices: array<Choice>;
@group(0) @binding(3 - $LIST) var<uniform> params: Params;

//@if CHOOSE
@group(0) @binding(1) var<storage, read> logits: array<f32>;
@group(0) @binding(2) var<storage, read> scales: array<f32>;

@compute @workgroup_size($THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.tokens {
        return;
    }
    let row = id.x * params.experts;
    let first = id.x * params.top_k;
    var previous = 0u;
    var total = 0.0;
    for (var rank = 0u; rank < params.top_k; rank++) {
        // Find the largest logit that ranks below the previous choice. Ties go to the lower index.
        let ceiling = logits[row + previous];
        var best = params.experts;
        for (var expert = 0u; expert < params.experts; expert++) {
            let logit = logits[row + expert];
            let open = rank == 0u || logit < ceiling || (logit == ceiling && expert > previous);
            if open && (best == params.experts || logit > logits[row + best]) {
                best = expert;
            }
        }
        previous = min(best, params.experts - 1u);
        choices[first + rank].expert = previous;
        let gap = logits[row + previous] - logits[row + choices[first].expert];
        let odds = exp(select(gap, -80.0, gap < -80.0));
        choices[first + rank].weight = odds * scales[previous];
        total += odds;
    }
    for (var rank = 0u; rank < params.top_k; rank++) {
        choices[first + rank].weight /= total;
    }
}
//@end
//@if LIST
@group(0) @binding(1) var<storage, read_write> lists: array<u32>;

@compute @workgroup_size($THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.experts {
        return;
    }
    let list = id.x * (1u + params.tokens);
    var count = 0u;
    for (var slot = 0u; slot < params.tokens * params.top_k; slot++) {
        // The count is bounded, because NaN logits can make a token choose one expert twice.
        if choices[slot].expert == id.x && count < params.tokens {
            count++;
            lists[list + count] = slot;
        }
    }
    lists[list] = count;
}
//@end
//@if BLEND
@group(0) @binding(1) var<storage, read> outputs: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> out: array<vec4<f32>>;

@compute @workgroup_size($THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    for (var column = thread; column < params.fours; column += THREADS) {
        var sum = vec4(0.0);
        for (var slot = group.x * params.top_k; slot < (group.x + 1u) * params.top_k; slot++) {
            sum += choices[slot].weight * outputs[slot * params.fours + column];
        }
        out[group.x * params.fours + column] = sum;
    }
}
//@end
