// Adds each leaf's value to the scores of its rows. A thread takes one place in the row list, and
// finds its leaf by bisection.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}

struct Params {
    scores: View,
    row_count: u32,
    // The table has room for this many leaves, in order of their starts. The spare ones start last.
    room: u32,
}

struct Leaf {
    start: u32,
    half: u32,
    value: vec2<u32>,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> leaves: array<Leaf>;
@group(0) @binding(2) var<storage, read> rows: array<u32>;
@group(0) @binding(3) var<storage, read_write> scores: array<vec2<u32>>;

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let place = group_number(id, grid) * 256u + thread;
    if place >= p.row_count {
        return;
    }
    var low = 0u;
    var high = p.room;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if leaves[middle].start <= place {
            low = middle;
        } else {
            high = middle;
        }
    }
    let own = p.scores.offset / 2u + rows[leaves[low].half * p.row_count + place];
    scores[own] = add64(scores[own], leaves[low].value);
}
