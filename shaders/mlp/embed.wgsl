// Embeds a minibatch's numbers and categories, four values for each.
//
// A thread makes one row's vector for one of them.

{% include "lib/common.wgsl" %}

struct Params {
    x: View,
    pieces: View,
    levels: View,
    out: View,
    models: u32,
    count: u32,
    numbers: u32,
    slots: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
// The levels' table lies in this buffer too.
@group(0) @binding(2) var<storage, read> pieces: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4<f32>>;

{% include "lib/embedding.wgsl" %}

fn embed_number(model: u32, row: u32, feature: u32) -> vec4<f32> {
    let number = number_at(model, row, feature);
    let first = at(p.pieces, model, feature * TERMS, 0u) / 4u;
    if number.x < 0.0 {
        return pieces[first + MISSING];
    }
    var sum = number.y * pieces[first + LINEAR];
    // Only the segments between the median and the number count.
    let end = max(MEDIAN, u32(ceil(number.x)));
    for (var term = min(MEDIAN, u32(number.x)); term < end; term++) {
        sum += factor_of(term, number) * pieces[first + term];
    }
    return sum;
}

fn work(group: u32, thread: u32) {
    let index = group * 256u + thread;
    let slot = index % p.slots;
    let row = index / p.slots % p.count;
    let model = index / p.slots / p.count;
    if model >= p.models {
        return;
    }
    let place = at(p.out, model, row, 4u * slot) / 4u;
    if slot < p.numbers {
        out[place] = embed_number(model, row, slot);
    } else {
        let level = u32(x[at(p.x, model, row, p.numbers + slot)]);
        out[place] = pieces[at(p.levels, model, level, 0u) / 4u];
    }
}

{% include "lib/entry.wgsl" %}
