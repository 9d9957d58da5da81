// Finds the two lowest bounds on the edges from each query (a) to the rows (b) of other components.
//
// A workgroup takes one tile of queries through one span of the rows. Each thread keeps, for its
// four or eight queries, the lowest bound, its row and the runner-up, and one thread per query
// merges these at the end. No distance reaches memory.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    query_terms: View,
    row_terms: View,
    m: u32,
    n: u32,
    k: u32,
    span: u32,
    power: f32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(3) var<storage, read> query_terms: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read> row_terms: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read> components: array<u32>;
@group(0) @binding(6) var<storage, read> marks: array<vec2<u32>>;
@group(0) @binding(7) var<storage, read_write> out: array<u32>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/combine.wgsl" %}
{% include "lib/scores.wgsl" %}
{% include "lib/top2.wgsl" %}

const NO_ROW = 0xffffffffu;
const ABOVE_ALL = 1.0e38;

fn low_of(query: u32) -> f32 {
    return query_terms[p.query_terms.offset / 2u + min(query, p.m - 1u)].x;
}

fn component_of(query: u32) -> u32 {
    return components[min(query, p.m - 1u)];
}

fn work(group: u32, thread: u32) {
    // Neighbouring workgroups share a span, so that its rows stay in the cache.
    let down = ceil_div(p.m, {{ tile.rows }}u);
    let span = group / down;
    let origin_a = group % down * {{ tile.rows }}u;
    var origin_b = span * p.span;
    let end = min(origin_b + p.span, p.n);
    let stride_a = 0u;
    let stride_b = {{ tile.cols }}u;
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;

{% include "lib/tile_prefetch.wgsl" %}
{% for i in range(tile.blocks) %}
    var top_{{ i }} = Top2(vec4(ABOVE_ALL), vec4(ABOVE_ALL), vec4(0u));
{% endfor %}
    for (; origin_b < end; origin_b += stride_b) {
{% include "lib/tile_multiply_next.wgsl" %}
{% for i in range(tile.blocks) %}
        let first_{{ i }} = origin_a + 4u * quad_a + {{ 4 * i * tile.down }}u;
        let lows_{{ i }} = vec4(low_of(first_{{ i }}), low_of(first_{{ i }} + 1u), low_of(first_{{ i }} + 2u), low_of(first_{{ i }} + 3u));
        let own_{{ i }} = vec4(component_of(first_{{ i }}), component_of(first_{{ i }} + 1u), component_of(first_{{ i }} + 2u), component_of(first_{{ i }} + 3u));
{% endfor %}
        // A loop that takes each block's first column and shifts the rest, for FXC's sake.
        for (var c = 0u; c < 4u; c++) {
{% for j in range(tile.blocks) %}
            {
                let row = origin_b + 4u * quad_b + {{ 4 * j * tile.across }}u + c;
                let low = vec4(row_terms[p.row_terms.offset / 2u + min(row, p.n - 1u)].x);
                let mark = marks[min(row, p.n - 1u)];
                let core = vec4(select(ABOVE_ALL, bitcast<f32>(mark.x), row < p.n));
{% for i in range(tile.blocks) %}
                let scores_{{ i }} = scores_of(vec4(sum_{{ i }}_0_{{ j }}.x, sum_{{ i }}_1_{{ j }}.x, sum_{{ i }}_2_{{ j }}.x, sum_{{ i }}_3_{{ j }}.x), low);
                top_{{ i }} = insert(top_{{ i }}, row, select(max(scores_{{ i }} + lows_{{ i }}, core), vec4(ABOVE_ALL), own_{{ i }} == vec4(mark.y)));
{% for r in range(4) %}
                sum_{{ i }}_{{ r }}_{{ j }} = sum_{{ i }}_{{ r }}_{{ j }}.yzww;
{% endfor %}
{% endfor %}
            }
{% endfor %}
        }
    }

{% for i in range(tile.blocks) %}
    {
        share(thread, top_{{ i }});
        workgroupBarrier();
        let query = origin_a + {{ 4 * i * tile.down }}u + thread;
        if thread < {{ 4 * tile.down }}u && query < p.m {
            let lowest = merged(thread);
            let place = 3u * span * p.m + query;
            out[place] = bitcast<u32>(lowest.best);
            out[place + p.m] = bitcast<u32>(lowest.second);
            out[place + 2u * p.m] = select(NO_ROW, lowest.argmin, lowest.best < ABOVE_ALL);
        }
        workgroupBarrier();
    }
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
