// Each row of a times its own group's matrix of b.
//
// The rows come sorted by group, through `lines`, so a tile of them holds few groups. It is
// multiplied once for each, and keeps the rows that belong to it. `ways` workgroups share out a
// tile's groups, for when there are about as many groups as rows. A long sum takes several
// dispatches, and each after the first adds to the output.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    lines: View,
    out: View,
    m: u32,
    n: u32,
    k_begin: u32,
    k_end: u32,
    ways: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(5) var<storage, read> sorted: array<u32>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_store.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}

fn store(matrix: u32, row: u32, col: u32, sums: vec4<f32>) {
    if row < p.m && col < p.n && sorted[row] == matrix {
        let start = at(p.out, 0u, lines[row], 0u) + col;
        var values = sums;
        if p.k_begin > 0u {
            values += load_out(start, p.n - col);
        }
        store_out(start, p.n - col, values);
    }
}

fn work(number: u32, thread: u32) {
    let origin = tile_origin(number / p.ways, p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let k_begin = p.k_begin;
    let k_end = p.k_end;
    var seen = 0u;
    for (var row = origin_a; row < min(p.m, origin_a + {{ tile.rows }}u); row++) {
        let batch = sorted[row];
        let is_first = row == origin_a || batch != sorted[row - 1u];
        if is_first && seen % p.ways == number % p.ways {
{% include "lib/tile_multiply.wgsl" %}
{% for r in range(4) %}
            store(batch, origin_a + 4u * quad_a + {{ r }}u, origin_b + 4u * quad_b, sum_0_{{ r }}_0);
{% endfor %}
        }
        seen += u32(is_first);
    }
}

{% include "lib/tile_entry.wgsl" %}
