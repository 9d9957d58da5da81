// Adds up each run of sorted rows, in every channel. A thread takes a run of a line.

{% include "lib/fixed_point.wgsl" %}
{% include "lib/forest.wgsl" %}
{% include "lib/forest_terms.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    lines: u32,
    outputs: u32,
    classes: u32,
    regresses: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> owners: array<u32>;
@group(0) @binding(3) var<storage, read> samples: array<u32>;
@group(0) @binding(4) var<storage, read> segments: array<Segment>;
@group(0) @binding(5) var<storage, read> items: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read_write> sums: array<vec2<u32>>;

fn work(group: u32, thread: u32) {
    let entry = group * 256u + thread;
    let entries = p.lines * p.runs;
    let owner = owners[entry % p.runs];
    // An empty segment's sums stay as they were. They cancel in every other segment's differences.
    if entry >= entries || segments[entry / p.runs * p.node_count + owner].past_high == 0u {
        return;
    }
    let node = nodes[owner];
    let places0 = items[2u * (entries + entry)];
    let places1 = items[2u * (entries + entry) + 1u];
    var weight = vec2(0u);
{% for i in range(8) %}
    var term{{ i }} = weight_at(places{{ i // 4 }}[{{ i % 4 }}], shift_of(node.top_weight, node.count));
    weight = add64(weight, term{{ i }});
{% endfor %}
    sums[entry] = weight;

    for (var output = 0u; output < p.outputs; output++) {
{% include "lib/forest_targets.wgsl" %}
        for (var label = 0u; label < p.classes; label++) {
            var total = vec2(0u);
{% for i in range(8) %}
            total = add64(total, select(vec2(0u), term{{ i }}, label{{ i }} == label));
{% endfor %}
            sums[(1u + output * p.classes + label) * entries + entry] = total;
        }
    }
}

{% include "lib/entry.wgsl" %}
