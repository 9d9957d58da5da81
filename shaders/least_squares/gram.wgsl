// out[span] = a[rows of span]ᵀ b[rows of span], reading both operands as they lie.
//
// A workgroup computes one tile for one span of rows, and a thread one 4 x 4 block. If b is a, only
// the tiles on and above the diagonal have a workgroup, and each also stores its mirror image.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    out: View,
    m: u32,
    n: u32,
    k: u32,
    span: u32,
    tiles: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_store.wgsl" %}
{% include "lib/combine.wgsl" %}

{% if symmetric %}
// Tiles are numbered down each column, as far as the diagonal.
fn origin_of(tile: u32) -> vec2<u32> {
    var across = u32((sqrt(8.0 * f32(tile) + 1.0) - 1.0) / 2.0);
    // The root may be a hair off.
    across += u32((across + 1u) * (across + 2u) / 2u <= tile);
    across -= u32(across * (across + 1u) / 2u > tile);
    return vec2(tile - across * (across + 1u) / 2u, across) * {{ tile.rows }}u;
}
{% else %}
{% include "lib/tile_order.wgsl" %}

fn origin_of(tile: u32) -> vec2<u32> {
    return tile_origin(tile, p.m, p.n);
}
{% endif %}

fn store(span: u32, row: u32, col: u32, sums: vec4<f32>) {
    if row < p.m && col < p.n {
        store_out(at(p.out, span, row, 0u) + col, p.n - col, sums);
    }
}

fn work(group: u32, thread: u32) {
    let span = group / p.tiles;
    let origin = origin_of(group % p.tiles);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
    let k_begin = span * p.span;
    let k_end = min(p.k, k_begin + p.span);

{% include "lib/tile_long_sum.wgsl" %}

{% for r in range(4) %}
    store(span, row + {{ r }}u, col, total_{{ r }});
{% endfor %}
{% if symmetric %}
    // A tile on the diagonal is its own mirror image, to the last bit.
    if origin_a != origin_b {
{% for c in range(4) %}
        store(span, col + {{ c }}u, row, vec4(total_0[{{ c }}], total_1[{{ c }}], total_2[{{ c }}], total_3[{{ c }}]));
{% endfor %}
    }
{% endif %}
}

{% include "lib/tile_entry.wgsl" %}
