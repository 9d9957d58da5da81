// Joins the sums that attention.wgsl left for each span of the keys, in order.
//
// A thread finishes four neighbouring outputs. Rows of `sums` are padded to whole vectors.

{% include "lib/common.wgsl" %}
{% include "lib/exponentials.wgsl" %}

struct Params {
    out: View,
    totals: View,
    has_totals: u32,
    matrices: u32,
    m: u32,
    width: u32,
    spans: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
// Both are (matrix, span, row, ...). A span's totals are its maximum score and its sum of weights.
@group(0) @binding(1) var<storage, read> sums: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> span_totals: array<vec2<f32>>;
@group(0) @binding(3) var<storage, read_write> totals: array<f32>;

{% include "lib/tile_store.wgsl" %}

fn work(group: u32, thread: u32) {
    let quads = ceil_div(p.width, 4u);
    let number = group * 256u + thread;
    let quad = number % quads;
    let row = number / quads % p.m;
    let matrix = number / quads / p.m;
    if matrix >= p.matrices {
        return;
    }
    var top = f32(LOWEST);
    var total = vec4(0.0);
    var weight = 0.0;
    for (var span = 0u; span < p.spans; span++) {
        let line = (matrix * p.spans + span) * p.m + row;
        let own = span_totals[line];
        let before = top;
        top = max(top, own.x);
        let shrink = safe_exp(before - top);
        let share = safe_exp(own.x - top);
        total = total * shrink + sums[line * quads + quad] * share;
        weight = weight * shrink + own.y * share;
    }
    // A query that sees no key has sums of zero, and keeps them.
    let divisor = select(weight, 1.0, bitcast<u32>(weight) << 1u == 0u);
    store_out(at(p.out, matrix, row, 0u) + 4u * quad, p.width - 4u * quad, total / divisor);
    if quad == 0u && p.has_totals == 1u {
        totals[at(p.totals, matrix, row, 0u)] = top;
        totals[at(p.totals, matrix, row, 1u)] = weight;
    }
}

{% include "lib/entry.wgsl" %}
