// Moves the rows of the node that was just split to its children's stretches of the row list.
//
// The list has two halves, and each level of the tree moves its rows to the other. A workgroup
// takes tiles of 2,048 rows and reserves room for each with one atomic addition a side. The order
// within a child is arbitrary, which does no harm, since its sums are exact.

{% include "lib/tree.wgsl" %}

struct Params {
    binned: View,
    // `binned` has `features` features, beginning at `first_feature`.
    features: u32,
    first_feature: u32,
    row_count: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> plan: Plan;
@group(0) @binding(2) var<storage, read> nodes: array<Node>;
@group(0) @binding(3) var<storage, read> binned: array<u32>;
@group(0) @binding(4) var<storage, read_write> rows: array<u32>;
@group(0) @binding(5) var<storage, read_write> cursors: array<atomic<u32>, 2>;

// The tile's rows that go left in the low half, and right in the high half.
var<workgroup> tally: atomic<u32>;
// Where the tile's rows of each side begin.
var<workgroup> reserved: array<atomic<u32>, 2>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let parent = plan.parent;
    let feature = nodes[parent].best.feature - p.first_feature;
    if plan.growing == 0u || feature >= p.features {
        return;
    }
    let depth = nodes[parent].depth;
    let count = nodes[parent].best.left.count + nodes[parent].best.right.count;
    let source = nodes[parent].start + (depth + 1u) % 2u * p.row_count;

    for (var tile = id.x * 2048u; tile < count; tile += p.groups * 2048u) {
        if thread == 0u {
            atomicStore(&tally, 0u);
        }
        workgroupBarrier();
        // Each stage's eight loads are in flight together. Past the end, the last row stands in.
{% for i in range(8) %}
        var row{{ i }} = min(tile + thread + {{ 256 * i }}u, count - 1u);
{% endfor %}
        if depth > 0u {
{% for i in range(8) %}
            row{{ i }} = rows[source + row{{ i }}];
{% endfor %}
        }
{% for i in range(8) %}
        let bin{{ i }} = (binned[at(p.binned, 0u, row{{ i }}, feature / 4u)] >> (feature % 4u * 8u)) & 0xffu;
{% endfor %}
        var own = 0u;
{% for i in range(8) %}
        let left{{ i }} = (nodes[parent].best.bins_left[bin{{ i }} / 32u] >> (bin{{ i }} % 32u)) & 1u;
        let side{{ i }} = select(0u, select(0x10000u, 1u, left{{ i }} == 1u), tile + thread + {{ 256 * i }}u < count);
        own += side{{ i }};
{% endfor %}
        var before = atomicAdd(&tally, own);
        workgroupBarrier();
        if thread == 0u {
            let all = atomicLoad(&tally);
            atomicStore(&reserved[0], atomicAdd(&cursors[0], all & 0xffffu));
            atomicStore(&reserved[1], atomicAdd(&cursors[1], all >> 16u));
        }
        workgroupBarrier();
        let starts = vec2(atomicLoad(&reserved[0]), atomicLoad(&reserved[1])) + depth % 2u * p.row_count;
{% for i in range(8) %}
        if side{{ i }} != 0u {
            rows[select(starts.y + (before >> 16u), starts.x + (before & 0xffffu), side{{ i }} == 1u)] = row{{ i }};
            before += side{{ i }};
        }
{% endfor %}
    }
}
