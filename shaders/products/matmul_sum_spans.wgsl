// The second pass of split-K: adds the spans' partial products in order, then runs the epilogue.
//
// A thread finishes four neighbouring outputs. Rows of `partial` are padded to whole vectors.

{% include "lib/common.wgsl" %}

struct Params {
{% include "lib/epilogue_fields.wgsl" %}
    batches: u32,
    spans: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> partial: array<vec4<f32>>;

{% include "lib/epilogue.wgsl" %}

@compute @workgroup_size(64)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let per_row = ceil_div(p.n, 4u);
    let per_matrix = p.out_rows * per_row;
    let index = group_number(id, grid) * 64u + thread;
    let batch = index / per_matrix;
    if batch >= p.batches {
        return;
    }
    let place = index % per_matrix;
    var sums = vec4(0.0);
    for (var span = 0u; span < p.spans; span++) {
        sums += partial[(batch * p.spans + span) * per_matrix + place];
    }
    let col = place % per_row * 4u;
    finish(batch, place / per_row, col, sums, bias_at(batch, col));
}
