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

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_store.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}

fn store(row: u32, col: u32, sums: vec4<f32>) {
    if row < p.m && col < p.n {
        store_out(at(p.out, 0u, row, 0u) + col, p.n - col, sums);
    }
}

fn work(group: u32, thread: u32) {
    let origin = tile_origin(group, p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;

{% include "lib/tile_long_sum.wgsl" %}

{% for r in range(4) %}
    store(row + {{ r }}u, col, total_{{ r }});
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
