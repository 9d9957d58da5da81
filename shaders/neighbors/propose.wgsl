// Scores queries (a) against rows (b), and appends the pairs that score at most the query's limit.
//
// A workgroup scores one tile in registers, and a thread one or four 4 x 4 blocks of it. Nearly all
// scores fail the test and never reach memory. The order of a list varies, but its contents do not.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    query_terms: View,
    row_terms: View,
    numbers: View,
    m: u32,
    n: u32,
    k: u32,
    power: f32,
    gap: f32,
    capacity: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;

{% include "lib/append_candidate.wgsl" %}
{% include "lib/tile_loads.wgsl" %}
{% include "lib/tile_order.wgsl" %}
{% include "lib/combine.wgsl" %}
{% include "lib/scores.wgsl" %}

fn terms_of(row: u32) -> vec2<f32> {
    return row_terms[p.row_terms.offset / 2u + min(row, p.n - 1u)];
}

// A bit for each of four scores that is at most the limit.
fn passing(scores: vec4<f32>, limit: f32) -> u32 {
    let bits = select(vec4(0u), vec4(1u, 2u, 4u, 8u), scores <= vec4(limit));
    return bits.x | bits.y | bits.z | bits.w;
}

fn work(group: u32, thread: u32) {
    let origin = tile_origin(group, p.m, p.n);
    let origin_a = origin.x;
    let origin_b = origin.y;
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;

{% include "lib/tile_multiply.wgsl" %}

    // Each score that passes sets a bit, with no branch. One loop then visits those few.
    var passed = vec2(0u);
{% for j in range(tile.blocks) %}
    let row_{{ j }} = origin_b + 4u * quad_b + {{ 4 * j * tile.across }}u;
    let lows_{{ j }} = vec4(terms_of(row_{{ j }}).x, terms_of(row_{{ j }} + 1u).x, terms_of(row_{{ j }} + 2u).x, terms_of(row_{{ j }} + 3u).x);
{% endfor %}
{% for i in range(tile.blocks) %}
{% for r in range(4) %}
    let limit_{{ i }}_{{ r }} = limits[min(origin_a + 4u * quad_a + {{ 4 * i * tile.down + r }}u, p.m - 1u)];
{% for j in range(tile.blocks) %}
    let scores_{{ i }}_{{ r }}_{{ j }} = scores_of(sum_{{ i }}_{{ r }}_{{ j }}, lows_{{ j }});
    passed[{{ i }}] |= passing(scores_{{ i }}_{{ r }}_{{ j }}, limit_{{ i }}_{{ r }}) << {{ 16 * j + 4 * r }}u;
{% endfor %}
{% endfor %}
{% endfor %}
    while any(passed != vec2(0u)) {
        let i = u32(passed.x == 0u);
        let word = select(passed.x, passed.y, i == 1u);
        let bit = firstTrailingBit(word);
        passed &= select(vec2(word - 1u, 0xffffffffu), vec2(0u, word - 1u), i == 1u);
        var four = vec4(0.0);
{% for i in range(tile.blocks) %}
{% for r in range(4) %}
{% for j in range(tile.blocks) %}
        four = select(four, scores_{{ i }}_{{ r }}_{{ j }}, 8u * i + bit / 4u == {{ 8 * i + 4 * j + r }}u);
{% endfor %}
{% endfor %}
{% endfor %}
        let two = select(four.xy, four.zw, bit % 4u >= 2u);
        let query = origin_a + 4u * quad_a + i * {{ 4 * tile.down }}u + bit / 4u % 4u;
        let row = row_0 + bit / 16u * {{ 4 * tile.across }}u + bit % 4u;
        if query < p.m && row < p.n {
            let score = select(two.x, two.y, bit % 2u == 1u);
            append(query, numbers[p.numbers.offset + row], score, score + terms_of(row).y);
        }
    }
}

{% include "lib/tile_entry.wgsl" %}
