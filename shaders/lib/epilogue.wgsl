// What happens to a finished product on its way to memory: bindings 4 and 5.
//
// Params needs the fields of lib/epilogue_fields.wgsl.

{% include "lib/activations.wgsl" %}

@group(0) @binding(4) var<storage, read_write> out: array<f32>;
{% if biased %}
@group(0) @binding(5) var<storage, read> bias: array<f32>;
{% endif %}

// Finishes and stores four neighbours in a row, or as many of them as lie inside the matrix.
fn finish(batch: u32, row: u32, col: u32, sums: vec4<f32>) {
    if row >= p.out_rows || col >= p.n {
        return;
    }
    let cols = min(col + vec4(0u, 1u, 2u, 3u), vec4(p.n - 1u));
    var values = sums;
{% if biased %}
    let b = at(p.bias, 0u, batch, 0u) + cols * p.bias.col;
    values += vec4(bias[b.x], bias[b.y], bias[b.z], bias[b.w]);
{% endif %}
    values = activate(values);

    // Row m, if there is one, holds the column sums, which go elsewhere in the same buffer.
    let start = select(at(p.out, batch, row, 0u), at(p.column_sums, 0u, batch, 0u), row == p.m);
    let place = start + cols;
{% if slope_of %}
    values = times_slope(values, vec4(out[place.x], out[place.y], out[place.z], out[place.w]));
{% endif %}
    if p.accumulate != 0u {
        values += vec4(out[place.x], out[place.y], out[place.z], out[place.w]);
    }
    out[place.x] = values.x;
{% for lane in range(1, 4) %}
    if col + {{ lane }}u < p.n {
        out[place[{{ lane }}]] = values[{{ lane }}];
    }
{% endfor %}
}
