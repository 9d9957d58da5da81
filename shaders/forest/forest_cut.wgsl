// Draws each segment's random threshold, and replaces its keys by their sides: 0 for left, else 1.
//
// A thread takes a run of a line. The threshold is an integer in units that give the node's larger
// extreme 30 bits, as _algorithms/forest/draws.py defines it.

{% include "lib/forest.wgsl" %}
{% include "lib/forest_draws.wgsl" %}
{% include "lib/forest_table.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    lines: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> owners: array<u32>;
@group(0) @binding(3) var<storage, read> table: array<u32>;
@group(0) @binding(4) var<storage, read> segments: array<Segment>;
@group(0) @binding(5) var<storage, read_write> items: array<vec4<u32>>;

// That of a denormal counts as one, like the least normal number's.
fn exponent_in(bits: u32) -> u32 {
    return max((bits >> 23u) & 0xffu, 1u);
}

// The float's ceiling, in units that give 30 bits to floats with the exponent `top`.
fn ceiling(bits: u32, top: u32) -> i32 {
    let digits = ((bits & 0x7fffffu) | select(0u, 0x800000u, (bits & 0x7f800000u) != 0u)) << 6u;
    let down = min(top - exponent_in(bits), 30u);
    return select(i32((digits + (1u << down) - 1u) >> down), -i32(digits >> down), i32(bits) < 0);
}

fn high_word_of_product(a: u32, b: u32) -> u32 {
    let inner = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let outer = (a & 0xffffu) * (b >> 16u) + (inner & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (inner >> 16u) + (outer >> 16u);
}

fn work(group: u32, thread: u32) {
    let entry = group * 256u + thread;
    let line = entry / p.runs;
    if line >= p.lines {
        return;
    }
    let owner = owners[entry % p.runs];
    let segment = segments[line * p.node_count + owner];
    if segment.past_high == 0u {
        return;
    }
    let feature = segment.feature;
    let low = value_bits(feature, ~segment.not_low);
    let high = value_bits(feature, segment.past_high - 1u);
    let top = max(exponent_in(low), exponent_in(high));
    let first = ceiling(low, top);
    let word = draw(draw(nodes[owner].key, 3u), feature);
    let threshold = first + i32(high_word_of_product(u32(ceiling(high, top) - first), word));
    let missing = missing_rank(feature);
    let missing_side = u32(!missing_goes_left(nodes[owner].key, feature));

    for (var half = 2u * entry; half < 2u * entry + 2u; half++) {
        let keys = items[half];
        var sides = vec4(0u);
{% for c in "xyzw" %}
        sides.{{ c }} = u32(ceiling(value_bits(feature, min(keys.{{ c }}, segment.past_high - 1u)), top) > threshold);
{% endfor %}
        items[half] = select(select(sides, vec4(missing_side), keys == vec4(missing)), keys, keys == vec4(PADDING));
    }
}

{% include "lib/entry.wgsl" %}
