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
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

{% include "lib/tile_loads.wgsl" %}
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

fn store(span: u32, row: u32, first_col: u32, sums: vec4<f32>) {
    var values = sums;
    for (var col = first_col; col < min(first_col + 4u, p.n); col++) {
{% if symmetric %}
        if row <= col {
            out[at(p.out, span, row, col)] = values.x;
            out[at(p.out, span, col, row)] = values.x;
        }
{% else %}
        if row < p.m {
            out[at(p.out, span, row, col)] = values.x;
        }
{% endif %}
        values = values.yzwx;
    }
}

fn work(group: u32, thread: u32) {
    let span = group / p.tiles;
    let origin = origin_of(group % p.tiles);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
    let depth_begin = span * p.span;
    let depth_end = min(p.k, depth_begin + p.span);

{% include "lib/tile_long_sum.wgsl" %}

{% for r in range(4) %}
    store(span, row + {{ r }}u, col, total_{{ r }});
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
