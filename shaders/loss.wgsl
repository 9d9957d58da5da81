// A minibatch's loss, and its gradient with respect to the last layer's raw outputs.
//
// `lanes` neighbouring threads share a row, so that 3 outputs and 30,000 both fill a workgroup.
// Each workgroup writes one partial sum of weighted row losses.

{% include "lib/common.wgsl" %}
{% include "lib/exponentials.wgsl" %}
{% include "lib/step_settings.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    raw: View,
    gradient: View,
    targets: View,
    rows: View,
    sums: View,
    count: u32,
    outputs: u32,
    lanes: u32,
    slots: u32,
    groups: u32,
    // The most that one probability may cost, which is what clipping it comes to.
    cap: f32,
    // Huber's delta, or the quantile.
    shape: f32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> raw: array<f32>;
@group(0) @binding(2) var<storage, read> targets: array<{{ "u32" if loss == "softmax" else "f32" }}>;
@group(0) @binding(3) var<storage, read> rows: array<u32>;
@group(0) @binding(4) var<storage, read> settings: array<StepSettings>;
@group(0) @binding(5) var<storage, read_write> gradient: array<f32>;
@group(0) @binding(6) var<storage, read_write> sums: array<f32>;
{% if weighted %}
@group(0) @binding(7) var<storage, read> weights: array<f32>;
{% endif %}

fn capped(loss: f32) -> f32 {
    return select(min(loss, p.cap), loss, is_nan(loss));
}

{% if loss == "softmax" %}
var<workgroup> maxima: array<f32, 256>;

fn max_over_lanes(value: f32, thread: u32) -> f32 {
    let lane = thread & (p.lanes - 1u);
    maxima[thread] = value;
    for (var gap = p.lanes >> 1u; gap > 0u; gap >>= 1u) {
        workgroupBarrier();
        if lane < gap {
            maxima[thread] = max(maxima[thread], maxima[thread + gap]);
        }
    }
    workgroupBarrier();
    return maxima[thread - lane];
}
{% else %}
// The loss of one output z with target y, and its derivative.
fn pointwise(z: f32, y: f32) -> vec2<f32> {
{% if loss == "logistic" %}
    let wrong = select(z, -z, y > 0.5);
    let decay = safe_exp(-abs(z));
    let miss = select(decay, 1.0, wrong >= 0.0) / (1.0 + decay);
    return vec2(capped(max(wrong, 0.0) + log1p(decay)), select(miss, -miss, y > 0.5));
{% elif loss == "squared" %}
    return vec2(0.5 * (z - y) * (z - y) / f32(p.outputs), z - y);
{% elif loss == "huber" %}
    let slope = select(clamp(z - y, -p.shape, p.shape), z, is_nan(z));
    return vec2(slope * (z - y - 0.5 * slope), slope);
{% elif loss in ("absolute_error", "quantile") %}
    let side = select(sign(z - y), z, is_nan(z));
    let slope = {{ "side" if loss == "absolute_error" else "0.5 * side + (0.5 - p.shape) * abs(side)" }};
    return vec2(slope * (z - y), slope);
{% elif loss == "poisson" %}
    let rate = safe_exp(z);
    return vec2(select(y * (log(y) - z), 0.0, y == 0.0) - y + rate, rate - y);
{% endif %}
}
{% endif %}

fn work(group: u32, thread: u32) {
    let model = group / p.slots;
    let slot = group % p.slots;
    let lane = thread & (p.lanes - 1u);
    let i = slot * (256u / p.lanes) + thread / p.lanes;
    // Threads past the last row visit no column, but still reach every barrier.
    let outputs = select(0u, p.outputs, i < p.count);
    let row = rows[at(p.rows, 0u, model, min(i, p.count - 1u))];
    let weight = {{ "weights[row]" if weighted else "1.0" }};
    let scale = weight * settings[model].scale;
    let read_at = at(p.raw, model, i, 0u);
    let write_at = at(p.gradient, model, i, 0u);
    var total = 0.0;

{% if loss == "softmax" %}
    let label = targets[p.targets.offset + row];
    var top = -3.0e38;
    for (var col = lane; col < outputs; col += p.lanes) {
        top = max(top, raw[read_at + col]);
    }
    top = max_over_lanes(top, thread);
    // The wrong classes are summed apart, so that a tiny loss is not rounded away.
    var wrong = 0.0;
    for (var col = lane; col < outputs; col += p.lanes) {
        wrong += select(safe_exp(raw[read_at + col] - top), 0.0, col == label);
    }
    wrong = sum_over_lanes(wrong, thread, p.lanes);
    if outputs > 0u {
        let behind = top - raw[read_at + label];
        let whole = wrong + safe_exp(-behind);
        for (var col = lane; col < outputs; col += p.lanes) {
            let share = select(safe_exp(raw[read_at + col] - top), -wrong, col == label);
            gradient[write_at + col] = scale * (share / whole);
        }
        if lane == 0u {
            let value = select(log(whole) + behind, log1p(wrong), behind == 0.0);
            total = capped(select(value, whole, is_nan(whole)));
        }
    }
{% else %}
    for (var col = lane; col < outputs; col += p.lanes) {
        let both = pointwise(raw[read_at + col], targets[at(p.targets, 0u, row, col)]);
        total += both.x;
        gradient[write_at + col] = scale * both.y;
    }
{% endif %}

    total = sum_over_lanes(weight * total, thread, 256u);
    if thread == 0u {
        sums[at(p.sums, 0u, model, slot)] = total;
    }
}

{% include "lib/entry.wgsl" %}
