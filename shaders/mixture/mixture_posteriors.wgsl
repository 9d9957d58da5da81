// Turns each row's squared distances into responsibilities, in place, with a thread to a row.
//
// A fit gets each workgroup's sum of log densities. A prediction gets every row's, and its label,
// which is -1 where float32's error could change the answer.

{% include "lib/common.wgsl" %}

struct Params {
    logs: View,
    m: u32,
    count: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
// Each component's constant, and the relative error of its squares.
@group(0) @binding(1) var<storage, read> constants: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read_write> shares: array<f32>;
@group(0) @binding(3) var<storage, read_write> logs: array<f32>;
{% if answers %}
@group(0) @binding(4) var<storage, read_write> labels: array<i32>;

fn error_of(component: u32, square: f32) -> f32 {
    let own = constants[component];
    return 0.5 * min(own.y, 4.0) * (1.0 + square) + 2.4e-7 * (abs(own.x) + square);
}
{% else %}
{% include "lib/workgroup_sum.wgsl" %}
{% endif %}

// Drivers differ on exp of very negative numbers.
fn share_of(log_ratio: f32) -> f32 {
    return select(0.0, exp(max(log_ratio, -87.0)), log_ratio > -87.0);
}

fn normalize_row(row: u32) -> f32 {
    let start = row * p.count;
    var peak = LOWEST;
    var best = 0u;
    for (var c = 0u; c < p.count; c++) {
        let own = constants[c].x - 0.5 * shares[start + c];
        best = select(best, c, own > peak);
        peak = max(peak, own);
    }
{% if answers %}
    let nearest = shares[start + best];
    // Far out, the error is enough to move probabilities, even where the label is certain.
    let least = peak - error_of(best, nearest) - select(0.0, 20.0, nearest > 4096.0);
    var is_doubtful = nearest > 1e29;
{% endif %}
    var sum = 0.0;
    for (var c = 0u; c < p.count; c++) {
        let square = shares[start + c];
        let own = constants[c].x - 0.5 * square;
{% if answers %}
        is_doubtful = is_doubtful || (c != best && own + error_of(c, square) >= least);
{% endif %}
        // A compiler may round the peak's own value differently the second time.
        let share = select(share_of(min(own - peak, 0.0)), 1.0, c == best);
        shares[start + c] = share;
        sum += share;
    }
    for (var c = 0u; c < p.count; c++) {
        shares[start + c] /= sum;
    }
{% if answers %}
    labels[row] = select(i32(best), -1, is_doubtful);
{% endif %}
    return peak + log(sum);
}

fn work(group: u32, thread: u32) {
    let row = group * 256u + thread;
    var density = 0.0;
    if row < p.m {
        density = normalize_row(row);
{% if answers %}
        logs[p.logs.offset + row] = density;
{% endif %}
    }
{% if not answers %}
    let total = sum_over_lanes(max(density, -1e30), thread, 256u);
    if thread == 0u {
        logs[p.logs.offset + group] = total;
    }
{% endif %}
}

{% include "lib/entry.wgsl" %}
