// out = epilogue(a @ b), for a batch of matrices.
//
// A workgroup computes one tile of the output over one span of the inner dimension, and each of
// its threads one or four 4 x 4 blocks of that tile. With several spans (split-K), every span
// writes a matrix of its own, and matmul_sum_spans.wgsl adds them up and runs the epilogue.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
{% if operands[0].gathered %}
    lines: View,
{% endif %}
{% if operands[1].source == "int8" %}
    scale: View,
{% endif %}
{% include "lib/epilogue_fields.wgsl" %}
{% if operands[1].source == "int8" %}
    block: u32,
    first_column: u32,
{% endif %}
    k: u32,
    span: u32,
    spans: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/epilogue.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}

fn work(group: u32, thread: u32) {
    let tiles = ceil_div(p.out_rows, {{ tile.rows }}u) * ceil_div(p.n, {{ tile.cols }}u);
    let matrix = group / tiles;
    let batch = matrix / p.spans;
    let origin = tile_origin(group % tiles, p.out_rows, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let k_begin = matrix % p.spans * p.span;
    let k_end = min(p.k, k_begin + p.span);

{% include "lib/tile_multiply.wgsl" %}

{% for i in range(tile.blocks) %}
{% for r in range(4) %}
{% for j in range(tile.blocks) %}
    finish(matrix, origin_a + 4u * quad_a + {{ 4 * i * tile.down + r }}u, origin_b + 4u * quad_b + {{ 4 * j * tile.across }}u, sum_{{ i }}_{{ r }}_{{ j }});
{% endfor %}
{% endfor %}
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
