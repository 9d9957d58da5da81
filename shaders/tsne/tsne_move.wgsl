// One step of gradient descent with momentum, and with a gain for each coordinate.
//
// A thread takes a point. A workgroup adds up what a check of progress needs.

{% include "lib/common.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    rows: u32,
    parts: u32,
    factor: f32,
    exaggeration: f32,
    momentum: f32,
    learning_rate: f32,
    gain_rise: f32,
    gain_decay: f32,
    least_gain: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> attraction: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> repulsion: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> totals: array<f32>;
@group(0) @binding(4) var<storage, read_write> points: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> velocity: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> gains: array<vec4<f32>>;
@group(0) @binding(7) var<storage, read_write> sums: array<vec2<f32>>;

fn work(group: u32, thread: u32) {
    let row = group * 256u + thread;
    var terms = vec2(0.0);
    if row < p.rows {
        var push = vec3(0.0);
        for (var part = 0u; part < p.parts; part++) {
            push += repulsion[part * p.rows + row].xyz;
        }
        let pull = attraction[row];
        let gradient = vec4(p.factor * (p.exaggeration * pull.xyz - push / totals[0]), 0.0);
        let before = velocity[row];
        let goes_on = before * gradient < vec4(0.0);
        let changed = select(gains[row] * p.gain_decay, gains[row] + p.gain_rise, goes_on);
        let gain = max(changed, vec4(p.least_gain));
        let scaled = gain * gradient;
        let after = p.momentum * before - p.learning_rate * scaled;
        gains[row] = gain;
        velocity[row] = after;
        points[row] += after;
        terms = vec2(pull.w, dot(scaled, scaled));
    }
    let logs = sum_over_lanes(terms.x, thread, 256u);
    let squares = sum_over_lanes(terms.y, thread, 256u);
    if thread == 0u {
        sums[group] = vec2(logs, squares);
    }
}

{% include "lib/entry.wgsl" %}
