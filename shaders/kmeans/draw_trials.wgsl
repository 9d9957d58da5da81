// Draws a round's trial seeds: the rows at which the running sum of the shares reaches given
// fractions of its total.
//
// A workgroup takes one trial. It narrows the search to a stretch of blocks, a block of 256 rows and
// a row, and then copies that row.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}
{% include "lib/multiply32.wgsl" %}
{% include "lib/seed_round.wgsl" %}

struct Params {
    x: View,
    row_terms: View,
    trials: View,
    // In the buffer of `trials`.
    trial_terms: View,
    log: View,
    rows: u32,
    width: u32,
    shift: i32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> weights: array<f32>;
@group(0) @binding(3) var<storage, read> estimates: array<f32>;
@group(0) @binding(4) var<storage, read> sums: array<vec2<u32>>;
@group(0) @binding(5) var<storage, read> counters: array<u32>;
// Until a round has run, its line has each trial's fraction, times 2^64, in the place of its gain.
@group(0) @binding(6) var<storage, read_write> log: array<u32>;
@group(0) @binding(7) var<storage, read_write> trials: array<f32>;
@group(0) @binding(8) var<storage, read> row_terms: array<f32>;

var<workgroup> stretches: array<vec2<u32>, 256>;
var<workgroup> shares: array<vec2<u32>, 256>;

// How many terms lie before the one that reaches a goal, and how far from it they leave the sum.
struct Search {
    passed: u32,
    left: vec2<u32>,
}

fn advance(search: Search, index: u32, term: vec2<u32>) -> Search {
    let left = add64(search.left, negate64(term));
    let passes = search.passed == index && (left.y >> 31u) == 0u && any(left != vec2(0u));
    return Search(search.passed + u32(passes), select(search.left, left, passes));
}

fn work(trial: u32, thread: u32) {
    let blocks = ceil_div(p.rows, 256u);
    let stretch = ceil_div(blocks, 256u);
    var own = vec2(0u);
    for (var block = thread * stretch; block < min(blocks, (thread + 1u) * stretch); block++) {
        own = add64(own, sums[block]);
    }
    stretches[thread] = own;
    workgroupBarrier();

    var total = vec2(0u);
    for (var other = 0u; other < 256u; other++) {
        total = add64(total, stretches[other]);
    }
    let line = at(p.log, 0u, counters[ROUND], 0u);
    let fraction = vec2(log[line + GAINS + 2u * trial], log[line + GAINS + 2u * trial + 1u]);
    let middle = add64(vec2(multiply32(total.x, fraction.y).y, 0u), vec2(multiply32(total.y, fraction.x).y, 0u));
    var search = Search(0u, add64(multiply32(total.y, fraction.y), middle));
    for (var other = 0u; other < 255u; other++) {
        search = advance(search, other, stretches[other]);
    }
    search.passed *= stretch;
    let first = search.passed;
    for (var step = 1u; step < stretch; step++) {
        search = advance(search, first + step - 1u, sums[min(first + step, blocks) - 1u]);
    }

    let start = search.passed * 256u;
    let own_row = min(start + thread, p.rows - 1u);
    shares[thread] = to_fixed(weights[own_row] * estimates[own_row], p.shift);
    workgroupBarrier();
    search.passed = 0u;
    for (var other = 0u; other < 255u; other++) {
        search = advance(search, other, shares[other]);
    }
    let row = min(start + search.passed, p.rows - 1u);
    for (var col = thread; col < p.width; col += 256u) {
        trials[at(p.trials, 0u, trial, col)] = x[at(p.x, 0u, row, col)];
    }
    if thread == 0u {
        log[line + trial] = row;
        trials[at(p.trial_terms, 0u, trial, 0u)] = row_terms[at(p.row_terms, 0u, row, 0u)];
        trials[at(p.trial_terms, 0u, trial, 1u)] = row_terms[at(p.row_terms, 0u, row, 1u)];
    }
}

{% include "lib/entry.wgsl" %}
