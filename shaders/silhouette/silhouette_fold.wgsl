// Joins the lanes' summaries from silhouette_sums, in order, to what earlier rows have given.
//
// A thread serves one query.

{% include "lib/common.wgsl" %}

struct Params {
    query_clusters: View,
    row_clusters: View,
    m: u32,
    n: u32,
    lane: u32,
    first_row: u32,
    zero: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> query_clusters: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read> row_clusters: array<vec2<u32>>;
@group(0) @binding(3) var<storage, read> summaries: array<vec4<f32>>;
// For each query: both parts of the unfinished cluster's sum, the least mean, and its own sum.
@group(0) @binding(4) var<storage, read_write> states: array<vec4<f32>>;

{% include "lib/compensated_sum.wgsl" %}

fn work(group: u32, thread: u32) {
    let query = 256u * group + thread;
    if query >= p.m {
        return;
    }
    let own_end = query_clusters[p.query_clusters.offset / 2u + query].x;
    let state = select(states[query], vec4(0.0, 0.0, NO_CLUSTER, 0.0), p.first_row == 0u);
    var running = Compensated(state.xxxx, state.yyyy);
    var nearest = state.z;
    var own = state.w;
    for (var lane = 0u; lane * p.lane < p.n; lane++) {
        let summary = summaries[lane * p.m + query];
        let cluster = row_clusters[p.row_clusters.offset / 2u + lane * p.lane];
        running = carried(running.total, running.rest + summary.x);
        if cluster.x <= p.first_row + min(p.n, (lane + 1u) * p.lane) {
            let is_own = cluster.x == own_end;
            let mean = select(running.total.x / f32(cluster.y), NO_CLUSTER, is_own);
            own += select(summary.w, running.total.x, is_own);
            nearest = min(nearest, min(mean, summary.z));
            running = Compensated(summary.yyyy, vec4(0.0));
        }
    }
    states[query] = vec4(running.total.x, running.rest.x, nearest, own);
}

{% include "lib/entry.wgsl" %}
