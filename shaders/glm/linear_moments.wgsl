// Each span of rows' column sums of x - origin, and of its squares.
//
// Neighbouring threads take neighbouring vec4s of features. `lanes` threads share a span.

{% include "lib/common.wgsl" %}

struct Params {
    x: View,
{% include "lib/lane_fields.wgsl" %}
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> origin: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4<f32>>;

{% include "lib/lanes.wgsl" %}

alias Partial = mat2x4<f32>;

fn merge(a: Partial, b: Partial) -> Partial {
    return a + b;
}

{% include "lib/merge_lanes.wgsl" %}

fn work(group: u32, thread: u32) {
    let place = place_of(group, thread);
    let own = origin[place.inner];
    var sums = Partial();
    for (var row = place.begin + place.lane; row < place.end; row += p.lanes) {
        let deviations = x[at(p.x, 0u, row, 0u) / 4u + place.inner] - own;
        sums += Partial(deviations, deviations * deviations);
    }
    let total = merge_lanes(sums, place, thread);
    if place.live && place.lane == 0u {
        out[2u * place.part * p.inner + place.inner] = total[0];
        out[(2u * place.part + 1u) * p.inner + place.inner] = total[1];
    }
}

{% include "lib/entry.wgsl" %}
