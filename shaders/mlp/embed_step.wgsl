// One step of AdamW for the levels that a minibatch has, as optimizer_step.wgsl takes it.
//
// A thread takes one entry of the sparse gradient, and no two entries have one level.

{% include "lib/common.wgsl" %}
{% include "lib/step_settings.wgsl" %}

struct Params {
    touched: View,
    sums: View,
    // The moments lie in their buffers as this does in its own.
    levels: View,
    models: u32,
    count: u32,
    categories: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> touched: array<i32>;
@group(0) @binding(2) var<storage, read> sums: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> settings: array<StepSettings>;
@group(0) @binding(4) var<storage, read_write> levels: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> first: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> second: array<vec4<f32>>;

fn work(group: u32, thread: u32) {
    let entry = group * 256u + thread;
    let category = entry % p.categories;
    let row = entry / p.categories % p.count;
    let model = entry / p.categories / p.count;
    if model >= p.models {
        return;
    }
    let level = touched[at(p.touched, model, row, category)];
    if level < 0 {
        return;
    }
    let s = settings[model];
    let index = at(p.levels, model, u32(level), 0u) / 4u;
    let before = levels[index];
    let gradient = sums[at(p.sums, model, row, 4u * category) / 4u] + s.decay * before;
    let mean = s.momentum * first[index] + gradient;
    let square = s.square_momentum * second[index] + gradient * gradient;
    first[index] = mean;
    second[index] = square;
    levels[index] = before - s.shrink * before - s.rate * mean / (sqrt(square) + s.epsilon);
}

{% include "lib/entry.wgsl" %}
