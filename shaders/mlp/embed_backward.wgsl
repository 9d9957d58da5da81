// The gradients of the embeddings' tables, from that of a minibatch's embedded rows.
//
// A workgroup takes one model's number or category, and adds in a fixed order. For a number, four
// threads share each vector's sum over the rows. For a category, the first row of each level sums
// that level's gradient, so the result is sparse: a level and a vector for each row.

{% include "lib/common.wgsl" %}

struct Params {
    x: View,
    flow: View,
    pieces: View,
    touched: View,
    sums: View,
    count: u32,
    numbers: u32,
    slots: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> flow: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> pieces: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> touched: array<i32>;
@group(0) @binding(5) var<storage, read_write> sums: array<vec4<f32>>;

{% include "lib/embedding.wgsl" %}

const SHARES = 256u / TERMS;

var<workgroup> shares: array<vec4<f32>, 256>;

fn flow_at(model: u32, row: u32, slot: u32) -> vec4<f32> {
    return flow[at(p.flow, model, row, 4u * slot) / 4u];
}

fn sum_levels(model: u32, slot: u32, thread: u32) {
    for (var row = thread; row < p.count; row += 256u) {
        let level = x[at(p.x, model, row, p.numbers + slot)];
        var sum = vec4(0.0);
        var is_first = true;
        for (var other = 0u; other < p.count && is_first; other++) {
            if x[at(p.x, model, other, p.numbers + slot)] == level {
                is_first = other >= row;
                sum += flow_at(model, other, slot);
            }
        }
        touched[at(p.touched, model, row, slot - p.numbers)] = select(-1, i32(level), is_first);
        sums[at(p.sums, model, row, 4u * (slot - p.numbers)) / 4u] = sum;
    }
}

fn work(group: u32, thread: u32) {
    let model = group / p.slots;
    let slot = group % p.slots;
    if slot >= p.numbers {
        sum_levels(model, slot, thread);
        return;
    }
    var sum = vec4(0.0);
    for (var row = thread / TERMS; row < p.count; row += SHARES) {
        sum += factor_of(thread % TERMS, number_at(model, row, slot)) * flow_at(model, row, slot);
    }
    shares[thread] = sum;
    workgroupBarrier();
    if thread < TERMS {
        for (var share = 1u; share < SHARES; share++) {
            sum += shares[thread + share * TERMS];
        }
        pieces[at(p.pieces, model, slot * TERMS + thread, 0u) / 4u] = sum;
    }
}

{% include "lib/entry.wgsl" %}
