// out = epilogue(a @ b), for a batch of matrices.
//
// A workgroup computes one tile of the output over one span of the inner dimension, and each of
// its threads one or four 4 x 4 blocks of that tile. With several spans (split-K), every span
// writes a matrix of its own, and matmul_sum_spans.wgsl adds them up and runs the epilogue.
// A sliced tile splits K within the workgroup, whose four slices then finish a row of a block each.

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

{% if tile.slices > 1 %}
    // The operands' tiles are free now, and each has room for one vector from every thread.
    let in_slice = thread % {{ tile.down * tile.across }}u;
    var total = vec4(0.0);
{% for r in (0, 2) %}
    tile_a[thread / 32u][thread % 32u] = sum_0_{{ r }}_0;
    tile_b[thread / 32u][thread % 32u] = sum_0_{{ r + 1 }}_0;
    workgroupBarrier();
{% for name in "ab" %}
    if slice == {{ r + loop.index0 }}u {
{% for other in range(tile.slices) %}
        total += tile_{{ name }}[{{ other * tile.down * tile.across // 32 }}u + in_slice / 32u][in_slice % 32u];
{% endfor %}
    }
{% endfor %}
{% if not loop.last %}
    workgroupBarrier();
{% endif %}
{% endfor %}
    let col = origin_b + 4u * quad_b;
    finish(matrix, origin_a + 4u * quad_a + slice, col, total, bias_at(matrix, col));
{% else %}
{% for j in range(tile.blocks) %}
    let col_{{ j }} = origin_b + 4u * quad_b + {{ 4 * j * tile.across }}u;
    let biases_{{ j }} = bias_at(matrix, col_{{ j }});
{% endfor %}
    for (var r = 0u; r < 4u; r++) {
{% for i in range(tile.blocks) %}
{% for j in range(tile.blocks) %}
        finish(matrix, origin_a + 4u * quad_a + {{ 4 * i * tile.down }}u + r, col_{{ j }}, sum_{{ i }}_0_{{ j }}, biases_{{ j }});
{% endfor %}
{% endfor %}
        // Moves each block's next row of sums into its first, so that a loop can visit them. FXC's
        // time grows faster than a shader's length, so only the multiply is written out in full.
{% for i in range(tile.blocks) %}
{% for r in range(3) %}
{% for j in range(tile.blocks) %}
        sum_{{ i }}_{{ r }}_{{ j }} = sum_{{ i }}_{{ r + 1 }}_{{ j }};
{% endfor %}
{% endfor %}
{% endfor %}
    }
{% endif %}
}

{% include "lib/tile_entry.wgsl" %}
