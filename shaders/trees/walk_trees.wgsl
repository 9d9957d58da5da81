// Walks rows down decision trees, and adds up the values of the leaves that they reach.
//
// A thread takes one row through one series of trees, in order, so its sums round as the CPU's do.
// Values are compared as integers that keep their order, which is exact for float64 too.

{% include "lib/common.wgsl" %}
{% include "lib/float64.wgsl" %}

struct Params {
    // A float64 takes two columns.
    X: View,
    rows: u32,
    series: u32,
    // The values in a leaf.
    width: u32,
    // This dispatch takes these trees of each series.
    first_tree: u32,
    end_tree: u32,
    // Whether the first tree starts the sums, or adds to those of an earlier forest.
    from_zero: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> X: array<u32>;
// The roots come first. x: the left child, which the right one follows, or zero for a leaf.
// y: a leaf's number, or the feature and two flags. zw: the threshold's key, or a bitset's number.
@group(0) @binding(2) var<storage, read> nodes: array<vec4<u32>>;
// Eight words for each split by categories, with a bit for each category that goes left.
@group(0) @binding(3) var<storage, read> bitsets: array<u32>;
// (leaf, width)
@group(0) @binding(4) var<storage, read> values: array<vec2<u32>>;
// (series, width, row)
@group(0) @binding(5) var<storage, read_write> sums: array<vec2<u32>>;

const MISSING_GOES_LEFT = 1u;
const CATEGORICAL = 2u;

fn goes_left(node: vec4<u32>, row: u32) -> bool {
{% if wide %}
    let place = at(p.X, 0u, row, 2u * (node.y >> 2u));
    let bits = vec2(X[place], X[place + 1u]);
    let is_missing = ((bits.y & 0x7fffffffu) | u32(bits.x != 0u)) > 0x7ff00000u;
    let category = (0x100000u | (bits.y & 0xfffffu)) >> min(1043u - ((bits.y >> 20u) & 0x7ffu), 31u);
{% else %}
    let bits = vec2(0u, X[at(p.X, 0u, row, node.y >> 2u)]);
    let is_missing = (bits.y & 0x7fffffffu) > INFINITY;
    let category = (0x800000u | (bits.y & 0x7fffffu)) >> min(150u - ((bits.y >> 23u) & 0xffu), 31u);
{% endif %}
    let key = select(bits | vec2(0u, 0x80000000u), ~bits, (bits.y >> 31u) == 1u);
    var left = key.y < node.w || (key.y == node.w && key.x <= node.z);
    if (node.y & CATEGORICAL) != 0u {
        left = ((bitsets[8u * node.z + category / 32u % 8u] >> (category % 32u)) & 1u) == 1u;
    }
    return select(left, (node.y & MISSING_GOES_LEFT) != 0u, is_missing);
}

fn work(group: u32, thread: u32) {
    // Neighbouring workgroups share their rows.
    let series = group % p.series;
    let row = group / p.series * 256u + thread;
    if row >= p.rows {
        return;
    }
    for (var tree = p.first_tree; tree < p.end_tree; tree++) {
        var node = nodes[tree * p.series + series];
        while node.x != 0u {
            node = nodes[node.x + u32(!goes_left(node, row))];
        }
        let starts = tree == 0u && p.from_zero == 1u;
        for (var i = 0u; i < p.width; i++) {
            let own = (series * p.width + i) * p.rows + row;
            sums[own] = add_float64(select(sums[own], vec2(0u), starts), values[node.y * p.width + i]);
        }
    }
}

{% include "lib/entry.wgsl" %}
