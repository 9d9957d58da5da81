// Whitens the rows (a) for each component: (row - centre) times its upper triangular factor (b).
//
// A workgroup takes one tile of rows and one component through every tile of columns, and skips the
// triangle's zeros. It gives the rows' squared lengths. Or it stores the rows with a 1 appended,
// times the roots of their responsibilities, so that their Gram matrix holds all the moments.

{% include "lib/common.wgsl" %}

struct Params {
    b: View,
{% include "lib/mixture_fields.wgsl" %}
    span: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
{% if stores %}
@group(0) @binding(4) var<storage, read> shares: array<f32>;
// By span, component, row and column.
@group(0) @binding(5) var<storage, read_write> white: array<vec4<f32>>;
{% else %}
@group(0) @binding(4) var<storage, read_write> squares: array<f32>;

var<workgroup> parts: array<vec4<f32>, {{ tile.threads }}>;
{% endif %}

{% include "lib/tile_loads.wgsl" %}
{% include "lib/combine.wgsl" %}

fn work(group: u32, thread: u32) {
    let batch = group % p.count;
    let origin_a = group / p.count * {{ tile.rows }}u;
    let k_begin = 0u;
{% if not stores %}
    var lengths = vec4(0.0);
{% endif %}
    for (var origin_b = 0u; origin_b < p.k{{ " + 1u" if stores }}; origin_b += {{ tile.cols }}u) {
        let k_end = min(p.k, origin_b + {{ tile.cols }}u);
{% include "lib/tile_multiply.wgsl" %}
{% if stores %}
        let col = origin_b + 4u * quad_b;
        if col <= p.k {
            let row = origin_a + 4u * quad_a;
            let one = vec4<f32>(col + vec4(0u, 1u, 2u, 3u) == vec4(p.k));
            let line = (row / p.span * p.count + batch) * p.span + row % p.span;
{% for r in range(4) %}
            let share_{{ r }} = shares[min(row + {{ r }}u, p.m - 1u) * p.count + batch];
            let root_{{ r }} = select(0.0, sqrt(share_{{ r }}), row + {{ r }}u < p.m && share_{{ r }} > 0.0);
            white[(line + {{ r }}u) * (p.k / 4u + 1u) + col / 4u] = root_{{ r }} * (bounded(sum_0_{{ r }}_0) + one);
{% endfor %}
        }
{% else %}
{% for r in range(4) %}
        let white_{{ r }} = bounded(sum_0_{{ r }}_0);
{% endfor %}
        lengths += vec4(dot(white_0, white_0), dot(white_1, white_1), dot(white_2, white_2), dot(white_3, white_3));
{% endif %}
    }
{% if not stores %}

    parts[thread] = lengths;
    workgroupBarrier();
    if thread < {{ tile.rows }}u && origin_a + thread < p.m {
        var total = 0.0;
        for (var other = 0u; other < {{ tile.across }}u; other++) {
            total += parts[thread / 4u * {{ tile.across }}u + other][thread % 4u];
        }
        squares[(origin_a + thread) * p.count + batch] = total;
    }
{% endif %}
}

{% include "lib/tile_entry.wgsl" %}
