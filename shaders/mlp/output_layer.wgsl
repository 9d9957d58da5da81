// A network's last layer, its loss, and the gradients of its outputs and of its input, for up to 16
// outputs. The products are too small for tiles, and each would cost a dispatch.
//
// A workgroup takes four rows, and 16 threads share each: they take its inputs four at a time, and
// between the two products one output each. Each workgroup writes one partial sum of weighted row
// losses. All rows start on vectors, and those of `weights` are padded with zeros.

{% include "lib/common.wgsl" %}
{% include "lib/exponentials.wgsl" %}
{% include "lib/step_settings.wgsl" %}
{% include "lib/activations.wgsl" %}

struct Params {
    hidden: View,
    coefficients: View,
    // In the buffer of `coefficients`.
    bias: View,
    gradient: View,
    // In the buffer of `gradient`.
    hidden_gradient: View,
{% include "lib/loss_fields.wgsl" %}
    width: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> hidden: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> gradient: array<vec4<f32>>;
@group(0) @binding(8) var<storage, read> coefficients: array<vec4<f32>>;

{% include "lib/losses.wgsl" %}

// The odd pitch spreads a column over the memory banks.
var<workgroup> partials: array<array<f32, 17>, 64>;
var<workgroup> raws: array<f32, 64>;
var<workgroup> deltas: array<f32, 64>;
var<workgroup> losses: array<f32, 64>;

// An input's weights to four outputs. Inputs and outputs past the last repeat it.
fn weights_of(model: u32, input: u32, quad: u32) -> vec4<f32> {
    return coefficients[at(p.coefficients, model, min(input, p.width - 1u), 0u) / 4u + min(quad, (p.outputs - 1u) / 4u)];
}

fn four_deltas(first: u32) -> vec4<f32> {
    return vec4(deltas[first], deltas[first + 1u], deltas[first + 2u], deltas[first + 3u]);
}

fn work(group: u32, thread: u32) {
    let model = group / p.slots;
    let slot = group % p.slots;
    let lane = thread % 16u;
    let first = thread - lane;
    // Threads past the last row repeat it, and store nothing.
    let is_row = slot * 4u + thread / 16u < p.count;
    let i = min(slot * 4u + thread / 16u, p.count - 1u);
    let row = rows[at(p.rows, 0u, model, i)];
    let inputs = at(p.hidden, model, i, 0u);

{% for quad in range(4) %}
    var sums_{{ quad }} = vec4(0.0);
{% endfor %}
    for (var input = 4u * lane; input < p.width; input += 64u) {
        let x = select(vec4(0.0), hidden[(inputs + input) / 4u], input + vec4(0u, 1u, 2u, 3u) < vec4(p.width));
{% for k in range(4) %}
{% for quad in range(4) %}
        sums_{{ quad }} = fma(vec4(x[{{ k }}]), weights_of(model, input + {{ k }}u, {{ quad }}u), sums_{{ quad }});
{% endfor %}
{% endfor %}
    }
{% for output in range(16) %}
    partials[thread][{{ output }}] = sums_{{ output // 4 }}[{{ output % 4 }}];
{% endfor %}
    workgroupBarrier();
    let output = min(lane, p.outputs - 1u);
    var raw = 0.0;
{% for other in range(16) %}
    raw += partials[first + {{ other }}u][output];
{% endfor %}
    let biases = coefficients[at(p.bias, 0u, model, output) / 4u];
    let pair = select(biases.xy, biases.zw, output % 4u >= 2u);
    raw += select(pair.x, pair.y, output % 2u == 1u);

{% if loss == "softmax" %}
    raws[thread] = raw;
    workgroupBarrier();
    let label = targets[p.targets.offset + row];
    var top = -3.0e38;
    for (var col = 0u; col < p.outputs; col++) {
        top = max(top, raws[first + col]);
    }
    var wrong = 0.0;
    for (var col = 0u; col < p.outputs; col++) {
        wrong += select(safe_exp(raws[first + col] - top), 0.0, col == label);
    }
    let behind = top - raws[first + label];
    let both = vec2(
        select(0.0, softmax_loss(wrong, behind), lane == 0u),
        softmax_slope(raw - top, lane == label, wrong, behind),
    );
{% else %}
    let both = pointwise(raw, targets[at(p.targets, 0u, row, output)]);
{% endif %}
    let weight = weight_of(row);
    deltas[thread] = select(0.0, weight * settings[model].scale * both.y, lane < p.outputs);
    losses[thread] = select(0.0, weight * both.x, is_row && lane < p.outputs);
    workgroupBarrier();

    if is_row {
        if 4u * lane < p.outputs {
            gradient[at(p.gradient, model, i, 0u) / 4u + lane] = four_deltas(first + 4u * lane);
        }
{% for quad in range(4) %}
        let deltas_{{ quad }} = four_deltas(first + {{ 4 * quad }}u);
{% endfor %}
        for (var input = 4u * lane; input < p.width; input += 64u) {
            var back = vec4(0.0);
{% for quad in range(4) %}
            back += vec4(
{% for k in range(4) %}
                dot(deltas_{{ quad }}, weights_of(model, input + {{ k }}u, {{ quad }}u)),
{% endfor %}
            );
{% endfor %}
{% if slope_of %}
            back = times_slope(back, hidden[(inputs + input) / 4u]);
{% endif %}
            gradient[at(p.hidden_gradient, model, i, input) / 4u] = back;
        }
    }
    if thread == 0u {
        var total = vec4(0.0);
        for (var other = 0u; other < 16u; other++) {
            total += vec4(losses[other], losses[other + 16u], losses[other + 32u], losses[other + 48u]);
        }
        sums[at(p.sums, 0u, model, slot)] = (total.x + total.y) + (total.z + total.w);
    }
}

@compute @workgroup_size(64)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let group = group_number(id, grid);
    if group < p.groups {
        work(group, thread);
    }
}
