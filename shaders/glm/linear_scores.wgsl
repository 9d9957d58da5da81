// out = x @ weights.T + bias, for so few outputs that a tiled product would idle.
//
// `lanes` neighbouring threads share four rows and a block of outputs, and take the rows' vec4s in
// turn. Rows of x are padded with zeros. A row of `weights` ends with a vec4 that holds its bias.

{% include "lib/common.wgsl" %}

struct Params {
    x: View,
    weights: View,
    out: View,
{% include "lib/lane_fields.wgsl" %}
    rows: u32,
    outputs: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> weights: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

{% include "lib/lanes.wgsl" %}
{% include "lib/output_sums.wgsl" %}

fn weights_of(output: u32) -> u32 {
    return at(p.weights, 0u, min(output, p.outputs - 1u), 0u) / 4u;
}

fn store(place: Place, output: u32, sums: vec4<f32>) {
    if output < p.outputs {
        let scores = sums + weights[weights_of(output) + p.length].x;
        // Rows past the end were read as the last one, so they store its score again.
        let rows = min(4u * place.outer + COMPONENTS, vec4(p.rows - 1u));
{% for r in "xyzw" %}
        out[at(p.out, 0u, rows.{{ r }}, output)] = scores.{{ r }};
{% endfor %}
    }
}

fn work(group: u32, thread: u32) {
    let place = place_of(group, thread);
    let first = place.inner * {{ block }}u;
    let starts = (p.x.offset + min(4u * place.outer + COMPONENTS, vec4(p.rows - 1u)) * p.x.row) / 4u;
{% for c in range(block) %}
    var sum_{{ c }} = vec4(0.0);
{% endfor %}
    for (var quad = place.lane; quad < place.end; quad += p.lanes) {
        let four = mat4x4(x[starts.x + quad], x[starts.y + quad], x[starts.z + quad], x[starts.w + quad]);
{% for c in range(block) %}
        sum_{{ c }} += weights[weights_of(first + {{ c }}u) + quad] * four;
{% endfor %}
    }
{% include "lib/store_sums.wgsl" %}
}

{% include "lib/entry.wgsl" %}
