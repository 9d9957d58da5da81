// The losses, and what every kernel that takes one reads and writes: bindings 2 to 4, 6 and 7.
//
// Params needs the fields of lib/loss_fields.wgsl.

@group(0) @binding(2) var<storage, read> targets: array<{{ "u32" if loss == "softmax" else "f32" }}>;
@group(0) @binding(3) var<storage, read> rows: array<u32>;
@group(0) @binding(4) var<storage, read> settings: array<StepSettings>;
@group(0) @binding(6) var<storage, read_write> sums: array<f32>;
{% if weighted %}
@group(0) @binding(7) var<storage, read> weights: array<f32>;
{% endif %}

fn weight_of(row: u32) -> f32 {
    return {{ "weights[row]" if weighted else "1.0" }};
}

fn capped(loss: f32) -> f32 {
    return select(min(loss, p.cap), loss, is_nan(loss));
}

{% if loss == "softmax" %}
// `behind` is how far the true class's output lies below the largest, and `wrong` is the sum of the
// other classes' shares. They are summed apart, so that a tiny loss is not rounded away.
fn softmax_loss(wrong: f32, behind: f32) -> f32 {
    let whole = wrong + safe_exp(-behind);
    let value = select(log(whole) + behind, log1p(wrong), behind == 0.0);
    return capped(select(value, whole, is_nan(whole)));
}

// The derivative by an output that lies at `z` from the largest.
fn softmax_slope(z: f32, is_true: bool, wrong: f32, behind: f32) -> f32 {
    return select(safe_exp(z), -wrong, is_true) / (wrong + safe_exp(-behind));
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
