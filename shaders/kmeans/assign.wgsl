// Finds the nearest centre (b) of each row (a), and lists the rows that the host must hear about.
//
// A workgroup takes one tile of rows through every tile of centres. Each thread keeps, for its four
// or eight rows, the lowest score, its centre and the runner-up, and one thread per row merges
// these at the end. No distance reaches memory. The order of the list varies, but not its contents.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    row_terms: View,
    centre_terms: View,
    labels: View,
    listed: View,
    m: u32,
    n: u32,
    k: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(4) var<storage, read> row_terms: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read> centre_terms: array<vec2<f32>>;
@group(0) @binding(6) var<storage, read_write> labels: array<i32>;
@group(0) @binding(7) var<storage, read_write> count: array<atomic<u32>>;
@group(0) @binding(8) var<storage, read_write> listed: array<i32>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/combine.wgsl" %}
{% include "lib/label_row.wgsl" %}
{% include "lib/top2.wgsl" %}

// Centres past the last one have sums of zero, and so score too much to count.
fn low_of(centre: u32) -> f32 {
    let terms = centre_terms[p.centre_terms.offset / 2u + min(centre, p.n - 1u)];
    return select(ABOVE_ALL, terms.x, centre < p.n);
}

fn work(group: u32, thread: u32) {
    let origin_a = group * {{ tile.rows }}u;
    var origin_b = 0u;
    let stride_a = 0u;
    let stride_b = {{ tile.cols }}u;
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;
{% for i in range(tile.blocks) %}
    var top_{{ i }} = Top2(vec4(ABOVE_ALL), vec4(ABOVE_ALL), vec4(0u));
{% endfor %}

{% include "lib/tile_prefetch.wgsl" %}
    for (; origin_b < p.n; origin_b += stride_b) {
{% include "lib/tile_multiply_next.wgsl" %}
        // A loop that takes each block's first column and shifts the rest, for FXC's sake.
        for (var c = 0u; c < 4u; c++) {
{% for j in range(tile.blocks) %}
            let centre_{{ j }} = origin_b + 4u * quad_b + {{ 4 * j * tile.across }}u + c;
            let low_{{ j }} = low_of(centre_{{ j }});
{% for i in range(tile.blocks) %}
            top_{{ i }} = insert(top_{{ i }}, centre_{{ j }}, low_{{ j }} - 2.0 * vec4(sum_{{ i }}_0_{{ j }}.x, sum_{{ i }}_1_{{ j }}.x, sum_{{ i }}_2_{{ j }}.x, sum_{{ i }}_3_{{ j }}.x));
{% for r in range(4) %}
            sum_{{ i }}_{{ r }}_{{ j }} = sum_{{ i }}_{{ r }}_{{ j }}.yzww;
{% endfor %}
{% endfor %}
{% endfor %}
        }
    }

{% for i in range(tile.blocks) %}
    {
        share(thread, top_{{ i }});
        workgroupBarrier();
        let row = origin_a + {{ 4 * i * tile.down }}u + thread;
        if thread < {{ 4 * tile.down }}u && row < p.m {
            let lowest = merged(thread);
            label_row(row, lowest.argmin, lowest.best, lowest.second);
        }
        workgroupBarrier();
    }
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
