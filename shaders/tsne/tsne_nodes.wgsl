// Fills the four levels of the tree above p.level. Level 0 is first gathered from the points.
//
// A workgroup takes 256 nodes. In each round every thread merges the four children of its own
// ancestor, and the first thread below that ancestor stores it.

{% include "lib/common.wgsl" %}

struct Params {
    rows: u32,
    room: u32,
    level: u32,
    top: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> points: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> order: array<u32>;
@group(0) @binding(3) var<storage, read_write> nodes: array<vec4<f32>>;

var<workgroup> merged: array<vec4<f32>, 256>;

// How many points a node has.
fn mass_of(level: u32, node: u32) -> f32 {
    let first = min(node, ceil_div(p.rows, 1u << (2u * level))) << (2u * level);
    return f32(min(1u << (2u * level), p.rows - min(first, p.rows)));
}

fn work(group: u32, thread: u32) {
    let i = group * 256u + thread;
    let exists = mass_of(p.level, i) > 0.0;
    var own = vec4(0.0);
    if exists && p.level == 0u {
        own = vec4(points[order[i]].xyz, 0.0);
        nodes[i] = own;
    } else if exists {
        own = nodes[p.room - (p.room >> p.level) + i];
    }
    for (var up = 0u; up < 4u; up++) {
        workgroupBarrier();
        merged[thread] = own;
        workgroupBarrier();
        let level = p.level + up;
        let gap = 1u << (2u * up);
        let first = thread & ~(4u * gap - 1u);
        let parent = i >> (2u * up + 2u);
{% for k in range(4) %}
        let child{{ k }} = merged[first + {{ k }}u * gap];
        let mass{{ k }} = mass_of(level, 4u * parent + {{ k }}u);
{% endfor %}
        // Offsets from the first child, so that equal points have exactly their own centre.
        var offset = vec3(0.0);
{% for k in range(1, 4) %}
        offset += mass{{ k }} * (child{{ k }}.xyz - child0.xyz);
{% endfor %}
        let centre = child0.xyz + offset / max(mass0 + mass1 + mass2 + mass3, 1.0);
        var radius = 0.0;
{% for k in range(4) %}
        radius = max(radius, select(0.0, distance(child{{ k }}.xyz, centre) + child{{ k }}.w, mass{{ k }} > 0.0));
{% endfor %}
        own = vec4(centre, radius);
        if thread == first && exists && level < p.top {
            nodes[p.room - (p.room >> (level + 1u)) + parent] = own;
        }
    }
}

{% include "lib/entry.wgsl" %}
