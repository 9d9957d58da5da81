// Compares each row's (a) distance from up to 16 trial seeds (b) with that from its closest seed.
// Both are intervals. Without `listing`, it bounds how far each trial would lower the weighted sum
// of squares, and marks the rows that it may bring closer. With it, it lists those of one trial.
//
// A workgroup takes a run of tiles of rows, and a thread four rows by four trials of each. Sums are
// taken in a fixed order, and the host adds up the workgroups'.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    row_terms: View,
    trial_terms: View,
    closest: View,
{% if listing %}
    listed: View,
    adopt: u32,
{% else %}
    weights: View,
    gains: View,
{% endif %}
    m: u32,
    n: u32,
    k: u32,
    run: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(4) var<storage, read> row_terms: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read> trial_terms: array<vec2<f32>>;
{% if listing %}
@group(0) @binding(6) var<storage, read_write> closest: array<vec2<f32>>;
@group(0) @binding(7) var<storage, read_write> count: array<atomic<u32>>;
@group(0) @binding(8) var<storage, read_write> listed: array<u32>;
{% else %}
@group(0) @binding(6) var<storage, read> closest: array<vec2<f32>>;
@group(0) @binding(7) var<storage, read> weights: array<f32>;
@group(0) @binding(8) var<storage, read_write> gains: array<f32>;
// A word for each four rows and four trials, with a bit for each pair.
@group(0) @binding(9) var<storage, read_write> marks: array<u32>;
{% endif %}

{% include "lib/tile_loads.wgsl" %}
{% include "lib/combine.wgsl" %}

// As in _kernels/kmeans/passes.py.
const HUGE_GAIN = 0x1p110f;
const LIGHTEST = 0x1p-60f;

// An interval for each of four trials.
struct Bounds {
    lower: vec4<f32>,
    upper: vec4<f32>,
}

fn terms_of(trial: u32) -> vec2<f32> {
    return trial_terms[p.trial_terms.offset / 2u + min(trial, p.n - 1u)];
}

fn distances(row: u32, scores: vec4<f32>, slacks: vec4<f32>) -> Bounds {
    let terms = row_terms[p.row_terms.offset / 2u + row];
    let lower = scores + terms.x;
    return Bounds(lower, lower + (slacks + terms.y));
}

{% if listing %}
fn list_if_closer(row: u32, trial: Bounds) {
    let known = closest[p.closest.offset / 2u + row];
    if trial.lower.x < known.y {
        listed[p.listed.offset + atomicAdd(&count[0], 1u)] = row;
        if p.adopt != 0u {
            closest[p.closest.offset / 2u + row] = min(known, vec2(trial.lower.x, trial.upper.x));
        }
    }
}
{% else %}
fn add_gains(total: Bounds, row: u32, known: vec2<f32>, trial: Bounds) -> Bounds {
    let weight = weights[p.weights.offset + row];
    let least = clamp(known.x - trial.upper, vec4(0.0), vec4(HUGE_GAIN));
    let most = max(known.y - trial.lower, vec4(0.0));
    return Bounds(
        total.lower + select(0.0, weight, weight > LIGHTEST) * least,
        total.upper + select(max(weight, LIGHTEST) * most, vec4(HUGE_GAIN), most > vec4(HUGE_GAIN)),
    );
}
{% endif %}

fn work(group: u32, thread: u32) {
    var origin_a = group * p.run;
    let origin_b = 0u;
    let stride_a = {{ tile.rows }}u;
    let stride_b = 0u;
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;
    let trial = thread % {{ tile.across }}u * 4u;
{% for c in range(4) %}
    let terms_{{ c }} = terms_of(trial + {{ c }}u);
{% endfor %}
    let lows = vec4(terms_0.x, terms_1.x, terms_2.x, terms_3.x);
    let slacks = vec4(terms_0.y, terms_1.y, terms_2.y, terms_3.y);
{% if not listing %}
    var total = Bounds(vec4(0.0), vec4(0.0));
{% endif %}

    let end = min(p.m, (group + 1u) * p.run);
{% include "lib/tile_prefetch.wgsl" %}
    for (; origin_a < end; origin_a += stride_a) {
{% include "lib/tile_multiply_next.wgsl" %}
{% if not listing %}
        var marked = 0u;
{% endif %}
{% for r in range(4) %}
        {
            let row = origin_a + 4u * quad_a + {{ r }}u;
            if row < end && trial < p.n {
                let bounds = distances(row, lows - 2.0 * sum_0_{{ r }}_0, slacks);
{% if listing %}
                list_if_closer(row, bounds);
{% else %}
                let known = closest[p.closest.offset / 2u + row];
                let bits = select(vec4(0u), vec4(1u, 2u, 4u, 8u), bounds.lower < vec4(known.y));
                total = add_gains(total, row, known, bounds);
                marked |= (bits.x | bits.y | bits.z | bits.w) << {{ 4 * r }}u;
{% endif %}
            }
        }
{% endfor %}
{% if not listing %}
        if origin_a + 4u * quad_a < end && trial < p.n {
            marks[origin_a + 4u * quad_a + quad_b] = marked;
        }
{% endif %}
    }
{% if not listing %}

    // The operands' tiles are free now.
    tile_a[quad_a][quad_b] = total.lower;
    tile_b[quad_a][quad_b] = total.upper;
    workgroupBarrier();
    if thread < p.n {
        var sums = vec2(0.0);
        for (var other = 0u; other < {{ tile.down }}u; other++) {
            sums += vec2(tile_a[other][thread / 4u][thread % 4u], tile_b[other][thread / 4u][thread % 4u]);
        }
        gains[at(p.gains, group, thread, 0u)] = sums.x;
        gains[at(p.gains, group, thread, 1u)] = sums.y;
    }
{% endif %}
}

{% include "lib/tile_entry.wgsl" %}
