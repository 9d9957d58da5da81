// Finishes a hidden layer from its sums: normalise, activate, drop out, and add the residual.
//
// The sums are left normalised, and each row's factor is kept, for the backward pass.

{% include "lib/hidden_row.wgsl" %}

@group(0) @binding(4) var<storage, read_write> out: array<f32>;
{% if normalization %}
@group(0) @binding(5) var<storage, read_write> factors: array<f32>;
{% endif %}
{% if "residual" in views %}
@group(0) @binding(6) var<storage, read> residual: array<f32>;
{% endif %}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let own = place_of(group_number(id, grid), thread);
    let start = at(p.sums, own.model, own.row, 0u);
    var mean = 0.0;
    var factor = 1.0;
{% if normalization == "layer" %}
    for (var col = own.lane; col < own.width; col += p.lanes) {
        mean += sums[start + col];
    }
    mean = sum_over_lanes(mean, thread, p.lanes) / f32(p.width);
{% endif %}
{% if normalization %}
    var squares = 0.0;
    for (var col = own.lane; col < own.width; col += p.lanes) {
        squares += (sums[start + col] - mean) * (sums[start + col] - mean);
    }
    squares = sum_over_lanes(squares, thread, p.lanes);
    // An overflow must show as NaN, not as a row of zeros.
    let overflowed = (bitcast<u32>(squares) & 0x7f800000u) == 0x7f800000u;
    let poison = bitcast<f32>(bitcast<u32>(squares) | 0x00400000u);
    factor = select(inverseSqrt(squares / f32(p.width) + {{ epsilon }}), poison, overflowed);
    if own.lane == 0u && own.width > 0u {
        factors[at(p.factors, own.model, own.row, 0u)] = factor;
    }
{% endif %}

    for (var col = own.lane; col < own.width; col += p.lanes) {
        let x = (sums[start + col] - mean) * factor;
{% if normalization %}
        sums[start + col] = x;
{% endif %}
        var y = activate(vec4(stretched(x, own.model, col))).x * survival(own, col);
{% if "residual" in views %}
        y += residual[at(p.residual, own.model, own.row, col)];
{% endif %}
        out[at(p.out, own.model, own.row, col)] = y;
    }
}
