// out[i, j] = the sum of |a[i] - b[j]| to the power p, or its maximum.
//
// A workgroup computes one tile, and a thread one 4 x 4 block. Terms are added in three levels
// (64 to a span, 32 spans to a stretch), so that no sum takes more than about 100 roundings.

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

const SPAN = 64u;
const STRETCH = 2048u;

fn merge(left: vec4<f32>, right: vec4<f32>) -> vec4<f32> {
    return {{ "max(left, right)" if form == "chebyshev" else "left + right" }};
}

fn store(row: u32, col: u32, sums: vec4<f32>) {
{% for lane in range(4) %}
    if row < p.m && col + {{ lane }}u < p.n {
        out[at(p.out, 0u, row, col + {{ lane }}u)] = sums[{{ lane }}];
    }
{% endfor %}
}

@compute @workgroup_size({{ tile.threads }})
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if group_number(id, grid) >= p.groups {
        return;
    }
    let origin = tile_origin(p.first_group + group_number(id, grid), p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
{% for r in range(4) %}
    var total_{{ r }} = vec4(0.0);
    var stretch_{{ r }} = vec4(0.0);
{% endfor %}

    for (var k_begin = 0u; k_begin < p.k; k_begin += SPAN) {
        let k_end = min(p.k, k_begin + SPAN);
{% include "lib/tile_multiply.wgsl" %}
{% for r in range(4) %}
        stretch_{{ r }} = merge(stretch_{{ r }}, sum_0_{{ r }}_0);
        if k_end % STRETCH == 0u {
            total_{{ r }} = merge(total_{{ r }}, stretch_{{ r }});
            stretch_{{ r }} = vec4(0.0);
        }
{% endfor %}
    }

    let row = origin_a + thread / {{ tile.across }}u * 4u;
    let col = origin_b + thread % {{ tile.across }}u * 4u;
{% for r in range(4) %}
    store(row + {{ r }}u, col, merge(total_{{ r }}, stretch_{{ r }}));
{% endfor %}
}
