// The Barnes-Hut repulsion on each point, and the sum of similarities.
//
// A thread takes a place along the curve, so that neighbouring threads visit the same nodes. It
// needs no stack: after a node comes the largest one that starts where that one ends.

{% include "lib/common.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    rows: u32,
    first_group: u32,
    room: u32,
    top: u32,
    longest: u32,
    freedom: u32,
    ratio: f32,
    softening: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> order: array<u32>;
@group(0) @binding(3) var<storage, read_write> repulsion: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> similarities: array<f32>;
// The bits of two floats. The second becomes 1.0 if a walk is cut short.
@group(0) @binding(5) var<storage, read_write> totals: array<atomic<u32>>;

{% include "lib/similarity.wgsl" %}

fn work(group: u32, thread: u32) {
    let own_place = (p.first_group + group) * 256u + thread;
    var total = 0.0;
    // Once a walk has been cut short, the map is lost and no more time is spent on it.
    if own_place < p.rows && atomicLoad(&totals[1]) == 0u {
        let own = nodes[own_place].xyz;
        var force = vec3(0.0);
        var place = 0u;
        var level = p.top;
        for (var visits = 0u; place < p.rows && visits < p.longest; visits++) {
            let shift = 2u * level;
            let node = nodes[p.room - (p.room >> level) + (place >> shift)];
            let away = own - node.xyz;
            let squared = dot(away, away);
            let is_own = (place >> shift) == (own_place >> shift);
            let opens = level > 0u && (is_own || node.w * node.w * p.ratio > squared + p.softening);
            let q = similarity(squared);
            let weighted = select(q * f32(min(1u << shift, p.rows - place)), 0.0, opens || is_own);
            total += weighted;
            force += weighted * q * away;
            place += select(1u << shift, 0u, opens);
            level = select(firstTrailingBit(place) >> 1u, level - 1u, opens);
        }
        if place < p.rows {
            atomicStore(&totals[1], bitcast<u32>(1.0f));
        }
        repulsion[order[own_place]] = vec4(force, 0.0);
    }
    let sum = sum_over_lanes(total, thread, 256u);
    if thread == 0u {
        similarities[p.first_group + group] = sum;
    }
}

{% include "lib/entry.wgsl" %}
