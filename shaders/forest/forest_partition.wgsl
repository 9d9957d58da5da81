// Puts each split node's rows in the order of its best line, whose first rows are the left child's.
//
// A thread takes a place. A node whose best line came in an earlier pass has been ordered already.

{% include "lib/forest.wgsl" %}

struct Params {
    runs: u32,
    lines: u32,
    first_line: u32,
    outputs: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> nodes: array<Node>;
@group(0) @binding(2) var<storage, read> owners: array<u32>;
@group(0) @binding(3) var<storage, read> samples: array<u32>;
@group(0) @binding(4) var<storage, read> items: array<u32>;
@group(0) @binding(5) var<storage, read> splits: array<Split>;
@group(0) @binding(6) var<storage, read_write> rows: array<u32>;
@group(0) @binding(7) var<storage, read_write> weights: array<u32>;

fn work(group: u32, thread: u32) {
    let place = group * 256u + thread;
    if place >= 8u * p.runs {
        return;
    }
    let owner = owners[place / 8u];
    let own = place - 8u * nodes[owner].first_run;
    if splits[owner].line <= p.first_line || own >= nodes[owner].count {
        return;
    }
    let line = splits[owner].line - 1u - p.first_line;
    let sample = items[8u * p.runs * (p.lines + line) + place] * (p.outputs + 2u);
    rows[nodes[owner].start + own] = samples[sample];
    weights[nodes[owner].start + own] = samples[sample + 1u];
}

{% include "lib/entry.wgsl" %}
