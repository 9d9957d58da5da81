// Finds each segment's lowest cut among those that tie for its best. A thread takes a run of a line.

{% include "lib/forest.wgsl" %}

struct Params {
    node_count: u32,
    runs: u32,
    lines: u32,
    tie: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> owners: array<u32>;
@group(0) @binding(2) var<storage, read> candidates: array<vec2<u32>>;
@group(0) @binding(3) var<storage, read_write> segments: array<Segment>;

fn work(group: u32, thread: u32) {
    let entry = group * 256u + thread;
    if entry >= p.lines * p.runs {
        return;
    }
    let own = candidates[entry];
    let segment = entry / p.runs * p.node_count + owners[entry % p.runs];
    if own.x > 0u && own.x + p.tie >= atomicLoad(&segments[segment].merit) {
        atomicMax(&segments[segment].not_cut, ~own.y);
    }
}

{% include "lib/entry.wgsl" %}
