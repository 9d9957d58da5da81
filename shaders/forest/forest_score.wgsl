// Scores the cut after every sorted row, and keeps each run's best and each segment's highest merit.
//
// A thread takes a run of a line, and goes through the channels. Both sides' sums stay exact until
// a merit is formed, always from the lighter side first, so equal and mirrored partitions tie.
// Gini is the squared error of the classes' indicators, and entropy is their Poisson deviance.

{% include "lib/fixed_point.wgsl" %}
{% include "lib/forest.wgsl" %}
{% include "lib/forest_prefix.wgsl" %}
{% include "lib/forest_table.wgsl" %}
{% include "lib/forest_terms.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    lines: u32,
    sides: u32,
    outputs: u32,
    classes: u32,
    regresses: u32,
    is_random: u32,
    least_rows: u32,
    tie: u32,
    blocks: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> owners: array<u32>;
@group(0) @binding(3) var<storage, read> samples: array<u32>;
@group(0) @binding(4) var<storage, read> table: array<u32>;
@group(0) @binding(5) var<storage, read> items: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read> sums: array<vec2<u32>>;
@group(0) @binding(7) var<storage, read_write> segments: array<Segment>;
// Each run's merit, and how many rows its cut sends left.
@group(0) @binding(8) var<storage, read_write> candidates: array<vec2<u32>>;

fn minus(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

// The integer times 2^-40, so that no product below overflows or vanishes.
fn to_float(a: vec2<u32>) -> f32 {
    return f32(i32(a.y + (a.x >> 31u))) * 0x1p-8f + f32(i32(a.x)) * 0x1p-40f;
}

// Takes a channel's sums and the weights, each with the lighter side first. Returns the lighter
// side's excess over its share, times the node's weight. That is exact for small integers.
fn excess_of(parts: vec2<f32>, weights: vec2<f32>) -> f32 {
    return (parts.x - parts.y) * weights.x + parts.x * (weights.y - weights.x);
}

{% if logarithmic %}
// x log(x / expected) - excess for both sides. Near the expected value the terms cancel, and a
// series in (x - expected) / (x + expected) takes over.
fn deviance(x: vec2<f32>, expected: vec2<f32>, excess: vec2<f32>) -> f32 {
    let s = excess / (x + expected);
    let q = s * s;
    var series = vec2(2.0 / 17.0);
{% for odd in range(15, 1, -2) %}
    series = series * q + 2.0 / {{ odd }}.0;
{% endfor %}
    let far = x * log(max(x / expected, vec2(1.0e-30))) - excess;
    let both = select(far, s * (excess + x * q * series), q < vec2(0.16));
    return both.x + both.y;
}
{% endif %}

// A bit for each of the run's rows after which a cut is allowed, as far as keys and counts tell.
fn cuts_in(entry: u32, first: u32, count: u32, feature: u32, side: u32) -> u32 {
    let reach = select(reach_of(feature), 0u, p.is_random == 1u);
    var cuts = 0u;
    var keys = items[2u * entry];
    for (var half = 0u; half < 2u; half++) {
        let next = items[2u * entry + half + 1u];
        let highs = vec4(keys.yzw, next.x);
{% for c in "xyzw" %}
        let left{{ c }} = first + 4u * half + {{ loop.index }}u;
        // Missing values alone on the left would mirror a cut of the line before.
        if left{{ c }} >= p.least_rows && left{{ c }} + p.least_rows <= count && keys.{{ c }} >= side {
            cuts |= u32(!are_close(feature, keys.{{ c }} - side, highs.{{ c }} - side, reach)) << (4u * half + {{ loop.index0 }}u);
        }
{% endfor %}
        keys = next;
    }
    return cuts;
}

fn work(group: u32, thread: u32) {
    let entry = group * 256u + thread;
    let entries = p.lines * p.runs;
    if entry >= entries {
        return;
    }
    candidates[entry] = vec2(0u);
    let line = entry / p.runs;
    let owner = owners[entry % p.runs];
    let node = nodes[owner];
    let segment = line * p.node_count + owner;
    let side = line % p.sides;
    if atomicLoad(&segments[segment].past_high) == 0u || side > atomicLoad(&segments[segment].has_missing) {
        return;
    }
    let start = line * p.runs + node.first_run;
    let end = start + ceil_div(node.count, 8u);
    let first = 8u * (entry - start);
    var cuts = cuts_in(entry, first, node.count, atomicLoad(&segments[segment].feature), side);
    if cuts == 0u {
        return;
    }

    let places0 = items[2u * (entries + entry)];
    let places1 = items[2u * (entries + entry) + 1u];
    let shift = shift_of(node.top_weight, node.count);
    let least_weight = node.least_weight * power_of_two(shift - 40);
{% if logarithmic %}
    let value_scale = power_of_two(min(shift_of(node.top_value, node.count) - 40, 126));
    let least_sum = select(-1.0, node.least_sum * value_scale, p.regresses == 1u);
{% endif %}
    var whole = minus(prefix(end), prefix(start));
    var left = minus(prefix(entry), prefix(start));
    let per_weight = 1.0 / to_float(whole);
    var both = vec2(0.0);
{% for i in range(8) %}
    var term{{ i }} = weight_at(places{{ i // 4 }}[{{ i % 4 }}], shift);
    left = add64(left, term{{ i }});
    // After the last row the right side is empty, and nothing may be divided by zero.
    both = vec2(to_float(left), max(to_float(minus(whole, left)), 0x1p-40f));
    let swaps{{ i }} = both.x > both.y;
    let weights{{ i }} = select(both, both.yx, swaps{{ i }});
    cuts &= ~(u32(weights{{ i }}.x < least_weight) << {{ i }}u);
    var merit{{ i }} = 0.0;
{% endfor %}

    for (var output = 0u; output < p.outputs; output++) {
{% include "lib/forest_targets.wgsl" %}
        for (var label = 0u; label < p.classes; label++) {
            let channel = (1u + output * p.classes + label) * entries;
            let before = prefix(channel + start);
            whole = minus(prefix(channel + end), before);
            if p.regresses == 0u && all(whole == vec2(0u)) {
                continue;
            }
            left = minus(prefix(channel + entry), before);
{% if logarithmic %}
            let mean = max(to_float(whole), 0x1p-40f) * per_weight;
{% endif %}
{% for i in range(8) %}
            left = add64(left, select(vec2(0u), term{{ i }}, label{{ i }} == label));
            both = vec2(to_float(left), to_float(minus(whole, left)));
            both = select(both, both.yx, swaps{{ i }});
            let excess{{ i }} = excess_of(both, weights{{ i }});
{% if logarithmic %}
            merit{{ i }} += deviance(both, mean * weights{{ i }}, vec2(per_weight, -per_weight) * excess{{ i }});
            cuts &= ~(u32(min(both.x, both.y) <= least_sum) << {{ i }}u);
{% else %}
            merit{{ i }} += excess{{ i }} * excess{{ i }};
{% endif %}
{% endfor %}
        }
    }

    // Floats that are not negative are ordered as their bits are.
    var best = 0u;
{% for i in range(8) %}
{% if not logarithmic %}
    merit{{ i }} = merit{{ i }} / (weights{{ i }}.x * weights{{ i }}.y) * per_weight;
{% endif %}
    let bits{{ i }} = select(0u, u32(max(bitcast<i32>(merit{{ i }}), 0)) + 1u, (cuts & {{ 2 ** i }}u) != 0u);
    best = max(best, bits{{ i }});
{% endfor %}
    var left_count = 0u;
{% for i in range(7, -1, -1) %}
    left_count = select(left_count, first + {{ i + 1 }}u, bits{{ i }} > 0u && bits{{ i }} + p.tie >= best);
{% endfor %}
    candidates[entry] = vec2(best, left_count);
    if best > atomicLoad(&segments[segment].merit) {
        atomicMax(&segments[segment].merit, best);
    }
}

{% include "lib/entry.wgsl" %}
