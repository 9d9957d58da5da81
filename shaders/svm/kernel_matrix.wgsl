// out[i, j] = the kernel of a[i] and b[j].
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
    kind: u32,
    degree: u32,
    coef0: f32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_store.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}
{% include "lib/kernel_of.wgsl" %}

fn work(group: u32, thread: u32) {
    let origin = tile_origin(group, p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;

{% include "lib/tile_long_sum.wgsl" %}

{% for r in range(4) %}
    if row + {{ r }}u < p.m && col < p.n {
        store_out(at(p.out, 0u, row + {{ r }}u, col), p.n - col, kernel_of(total_{{ r }}));
    }
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
