// Each row's gradient and hessian for each output, from its scores in fixed point.
//
// A thread takes one row. Each workgroup leaves its sum of losses, and for each output its sums of
// magnitudes, from which a tree picks its scales.

{% include "lib/common.wgsl" %}
{% include "lib/exponentials.wgsl" %}
{% include "lib/fixed_point.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    rows: u32,
    outputs: u32,
    // What a score of one stands for.
    step: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> scores: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read_write> derivatives: array<vec2<f32>>;
@group(0) @binding(3) var<storage, read_write> magnitudes: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> losses: array<f32>;
{% if loss != "squared" %}
@group(0) @binding(5) var<storage, read> targets: array<f32>;
{% endif %}
{% if weighted %}
@group(0) @binding(6) var<storage, read> weights: array<f32>;
{% endif %}

{% if loss == "softmax" %}
// How far an output's score lies above another's. The subtraction is exact.
fn lead(row: u32, output: u32, over: vec2<u32>) -> f32 {
    return from_fixed(add64(scores[output * p.rows + row], negate64(over))) * p.step;
}
{% else %}
// The gradient, the hessian and the loss.
fn pointwise(z: f32, row: u32) -> vec3<f32> {
{% if loss == "squared" %}
    // The score is the residual.
    return vec3(z, 1.0, 0.5 * z * z);
{% elif loss == "logistic" %}
    let positive = targets[row] > 0.5;
    let wrong = select(z, -z, positive);
    let decay = safe_exp(-abs(z));
    let likely = 1.0 / (1.0 + decay);
    let miss = select(decay * likely, likely, wrong >= 0.0);
    return vec3(select(miss, -miss, positive), decay * likely * likely, max(wrong, 0.0) + log1p(decay));
{% elif loss == "poisson" %}
    // Rates and targets are in units of the row's own target, unless that is next to nothing.
    let y = targets[row];
    let gradient = select(safe_exp(z) - y, expm1(z), y == 1.0);
    return vec3(gradient, safe_exp(z), gradient - y * z);
{% endif %}
}
{% endif %}

fn work(group: u32, thread: u32) {
    let inside = group * 256u + thread < p.rows;
    let row = min(group * 256u + thread, p.rows - 1u);
    let weight = select(0.0, {{ "weights[row]" if weighted else "1.0" }}, inside);

{% if loss == "softmax" %}
    let label = u32(targets[row]);
    var likeliest = 0u;
    var top = scores[row];
    for (var output = 1u; output < p.outputs; output++) {
        if lead(row, output, top) > 0.0 {
            likeliest = output;
            top = scores[output * p.rows + row];
        }
    }
    // The other classes are summed apart, so that a confident row's small gradient survives.
    var rest = 0.0;
    for (var output = 0u; output < p.outputs; output++) {
        rest += select(safe_exp(lead(row, output, top)), 0.0, output == likeliest);
    }
    let loss = log1p(rest) - lead(row, label, top);
{% else %}
    let all = pointwise(from_fixed(scores[row]) * p.step, row);
    let loss = all.z;
{% endif %}

    for (var output = 0u; output < p.outputs; output++) {
{% if loss == "softmax" %}
        let share = select(safe_exp(lead(row, output, top)), 1.0, output == likeliest) / (1.0 + rest);
        let others = select(1.0 - share, rest / (1.0 + rest), output == likeliest);
        let pair = weight * vec2(select(share, -others, output == label), share * others);
{% else %}
        let pair = weight * all.xy;
{% endif %}
        if inside {
            derivatives[output * p.rows + row] = pair;
        }
        let sums = vec2(sum_over_lanes(abs(pair.x), thread, 256u), sum_over_lanes(pair.y, thread, 256u));
        if thread == 0u {
            magnitudes[output * p.groups + group] = sums;
        }
    }
    let total = sum_over_lanes(weight * loss, thread, 256u);
    if thread == 0u {
        losses[group] = total;
    }
}

{% include "lib/entry.wgsl" %}
