// Attention with a running softmax, so that no matrix of scores is ever stored.
//
// A workgroup takes 64 queries, 64 columns of the values and a span of the keys. For each 16 keys,
// the tiled core gives the scores; then a thread takes one query, rescales its sums to the new
// maximum and adds the values. Keys that causality or the window hide from a whole tile are skipped.
// Query heads that share their keys are rows of one matrix. With several spans, each leaves its
// sums, and in MERGE a thread joins those of one output.

{% include "lib/common.wgsl" %}
{% include "lib/exponentials.wgsl" %}

const MERGE = 1u;
const BOOLEAN = 1u;
const ADDED = 2u;

struct Params {
    // `low` has the steps of (batch, key head, query head, query); `high.x` is that of the keys.
    mask_steps: Axes,
    a: View,
    b: View,
    v: View,
    mask: View,
    out: View,
    totals: View,
    has_totals: u32,
    phase: u32,
    mask_kind: u32,
    matrices: u32,
    heads: u32,
    queries: u32,
    first_query: u32,
    // Rows, keys, and the widths of keys and of values.
    m: u32,
    n: u32,
    k: u32,
    width: u32,
    // How far from its own position a query sees. For a later part of the keys, ahead may be negative.
    behind: i32,
    ahead: i32,
    scale: f32,
    span: u32,
    spans: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(3) var<storage, read> v: array<f32>;
@group(0) @binding(4) var<storage, read> mask: array<u32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;
// (matrix, row, span, width + 2): the sums of values, the maximum score and the sum of weights.
@group(0) @binding(6) var<storage, read_write> partials: array<f32>;
// (matrix, row, 2): the maximum score and the sum of weights, for a caller that has more keys.
@group(0) @binding(7) var<storage, read_write> totals: array<f32>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/combine.wgsl" %}

var<workgroup> scores: array<f32, {{ 64 * 17 }}>;
var<workgroup> values: array<vec4<f32>, 256>;

fn score_of(product: f32, batch: u32, row: u32, key: u32, end: u32) -> f32 {
    let lead = i32(key) - i32(p.first_query + row % p.queries);
    var hidden = row >= p.m || key >= end || lead > p.ahead || lead < -p.behind;
    var score = product * p.scale;
    if !hidden && p.mask_kind != 0u {
        let terms = p.mask_steps.low * vec4(batch / p.heads, batch % p.heads, row / p.queries, row % p.queries);
        let bits = mask[p.mask.offset + terms.x + terms.y + terms.z + terms.w + key * p.mask_steps.high.x];
        hidden = bits == select(MINUS_INFINITY, 0u, p.mask_kind == BOOLEAN);
        score += select(0.0, bitcast<f32>(bits), p.mask_kind == ADDED);
    }
    return select(score, float_of(MINUS_INFINITY), hidden);
}

fn four_values(batch: u32, key: u32, col: u32) -> vec4<f32> {
    let cols = min(col + vec4(0u, 1u, 2u, 3u), vec4(p.width - 1u));
    let i = at(p.v, batch, min(key, p.n - 1u), 0u) + cols * p.v.col;
    return vec4(v[i.x], v[i.y], v[i.z], v[i.w]);
}

// A query that sees no key gets zeros.
fn average(sum: f32, weight: f32) -> f32 {
    return select(sum / weight, 0.0, bitcast<u32>(weight) == 0u);
}

fn partial_at(batch: u32, row: u32, part: u32) -> u32 {
    return ((batch * p.m + row) * p.spans + part) * (p.width + 2u);
}

fn store(batch: u32, row: u32, part: u32, col: u32, sums: vec4<f32>, weight: f32) {
    for (var lane = 0u; lane < 4u && col + lane < p.width; lane++) {
        if p.spans == 1u {
            out[at(p.out, batch, row, col + lane)] = average(sums[lane], weight);
        } else {
            partials[partial_at(batch, row, part) + col + lane] = sums[lane];
        }
    }
}

fn store_totals(batch: u32, row: u32, top: f32, weight: f32) {
    if p.has_totals == 1u {
        totals[at(p.totals, batch, row, 0u)] = top;
        totals[at(p.totals, batch, row, 1u)] = weight;
    }
}

fn attend(number: u32, thread: u32) {
    let slices = ceil_div(p.width, 64u);
    let tiles = ceil_div(p.m, 64u);
    let first_col = number % slices * 64u;
    let part = number / slices % p.spans;
    let origin_a = number / slices / p.spans % tiles * 64u;
    let batch = number / slices / p.spans / tiles;
    let ends = vec2(origin_a, min(origin_a + 63u, p.m - 1u));
    let one_head = ends.x / p.queries == ends.y / p.queries;
    let positions = vec2<i32>(p.first_query + select(vec2(0u, p.queries - 1u), ends % p.queries, one_head));
    let begin = max(part * p.span, u32(max(0, positions.x - p.behind)));
    let end = min(min(p.n, (part + 1u) * p.span), u32(max(0, positions.y + p.ahead + 1)));
    let k_begin = 0u;
    let k_end = p.k;

    var top = f32(LOWEST);
    var weight = 0.0;
{% for q in range(16) %}
    var total{{ q }} = vec4(0.0);
{% endfor %}
    for (var origin_b = begin; origin_b < end; origin_b += 16u) {
{% include "lib/tile_multiply.wgsl" %}
{% for r in range(4) %}
{% for c in range(4) %}
        scores[(4u * quad_a + {{ r }}u) * 17u + 4u * quad_b + {{ c }}u] = score_of(sum_0_{{ r }}_0[{{ c }}], batch, origin_a + 4u * quad_a + {{ r }}u, origin_b + 4u * quad_b + {{ c }}u, end);
{% endfor %}
        values[{{ 64 * r }}u + thread] = four_values(batch, origin_b + {{ 4 * r }}u + thread / 16u, first_col + thread % 16u * 4u);
{% endfor %}
        workgroupBarrier();

        let before = top;
{% for key in range(16) %}
        top = max(top, scores[thread * 17u + {{ key }}u]);
{% endfor %}
        let shrink = safe_exp(before - top);
        weight *= shrink;
{% for q in range(16) %}
        total{{ q }} *= shrink;
{% endfor %}
        for (var key = 0u; key < 16u; key++) {
            let score = scores[thread * 17u + key];
            if bitcast<u32>(score) != MINUS_INFINITY {
                let share = safe_exp(score - top);
                weight += share;
{% for q in range(16) %}
                total{{ q }} = fma(vec4(share), values[key * 16u + {{ q }}u], total{{ q }});
{% endfor %}
            }
        }
    }

    let row = origin_a + thread;
    if row < p.m {
{% for q in range(16) %}
        store(batch, row, part, first_col + {{ 4 * q }}u, total{{ q }}, weight);
{% endfor %}
        if p.spans > 1u && first_col == 0u {
            partials[partial_at(batch, row, part) + p.width] = top;
            partials[partial_at(batch, row, part) + p.width + 1u] = weight;
        } else if first_col == 0u {
            store_totals(batch, row, top, weight);
        }
    }
}

fn merge_spans(number: u32) {
    let col = number % p.width;
    let row = number / p.width % p.m;
    let batch = number / p.width / p.m;
    if batch >= p.matrices {
        return;
    }
    var top = f32(LOWEST);
    var sums = vec2(0.0);
    for (var part = 0u; part < p.spans; part++) {
        let start = partial_at(batch, row, part);
        let before = top;
        top = max(top, partials[start + p.width]);
        let own = vec2(partials[start + col], partials[start + p.width + 1u]);
        sums = sums * safe_exp(before - top) + own * safe_exp(partials[start + p.width] - top);
    }
    out[at(p.out, batch, row, col)] = average(sums.x, sums.y);
    if col == 0u {
        store_totals(batch, row, top, sums.y);
    }
}

@compute @workgroup_size(64)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if group_number(id, grid) >= p.groups {
        return;
    }
    let number = p.first_group + group_number(id, grid);
    if p.phase == MERGE {
        merge_spans(number * 64u + thread);
    } else {
        attend(number, thread);
    }
}
