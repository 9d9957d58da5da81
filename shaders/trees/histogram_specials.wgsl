// Marks the bins that get NaN or infinity, which fixed point cannot add. A thread takes one row's
// derivatives and a run of its features, and has nothing to do if both derivatives are finite.

{% include "lib/common.wgsl" %}

struct Params {
    binned: View,
    rows: u32,
    // This dispatch has `features`, beginning at `first_feature`, and a thread up to `run` of them.
    features: u32,
    first_feature: u32,
    run: u32,
    bins: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
// Four features to a word.
@group(0) @binding(1) var<storage, read> binned: array<u32>;
@group(0) @binding(2) var<storage, read> derivatives: array<vec2<u32>>;
// (feature, bin): the gradients' two marks, and above them the hessians'.
@group(0) @binding(3) var<storage, read_write> specials: array<atomic<u32>>;

// One bit for infinity and one for its negative. NaN sets both.
fn marks_of(bits: u32) -> u32 {
    let magnitude = bits & 0x7fffffffu;
    return select(select(1u << (bits >> 31u), 3u, magnitude > INFINITY), 0u, magnitude < INFINITY);
}

fn work(group: u32, thread: u32) {
    let number = group * 256u + thread;
    let row = number % p.rows;
    let marks = marks_of(derivatives[row].x) | (marks_of(derivatives[row].y) << 2u);
    let first = number / p.rows * p.run;
    for (var feature = first; marks != 0u && feature < min(p.features, first + p.run); feature++) {
        let bin = (binned[at(p.binned, 0u, row, feature / 4u)] >> (feature % 4u * 8u)) & 0xffu;
        atomicOr(&specials[(p.first_feature + feature) * p.bins + bin], marks);
    }
}

{% include "lib/entry.wgsl" %}
