// Draws each segment's feature, fetches its rows' ranks as keys, and finds their range.
//
// A thread takes a run of a line. Where values are missing, each draw has two lines: missing values
// sort last in the first, and first in the second. A pure node's segments are left empty.

{% include "lib/forest.wgsl" %}
{% include "lib/forest_draws.wgsl" %}
{% include "lib/forest_table.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    lines: u32,
    first_line: u32,
    sides: u32,
    outputs: u32,
    features: u32,
    // `ranks` has `own_features` features, beginning at `first_feature`.
    first_feature: u32,
    own_features: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> owners: array<u32>;
@group(0) @binding(3) var<storage, read> samples: array<u32>;
@group(0) @binding(4) var<storage, read> table: array<u32>;
@group(0) @binding(5) var<storage, read> ranks: array<u32>;
@group(0) @binding(6) var<storage, read_write> segments: array<Segment>;
@group(0) @binding(7) var<storage, read_write> items: array<vec4<u32>>;

fn work(group: u32, thread: u32) {
    let entry = group * 256u + thread;
    let line = entry / p.runs;
    let run = entry % p.runs;
    let owner = owners[run];
    let node = nodes[owner];
    let position = node.drawn + (p.first_line + line) / p.sides;
    if line >= p.lines || node.is_mixed == 0u || position >= p.features {
        return;
    }
    let feature = feature_at(node.key, position, p.features);
    let missing = missing_rank(feature);
    let side = line % p.sides;
    if feature - p.first_feature >= p.own_features || (side == 1u && missing == PADDING) {
        return;
    }

    let start = ranks_start(feature);
    let width = rank_bytes(feature);
    // The eight loads of each stage are in flight together. Padding repeats the node's last row.
{% for i in range(8) %}
    let byte{{ i }} = samples[(8u * run + {{ i }}u) * (p.outputs + 2u)] * width;
{% endfor %}
{% for i in range(8) %}
    let word{{ i }} = ranks[start + byte{{ i }} / 4u];
{% endfor %}
    let left = node.count - 8u * (run - node.first_run);
    var has_missing = 0u;
    var not_low = 0u;
    var past_high = 0u;
{% for i in range(8) %}
    let rank{{ i }} = (word{{ i }} >> (byte{{ i }} % 4u * 8u)) & (0xffffffffu >> (32u - 8u * width));
    let lacks{{ i }} = rank{{ i }} == missing;
    has_missing |= u32(lacks{{ i }});
    not_low = max(not_low, select(~rank{{ i }}, 0u, lacks{{ i }}));
    past_high = max(past_high, select(rank{{ i }} + 1u, 0u, lacks{{ i }}));
    let key{{ i }} = select(PADDING, select(rank{{ i }} + side, 0u, lacks{{ i }} && side == 1u), {{ i }}u < left);
{% endfor %}
    items[2u * entry] = vec4(key0, key1, key2, key3);
    items[2u * entry + 1u] = vec4(key4, key5, key6, key7);

    let segment = line * p.node_count + owner;
{% for field in ("feature", "has_missing", "not_low", "past_high") %}
    if {{ field }} > atomicLoad(&segments[segment].{{ field }}) {
        atomicMax(&segments[segment].{{ field }}, {{ field }});
    }
{% endfor %}
}

{% include "lib/entry.wgsl" %}
