// Fills the cache's new slots: out[slot, j] = the kernel of the slot's row and row j of one class.
//
// A workgroup computes one tile, and a thread one 4 x 4 block. The grid is for the most rows that a
// round can ask for, and the tiles past the last new slot return at once.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    lines: View,
    out: View,
    m: u32,
    n: u32,
    k: u32,
    kind: u32,
    degree: u32,
    coef0: f32,
    strip_count: u32,
    first_group: u32,
    groups: u32,
}

// Up to a tile's width of one class's columns.
struct Strip {
    own_class: u32,
    first: u32,
    end: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(5) var<storage, read> strips: array<Strip>;
@group(0) @binding(6) var<storage, read> fresh: array<vec2<u32>>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_store.wgsl" %}
{% include "lib/combine.wgsl" %}
{% include "lib/kernel_of.wgsl" %}

fn work(group: u32, thread: u32) {
    let strip = strips[group % p.strip_count];
    let batch = strip.own_class;
    let origin_a = fresh[batch].x + group / p.strip_count * {{ tile.rows }}u;
    let origin_b = strip.first;
    let k_begin = 0u;
    let k_end = p.k;
    let end = fresh[batch].y;
    if origin_a >= end {
        return;
    }

{% include "lib/tile_long_sum.wgsl" %}

{% for r in range(4) %}
    if row + {{ r }}u < end && col < strip.end {
        store_out(at(p.out, 0u, row + {{ r }}u, col), strip.end - col, kernel_of(total_{{ r }}));
    }
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
