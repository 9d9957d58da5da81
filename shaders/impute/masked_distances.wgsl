// out[i, j] = the mean of (a[i] - b[j])² over the features that both rows have, or UNSHARED.
//
// A workgroup computes one tile, and a thread one 4 x 4 block. A feature is its value and 1, or two
// zeros if it is missing.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    out: View,
    m: u32,
    n: u32,
    k: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(3) var<storage, read_write> out: array<vec4<f32>>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_order.wgsl" %}

const UNSHARED = 3.0e38;

struct Sums {
    squares: vec4<f32>,
    counts: vec4<f32>,
}

// Each value times the other's flag is exact, so the gap has one rounding, and is 0 unless shared.
fn combine_pair(sums: Sums, left: vec2<f32>, values: vec4<f32>, present: vec4<f32>) -> Sums {
    let gap = fma(vec4(left.x), present, -left.y * values);
    return Sums(fma(gap, gap, sums.squares), fma(vec4(left.y), present, sums.counts));
}

fn store(row: u32, col: u32, sums: Sums) {
    if row < p.m && col < p.n {
        let means = sums.squares / max(sums.counts, vec4(1.0));
        out[at(p.out, 0u, row, col) / 4u] = select(means, vec4(UNSHARED), sums.counts == vec4(0.0));
    }
}

fn work(group: u32, thread: u32) {
    let origin = tile_origin(group, p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;

{% include "lib/tile_prefetch.wgsl" %}
{% for r in range(4) %}
    var sum_0_{{ r }}_0 = Sums(vec4(0.0), vec4(0.0));
{% endfor %}
    for (var k0 = 0u; k0 < k_end; k0 += {{ tile.depth }}u) {
        let next_a = origin_a;
        let next_b = origin_b;
        let next_k = k0 + {{ tile.depth }}u;
{% include "lib/tile_pair_round.wgsl" %}
    }

{% for r in range(4) %}
    store(origin_a + 4u * quad_a + {{ r }}u, origin_b + 4u * quad_b, sum_0_{{ r }}_0);
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
