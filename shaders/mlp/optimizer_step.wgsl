// One step of SGD, Adam or AdamW over all of each model's parameters, with the L2 penalty folded in.
//
// A thread updates four parameters. Each workgroup also writes the sum of squares of its penalised
// parameters before the update, which the loss needs. One more workgroup for each model turns to
// the next minibatch. Every workgroup counts the steps for itself, so none waits for another.

{% include "lib/common.wgsl" %}
{% include "lib/step_settings.wgsl" %}
{% include "lib/workgroup_sum.wgsl" %}

// Sizes count vectors. The first `penalised` of each model's are weights, and the rest biases.
struct Params {
    // In one buffer.
    order: View,
    plan: View,
    // In another.
    cursors: View,
    settings: View,
    rows: View,
    samples: View,
    // In a third.
    history: View,
    losses: View,
    squares: View,
    steps: u32,
    batch_size: u32,
    loss_slots: u32,
    size: u32,
    pitch: u32,
    penalised: u32,
    slots: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> gradients: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> order: array<u32>;
@group(0) @binding(3) var<storage, read_write> parameters: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> history: array<f32>;
@group(0) @binding(5) var<storage, read_write> first: array<vec4<f32>>;
{% if solver in ("adam", "adamw") %}
@group(0) @binding(6) var<storage, read_write> second: array<vec4<f32>>;
{% endif %}
@group(0) @binding(7) var<storage, read_write> cursors: array<u32>;

{% include "lib/turn_step.wgsl" %}

fn change(index: u32, gradient: vec4<f32>, s: StepSettings) -> vec4<f32> {
{% if solver in ("adam", "adamw") %}
    let mean = s.momentum * first[index] + gradient;
    let square = s.square_momentum * second[index] + gradient * gradient;
    first[index] = mean;
    second[index] = square;
    return -s.rate * mean / (sqrt(square) + s.epsilon);
{% else %}
    let velocity = s.momentum * first[index] - s.rate * gradient;
    first[index] = velocity;
{% if solver == "nesterov" %}
    return s.carry * velocity - s.rate * gradient;
{% else %}
    return s.carry * velocity;
{% endif %}
{% endif %}
}

fn update(model: u32, slot: u32, now: u32, thread: u32) {
    let place = slot * 256u + thread;
    let s = StepSettings(
{% for name in step_settings %}
        bitcast<f32>(order[at(p.plan, model, now, {{ loop.index0 }}u)]),
{% endfor %}
    );
    var total = 0.0;
    if place < p.size {
        let index = model * p.pitch + place;
        var before = parameters[index];
        var gradient = gradients[index];
        if place < p.penalised {
            gradient += s.decay * before;
            total = dot(before, before);
{% if solver == "adamw" %}
            before -= s.shrink * before;
{% endif %}
        }
        parameters[index] = before + change(index, gradient, s);
    }
    total = sum_over_lanes(total, thread, 256u);
    if thread == 0u {
        history[at(p.squares, now % 2u, model, slot)] = total;
    }
}

fn work(group: u32, thread: u32) {
    let model = group / (p.slots + 1u);
    let slot = group % (p.slots + 1u);
    let now = cursors[p.cursors.offset + group];
    if slot < p.slots {
        update(model, slot, now, thread);
    } else {
        turn_step(model, now, thread);
    }
    // Every thread has read the cursor before it moves.
    storageBarrier();
    if thread == 0u {
        cursors[p.cursors.offset + group] = now + 1u;
    }
}

{% include "lib/entry.wgsl" %}
