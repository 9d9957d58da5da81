// Adds up the rows' shares of the next draw, which are their weights times their squared distances
// from their closest seeds. The sums are 64-bit integers, since float32's would misplace a draw.
//
// A thread takes a row, and a workgroup sums 256.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}

struct Params {
    rows: u32,
    shift: i32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<storage, read> estimates: array<f32>;
@group(0) @binding(3) var<storage, read_write> sums: array<vec2<u32>>;

var<workgroup> shares: array<vec2<u32>, 256>;
var<workgroup> sixteenths: array<vec2<u32>, 256>;

fn work(group: u32, thread: u32) {
    let row = group * 256u + thread;
    var share = vec2(0u);
    if row < p.rows {
        share = to_fixed(weights[row] * estimates[row], p.shift);
    }
    shares[thread] = share;
    workgroupBarrier();
    var total = vec2(0u);
    for (var other = thread; other < 256u && thread < 16u; other += 16u) {
        total = add64(total, shares[other]);
    }
    sixteenths[thread] = total;
    workgroupBarrier();
    if thread == 0u {
        for (var other = 1u; other < 16u; other++) {
            total = add64(total, sixteenths[other]);
        }
        sums[group] = total;
    }
}

{% include "lib/entry.wgsl" %}
