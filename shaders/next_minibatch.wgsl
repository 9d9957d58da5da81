// Ends one training step and begins the next, so that steps repeat with no word from the host.
//
// One workgroup serves each model. It logs the step's two sums, then copies the next step's row
// numbers and settings out of the plan and moves the cursor on. Where several samples share a row
// of X, it also looks up each sample's row.

{% include "lib/common.wgsl" %}
{% include "lib/step_settings.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

struct Params {
    order: View,
    rows: View,
    samples: View,
    sums: View,
    batch_size: u32,
    // The plan has room for this many steps. The log has one more place, since its first is idle.
    steps: u32,
    loss_slots: u32,
    square_slots: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> plan: array<StepSettings>;
@group(0) @binding(3) var<storage, read> sums: array<f32>;
@group(0) @binding(4) var<storage, read_write> cursor: array<u32>;
@group(0) @binding(5) var<storage, read_write> rows: array<u32>;
@group(0) @binding(6) var<storage, read_write> settings: array<StepSettings>;
@group(0) @binding(7) var<storage, read_write> history: array<vec2<f32>>;
{% if shared_rows %}
@group(0) @binding(8) var<storage, read> sources: array<u32>;
{% endif %}

fn total_of(model: u32, first: u32, count: u32, thread: u32) -> f32 {
    var total = 0.0;
    for (var slot = thread; slot < count; slot += 256u) {
        total += sums[at(p.sums, 0u, model, first + slot)];
    }
    return sum_over_lanes(total, thread, 256u);
}

fn work(model: u32, thread: u32) {
    let now = cursor[model];
    let loss = total_of(model, 0u, p.loss_slots, thread);
    let squares = total_of(model, p.loss_slots, p.square_slots, thread);
    if now < p.steps {
        for (var i = thread; i < p.batch_size; i += 256u) {
            let sample = order[at(p.order, model, now, i)];
            rows[at(p.samples, 0u, model, i)] = sample;
{% if shared_rows %}
            rows[at(p.rows, 0u, model, i)] = sources[sample];
{% endif %}
        }
    }
    // Every thread has read the cursor before it moves.
    storageBarrier();
    if thread == 0u {
        history[model * (p.steps + 1u) + now] = vec2(loss, squares);
        settings[model] = plan[model * p.steps + min(now, p.steps - 1u)];
        cursor[model] = now + 1u;
    }
}

{% include "lib/entry.wgsl" %}
