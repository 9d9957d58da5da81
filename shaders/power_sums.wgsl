// out[i, j] = the sum of |a[i] - b[j]| to the power p, or its maximum.
//
// A workgroup computes one tile, and a thread one 4 x 4 block.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    out: View,
    m: u32,
    n: u32,
    k: u32,
    power: f32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}

fn store(row: u32, col: u32, sums: vec4<f32>) {
{% for lane in range(4) %}
    if row < p.m && col + {{ lane }}u < p.n {
        out[at(p.out, 0u, row, col + {{ lane }}u)] = sums[{{ lane }}];
    }
{% endfor %}
}

fn work(group: u32, thread: u32) {
    let origin = tile_origin(group, p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
    let depth_begin = 0u;
    let depth_end = p.k;

{% include "lib/tile_long_sum.wgsl" %}

{% for r in range(4) %}
    store(row + {{ r }}u, col, total_{{ r }});
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
