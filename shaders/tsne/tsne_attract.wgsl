// Each point's attraction to its neighbours, and its sum of p log q.
//
// Sixteen threads share a row of the affinities. The first workgroup also adds up the normaliser.

{% include "lib/common.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    first: u32,
    rows: u32,
    terms: u32,
    freedom: u32,
    least_normaliser: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> neighbours: array<u32>;
@group(0) @binding(3) var<storage, read> affinities: array<f32>;
@group(0) @binding(4) var<storage, read> points: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read> similarities: array<f32>;
@group(0) @binding(6) var<storage, read_write> attraction: array<vec4<f32>>;
@group(0) @binding(7) var<storage, read_write> totals: array<f32>;

var<workgroup> shares: array<vec4<f32>, 256>;

{% include "lib/similarity.wgsl" %}

fn work(group: u32, thread: u32) {
    let row = group * 16u + (thread >> 4u);
    let lane = thread & 15u;
    var sum = vec4(0.0);
    if row < p.rows {
        let own = points[p.first + row].xyz;
        let end = starts[row + 1u];
        for (var i = starts[row] + lane; i < end; i += 16u) {
            let away = own - points[neighbours[i]].xyz;
            let q = similarity(dot(away, away));
            sum += affinities[i] * vec4(q * away, log(max(q, 1e-37)));
        }
    }
    shares[thread] = sum;
    workgroupBarrier();
    if lane == 0u && row < p.rows {
        for (var other = 1u; other < 16u; other++) {
            sum += shares[thread + other];
        }
        attraction[p.first + row] = sum;
    }
    if group == 0u {
        var share = 0.0;
        for (var i = thread; i < p.terms; i += 256u) {
            share += similarities[i];
        }
        let normaliser = sum_over_lanes(share, thread, 256u);
        if thread == 0u {
            totals[0] = max(normaliser, p.least_normaliser);
        }
    }
}

{% include "lib/entry.wgsl" %}
