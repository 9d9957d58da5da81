// Chooses each node's split among its segments' best, and empties the segments.
//
// A thread takes a node, and its lines in the order of the draws, so the earliest wins a tie. A node
// whose earlier draws were all constant takes only the first feature that is not.

{% include "lib/forest.wgsl" %}
{% include "lib/forest_draws.wgsl" %}
{% include "lib/forest_table.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    lines: u32,
    first_line: u32,
    sides: u32,
    is_random: u32,
    logarithmic: u32,
    tie: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> table: array<u32>;
@group(0) @binding(3) var<storage, read> items: array<u32>;
@group(0) @binding(4) var<storage, read_write> segments: array<Segment>;
@group(0) @binding(5) var<storage, read_write> splits: array<Split>;

fn work(group: u32, thread: u32) {
    let owner = group * 256u + thread;
    if owner >= p.node_count {
        return;
    }
    let node = nodes[owner];
    var best = splits[owner];
    var is_wanted = false;
    for (var line = 0u; line < p.lines; line++) {
        let segment = segments[line * p.node_count + owner];
        segments[line * p.node_count + owner] = Segment();
        let feature = segment.feature;
        let side = line % p.sides;
        var low = ~segment.not_low;
        var high = segment.past_high - 1u;
        if side == 0u {
            is_wanted = segment.past_high > 0u && (node.drawn == 0u || best.varies == 0u);
            if is_wanted && segment.has_missing == 0u {
                is_wanted = !are_close(feature, low, high, reach_of(feature));
            }
            best.varies |= u32(is_wanted);
        }
        if !is_wanted || segment.merit <= best.merit + select(p.tie, 0u, best.merit == 0u) {
            continue;
        }
        let left_count = ~segment.not_cut;
        var goes_left = missing_goes_left(node.key, feature);
        if p.is_random == 0u {
            let after = 8u * (line * p.runs + node.first_run) + left_count;
            low = items[after - 1u] - side;
            high = items[after] - side;
            goes_left = side == 1u;
        }
        let missing = segment.has_missing * select(MISSING_RIGHT, MISSING_LEFT, goes_left);
        best = Split(segment.merit, 0, feature, low, high, left_count, missing, 1u, p.first_line + line + 1u);
    }
    let units = 40 - vec2(shift_of(node.top_value, node.count), shift_of(node.top_weight, node.count));
    best.exponent = select(2 * units.x - units.y, units.x, p.logarithmic == 1u);
    // A pure node has nothing to draw for.
    best.varies |= 1u - node.is_mixed;
    splits[owner] = best;
}

{% include "lib/entry.wgsl" %}
