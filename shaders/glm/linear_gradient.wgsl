// Each span of rows' part of slopes.T @ x, for so few outputs that a tiled product would idle.
//
// Neighbouring threads take neighbouring vec4s of features, for a block of outputs. `lanes` threads
// share a span, four rows at a time. A last, virtual vec4 of ones gives the bias's gradient.

{% include "lib/common.wgsl" %}

struct Params {
    x: View,
    slopes: View,
    out: View,
{% include "lib/lane_fields.wgsl" %}
    outputs: u32,
    accumulate: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> slopes: array<{{ "f32" if block == 1 else "vec4<f32>" }}>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4<f32>>;

{% include "lib/lanes.wgsl" %}
{% include "lib/output_sums.wgsl" %}

fn store(place: Place, output: u32, sums: vec4<f32>) {
    if output < p.outputs {
        let index = at(p.out, place.part, output, 0u) / 4u + place.inner;
        out[index] = sums + select(vec4(0.0), out[index], p.accumulate == 1u);
    }
}

fn work(group: u32, thread: u32) {
    let place = place_of(group, thread);
    let first = place.outer * {{ block }}u;
    let is_bias = place.inner == p.inner - 1u;
    let quad = select(place.inner, 0u, is_bias);
{% for c in range(block) %}
    var sum_{{ c }} = vec4(0.0);
{% endfor %}
    for (var row = place.begin + place.lane; row < place.end; row += 4u * p.lanes) {
        let wanted = row + p.lanes * COMPONENTS;
        let rows = min(wanted, vec4(place.end - 1u));
        let inside = wanted == rows;
        let x_at = (p.x.offset + rows * p.x.row) / 4u + quad;
        let slopes_at = p.slopes.offset + rows * p.slopes.row;
        let four = mat4x4(
{% for r in "xyzw" %}
            select(x[x_at.{{ r }}], vec4(1.0), is_bias),
{% endfor %}
        );
{% if block == 1 %}
        let own = vec4(slopes[slopes_at.x], slopes[slopes_at.y], slopes[slopes_at.z], slopes[slopes_at.w]);
        sum_0 += four * select(vec4(0.0), own, inside);
{% else %}
{% for c in range(0, block, 4) %}
        let at_{{ c }} = (slopes_at + min(first + {{ c }}u, p.outputs - 1u)) / 4u;
        let own_{{ c }} = transpose(mat4x4(slopes[at_{{ c }}.x], slopes[at_{{ c }}.y], slopes[at_{{ c }}.z], slopes[at_{{ c }}.w]));
{% for i in range(4) %}
        sum_{{ c + i }} += four * select(vec4(0.0), own_{{ c }}[{{ i }}], inside);
{% endfor %}
{% endfor %}
{% endif %}
    }
{% include "lib/store_sums.wgsl" %}
}

{% include "lib/entry.wgsl" %}
