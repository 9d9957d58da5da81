// Adds up the bounds on each trial's gain, logs them, and picks the first trial with the highest
// lower bound for adopt_seed. It then turns to the next round.
//
// One workgroup: 8 threads share each of the 32 sums, in a fixed order.

{% include "lib/common.wgsl" %}
{% include "lib/seed_round.wgsl" %}

struct Params {
    trials: View,
    // In the buffer of `trials`.
    trial_terms: View,
    log: View,
    runs: u32,
    count: u32,
    width: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> gains: array<f32>;
@group(0) @binding(2) var<storage, read> trials: array<f32>;
@group(0) @binding(3) var<storage, read_write> counters: array<u32>;
@group(0) @binding(4) var<storage, read_write> log: array<u32>;
@group(0) @binding(5) var<storage, read_write> seed: array<f32>;

// As in _kernels/kmeans/passes.py.
const HUGE_GAIN = 0x1p110f;

var<workgroup> parts: array<f32, 256>;
var<workgroup> totals: array<f32, 256>;

fn work(group: u32, thread: u32) {
    let bound = thread % 32u;
    var sum = 0.0;
    for (var run = thread / 32u; run < p.runs && bound < 2u * p.count; run += 8u) {
        sum = min(sum + gains[2u * p.count * run + bound], HUGE_GAIN);
    }
    parts[thread] = sum;
    workgroupBarrier();
    sum = 0.0;
    for (var other = bound; other < 256u; other += 32u) {
        sum += parts[other];
    }
    totals[thread] = sum;
    workgroupBarrier();

    var winner = 0u;
    for (var trial = 1u; trial < p.count; trial++) {
        winner = select(winner, trial, totals[2u * trial] > totals[2u * winner]);
    }
    for (var col = thread; col < p.width; col += 256u) {
        seed[col] = trials[at(p.trials, 0u, winner, col)];
    }
    if thread == 0u {
        seed[p.width] = trials[at(p.trial_terms, 0u, winner, 1u)];
        seed[p.width + 1u] = f32(winner);
        let line = at(p.log, 0u, counters[ROUND], 0u);
        for (var other = 0u; other < 32u; other++) {
            log[line + GAINS + other] = bitcast<u32>(totals[other]);
        }
        log[line + WINNER] = log[line + winner];
        log[line + LIST_START] = counters[LISTED];
        counters[ROUND] += 1u;
    }
}

{% include "lib/entry.wgsl" %}
