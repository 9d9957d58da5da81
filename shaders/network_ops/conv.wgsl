// A convolution in up to three dimensions, as a tiled product of its windows and its weights.
//
// A workgroup computes a tile of output positions by output channels, within one group of channels.
// A long sum takes several dispatches, and each after the first adds to the output.

{% include "lib/common.wgsl" %}

struct Params {
{% include "lib/window_fields.wgsl" %}
    // `low` has the strides between positions, channels, groups and images.
    out_strides: Axes,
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
@group(0) @binding(5) var<storage, read> bias: array<f32>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_store.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}

// Stores one channel at four positions in a row.
fn store(group: u32, row: u32, channel: u32, sums: vec4<f32>) {
    let strides = p.out_strides.low;
    if channel < p.n {
        var values = sums;
        if p.k_begin == 0u && p.biased == 1u {
            values += bias[at(p.bias, 0u, group, channel)];
        }
        // Only in an aligned output do the four lie together, in one image.
{% for lane in range(1 if aligned_out else 4) %}
        if row + {{ lane }}u < p.m {
            let own = row + {{ lane }}u;
            let start = p.out.offset + own % volume(p.out_size) * strides.x + channel * strides.y + group * strides.z + own / volume(p.out_size) * strides.w;
{% if aligned_out %}
            if p.k_begin > 0u {
                values += load_out(start, 4u);
            }
            store_out(start, 4u, values);
{% else %}
            out[start] = values[{{ lane }}] + select(0.0, out[start], p.k_begin > 0u);
{% endif %}
        }
{% endfor %}
    }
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

{% for c in range(4) %}
    store(batch, origin_a + 4u * quad_a, origin_b + 4u * quad_b + {{ c }}u, vec4(sum_0_0_0[{{ c }}], sum_0_1_0[{{ c }}], sum_0_2_0[{{ c }}], sum_0_3_0[{{ c }}]));
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
