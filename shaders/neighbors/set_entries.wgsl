// out[places[i]] = values[i], or 0 to undo that. A thread has one entry, and no place repeats.

{% include "lib/common.wgsl" %}

struct Params {
    count: u32,
    clears: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> places: array<u32>;
@group(0) @binding(2) var<storage, read> values: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

fn work(group: u32, thread: u32) {
    let i = 256u * group + thread;
    if i < p.count {
        out[places[i]] = select(values[i], 0.0, p.clears != 0u);
    }
}

{% include "lib/entry.wgsl" %}
