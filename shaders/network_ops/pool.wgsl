// The maximum or the mean of each window. A window is a line in the sense of lib/lanes.wgsl, so a
// small one has a thread to itself and a large one a workgroup. A still larger one is cut into spans,
// whose results lie side by side for a reduction to join.

{% include "lib/common.wgsl" %}

struct Params {
{% include "lib/window_fields.wgsl" %}
    out: View,
    channels: u32,
    first_group: u32,
{% include "lib/lane_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

alias Partial = f32;
{% include "lib/windows.wgsl" %}
{% include "lib/lanes.wgsl" %}
{% include "lib/merge_lanes.wgsl" %}

fn merge(a: f32, b: f32) -> f32 {
    return {{ "select(b, a, is_nan(a) || (a > b && !is_nan(b)))" if kind == "max" else "a + b" }};
}

fn work(group: u32, thread: u32) {
    let own = place_of(p.first_group + group, thread);
    let image = own.outer / p.channels;
    let channel = own.outer % p.channels;
    let plane = channel * p.source_strides.high.x + image * p.source_strides.high.z;
    let corner = corner_of(own.inner);
    let padding = {{ "float_of(MINUS_INFINITY)" if kind == "max" else "0.0" }};
    var total: f32 = padding;
    for (var tap = own.begin + own.lane; tap < own.end; tap += p.lanes) {
        total = merge(total, value_at(plane, corner + reach_of(tap), padding));
    }
    total = merge_lanes(total, own, thread);
    if own.live && own.lane == 0u {
        out[at(p.out, image, channel, own.inner * p.spans + own.part)] = {{ "total" if kind == "max" else "total / f32(p.length)" }};
    }
}

{% include "lib/entry.wgsl" %}
