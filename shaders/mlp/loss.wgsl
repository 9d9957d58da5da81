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
{% include "lib/loss_fields.wgsl" %}
    lanes: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> raw: array<f32>;
@group(0) @binding(5) var<storage, read_write> gradient: array<f32>;

{% include "lib/losses.wgsl" %}

{% if loss == "softmax" %}
// Atomic, because Metal can miss another thread's conditional store to plain workgroup memory.
var<workgroup> maxima: array<atomic<u32>, 256>;

fn max_over_lanes(value: f32, thread: u32) -> f32 {
    let lane = thread & (p.lanes - 1u);
    var top = value;
    atomicStore(&maxima[thread], bitcast<u32>(top));
    for (var gap = p.lanes >> 1u; gap > 0u; gap >>= 1u) {
        workgroupBarrier();
        if lane < gap {
            top = max(top, bitcast<f32>(atomicLoad(&maxima[thread + gap])));
            atomicStore(&maxima[thread], bitcast<u32>(top));
        }
    }
    workgroupBarrier();
    return bitcast<f32>(atomicLoad(&maxima[thread - lane]));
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
    let weight = weight_of(row);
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
    var wrong = 0.0;
    for (var col = lane; col < outputs; col += p.lanes) {
        wrong += select(safe_exp(raw[read_at + col] - top), 0.0, col == label);
    }
    wrong = sum_over_lanes(wrong, thread, p.lanes);
    if outputs > 0u {
        let behind = top - raw[read_at + label];
        for (var col = lane; col < outputs; col += p.lanes) {
            gradient[write_at + col] = scale * softmax_slope(raw[read_at + col] - top, col == label, wrong, behind);
        }
        total = select(0.0, softmax_loss(wrong, behind), lane == 0u);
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
