// As assign.wgsl, from products of rows and centres that lie in memory already.
//
// Eight threads share a row, and read its products side by side. Each keeps the lowest score, its
// centre and the runner-up, and the first of them merges these.

{% include "lib/common.wgsl" %}

struct Params {
    products: View,
    row_terms: View,
    centre_terms: View,
    labels: View,
    listed: View,
    m: u32,
    n: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> products: array<f32>;
@group(0) @binding(2) var<storage, read> row_terms: array<vec2<f32>>;
@group(0) @binding(3) var<storage, read> centre_terms: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> labels: array<i32>;
@group(0) @binding(5) var<storage, read_write> count: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> listed: array<i32>;

{% include "lib/label_row.wgsl" %}

var<workgroup> lowest: array<vec2<f32>, 256>;
var<workgroup> argmins: array<u32, 256>;

fn work(group: u32, thread: u32) {
    let row = group * 32u + thread / 8u;
    var best = ABOVE_ALL;
    var second = ABOVE_ALL;
    var argmin = 0u;
    for (var centre = thread % 8u; centre < p.n && row < p.m; centre += 8u) {
        let low = centre_terms[p.centre_terms.offset / 2u + centre].x;
        let score = low - 2.0 * products[at(p.products, 0u, row, centre)];
        second = min(second, max(best, score));
        argmin = select(argmin, centre, score < best);
        best = min(best, score);
    }
    lowest[thread] = vec2(best, second);
    argmins[thread] = argmin;
    workgroupBarrier();
    if thread % 8u == 0u && row < p.m {
        for (var other = thread + 1u; other < thread + 8u; other++) {
            let theirs = lowest[other];
            second = min(min(second, theirs.y), max(best, theirs.x));
            argmin = select(argmin, argmins[other], theirs.x < best);
            best = min(best, theirs.x);
        }
        label_row(row, argmin, best, second);
    }
}

{% include "lib/entry.wgsl" %}
