// Makes a round's winner a seed. It lists the rows that try_seeds marked for that trial, measures
// them by differences, and lowers their distances.
//
// A thread takes a row, and reads none of it unless it is marked. The order of the list varies.

{% include "lib/common.wgsl" %}
{% include "lib/seed_round.wgsl" %}

struct Params {
    x: View,
    row_terms: View,
    rows: u32,
    width: u32,
    capacity: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> row_terms: array<f32>;
// The winner's coordinates, its slack and its place among the trials.
@group(0) @binding(3) var<storage, read> seed: array<f32>;
@group(0) @binding(4) var<storage, read> marks: array<u32>;
@group(0) @binding(5) var<storage, read_write> closest: array<vec2<f32>>;
@group(0) @binding(6) var<storage, read_write> estimates: array<f32>;
@group(0) @binding(7) var<storage, read_write> counters: array<atomic<u32>>;
@group(0) @binding(8) var<storage, read_write> listed: array<u32>;

fn work(group: u32, thread: u32) {
    let row = group * 256u + thread;
    if row >= p.rows {
        return;
    }
    let trial = u32(seed[p.width + 1u]);
    if ((marks[row / 4u * 4u + trial / 4u] >> (row % 4u * 4u + trial % 4u)) & 1u) == 0u {
        return;
    }
    let place = atomicAdd(&counters[LISTED], 1u);
    if place < p.capacity {
        listed[place] = row;
    }
    var sums = vec4(0.0);
    for (var col = 0u; col < p.width; col += 4u) {
        let cols = min(col + vec4(0u, 1u, 2u, 3u), vec4(p.width - 1u));
        let i = at(p.x, 0u, row, 0u) + cols * p.x.col;
        let offsets = vec4(x[i.x], x[i.y], x[i.z], x[i.w]) - vec4(seed[cols.x], seed[cols.y], seed[cols.z], seed[cols.w]);
        sums += select(vec4(0.0), offsets * offsets, vec4(0u, 1u, 2u, 3u) < vec4(p.width - col));
    }
    let square = (sums.x + sums.y) + (sums.z + sums.w);
    let slack = row_terms[at(p.row_terms, 0u, row, 1u)] + seed[p.width];
    closest[row] = min(closest[row], square + vec2(-0.5, 1.0) * slack);
    estimates[row] = min(estimates[row], square);
}

{% include "lib/entry.wgsl" %}
