// Ends one training step and begins the next, so that steps repeat with no word from the host.
//
// Needs the bindings and Params of optimizer_step.wgsl, and lib/workgroup_sum.wgsl.

{% if shared_rows %}
@group(0) @binding(8) var<storage, read> sources: array<u32>;
{% endif %}

// _kernels/mlp/minibatch.py adds the last step's squares in this same order.
fn total_of(first: u32, count: u32, thread: u32) -> f32 {
    var total = 0.0;
    for (var slot = thread; slot < count; slot += 256u) {
        total += history[first + slot];
    }
    return sum_over_lanes(total, thread, 256u);
}

// Logs step `now`, and copies the next one's row numbers and settings out of the plan. Other
// workgroups are still summing this step's squares, so those that it logs are the last step's.
fn turn_step(model: u32, now: u32, thread: u32) {
    let loss = total_of(at(p.losses, 0u, model, 0u), p.loss_slots, thread);
    let squares = total_of(at(p.squares, (now + 1u) % 2u, model, 0u), p.slots, thread);
    if thread == 0u {
        history[at(p.history, model, now, 0u)] = loss;
        if now > 0u {
            history[at(p.history, model, now - 1u, 1u)] = squares;
        }
    }
    if now + 1u < p.steps {
        if thread < {{ step_settings | length }}u {
            cursors[at(p.settings, 0u, model, thread)] = order[at(p.plan, model, now + 1u, thread)];
        }
        for (var i = thread; i < p.batch_size; i += 256u) {
            let sample = order[at(p.order, model, now + 1u, i)];
            cursors[at(p.samples, 0u, model, i)] = sample;
{% if shared_rows %}
            // Several samples share a row of X.
            cursors[at(p.rows, 0u, model, i)] = sources[sample];
{% endif %}
        }
    }
}
