// Sums the distances from queries (a) to rows (b), which are sorted by cluster, for each cluster.
//
// A workgroup takes one tile of queries through 16 lanes, each of p.lane consecutive rows. A tile
// holds four rows of every lane, so a thread meets its own lane's rows in order and needs no other
// thread's sums. For each of its four queries it leaves a summary of the lane, which
// silhouette_fold joins to the others. No distance reaches memory.

{% include "lib/common.wgsl" %}

struct Params {
    a: View,
    b: View,
    query_clusters: View,
    row_clusters: View,
    m: u32,
    n: u32,
    k: u32,
    lane: u32,
    first_row: u32,
    takes_root: u32,
    low_scale: f32,
    zero: u32,
    first_group: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
// For each row, where its cluster ends among all the rows, and its size.
@group(0) @binding(3) var<storage, read> query_clusters: array<vec2<u32>>;
@group(0) @binding(4) var<storage, read> row_clusters: array<vec2<u32>>;
// By lane and query: the sum over the lane's first cluster, the sum after the last that ends in it,
// the least mean of the foreign clusters between, and the sum over the query's own if it is there.
@group(0) @binding(5) var<storage, read_write> summaries: array<vec4<f32>>;

{% include "lib/tile_loads.wgsl" %}
{% include "lib/combine.wgsl" %}
{% include "lib/compensated_sum.wgsl" %}

{% if split %}
// A float64 coordinate is its nearest float32, and what that leaves over divided by low_scale.
fn combine_pair(sum: vec4<f32>, left: vec2<f32>, high: vec4<f32>, low: vec4<f32>) -> vec4<f32> {
    return combine(sum, 0.0, fma(left.y - low, vec4(p.low_scale), left.x - high));
}

{% endif %}
fn end_of(query: u32) -> u32 {
    return query_clusters[p.query_clusters.offset / 2u + min(query, p.m - 1u)].x;
}

fn work(group: u32, thread: u32) {
    let tiles = ceil_div(p.m, {{ tile.rows }}u);
    let origin_a = group % tiles * {{ tile.rows }}u;
    let first_lane = group / tiles * {{ tile.across }}u;
    // Each thread loads for one lane, and its origin makes the tile's line a row of that lane.
    var origin_b = first_lane * p.lane + thread / {{ tile.depth }}u * (p.lane - 4u);
    let batch = 0u;
    let k_begin = 0u;
    let k_end = p.k;
{% include "lib/tile_prefetch.wgsl" %}

    let query = origin_a + 4u * quad_a;
    let own_ends = vec4(end_of(query), end_of(query + 1u), end_of(query + 2u), end_of(query + 3u));
    let lane = first_lane + quad_b;
    var running = Compensated(vec4(0.0), vec4(0.0));
    var head = vec4(0.0);
    var own = vec4(0.0);
    var nearest = vec4(NO_CLUSTER);
    var in_head = true;

    for (var taken = 0u; taken < p.lane; taken += 4u) {
{% include "lib/tile_sums.wgsl" %}
{% for r in range(4) %}
        var total_{{ r }} = vec4(0.0);
{% endfor %}
        for (var k0 = 0u; k0 < k_end; k0 += {{ tile.depth }}u) {
            let is_last = k0 + {{ tile.depth }}u >= k_end;
            let next_a = origin_a;
            let next_b = origin_b + select(0u, 4u, is_last);
            let next_k = select(k0 + {{ tile.depth }}u, 0u, is_last);
{% if split %}
{% include "lib/tile_pair_round.wgsl" %}
{% else %}
{% include "lib/tile_round.wgsl" %}
{% endif %}
{% for r in range(4) %}
{% if form == "chebyshev" %}
            total_{{ r }} = sum_0_{{ r }}_0;
{% else %}
            let carried_{{ r }} = carried(total_{{ r }}, sum_0_{{ r }}_0);
            total_{{ r }} = carried_{{ r }}.total;
            sum_0_{{ r }}_0 = carried_{{ r }}.rest;
{% endif %}
{% endfor %}
        }
        origin_b += 4u;

{% for c in range(4) %}
        {
            let row = lane * p.lane + taken + {{ c }}u;
            let cluster = row_clusters[p.row_clusters.offset / 2u + min(row, p.n - 1u)];
            var distances = vec4(total_0[{{ c }}], total_1[{{ c }}], total_2[{{ c }}], total_3[{{ c }}]);
            distances = select(distances, sqrt(distances), p.takes_root != 0u);
            running = carried(running.total, running.rest + select(vec4(0.0), distances, row < p.n));
            if row < p.n && p.first_row + row + 1u == cluster.x {
                if in_head {
                    head = running.total;
                } else {
                    let is_own = own_ends == vec4(cluster.x);
                    own = select(own, running.total, is_own);
                    nearest = select(min(nearest, running.total / f32(cluster.y)), nearest, is_own);
                }
                in_head = false;
                running = Compensated(vec4(0.0), vec4(0.0));
            }
        }
{% endfor %}
    }

    head = select(head, running.total, in_head);
{% for r in range(4) %}
    if query + {{ r }}u < p.m && lane * p.lane < p.n {
        summaries[lane * p.m + query + {{ r }}u] = vec4(head[{{ r }}], running.total[{{ r }}], nearest[{{ r }}], own[{{ r }}]);
    }
{% endfor %}
}

{% include "lib/tile_entry.wgsl" %}
