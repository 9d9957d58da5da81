// From the gradient of a hidden layer's output to that of its sums, which it replaces.
//
// With normalisation it also leaves, in `terms`, each row's part of the gain's and offset's gradient.

{% include "lib/hidden_row.wgsl" %}
{% include "lib/slopes.wgsl" %}

@group(0) @binding(4) var<storage, read> gradient: array<f32>;
{% if normalization %}
@group(0) @binding(5) var<storage, read> factors: array<f32>;
@group(0) @binding(6) var<storage, read_write> terms: array<f32>;
{% endif %}

// The gradient of the activation's input.
fn before_activation(own: Place, col: u32, x: f32) -> f32 {
    let after = gradient[at(p.gradient, own.model, own.row, col)] * survival(own, col);
    return after * {{ activation }}_slope4(vec4(stretched(x, own.model, col))).x;
}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let own = place_of(group_number(id, grid), thread);
    let start = at(p.sums, own.model, own.row, 0u);
{% if normalization %}
    let terms_start = at(p.terms, own.model, own.row, 0u);
    var level = 0.0;
    var along = 0.0;
    for (var col = own.lane; col < own.width; col += p.lanes) {
        let x = sums[start + col];
        let change = before_activation(own, col, x);
        let gain = affine[at(p.affine, own.model, 0u, col)];
        terms[terms_start + col] = change * x;
        along += change * gain * x;
{% if normalization == "layer" %}
        terms[terms_start + p.width + col] = change;
        level += change * gain;
{% endif %}
    }
    along = sum_over_lanes(along, thread, p.lanes) / f32(p.width);
{% if normalization == "layer" %}
    level = sum_over_lanes(level, thread, p.lanes) / f32(p.width);
{% endif %}
    let factor = factors[at(p.factors, own.model, own.row, 0u)];
    for (var col = own.lane; col < own.width; col += p.lanes) {
        let x = sums[start + col];
        let change = before_activation(own, col, x) * affine[at(p.affine, own.model, 0u, col)];
        sums[start + col] = factor * (change - level - x * along);
    }
{% else %}
    for (var col = own.lane; col < own.width; col += p.lanes) {
        sums[start + col] = before_activation(own, col, sums[start + col]);
    }
{% endif %}
}
