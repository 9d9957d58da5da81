// Attention with a running softmax, so that no matrix of scores is ever stored.
//
// A workgroup takes 64 queries, 64 columns of the values and a span of the keys, and a thread a
// 4 x 4 block. For each 64 keys, the tiled core gives the scores. The threads of a query agree on
// its new maximum and rescale their sums. Then the weights multiply the values, 16 keys at a time,
// in the same two tiles. Keys that causality or the window hide from a whole tile are skipped.
// Query heads that share their keys are rows of one matrix. With several spans, each leaves sums
// and totals of its own, which attention_merge.wgsl joins. All rows start on vectors.

{% include "lib/common.wgsl" %}

const BOOLEAN = 1u;

struct Params {
    // `low` has the strides of (batch, key head, query head, query); `high.x` is that of the keys.
    mask_strides: Axes,
    a: View,
    b: View,
    v: View,
    mask: View,
    out: View,
    totals: View,
    has_totals: u32,
    // Whether the sums are final, and so are divided by their weight.
    divides: u32,
    mask_kind: u32,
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
@group(0) @binding(5) var<storage, read> mask: array<u32>;
// (matrix and span, row, 2): the maximum score and the sum of weights.
@group(0) @binding(6) var<storage, read_write> totals: array<f32>;

{% include "lib/tile_loads.wgsl" %}
{% for x in [values] %}
{% include "lib/tile_load_floats.wgsl" %}
{% endfor %}
{% include "lib/tile_store.wgsl" %}
{% include "lib/combine.wgsl" %}

struct Block {
{% for r in range(4) %}
    row{{ r }}: vec4<f32>,
{% endfor %}
}

// One number for each of a thread's four queries.
var<workgroup> by_query: array<array<vec4<f32>, 17>, 16>;
// Set once the workgroup has met a value that is not finite.
var<workgroup> met_special: atomic<u32>;

// Drivers differ on exp of NaN and of very negative numbers.
fn exp4(x: vec4<f32>) -> vec4<f32> {
    return select(exp(max(x, vec4(-110.0))), x, is_nan4(x));
}

// One query's scores for four keys, with minus infinity for those that are hidden.
fn scores_of(products: vec4<f32>, batch: u32, row: u32, first_key: u32, end: u32) -> vec4<f32> {
    let keys = first_key + vec4(0u, 1u, 2u, 3u);
    let lead = vec4<i32>(keys) - i32(p.first_query + row % p.queries);
    var hidden = (keys >= vec4(end)) | (lead > vec4(p.ahead)) | (lead < vec4(-p.behind));
    var scores = products * p.scale;
    if p.mask_kind != 0u {
        let terms = p.mask_strides.low * vec4(batch / p.heads, batch % p.heads, row / p.queries, row % p.queries);
        let i = p.mask.offset + terms.x + terms.y + terms.z + terms.w + min(keys, vec4(p.n - 1u)) * p.mask_strides.high.x;
        let bits = vec4(mask[i.x], mask[i.y], mask[i.z], mask[i.w]);
        hidden |= bits == vec4(select(MINUS_INFINITY, 0u, p.mask_kind == BOOLEAN));
        scores += select(bitcast<vec4<f32>>(bits), vec4(0.0), p.mask_kind == BOOLEAN);
    }
    return bitcast<vec4<f32>>(select(bitcast<vec4<u32>>(scores), vec4(MINUS_INFINITY), hidden));
}

fn weights_of(scores: vec4<f32>, top: vec4<f32>) -> vec4<f32> {
    return select(exp4(scores - top), vec4(0.0), bitcast<vec4<u32>>(scores) == vec4(MINUS_INFINITY));
}

fn is_special(x: vec4<f32>) -> vec4<bool> {
    return (bitcast<vec4<u32>>(x) & vec4(INFINITY)) == vec4(INFINITY);
}

// Zero times a value that is not finite would be NaN even where it is hidden. So the tiles leave
// such values out, and this adds up those that a query sees.
fn seen_specials(batch: u32, row: u32, first_col: u32, quad: u32, begin: u32, end: u32) -> vec4<f32> {
    var sum = vec4(0.0);
    for (var key = begin; key < end; key++) {
        let values = unpack_v(fetch_v(quad, batch, first_col, key, end));
        let is_seen = bitcast<u32>(scores_of(vec4(0.0), batch, row, key, end).x) != MINUS_INFINITY;
        sum += select(vec4(0.0), values, is_special(values) & vec4(is_seen));
    }
    return sum;
}

// These three are loops because FXC is slow on long code. They are functions because naga's loop
// guard then starts from a constant, so that drivers unroll them without branches.
fn add_products(before: Block, quad_a: u32, quad_b: u32) -> Block {
{% for r in range(4) %}
    var sum_0_{{ r }}_0 = before.row{{ r }};
{% endfor %}
    for (var k = 0u; k < {{ tile.depth }}u; k += 4u) {
{% include "lib/tile_block_product.wgsl" %}
    }
    return Block(sum_0_0_0, sum_0_1_0, sum_0_2_0, sum_0_3_0);
}

fn highest(before: vec4<f32>, quad_a: u32) -> vec4<f32> {
    var top = before;
    for (var other = 0u; other < 16u; other++) {
        top = max(top, by_query[quad_a][other]);
    }
    return top;
}

fn add_values(before: Block, quad_a: u32, quad_b: u32) -> Block {
    var total = before;
    for (var key = 0u; key < 16u; key++) {
        let weights = tile_a[key][quad_a];
        let values = tile_b[key][quad_b];
{% for r in range(4) %}
        total.row{{ r }} = combine(total.row{{ r }}, weights[{{ r }}], values);
{% endfor %}
    }
    return total;
}

fn store(matrix: u32, row: u32, col: u32, sums: vec4<f32>, top: f32, weight: f32) {
    if row < p.m && col < p.width {
        // A query that sees no key has sums of zero, and keeps them.
        let divisor = select(weight, 1.0, p.divides == 0u || bitcast<u32>(weight) << 1u == 0u);
        store_out(at(p.out, matrix, row, 0u) + col, p.width - col, sums / divisor);
        if col == 0u && p.has_totals == 1u {
            totals[at(p.totals, matrix, row, 0u)] = top;
            totals[at(p.totals, matrix, row, 1u)] = weight;
        }
    }
}

fn work(number: u32, thread: u32) {
    let column_tiles = ceil_div(p.width, 64u);
    let tiles = ceil_div(p.m, 64u);
    let first_col = number % column_tiles * 64u;
    let part = number / column_tiles % p.spans;
    let origin_a = number / column_tiles / p.spans % tiles * 64u;
    let batch = number / column_tiles / p.spans / tiles;
    let ends = vec2(origin_a, min(origin_a + 63u, p.m - 1u));
    let one_head = ends.x / p.queries == ends.y / p.queries;
    let outermost = vec2<i32>(p.first_query + select(vec2(0u, p.queries - 1u), ends % p.queries, one_head));
    let begin = max(part * p.span, u32(max(0, outermost.x - p.behind)));
    let end = min(min(p.n, (part + 1u) * p.span), u32(max(0, outermost.y + p.ahead + 1)));
    let k_begin = 0u;
    let k_end = p.k;

    if thread == 0u {
        atomicStore(&met_special, 0u);
    }

    var top = vec4<f32>(LOWEST);
    // Of this thread's own keys.
    var weight = vec4(0.0);
    let no_sums = Block(vec4(0.0), vec4(0.0), vec4(0.0), vec4(0.0));
    var total = no_sums;
    for (var origin_b = begin; origin_b < end; origin_b += 64u) {
{% include "lib/tile_prefetch.wgsl" %}
        var scores = no_sums;
        for (var k0 = k_begin; k0 < k_end; k0 += {{ tile.depth }}u) {
            let next_a = origin_a;
            let next_b = origin_b;
            let next_k = k0 + {{ tile.depth }}u;
{% include "lib/tile_advance.wgsl" %}
            scores = add_products(scores, quad_a, quad_b);
            workgroupBarrier();
        }
        var fetched_v = fetch_v(quad_b, batch, first_col, origin_b + 4u * quad_a, end);
        var own_top = vec4(0.0);
        for (var r = 0u; r < 4u; r++) {
            // Rows past the last repeat it, and are never stored.
            let own = scores_of(scores.row0, batch, min(origin_a + 4u * quad_a + r, p.m - 1u), origin_b + 4u * quad_b, end);
            own_top = vec4(own_top.yzw, max(max(own.x, own.y), max(own.z, own.w)));
            scores = Block(scores.row1, scores.row2, scores.row3, own);
        }
        by_query[quad_a][quad_b] = own_top;
        workgroupBarrier();
        let before = top;
        top = highest(top, quad_a);
        let shrink = exp(max(before - top, vec4(-110.0)));
        weight *= shrink;
{% for r in range(4) %}
        total.row{{ r }} *= shrink[{{ r }}];
{% endfor %}

        // Each round takes one key from every thread: every fourth key, from `first` on.
        for (var first = origin_b; first < min(end, origin_b + 4u); first++) {
            let own_weights = weights_of(vec4(scores.row0.x, scores.row1.x, scores.row2.x, scores.row3.x), top);
{% for r in range(4) %}
            scores.row{{ r }} = scores.row{{ r }}.yzww;
{% endfor %}
            weight += own_weights;
            tile_a[quad_b][quad_a] = own_weights;
            let own = unpack_v(fetched_v);
            tile_b[quad_a][quad_b] = select(own, vec4(0.0), is_special(own));
            if any(is_special(own)) {
                atomicStore(&met_special, 1u);
            }
            workgroupBarrier();
            fetched_v = fetch_v(quad_b, batch, first_col, first + 1u + 4u * quad_a, end);
            total = add_values(total, quad_a, quad_b);
            workgroupBarrier();
        }
    }

    let quad_a = thread / 16u;
    let quad_b = thread % 16u;
    by_query[quad_a][quad_b] = weight;
    workgroupBarrier();
    weight = vec4(0.0);
    for (var other = 0u; other < 16u; other++) {
        weight += by_query[quad_a][other];
    }
    for (var r = 0u; r < 4u; r++) {
        let row = origin_a + 4u * quad_a + r;
        if atomicLoad(&met_special) != 0u && row < p.m {
            total.row0 += seen_specials(batch, row, first_col, quad_b, begin, end);
        }
        store(batch * p.spans + part, row, first_col + 4u * quad_b, total.row0, top.x, weight.x);
        total = Block(total.row1, total.row2, total.row3, total.row3);
        top = top.yzww;
        weight = weight.yzww;
    }
}

{% include "lib/tile_entry.wgsl" %}
