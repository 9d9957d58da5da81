// A convolution in up to three dimensions, as a tiled product of its windows and its weights.
//
// A workgroup computes a tile of output positions by output channels, within one group of channels.
// A long sum takes several dispatches, and each after the first adds to the output.

{% include "lib/common.wgsl" %}

struct Params {
{% include "lib/window_fields.wgsl" %}
    // `low` has the steps between positions, channels, groups and images.
    out_steps: Axes,
    b: View,
    bias: View,
    out: View,
    biased: u32,
    m: u32,
    n: u32,
    k_begin: u32,
    k_end: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;
@group(0) @binding(5) var<storage, read> bias: array<f32>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}

fn store(group: u32, row: u32, col: u32, sums: vec4<f32>) {
    let steps = p.out_steps.low;
    let start = p.out.offset + row % volume(p.out_size) * steps.x + group * steps.z + row / volume(p.out_size) * steps.w;
{% for lane in range(4) %}
    if row < p.m && col + {{ lane }}u < p.n {
        var value = sums[{{ lane }}];
        if p.k_begin > 0u {
            value += out[start + (col + {{ lane }}u) * steps.y];
        } else if p.biased == 1u {
            value += bias[at(p.bias, 0u, group, col + {{ lane }}u)];
        }
        out[start + (col + {{ lane }}u) * steps.y] = value;
    }
{% endfor %}
}

fn work(number: u32, thread: u32) {
    let tiles = ceil_div(p.m, {{ tile.rows }}u) * ceil_div(p.n, {{ tile.cols }}u);
    let batch = number / tiles;
    let origin = tile_origin(number % tiles, p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let k_begin = p.k_begin;
    let k_end = p.k_end;

{% include "lib/tile_multiply.wgsl" %}

{% for r in range(4) %}
    store(batch, origin_a + 4u * quad_a + {{ r }}u, origin_b + 4u * quad_b, sum_0_{{ r }}_0);
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
