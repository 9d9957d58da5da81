// The exact repulsion between all pairs of points, and their sum of similarities.
//
// A workgroup takes 256 points, one to a thread, and a tile of 256 others in workgroup memory.

{% include "lib/common.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    rows: u32,
    freedom: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> points: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> repulsion: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> similarities: array<f32>;

// The fourth component is one for a point, and zero past the last.
var<workgroup> tile: array<vec4<f32>, 256>;

{% include "lib/similarity.wgsl" %}

fn work(group: u32, thread: u32) {
    let parts = ceil_div(p.rows, 256u);
    let part = group / parts;
    let row = (group % parts) * 256u + thread;
    let first = part * 256u;
    tile[thread] = vec4(points[min(first + thread, p.rows - 1u)].xyz, f32(first + thread < p.rows));
    workgroupBarrier();
    let own = points[min(row, p.rows - 1u)].xyz;
    var force = vec3(0.0);
    var total = 0.0;
    for (var j = 0u; j < 256u; j += 8u) {
        let itself = row - first - j;
{% for k in range(8) %}
        {
            let other = tile[j + {{ k }}u];
            let away = own - other.xyz;
            let q = similarity(dot(away, away)) * select(other.w, 0.0, itself == {{ k }}u);
            total += q;
            force += q * q * away;
        }
{% endfor %}
    }
    if row < p.rows {
        repulsion[part * p.rows + row] = vec4(force, 0.0);
    }
    let sum = sum_over_lanes(select(0.0, total, row < p.rows), thread, 256u);
    if thread == 0u {
        similarities[group] = sum;
    }
}

{% include "lib/entry.wgsl" %}
