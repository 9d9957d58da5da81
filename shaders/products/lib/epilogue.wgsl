// What happens to a finished product on its way to memory: bindings 4 and 5.
//
// Params needs the fields of lib/epilogue_fields.wgsl.

{% include "lib/activations.wgsl" %}
{% include "lib/tile_store.wgsl" %}

{% if biased %}
@group(0) @binding(5) var<storage, read> bias: array<f32>;
{% endif %}

fn bias_at(batch: u32, col: u32) -> vec4<f32> {
{% if biased %}
    let i = at(p.bias, 0u, batch, 0u) + min(col + vec4(0u, 1u, 2u, 3u), vec4(p.n - 1u)) * p.bias.col;
    return vec4(bias[i.x], bias[i.y], bias[i.z], bias[i.w]);
{% else %}
    return vec4(0.0);
{% endif %}
}

// Finishes and stores four neighbours in a row, or as many of them as lie inside the matrix.
fn finish(batch: u32, row: u32, col: u32, sums: vec4<f32>, biases: vec4<f32>) {
    if row < p.out_rows && col < p.n {
        // Row m, if there is one, holds the column sums, which go elsewhere in the same buffer.
        let start = select(at(p.out, batch, row, 0u), at(p.column_sums, 0u, batch, 0u), row == p.m) + col;
        var values = {{ "sums + biases" if biased else "sums" }};
{% if activation != "identity" %}
        values = activate(values);
{% endif %}
{% if slope_of %}
        values = times_slope(values, load_out(start, p.n - col));
{% endif %}
        if p.accumulate != 0u {
            values += load_out(start, p.n - col);
        }
        store_out(start, p.n - col, values);
    }
}
