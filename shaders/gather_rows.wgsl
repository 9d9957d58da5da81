// out[model, i] = table[rows[model, i]], for a table that is split over several buffers.
//
// A thread moves one element. One dispatch serves up to four shards, and leaves alone the rows
// that lie in others.

{% include "lib/common.wgsl" %}

struct Params {
    rows: View,
    out: View,
    models: u32,
    count: u32,
    width: u32,
    shard_rows: u32,
    first_shard: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> rows: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
{% for shard in range(4) %}
@group(0) @binding({{ 3 + shard }}) var<storage, read> shard{{ shard }}: array<f32>;
{% endfor %}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = group_number(id, grid) * 256u + thread;
    let col = index % p.width;
    let i = index / p.width % p.count;
    let model = index / p.width / p.count;
    if model >= p.models {
        return;
    }
    let row = rows[at(p.rows, 0u, model, i)];
    let shard = row / p.shard_rows - p.first_shard;
    let place = row % p.shard_rows * p.width + col;
{% for shard in range(4) %}
    if shard == {{ shard }}u {
        out[at(p.out, model, i, col)] = shard{{ shard }}[place];
    }
{% endfor %}
}
